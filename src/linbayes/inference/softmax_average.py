"""E softmax(s) for Gaussian scores s, by a fixed rule that grows finer with their variance."""

import numpy as np
from scipy.special import log_softmax, softmax

from linbayes.core.typing import Array
from linbayes.inference import cubature

SERIES_LIMIT = 0.1  # the variance of a logit up to which a second-order expansion serves


def rules(scores: int) -> list[tuple[float, int]]:
    """Beyond that, Sobol points by the greatest variance of a logit. Each keeps the error below 5e-3."""
    points = (256, 512, 1024, 1024 << scores) if scores < 4 else (512, 2048, 8192, 32768)
    return list(zip((1, 4, 16, np.inf), points, strict=True))


def log_average(mean: Array, cov: Array, basis: Array) -> Array:
    """ln E softmax(basis · s), (rows, classes), for s with `mean` (rows, scores) and covariances `cov`.

    To second order, that is the softmax of the logits plus diag(V) / 2 − V p, where V is their covariance.
    """
    logits, half = basis @ mean.T, (cov.reshape(-1, len(basis.T)) @ basis.T).reshape(len(cov), -1, len(basis))
    variance = np.einsum("nak,ka->kn", half, basis)
    pull = np.einsum("nak,an->kn", half, basis.T @ softmax(logits, axis=0))
    out, widest, floor = (log_softmax(logits + variance / 2 - pull, axis=0).T, variance.max(axis=0), SERIES_LIMIT)
    for limit, points in rules(mean.shape[1]) if widest.max() > floor else ():
        if len(at := np.flatnonzero((floor < widest) & (widest <= limit))):
            nodes, _ = cubature.sobol(mean.shape[1], points)
            out[at] = log_average_over(mean[at], cubature.cholesky(cov[at]), basis, nodes)
        floor = limit
    return out


def log_average_over(mean: Array, root: Array, basis: Array, nodes: Array) -> Array:
    """The same for s = mean + root · node, with each node equally likely."""
    step = max(1, (1 << 17) // (len(basis) * nodes.shape[1]))
    parts = (slice(first, first + step) for first in range(0, len(mean), step))
    return np.concatenate(
        [_log_mean_softmax(cubature.spread_out(mean[at] @ basis.T, basis @ root[at], nodes)) for at in parts]
    )


def _log_mean_softmax(logits: Array) -> Array:
    """From (classes, points, rows) to (rows, classes)."""
    logits -= logits.max(axis=0)
    odds = np.exp(logits)
    total = odds.sum(axis=0)
    average = np.einsum("kgn,gn->nk", odds, 1 / total)
    if average.min() > 1e-290:
        return np.log(average / len(total))
    logits -= np.log(total)
    peak = logits.max(axis=1)
    return (peak + np.log(np.exp(logits - peak[:, None]).mean(axis=1))).T


def quantiles(mean: Array, cov: Array, basis: Array, levels: list[float]) -> Array:
    """Of each class's probability: (rows, classes, levels)."""
    out, root = np.empty((len(mean), len(basis), len(levels))), cubature.cholesky(cov)
    for at, (nodes, _) in cubature.tiers(np.zeros(len(mean)), [(np.inf, cubature.sobol(mean.shape[1], 2048))]):
        logits = cubature.spread_out(mean[at] @ basis.T, basis @ root[at], nodes)
        odds = np.exp(logits - logits.max(axis=0))
        ranked = np.sort((odds / odds.sum(axis=0)).transpose(2, 0, 1))
        out[at] = ranked[..., (np.array(levels) * ranked.shape[-1]).astype(int)]
    return out
