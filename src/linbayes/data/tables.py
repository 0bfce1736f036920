"""A table from files, whole or in batches: which of its columns, and each of one type."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError, listed
from linbayes.core.typing import FilePath
from linbayes.data.frames import PolarsFrame
from linbayes.data.ranges import Ranges
from linbayes.io.arrow_types import is_index
from linbayes.io.blanks import tidied
from linbayes.io.cells import Cells, Origin, folded_name
from linbayes.io.columns import Column, likely_kind
from linbayes.io.folders import Part, find_parts
from linbayes.io.formats import naming_damage, read_cells
from linbayes.io.header import UNNAMED
from linbayes.io.missing_codes import MissingCodeWarning, note_on_codes
from linbayes.io.options import ReadOptions
from linbayes.io.stacking import widened

BATCH_BYTES = 32_000_000  # under 2**25, above which malloc maps fresh pages for every block
ORIGINAL = "__original__"  # before the name of a column's second copy, which is as the file had it

_SAMPLE_CELLS = 200_000  # in which to look for codes that mean missing...
_LEAST_SAMPLE = 1_000  # ...but in about this many rows at least


def read_table(path: FilePath, *, types: Mapping[str, Any] | None = None, **options: Any) -> pl.DataFrame:
    """Read a CSV, TSV, Excel, Parquet or JSON Lines file as people save them; "-" is standard input.

    `path` may also be a folder of Parquet files, whose subfolders such as region=north become columns.
    The separator, encoding, header, decimal mark and each column's type are worked out from the file. What
    cannot be is an `InputError` that names the line and the option that settles it.

    Parameters
    ----------
    types
        Maps column names to "number", "text", "date", a Polars dtype, the levels of a text column, or the
        first and last of some typical dates, which settle the century of a year of two digits. Names
        match whatever their letter case and stray spaces, and those that the file lacks are skipped.
    **options
        The fields of `ReadOptions`: `separator`, `decimal`, `encoding`, `header_row`, `skip_lines`,
        `day_first`, `missing`, `text` and `sheet`.
    """
    frame = stacked([frame for frame, _, _ in read_parts(_parts(path), whole=True, types=types, **options)])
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
    batches = read_parts(_parts(path), columns=columns, types=types, parse=parse, **options)
    return (frame for frame, _, _ in batches)


def read_parts(
    parts: Sequence[Part],
    *,
    whole: bool = False,
    columns: Sequence[str] | None = None,
    types: Mapping[str, Any] | None = None,
    parse: Sequence[str] | None = None,
    originals: Sequence[str] = (),
    **options: Any,
) -> Iterator[tuple[pl.DataFrame, int, str]]:
    """The batches of some files, or each file `whole`, with the number of rows before each in its file, and that.

    The columns in `originals`, or "*" for all, get a second copy beside the one that is read for a model.
    """
    reading = ReadOptions(**options)
    types = types or {}
    as_text = [*reading.text, *(name for name, wanted in types.items() if Column.of(wanted).kind != "number")]
    shared = Origin(
        "",
        reading,
        frozenset(map(folded_name, as_text)),
        parsed=None if parse is None else frozenset(map(folded_name, parse)),
        is_in_part=columns is not None,
        is_whole=whole and len(parts) == 1,
    )
    files = [_File.of(part, whole) for part in parts]
    if all(file.can_be_read_again for file in files):
        shared = replace(shared, again=partial(_survey, files, shared))
    for file in files:
        origin = replace(shared, name=file.name)
        told = {name: Column.of(wanted) for name, wanted in types.items()}
        table = _Table(origin, columns, told, file.part, frozenset(map(folded_name, originals)))
        start = 0
        with naming_damage(origin):
            for frame in map(table.typed, file.cells(-1 if whole else BATCH_BYTES, origin, table.stored)):
                if start == 0 and file is files[0]:
                    _note_codes(frame, origin)
                yield frame, start, file.part.path
                start += frame.height
        if not table.columns:
            raise origin.error("the file is empty.")


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The rows of frames that have the same columns, each of the widest of its types."""
    first, *others = frames
    for frame in others:
        if odd := set(first.columns) ^ set(frame.columns):
            raise InputError(f"The files differ in columns {listed(sorted(odd))}.")
    return widened([first, *(frame[first.columns] for frame in others)]) if others else first


def _parts(path: FilePath) -> Sequence[Part]:
    return find_parts([path]) if os.path.isdir(os.path.expanduser(path)) else [Part(os.fspath(path))]


@dataclass(frozen=True)
class _File:
    part: Part
    content: bytes | None = None  # of a pipe that is read whole

    @classmethod
    def of(cls, part: Part, whole: bool) -> "_File":
        if not whole or cls(part).can_be_read_again:
            return cls(part)
        return cls(part, sys.stdin.buffer.read() if part.path == "-" else Path(part.path).expanduser().read_bytes())

    @property
    def name(self) -> str:
        return "standard input" if self.part.path == "-" else self.part.path

    @property
    def can_be_read_again(self) -> bool:
        path = self.part.path
        return self.content is not None or (path != "-" and os.path.isfile(os.path.expanduser(path)))

    def cells(self, size: int, origin: Origin, select: Callable[[list[str]], list[str]]) -> Iterator[Cells]:
        with self._opened() as file:
            is_file = self.content is None and self.part.path != "-"
            yield from read_cells(file, size, replace(origin, is_file=is_file), select)

    def _opened(self) -> Any:
        if self.content is not None:
            return io.BytesIO(self.content)
        return nullcontext(sys.stdin.buffer) if self.part.path == "-" else Path(self.part.path).expanduser().open("rb")


def _survey(files: list[_File], shared: Origin) -> Iterator[Cells]:
    for file in files:
        origin = replace(shared, name=file.name, is_survey=True, is_quiet=True)
        with naming_damage(origin):
            yield from file.cells(BATCH_BYTES, origin, list)


def _note_codes(frame: pl.DataFrame, origin: Origin) -> None:
    """From rows spread over the frame."""
    step = 1 + frame.height * frame.width // _SAMPLE_CELLS
    rows = np.arange(0, frame.height, min(step, 1 + frame.height // _LEAST_SAMPLE))
    columns = [cells for cells in frame if cells.dtype.is_numeric() and not cells.name.startswith(ORIGINAL)]
    if not columns:
        return
    sample = pl.DataFrame(columns)[rows] if len(rows) < frame.height else pl.DataFrame(columns)
    numbers = PolarsFrame(sample).numbers(list(range(len(columns)))).astype(float, copy=False)
    ends = Ranges.of(numbers)
    if note := note_on_codes(ends.low, ends.high, lambda at: numbers[:, at], lambda at: columns[at].name):
        origin.warn(note, category=MissingCodeWarning)


@dataclass
class _Table:
    """Gives every batch of a file the same columns, under the caller's names and each of one kind."""

    origin: Origin
    wanted: Sequence[str] | None
    told: dict[str, Column]
    part: Part
    originals: frozenset[str]  # folded names
    is_typed: bool = False  # whether the format itself says what each column holds
    columns: dict[str, Column] = field(default_factory=dict)  # by the file's names, as are the next two
    renamed: dict[str, str] = field(default_factory=dict)
    known: set[str] = field(default_factory=set)

    def stored(self, names: list[str]) -> list[str]:
        """The columns to read of a format that stores their types."""
        self.is_typed = True
        return self._sources(names)

    def _sources(self, names: list[str]) -> list[str]:
        """Settle which of the file's columns to read."""
        names = list(dict.fromkeys([*names, *self.part.partition]))
        self.known = set(names)
        found = self._matched(self.wanted or (), names, required=True)
        self.renamed = {source: name for name, source in found.items()}
        features = [name for name in names if name in self.told or not is_index(name)]
        self.columns = {source: Column() for source in (features if self.wanted is None else found.values())}
        for name, source in self._matched(self.told, names, required=False).items():
            if source in self.columns:
                self.columns[source] = self.told[name]
                self.renamed.setdefault(source, name)
        for source in self._matched(self.origin.options.text, names, required=not self.told).values():
            if source in self.columns:
                self.columns[source] = Column("text", is_told=True, verbatim=True)
        return list(self.columns)

    def typed(self, batch: Cells) -> pl.DataFrame:
        cells = {column.name: column.alias("") for column in batch.frame}
        if not self.columns:
            self._sources([name for name in cells if not _is_padding(name, cells[name])])
        for name in cells.keys() - self.known if self.wanted is None else ():
            if cells[name].count() and not _is_padding(name, cells[name]):
                problem = "belongs to none of the earlier rows' columns."
                raise replace(batch, column=name).error(cells[name], cells[name].is_not_null(), problem)
        height = batch.frame.height
        cells = {name: value.new_from_index(0, height) for name, value in self.part.partition.items()} | cells
        absent = pl.repeat(None, height, eager=True)
        columns = {name: self._read(cells.get(name, absent), replace(batch, column=name)) for name in self.columns}
        named = [values.alias(self.renamed.get(name, name)) for name, values in columns.items()]
        for name in self.columns if self.originals else ():
            if self.originals & {"*", folded_name(name)} and not self.origin.is_copied(name):
                original = self._original(cells.get(name, absent), columns[name], replace(batch, column=name))
                named.append(original.alias(ORIGINAL + self.renamed.get(name, name)))
        return pl.DataFrame(named)

    def _original(self, cells: pl.Series, values: pl.Series, batch: Cells) -> pl.Series:
        """The cells themselves, if they have a type or are to be copied as text. Otherwise times stay times."""
        if self.origin.parsed is not None or cells.dtype not in (pl.String, pl.Null):
            return cells
        if not values.count() and not self.origin.is_whole:  # a later batch will show the type
            return pl.repeat(None, len(values), eager=True)
        if values.dtype.is_float() and likely_kind(tidied(cells.cast(pl.String))) == "time":
            return Column("time").read(cells, batch)
        return values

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
