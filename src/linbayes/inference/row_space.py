"""With far fewer rows than features, the data speak only of the span of the rows, and the rest keeps its prior."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import Gaussian
from linbayes.core.pool import interruptibly
from linbayes.core.summary import Quadratic
from linbayes.core.typing import Array
from linbayes.data.block import Block, no_codes
from linbayes.data.contrasts import Contrasts
from linbayes.data.design import Design
from linbayes.data.moments import ColumnMoments
from linbayes.data.schema import Schema
from linbayes.data.source import in_memory
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.problem import Expansion, Problem
from linbayes.inference.scales import HELD, Prior, shared_ratio

_LEAST_COEFFICIENTS = 200
_MOST_REACH = 1e4  # of a prior sd, in posterior sds; beyond it, turning the axes loses the prior in rounding


def suits(problem: Problem, prior: Prior) -> bool:
    design = problem.design
    is_short = 2 * problem.count <= design.size and design.size * prior.scores >= _LEAST_COEFFICIENTS
    if not is_short or problem.history is not None:
        return False
    sd, spans = np.delete(prior.sd, design.constant), np.delete(problem.spans[: design.size], design.constant)
    return bool((sd < _MOST_REACH / (spans * problem.survey.census.weight**0.5 + 1e-150)).all())


class RowSpace:
    """The same problem in at most one feature a row, and the way back.

    The slopes are their prior's mean + sd · (axes · narrow slopes + what is orthogonal to the axes).
    """

    def __init__(self, whole: Problem, block: Block, prior: Prior) -> None:
        design = whole.design
        self.design, self.basis = design, whole.likelihood.basis
        self.is_free = (prior.sd > HELD) & (np.arange(design.size) != design.constant)
        self.sd, rows = np.where(self.is_free, prior.sd, 0), design.rows(block)
        axes, lengths, numbers = interruptibly(
            partial(np.linalg.svd, full_matrices=False), to_host(rows.matrix()) * self.sd[:, None]
        )
        self.axes, constant = axes * self.is_free[:, None], 1.0 * (np.arange(design.size) == design.constant)
        self.outward = np.column_stack([self.sd[:, None] * self.axes, constant])
        self.inward = np.vstack([self.axes.T / np.where(self.is_free, self.sd, 1), constant])
        offset = to_host(rows.predictor(prior.mean[None]))[0]
        self.problem = _narrowed(whole, block, numbers.T * lengths, offset)

    def ratio(self, prior: Prior) -> float | None:
        """Of the slopes' prior sds to those that made the axes, if all share one."""
        return shared_ratio(prior.sd[self.is_free], self.sd[self.is_free])

    def prior(self, prior: Prior) -> Prior:
        """The narrow problem's."""
        sd = np.append(np.full(self.axes.shape[1], self.ratio(prior)), prior.sd[self.design.constant])
        return replace(prior, mean=np.zeros(len(sd)), sd=sd)

    def moments(self, narrow: Gaussian, prior: Prior) -> tuple[Array, Array]:
        """Each coefficient's mean and variance."""
        unseen = self._slope_sd(prior) ** 2 * (1 - (self.axes**2).sum(axis=1))
        seen = (self._moved(narrow.factor.T) ** 2).sum(axis=0)
        return prior.centre + self._moved(narrow.mean), seen + np.tile(unseen, prior.scores)

    def reporting(self, prior: Prior) -> Reporting:
        contrasts, sd = Contrasts(self.design), self._slope_sd(prior)
        unseen = contrasts.report_variance(sd**2) - (contrasts.report(self.axes.T * sd) ** 2).sum(axis=0)
        rest = np.outer((self.basis**2).sum(axis=1), np.maximum(unseen, 0))
        return Reporting(contrasts, self.basis, self._moved, rest.ravel())

    def posterior(self, narrow: Posterior, prior: Prior) -> Posterior:
        sd, axes = np.tile(self._slope_sd(prior), prior.scores), np.kron(np.eye(prior.scores), self.axes)

        def widened(gaussian: Gaussian) -> Gaussian:
            mean, root = prior.centre + self._moved(gaussian.mean), self._moved(gaussian.factor.T).T
            return Gaussian.from_subspace(mean, root, sd, axes)

        return replace(
            narrow,
            gaussian=widened(narrow.gaussian),
            predictive=narrow.predictive and widened(narrow.predictive),
            draws=narrow.draws and replace(narrow.draws, directions=narrow.draws.directions @ self.outward.T),
        )

    def likelihood(self, narrow: Expansion, prior: Prior) -> Expansion:
        inward, quadratic = np.kron(np.eye(prior.scores), self.inward), narrow.quadratic
        widened = Quadratic(quadratic.value, quadratic.gradient @ inward, inward.T @ (quadratic.hessian @ inward))
        return Expansion(prior.centre + self._moved(narrow.point), widened)

    def _slope_sd(self, prior: Prior) -> Array:
        return np.where(np.arange(self.design.size) == self.design.constant, 0, prior.sd)

    def _moved(self, narrow: Array) -> Array:
        """What narrow coefficients, on the last axis, add to the prior's mean."""
        return (narrow.reshape(-1, self.outward.shape[1]) @ self.outward.T).reshape(*narrow.shape[:-1], -1)


def _narrowed(whole: Problem, block: Block, numbers: Array, offset: Array) -> Problem:
    schema, zeros = Schema(numbers.shape[1], classes=block.schema.classes), np.zeros(numbers.shape[1])
    block = Block(
        schema, numbers, no_codes(len(block)), (), to_host(block.target), to_host(block.weight), offset=offset
    )
    return replace(
        whole,
        blocks=in_memory(block.split()),
        survey=replace(whole.survey, columns=ColumnMoments.of(block)),
        design=Design(schema, whole.design.intercept, False, zeros, zeros, np.empty(0, int), ()),
    )
