"""Expectation propagation, in parallel over the rows that need it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import Gaussian
from linbayes.core.products import pair_index
from linbayes.core.summary import Quadratic, add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.design import Design
from linbayes.data.rows import Rows
from linbayes.data.source import Source
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.problem import Approximation, Expansion, Problem
from linbayes.inference.scales import Prior
from linbayes.inference.sites import Scores, Sites

_TOLERANCE, ROUGH = 0.01, 0.05  # posterior sds
_MOST_SWEEPS = 80


@dataclass(frozen=True, eq=False)
class Propagated:
    approximation: Approximation
    sites: Source | None  # of the rows that were iterated on
    others: Expansion | None = None  # the other rows' summary
    rows: int = 0
    residual: float = 0.0


def with_corrected_mean(problem: Problem, prior: Prior, laplace: Approximation) -> Approximation:
    """Each row's slope is averaged once over its scores, whose covariance is given the average row's shape."""
    likelihood, marginals = problem.likelihood, Scores(laplace.gaussian, problem.likelihood.scores)
    rest, each = laplace.likelihood.at(laplace.gaussian.mean), np.diag(pair_index(likelihood.scores))
    gram = np.einsum("aiaj->ij", np.asarray(rest.hessian).reshape(marginals.coef.shape * 2))
    average, total = np.tensordot(marginals.cov, gram), marginals.cov[each].sum(axis=0)[None]
    shape = average[:, None] / average[each].sum()

    def shift(rows: Rows) -> Array:
        mean, target = marginals.means(rows), to_host(rows.block.target)
        if len(mean) == 1:
            return _shift(rows, likelihood.slope_change(mean, marginals.covariances(rows), target))
        return _shift(rows, likelihood.slope_change(mean, shape, target) * to_host(rows.forms(total)))

    corrected = replace(rest, gradient=rest.gradient + problem.rows.fold(shift))
    return Expansion(laplace.gaussian.mean, corrected).times(prior)


def propagate(
    problem: Problem, prior: Prior, laplace: Approximation, settled: float, tolerance: float = _TOLERANCE
) -> Propagated:
    """A row whose scores have a variance below `settled` keeps Laplace's curvature, and its slope is
    averaged once over the posterior. The others get sites, which are iterated to agreement.
    """
    design, likelihood, mode = problem.design, problem.likelihood, laplace.gaussian.mean
    rest = laplace.likelihood.at(mode)
    marginals = Scores(laplace.gaussian, likelihood.scores)
    sorted_out = problem.blocks.map(partial(_sort_out, design, likelihood, marginals, settled)).keep()
    shift, count = sorted_out.fold(lambda part: (part.shift, len(part)))
    rest = Quadratic(rest.value, rest.gradient + shift, rest.hessian)
    if not count:
        return Propagated(Expansion(mode, rest).times(prior), None)
    sites = sorted_out.map(lambda part: part.sites).keep(_join_small)
    # With every row iterated on, what is left is known exactly; a difference would leave rounding.
    others = Expansion(mode, rest + _total(design, sites) * -1) if count < problem.count else problem.history
    return _iterate(problem, prior, Propagated(laplace, sites, others, count), tolerance)


def resumed(problem: Problem, prior: Prior, last: Propagated, tolerance: float = _TOLERANCE) -> Propagated:
    """The same under another prior."""
    return _iterate(problem, prior, replace(last, approximation=last.approximation.likelihood.times(prior)), tolerance)


def _iterate(problem: Problem, prior: Prior, start: Propagated, tolerance: float) -> Propagated:
    design, likelihood, now, sites, others = (
        problem.design,
        problem.likelihood,
        start.approximation,
        start.sites,
        start.others,
    )
    if sites is None:
        return start
    damping, last = 1.0, None
    for _ in range(_MOST_SWEEPS):
        marginals, mean = Scores(now.gaussian, likelihood.scores), now.gaussian.mean
        proposed = sites.map(partial(_update, design, likelihood, marginals, damping)).keep()
        quadratic = add(_total(design, proposed), others and others.at(mean))
        trial, change = _try(Expansion(mean, quadratic), prior, now.gaussian)
        if trial is None or abs(change).max() > 1.5:  # many like rows, each correcting for all, overshoot
            damping /= 3
            continue
        sites, now, residual = proposed, trial, change / damping
        if abs(residual).max() < tolerance:
            break
        if last is not None:  # the secant rule
            turn = last[0] - residual
            damping = float(np.clip(last[1] * (last[0] @ turn) / (turn @ turn), damping / 3, min(1, 3 * damping)))
        last = residual, abs(change).max() / abs(residual).max()
    return replace(start, approximation=now, sites=sites, residual=float(abs(change).max() / damping))


def _total(design: Design, sites: Source) -> Quadratic:
    return sites.fold(lambda part: part.quadratic(design.rows(part.block)))


@dataclass(frozen=True, eq=False)
class _Sorted:
    shift: Array
    sites: Sites | None

    def __len__(self) -> int:
        return 0 if self.sites is None else len(self.sites)


def _sort_out(design: Design, likelihood: Likelihood, marginals: Scores, settled: float, block: Block) -> _Sorted:
    rows, no_shift = design.rows(block), np.zeros(marginals.coef.size)
    mean = marginals.means(rows)
    if settled or block.weight is not None:
        cov = np.where(block.weights() > 0, marginals.covariances(rows), 0)
        unsettled = cov[np.diag(pair_index(len(mean)))].sum(axis=0) > settled
        if unsettled.mean() <= 0.25:  # else a view of them all is cheaper than a copy of so many
            change = likelihood.slope_change(mean, cov, to_host(block.target))
            shift, at = _shift(rows, change * ~unsettled), np.flatnonzero(unsettled)
            return _Sorted(shift, Sites.laplace(block.take(at), likelihood, mean.T[at]) if len(at) else None)
    return _Sorted(no_shift, Sites.laplace(block, likelihood, mean.T))


def _shift(rows: Rows, slope_change: Array) -> Array:
    return rows.gradient(rows.weighted(rows.beside(slope_change))).ravel()


def _join_small(parts: list[Sites]) -> list[Sites]:
    return [part for part in parts if len(part) >= 256] + Sites.joined([part for part in parts if len(part) < 256])


def _update(design: Design, likelihood: Likelihood, marginals: Scores, damping: float, sites: Sites) -> Sites:
    mean, root = marginals.moments(design.rows(sites.block))
    return sites.moved(mean).updated(likelihood, root, damping)


def _try(expansion: Expansion, prior: Prior, last: Gaussian) -> tuple[Approximation | None, Array]:
    """The new posterior, and its change in means (in sds) and in log sds."""
    try:
        trial = expansion.times(prior)
    except np.linalg.LinAlgError:
        return None, np.array([np.inf])
    change = np.concatenate([(trial.gaussian.mean - last.mean) / last.sd, np.log(trial.gaussian.sd / last.sd)])
    return (trial if np.isfinite(change).all() else None), change
