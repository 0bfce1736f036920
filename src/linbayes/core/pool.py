"""Our own threads. Numba's `parallel=True` survives neither a fork nor callers on several threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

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


class _Blas:
    """BLAS's thread count belongs to the process: the first caller in lowers it, the last out restores it."""

    lock = threading.Lock()
    users = 0
    limit: Any = None


@contextmanager
def serial_blas() -> Iterator[None]:
    """One BLAS thread: faster beneath our pool, and the same bits on any number of cores."""
    with _Blas.lock:
        if _Blas.users == 0:
            _Blas.limit = _blas_libraries().limit(limits=1)
        _Blas.users += 1
    try:
        yield
    finally:
        with _Blas.lock:
            _Blas.users -= 1
            if _Blas.users == 0:
                _Blas.limit.restore_original_limits()


@cache
def _blas_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy brings its own BLAS, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas")


@cache
def _executor(threads: int) -> ThreadPoolExecutor:
    # Freeing one large block makes glibc keep smaller ones for reuse. Otherwise it hands each block's buffers
    # back to the system, and faulting them in again takes longer than the arithmetic.
    np.empty(31 << 20, np.uint8)
    return ThreadPoolExecutor(threads, thread_name_prefix=_NAME)


def _forget_threads() -> None:
    _executor.cache_clear()
    _Blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
