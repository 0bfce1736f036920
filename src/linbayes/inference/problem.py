"""Rows, a design and a likelihood: a function of the coefficients, evaluated by one fold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from linbayes.core.arrays import namespace
from linbayes.core.errors import LimitError
from linbayes.core.gaussian import Gaussian
from linbayes.core.records import record
from linbayes.core.summary import Quadratic, add
from linbayes.core.typing import Array
from linbayes.data.block import Block, joined
from linbayes.data.design import Design
from linbayes.data.moments import Survey
from linbayes.data.rows import Rows
from linbayes.data.source import Source, in_memory
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.scales import Prior, spans

Result = TypeVar("Result")

MOST_CORRELATED = 2_500  # coefficients; beyond this the covariance is diagonal
MOST_COEFFICIENTS = 20_000_000
KEPT_CELLS = 1 << 21  # features this few are computed once, not on each pass
_MEMORY = 1_000  # the most rows that the history's adjustment counts for


def is_wide(design: Design, scores: int, prior: Any) -> bool:
    """Whether a full covariance is out of reach. Decided from sizes alone, before anything is allocated."""
    count = design.size * scores
    if count > MOST_COEFFICIENTS or (prior is None and count > MOST_CORRELATED):
        limit = f"{MOST_CORRELATED:,} with prior=None" if prior is None else f"{MOST_COEFFICIENTS:,}"
        raise LimitError(
            f"The model would have {count:,} coefficients; the limit is {limit}. "
            "Use a prior, or fewer columns, levels or classes."
        )
    return count > MOST_CORRELATED


@record
class Expansion:
    """A negative log-likelihood, as the parabola that matches it at `point`: a Gaussian summary of rows."""

    point: Array
    quadratic: Quadratic

    @staticmethod
    def total(parts: list[Expansion]) -> Expansion | None:
        if not parts:
            return None
        return Expansion(parts[0].point, reduce(add, (part.at(parts[0].point) for part in parts)))

    def __mul__(self, factor: float) -> Expansion:
        return Expansion(self.point, self.quadratic * factor)

    def at(self, coef: Array) -> Quadratic:
        return self.quadratic.moved(coef - self.point)

    def times(self, prior: Prior) -> Approximation:
        joint = self.quadratic + prior.at(self.point)
        spread = gaussian_of(joint.hessian)
        step = -spread.times_cov(joint.gradient)
        log_evidence = spread.log_normaliser - prior.log_normaliser - joint.value - joint.gradient @ step / 2
        return Approximation(self, Gaussian(self.point + step, spread.factor), float(log_evidence))

    def transferred(self, old: Design, new: Design, wide: bool, factor: float = 1.0) -> Expansion:
        """The same function of the scores, times `factor`, in a design that has new levels and centres."""
        forward, back = old.transfer_to(new), new.transfer_to(old)
        scores, hessian = len(self.point) // old.size, self.quadratic.hessian
        assert hessian is not None

        def each(matrix: Any, values: Array) -> Array:
            """matrix · values, for each score's features on the last axis."""
            moved = matrix @ values.reshape(-1, matrix.shape[1]).T
            return moved.T.reshape(*values.shape[:-1], scores * matrix.shape[0])

        if wide or hessian.ndim == 1:
            hessian = each(forward.power(2), hessian if hessian.ndim == 1 else np.diag(hessian))
        else:
            hessian = each(forward, each(forward, hessian).T)
        quadratic = Quadratic(self.quadratic.value, each(forward, self.quadratic.gradient), hessian)
        return Expansion(each(back.T, self.point), quadratic * factor)


@record
class Adjustment:
    """What a Laplace approximation that nothing else can refine was corrected by. A stream carries it on."""

    share: float = 1.0  # of the coefficients that a diagonal counts as determined, those that are
    narrowing: float = 1.0  # of a score's variance, for the correlations that a diagonal leaves out
    stretch: float = 1.0  # from the mode to the mean, which lies further out where classes nearly separate


class Approximation(NamedTuple):
    """A Gaussian summary of the rows, its product with a prior, and the log of that product's integral."""

    likelihood: Expansion
    gaussian: Gaussian
    log_evidence: float


def gaussian_of(precision: Any) -> Gaussian:
    """N(0, precision⁻¹). Where a vague prior is lost in the rounding of aliased columns, rounding stands in."""
    jittered = precision
    for jitter in (1e-14, 1e-12, 1e-10):
        try:
            return Gaussian.from_precision(np.zeros(len(precision)), jittered)
        except np.linalg.LinAlgError:
            jittered = precision + np.diag(jitter * len(precision) * abs(np.diag(precision)) + 1e-300)
    return Gaussian.from_precision(np.zeros(len(precision)), jittered)


@dataclass(frozen=True, eq=False)
class Problem:
    """Coefficients are flat, one score's after another. `history` stands for the rows of earlier batches."""

    blocks: Source
    count: int
    survey: Survey
    design: Design
    likelihood: Likelihood
    history: Expansion | None = None
    wide: bool = False
    adjustment: Adjustment | None = None  # the history's

    @cached_property
    def rows(self) -> Source:
        rows = self.blocks.map(self.design.rows)
        return rows.keep() if self.count * self.design.constant <= KEPT_CELLS else rows

    @cached_property
    def spans(self) -> Array:
        return np.tile(spans(self.design, self.survey), self.likelihood.scores)

    def start(self) -> Array:
        """Where the last batch ended, or else the best coefficients for a model with no columns."""
        if self.history is not None:
            return self.history.point
        start = np.zeros((self.likelihood.scores, self.design.size))
        start[:, self.design.constant] = self.likelihood.start(self.survey)
        return start.ravel()

    def blended(self, earlier: Array, own: Array) -> Array:
        """The geometric mean, by rows, of factors found from the history and from this batch."""
        rows = min(self.survey.census.rows - self.count, _MEMORY), self.count
        return np.exp(np.average(np.log([earlier, own]), 0, rows))

    def together(self, solve: Callable[[Problem, Block], Result]) -> Result:
        """`solve` of this problem and all its rows as one block, run where the rows are."""
        bare = replace(self, blocks=in_memory([]))

        def finish(blocks: list[Block]) -> Result:
            [block] = joined(blocks)
            return solve(replace(bare, blocks=in_memory([block])), block)

        return self.blocks.fold(lambda block: [block], finish)

    def reach(self, step: Array) -> float:
        """About the most that this step of the coefficients moves any row's score."""
        moves = step * self.spans
        return float(moves @ moves) ** 0.5

    def expand(self, coef: Array, hessian: bool = True) -> Quadratic:
        """One pass."""
        likelihood, by_score = self.likelihood, coef.reshape(self.likelihood.scores, -1)

        def summarise(rows: Rows) -> Quadratic:
            scores = rows.predictor(by_score)
            loss, slope = likelihood.loss_and_slope(scores, rows.block.target)
            return quadratic_of(rows, loss, slope, likelihood.hessian(rows, scores) if hessian else None)

        return add(self.rows.fold(summarise), self.history and self.history.at(coef))

    def diagonal(self, coef: Array, variance: Array | None = None) -> Array:
        """One pass for the Hessian's diagonal, corrected for `variance` as `Rows.diagonal` says."""
        known, likelihood = None if variance is None else variance[None, : self.design.size], self.likelihood
        own = self.rows.fold(lambda rows: rows.diagonal(rows.weighted(likelihood.mean_curvature(rows, coef)), known)[0])
        earlier: Array = self.history and self.history.quadratic.hessian
        earlier = np.diag(earlier) if np.ndim(earlier) == 2 else earlier
        return add(None if own is None else np.tile(own, self.likelihood.scores), earlier)


def quadratic_of(rows: Rows, loss: Array, slope: Array, hessian: Array | None) -> Quadratic:
    """From each row's loss and its slopes in the scores to their sum and its gradient in the coefficients."""
    value = float(namespace(loss).sum(rows.weighted(loss)))
    return Quadratic(value, rows.gradient(rows.weighted(slope)).ravel(), hessian)
