"""The one loop that learns the prior's scales and the noise: MacKay's fixed point for the greatest evidence."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import wrightomega

from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.families import noise
from linbayes.inference.prior import HELD, WEAK, Prior
from linbayes.terms.design import Design

SHARED_SPREAD = 1.0  # of ln(scale). Without a hyperprior, small tables drive the scale to zero
_COLUMN_SPREAD = 2.0  # of ln(a column's scale), about the shared one
_TOLERANCE = 0.01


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


@dataclass(frozen=True)
class Tuner:
    design: Design
    survey: Survey
    moments: Callable[[Hyperparameters], Moments]
    unit: float = 1.0  # of the noise's prior...
    least_noise: float = 0.0  # ...and where that ends, in this unit
    usual_eta: float = np.inf  # the greatest sd of a linear predictor at the hyperprior's centre

    def learned(self, start: Hyperparameters) -> Hyperparameters:
        """One scale for "evidence", then one a column for "ard", and all the while the noise."""
        prior = start.prior
        scaled = (prior.sd > HELD) & self.design.is_slope & prior.is_learned
        if not scaled.any():
            return start if start.noise_sd is None else self._maximise(start, scaled, np.zeros(0, int), 1.0)[0]
        centre = self._scale_within(self.usual_eta)
        usual = replace(prior, sd=np.where(scaled, prior.sd * centre / WEAK, prior.sd))
        guess = np.log(self._scale_within(0.4 * self.usual_eta) / centre)  # modes under wider priors are slow to find
        groups = np.zeros(scaled.sum(), int)
        shared, [scale] = self._maximise(start._replace(prior=usual), scaled, groups, SHARED_SPREAD, guess)
        shared = shared._replace(prior=replace(shared.prior, scale=centre * float(scale)))
        if prior.name == "evidence":
            return shared
        columns = np.unique(self.design.column_of[scaled], return_inverse=True)[1]
        return self._maximise(shared, scaled, columns, _COLUMN_SPREAD)[0]

    def _scale_within(self, eta_sd: float) -> float:
        """1, or less if a row has so many cells that its linear predictor would have a greater sd."""
        columns = self.survey.columns
        cells = np.count_nonzero(2 * columns.nonzero >= columns.weight) + len(self.design.categories)
        return min(1.0, eta_sd / max(int(cells), 1) ** 0.5)

    def _maximise(
        self, base: Hyperparameters, scaled: Array, groups: Array, spread: float, guess: float = 0.0
    ) -> tuple[Hyperparameters, Array]:
        """Over u: the log of each group's scale, with the hyperprior N(0, spread²), and then that of the noise's."""
        count = groups.max(initial=-1) + 1

        def at(u: Array) -> Hyperparameters:
            sd = base.prior.sd.copy()
            sd[scaled] *= np.exp(u)[groups]
            return Hyperparameters(replace(base.prior, sd=sd), base.noise_sd and base.noise_sd * float(np.exp(u[-1])))

        u = np.append(np.full(count, guess), [0.0] * (base.noise_sd is not None))
        last = None
        for _ in range(60):
            here = at(u)
            moments = self.moments(here)
            step = _scale_steps(u[:count], here.prior, moments, scaled, groups, spread)
            if here.noise_sd is not None:
                step = np.append(step, self._noise_step(here.noise_sd, here.prior, moments))
            stride = 1.0 if last is None else _secant_strides(u - last[0], last[1] - step, 4 if count > 1 else 10)
            last = (u, step)
            u = u + np.clip(stride * step, -2, 2)
            left = (
                step if count > 1 else np.maximum(stride / 2, 1) * step
            )  # a scale of its own for each column settles only on average
            if np.sqrt(np.mean(left**2)) < _TOLERANCE and abs(left).max() < 2 * _TOLERANCE:
                break
        if count == 1:
            # The scale is uncertain, with var u ≈ 1 / (2 Σ γ² + 1 / spread²). Its mode would make intervals too
            # narrow, so the prior gets the average variance instead: E e^(2u) = e^(2 (mode + var u)).
            effective = moments.effective(here.prior)[scaled]
            u[0] += 1 / (2 * (effective**2).sum() / here.prior.dimension + spread**-2)
        return at(u), np.exp(u[:count])

    def _noise_step(self, sd: float, prior: Prior, moments: Moments) -> float:
        """At the optimum, residual squares / σ² + the slope of the log prior in ln σ = rows − γ."""
        log_sd = np.log(sd / self.unit)
        slope = float(np.diff(noise.log_prior(log_sd + np.array([-1e-3, 1e-3])))[0] / 2e-3)
        freedom = max(self.survey.census.weight - moments.effective(prior).sum(), 1e-3)
        ratio = (moments.residual_squares / sd**2 + max(slope, 0)) / (freedom + max(-slope, 0))
        return max(np.log(ratio + 1e-300) / 2, np.log(self.least_noise) - log_sd)


def _scale_steps(u: Array, prior: Prior, moments: Moments, scaled: Array, groups: Array, spread: float) -> Array:
    """At the optimum Σ (mean / sd)² = γ + u / spread², where γ is the group's effective degrees of freedom.
    Holding the means and γ, Wright's omega function solves that for u.
    """
    twice = 2 * spread**2
    size = prior.dimension * np.bincount(groups, moments.squares[scaled] * prior.precision[scaled])
    effective = np.maximum(np.bincount(groups, moments.effective(prior)[scaled]), 0)
    effective = effective * (1 + moments.excess / (effective.sum() + 1e-300))
    omega = wrightomega(np.log(twice * size + 1e-300) + twice * effective + 2 * u)
    return (omega - twice * effective) / 2 - u


def _secant_strides(moved: Array, change: Array, most: float) -> Array:
    """Coordinate by coordinate, within bounds that keep the iteration stable."""
    return np.clip(np.divide(moved, change, out=np.full_like(moved, 4.0), where=moved * change > 0), 0.5, most)
