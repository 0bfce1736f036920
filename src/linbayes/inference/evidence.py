"""Priors that tune themselves: the scale with the most evidence, under a log-normal hyperprior."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import wrightomega

from linbayes.core.typing import Array
from linbayes.data.design import Design
from linbayes.data.moments import Survey
from linbayes.inference.scales import HELD, WEAK, Prior

_SHARED_SPREAD = 1.0  # of ln(scale). Without a hyperprior, small tables drive the scale to zero
_COLUMN_SPREAD = 2.0  # of ln(a column's scale), about the shared one
_TOLERANCE = 0.01


class Moments(NamedTuple):
    """A posterior's, by coefficient."""

    mean: Array
    variance: Array
    excess: float = 0.0  # how much of the log evidence's slope in ln(a shared scale) should not count


Solver = Callable[[Prior], Moments]


def tuned(prior: Prior, design: Design, survey: Survey, solve: Solver, usual_score: float = np.inf) -> Prior:
    """The prior itself, unless it is "evidence" or "ard". The hyperprior's centre gives a score an sd of at most
    `usual_score`.
    """
    scaled = (prior.sd > HELD) & (np.arange(design.size) != design.constant)
    if not prior.is_tuned or not scaled.any():
        return prior
    centre = _scale_within(usual_score, survey)
    usual = replace(prior, sd=np.where(scaled, prior.sd * centre / WEAK, prior.sd))
    guess = np.log(_scale_within(0.4 * usual_score, survey) / centre)  # modes under wider priors are slow to find
    shared, scales = _maximise(usual, scaled, np.zeros(scaled.sum(), int), _SHARED_SPREAD, solve, guess)
    shared = replace(shared, scale=centre * float(scales[0]))
    if prior.name == "evidence":
        return shared
    columns = np.unique(design.column_of[scaled], return_inverse=True)[1]
    return _maximise(shared, scaled, columns, _COLUMN_SPREAD, solve)[0]


def _scale_within(score_sd: float, survey: Survey) -> float:
    """1, or less if a row has so many cells that its score would have a greater sd."""
    cells = np.count_nonzero(2 * survey.columns.nonzero >= survey.columns.weight) + len(survey.census.levels)
    return min(1.0, score_sd / max(int(cells), 1) ** 0.5)


def _maximise(
    base: Prior, scaled: Array, groups: Array, spread: float, solve: Solver, guess: float = 0.0
) -> tuple[Prior, Array]:
    """MacKay's fixed point for u = ln(scale) of each group, with the hyperprior u ~ N(0, spread²).

    At the optimum Σ (mean / sd)² = γ + u / spread², where γ = Σ (1 − variance / sd²) counts the coefficients
    that the data determine. Holding the means and γ, that is solved for u by Wright's omega function.
    """

    def at(u: Array) -> Prior:
        sd = base.sd.copy()
        sd[scaled] *= np.exp(u)[groups]
        return replace(base, sd=sd)

    u, last, twice = np.full(groups.max() + 1, guess), None, 2 * spread**2
    for _ in range(60):
        prior = at(u)
        moments = solve(prior)
        mean, variance = (each.reshape(base.scores, -1)[:, scaled] for each in (moments.mean, moments.variance))
        size = np.bincount(groups, ((mean / prior.sd[scaled]) ** 2).sum(axis=0))
        shares = np.maximum(1 - variance / prior.sd[scaled] ** 2, 0)
        determined = np.bincount(groups, shares.sum(axis=0)) * (1 + moments.excess / (shares.sum() + 1e-300))
        omega = wrightomega(np.log(twice * size + 1e-300) + twice * determined + 2 * u)
        step = (omega - twice * determined) / 2 - u
        stride = 1.0
        if last is not None:  # the secant rule, group by group, within bounds that keep it stable
            moved, change = u - last[0], last[1] - step
            stride = np.clip(np.divide(moved, change, out=np.full_like(u, np.inf), where=moved * change > 0), 0.5, 4)
        last, u = (u, step), u + np.clip(stride * step, -2, 2)
        if np.sqrt(np.mean(step**2)) < _TOLERANCE and abs(step).max() < 2 * _TOLERANCE:
            break
    if len(u) == 1:
        # The scale is uncertain, with var u ≈ 1 / (2 Σ share² + 1 / spread²). Its mode would make intervals too
        # narrow, so the prior gets the average variance instead: E e^(2u) = e^(2 (mode + var u)).
        u += 1 / (2 * (shares**2).sum() + spread**-2)
    return at(u), np.exp(u)
