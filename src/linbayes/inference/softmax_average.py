"""E softmax(s) for Gaussian scores s, by a fixed rule that grows finer with their variance.

Means are (scores, rows). Covariances are packed, (pairs of scores, rows).
"""

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from linbayes.core.products import pair_index, pairs, unpacked
from linbayes.core.typing import Array
from linbayes.inference import cubature

SERIES_LIMIT = 0.1  # the variance of a logit up to which a second-order expansion serves


def rules(scores: int) -> list[tuple[float, int]]:
    """Beyond that, Sobol points by the greatest variance of a logit. Each keeps the error below 5e-3."""
    points = (256, 512, 1024, 1024 << scores) if scores < 4 else (512, 2048, 8192, 32768)
    return list(zip((1, 4, 16, np.inf), points, strict=True))


def series(p: Array, cov: Array, basis: Array) -> tuple[Array, Array]:
    """diag(V) and V p, for the logits' covariance V and the probabilities at their mean.

    To second order, E softmax is the softmax of the mean logits plus diag(V) / 2 − V p.
    """
    scores = basis.shape[1]
    (first, second), square = pairs(scores), cov[pair_index(scores)]
    variance = (basis[:, first] * basis[:, second] * (2 - (first == second))) @ cov
    pull = square[..., 0] @ (basis.T @ p) if cov.shape[1] == 1 else np.einsum("abn,bn->an", square, basis.T @ p)
    return variance, basis @ pull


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


def quantiles(mean: Array, cov: Array, basis: Array, levels: list[float]) -> Array:
    """Of each class's probability: (rows, classes, levels)."""
    logits, root = (basis @ mean).T, basis @ cubature.cholesky(unpacked(cov))
    out = np.empty((*logits.shape, len(levels)))
    nodes, _ = cubature.sobol(len(mean), 2048)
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
    return logsumexp(log_softmax(logits[..., None] + noise, axis=1), axis=2) - np.log(noise.shape[2])
