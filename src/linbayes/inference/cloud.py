"""A sampler's draws, in the few directions in which a posterior is not Gaussian.

With few rows for the coefficients, and classes that nearly separate, each training row walls off one side of the
posterior. A Gaussian leaks through such walls, and understates probabilities near those rows by up to 0.09.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas
from scipy.special import ndtr, ndtri

from linbayes.core.records import check_shapes
from linbayes.core.typing import Array
from linbayes.linalg import cubature

LEAST_VARIANCE = 1.0  # of a row's η, and...
LEAST_DOUBT = 1e-3  # ...chance of another class, for the draws to add anything to its probabilities
GAUSSIAN_WEIGHT = 0.02  # keeps the far tails, which no draw reaches
SLACK = 1 + 1e-6  # keeps what the directions leave of a covariance positive

_LEVELS = np.linspace(-3.6, 3.6, 145)  # the normal scores at which sorted draws are summarised


@dataclass(frozen=True, eq=False)
class Cloud:
    """Along `axes` of the Gaussian's whitened core, the posterior is `points`. In all other ways it is the Gaussian."""

    axes: Array  # (directions, the covariance's rank), orthonormal
    points: Array  # (directions, draws)
    mean: Array
    predicts: bool  # whether probabilities need the points, or the Gaussian was seen to give them as well

    def __post_init__(self) -> None:
        count = len(self.axes)
        check_shapes(points=(self.points, (count, self.points.shape[1])), mean=(self.mean, (count,)))

    @cached_property
    def centred(self) -> Array:
        return self.points - self.points.mean(axis=1, keepdims=True)

    @cached_property
    def spread(self) -> Array:
        """The points' covariance."""
        return self.centred @ self.centred.T / self.centred.shape[1]

    def reshaped(self, white: Array, random: np.random.Generator) -> Array:
        """White draws of the core, one a row, with their parts along the axes taken from the points."""
        chosen = self.centred[:, random.integers(self.centred.shape[1], size=len(white))].T + self.mean
        return white + (chosen - white @ self.axes.T) @ self.axes

    def variances(self, along: Array, variance: Array) -> Array:
        """Of quantities with these loadings on the axes, (directions, quantities), and this Gaussian variance."""
        return np.maximum(variance + (along * (self.spread @ along - along)).sum(axis=0), 0)

    def quantiles(self, along: Array, variance: Array, levels: list[float]) -> Array:
        """Of the same, from the Gaussian's mean: (levels, quantities)."""
        sd = np.sqrt(self.variances(along, variance))
        quantiles = np.outer(ndtri(levels), sd)
        seen = (along**2).sum(axis=0)
        for at in cubature.tiles(np.flatnonzero(seen > 0.02 * variance), self.points.shape[1] // 8):
            ranked = np.sort(along[:, at].T @ self.centred, axis=1)
            nodes = ranked[:, (ndtr(_LEVELS) * ranked.shape[1]).astype(int)]
            rest = np.sqrt(np.maximum(variance[at] - seen[at], (0.04 * sd[at]) ** 2))  # at least the nodes' spacing
            quantiles[:, at] = [_mixture_quantile(nodes, rest, level) for level in levels]
        return quantiles + self.mean @ along

    def nodes(self, dimension: int) -> Array:
        """The points, over normal draws for the rest of a row's covariance."""
        normals = np.random.default_rng(1).permutation(cubature.sobol(dimension, self.points.shape[1])[0].T)
        return np.vstack([self.points, normals.T])


def smoothed(points: Array, directions: Array) -> Array:
    """The points, one a column, with most of the sampling noise taken out of their quantiles along each direction.

    Sorted, they are nearly a quartic in their normal scores. Each moves to that quartic, but by no more than its
    rank's standard error or two, so that a true kink stays.
    """
    count = points.shape[1]
    levels = (np.arange(count) + 0.5) / count
    scores = ndtri(levels)
    powers = np.linalg.qr(np.vander(scores, 5))[0]
    error = np.sqrt(levels * (1 - levels) / count * 2 * np.pi) * np.exp(scores**2 / 2)
    points = np.array(points, order="F")
    for direction in directions:
        values = direction @ points
        order = np.argsort(values)
        ranked = values[order]
        values[order] = np.clip(powers @ (ranked @ powers) - ranked, -2 * error, 2 * error)
        points = blas.dger(1.0, direction, values - values.mean(), a=points, overwrite_a=True)
    return np.ascontiguousarray(points)


def roots(along: Array, cov: Array) -> Array:
    """What multiplies `Cloud.nodes` in rows' η, from their loadings on the axes and their Gaussian's covariance."""
    return np.concatenate([along, cubature.cholesky(SLACK * cov - along @ along.mT)], axis=2)


def _mixture_quantile(nodes: Array, sd: Array, level: float) -> Array:
    """Of normals around each row of nodes, by bisection."""
    weights = np.exp(-(_LEVELS**2) / 2)
    weights /= weights.sum()
    low = nodes[:, 0] + ndtri(level) * sd
    high = nodes[:, -1] + ndtri(level) * sd
    for _ in range(14):
        middle = (low + high) / 2
        is_below = ndtr((middle[:, None] - nodes) / sd[:, None]) @ weights < level
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    return (low + high) / 2
