"""Fixed rules for expectations under a standard normal, and small matrices by the row."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.special import ndtri

from linbayes.core.typing import Array

Rule = tuple[Array, Array]  # nodes (dimensions, points), and weights that sum to 1

_TILE = 1 << 16


@cache
def hermite(points: int) -> Rule:
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    return nodes[None], weights / weights.sum()


@cache
def trapezoid(points: int) -> Rule:
    """Better than Gauss-Hermite on a function that turns within a fraction of an sd."""
    nodes = np.linspace(-7, 7, points)
    weights = np.exp(-(nodes**2) / 2)
    return nodes[None], weights / weights.sum()


@cache
def sobol(dimensions: int, points: int, stretch: float = 1.0) -> Rule:
    """Sobol's points and their mirror images, whitened so that the rule is exact for cubics.

    `stretch` spreads the points into the tails, and the weights make up for it.
    """
    from scipy.stats import qmc

    half = max(points, 1 << (8 * dimensions - 1).bit_length()) // 2
    nodes = stretch * ndtri(qmc.Sobol(dimensions, rng=0).random(half))
    nodes = np.vstack([nodes, -nodes])
    weights = np.exp((nodes**2).sum(axis=1) * (stretch**-2 - 1) / 2)
    weights /= weights.sum()
    return whitened(nodes, weights).T, weights


def whitened(draws: Array, weights: Array | None = None) -> Array:
    """The nearest draws, one a row, whose second moments are exactly the identity's."""
    values, vectors = np.linalg.eigh(draws.T * (1 / len(draws) if weights is None else weights) @ draws)
    return draws @ (vectors / np.sqrt(values)) @ vectors.T


def tiles(rows: Array, cells: int) -> Iterator[Array]:
    """Rows of so many cells each, in groups that fit the cache."""
    step = max(1, _TILE // cells)
    return (rows[first : first + step] for first in range(0, len(rows), step))


def cholesky(matrices: Array) -> Array:
    """Of a stack of covariances, which rounding may have left just short of positive."""
    if matrices.shape[-1] == 1:
        return np.sqrt(np.maximum(matrices, 1e-12))
    floor = 1e-12 + 1e-10 * np.einsum("nkk->n", matrices)
    return np.linalg.cholesky(matrices + floor[:, None, None] * np.eye(matrices.shape[-1]))


def inverse(matrices: Array) -> Array:
    return 1 / matrices if matrices.shape[-1] == 1 else np.linalg.inv(matrices)


def spread_out(mean: Array, root: Array, nodes: Array) -> Array:
    """mean + root · node, from (rows, scores) and (rows, scores, dimensions) to (scores, points, rows).

    The longer of the last two axes is made the contiguous one, which is what NumPy's loops run along.
    """
    if len(nodes) == 1 and nodes.shape[1] <= len(mean):  # NumPy is slow to multiply by 1 × 1
        return (nodes.T * root[:, 0, 0] + mean[:, 0])[None]
    if nodes.shape[1] <= len(mean):
        return nodes.T @ root.transpose(1, 2, 0) + mean.T[:, None]
    spread = (root.transpose(1, 0, 2).reshape(-1, len(nodes)) @ nodes).reshape(*mean.T.shape, -1)
    spread += mean.T[..., None]
    return spread.mT
