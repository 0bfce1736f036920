"""Files and lazy frames as sources, in bounded memory."""

from __future__ import annotations

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from linbayes.core.errors import InputError, LinbayesError, listed
from linbayes.core.summary import add
from linbayes.core.typing import Data, FilePath
from linbayes.data.frames import PolarsFrame
from linbayes.data.reading import Reader
from linbayes.data.roles import count_distinct
from linbayes.data.source import Local, Run, Source, in_memory
from linbayes.io.folders import PARQUET_SUFFIXES, Part, find_parts

_PARQUET_IN_MEMORY = 1 << 29  # bytes, decoded; larger files are decoded again on each pass
_LAZY_BATCH_CELLS = 1 << 22


def scan(path_or_glob: FilePath | Iterable[FilePath], **options: Any) -> Scan:
    """Files, or a folder of Parquet files, as an `X` that is read in pieces. `options` are those of `read_table`."""
    return Scan(find_parts([path_or_glob] if isinstance(path_or_glob, str | os.PathLike) else path_or_glob), options)


@dataclass(frozen=True)
class Scan:
    parts: tuple[Part, ...]
    options: dict[str, Any]
    prepare: Callable[[Any], Any] | None = None  # applied to each Polars frame as it is read

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(part.path for part in self.parts)

    def frames(self, types: dict[str, Any] | None = None, whole: bool = False) -> Iterator[tuple[Any, int, str]]:
        """Polars frames in order, each with the number of rows before it in its file, and that file."""
        from linbayes.data.tables import read_parts

        options: dict[str, Any] = self.options | {"types": (types or {}) | (self.options.get("types") or {})}
        for frame, start, path in read_parts(self.parts, whole=whole, **options):
            yield (frame if self.prepare is None else self.prepare(frame)), start, path

    def read(self, reader: Reader, y: Data, weight: Data) -> Source:
        stamps = [_stamp(path) for path in self.paths]

        def check() -> None:
            for path, stamp in zip(self.paths, stamps, strict=True):
                if _stamp(path) != stamp:
                    raise InputError(f"{path} changed while it was being read. Run again once it is complete.")

        batches = _Batches(lambda: self.frames(cell_types(reader.known)), reader, y, weight)

        def runs() -> Iterator[Run]:
            check()
            yield from batches.runs()
            check()

        stream = Stream(runs)
        if y is None:
            return stream
        if not all(path.lower().endswith(PARQUET_SUFFIXES) for path in self.paths):
            return stream.keep()
        if sum(map(_decoded_bytes, self.paths)) > _PARQUET_IN_MEMORY:
            return stream
        return in_memory([block for run in stream.results(list) for block in run])


def _decoded_bytes(path: str) -> int:
    import polars as pl

    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    try:
        return int(8 * len(table.collect_schema()) * table.select(pl.len()).collect().item())
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is damaged or cut short ({error}).") from error


def read_lazy_frame(frame: Any, reader: Reader, y: Data, weight: Data) -> Source:
    stream = Stream(_Batches(lambda: lazy_frames(frame), reader, y, weight).runs)
    return stream if y is None else stream.keep()


def lazy_frames(frame: Any) -> Iterator[tuple[Any, int, str]]:
    import polars as pl

    start = 0
    try:
        for batch in frame.collect_batches(chunk_size=1 + _LAZY_BATCH_CELLS // len(frame.collect_schema())):
            yield batch, start, "the lazy frame"
            start += batch.height
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The lazy frame cannot be read: {error}") from error


def cell_types(schema: Any) -> dict[str, Any]:
    """A fitted model's column types, in the words of `read_table`."""
    if schema is None or schema.names is None:
        return {}
    kinds = {name: schema.date_span(at) or schema.kind(at) for at, name in enumerate(schema.names)}
    for at, levels in schema.levels.items():
        kinds[schema.name(at)] = list(levels) if all(isinstance(level, str) for level in levels) else "empty"
    return {name: kind for name, kind in kinds.items() if kind != "empty"}


class Stream(Local):
    def keep(self, regroup: Callable[[Run], Run] = list) -> Source:
        spill = _Spill(self.results(lambda run: regroup(list(run))))
        return Stream(spill, spill.rows)


class _Spill:
    """Runs in a temporary file that has no name, so that nobody else can write it and it goes with us."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.spilled = self.rows = 0
        for run in runs:
            pickle.dump(run, self.file, protocol=5)
            self.spilled += 1
            self.rows += sum(map(len, run))

    def __call__(self) -> Iterator[Run]:
        self.file.seek(0)
        for _ in range(self.spilled):
            yield pickle.load(self.file)

    def __del__(self) -> None:
        self.file.close()


@dataclass
class _Batches:
    """Frames as runs of blocks. The first frame of the first pass settles how all of them are read."""

    frames: Callable[[], Iterable[tuple[Any, int, str]]]
    reader: Reader
    y: Data
    weight: Data
    centuries: Any = None

    def runs(self) -> Iterator[Run]:
        if not all(role is None or isinstance(role, str) for role in (self.y, self.weight)):
            raise InputError("With files or a lazy frame, y and sample_weight must be the names of columns.")
        seen = None
        for frame, start, origin in self._alike():
            if self.reader.known is None and self.reader.roles is None:
                if not frame.height:
                    continue
                self._settle(frame, start, origin)
            if self.centuries is not None:
                frame = self.centuries.read(frame, start, origin)
            block = self.reader(frame, self.y, self.weight, start, origin)
            kinds = replace(block.schema, levels={})
            try:
                seen = kinds if seen is None else seen + kinds
            except LinbayesError as error:
                raise type(error)(f"{origin} differs from the rows before it. {error}") from None
            yield block.split()

    def _alike(self) -> Iterator[tuple[Any, int, str]]:
        """For training, with the columns of the first frame."""
        first: tuple[list[str], str] | None = None
        for frame, start, origin in self.frames():
            first = first or (frame.columns, origin)
            if self.y is not None and frame.columns != first[0]:
                if odd := set(frame.columns) ^ set(first[0]):
                    raise InputError(f"{origin} and {first[1]} differ in columns {listed(sorted(odd))}.")
                frame = frame.select(first[0])
            yield frame, start, origin

    def _settle(self, head: Any, start: int, origin: str) -> None:
        from linbayes.io.centuries import Centuries

        self.centuries = Centuries.of(head, self._alike, apart_from=[self.y, *self.reader.kinds])
        head = self.centuries.read(head, start, origin)
        look = self.reader.first_look(PolarsFrame(head), self.y, self.weight)
        counts = (count_distinct(PolarsFrame(frame), look.suspects) for frame, _, _ in self._alike())
        self.reader = self.reader.settled(look, reduce(add, counts) if look.suspects else ())


def _stamp(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    return status.st_size, status.st_mtime_ns
