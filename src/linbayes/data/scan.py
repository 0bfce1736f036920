"""Files and lazy frames as sources, in bounded memory."""

from __future__ import annotations

import glob
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from linbayes.core.errors import InputError, LinbayesError, listed
from linbayes.core.typing import Data, FilePath
from linbayes.data.reading import Reader
from linbayes.data.source import Local, Run, Source, in_memory

_PARQUET_IN_MEMORY = 1 << 29  # bytes, decoded; larger files are decoded again on each pass
_LAZY_BATCH_CELLS = 1 << 22


def scan(path_or_glob: FilePath | Iterable[FilePath], **options: Any) -> Scan:
    """Parquet or CSV files as an `X` that is read in pieces. `options` are those of `read_table`."""
    patterns = [path_or_glob] if isinstance(path_or_glob, str | os.PathLike) else path_or_glob
    paths = []
    for pattern in (os.fspath(each) for each in patterns):
        if os.path.isdir(pattern):
            found = glob.glob(os.path.join(glob.escape(pattern), "**", "*.parquet"), recursive=True)
        else:
            found = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        if not found:
            raise InputError(f"No file matches {pattern}.")
        paths += sorted(found)
    return Scan(tuple(paths), options)


@dataclass(frozen=True)
class Scan:
    paths: tuple[str, ...]
    options: dict[str, Any]
    prepare: Callable[[Any], Any] | None = None  # applied to each Polars frame as it is read

    def frames(self, types: dict[str, Any] | None = None) -> Iterator[tuple[Any, int, str]]:
        """Polars frames in order, each with the number of rows before it in its file, and that file."""
        from linbayes.data.tables import read_batches

        options: dict[str, Any] = self.options | {"types": (types or {}) | (self.options.get("types") or {})}
        for path in self.paths:
            start = 0
            for frame in read_batches(path, **options):
                yield (frame if self.prepare is None else self.prepare(frame)), start, path
                start += frame.height

    def read(self, reader: Reader, y: Data, weight: Data) -> Source:
        stamps = [_stamp(path) for path in self.paths]

        def check() -> None:
            for path, stamp in zip(self.paths, stamps, strict=True):
                if _stamp(path) != stamp:
                    raise InputError(f"{path} changed while it was being read. Run again once it is complete.")

        def runs() -> Iterator[Run]:
            check()
            yield from _runs(self.frames(cell_types(reader.known)), reader, y, weight)
            check()

        stream = Stream(runs)
        if y is None:
            return stream
        if not all(path.lower().endswith((".parquet", ".pq")) for path in self.paths):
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
    stream = Stream(lambda: _runs(lazy_frames(frame), reader, y, weight))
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
    kinds = {name: schema.kind(at) for at, name in enumerate(schema.names)}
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


def _runs(frames: Iterable[tuple[Any, int, str]], reader: Reader, y: Data, weight: Data) -> Iterator[Run]:
    if not all(role is None or isinstance(role, str) for role in (y, weight)):
        raise InputError("With files or a lazy frame, y and sample_weight must be the names of columns.")
    first: tuple[list[str], str] | None = None
    seen = None
    for frame, start, origin in frames:
        first = first or (frame.columns, origin)
        if y is not None and frame.columns != first[0]:
            if odd := set(frame.columns) ^ set(first[0]):
                raise InputError(f"{origin} and {first[1]} differ in columns {listed(sorted(odd))}.")
            frame = frame.select(first[0])
        block = reader(frame, y, weight, start, origin)
        kinds = replace(block.schema, levels={})
        try:
            seen = kinds if seen is None else seen + kinds
        except LinbayesError as error:
            raise type(error)(f"{origin} differs from the rows before it. {error}") from None
        yield block.split()


def _stamp(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    return status.st_size, status.st_mtime_ns
