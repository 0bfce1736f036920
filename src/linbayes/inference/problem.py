"""Rows, a design and a family: a function of the coefficients, evaluated by one fold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.block import Block, joined
from linbayes.data.moments import Survey
from linbayes.data.source import Source, in_memory
from linbayes.families.base import Family
from linbayes.inference.expansion import Expansion
from linbayes.inference.prior import HELD, Prior
from linbayes.inference.surrogate import Surrogate
from linbayes.solvers.base import Solver
from linbayes.solvers.choice import Shape
from linbayes.solvers.curvature import Local, RowSum, first_order, summed
from linbayes.solvers.weights import WorkingWeights
from linbayes.terms.design import Design, Rows

Result = TypeVar("Result")

KEPT_CELLS = 1 << 21  # dense features this few are computed once, not on each pass


@dataclass(frozen=True, eq=False)
class Problem:
    """Coefficients are flat, one predictor's after another. `history` stands for the rows of earlier batches."""

    blocks: Source
    shape: Shape
    survey: Survey
    design: Design
    family: Family
    solver: Solver
    history: Expansion | Surrogate | None = None

    @property
    def count(self) -> int:
        return self.shape.rows

    @cached_property
    def rows(self) -> Source:
        rows = self.blocks.map(self.design.rows)
        return rows.keep() if self.count * self.shape.width <= KEPT_CELLS else rows

    @cached_property
    def spans(self) -> Array:
        return np.tile(self.design.spans(self.survey), self.family.dimension)

    def start(self, prior: Prior) -> Array:
        """Where the last batch ended, or else the best for a model with no columns. What is held is at its value."""
        if self.history is None:
            start = np.zeros((self.family.dimension, self.design.size))
            start[:, self.design.constant] = self.family.start(self.survey)
        else:
            start = self.history.point.reshape(self.family.dimension, -1)
        return np.where(prior.sd <= HELD, prior.mean, start).ravel()

    def on(self, blocks: list[Block], count: int) -> Problem:
        """The same problem on other rows, which are in memory."""
        return replace(self, blocks=in_memory(blocks), shape=replace(self.shape, rows=count))

    def together(self, solve: Callable[[Problem], Result]) -> Result:
        """`solve` of this problem with all its rows in one block, run where the rows are."""
        bare = self.on([], self.count)
        return self.blocks.fold(lambda block: [block], lambda blocks: solve(bare.on(joined(blocks), bare.count)))

    def reach(self, step: Array) -> float:
        """About the most that this step of the coefficients moves any row's linear predictor."""
        moves = step * self.spans
        total = float(moves @ moves)
        if self.shape.cells:  # a row has only so many of the features
            total = min(total, self.shape.row_length * self.family.dimension * float(abs(moves).max()) ** 2)
        return total**0.5

    def local(self, coef: Array) -> Callable[[Rows], Local]:
        return partial(_local, self.family, coef.reshape(self.family.dimension, -1))

    def first_order(self, coef: Array) -> tuple[float, Array]:
        """The loss and its gradient, in one pass."""
        value, gradient = self.rows.fold(partial(_first_order, self.family, coef.reshape(self.family.dimension, -1)))
        if self.history is None:
            return value, gradient
        earlier = self.history.at(coef)
        return value + earlier.value, gradient + earlier.gradient

    def expand(self, coef: Array) -> Expansion:
        """The same with the curvature."""
        own = self.total(self.rows, self.local(coef), coef)
        return own if self.history is None else own + self.history.at(coef)

    def total(self, source: Source, local: Callable[[Any], Local], point: Array) -> Expansion:
        """The sum of a source's `local` losses, in the form that the solver wants."""
        keeps_rows = self.count * self.shape.width <= 16 * KEPT_CELLS  # they are read at every step of a solve
        return Expansion(point, *summed(source, local, self.family.dimension, self.solver.form, keeps_rows))

    def diagonal(self, coef: Array) -> Array:
        """Of the rows' own curvature: (classes or 1, features)."""
        return RowSum(self.rows.map(self.local(coef)), self.family.dimension).diagonal(self.family.basis)


def _first_order(family: Family, coef: Array, rows: Rows) -> tuple[float, Array]:
    assert rows.block.target is not None
    loss, slope = family.loss_and_slope(rows.eta(coef), rows.block.target)
    return first_order(rows.features, rows.weighted(loss), rows.weighted(slope))


def _local(family: Family, coef: Array, rows: Rows) -> Local:
    eta = rows.eta(coef)
    assert rows.block.target is not None
    loss, slope = family.loss_and_slope(eta, rows.block.target)
    weights = WorkingWeights(rows.weighted(family.working_weights(eta, rows.block.target)), family.basis)
    return Local(rows.features, rows.weighted(loss), rows.weighted(slope), weights)
