"""The one loop that learns the prior's scales and the noise: MacKay's fixed point for the greatest evidence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, wrightomega

from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.families import noise
from linbayes.inference.components import Components, Sums, sums_of
from linbayes.inference.prior import Hyperprior, Prior
from linbayes.solvers.base import Factorisation
from linbayes.terms.design import Design

SHARED_SPREAD = 1.0  # of ln(scale). Without a hyperprior, small tables drive the scale to zero
_COLUMN_SPREAD = 2.0  # of ln(a column's scale), about the shared one
_TOLERANCE = 0.01
_CLASSICAL_TOLERANCE = 1e-5  # under a flat prior, whose variances are compared to the digit
_FURTHEST = 12.0  # of a component's coordinates, where an sd is as good as 0 or a correlation 1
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
    sums: Sequence[Sums] = ()  # of each component

    @classmethod
    def of(cls, design: Design, mean: Array, variance: Array, factorisation: Factorisation | None = None) -> Moments:
        mean = mean.reshape(-1, design.size)
        return cls((mean**2).mean(axis=0), variance, sums=sums_of(design.components, mean, variance, factorisation))

    def total_effective(self, prior: Prior) -> float:
        """With what the prior's correlations take."""
        total = float(self.effective(prior).sum())
        withins = [within for _, within in self.sums if len(within) > 1]
        for (parts, correlation), within in zip(prior.correlated, withins, strict=False):
            sd = prior.sd[[at.start for at in parts]]
            total -= (
                2 * prior.dimension * float(np.tril(np.linalg.inv(correlation) * within / sd / sd[:, None], -1).sum())
            )
        return total

    def effective(self, prior: Prior) -> Array:
        """Each feature's effective degrees of freedom: how far the rows, rather than the prior, determine it."""
        return prior.dimension * (1 - self.variance * prior.precision)


@dataclass(frozen=True, eq=False)
class _Scales:
    """Sets of slopes whose prior sds move together. A set's u is the log of its scale over its hyperprior's, and is
    N(0, spread²) between `least` and `most`.
    """

    owner: Array  # by feature: its set, or −1
    u: Array
    spread: float = SHARED_SPREAD
    least: float = -np.inf
    most: float = np.inf

    def steps(self, u: Array, prior: Prior, moments: Moments) -> Array:
        """At the optimum Σ (mean / sd)² = γ + u / spread², where γ is a set's effective degrees of freedom.
        Holding the means and γ, Wright's omega function solves that for u.
        """
        size = prior.dimension * self.totals(moments.squares * prior.precision)
        effective = np.maximum(self.totals(moments.effective(prior)), 0)
        effective = effective * (1 + moments.excess / (effective.sum() + 1e-300))
        twice = 2 * self.spread**2
        omega = wrightomega(np.log(twice * size + 1e-300) + twice * effective + 2 * u)
        return (omega - twice * effective) / 2 - u

    def totals(self, values: Array) -> Array:
        return np.bincount(self.owner + 1, values, len(self.u) + 1)[1:]


@dataclass
class Tuner:
    design: Design
    survey: Survey
    moments: Callable[[Hyperparameters], Moments]
    unit: float = 1.0  # of the noise's prior...
    least_noise: float = 0.0  # ...and where that ends, in this unit
    last: tuple[Prior, Moments] | None = None
    mode: Array | None = None  # of the components' coordinates

    def learned(self, start: Hyperparameters) -> Hyperparameters:
        """The slopes' shared scale, the components and the noise. Then "ard" gives each column a scale of its own,
        and "auto" those that stand out.
        """
        prior = start.prior
        if prior.hyperprior is None or not prior.hyperprior.is_shared.any():
            if start.noise_sd is None and not self.design.components:
                return start
            return self._maximise(start, _Scales(np.full(self.design.size, -1), np.zeros(0)))[0]
        found = self._with_shared_scale(start)
        if prior.name == "ard":
            is_shared = prior.hyperprior.is_shared
            owner = np.full(self.design.size, -1)
            columns, owner[is_shared] = np.unique(self.design.column_of[is_shared], return_inverse=True)
            return self._maximise(found, _Scales(owner, np.zeros(len(columns)), _COLUMN_SPREAD))[0]
        usual = prior.sd / prior.scale
        for _ in range(4 * (prior.name == "auto")):
            assert self.last is not None
            freed = _with_standouts(found.prior, prior.hyperprior, usual, *self.last)
            if freed is None:
                break
            found = self._with_shared_scale(found._replace(prior=freed))
        return found

    def components(self, prior: Prior) -> Components:
        return Components(
            self.design.components, prior.hyperprior.unit if prior.hyperprior else 1.0, prior.name == "flat"
        )

    def _with_shared_scale(self, start: Hyperparameters) -> Hyperparameters:
        prior = start.prior
        hyperprior = prior.hyperprior
        assert hyperprior is not None
        u = np.log([prior.scale / hyperprior.usual])
        least = np.log(hyperprior.least / hyperprior.usual) if hyperprior.least else -np.inf
        # Scarce rows separate, and the evidence of ever wider priors is then flatter than the errors in its slope.
        most = max(2 * SHARED_SPREAD / prior.scarcity, u[0]) if prior.scarcity else np.inf
        found, moved = self._maximise(start, _Scales(hyperprior.is_shared - 1, u, least=least, most=most))
        return found._replace(prior=replace(found.prior, scale=prior.scale * float(np.exp(moved[0]))))

    def _maximise(self, base: Hyperparameters, scales: _Scales) -> tuple[Hyperparameters, Array]:
        """Over how far each set's u moves, then the components' coordinates, and then the log of the noise's sd."""
        components = self.components(base.prior)
        start = components.coordinates(base.prior)
        count = len(scales.u)
        varying = slice(count, count + len(start))
        is_by_column = count > 1  # such scales settle only on average
        tolerance = _CLASSICAL_TOLERANCE if components.is_flat else _TOLERANCE

        def at(moved: Array) -> Hyperparameters:
            if not moved.any():
                return base
            prior = replace(base.prior, sd=base.prior.sd * np.append(np.exp(moved[:count]), 1)[scales.owner])
            prior = components.applied(prior, start + moved[varying]) if len(start) else prior
            return Hyperparameters(prior, base.noise_sd and base.noise_sd * float(np.exp(moved[-1])))

        moved = np.zeros(varying.stop + (base.noise_sd is not None))
        furthest = np.where(components.is_sd, _FURTHEST, _FURTHEST / 2)
        free = np.full(len(moved) - varying.stop, np.inf)
        lowest = np.concatenate([scales.least - scales.u, -furthest - start, -free])
        highest = np.concatenate([scales.most - scales.u, furthest - start, free])
        together = np.concatenate([np.arange(count), count + components.owners, np.full(len(free), len(moved))])
        last = None
        for _ in range(300 if components.is_flat else 60):
            here = at(moved)
            moments = self.moments(here)
            steps = [scales.steps(scales.u + moved[:count], here.prior, moments)]
            if len(start):
                steps.append(components.steps(start + moved[varying], list(moments.sums), here.prior.dimension))
            if here.noise_sd is not None:
                steps.append(np.array([self._noise_step(here.noise_sd, here.prior, moments)]))
            step = np.concatenate(steps)
            most = 4 if is_by_column else 10
            stride = 1.0 if last is None else _secant_strides(moved - last[0], last[1] - step, together, most)
            last = (moved, step)
            wanted = moved + (stride * step).clip(-2, 2)
            left = (step if is_by_column else np.maximum(stride / 2, 1) * step).clip(lowest - moved, highest - moved)
            moved = wanted.clip(lowest, highest)
            if left @ left < len(left) * tolerance**2 and abs(left).max() < 2 * tolerance:
                break
        self.last = here.prior, moments
        self.mode = start + moved[varying]
        # A scale is uncertain, with var u ≈ 1 / (2 Σ γ² + the hyperprior's curvature). Its mode would make intervals
        # too narrow, so the prior gets the average variance instead: E e^(2u) = e^(2 (mode + var u)).
        effective = moments.effective(here.prior)
        if not is_by_column:
            wanted[:count] += 1 / (2 * scales.totals(effective**2) / here.prior.dimension + scales.spread**-2)
        if len(start) and not components.is_flat:
            wanted[varying] += components.to_mean_square(effective, here.prior.dimension)
        moved = wanted.clip(lowest, highest)
        return at(moved), moved

    def _noise_step(self, sd: float, prior: Prior, moments: Moments) -> float:
        """At the optimum, residual squares / σ² + the slope of the log prior in ln σ = rows − γ."""
        log_sd = np.log(sd / self.unit)
        slope = float(np.diff(noise.log_prior(log_sd + np.array([-1e-3, 1e-3])))[0] / 2e-3) * (prior.name != "flat")
        freedom = max(self.survey.census.weight - moments.total_effective(prior), 1e-3)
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


def _secant_strides(moved: Array, change: Array, together: Array, most: float) -> Array:
    """One for each set of coordinates that belong `together`, within bounds that keep the iteration stable."""
    along, squares = (np.bincount(together, change * each)[together] for each in (moved, change))
    return np.divide(along, squares, out=np.full_like(moved, 4.0), where=along > 0).clip(0.5, most)
