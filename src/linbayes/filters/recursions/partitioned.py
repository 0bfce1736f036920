"""Partitioned frequency-domain LMS, with the gradient constrained to the filter's taps.

The weights change only between blocks. What the later partitions add to a block depends on earlier
blocks alone, so it is ready in `ahead` when the block starts. The first partition is applied directly,
so no output waits for the end of its block. Here the weights are in the order of the impulse response.
"""

import numpy as np

from linbayes.core.hints import no_overlap
from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import TINY, at, copy, outgrown, power, regulariser, startled
from linbayes.filters.recursions.transform import backward, forward, get, put

Scratch = tuple[Array, Array, Array, Array]

_SMOOTHING = 0.9  # what each bin's running power keeps per block


@kernel(allocates=False)
def partitioned_lms(
    line: Array, d: Array, output: Array, error: Array, adapt: bool,
    weights: Array, spectra: Array, powers: Array, ahead: Array, pending: Array, cursor: Array,
    levels: Array, step: float, twiddles: Array, space: Array,
) -> None:  # fmt: skip
    """`line` opens with a frame of earlier input. `pending` holds this block's errors and desired values."""
    block, frame = len(ahead), len(line) - len(d)
    size = spectra.shape[1]
    scratch = space[0, :size], space[1, :size], space[2, :size], space[3, :size]
    done = 0
    while done < len(d):
        position = cursor[0] % block
        count = min(block - position, len(d) - done)
        add_response(weights[:block], line, frame + done, ahead[position : position + count])
        for j in range(count):
            n, k = np.uintp(done + j), np.uintp(position + j)
            if adapt and startled(levels, len(weights) * power(at(line, frame + done + j))):
                weights.fill(0)
                ahead.fill(0)
                pending.fill(0)
            output[n], error[n] = ahead[k], d[n] - ahead[k]
            pending[0, k], pending[1, k] = error[n] * adapt, d[n] * adapt
        done += count
        cursor[0] = (position + count) % block
        if cursor[0] == 0:
            cursor[1] = newest = (cursor[1] - 1) % len(spectra)
            place(line[done : done + frame], 0, scratch[0])
            forward(scratch[0], scratch[1], twiddles)
            copy(scratch[0], spectra[newest])
            update = adapt and _normalised_error(weights, spectra, powers, pending, frame, levels, twiddles, scratch)
            _next_block(weights, spectra, newest, ahead, frame, step * update, twiddles, scratch)


@kernel(exact=True)
def add_response(weights: Array, line: Array, now: int, output: Array) -> None:
    """output[j] += Σ weights[k] line[now + j − k], eight taps a pass, in an order that no split can change."""
    no_overlap()
    rest = len(weights) // 8 * 8
    for first in range(0, rest, 8):
        for j in range(len(output)):
            total = output[j]
            for k in range(8):
                total += at(weights, first + k) * at(line, now + j - first - k)
            output[j] = total
    for k in range(rest, len(weights)):
        for j in range(len(output)):
            output[j] += weights[k] * at(line, now + j - k)


@kernel
def _normalised_error(
    weights: Array, spectra: Array, powers: Array, pending: Array, frame: int, levels: Array,
    twiddles: Array, scratch: Scratch,
) -> bool:  # fmt: skip
    """Leave E / (S + δ) in scratch[2], with S the regressor's energy by bin; False if there is no update."""
    values, spare, gains, energy = scratch
    block, bins = pending.shape[1], len(powers)
    mean = bin_energies(spectra, block / frame, energy)
    delta = regulariser(levels, mean, rms(pending[1]), rms(pending[0]), len(weights), block)
    hold_peaks(powers, energy)
    if outgrown(levels, mean):
        weights.fill(0)
        return False
    if mean <= TINY:
        return False
    blur(block, frame, twiddles, scratch)
    place(pending[0], frame - block, values)
    forward(values, spare, twiddles)
    for k in range(bins):
        put(gains, gains, k, get(values, k) * (1 / (energy[k] + delta)))
    return True


@kernel
def hold_peaks(powers: Array, energy: Array) -> None:
    """Make each bin's energy follow a rise at once, and a fall slowly."""
    for k in range(len(powers)):
        powers[k] = _SMOOTHING * powers[k] + (1 - _SMOOTHING) * energy[k] + TINY
        energy[k] = max(energy[k], powers[k])


@kernel
def blur(block: int, frame: int, twiddles: Array, scratch: Scratch) -> None:
    """Raise each bin's energy to what leaks into it through a window one block long, as the error's does.

    Without this, a weak bin beside a strong one takes a huge step on its neighbour's error.
    """
    lags, spare, _, energy = scratch
    bins = len(energy) // 2
    copy(energy, lags)
    backward(lags, spare, twiddles)
    for k in range(len(lags)):
        lag = min(k & (frame - 1), -k & (frame - 1))
        lags[k] *= max(block - lag, 0) * (1 / (block * bins))
    forward(lags, spare, twiddles)
    for k in range(bins):
        energy[k] = max(energy[k], lags[k])


@kernel
def _next_block(
    weights: Array, spectra: Array, newest: int, ahead: Array, frame: int, step: float,
    twiddles: Array, scratch: Scratch,
) -> None:  # fmt: skip
    """Adapt each partition and, while it is in cache, add its share of the next block's output to `ahead`.

    Partition p gains the first `block` values of the inverse transform of scratch[2] conj(X_p).
    """
    values, spare, gains, total = scratch
    block, bins = len(ahead), len(values) // 2
    total.fill(0)
    for p in range(len(spectra)):
        partition = weights[p * block : (p + 1) * block]
        if step:
            correlate(gains, spectra[(newest + p) % len(spectra)], values, values)
            backward(values, spare, twiddles)
            add_frame(values, 0, step / bins, partition)
        if p:
            place(partition, 0, values)
            forward(values, spare, twiddles)
            convolve(values, spectra[(newest + p - 1) % len(spectra)], total, total)
    ahead.fill(0)
    backward(total, spare, twiddles)
    add_frame(total, frame - block, 1 / bins, ahead)


@kernel
def correlate(error: Array, x: Array, real: Array, imag: Array) -> None:
    no_overlap()
    for k in range(len(x) // 2):
        put(real, imag, k, get(error, k) * np.conj(get(x, k)))


@kernel
def convolve(w: Array, x: Array, real: Array, imag: Array) -> None:
    no_overlap()
    for k in range(len(x) // 2):
        put(real, imag, k, complex(real[k], at(imag, k + len(imag) // 2)) + get(w, k) * get(x, k))


@kernel
def bin_energies(spectra: Array, scale: float, energy: Array) -> float:
    """Fill in each bin's power, summed over the partitions, and return its mean."""
    bins = len(energy) // 2
    energy.fill(0)
    for p in range(len(spectra)):
        x = spectra[p]
        for k in range(bins):
            energy[k] += scale * power(get(x, k))
    return energy.sum() / bins


@kernel
def rms(samples: Array) -> float:
    total = 0.0
    for k in range(len(samples)):
        total += power(samples[k])
    return np.sqrt(total / len(samples))


@kernel
def place(samples: Array, start: int, values: Array) -> None:
    """Make `values` a frame that is zero but for `samples`, from `start` on."""
    values.fill(0)
    for k in range(len(samples)):
        sample = samples[k]
        values[np.uintp(start + k)] = sample.real
        if isinstance(sample, complex):
            values[np.uintp(len(values) // 2 + start + k)] = sample.imag


@kernel
def add_frame(values: Array, start: int, scale: float, samples: Array) -> None:
    """Add the frame's samples from `start` on."""
    for k in range(len(samples)):
        sample = samples[k]
        if isinstance(sample, complex):
            samples[k] = sample + scale * get(values, start + k)
        else:
            samples[k] = sample + scale * at(values, start + k)
