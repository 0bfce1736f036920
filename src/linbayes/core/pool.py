"""Our own threads. Numba's `parallel=True` survives neither a fork nor callers on several threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import Any, ClassVar, TypeVar

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Counts = dict[LibController, int]  # of threads

_NAME = "linbayes"
_LONG = 1 << 19  # cells


def thread_count() -> int:
    """LINBAYES_THREADS, else OMP_NUM_THREADS (which joblib and Dask set in workers), else the cores."""
    asked = os.environ.get("LINBAYES_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` across threads, in order, with few items in flight so that memory stays bounded."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or threading.current_thread().name.startswith(_NAME):
        yield from map(function, chain(first, items))
        return
    threads = thread_count()
    pending: deque[Future[Result]] = deque()
    with serial_blas():
        try:
            for item in chain([first.pop(0)], [first.pop()], items):
                pending.append(_executor(threads).submit(function, item))
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def interruptibly(factorise: Callable[[Any], Result], matrix: Any) -> Result:
    """Python sees Ctrl-C only between calls of LAPACK, so a long one runs on the pool while this thread waits."""
    if matrix.size < _LONG or threading.current_thread() is not threading.main_thread():
        return factorise(matrix)
    return _executor(thread_count()).submit(factorise, matrix).result()


@dataclass(frozen=True)
class _Libraries:
    """The BLAS libraries that are loaded, by whom their thread count belongs to."""

    of_process: list[LibController]
    of_thread: list[LibController]  # MKL, and OpenBLAS built on OpenMP, under a recent threadpoolctl
    none: ThreadpoolController


class _Blas:
    """Where the thread count belongs to the process, the first caller in lowers it and the last out restores it."""

    lock = threading.Lock()
    users: ClassVar[list[int]] = []  # each caller's thread
    lowered: ClassVar[Counts] = {}


@contextmanager
def serial_blas() -> Iterator[None]:
    """One BLAS thread: faster beneath our pool, and the same bits on any number of cores."""
    caller = threading.get_ident()
    with _Blas.lock:
        libraries = _blas_libraries()
        if not _Blas.users:
            _Blas.lowered.update(_lower(libraries.of_process))
        own = _lower(libraries.of_thread)
        _Blas.users.append(caller)
    try:
        yield
    finally:
        with _Blas.lock:
            with suppress(ValueError):  # a generator that another thread began before a fork
                _Blas.users.remove(caller)
            _set_counts(own)
            if not _Blas.users:
                _set_counts(_Blas.lowered)
                _Blas.lowered.clear()


def _lower(libraries: list[LibController]) -> Counts:
    """Returns the counts to restore. A count of one may be another library's passing limit, so it is left out."""
    counts = {library: count for library in libraries if (count := library.num_threads or 1) > 1}
    _set_counts(dict.fromkeys(counts, 1))
    return counts


def _set_counts(counts: Counts) -> None:
    # Once a thread has set OpenBLAS's count, threadpoolctl 3.8 ignores all other threads until that one leaves
    # a `limit` block. The last caller out is often not the first in, so each change gets a block of its own.
    if counts:
        with _blas_libraries().none.limit():
            for library, count in counts.items():
                library.set_num_threads(count)


@cache
def _blas_libraries() -> _Libraries:
    import scipy.linalg  # noqa: F401  SciPy brings its own BLAS, which must be loaded to be found

    blas = ThreadpoolController().select(user_api="blas")
    with blas.limit(limits=1):
        elsewhere = _counts_in_new_thread(blas.lib_controllers)
        of_thread = [library for library, count in elsewhere.items() if count != library.num_threads]
    of_process = [library for library in blas.lib_controllers if library not in of_thread]
    return _Libraries(of_process, of_thread, blas.select(filepath=[]))


def _counts_in_new_thread(libraries: list[LibController]) -> Counts:
    counts: Counts = {}
    thread = threading.Thread(target=lambda: counts.update({library: library.num_threads for library in libraries}))
    with suppress(RuntimeError):  # no thread starts while Python shuts down
        thread.start()
        thread.join()
    return counts


def _start_worker() -> None:
    """A count that belongs to a thread does not pass from the caller to the pool."""
    with _Blas.lock:
        _lower(_blas_libraries().of_thread)


@cache
def _executor(threads: int) -> ThreadPoolExecutor:
    # Freeing one large block makes glibc keep smaller ones for reuse. Otherwise it hands each block's buffers
    # back to the system, and faulting them in again takes longer than the arithmetic.
    np.empty(31 << 20, np.uint8)
    return ThreadPoolExecutor(threads, thread_name_prefix=_NAME, initializer=_start_worker)


def _forget_threads() -> None:
    _executor.cache_clear()
    _Blas.lock = threading.Lock()
    # Only the thread that forked lives on, so the others will never leave.
    _Blas.users = [user for user in _Blas.users if user == threading.get_ident()]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
