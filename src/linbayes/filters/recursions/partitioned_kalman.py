"""The automatic step in the frequency domain: a Kalman filter with a variance for each partition and frequency.

Blocks and partitions are as in `partitioned`, and the quick filter of `evidence` is that recursion at a step of 1.
Several inputs may share one error, as two loudspeakers share a microphone. Each has a row of `lines` and of the
weights, and a ring of partitions in `spectra`.
"""

import numpy as np

from linbayes.core.hints import no_overlap
from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import TINY, copy, is_click, outgrown, power, prior_variance, regulariser
from linbayes.filters.recursions.evidence import (
    SIGNIFICANT,
    Trial,
    is_astray,
    move_toward,
    quick_regulariser,
    raised,
    terms,
    weigh,
)
from linbayes.filters.recursions.partitioned import (
    add_frame,
    add_response,
    bin_energies,
    blur,
    convolve,
    correlate,
    hold_peaks,
    place,
    rms,
)
from linbayes.filters.recursions.transform import backward, forward, get, put

Work = tuple[Array, Array, Array]  # two rows of scratch for a transform, and its twiddles
Ring = tuple[Array, int, int, int]  # the inputs' spectra, the place of the newest, the block and the frame
Learner = tuple[Array, Array, Array, Array, Array, Array]  # powers, levels, quick, variances, noise and evidence

ROWS = 7  # of scratch
_FLOOR = 0.03  # of the mean error power, in a trial: the many bins that hold almost nothing must not outvote the rest
_NOISE_KEPT = 0.25  # of each bin's error power, per block: little, so that the step falls as a word begins


@kernel(allocates=False)
def partitioned_kalman(
    lines: Array, d: Array, output: Array, error: Array, adapt: bool,
    weights: Array, spectra: Array, powers: Array, ahead: Array, pending: Array, cursor: Array, levels: Array,
    quick: Array, variances: Array, noise: Array, evidence: Array, peak: Array,
    twiddles: Array, space: Array,
) -> None:  # fmt: skip
    """Each line opens with a frame of earlier input. `pending` holds this block's errors and desired values."""
    block = len(ahead)
    frame = lines.shape[1] - len(d)
    partitions = len(spectra) // len(lines)
    size = spectra.shape[1]
    work = space[0, :size], space[1, :size], twiddles
    done = 0
    while done < len(d):
        position = cursor[0] % block
        count = min(block - position, len(d) - done)
        part = slice(done, done + count)
        now = slice(position, position + count)
        for i in range(len(lines)):
            add_response(weights[i, :block], lines[i], frame + done, ahead[now])
        _emit(ahead[now], d[part], adapt, peak, output[part], error[part], pending[0, now], pending[1, now])
        done += count
        cursor[0] = (position + count) % block
        if cursor[0] == 0:
            cursor[1] = newest = (cursor[1] - 1) % partitions
            for i in range(len(lines)):
                _transform(lines[i, done : done + frame], 0, spectra[i * partitions + newest], work)
            ring = spectra, newest, block, frame
            if adapt:
                _learn(weights, ring, pending, (powers, levels, quick, variances, noise, evidence), work, space)
            _respond(weights, ring, 1, ahead, space[2, :size], work)


@kernel
def _emit(
    predicted: Array, d: Array, adapt: bool, peak: Array, output: Array, error: Array, errors: Array, targets: Array
) -> None:
    """Write the results, and note what the block's update will need. A held sample teaches nothing."""
    loudest = peak[0]
    for n in range(len(d)):
        y = predicted[n]
        targets[n] = d[n] if adapt else y
        errors[n] = targets[n] - y
        loudest = max(loudest, power(d[n]))
        output[n] = 0 if is_click(loudest, errors[n]) else y
        error[n] = d[n] - output[n]
    peak[0] = loudest


@kernel
def _learn(weights: Array, ring: Ring, pending: Array, learner: Learner, work: Work, space: Array) -> None:
    """Try the quick filter on the block that has just ended, then update both filters from it."""
    spectra, _, block, frame = ring
    powers, levels, quick, variances, noise, evidence = learner
    size = spectra.shape[1]
    energy = space[2, :size]
    mean = bin_energies(spectra, block / frame, energy)
    regulariser(levels, mean, rms(pending[1]), rms(pending[0]), weights.size, block)
    if outgrown(levels, mean):
        weights.fill(0)
        quick.fill(0)
        variances.fill(0)
        evidence.fill(0)
        return
    if mean <= TINY:
        return

    errors = space[3, :size]
    tapered = space[4, :size]
    _error_spectra(pending[0], frame, errors, tapered, work)
    quick_errors = space[5, :size]
    quick_tapered = space[6, :size]
    _respond(quick, ring, 0, pending[0], quick_errors, work)
    for n in range(block):
        pending[1, n] -= pending[0, n]
    _error_spectra(pending[1], frame, quick_errors, quick_tapered, work)
    for k in range(len(noise)):
        noise[k] = _NOISE_KEPT * noise[k] + (1 - _NOISE_KEPT) / block * power(get(errors, k)) + TINY

    trial, scatter = _trial(tapered, quick_tapered, energy, noise, block, frame)
    share, variance = weigh(evidence, trial, scatter, prior_variance(levels), SIGNIFICANT)
    if share:
        for i in range(len(weights)):
            move_toward(quick[i], share, weights[i])
        move_toward(quick_errors, share, errors)
        for row in variances:
            for k in range(len(row)):
                row[k] = raised(row[k], share, variance)
    _kalman_step(weights, ring, variances, errors, noise, tapered, work)
    if is_astray(evidence):
        for i in range(len(weights)):
            copy(weights[i], quick[i])
        evidence.fill(0)
    else:
        hold_peaks(powers, energy)
        _quick_step(quick, ring, quick_errors, energy, quick_regulariser(levels), work)


@kernel
def _error_spectra(errors: Array, frame: int, plain: Array, tapered: Array, work: Work) -> None:
    """The spectrum of a block's errors as they are, for a step, and with their ends faded, for a trial.

    Sharp ends leak into every bin. They are also where the quick filter can guess a wanted signal from the last block.
    """
    block = len(errors)
    _transform(errors, frame - block, plain, work)
    for n in range(block):
        time = (n + 0.5) * (1 / block)
        errors[n] *= (4 * time * (1 - time)) ** 2
    _transform(errors, frame - block, tapered, work)


@kernel
def _trial(
    errors: Array, quick_errors: Array, energy: Array, noise: Array, block: int, frame: int
) -> tuple[Trial, float]:
    """A block's sums for `weigh`, and the variance that chance gives its agreement."""
    floor = _FLOOR * noise.sum() / len(noise)
    total = energy.sum()
    scatter = agreement = gap = error = loudness = excitation = 0.0
    for k in range(len(noise)):
        term = terms(
            get(errors, k), get(errors, k) - get(quick_errors, k), block * energy[k], block * (noise[k] + floor)
        )
        agreement += term[0]
        scatter += term[0] ** 2
        gap += term[1]
        error += term[2]
        loudness += (term[1] + term[2]) * energy[k] / total
        excitation += term[3] * energy[k] / total
    # The variance is read where the input is strong: beside a tone, the other bins hold only the wanted signal.
    excitation *= (gap + error) / (loudness + TINY)
    bins = len(noise)  # means, since a real signal has half the bins of a complex one
    alike = 2 * frame / block  # the taper and the padding make this many neighbouring bins vary together
    return (agreement / bins, gap / bins, error / bins, excitation / bins), alike * scatter / (bins * frame / 2)


@kernel
def _kalman_step(
    weights: Array, ring: Ring, variances: Array, errors: Array, noise: Array, precision: Array, work: Work
) -> None:
    """W ← W + P conj(X) E / D and P ← P (1 − P |X|² / D), where D = Σ P |X|² + noise is the variance of E."""
    spectra, _, block, frame = ring
    values, spare, twiddles = work
    scale = block / frame
    precision.fill(0)
    for row in range(len(spectra)):
        x = _input(ring, row, len(weights))
        for k in range(len(noise)):
            precision[k] += scale * variances[row, k] * power(get(x, k))
    blur(block, frame, twiddles, (values, spare, spare, precision))
    for k in range(len(noise)):
        precision[k] = 1 / (precision[k] + noise[k])
    for row in range(len(spectra)):
        _kalman_gain(errors, _input(ring, row, len(weights)), precision, scale, variances[row], values, values)
        _add_to_partition(weights, row, block, work)


@kernel
def _kalman_gain(
    errors: Array, x: Array, precision: Array, scale: float, variance: Array, real: Array, imag: Array
) -> None:
    no_overlap()
    for k in range(len(variance)):
        gain = variance[k] * precision[k]
        put(real, imag, k, get(errors, k) * gain * np.conj(get(x, k)))
        variance[k] *= max(1 - scale * gain * power(get(x, k)), 0.0)


@kernel
def _quick_step(quick: Array, ring: Ring, errors: Array, energy: Array, delta: float, work: Work) -> None:
    spectra, _, block, frame = ring
    values, spare, twiddles = work
    blur(block, frame, twiddles, (values, spare, spare, energy))
    for k in range(len(energy) // 2):
        put(errors, errors, k, get(errors, k) * (1 / (energy[k] + delta)))
    for row in range(len(spectra)):
        correlate(errors, _input(ring, row, len(quick)), values, values)
        _add_to_partition(quick, row, block, work)


@kernel
def _respond(weights: Array, ring: Ring, first: int, output: Array, total: Array, work: Work) -> None:
    """The output of the partitions from `first` on: 0 gives the block just ended, and 1 the next."""
    spectra, _, block, frame = ring
    values, spare, twiddles = work
    partitions = len(spectra) // len(weights)
    total.fill(0)
    for i in range(len(weights)):
        for p in range(first, partitions):
            _transform(weights[i, p * block : (p + 1) * block], 0, values, work)
            convolve(values, _input(ring, i * partitions + p - first, len(weights)), total, total)
    backward(total, spare, twiddles)
    output.fill(0)
    add_frame(total, frame - block, 2 / len(total), output)


@kernel
def _add_to_partition(weights: Array, row: int, block: int, work: Work) -> None:
    """Add the first taps of the response whose spectrum is in work[0]."""
    values, spare, twiddles = work
    i, p = divmod(row, -(-weights.shape[1] // block))
    backward(values, spare, twiddles)
    add_frame(values, 0, 2 / len(values), weights[i, p * block : (p + 1) * block])


@kernel
def _transform(samples: Array, start: int, spectrum: Array, work: Work) -> None:
    _, spare, twiddles = work
    place(samples, start, spectrum)
    forward(spectrum, spare, twiddles)


@kernel(inline=True)
def _input(ring: Ring, row: int, inputs: int) -> Array:
    """The spectrum that a partition meets. Rows count through the partitions of each input in turn."""
    spectra, newest, _, _ = ring
    partitions = len(spectra) // inputs
    return spectra[row - row % partitions + (newest + row) % partitions]
