"""E σ(s) for a Gaussian score s, to about 1e-7 at any variance, and to a relative 1e-6 in the tails."""

import math

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array

# σ(x) ≈ Σ weight · Φ(x / √variance), a least-squares fit whose every term has a Gaussian integral in closed form.
PROBIT_WEIGHTS = (
    0.02382221434,
    0.185602719274,
    0.355665281741,
    0.293919450417,
    0.11997884527,
    0.020232198558,
    0.0007792904,
)
PROBIT_VARIANCES = (0.7134522402, 1.2944355216, 2.2823575906, 3.9677612622, 6.7617270209, 11.2989921147, 18.9866558543)
SERIES_LIMIT = 0.02  # the variance below which three terms of Taylor's series are as good


@kernel
def _lesser(mean: float, variance: float) -> tuple[float, float]:
    """(a, b) such that the probability of the less likely class is b·eᵃ, free of underflow."""
    m, v = -abs(mean), variance
    if v < SERIES_LIMIT:
        odds = math.exp(m)
        q = 1 / (1 + odds)
        p = odds * q
        return m, q * (1 + q * (q - p) * v * (0.5 + v / 8 * (1 - 12 * p * q)))
    exponent = 0.0
    if m < -v / 2:  # σ(s) = eˢ σ(−s) moves the integral from the tail to where the mixture is accurate
        exponent, m = m + v / 2, -m - v
    total, deep = 0.0, m < 0 and m * m > 900 * v + 9000
    peak = -m * m / (v + PROBIT_VARIANCES[-1]) / 2 if deep else 0.0
    for k in range(len(PROBIT_WEIGHTS)):
        z = m / math.sqrt(v + PROBIT_VARIANCES[k])
        if deep:  # Φ by its asymptotic series
            share = math.exp(-z * z / 2 - peak) * (1 - (1 - 3 / (z * z)) / (z * z)) / (-z * math.sqrt(2 * math.pi))
        else:
            share = math.erfc(-z / math.sqrt(2)) / 2
        total += PROBIT_WEIGHTS[k] * share
    return exponent + peak, total


@kernel
def average(mean: Array, variance: Array, logs: bool) -> Array:
    """Both classes' probabilities, or their logs: (rows, 2)."""
    out = np.empty((len(mean), 2))
    for i in range(len(mean)):
        exponent, factor = _lesser(mean[i], variance[i])
        p, lesser = factor * math.exp(exponent), int(mean[i] < 0)
        out[i, lesser] = exponent + math.log(factor) if logs else p
        out[i, 1 - lesser] = math.log1p(-p) if logs else 1 - p
    return out


@kernel
def of_few_rows(centre: Array, coef: Array, columns: Array, lower: Array, upper: Array, numbers: Array) -> Array:
    """From raw numbers to probabilities in one call; no rows if a cell is missing, or not within the bounds.

    `columns` is the transposed Cholesky factor of the covariance, and the constant is the last feature.
    """
    rows, width = numbers.shape
    mean, variance, features = np.zeros(rows), np.zeros(rows), np.ones(width + 1)
    for i in range(rows):
        for j in range(width):
            if not lower[j] <= numbers[i, j] <= upper[j]:
                return np.empty((0, 2))
            features[j] = numbers[i, j] - centre[j]
        for j in range(width + 1):
            mean[i] += coef[j] * features[j]
            total = 0.0
            for k in range(np.uintp(j), np.uintp(width + 1)):
                total += columns[j, k] * features[k]
            variance[i] += total * total
        if not math.isfinite(mean[i]):
            return np.empty((0, 2))
    return average(mean, variance, np.bool_(False))
