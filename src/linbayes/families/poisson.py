"""Counts with mean e^η, and what a posterior over η says of a new count."""

import numpy as np
from scipy.special import gammaincinv, gammaln, logsumexp, ndtr, ndtri, wrightomega

from linbayes.core.arrays import beside, namespace, to_host
from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.families.base import Family
from linbayes.linalg import cubature

_LARGEST = 700.0  # η; beyond it, a count would overflow
_CONTINUOUS = 1e6  # a count from which Poisson's noise is as good as normal on the log scale
_SHAPES = np.geomspace(1e-2, 1e14, 600)


class Poisson(Family):
    name = "poisson"

    def loss_and_slope(self, eta: Array, target: Array) -> tuple[Array, Array]:
        mean = self.working_weights(eta, target)
        return self._loss(eta, mean, target), mean - target

    def loss(self, eta: Array, target: Array) -> Array:
        return self._loss(eta, self.working_weights(eta, target), target)

    def working_weights(self, eta: Array, target: Array) -> Array:
        xp = namespace(eta)
        return xp.exp(xp.clip(eta, -300.0, 300.0))  # a trial step may overshoot; it must fail, not overflow

    def start(self, survey: Survey) -> Array:
        return np.log(survey.quantity.mean + 0.5 / (survey.quantity.weight + 1))

    def events(self, survey: Survey) -> float:
        return float(min(survey.quantity.mean[0], 1) * survey.census.weight)

    def informative_rows(self, survey: Survey) -> float:
        return float(min(4 * survey.quantity.mean[0], 1) * survey.census.weight)

    def _loss(self, eta: Array, mean: Array, target: Array) -> Array:
        return mean[0, ...] - target * eta[0, ...] + beside(gammaln(to_host(target) + 1), target)


def rate(eta: Array) -> Array:
    return np.exp(np.minimum(eta, _LARGEST))


def expected_count(mean: Array, variance: Array) -> Array:
    """Beyond a variance of 1, the average would be that of the Gaussian's far tail, which counts rule out."""
    return rate(mean + np.minimum(variance, 1) / 2)


def matching_level(q: float) -> float:
    """The level, on q's side and at least one sd out, at which `count_quantile` wants a quantile of η."""
    return max(q, ndtr(1)) if q >= 0.5 else min(q, ndtr(-1))


def count_quantile(median: Array, matched: Array, q: float) -> Array:
    """Of a new count, from η's median and its quantile at `matching_level(q)`.

    The rate is taken to be the gamma variable with those two quantiles, which makes the count negative binomial.
    """
    from scipy.stats import nbinom

    level = matching_level(q)
    gap = np.maximum(abs(matched - median), 1e-300)
    gaps = abs(np.log(gammaincinv(_SHAPES, level).clip(1e-300) / gammaincinv(_SHAPES, 0.5)))
    sd = gap / abs(ndtri(level))
    rate_quantile = rate(median + ndtri(q) * sd)
    is_large = (rate_quantile > _CONTINUOUS) | (gap > gaps[0])
    matched_rate = rate(np.where(is_large, 0, matched))
    shape = np.exp(np.interp(-np.log(gap), -np.log(gaps), np.log(_SHAPES)))
    shape = np.minimum(shape, 1e8 * (1 + matched_rate))  # from which it is Poisson's, and 1 + scale would round
    scale = matched_rate / gammaincinv(shape, level).clip(1e-300)
    discrete = nbinom.ppf(q, shape, 1 / (1 + scale))
    continuous = rate(median + ndtri(q) * np.sqrt(sd**2 + 1 / np.maximum(rate_quantile, 1)))
    return np.where(is_large, np.ceil(continuous - 0.5), discrete)


def count_log_density(mean: Array, variance: Array, counts: Array) -> Array:
    """ln E Poisson(count | e^η) for a Gaussian η, by Gauss-Hermite quadrature around the integrand's mode."""
    refuse_negative(np.nanmin(counts, initial=0))
    variance = np.maximum(variance, 1e-30)
    # At the mode, η = mean + variance · (count − e^η), which Wright's omega function solves.
    pull = wrightomega(np.log(variance) + mean + variance * counts)
    shift = np.where(pull > 1, np.log(np.maximum(pull, 1) / variance) - mean, variance * counts - pull)
    sd = np.sqrt(variance / (1 + pull))
    [nodes], weights = cubature.hermite(24)
    gaps = shift + sd * nodes[:, None]
    logs = counts * (mean + gaps) - rate(mean + gaps) - gaps**2 / (2 * variance) + nodes[:, None] ** 2 / 2
    return logsumexp(logs, axis=0, b=weights[:, None]) - np.log1p(pull) / 2 - gammaln(counts + 1)


def refuse_negative(least: float) -> None:
    if least < 0:
        raise InputError(f"Counts cannot be negative, but the target holds {least:g}.")
