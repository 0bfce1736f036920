"""Dask collections as sources: summaries reduce in a tree on the workers, and rows stay there."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import dask
import dask.array as da
import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.pool import serial_blas
from linbayes.core.summary import add
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block, blank
from linbayes.data.reading import Reader
from linbayes.data.schema import Schema
from linbayes.data.source import Function, Run, Source, fold_run, mapped

_BRANCHES = 8
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's parameters


class Cluster(Source):
    def __init__(self, runs: list[Any], lengths: list[float], functions: tuple[Function, ...] = ()) -> None:
        self.runs, self.lengths, self.functions = runs, lengths, functions

    def fold(self, summarise: Function, then: Function | None = None) -> Any:
        sums = self._each(lambda run: fold_run(run, summarise))
        while len(sums) > 1:
            sums = [_task(_total, *sums[at : at + _BRANCHES]) for at in range(0, len(sums), _BRANCHES)]
        return (sums[0] if then is None else _task(_finish, then, sums[0])).compute()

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
    if isinstance(X, da.Array):
        if X.ndim != 2:
            raise InputError(f"Expected a 2D array, got {X.ndim}D. Reshape your data.")
        X = X.rechunk({1: -1})
    parts = np.ravel(X.to_delayed()).tolist() if isinstance(X, da.Array) else X.to_delayed()
    lengths = list(X.chunks[0]) if isinstance(X, da.Array) else [np.nan] * len(parts)

    def read(part: Data, y: Data, weight: Data, index: int) -> Run:
        return reader(part, y, weight, 0, f"partition {index}").split() if part.shape[0] else []

    targets, weights = _beside(y, lengths, "y"), _beside(weight, lengths, "sample_weight")
    source = Cluster(
        [_task(read, *each) for each in zip(parts, targets, weights, range(len(parts)), strict=True)], lengths
    )
    return source.keep() if y is not None and _has_workers() else source


def _beside(values: Data, lengths: list[float], what: str) -> list[Any]:
    """A column's name, or the values cut as X is."""
    if values is None or isinstance(values, str):
        return [values] * len(lengths)
    if not np.isnan(sum(lengths)) and not hasattr(values, "to_dask_array"):
        values = da.asarray(values)
        if values.shape[0] == sum(lengths):
            values = values.rechunk({0: tuple(lengths)})
    parts = list(values.to_delayed()) if hasattr(values, "to_delayed") else []
    if len(parts) != len(lengths):
        raise InputError(f"{what} must be a column's name, or a Dask collection with the rows and partitions of X.")
    return parts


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
