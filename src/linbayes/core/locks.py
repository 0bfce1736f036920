"""Taking turns, so that two updates of one model both count."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from linbayes.core.typing import FilePath

Arguments = ParamSpec("Arguments")
Owner = TypeVar("Owner")
Result = TypeVar("Result")

_locks: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # apart from their owners, which must still pickle

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def in_turn(
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """A method that one thread at a time may run on an object."""

    @wraps(method)
    def locked(self: Owner, /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        with _locks.setdefault(self, threading.RLock()):
            return method(self, *arguments, **named)

    return locked


@contextmanager
def holding(path: FilePath) -> Iterator[None]:
    """Wait until no other process holds this file. The system takes the lock back from one that is killed."""
    from filelock import FileLock

    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        yield
        return
    marker = target.with_name(f".{target.name[:200]}.lock")
    with FileLock(marker, mode=0o666):  # which any user who may replace the file can take next
        try:
            yield
        finally:
            # A process that waits on the marker sees that it has gone, and makes another. Before 3.29.5 filelock
            # either did not look, or removed the marker again on release, which by then could be that other one.
            with suppress(OSError):
                marker.unlink()
