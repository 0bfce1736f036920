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
from linbayes.data.tables import delimited, json_lines, numbers, parquet, workbook
from linbayes.data.tables.cells import Cells, Origin, folded
from linbayes.data.tables.columns import Column
from linbayes.data.tables.header import UNNAMED
from linbayes.data.tables.options import ReadOptions

BATCH_BYTES = 1 << 25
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
    return frame.cast({pl.Null: pl.String}) if pl.Null in frame.dtypes else frame


def read_batches(
    path: FilePath,
    *,
    columns: Sequence[str] | None = None,
    types: Mapping[str, Any] | None = None,
    **options: Any,
) -> Iterator[pl.DataFrame]:
    """Read a file as `read_table` does, about 32 MB at a time, and only its `columns` if they are given.

    A column keeps its kind, though integers may widen to floats and dates to datetimes. Until a column has
    held a value, its dtype is Null.
    """
    return _frames(path, BATCH_BYTES, columns, types or {}, ReadOptions(**options))


def _frames(
    path: FilePath, size: int, columns: Sequence[str] | None, types: Mapping[str, Any], options: ReadOptions
) -> Iterator[pl.DataFrame]:
    piped = os.fspath(path) == "-"
    told = {name: Column.of(wanted) for name, wanted in types.items()}
    as_text = [*options.text, *(name for name, column in told.items() if column.kind != "number")]
    origin = Origin("standard input" if piped else os.fspath(path), options, frozenset(map(folded, as_text)))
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
        return parquet.read(
            file, size, replace(origin, unit="row", is_file=origin.is_file and file.seekable()), table.sources
        )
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
        cells = {column.name: column for column in batch.frame}
        if not self.columns:
            self.sources([name for name, column in cells.items() if not _is_padding(column)])
        if self.wanted is None:
            self._refuse_new_columns(
                [column for name, column in cells.items() if name not in self.known], batch
            )
        integers = {} if self.is_typed else self._integers(batch.frame)
        columns = []
        for source, column in self.columns.items():
            values = cells[source] if source in cells else pl.Series(source, [None] * batch.frame.height)
            if source in integers:
                column.kind, values = "number", column.finished(integers[source], batch)
            elif column.is_told or not self.is_typed:
                values = column.read(values, batch)
            elif values.dtype.is_numeric():
                values = column.finished(values, batch)
            columns.append(values.alias(self.renamed[source]) if source in self.renamed else values)
        return pl.DataFrame(columns)

    def _integers(self, frame: pl.DataFrame) -> dict[str, pl.Series]:
        """The columns of plain integers. They are so common that all are tried in one query."""
        names = [
            column.name
            for column in frame
            if column.dtype == pl.String
            and column.name in self.columns
            and self.columns[column.name].takes_integers
            and len(column)
            and (column[0] or "0")[-1].isdigit()
        ]
        text = pl.selectors.by_name(names).as_expr()
        values = frame.select(text.cast(pl.Int64, strict=False))
        coded = frame.select(text.str.contains(numbers.PADDED).any())
        return {
            column.name: column
            for column, has_codes in zip(values, coded, strict=True)
            if column.null_count() == frame[column.name].null_count() < len(column) and not has_codes[0]
        }

    def _refuse_new_columns(self, columns: list[pl.Series], batch: Cells) -> None:
        for column in columns:
            if not _is_padding(column) and column.count():
                raise batch.error(
                    column, column.is_not_null(), "belongs to none of the earlier rows' columns."
                )

    def _matched(self, names: Iterable[str], sources: list[str], required: bool) -> dict[str, str]:
        """Each name's column in the file: the one spelled so, else the one that differs in case or spaces."""
        names, alike = list(names), dict[str, list[str]]()
        for source in self.known.difference(names) if names else ():
            alike.setdefault(folded(source), []).append(source)
        found = {}
        for name in names:
            candidates = [name] if name in self.known else alike.pop(folded(name), [])
            if len(candidates) > 1:
                raise self.origin.error(
                    f"the columns {listed(sorted(candidates))} could each be {name!r}. Rename one."
                )
            if candidates:
                found[name] = candidates[0]
            elif required:
                raise self.origin.error(f"there is no column {name!r} among {listed(sources)}.")
        return found


def _is_padding(column: pl.Series) -> bool:
    """A separator at the end of each line makes a column with neither name nor values."""
    unnamed = re.fullmatch(rf"{UNNAMED}\d+", column.name) and column.dtype == pl.String
    return bool(unnamed) and not column.str.contains(r"\S").any()
