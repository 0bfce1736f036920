"""Partitioned frequency-domain LMS, with the gradient constrained to the filter's taps.

The weights change only between blocks. What the later partitions add to a block depends on earlier
blocks alone, so it is ready in `ahead` when the block starts. The first partition is a plain dot product,
so no output waits for the end of its block. Here the weights are in the order of the impulse response.
"""

import numpy as np

from linbayes.core.hints import no_overlap
from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import (
    TINY,
    aligned,
    at,
    copy,
    dot,
    outgrown,
    power,
    regulariser,
    startled,
)
from linbayes.filters.recursions.transform import backward, forward, get

_SMOOTHING = 0.9  # what each bin's running power keeps per block


@kernel
def partitioned_lms(
    line: Array, d: Array, output: Array, error: Array, adapt: bool,
    weights: Array, spectra: Array, powers: Array, ahead: Array, pending: Array, cursor: Array,
    levels: Array, step: float, twiddles: Array,
) -> None:  # fmt: skip
    """`line` opens with a frame of earlier input. `pending` holds this block's errors and desired values."""
    block, frame = len(ahead), len(line) - len(d)
    head = aligned(min(block, len(weights)), weights)
    scratch = aligned(4 * spectra.shape[1], spectra).reshape(4, -1)
    done = 0
    while done < len(d):
        position = cursor[0] % block
        count = min(block - position, len(d) - done)
        _reverse(weights, head)
        for j in range(count):
            n = done + j
            if adapt and startled(levels, len(weights) * power(at(line, frame + n))):
                _start_over(weights, head, ahead, pending)
            y = at(ahead, position + j) + dot(head, line, frame + n + 1 - len(head))
            e, k = at(d, n) - y, np.uintp(position + j)
            output[np.uintp(n)], error[np.uintp(n)] = y, e
            pending[0, k], pending[1, k] = e * adapt, at(d, n) * adapt
        done += count
        cursor[0] = (position + count) % block
        if cursor[0] == 0:
            cursor[1] = newest = (cursor[1] - 1) % len(spectra)
            _place(line[done : done + frame], 0, scratch[0])
            copy(forward(scratch[0], scratch[1], twiddles), spectra[newest])
            if adapt and _normalised_error(weights, spectra, powers, pending, frame, levels, twiddles, scratch):
                _adapt(weights, spectra, newest, block, step, twiddles, scratch)
            _look_ahead(weights, spectra, newest, ahead, frame, twiddles, scratch)


@kernel
def _reverse(weights: Array, head: Array) -> None:
    for k in range(len(head)):
        head[k] = at(weights, len(head) - 1 - k)


@kernel
def _start_over(weights: Array, head: Array, ahead: Array, pending: Array) -> None:
    weights.fill(0)
    head.fill(0)
    ahead.fill(0)
    pending.fill(0)


@kernel
def _normalised_error(
    weights: Array, spectra: Array, powers: Array, pending: Array, frame: int, levels: Array,
    twiddles: Array, scratch: Array,
) -> bool:  # fmt: skip
    """Leave E / (S + δ) in scratch[2], with S the regressor's energy by bin; False if there is no update."""
    values, spare, gains, energy = scratch[0], scratch[1], scratch[2], scratch[3]
    block, bins = pending.shape[1], len(powers)
    mean = _energy(spectra, block / frame, energy)
    delta = regulariser(levels, mean, _rms(pending[1]), _rms(pending[0]), len(weights), block)
    for k in range(bins):  # follow a rise at once, and a fall slowly
        powers[k] = _SMOOTHING * powers[k] + (1 - _SMOOTHING) * energy[k] + TINY
        energy[k] = max(energy[k], powers[k])
    if outgrown(levels, mean):
        weights.fill(0)
        return False
    if mean <= TINY:
        return False
    _blur(energy, block, frame, twiddles, values, spare)
    _place(pending[0], frame - block, values)
    spectrum = forward(values, spare, twiddles)
    for k in range(bins):
        rate = 1 / (energy[k] + delta)
        gains[k], gains[np.uintp(k + bins)] = rate * spectrum[k], rate * at(spectrum, k + bins)
    return True


@kernel
def _blur(energy: Array, block: int, frame: int, twiddles: Array, values: Array, spare: Array) -> None:
    """Raise each bin to what leaks into it through a window one block long, as the error's spectrum does.

    Without this, a weak bin beside a strong one takes a huge step on its neighbour's error.
    """
    bins = len(energy) // 2
    copy(energy, values)
    lags = backward(values, spare, twiddles)
    for k in range(len(lags)):
        lag = min(k & (frame - 1), -k & (frame - 1))
        values[k] = lags[k] * max(block - lag, 0) * (1 / (block * bins))
    blurred = forward(values, spare, twiddles)
    for k in range(bins):
        energy[k] = max(energy[k], blurred[k])


@kernel
def _adapt(
    weights: Array, spectra: Array, newest: int, block: int, step: float, twiddles: Array, scratch: Array
) -> None:
    """Partition p gains the first `block` values of the inverse transform of scratch[2] conj(X_p)."""
    values, spare, gains = scratch[0], scratch[1], scratch[2]
    bins = len(values) // 2
    for p in range(len(spectra)):
        _correlate(gains, spectra[(newest + p) % len(spectra)], values)
        _add(backward(values, spare, twiddles), 0, step / bins, weights[p * block : (p + 1) * block])


@kernel
def _look_ahead(
    weights: Array, spectra: Array, newest: int, ahead: Array, frame: int, twiddles: Array, scratch: Array
) -> None:
    """The next block's output from every partition but the first."""
    values, spare, total = scratch[0], scratch[1], scratch[2]
    block, bins = len(ahead), len(values) // 2
    total.fill(0)
    for p in range(1, len(spectra)):
        _place(weights[p * block : (p + 1) * block], 0, values)
        _convolve(forward(values, spare, twiddles), spectra[(newest + p - 1) % len(spectra)], total)
    ahead.fill(0)
    _add(backward(total, spare, twiddles), frame - block, 1 / bins, ahead)


@kernel
def _correlate(error: Array, x: Array, target: Array) -> None:
    no_overlap()
    bins = len(x) // 2
    for k in range(bins):
        product = get(error, k) * np.conj(get(x, k))
        target[k], target[np.uintp(k + bins)] = product.real, product.imag


@kernel
def _convolve(w: Array, x: Array, total: Array) -> None:
    no_overlap()
    bins = len(x) // 2
    for k in range(bins):
        product = get(total, k) + get(w, k) * get(x, k)
        total[k], total[np.uintp(k + bins)] = product.real, product.imag


@kernel
def _energy(spectra: Array, scale: float, energy: Array) -> float:
    """Fill in each bin's power, summed over the partitions, and return its mean."""
    bins = len(energy) // 2
    energy.fill(0)
    for p in range(len(spectra)):
        x = spectra[p]
        for k in range(bins):
            energy[k] += scale * power(get(x, k))
    return energy.sum() / bins


@kernel
def _rms(samples: Array) -> float:
    total = 0.0
    for k in range(len(samples)):
        total += power(samples[k])
    return np.sqrt(total / len(samples))


@kernel
def _place(samples: Array, start: int, values: Array) -> None:
    """Make `values` a frame that is zero but for `samples`, from `start` on."""
    values.fill(0)
    for k in range(len(samples)):
        sample = samples[k]
        values[np.uintp(start + k)] = sample.real
        if isinstance(sample, complex):
            values[np.uintp(len(values) // 2 + start + k)] = sample.imag


@kernel
def _add(values: Array, start: int, scale: float, samples: Array) -> None:
    """Add the frame's samples from `start` on."""
    for k in range(len(samples)):
        sample = samples[k]
        if isinstance(sample, complex):
            samples[k] = sample + scale * get(values, start + k)
        else:
            samples[k] = sample + scale * at(values, start + k)
