"""Which format a file has, and its cells."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from linbayes.io import delimited, json_lines, parquet, workbook
from linbayes.io.cells import Cells, Origin

_DAMAGE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
)


def read_cells(file: Any, size: int, origin: Origin, select: Callable[[list[str]], list[str]]) -> Iterator[Cells]:
    """Batches of about `size` bytes, or one for -1. A format that stores types reads only what `select` chooses.

    The first bytes tell the format better than the name does, and a pipe has no name.
    """
    file = file if hasattr(file, "peek") else io.BufferedReader(file)
    if file.peek(2).startswith(b"\x1f\x8b"):
        file = gzip.GzipFile(fileobj=file)
        origin = replace(origin, is_file=False)
    start = file.peek(64)[:64]
    name = origin.name.lower().removesuffix(".gz")
    if re.match(rb"PAR1[^ -~]", start) or name.endswith(".parquet"):
        origin = replace(origin, unit="row", is_file=origin.is_file and file.seekable())
        return parquet.read(file, size, origin, select)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return workbook.read(file, size, replace(origin, unit="row"))
    if re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', start) or name.endswith((".jsonl", ".ndjson")):
        return json_lines.read(file, size, origin)
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*(<!doctype|<html|<\?xml|%pdf-)", start):
        raise origin.error("this is a web page or a document. Save the table as CSV or xlsx.")
    return delimited.read(file, size, origin)


@contextmanager
def naming_damage(origin: Origin) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0]
        raise origin.error(f"the file is damaged or cut short ({reason}).") from error
