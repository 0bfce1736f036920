"""The one loop that learns the prior's scales and the noise: MacKay's fixed point for the greatest evidence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, wrightomega

from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.families import noise
from linbayes.inference.prior import Hyperprior, Prior
from linbayes.terms.design import Design

SHARED_SPREAD = 1.0  # of ln(scale). Without a hyperprior, small tables drive the scale to zero
_COLUMN_SPREAD = 2.0  # of ln(a column's scale), about the shared one
_TOLERANCE = 0.01
_FALSE_ALARM = 0.01  # the chance that some slope stands out, were they all drawn from the shared scale


class Hyperparameters(NamedTuple):
    prior: Prior
    noise_sd: float | None = None  # if it is to be learned here


class Moments(NamedTuple):
    """A posterior's, by feature and averaged over the predictors."""

    squares: Array  # of the means
    variance: Array
    excess: float = 0.0  # how much of the log evidence's slope in ln(a shared scale) should not count
    residual_squares: float = 0.0  # of the Gaussian family

    def effective(self, prior: Prior) -> Array:
        """Each feature's effective degrees of freedom: how far the rows, rather than the prior, determine it."""
        return prior.dimension * (1 - self.variance * prior.precision)


@dataclass(frozen=True, eq=False)
class _Scales:
    """Sets of features whose prior sds move together. A set's u is the log of its scale over its hyperprior's.

    The sets of slopes come first, with u ~ N(0, spread²), and then the groups, with e^u ~ Exponential(1).
    """

    owner: Array  # by feature: its set, or −1
    u: Array
    of_slopes: int
    spread: float
    least: float = -np.inf  # of the first u
    most: float = np.inf

    def steps(self, u: Array, prior: Prior, moments: Moments) -> Array:
        """At the optimum Σ (mean / sd)² = γ less the slope of the log hyperprior, where γ is a set's effective degrees
        of freedom. Holding the means and γ, Wright's omega function solves that for the slopes' u.
        """
        size = prior.dimension * self.totals(moments.squares * prior.precision)
        effective = np.maximum(self.totals(moments.effective(prior)), 0)
        effective = effective * (1 + moments.excess / (effective.sum() + 1e-300))
        twice = 2 * self.spread**2
        omega = wrightomega(np.log(twice * size + 1e-300) + twice * effective + 2 * u)
        of_slopes = (omega - twice * effective) / 2 - u
        of_groups = np.log((size + 1) / (effective + np.exp(u))) / 2
        return np.where(np.arange(len(u)) < self.of_slopes, of_slopes, of_groups)

    def totals(self, values: Array) -> Array:
        return np.bincount(self.owner + 1, values, len(self.u) + 1)[1:]


@dataclass(frozen=True)
class Tuner:
    design: Design
    survey: Survey
    moments: Callable[[Hyperparameters], Moments]
    unit: float = 1.0  # of the noise's prior...
    least_noise: float = 0.0  # ...and where that ends, in this unit

    def learned(self, start: Hyperparameters) -> Hyperparameters:
        """The slopes' shared scale, each group's sd and the noise. Then "ard" gives each column a scale of its own,
        and "auto" those that stand out.
        """
        prior = start.prior
        if prior.hyperprior is None or not (prior.hyperprior.is_shared.any() or self.design.groups):
            nothing = _Scales(np.full(self.design.size, -1), np.zeros(0), 0, 1.0)
            return start if start.noise_sd is None else self._maximise(start, nothing)[0]
        found, moments, seen = self._with_shared_scale(start)
        if prior.name == "ard":
            is_shared = prior.hyperprior.is_shared
            columns, owner = np.unique(self.design.column_of[is_shared], return_inverse=True)
            return self._maximise(found, self._scales(found.prior, owner, np.zeros(len(columns)), _COLUMN_SPREAD))[0]
        usual = prior.sd / prior.scale
        for _ in range(4 * (prior.name == "auto")):
            freed = _with_standouts(found.prior, prior.hyperprior, usual, seen, moments)
            if freed is None:
                break
            found, moments, seen = self._with_shared_scale(found._replace(prior=freed))
        return found

    def _with_shared_scale(self, start: Hyperparameters) -> tuple[Hyperparameters, Moments, Prior]:
        """And the last moments, with the prior that gave them."""
        prior = start.prior
        hyperprior = prior.hyperprior
        assert hyperprior is not None
        u = np.log([prior.scale / hyperprior.usual])
        least = np.log(hyperprior.least / hyperprior.usual) if hyperprior.least else -np.inf
        # Scarce rows separate, and the evidence of ever wider priors is then flatter than the errors in its slope.
        most = max(2 * SHARED_SPREAD / prior.scarcity, u[0]) if prior.scarcity else np.inf
        scales = replace(self._scales(prior, 0, u, SHARED_SPREAD), least=least, most=most)
        found, moved, moments, seen = self._maximise(start, scales)
        scaled = replace(found.prior, scale=prior.scale * float(np.exp(moved[0])))
        return found._replace(prior=scaled), moments, seen

    def _scales(self, prior: Prior, owner: Array | int, u: Array, spread: float) -> _Scales:
        """From the shared features' sets, with their u."""
        assert prior.hyperprior is not None
        owners = np.full(self.design.size, -1)
        owners[prior.hyperprior.is_shared] = owner
        sds = []
        for index, (_, levels) in enumerate(self.design.groups, len(u)):
            owners[levels] = index
            sds.append(prior.sd[levels.start] / prior.hyperprior.unit)
        return _Scales(owners, np.append(u, np.log(sds)), len(u), spread)

    def _maximise(self, base: Hyperparameters, scales: _Scales) -> tuple[Hyperparameters, Array, Moments, Prior]:
        """Over how far each set's u moves, and then the log of the noise's sd."""
        count = len(scales.u)
        is_by_column = scales.of_slopes > 1  # such scales settle only on average

        def at(moved: Array) -> Hyperparameters:
            if not moved.any():
                return base
            sd = base.prior.sd * np.append(np.exp(moved[:count]), 1)[scales.owner]
            return Hyperparameters(
                replace(base.prior, sd=sd), base.noise_sd and base.noise_sd * float(np.exp(moved[-1]))
            )

        moved = np.zeros(count + (base.noise_sd is not None))
        highest = np.full(len(moved), np.inf)
        lowest = -highest
        lowest[0] = scales.least - scales.u[:1].sum()
        highest[0] = scales.most - scales.u[:1].sum()
        last = None
        for _ in range(60):
            here = at(moved)
            moments = self.moments(here)
            step = scales.steps(scales.u + moved[:count], here.prior, moments)
            if here.noise_sd is not None:
                step = np.append(step, self._noise_step(here.noise_sd, here.prior, moments))
            stride = (
                1.0 if last is None else _secant_strides(moved - last[0], last[1] - step, 4 if is_by_column else 10)
            )
            last = (moved, step)
            wanted = moved + (stride * step).clip(-2, 2)
            left = (step if is_by_column else np.maximum(stride / 2, 1) * step).clip(lowest - moved, highest - moved)
            moved = wanted.clip(lowest, highest)
            if left @ left < len(left) * _TOLERANCE**2 and abs(left).max() < 2 * _TOLERANCE:
                break
        # A scale is uncertain, with var u ≈ 1 / (2 Σ γ² + the hyperprior's curvature). Its mode would make intervals
        # too narrow, so the prior gets the average variance instead: E e^(2u) = e^(2 (mode + var u)).
        information = 2 * scales.totals(moments.effective(here.prior) ** 2) / here.prior.dimension
        is_group = np.arange(count) >= scales.of_slopes
        wanted[:count] += (is_group | (not is_by_column)) / (information + np.where(is_group, 2, scales.spread**-2))
        moved = wanted.clip(lowest, highest)
        return at(moved), moved, moments, here.prior

    def _noise_step(self, sd: float, prior: Prior, moments: Moments) -> float:
        """At the optimum, residual squares / σ² + the slope of the log prior in ln σ = rows − γ."""
        log_sd = np.log(sd / self.unit)
        slope = float(np.diff(noise.log_prior(log_sd + np.array([-1e-3, 1e-3])))[0] / 2e-3)
        freedom = max(self.survey.census.weight - moments.effective(prior).sum(), 1e-3)
        ratio = (moments.residual_squares / sd**2 + max(slope, 0)) / (freedom + max(-slope, 0))
        return max(np.log(ratio + 1e-300) / 2, np.log(self.least_noise) - log_sd)


def _with_standouts(prior: Prior, first: Hyperprior, usual: Array, seen: Prior, moments: Moments) -> Prior | None:
    """Slopes that the shared scale cannot explain get a wider one of their own. None if that changes little.

    Without its own prior, a slope would have an estimate m with variance v. The evidence is greatest at a prior
    variance of m² − v. Here the shared variance τ² gains what m² has beyond the reach of chance, c · (v + τ²).
    `usual` is each sd at a scale of 1, and `seen` is the prior that gave the moments.
    """
    assert prior.hyperprior is not None
    at = np.flatnonzero(first.is_shared)
    if not len(at):
        return None
    share = moments.effective(seen)[at] / prior.dimension  # of the estimate that the posterior mean keeps
    is_informed = share > 1e-6
    share = np.where(is_informed, share, 1)
    shared = (prior.scale * usual[at]) ** 2
    chance = chdtri(prior.dimension, _FALSE_ALARM / len(at)) / prior.dimension
    beyond = moments.squares[at] / share**2 - chance * (moments.variance[at] / share + shared)
    if beyond.max() <= 0 and prior.hyperprior is first:
        return None
    own = np.sqrt(shared + np.maximum(beyond, 0) * is_informed)
    if abs(np.log(own / prior.sd[at])).max() < 0.2:
        return None
    sd = prior.sd.copy()
    sd[at] = own
    is_shared = first.is_shared.copy()
    is_shared[at] = own**2 <= shared * (1 + 1e-12)
    return replace(prior, sd=sd, hyperprior=replace(first, is_shared=is_shared))


def _secant_strides(moved: Array, change: Array, most: float) -> Array:
    """Coordinate by coordinate, within bounds that keep the iteration stable."""
    return np.clip(np.divide(moved, change, out=np.full_like(moved, 4.0), where=moved * change > 0), 0.5, most)
