"""A table from a file, whole or in batches."""

import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from linbayes.core.errors import listed
from linbayes.core.typing import FilePath
from linbayes.io import delimited, json_lines, parquet, workbook
from linbayes.io.cells import Cells, Origin, folded_name
from linbayes.io.columns import Column
from linbayes.io.header import UNNAMED
from linbayes.io.options import ReadOptions

BATCH_BYTES = 32_000_000  # under 2**25, above which malloc maps fresh pages for every block
_DAMAGE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    EOFError,
    zlib.error,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
)


def read_table(path: FilePath, *, types: Mapping[str, Any] | None = None, **options: Any) -> pl.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or JSON Lines file as people save them; "-" is standard input.

    The separator, encoding, header, decimal mark and each column's type are worked out from the file. What
    cannot be is an `InputError` that names the line and the option that settles it.

    Parameters
    ----------
    types
        Maps column names to "number", "text", "date", a Polars dtype, or the levels of a text column. Names
        match whatever their letter case and stray spaces, and those that the file lacks are skipped.
    **options
        The fields of `ReadOptions`: `separator`, `decimal`, `encoding`, `header_row`, `skip_lines`,
        `day_first`, `missing`, `text` and `sheet`.
    """
    (frame,) = _frames(path, -1, None, types or {}, ReadOptions(**options))
    return pl.DataFrame([column.cast(pl.String) if column.dtype == pl.Null else column for column in frame])


def read_batches(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    types: Mapping[str, Any] | None = None,
    parse: Sequence[str] | None = None,
    **options: Any,
) -> Iterator[pl.DataFrame]:
    """Read a file as `read_table` does, about 32 MB at a time, and only its `columns` if they are given.

    A column keeps its kind, though integers may widen to floats and dates to datetimes. Until a column has
    held a value, its dtype is Null. If `parse` names columns, the text of all others is copied as it stands.
    """
    return _frames(path, BATCH_BYTES, columns, types or {}, ReadOptions(**options), parse)


def _frames(
    path: FilePath,
    size: int,
    columns: Sequence[str] | None,
    types: Mapping[str, Any],
    options: ReadOptions,
    parse: Sequence[str] | None = None,
) -> Iterator[pl.DataFrame]:
    piped = os.fspath(path) == "-"
    told = {name: Column.of(wanted) for name, wanted in types.items()}
    as_text = [*options.text, *(name for name, column in told.items() if column.kind != "number")]
    origin = Origin(
        "standard input" if piped else os.fspath(path),
        options,
        frozenset(map(folded_name, as_text)),
        parsed=None if parse is None else frozenset(map(folded_name, parse)),
        is_in_part=columns is not None,
    )
    table = _Table(origin, columns, told)
    with ExitStack() as stack:
        file = sys.stdin.buffer if piped else stack.enter_context(open(os.path.expanduser(path), "rb"))
        try:
            yield from map(table.typed, _cells(file, size, replace(origin, is_file=not piped), table))
        except _DAMAGE as error:
            reason = str(error).partition("\n")[0]
            raise origin.error(f"the file is damaged or cut short ({reason}).") from error
    if not table.columns:
        raise origin.error("the file is empty.")


def _cells(file: Any, size: int, origin: Origin, table: "_Table") -> Iterator[Cells]:
    """The first bytes tell the format better than the name does, and a pipe has no name."""
    file = file if hasattr(file, "peek") else io.BufferedReader(file)
    if file.peek(2).startswith(b"\x1f\x8b"):
        file, origin = gzip.GzipFile(fileobj=file), replace(origin, is_file=False)
    start, name = file.peek(64)[:64], origin.name.lower().removesuffix(".gz")
    if re.match(rb"PAR1[^ -~]", start) or name.endswith(".parquet"):
        table.is_typed = True
        origin = replace(origin, unit="row", is_file=origin.is_file and file.seekable())
        return parquet.read(file, size, origin, table.sources)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return workbook.read(file, size, replace(origin, unit="row"))
    if re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', start) or name.endswith((".jsonl", ".ndjson")):
        return json_lines.read(file, size, origin)
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*(<!doctype|<html|<\?xml|%pdf-)", start):
        raise origin.error("this is a web page or a document. Save the table as CSV or xlsx.")
    return delimited.read(file, size, origin)


@dataclass
class _Table:
    """Gives every batch the same columns, under the caller's names and each of one kind."""

    origin: Origin
    wanted: Sequence[str] | None
    told: dict[str, Column]
    is_typed: bool = False  # whether the format itself says what each column holds
    columns: dict[str, Column] = field(default_factory=dict)  # by the file's names, as are the next two
    renamed: dict[str, str] = field(default_factory=dict)
    known: set[str] = field(default_factory=set)

    def sources(self, names: list[str]) -> list[str]:
        """Settle which of the file's columns to read."""
        self.known = set(names)
        found = self._matched(self.wanted or (), names, required=True)
        self.renamed = {source: name for name, source in found.items()}
        self.columns = {source: Column() for source in (names if self.wanted is None else found.values())}
        for name, source in self._matched(self.told, names, required=False).items():
            if source in self.columns:
                self.columns[source], self.renamed[source] = self.told[name], self.renamed.get(source, name)
        for source in self._matched(self.origin.options.text, names, required=not self.told).values():
            if source in self.columns:
                self.columns[source] = Column("text", pl.String, is_told=True, verbatim=True)
        return list(self.columns)

    def typed(self, batch: Cells) -> pl.DataFrame:
        cells = {column.name: column.alias("") for column in batch.frame}
        if not self.columns:
            self.sources([name for name in cells if not _is_padding(name, cells[name])])
        for name in cells.keys() - self.known if self.wanted is None else ():
            if cells[name].count() and not _is_padding(name, cells[name]):
                problem = "belongs to none of the earlier rows' columns."
                raise replace(batch, column=name).error(cells[name], cells[name].is_not_null(), problem)
        absent = pl.repeat(None, batch.frame.height, eager=True)
        columns = {name: self._read(cells.get(name, absent), replace(batch, column=name)) for name in self.columns}
        return pl.DataFrame([values.alias(self.renamed.get(name, name)) for name, values in columns.items()])

    def _read(self, cells: pl.Series, batch: Cells) -> pl.Series:
        if self.origin.is_copied(batch.column):
            return cells
        column = self.columns[batch.column]
        as_stored = not column.is_told or (column.kind == "text" and cells.dtype == pl.String)
        return column.finished(cells, batch) if self.is_typed and as_stored else column.read(cells, batch)

    def _matched(self, names: Iterable[str], sources: list[str], required: bool) -> dict[str, str]:
        """Each name's column in the file: the one spelled so, else the one that differs in case or spaces."""
        names, alike = list(names), dict[str, list[str]]()
        for source in self.known.difference(names) if names else ():
            alike.setdefault(folded_name(source), []).append(source)
        found = {}
        for name in names:
            candidates = [name] if name in self.known else alike.pop(folded_name(name), [])
            if len(candidates) > 1:
                raise self.origin.error(f"the columns {listed(sorted(candidates))} could each be {name!r}. Rename one.")
            if candidates:
                found[name] = candidates[0]
            elif required:
                raise self.origin.error(f"there is no column {name!r} among {listed(sources)}.")
        return found


def _is_padding(name: str, cells: pl.Series) -> bool:
    """A separator at the end of each line makes a column with neither name nor values."""
    return name.startswith(UNNAMED) and cells.dtype == pl.String and not cells.str.contains(r"\S").any()
