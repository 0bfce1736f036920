"""Expectation propagation, in parallel over the rows that need it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.source import Source
from linbayes.families.base import Family
from linbayes.inference.class_sites import ClassSites
from linbayes.inference.expansion import Approximation, Expansion
from linbayes.inference.prior import Prior
from linbayes.inference.problem import Problem
from linbayes.inference.sites import Marginals, Sites
from linbayes.inference.surrogate import Surrogate
from linbayes.linalg.features import Features
from linbayes.linalg.products import pair_index
from linbayes.solvers.base import SiteVariances
from linbayes.solvers.curvature import Local
from linbayes.solvers.dense import FEW_CLASSES, DenseFactorisation
from linbayes.solvers.iterative import IterativeSolver
from linbayes.solvers.weights import Weights, WorkingWeights
from linbayes.terms.design import Design, Rows

_TOLERANCE = 0.01  # posterior sds, for the coefficient that changes most
_ROUGH = 0.005  # of the relative change in Σ (mean / prior sd)², which is all that learning a scale needs
_MOST_SWEEPS = 80


@dataclass(frozen=True, eq=False)
class Propagated:
    approximation: Approximation
    sites: Source | None  # of the rows that were iterated on
    others: Expansion | Surrogate | None = None  # the other rows' summary
    rows: int = 0
    residual: float = 0.0
    calibration: float = 1.0
    damping: float = 1.0


def kind_of_sites(problem: Problem) -> type[Sites] | type[ClassSites]:
    """A joint site is the more exact. It costs the fourth power of the classes, which a dense factor hides longest."""
    most = FEW_CLASSES // 2 if isinstance(problem.solver, IterativeSolver) else FEW_CLASSES
    return Sites if len(problem.family.basis) <= most else ClassSites


def marginals_of(problem: Problem, state: Propagated) -> Marginals:
    """For the rows that have sites."""
    return _marginals(problem, state.approximation, state.calibration)


def with_corrected_mean(problem: Problem, prior: Prior, laplace: Approximation) -> Approximation:
    """Each row's slope is averaged once over its linear predictors."""
    family = problem.family
    marginals = _laplace_marginals(problem, laplace)
    if family.dimension > 1 and isinstance(laplace.factorisation, DenseFactorisation):
        marginals = replace(marginals, site_variances=_of_average_shape(laplace, laplace.factorisation))

    def shift(rows: Rows) -> Array:
        eta, variances = _at_mode(family, marginals, rows)
        return _gradient(rows, family.slope_change(eta, variances, to_host(rows.block.target)))

    rest = laplace.likelihood.at(laplace.mean)
    return replace(rest, gradient=rest.gradient + problem.rows.fold(shift)).times(prior, problem.solver)


def propagate(
    problem: Problem, prior: Prior, laplace: Approximation, settled: float, rough: bool = False
) -> Propagated:
    """A row whose η has a variance below `settled` keeps Laplace's curvature, and its slope is averaged once over
    the posterior. The others get sites, which are iterated to agreement.
    """
    kind = kind_of_sites(problem)
    marginals = _laplace_marginals(problem, laplace, is_needed=settled > 0)
    sorted_out = problem.blocks.map(partial(_sort_out, problem.design, problem.family, kind, marginals, settled)).keep()
    shift, count = sorted_out.fold(lambda part: (part.shift, len(part)))
    sites = sorted_out.map(lambda part: part.sites).keep(partial(_join_small, kind))
    if count == problem.count:  # what is left is known exactly; a difference would leave rounding
        return _iterate(problem, prior, Propagated(laplace, sites, problem.history, count), rough)
    rest = laplace.likelihood.at(laplace.mean)
    rest = replace(rest, gradient=rest.gradient + shift)
    if not count:
        return Propagated(rest.times(prior, problem.solver), None)
    others = rest + problem.total(sites, partial(_local, problem.design), laplace.mean) * -1
    return _iterate(problem, prior, Propagated(laplace, sites, others, count), rough)


def resumed(problem: Problem, prior: Prior, last: Propagated, rough: bool = False) -> Propagated:
    """The same under another prior."""
    start = replace(last, approximation=last.approximation.likelihood.times(prior, problem.solver))
    return _iterate(problem, prior, start, rough)


def _iterate(problem: Problem, prior: Prior, state: Propagated, rough: bool) -> Propagated:
    damping = min(2 * state.damping, 1)
    last = None
    for sweep in range(_MOST_SWEEPS):
        if (old := state.sites) is None:
            break
        now = state.approximation
        if state.others is None and sweep in (0, 2, 8):
            state = replace(state, calibration=now.factorisation.calibration(old, partial(_local, problem.design)))
        sites = old.map(partial(_step, problem.design, marginals_of(problem, state), damping)).keep()
        total = problem.total(sites, partial(_local, problem.design), now.mean)
        trial, change = _try(problem, prior, total if state.others is None else total + state.others.at(now.mean), now)
        if trial is None:
            damping /= 3
            continue
        residual = change / damping
        state = replace(state, approximation=trial, sites=sites, residual=float(abs(residual).max()), damping=damping)
        growth = np.log((prior.penalty(trial.mean)[0] + 1) / (prior.penalty(now.mean)[0] + 1)) / damping
        if state.residual < _TOLERANCE or (rough and abs(growth) < _ROUGH and np.mean(residual**2) < _ROUGH / 10):
            break
        if last is not None:
            damping = float(np.clip(_secant(*last, residual), damping / 3, min(1, 3 * damping)))
        last = (residual, state.damping)
    return state


def _secant(last: Array, damping: float, residual: Array) -> float:
    """The damping that would have left the least residual. One that grows in its own direction wants the most."""
    turn = last - residual
    return damping * (last @ turn) / (turn @ turn) if last @ turn > 0 else np.inf


def _try(problem: Problem, prior: Prior, total: Expansion, last: Approximation) -> tuple[Approximation | None, Array]:
    """The new posterior, and its change in means (in sds) and in log sds; no posterior if it has overshot, as many
    like rows do when each corrects for all.
    """
    try:
        trial = total.times(prior, problem.solver)
    except np.linalg.LinAlgError:
        return None, np.array([np.inf])
    scale = last.factorisation.scale
    step = trial.mean - last.mean
    moves = (step.reshape(prior.dimension, -1) / scale).ravel()
    widening = np.log(trial.factorisation.scale / scale).ravel()
    is_near = abs(moves).max() <= 1.5 or problem.reach(step) <= 1  # many rows make any sd small
    return (trial if is_near and abs(widening).max() <= 1.5 else None), np.concatenate([moves, widening])


def _marginals(problem: Problem, approximation: Approximation, calibration: float) -> Marginals:
    factorisation = approximation.factorisation
    coef = approximation.mean.reshape(problem.family.dimension, -1)
    return Marginals(coef, factorisation.site_variances(calibration))


def _laplace_marginals(problem: Problem, laplace: Approximation, is_needed: bool = True) -> Marginals:
    is_whole = problem.history is None and is_needed
    calibration = laplace.factorisation.calibration(problem.rows, problem.local(laplace.mean)) if is_whole else 1.0
    return _marginals(problem, laplace, calibration)


def _of_average_shape(laplace: Approximation, factorisation: DenseFactorisation) -> SiteVariances:
    """Each row's covariance is given the average row's shape, so that it costs one quadratic form."""
    by_pair = factorisation.covariance.by_pair
    own = np.diag(pair_index(factorisation.covariance.dimension))
    average = np.tensordot(by_pair, laplace.likelihood.curvature.averaged().explicit("dense"))
    shape = average[:, None] / average[own].sum()
    trace = by_pair[own].sum(axis=0)[None]

    def variances(features: Features, weights: Weights) -> Array:
        return weights.from_covariances(shape) * to_host(features.forms(trace))

    return variances


def _at_mode(family: Family, marginals: Marginals, rows: Rows) -> tuple[Array, Array]:
    """The rows' η and their site variances."""
    eta = marginals.means(rows)
    weights = family.working_weights(eta, to_host(rows.block.target))
    weights = weights if rows.block.weight is None else weights * rows.block.weights()
    return eta, marginals.site_variances(rows.features, WorkingWeights(weights, family.basis))


@dataclass(frozen=True, eq=False)
class _Sorted:
    shift: Array
    sites: Sites | ClassSites | None

    def __len__(self) -> int:
        return 0 if self.sites is None else len(self.sites)


def _sort_out(
    design: Design,
    family: Family,
    kind: type[Sites] | type[ClassSites],
    marginals: Marginals,
    settled: float,
    block: Block,
) -> _Sorted:
    rows = design.rows(block)
    if settled or block.weight is not None:
        eta, variances = _at_mode(family, marginals, rows)
        variances = np.where(block.weights() > 0, variances, 0)
        is_unsettled = variances.mean(axis=0) > settled
        if is_unsettled.mean() <= 0.25:  # else a view of them all is cheaper than a copy of so many
            shift = _gradient(rows, family.slope_change(eta, variances, to_host(block.target)) * ~is_unsettled)
            at = np.flatnonzero(is_unsettled)
            return _Sorted(shift, kind.laplace(block.take(at), family, eta[:, at]) if len(at) else None)
    return _Sorted(np.zeros(1), kind.laplace(block, family, marginals.means(rows)))


def _gradient(rows: Rows, slopes: Array) -> Array:
    return rows.features.rmatvec(rows.weighted(rows.features.beside(slopes))).ravel()


def _join_small(kind: type[Sites] | type[ClassSites], parts: list[Any]) -> list[Any]:
    return [part for part in parts if len(part) >= 256] + kind.joined([part for part in parts if len(part) < 256])


def _local(design: Design, sites: Sites | ClassSites) -> Local:
    return sites.local(design.rows(sites.block))


def _step(design: Design, marginals: Marginals, damping: float, sites: Sites | ClassSites) -> Sites | ClassSites:
    return sites.stepped(design.rows(sites.block), marginals, damping)
