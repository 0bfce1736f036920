"""A table to a file, whole or not at all."""

import os
import re
from pathlib import Path

from polars.exceptions import PolarsError

from linbayes.core.errors import InputError, listed
from linbayes.core.files import replacing
from linbayes.core.typing import FilePath
from linbayes.io.writers import WRITERS, Frames, print_csv


def write_batches(frames: Frames, path: FilePath | None = None) -> None:
    """Write frames one after another, as CSV, TSV, Parquet or JSON Lines by the suffix of `path`.

    The file appears only once it is complete. Without a path, CSV goes to standard output. In CSV and TSV,
    text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    if path is None:
        print_csv(frames)
        return
    suffix = Path(path).suffix.lower() or ".csv"
    if suffix not in WRITERS:
        raise InputError(f"Cannot write {str(path)!r}. End the name with one of {listed(WRITERS)}.")
    with replacing(path) as draft:
        try:
            WRITERS[suffix](frames, draft)
        except (OSError, PolarsError) as error:
            if not (found := re.search(r"os error (\d+)", str(error))):  # all that Polars keeps of the system's error
                raise
            raise OSError(int(found[1]), os.strerror(int(found[1])), os.fspath(path)) from error
