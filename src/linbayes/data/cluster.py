"""Dask collections as sources: summaries reduce in a tree on the workers, and rows stay there."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import polars as pl

from linbayes.core.errors import InputError
from linbayes.core.pool import serial_blas
from linbayes.core.summary import add
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block, blank
from linbayes.data.frames import PandasFrame, check_aligned, is_dask, rows_of
from linbayes.data.reading import FirstLook, Reader
from linbayes.data.roles import count_distinct
from linbayes.data.schema import Schema
from linbayes.data.source import Function, Run, Source, fold_run, mapped
from linbayes.io.centuries import Centuries, has_short_years
from linbayes.io.columns import Column
from linbayes.io.dates import distinct_days

_BRANCHES = 8
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's parameters


class Cluster(Source):
    def __init__(self, runs: list[Any], lengths: list[float], functions: tuple[Function, ...] = ()) -> None:
        self.runs, self.lengths, self.functions = runs, lengths, functions

    def fold(self, summarise: Function, then: Function | None = None) -> Any:
        total = _sum(self._each(lambda run: fold_run(run, summarise)))
        return (total if then is None else _task(_finish, then, total)).compute()

    def map(self, function: Function) -> Source:
        return Cluster(self.runs, self.lengths, (*self.functions, function))

    def keep(self, regroup: Callable[[Run], Run] = list) -> Source:
        return Cluster(list(dask.persist(*self._each(lambda run: regroup(list(run))))), self.lengths)

    def head(self) -> Source:
        return Cluster([_task(lambda run: run[:1], self.runs[0])], self.lengths[:1], self.functions)

    def collect(self, function: Callable[[Block], Array], schema: Schema) -> Array:
        empty = function(blank(schema))[:0]
        parts = self._each(lambda run: np.concatenate([empty, *map(function, run)]))
        shapes = [(length, *empty.shape[1:]) for length in self.lengths]
        return da.concatenate([da.from_delayed(p, s, meta=empty) for p, s in zip(parts, shapes, strict=True)])

    def _each(self, function: Function) -> list[Any]:
        functions = self.functions

        def work(run: Run) -> Any:
            with _on_a_worker():
                return function(mapped(run, functions))

        task = dask.delayed(work, pure=False)
        return [task(run) for run in self.runs]


def read_collection(X: Data, reader: Reader, y: Data, weight: Data) -> Source:
    parts, lengths = partitions(X, {"y": y, "sample_weight": weight, "offset": reader.offset})
    reader = replace(reader, offset=reader.offset if isinstance(reader.offset, str) else None)
    if reader.known is None:
        reader = _settled(reader, X, [part[0] for part in parts], y, weight)

    def read(part: Data, y: Data, weight: Data, offset: Data, index: int) -> Run:
        _check_labels(part, {"y": y, "sample_weight": weight, "offset": offset})
        return replace(reader, offset=offset)(part, y, weight, 0, f"partition {index}").split() if part.shape[0] else []

    source = Cluster([_task(read, *part, index) for index, part in enumerate(parts)], lengths)
    return source.keep() if y is not None and _has_workers() else source


def over_partitions(function: Callable[..., Any], X: Data, columns: dict[str, Data]) -> list[Any]:
    """`function(rows, *values)` of each partition that has rows, worked out where it is."""

    def work(rows: Data, *values: Data) -> list[Any]:
        _check_labels(rows, dict(zip(columns, values, strict=True)))
        return [function(rows, *values)] if rows.shape[0] else []

    parts, _ = partitions(X, columns, counts_rows=True)
    return [result for results in dask.compute(*(_task(work, *part) for part in parts)) for result in results]


def partitions(X: Data, columns: dict[str, Data], counts_rows: bool = False) -> tuple[list[Any], list[float]]:
    """Each partition of X with its share of the columns, and their lengths. A name or None stands in every one.

    Dask optimises each collection apart, and the two copies of a shuffle that result put the rows in different
    orders. So frames that must stay in step are left as they were written, and share their tasks.
    """
    if isinstance(X, da.Array):
        if X.ndim != 2:
            raise InputError(f"Expected a 2D array, got {X.ndim}D. Reshape your data.")
        X = X.rechunk({1: -1})
    is_alone = not any(map(is_dask, columns.values()))
    is_array = isinstance(X, da.Array)
    parts = np.ravel(X.to_delayed()).tolist() if is_array else X.to_delayed(optimize_graph=is_alone)
    lengths = list(X.chunks[0]) if is_array else [np.nan] * len(parts)
    in_memory = (not (values is None or isinstance(values, str) or is_dask(values)) for values in columns.values())
    if counts_rows and np.isnan(sum(lengths)) and any(in_memory):
        lengths = list(dask.compute(*(part.shape[0] for part in parts)))
    shares = [_cut(values, lengths, what) for what, values in columns.items()]
    for (what, values), share in zip(columns.items(), shares, strict=True):
        has_labels = not (is_array or isinstance(values, da.Array))
        if is_dask(values) and not has_labels and _shuffles(parts[0]) != _shuffles(share[0]):
            raise InputError(
                f"X and {what} come from separate runs of a Dask shuffle (as in a merge or a sort), which order the "
                "rows differently. Pass the frame and its column as they are, or persist() the frame first."
            )
    return list(zip(parts, *shares, strict=True)), lengths


def _shuffles(part: Any) -> set[str]:
    """The shuffles on disk or between workers that lead to a partition. Each has one barrier, and no fixed order."""
    return {key for key in map(str, part.__dask_graph__()) if "barrier-" in key}


def _check_labels(rows: Data, columns: dict[str, Data]) -> None:
    for what, values in columns.items():
        check_aligned(rows, values, what, is_part=True)


def _cut(values: Data, lengths: list[float], what: str) -> list[Any]:
    if values is None or isinstance(values, str) or np.isscalar(values):
        return [values] * len(lengths)
    is_known = not np.isnan(sum(lengths))
    parts = []
    if not is_dask(values):
        values = values if hasattr(values, "shape") else np.asarray(values, object)
        if is_known and len(values) == sum(lengths):
            ends = np.cumsum([0, *lengths]).tolist()
            cut = (rows_of(values, slice(first, last)) for first, last in pairwise(ends))
            parts = [dask.delayed(part, name=f"{what}-{uuid4()}", traverse=False) for part in cut]
    elif isinstance(values, da.Array):
        if is_known and values.shape[0] == sum(lengths) and values.chunks[0] != tuple(lengths):
            values = values.rechunk({0: tuple(lengths)})
        parts = np.ravel(values.to_delayed()).tolist()
    else:
        parts = values.to_delayed(optimize_graph=False)
    if len(parts) != len(lengths):
        raise InputError(f"{what} must be a column's name, or a Dask collection with the rows and partitions of X.")
    return parts


def _settled(reader: Reader, X: Data, parts: list[Any], y: Data, weight: Data) -> Reader:
    """The reader that takes every partition as the first shows its columns to be."""
    if isinstance(X, da.Array):
        return replace(reader, roles={})
    names = [role if isinstance(role, str) else None for role in (y, weight)]

    def first_look(part: Data) -> FirstLook | pl.DataFrame | None:
        """Or the columns with years of two digits, if their century has yet to be settled."""
        if not len(part):
            return None
        frame = PandasFrame(part)
        undated = _short_years(frame, apart_from=[*names, *reader.kinds, *reader.spans])
        return undated if undated.width else reader.first_look(frame, *names)

    looks = (_task(first_look, part).compute() for part in parts)
    look = next((look for look in looks if look is not None), None)
    if look is None:
        return reader
    if isinstance(look, pl.DataFrame):
        return _settled(_with_centuries(reader, look, parts), X, parts, y, weight)
    suspects = tuple(look.suspects)
    counts = [_task(lambda part: count_distinct(PandasFrame(part), suspects), part) for part in parts]
    return reader.settled(look, _sum(counts).compute() if suspects else ())


def _with_centuries(reader: Reader, head: pl.DataFrame, parts: list[Any]) -> Reader:
    """The reader that puts years of two digits in the century that all the partitions show together."""

    def days(part: Data) -> list[pl.DataFrame]:
        frame = PandasFrame(part)
        texts = {name: frame.text(frame.names.index(name)).str.strip_chars() for name in head.columns}
        return [distinct_days(text).to_frame(name) for name, text in texts.items()]

    frames = [(frame, 0, "X") for each in dask.compute(*(_task(days, part) for part in parts)) for frame in each]
    centuries = Centuries.of(head, lambda: frames, apart_from=())
    centuries.read(head, 0, "X")
    settled = {name: centuries.columns.get(name, Column()).as_dates for name in head.columns}
    conventions = {name: {"day_first": dates.day_first} for name, dates in settled.items()}
    spans = {name: dates.span for name, dates in settled.items()}
    return replace(reader, conventions=conventions, spans=spans)


def _short_years(frame: PandasFrame, apart_from: list[str | None]) -> pl.DataFrame:
    """The columns of strings that are dates with years of two digits."""
    found = {}
    for at, name in enumerate(frame.names):
        if name not in apart_from and frame.dtypes[at].kind in "OU" and not frame.is_categorical(at):
            sample = [cell.strip() for cell in frame.sample(at, 200) if isinstance(cell, str)]
            if has_short_years(pl.Series(sample, dtype=pl.String)):
                found[name] = frame.text(at)
    return pl.DataFrame(found)


def _sum(tasks: list[Any]) -> Any:
    while len(tasks) > 1:
        tasks = [_task(_total, *tasks[at : at + _BRANCHES]) for at in range(0, len(tasks), _BRANCHES)]
    return tasks[0]


@contextmanager
def _on_a_worker() -> Iterator[None]:
    """Dask tells glibc to hand freed memory back at once, so that every block would fault its buffers in again,
    at three times the cost of the arithmetic. For the length of a task, let it keep some.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    mallopt = ctypes.CDLL(None).mallopt if trim.isdigit() and platform.libc_ver()[0] == "glibc" else lambda *_: 0
    mallopt(_MMAP_THRESHOLD, 32 << 20)
    mallopt(_TRIM_THRESHOLD, 64 << 20)
    try:
        with serial_blas():
            yield
    finally:
        mallopt(_MMAP_THRESHOLD, 128 << 10)
        mallopt(_TRIM_THRESHOLD, int(trim) if trim.isdigit() else 0)


def _has_workers() -> bool:
    """Whether a distributed client is in use. Its workers spill to disk; local threads would not."""
    return hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info")


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def _finish(then: Function, total: Any) -> Any:
    with _on_a_worker():
        return then(total)


def _total(*summaries: Any) -> Any:
    return reduce(add, summaries)
