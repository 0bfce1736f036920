"""A cut through the feature space: one or two numeric columns vary, and the rest stay at typical values."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Data
from linbayes.data.frames import as_frame, is_dask
from linbayes.data.pairing import in_step
from linbayes.data.reading import find_columns
from linbayes.data.schema import positions, spelling
from linbayes.data.targets import read_labels, read_quantities
from linbayes.report.overview import is_ordered, with_nulls
from linbayes.report.rows import as_table, split_target


@dataclass(frozen=True)
class Section:
    table: pl.DataFrame
    names: list[str]  # of the columns that vary
    truth: Data
    target: str
    dimensions: int | None  # of the array that the model takes, or None for a table

    @classmethod
    def of(cls, model: Any, X: Data, y: Data, columns: Sequence[str | int] | None, count: int) -> Section:
        schema = getattr(model, "schema_", None)
        X, y = _gathered(X, y) if is_dask(X) else (X, y)
        frame = as_frame(X)
        target = y if isinstance(y, str) else schema and schema.target
        if y is None and frame and target and spelling(target) in map(spelling, frame.names):
            y = target
        X, truth = split_target(X, y)
        dimensions = None if frame else np.ndim(X)
        table = with_nulls(as_table(np.reshape(X, (-1, 1)) if dimensions == 1 else X, schema and schema.column_names))
        if schema and schema.names:
            table = table[:, find_columns(schema.names, table.columns)]
        return cls(table, _varying(table, columns, count), truth, target or "y", dimensions)

    @property
    def values(self) -> list[Array]:
        return [self.table[name].cast(pl.Float64).to_numpy() for name in self.names]

    def codes(self, classes: list[Any]) -> Array:
        labels, codes = read_labels(self.truth)
        return positions(labels.tolist(), classes, loosely=True)[codes]

    def adjusted_truth(self, model: Any) -> Array:
        """Each row's residual, added to the prediction for a typical row at the same place."""
        truth = read_quantities(self.truth)
        if self.table.width == 1:
            return truth
        return truth - model.predict(self._as_given(self.table)) + model.predict(self.rows_at(*self.values))

    def ranges(self, points: int) -> list[Array]:
        ends = [(np.nanmin(values), np.nanmax(values)) for values in self.values]
        return [np.linspace(low - 0.05 * (high - low), high + 0.05 * (high - low), points) for low, high in ends]

    def rows_at(self, *coordinates: Array) -> Data:
        typical = pl.DataFrame([_typical(column) for column in self.table])
        rows = typical[np.zeros(len(coordinates[0]), int)]
        return self._as_given(rows.with_columns(map(pl.Series, self.names, coordinates)))

    def _as_given(self, rows: pl.DataFrame) -> Data:
        if self.dimensions is None:
            return rows
        return rows.to_numpy()[:, 0] if self.dimensions == 1 else rows.to_numpy()


def _gathered(X: Data, y: Data) -> tuple[Data, Data]:
    """A Dask collection and its target in memory, from one run, since a second may order the rows differently."""
    if not is_dask(y):
        return X.compute(), y
    rows, truths = zip(*in_step(lambda *both: both, X, None, y=y), strict=True)
    join = sys.modules["pandas"].concat if hasattr(X, "columns") else np.concatenate
    return join(rows), np.concatenate(truths)


def _varying(table: pl.DataFrame, columns: Sequence[str | int] | None, count: int) -> list[str]:
    numeric = [column.name for column in table if column.dtype.is_numeric() and column.drop_nulls().n_unique() > 1]
    if columns is None:
        names = sorted(numeric, key=lambda name: table[name].n_unique() < 10)[:count]
    else:
        asked = [table.columns[c] if isinstance(c, int) and abs(c) < table.width else str(c) for c in columns]
        names = [table.columns[at] for at in find_columns(asked, table.columns)]
    if len(set(names)) != count or not set(names) <= set(numeric):
        raise InputError(f"This figure needs {count} of the model's numeric columns that vary; it has {numeric[:8]}.")
    return names


def _typical(column: pl.Series) -> pl.Series:
    """The median, or the commonest level."""
    values = column.drop_nulls().sort()
    if values.is_empty():
        return column.head(1)
    return values.slice(len(values) // 2, 1) if is_ordered(values) else values.mode().sort().head(1)
