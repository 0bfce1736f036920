"""Writing a file so that a failure, or a kill, leaves the old one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
