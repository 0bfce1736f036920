"""The posterior of linear regression's noise, and the heavier tails that it gives everything else."""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr, ndtri, stdtrit

from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array

_SHARES = np.concatenate([np.linspace(0, 0.9, 19), 1 - np.geomspace(0.08, 1e-4, 12), [1]])


@record
class Noise:
    """A grid of noise variances with their probabilities; or, with `freedom`, one estimate and Student's t.

    A quantity whose variance owes a `share` to the noise is a mixture of normals, with its variance
    times 1 − share + share · σ² / E σ². The field `share` is that of the coefficients.
    """

    variances: Array
    chances: Array
    share: float = 1.0
    freedom: float | None = None

    def __post_init__(self) -> None:
        check_shapes(chances=(self.chances, (len(self.variances),)))

    @cached_property
    def variance(self) -> float:
        return float(self.chances @ self.variances)

    @property
    def sd(self) -> float:
        return float(self.chances @ np.sqrt(self.variances))

    def quantile(self, q: float, share: Array) -> Array:
        """In sds."""
        if self.freedom is not None or len(self.variances) == 1:
            return ndtri(q) if self.freedom is None else stdtrit(self.freedom, q)
        return ndtri(q) * np.interp(share, _SHARES, _stretches(self, min(q, 1 - q)))

    def log_density(self, z: Array, share: Array) -> Array:
        """Of a quantity z sds from its mean."""
        if (nu := self.freedom) is not None:
            return gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu * np.pi) / 2 - (nu + 1) / 2 * np.log1p(z**2 / nu)
        ratios = self.ratios(share)
        return logsumexp(-(z**2 / ratios + np.log(2 * np.pi * ratios)) / 2, axis=0, b=self.chances[:, None])

    def stretches(self, n: int, random: np.random.Generator) -> Array:
        """Factors that turn draws of a Gaussian over the coefficients into draws of the mixture."""
        if self.freedom is not None:
            return np.sqrt(self.freedom / random.chisquare(self.freedom, n))
        return np.sqrt(random.choice(self.ratios(np.array([self.share]))[:, 0], n, p=self.chances))

    def ratios(self, share: Array) -> Array:
        """(grid, shares): each normal's variance, over the mixture's."""
        return 1 - share + share * (self.variances / self.variance)[:, None]


@lru_cache(16)
def _stretches(noise: Noise, tail: float) -> Array:
    """For each of `_SHARES`, the sd of the one normal that has the mixture's quantile.

    The mixture's tail is convex in it, so Newton's method climbs to the answer from the narrowest normal's.
    """
    slopes, stretches = -ndtri(tail) / np.sqrt(noise.ratios(_SHARES)), np.sqrt(noise.ratios(_SHARES).min(axis=0))
    for _ in range(100 * (tail < 0.5)):
        z = slopes * stretches
        step = (noise.chances @ ndtr(-z) - tail) / (noise.chances @ (slopes * np.exp(-z * z / 2))) * np.sqrt(2 * np.pi)
        stretches += step
        if (abs(step) < 1e-7 * stretches).all():
            break
    return stretches
