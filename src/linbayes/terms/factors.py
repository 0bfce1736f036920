"""The values of a formula's factors in a block of rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import MISSING, UNSEEN
from linbayes.formula.evaluation import columns_of, evaluate
from linbayes.formula.tree import Column, Expression, Factor
from linbayes.terms.plan import Plan


@dataclass
class Factors:
    plan: Plan
    block: Block
    _numbers: dict[Expression, Array] = field(default_factory=dict)

    def number(self, expression: Expression, label: str) -> Array:
        """NaN where a cell is missing."""
        if expression not in self._numbers:
            values = np.broadcast_to(evaluate(expression, self._column), len(self.block))
            if not np.isfinite(values.sum()):
                self._refuse_undefined(expression, label, values)
            self._numbers[expression] = values
        return self._numbers[expression]

    def present(self, factor: Factor) -> Array:
        """Of a number that is taken as a category."""
        values = self.number(factor.expression, factor.label)[self.block.weights() > 0]
        return values[~np.isnan(values)]

    def codes(self, factor: Factor, levels: Lookup | None) -> Array:
        """`levels` are those of a number that is taken as a category."""
        if levels is None:
            assert isinstance(factor.expression, Column)
            return self.block.codes[self.plan.schema.category_at.index(self.plan.position[factor.expression.name])]
        numbers = self.number(factor.expression, factor.label)
        return np.where(np.isnan(numbers), MISSING, levels(numbers))

    def _column(self, name: str) -> Array:
        column = self.block.columns(np.searchsorted(self.plan.schema.number_at, [self.plan.position[name]]))
        return np.asarray(column.toarray() if self.block.is_sparse else column, float)[:, 0]  # type: ignore[attr-defined]

    def _refuse_undefined(self, expression: Expression, label: str, values: Array) -> None:
        self.block.refuse_infinities()
        cells = {name: self._column(name) for name in columns_of(expression)}
        is_missing = np.isnan([np.zeros(len(values)), *cells.values()]).any(axis=0)
        if len(rows := np.flatnonzero(~np.isfinite(values) & ~is_missing)):
            found = ", ".join(f"{name} is {column[rows[0]]:g}" for name, column in cells.items())
            raise InputError(
                f"{label} has no finite value in {self.block.where(rows[0])}, where {found}. "
                "Correct the cell, or use another transform, such as log1p."
            )


@dataclass(frozen=True, eq=False)
class Lookup:
    """From values to their positions among some sorted known ones, or UNSEEN."""

    known: Array

    @cached_property
    def table(self) -> Array | None:
        """Quicker than a search, for whole numbers that lie close together. It ends with a place for all others."""
        known = self.known
        if not len(known) or known[-1] - known[0] > 16 * len(known) or (known != known.round()).any():
            return None
        table = np.full(int(known[-1] - known[0]) + 2, UNSEEN, np.int32)
        table[(known - known[0]).astype(int)] = np.arange(len(known))
        return table

    def __call__(self, values: Array) -> Array:
        known = self.known
        if not len(known):
            return np.full(len(values), UNSEEN)
        if self.table is None:
            at = np.minimum(np.searchsorted(known, values), len(known) - 1)
            return np.where(known[at] == values, at, UNSEEN)
        places = np.fmin(np.fmax(values - known[0], -1), len(self.table) - 1)
        whole = places.astype(int)
        return np.where(places == whole, self.table[whole], UNSEEN)
