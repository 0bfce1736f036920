"""E softmax(s) for Gaussian scores s, by a fixed rule that grows finer with their variance."""

from functools import cache

import numpy as np

from linbayes.core.typing import Array
from linbayes.inference import cubature


@cache
def rules(scores: int) -> list[tuple[float, cubature.Rule]]:
    """By total variance. Each keeps the error in a probability below 5e-3."""
    more = 1 if scores < 3 else 2 if scores < 5 else 4
    return [
        (0.25, cubature.axes(scores)),
        (2, cubature.sobol(scores, 128 * more)),
        (16, cubature.sobol(scores, 1024 * more)),
        (np.inf, cubature.sobol(scores, 4096 * more)),
    ]


def log_average(mean: Array, root: Array, basis: Array) -> Array:
    """ln E softmax(basis · s), (rows, classes), for s with `mean` (rows, scores) and Cholesky factors `root`."""
    out = np.empty((len(mean), len(basis)))
    for at, (nodes, _) in cubature.tiers(np.einsum("nab,nab->n", root, root), rules(mean.shape[1])):
        out[at] = log_average_over(mean[at], root[at], basis, nodes)
    return out


def log_average_over(mean: Array, root: Array, basis: Array, nodes: Array) -> Array:
    """The same for s = mean + root · node, with each node equally likely."""
    step = max(1, (1 << 18) // (len(basis) * nodes.shape[1]))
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


def quantiles(mean: Array, root: Array, basis: Array, levels: list[float]) -> Array:
    """Of each class's probability: (rows, classes, levels)."""
    out = np.empty((len(mean), len(basis), len(levels)))
    for at, (nodes, _) in cubature.tiers(
        np.zeros(len(mean)), [(np.inf, cubature.sobol(mean.shape[1], 2048))]
    ):
        logits = cubature.spread_out(mean[at] @ basis.T, basis @ root[at], nodes)
        odds = np.exp(logits - logits.max(axis=0))
        ranked = np.sort((odds / odds.sum(axis=0)).transpose(2, 0, 1))
        out[at] = ranked[..., (np.array(levels) * ranked.shape[-1]).astype(int)]
    return out
