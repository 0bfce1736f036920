"""A search on the principal axes of the rows, which turn whenever the prior changes its shape."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block, no_codes
from linbayes.data.moments import ColumnMoments
from linbayes.data.schema import Schema
from linbayes.inference.expansion import Expansion, by_predictor
from linbayes.inference.hyperparameters import Hyperparameters, Moments
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.prior import HELD, Prior, shared_ratio
from linbayes.inference.problem import Problem
from linbayes.inference.search import Search
from linbayes.solvers.choice import solver_for
from linbayes.solvers.dense import DenseFactorisation, DenseSolver
from linbayes.solvers.dual import PrincipalAxes
from linbayes.terms.contrasts import Contrasts
from linbayes.terms.design import Design
from linbayes.terms.linear import Linear

_MOST_REACH = 1e4  # of a prior sd, in posterior sds; beyond it, turning the axes loses the prior in rounding


def can_turn(problem: Problem, prior: Prior) -> bool:
    design = problem.design
    if design.has_written_components:
        return False
    reach = prior.sd * (problem.spans[: design.size] * problem.survey.census.weight**0.5 + 1e-150)
    return bool((reach[design.is_slope] < _MOST_REACH).all() and (prior.sd[design.is_slope] > HELD).any())


class DualSearch:
    def __init__(self, problem: Problem, inference: str) -> None:
        self.problem = problem
        self.inference = inference
        self.last: _Turned | None = None

    def moments(self, hyperparameters: Hyperparameters) -> Moments:
        prior = hyperparameters.prior
        turned = self._turned(prior)
        narrow = turned.prior(prior)
        approximation = turned.search.rough(narrow)
        outward = turned.axes.outward
        factorisation = approximation.factorisation
        if prior.name == "ard" and isinstance(factorisation, DenseFactorisation):  # which needs each feature's own
            seen = ((factorisation.covariance.factor.T.reshape(-1, len(outward)) @ outward) ** 2).sum(axis=0)
            seen /= prior.dimension
        else:
            seen = factorisation.variance @ outward**2
        mean = approximation.mean.reshape(prior.dimension, -1) @ outward
        variance = seen + self._slope_sd(prior) ** 2 * turned.axes.unseen
        return Moments.of(self.problem.design, mean, variance)._replace(excess=turned.search.excess(narrow))

    def posterior(self, prior: Prior) -> tuple[Posterior, Expansion]:
        turned = self._turned(prior)
        axes = turned.axes
        contrasts = Contrasts.reported(self.problem.design)
        reporting = Reporting(contrasts, self.problem.family.basis, axes, self._slope_sd(prior))
        narrow, summary = turned.search.posterior(turned.prior(prior), reporting)
        solver = "dual" if narrow.diagnostics.sd_error is None else narrow.diagnostics.solver
        posterior = replace(
            narrow,
            mean=prior.centre + axes.widened(narrow.mean),
            covariance=reporting.widened(narrow.covariance),
            diagnostics=replace(narrow.diagnostics, solver=solver),
        )
        point = prior.centre + axes.widened(summary.point)
        gradient = by_predictor(axes.inward.T, summary.gradient)
        summary = Expansion(point, summary.value, gradient, axes.curvature(summary.curvature))
        if axes.is_complete and solver == "dual" and narrow.cloud is None:  # they have only served the search
            summary = summary.with_curvature(summary.curvature.in_form("dense"))
            factorisation = DenseSolver(narrow.covariance.basis).factor(summary.curvature, prior.precision)
            posterior = replace(posterior, covariance=factorisation.covariance, diagnostics=narrow.diagnostics)
        return posterior, summary

    def _slope_sd(self, prior: Prior) -> Array:
        return np.where(self.problem.design.is_slope, prior.sd, 0)

    def _turned(self, prior: Prior) -> _Turned:
        if self.last is None or self.last.ratio(prior) is None:
            problem = self.problem
            sd = np.where(prior.sd > HELD, self._slope_sd(prior), 0)
            find = PrincipalAxes.of_rows if problem.shape.rank < problem.design.size else PrincipalAxes.of_gram
            axes = find(problem.blocks, problem.design, sd, problem.history.curvature if problem.history else None)
            self.last = _Turned(axes, Search(_narrowed(problem, axes, prior), self.inference))
        return self.last


@dataclass(frozen=True, eq=False)
class _Turned:
    axes: PrincipalAxes
    search: Search

    def ratio(self, prior: Prior) -> float | None:
        """Of the slopes' prior sds to those that made the axes, if all share one."""
        is_free = self.axes.sd > 0
        return shared_ratio(prior.sd[is_free], self.axes.sd[is_free])

    def prior(self, prior: Prior) -> Prior:
        """The narrow problem's."""
        sd = np.append(np.full(len(self.axes.axes), self.ratio(prior)), prior.sd[self.axes.constant])
        return replace(prior, mean=np.zeros(len(sd)), sd=sd)


def _narrowed(whole: Problem, axes: PrincipalAxes, prior: Prior) -> Problem:
    count = len(axes.axes)
    schema = Schema(count, classes=whole.design.schema.classes)
    design = Design(schema, Linear(np.zeros(count), np.zeros(count), np.empty(0, int)), whole.design.intercept)
    blocks = whole.blocks.map(partial(_narrow_block, whole.design, axes.outward[:-1], prior.mean, schema)).keep()
    survey = replace(whole.survey, columns=blocks.fold(ColumnMoments.of))
    shape = replace(whole.shape.narrow, size=design.size, width=design.size)
    solver = solver_for(shape, design, survey, whole.family.basis)
    history = None
    if whole.history is not None:
        point = by_predictor(axes.inward, whole.history.point - prior.centre)
        earlier = whole.history.at(prior.centre + axes.widened(point))
        curvature = solver.adopted(earlier.curvature.moved(axes.outward))
        history = Expansion(point, earlier.value, by_predictor(axes.outward, earlier.gradient), curvature)
    return Problem(blocks, shape, survey, design, whole.family, solver, history)


def _narrow_block(design: Design, outward: Array, mean: Array, schema: Schema, block: Block) -> Block:
    """The prior's mean goes into the offset."""
    rows = design.rows(block)
    numbers = np.ascontiguousarray(to_host(rows.features.matvec(outward)).T)
    offset = to_host(rows.eta(mean[None]))[0]
    return Block(schema, numbers, no_codes(len(block)), (), to_host(block.target), to_host(block.weight), offset=offset)
