"""E softmax(s) for Gaussian scores s, by a fixed rule that grows finer with their variance.

Means are (scores, rows). Covariances are packed, (pairs of scores, rows).
"""

import numpy as np
from scipy.special import log_softmax, softmax

from linbayes.core.typing import Array
from linbayes.linalg import cubature
from linbayes.linalg.products import pair_index, pairs, unpacked

SERIES_LIMIT = 0.1  # the variance of a logit up to which a second-order expansion serves


def rules(scores: int) -> list[tuple[float, int]]:
    """Beyond that, Sobol points by the greatest variance of a logit. Each keeps the error below 5e-3."""
    points = (256, 512, 1024, 1024 << scores) if scores < 4 else (512, 2048, 8192, 32768)
    return list(zip((1, 4, 16, np.inf), points, strict=True))


def series(p: Array, cov: Array, basis: Array) -> tuple[Array, Array]:
    """diag(V) and V p, for the logits' covariance V and the probabilities at their mean.

    To second order, E softmax is the softmax of the mean logits plus diag(V) / 2 − V p.
    """
    square = cov[pair_index(basis.shape[1])]
    return logit_variances(cov, basis), basis @ np.einsum("abn,bn->an", square, basis.T @ p)


def logit_variances(cov: Array, basis: Array) -> Array:
    """diag(V): (classes, rows)."""
    first, second = pairs(basis.shape[1])
    if cov.shape[1] < len(basis):  # the table of the basis's pairs would be larger than the covariances
        return np.einsum("nka,ka->kn", basis @ unpacked(cov), basis)
    return (basis[:, first] * basis[:, second] * (2 - (first == second))) @ cov


def log_average(mean: Array, cov: Array, basis: Array) -> Array:
    """ln E softmax(basis · s): (rows, classes)."""
    logits = basis @ mean
    variance, pull = series(softmax(logits, axis=0), cov, basis)
    out, widest, floor = log_softmax(logits + variance / 2 - pull, axis=0).T, variance.max(axis=0), SERIES_LIMIT
    for limit, points in rules(len(mean)):
        if len(at := np.flatnonzero((floor < widest) & (widest <= limit))):
            root, (nodes, _) = cubature.cholesky(unpacked(cov[:, at])), cubature.sobol(len(mean), points)
            out[at] = log_average_over(logits[:, at].T, basis @ root, nodes)
        floor = limit
    return out


def log_average_over(logits: Array, root: Array, nodes: Array) -> Array:
    """The same for logits (rows, classes) + root · node, with each node equally likely."""
    parts = cubature.tiles(np.arange(len(logits)), logits.shape[1] * nodes.shape[1])
    return np.concatenate([_log_mean_softmax(logits[at], _noise(root[at], nodes)) for at in parts])


def quantiles(logits: Array, root: Array, nodes: Array, levels: list[float]) -> Array:
    """Of each class's probability, for the same: (rows, classes, levels)."""
    out = np.empty((*logits.shape, len(levels)))
    for at in cubature.tiles(np.arange(len(logits)), nodes.size):
        ranked = np.sort(softmax(logits[at, :, None] + _noise(root[at], nodes), axis=1))
        out[at] = ranked[..., (np.array(levels) * ranked.shape[-1]).astype(int)]
    return out


def _noise(root: Array, nodes: Array) -> Array:
    """(rows, classes, points)."""
    return (root.reshape(-1, len(nodes)) @ nodes).reshape(*root.shape[:2], -1)


def _log_mean_softmax(logits: Array, noise: Array) -> Array:
    """Each class's e^logit is the same at every point, so sums over classes and over points are matrix products."""
    logits = logits - logits.max(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        factors = np.exp(noise)
        average = factors @ (1 / (np.exp(logits)[:, None] @ factors)).mT
    if average.min() > 1e-100 and average.max() < 1e100:
        return logits + np.log(average[..., 0] / noise.shape[2])
    return log_mean(logits[..., None] + noise)


def log_mean(logits: Array) -> Array:
    """ln of the mean softmax over points, from (rows, classes, points), which it overwrites."""
    logits -= logits.max(axis=1, keepdims=True)
    odds = np.exp(np.maximum(logits, -700))
    average = (odds @ (1 / odds.sum(axis=1))[..., None])[..., 0]
    # Where every point underflows, the nearest one stands for them all.
    return np.where(average > 1e-290, np.log(average), logits.max(axis=2)) - np.log(logits.shape[2])
