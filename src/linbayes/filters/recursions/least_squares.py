"""The Kalman recursion, of which RLS is the case with forgetting in place of drift.

`cov` is the weights' covariance in units of the noise variance.
"""

from typing import Any

import numpy as np

from linbayes.core.hints import no_overlap
from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import SLOW, TINY, aligned, at, copy, dot, is_click, power

FLAT = 1 / TINY  # the variance of a weight whose input has been zero throughout
_START = 1e-2  # the precision that steadies a weight at first, as a share of a loud sample's
_CONDITION = 1e10  # the most that a weight's variance may exceed what its input alone would give
LEVELS, INPUTS = 5, 4
_GROWTH, _AGE, _NOISE, _DESIRED, _COUNT = range(LEVELS)
_RECENT, _LONG_RUN, _HELD, LOUDEST = range(INPUTS)  # one row each, with a column for every weight


@kernel
def kalman(
    line: Array, stride: int, d: Array, output: Array, error: Array, adapt: bool,
    weights: Array, covariance: Array, anchor: Array, inputs: Array, levels: Array, peak: Array,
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
        _track_inputs(inputs, line, now, forgetting)
        e = error[n]
        if levels[_GROWTH] > 3 or not alpha < 1e3:
            grown = levels[_AGE] > 4 * taps
            _symmetrise(cov)
            _steady(cov, weights, anchor, inputs, line, now, drift == 0, grown, root)
            steadied = dot(weights, line, now)
            e = d[n] - steadied
            if grown and alpha > 1e6:  # a leap in level: weights that fitted only noise must not be heard
                output[n], error[n] = steadied, e
            _bound(cov, weights, inputs, levels, forgetting, drift, root)
            root.fill(0)
            levels[_GROWTH] = 0
            alpha = _update_then_project(cov, root, 1.0, 0.0, line, now, gain)
        peak[0] = max(peak[0], power(d[n]))
        if levels[_AGE] <= 4 * taps and is_click(peak[0], error[n]):  # the first weights fit mostly noise
            output[n], error[n] = 0, d[n]
        scale = 1 / np.sqrt(alpha)
        for k in range(taps):
            root[k] = gain[k] * scale
            weights[k] += root[k] * (e * scale)
        inflation = 1 / forgetting
        _track_levels(levels, d[n], e * scale, alpha, inflation, taps)
    copy(cov.reshape(-1), covariance.reshape(-1))


@kernel
def _update_then_project(
    cov: Array, root: Array, inflation: float, drift: float, line: Array, now: int, gain: Array
) -> float:
    """One pass for P ← inflation (P + drift I − root rootᴴ) and gain = P conj(x). Returns α."""
    no_overlap()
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
def _track_inputs(inputs: Array, line: Array, now: int, forgetting: float) -> None:
    keep = min(forgetting, 0.999)
    for k in range(inputs.shape[1]):
        energy = power(at(line, now + k)) + TINY
        inputs[_RECENT, k] = keep * inputs[_RECENT, k] + energy
        inputs[_LONG_RUN, k] = SLOW * inputs[_LONG_RUN, k] + energy
        inputs[_HELD, k] *= forgetting * (inputs[_HELD, k] > TINY)


@kernel
def _track_levels(levels: Array, d: Any, residual: Any, alpha: float, inflation: float, taps: int) -> None:
    levels[_GROWTH] = levels[_GROWTH] * inflation + 1 / (taps + 4)
    levels[_AGE] += alpha > 1
    if d != 0 or alpha > 1:  # digital silence says nothing of the noise to come
        levels[_NOISE] += (power(residual) + TINY - levels[_NOISE]) / 32
    levels[_DESIRED] = SLOW * levels[_DESIRED] + power(d) + TINY
    levels[_COUNT] = SLOW * levels[_COUNT] + 1


@kernel
def _symmetrise(cov: Array) -> None:
    """Forgetting inflates any asymmetry that rounding leaves."""
    for i in range(len(cov)):
        for k in range(i + 1):
            cov[i, k] = (cov[i, k] + np.conj(cov[k, i])) / 2
            cov[k, i] = np.conj(cov[i, k])


@kernel(exact=True)
def _steady(
    cov: Array, weights: Array, anchor: Array, inputs: Array, line: Array, now: int,
    static: bool, grown: bool, scratch: Array,
) -> None:  # fmt: skip
    """Hold a weight near its start while the data say little of it, then take that prior back exactly.

    A flat prior would amplify the noise on the first samples by orders of magnitude.
    """
    for i in range(len(weights)):
        energy = power(at(line, now + i))
        if energy > 16 * inputs[LOUDEST, i] + 1e20 * TINY:
            if inputs[LOUDEST, i] == 0:
                anchor[i] = weights[i]
            inputs[LOUDEST, i], precision = energy, _START * energy
            if precision * cov[i, i].real > 1:
                _observe(cov, weights, i, anchor[i], precision, scratch)
                inputs[_HELD, i] += precision if static else 0  # drift wears a prior away by itself
        if grown and 0 < inputs[_HELD, i] * cov[i, i].real < 0.05:
            _observe(cov, weights, i, anchor[i], -inputs[_HELD, i], scratch)
            inputs[_HELD, i] = 0


@kernel(exact=True)
def _bound(
    cov: Array, weights: Array, inputs: Array, levels: Array, forgetting: float, drift: float, scratch: Array
) -> None:
    """Stop the variance from winding up in directions that the input leaves unexcited.

    An observation of a weight at its present value lowers the variance and moves no weight.
    """
    forgotten = forgetting ** levels[_AGE] < 1e-3
    for i in range(len(weights)):
        ceiling = min(_CONDITION * (1 / inputs[_RECENT, i] + drift), FLAT)
        if forgotten:  # one sample's worth, or else what keeps the output's variance below d's
            samples = max(levels[_COUNT], levels[_DESIRED] / (len(weights) * levels[_NOISE] + TINY))
            ceiling = min(ceiling, samples / inputs[_LONG_RUN, i])
        if cov[i, i].real > ceiling:
            _observe(cov, weights, i, weights[i], 4 / ceiling, scratch)


@kernel(exact=True)
def _observe(cov: Array, weights: Array, i: int, value: Any, precision: float, column: Array) -> None:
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
