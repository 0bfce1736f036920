"""No output takes the place of an input."""

import os
from collections.abc import Iterable
from contextlib import suppress

from linbayes.core.errors import InputError
from linbayes.core.typing import FilePath


def refuse_overwriting(out: FilePath | None, inputs: Iterable[FilePath | None]) -> None:
    """Sees through links and other spellings of a path; "-" is whatever standard input comes from."""
    if out is None or not os.path.isfile(out):
        return
    for path in filter(None, inputs):
        with suppress(OSError):  # an input that is absent is reported where it is read
            if not os.path.samestat(os.fstat(0) if path == "-" else os.stat(path), os.stat(out)):
                continue
            raise InputError(f"{os.fspath(out)} is an input, and would be overwritten. Name another output.")
