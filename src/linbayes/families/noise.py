"""The Gaussian family's noise: its prior, its posterior, and the heavier tails that it gives everything else."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr, ndtri, stdtrit

from linbayes.core.records import check_shapes
from linbayes.core.typing import Array

# The prior of the noise's sd, in units of the target's, is an even mixture of two gammas (shape, rate): one nearly
# Jeffreys', for precise data, and one around 1, without which a few rows and a shrunken fit understate the noise.
_PRIOR = ((0.1, 0.25), (1.5, 0.75))
_MOST = 100
LEAST = 1e-13
_LEAST_UNSEEN = 0.05
_GRID = 96
_DEPENDENCES = np.concatenate([np.linspace(0, 0.9, 19), 1 - np.geomspace(0.08, 1e-4, 12), [1]])


@dataclass(frozen=True, eq=False)
class Noise:
    """A grid of noise variances with their probabilities; or, with `freedom`, one estimate and Student's t.

    A quantity's dependence is the fraction f of its variance that scales with the noise's. It is then a mixture of
    normals, with its variance times 1 − f + f · σ² / E σ². The field `dependence` is that of the coefficients.
    """

    variances: Array
    probabilities: Array
    dependence: float = 1.0
    freedom: float | None = None

    def __post_init__(self) -> None:
        check_shapes(probabilities=(self.probabilities, (len(self.variances),)))

    @cached_property
    def variance(self) -> float:
        return float(self.probabilities @ self.variances)

    @property
    def sd(self) -> float:
        return float(self.probabilities @ np.sqrt(self.variances))

    def observation(self, variance: Array) -> tuple[Array, Array]:
        """The sd and the dependence of a new observation whose η has this variance."""
        total = variance + self.variance
        return np.sqrt(total), (self.variance + self.dependence * variance) / total

    def quantile(self, q: float, dependence: Array | float) -> Array:
        """In sds."""
        if self.freedom is not None:
            return stdtrit(self.freedom, q)
        if len(self.variances) == 1:
            return ndtri(q)
        return ndtri(q) * np.interp(dependence, _DEPENDENCES, _equivalent_sds(self, min(q, 1 - q)))

    def log_density(self, z: Array, dependence: Array) -> Array:
        """Of a quantity z sds from its mean."""
        if (nu := self.freedom) is not None:
            return gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu * np.pi) / 2 - (nu + 1) / 2 * np.log1p(z**2 / nu)
        ratios = self.ratios(dependence)
        return logsumexp(-(z**2 / ratios + np.log(2 * np.pi * ratios)) / 2, axis=0, b=self.probabilities[:, None])

    def sample_scales(self, n: int, random: np.random.Generator) -> Array:
        """Factors that turn draws of a Gaussian over the coefficients into draws of the mixture."""
        if self.freedom is not None:
            return np.sqrt(self.freedom / random.chisquare(self.freedom, n))
        return np.sqrt(random.choice(self.ratios(np.array([self.dependence]))[:, 0], n, p=self.probabilities))

    def ratios(self, dependence: Array) -> Array:
        """(grid, dependences): each normal's variance, over the mixture's."""
        return 1 - dependence + dependence * (self.variances / self.variance)[:, None]


def log_prior(log_sd: Array) -> Array:
    """The density of ln(sd / the target's unit)."""
    parts = (shape * (log_sd + np.log(rate)) - rate * np.exp(log_sd) - gammaln(shape) for shape, rate in _PRIOR)
    return np.logaddexp(*parts) - np.log(2)


def least_sd(features: int, rows: float, has_varied: bool) -> float:
    """Where the prior of the sd ends, in the target's units. With as many features as rows, any target can be fitted
    exactly. A zero residual then shows only that some rows are copies, and not that the noise is small.

    Nor does a target that has not varied yet: by Laplace's rule of succession, the next row may be the first to differ.
    """
    return max(_LEAST_UNSEEN if features >= rows else LEAST, 0 if has_varied else (rows + 2) ** -0.5)


def integrated(
    log_likelihood: Callable[[Array], Array], unit: float, least: float, known_sd: float | None = None
) -> tuple[Array, Array, float]:
    """Variances, their posterior probabilities and the log evidence, on a grid in ln σ."""
    if known_sd:
        variances = np.array([float(known_sd) ** 2])
        return variances, np.ones(1), float(log_likelihood(variances)[0])
    grid, joint = zoomed(lambda at: log_likelihood((unit * np.exp(at)) ** 2) + log_prior(at), *np.log([least, _MOST]))
    masses = np.exp(joint - joint.max())
    log_evidence = joint.max() + np.log(masses.sum() * (grid[-1] - grid[0]) / (_GRID - 1))
    return (unit * np.exp(grid)) ** 2, masses / masses.sum(), float(log_evidence)


def zoomed(log_density: Callable[[Array], Array], low: float, high: float) -> tuple[Array, Array]:
    """An even grid that has zoomed in on the mass, and the log density on it."""
    for _ in range(12):
        grid = np.linspace(low, high, _GRID)
        values = log_density(grid)
        first, last = np.flatnonzero(values >= values.max() - 35)[[0, -1]]
        if last - first > _GRID / 3:
            break
        low = grid[max(first - 1, 0)]
        high = grid[min(last + 1, _GRID - 1)]
    return grid, values


@lru_cache(16)
def _equivalent_sds(noise: Noise, tail: float) -> Array:
    """For each of `_DEPENDENCES`, the sd of the one normal that has the mixture's quantile.

    The mixture's tail is convex in it, so Newton's method climbs to the answer from the narrowest normal's.
    """
    ratios = noise.ratios(_DEPENDENCES)
    slopes = -ndtri(tail) / np.sqrt(ratios)
    sds = np.sqrt(ratios.min(axis=0))
    for _ in range(100 * (tail < 0.5)):
        z = slopes * sds
        density = noise.probabilities @ (slopes * np.exp(-z * z / 2)) / np.sqrt(2 * np.pi)
        step = (noise.probabilities @ ndtr(-z) - tail) / density
        sds += step
        if (abs(step) < 1e-7 * sds).all():
            break
    return sds
