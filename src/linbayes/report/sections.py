"""A cut through the feature space: one or two numeric columns vary, and the rest stay at typical values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Data
from linbayes.data.frames import as_frame
from linbayes.data.reading import find_columns
from linbayes.data.schema import positions
from linbayes.data.targets import read_labels, read_quantities
from linbayes.report.companions import Companions, at_offset
from linbayes.report.forecasts import predicts_counts
from linbayes.report.formula_terms import column_kinds, encoder_of
from linbayes.report.overview import is_ordered, with_nulls
from linbayes.report.rows import as_table, concatenated, has_column, take


@dataclass(frozen=True)
class Section:
    table: pl.DataFrame  # the rows that have some weight
    names: list[str]  # of the columns that vary
    truth: Data
    target: str
    dimensions: int | None  # of the array that the model takes, or None for a table
    weight: Array
    offset: Array | None
    margin: float  # beyond the rows' range, as a share of it

    @classmethod
    def of(
        cls, model: Any, X: Data, y: Data, companions: Companions, columns: Sequence[str | int] | None, count: int
    ) -> Section:
        schema = getattr(model, "schema_", None)
        target = y if isinstance(y, str) else schema and schema.target
        if y is None and target and has_column(X, target):
            y = target
        X, truth, values = _in_memory(X, y, companions.completed(model, X), schema)
        dimensions = None if as_frame(X) else np.ndim(X)
        table = with_nulls(as_table(np.reshape(X, (-1, 1)) if dimensions == 1 else X, schema and schema.column_names))
        if schema and schema.names:
            table = table[:, find_columns(schema.names, table.columns)]
        weight = values.weights(np.ones(len(table), bool))
        offset = values.offsets(weight > 0)
        if len(rows := np.flatnonzero(weight)) < len(table):
            table = table[rows]
            weight = weight[rows]
            truth = None if truth is None else take(truth, rows)
            offset = None if offset is None else offset[rows]
        names = _varying(
            table if columns is not None else table.drop(column_kinds(model), strict=False), columns, count
        )
        margin = 0 if encoder_of(model) else 0.05  # a transform may have no value out there
        return cls(table, names, truth, target or "y", dimensions, weight, offset, margin)

    @property
    def values(self) -> list[Array]:
        return [self.table[name].cast(pl.Float64).to_numpy() for name in self.names]

    def codes(self, classes: list[Any]) -> Array:
        labels, codes = read_labels(self.truth)
        return positions(labels.tolist(), classes, loosely=True)[codes]

    @property
    def varies_alone(self) -> bool:
        """Whether the rows differ in nothing else that the model sees."""
        return self.table.width == 1 and self.offset is None

    def at_typical_offset(self, model: Any, rows: int) -> Any:
        """The model, for so many rows at the median offset."""
        if self.offset is None:
            return model
        return at_offset(model, np.full(rows, _typical(pl.Series(self.offset), self.weight).item()))

    def adjusted_truth(self, model: Any) -> Array:
        """Each row's target, moved as its prediction would move if it were a typical row at the same place."""
        truth = read_quantities(self.truth)
        if self.varies_alone:
            return truth
        own = at_offset(model, self.offset).predict(self._as_given(self.table))
        typical = self.at_typical_offset(model, len(truth)).predict(self.rows_at(*self.values))
        return truth * typical / own if predicts_counts(model) else truth - own + typical

    def ranges(self, points: int) -> list[Array]:
        ends = [(np.nanmin(values), np.nanmax(values)) for values in self.values]
        return [
            np.linspace(low - self.margin * (high - low), high + self.margin * (high - low), points)
            for low, high in ends
        ]

    def rows_at(self, *coordinates: Array) -> Data:
        typical = pl.DataFrame([_typical(column, self.weight) for column in self.table])
        rows = typical[np.zeros(len(coordinates[0]), int)]
        return self._as_given(rows.with_columns(map(pl.Series, self.names, coordinates)))

    def _as_given(self, rows: pl.DataFrame) -> Data:
        if self.dimensions is None:
            return rows
        return rows.to_numpy()[:, 0] if self.dimensions == 1 else rows.to_numpy()


def _in_memory(X: Data, y: Data, companions: Companions, schema: Any) -> tuple[Data, Data, Companions]:
    """The rows beside their values. A Dask collection is run once, since a second run may order them differently."""
    parts = companions.over_batches(lambda *batch: batch, X, schema, y)
    if not parts:
        raise InputError("There are no rows to draw.")
    rows, truths, values = zip(*parts, strict=True)
    by_role = {role: concatenated([batch.given[role] for batch in values]) for role in companions.given}
    return concatenated(rows), concatenated(truths), Companions(**by_role)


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


def _typical(column: pl.Series, weight: Array) -> pl.Series:
    """The weighted median, or the level of most weight."""
    rows = pl.DataFrame({"value": column, "weight": weight}).drop_nulls()
    if rows.is_empty():
        return column.head(1)
    totals = rows.group_by("value").sum().sort("value")
    weights = totals["weight"].to_numpy()
    at = np.argmax(np.cumsum(weights) > weights.sum() / 2 if is_ordered(column) else weights)
    return totals["value"].slice(int(at), 1).alias(column.name)
