"""Writing a file so that a failure, or a kill, leaves the old one, and no input is lost."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from linbayes.core.errors import InputError
from linbayes.core.typing import FilePath


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` only if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be replaced
        yield Path(path)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    try:
        if target.exists():
            _copy_access(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, draft: Path) -> None:
    """The owner and the group, as far as this user may give them away, and then the permissions."""
    status = source.stat()
    for owner, group in [(-1, status.st_gid), (status.st_uid, -1)] if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(draft, owner, group)
    shutil.copymode(source, draft)


def refuse_overwriting(out: FilePath | None, inputs: Iterable[FilePath | None]) -> None:
    """Sees through links and other spellings of a path; "-" is whatever standard input comes from."""
    if out is None or not os.path.isfile(out):
        return
    for path in filter(None, inputs):
        with suppress(OSError):  # an input that is absent is reported where it is read
            if not os.path.samestat(os.fstat(0) if path == "-" else os.stat(path), os.stat(out)):
                continue
            raise InputError(f"{os.fspath(out)} is an input, and would be overwritten. Name another output.")
