"""The Kalman recursion, of which RLS is the case with forgetting in place of drift.

`cov` is the weights' covariance in units of the noise variance.
"""

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import SLOW, TINY, aligned, at, copy, dot, power

FLAT = 1 / TINY  # the variance of a weight whose input has been zero throughout
_START = 1e-2  # the precision that steadies a weight at first, as a share of its first sample's
_CONDITION = 1e10  # the most that a weight's variance may exceed what its input alone would give
LEVELS = 4
_GROWTH, _AGE, _NOISE, _DESIRED = range(LEVELS)


@kernel
def kalman(
    line: Array, stride: int, d: Array, output: Array, error: Array, adapt: bool,
    weights: Array, covariance: Array, inputs: Array, start: Array, levels: Array,
    forgetting: float, drift: float, spread: Array,
) -> None:  # fmt: skip
    """g = P conj(x), α = 1 + x·g, w ← w + g e / α, P ← (P − g gᴴ / α) / forgetting + drift I.

    `spread`, unless empty, receives α: the predictive variance over the noise variance.
    """
    taps = len(weights)
    cov = aligned(taps * taps, weights).reshape(taps, taps)
    copy(covariance.reshape(-1), cov.reshape(-1))
    gain, root = aligned(taps, weights), aligned(taps, weights)
    root.fill(0)
    inflation, added = 1.0, 0.0
    for n in range(len(d) + 1):  # each pass applies the previous sample's update, so one more ends the block
        now = min(n + 1, len(d)) * stride
        alpha = _update_then_project(cov, root, inflation, added, line, now, gain)
        if n == len(d):
            break
        output[n] = dot(weights, line, now)
        error[n] = d[n] - output[n]
        if len(spread):
            spread[n] = alpha if alpha < 1e-50 * FLAT else np.inf
        added = drift
        if not adapt:
            continue
        _track_inputs(inputs, line, now, min(forgetting, 0.999))
        if levels[_GROWTH] > 3 or not alpha < 1e6:
            _maintain(cov, weights, inputs, start, levels, forgetting, drift, root)
            alpha = _update_then_project(cov, root, 1.0, 0.0, line, now, gain)
        e = d[n] - dot(weights, line, now)
        scale = 1 / np.sqrt(alpha)
        for k in range(taps):
            root[k] = gain[k] * scale
            weights[k] += root[k] * (e * scale)
            start[k] *= forgetting
        inflation = 1 / forgetting
        levels[_GROWTH] = levels[_GROWTH] * inflation + 1 / (8 * taps + 32)
        levels[_AGE] += alpha > 1
        levels[_NOISE] += (power(e * scale) + TINY - levels[_NOISE]) / 32
        levels[_DESIRED] = SLOW * levels[_DESIRED] + power(d[n]) + TINY
    copy(cov.reshape(-1), covariance.reshape(-1))


@kernel
def _update_then_project(
    cov: Array, root: Array, inflation: float, drift: float, line: Array, now: int, gain: Array
) -> float:
    """One pass for P ← inflation (P + drift I − root rootᴴ) and gain = P conj(x). Returns α."""
    taps = len(root)
    if drift:
        for i in range(taps):
            cov[i, i] += drift
    for i in range(taps):
        row, total = root[i], root.dtype.type(0)
        for k in range(taps):
            cov[i, k] = (cov[i, k] - row * np.conj(root[k])) * inflation
            total += cov[i, k] * np.conj(at(line, now + k))
        gain[i] = total
    return 1 + abs(dot(gain, line, now).real)


@kernel
def _track_inputs(inputs: Array, line: Array, now: int, keep: float) -> None:
    """Each input's recent and long-run energy."""
    for k in range(inputs.shape[1]):
        energy = power(at(line, now + k)) + TINY
        inputs[0, k] = keep * inputs[0, k] + energy
        inputs[1, k] = SLOW * inputs[1, k] + energy


@kernel(exact=True)
def _maintain(
    cov: Array, weights: Array, inputs: Array, start: Array, levels: Array,
    forgetting: float, drift: float, scratch: Array,
) -> None:  # fmt: skip
    """Keep P Hermitian and bounded, by means that leave a well-posed least-squares problem as it is."""
    taps = len(weights)
    for i in range(taps):  # forgetting inflates any asymmetry that rounding leaves
        for k in range(i + 1):
            cov[i, k] = (cov[i, k] + np.conj(cov[k, i])) / 2
            cov[k, i] = np.conj(cov[i, k])
    levels[_GROWTH] = 0
    forgotten = forgetting ** levels[_AGE] < 1e-3
    for i in range(taps):
        recent, variance = inputs[0, i], cov[i, i].real
        if variance > 1e-10 * FLAT and recent > 1e20 * TINY:  # the first sample that this weight sees
            precision = _START * recent
            start[i] = precision if drift == 0 and weights[i] == 0 else 0
            _observe(cov, weights, i, weights[i], precision, scratch)
        elif levels[_AGE] > 4 * taps and 0 < start[i] * variance < 0.9:  # the data have taken over
            _observe(cov, weights, i, 0 * weights[i], -start[i], scratch)
            start[i] = 0
        ceiling = min(_CONDITION * (1 / recent + drift), 16 * FLAT)
        if forgotten:  # forgetting may not leave the weights less certain than the levels of d and x do
            ceiling = min(ceiling, levels[_DESIRED] / inputs[1, i] / (taps * levels[_NOISE]))
        if cov[i, i].real > ceiling:
            _observe(cov, weights, i, weights[i], 16 / ceiling, scratch)
    scratch.fill(0)


@kernel(exact=True)
def _observe(cov: Array, weights: Array, i: int, value: complex, precision: float, column: Array) -> None:
    """Take in a direct observation of weight i; a negative precision takes one back."""
    variance = cov[i, i].real + 1 / precision
    error = value - weights[i]
    for j in range(len(weights)):
        column[j] = cov[j, i]
    for j in range(len(weights)):
        gain = column[j] / variance
        weights[j] += gain * error
        for k in range(len(weights)):
            cov[j, k] -= gain * np.conj(column[k])
    for j in range(len(weights)):  # the same for row and column i, with no cancellation
        cov[j, i] = column[j] / variance / precision
        cov[i, j] = np.conj(cov[j, i])
