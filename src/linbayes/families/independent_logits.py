"""E softmax(logits + sd · z) for independent standard normal z, as one integral for any number of classes.

A class's probability is the chance that its logit + sd · z + a Gumbel variable is the greatest. Let e^−H(t) be the
distribution function of that noise. The greatest value is cut into bins, and each bin's chance is shared among the
classes as their H falls across it, which is exact when sd = 0.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr

from linbayes.core.typing import Array
from linbayes.linalg import cubature

GUMBEL_SD = np.pi / np.sqrt(6)
SHARES = np.linspace(0, 1, 65)  # the normal's share of the noise's variance
PLACES = np.linspace(-3.5, 12.5, 257)  # in sds of the noise, from its mean
EDGES = np.linspace(-2.8, 4.4, 40)  # of the bins, in the same sds from the greatest logit, were all sds equal


@cache
def log_hazards() -> Array:
    """ln H by share and place. The narrower of the two parts of the noise is the one integrated numerically."""
    [normal], normal_weights = cubature.trapezoid(57)
    gumbel = np.linspace(-3.5, 46.5, 201)
    gumbel_weights = np.exp(-gumbel - np.exp(-gumbel)) * (gumbel[1] - gumbel[0])

    def row(share: float) -> Array:
        t = PLACES[:, None] + np.sqrt(1 - share) * np.euler_gamma / GUMBEL_SD
        if share < 0.4:
            hazards = np.exp((np.sqrt(share) * normal - t) * GUMBEL_SD / np.sqrt(1 - share))
            below, above = np.exp(-hazards) @ normal_weights, -np.expm1(-hazards) @ normal_weights
        else:
            z = (t - np.sqrt(1 - share) * gumbel / GUMBEL_SD) / np.sqrt(share)
            below, above = ndtr(z) @ gumbel_weights, ndtr(-z) @ gumbel_weights
        return np.log(np.where(below < 0.5, -np.log(below), -np.log1p(-np.minimum(above, 0.6))))

    return np.array([row(share) for share in SHARES])


def log_average(logits: Array, variance: Array) -> Array:
    """(rows, classes), from logits and their variances of that shape."""
    parts = cubature.tiles(np.arange(len(logits)), logits.shape[1] * len(EDGES))
    return np.concatenate([_of(logits[at], variance[at]) for at in parts])


def _of(logits: Array, variance: Array) -> Array:
    total = variance + GUMBEL_SD**2
    sd = np.sqrt(total)
    low, high = ((logits + edge * sd).max(axis=1, keepdims=True) for edge in EDGES[[0, -1]])
    edges = low + (high - low) * np.linspace(0, 1, len(EDGES))
    logs = _interpolated(variance / total, (edges[:, None] - logits[..., None]) / sd[..., None])
    first = logs[..., :1].copy()
    hazards = np.exp(logs - first)  # relative to each class's first, so that a far class's do not underflow
    totals = (np.exp(first).mT @ hazards)[:, 0]
    rates = np.diff(np.exp(-totals), append=1) / np.maximum(-np.diff(totals, append=0), 1e-300)
    logs = (first + np.log(hazards @ np.diff(rates, prepend=0)[..., None]))[..., 0]  # Σ rate · fall, by parts
    return logs - np.log(np.exp(logs).sum(axis=1, keepdims=True))


def _interpolated(shares: Array, places: Array) -> Array:
    """Linearly in both, and so on beyond the last place."""
    table = log_hazards()
    slopes = np.diff(table, append=0)
    row, up = _cell(shares[..., None], SHARES)
    column, along = _cell(places, PLACES)
    column += len(PLACES) * row
    below = table.take(column) + along * slopes.take(column)
    column += len(PLACES)
    return below + up * (table.take(column) + along * slopes.take(column) - below)


def _cell(values: Array, grid: Array) -> tuple[Array, Array]:
    position = (values - grid[0]) / (grid[1] - grid[0])
    cell = np.minimum(position, len(grid) - 2).astype(np.intp)
    return cell, position - cell
