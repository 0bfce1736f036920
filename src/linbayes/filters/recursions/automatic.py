"""The automatic step of NLMS and affine projection: a Kalman filter with one variance for all the weights.

The quick filter of `evidence` is an affine projection that runs on one sample in eight, called a probe. It has two
rows of weights: those that it adapts, and a copy that is held for a trial. Weights that adapt at every sample can
predict a coloured wanted signal from its own recent past, and so would seem to explain it. Held weights cannot.
"""

from typing import Any

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import TINY, copy, outgrown, power, prior_variance, regulariser
from linbayes.filters.recursions.evidence import (
    AGREEMENT,
    SIGNIFICANT,
    SUMS,
    is_astray,
    move_toward,
    quick_regulariser,
    raised,
    terms,
    weigh,
)

TRACKED = SUMS + 11  # the present trial's sums, then these:
PEAK, DELTA, _VARIANCE, _NOISE, _PROBES, _WAIT, _LOUDEST = range(SUMS, SUMS + 7)
_ELAPSED, _STEPS, _DESIRED, _ERROR = range(SUMS + 7, TRACKED)  # totals over the trial's samples

_SPACING = 8  # samples from one probe to the next
_FEWEST_PROBES = 8  # in a trial
# An input that has so far explained nothing gives chance very many tries, so it must pass a harder test.
_DOUBTFUL_PROBES = 24  # a vowel at the pitch of a hum must not fill many trials
_DOUBTFUL_SIGNIFICANT = 4.5
_NOISE_KEPT = 1 - 1 / 32  # of the error's power, per sample
_NOVELTY = 1 / 4  # the share of a regressor taken to be new: successive ones are alike, unless the input is white


@kernel(inline=True)
def novel_energy(energy: float, previous_energy: float, overlap: Any) -> float:
    """The energy of the part of a regressor that the previous one does not predict.

    A coloured input's strong directions are learnt first, so the error that remains follows this and not ‖x‖².
    """
    return max(energy - (overlap / (previous_energy + TINY) * np.conj(overlap)).real, 1e-3 * energy)


@kernel(inline=True)
def kalman_step(tracked: Array, novel: float, d: Any, error: Any, reuse: float) -> float:
    """Take in a sample, and return the step: the share of the error's power that the weights' variance accounts for.

    A recursion that makes `reuse` times as much of each sample takes steps that much smaller.
    """
    tracked[_NOISE] = _NOISE_KEPT * tracked[_NOISE] + TINY + (1 - _NOISE_KEPT) * power(error)
    step = min(tracked[_VARIANCE] * novel / tracked[_NOISE], 1.0)
    tracked[PEAK] = max(tracked[PEAK], power(d))
    tracked[_WAIT] -= 1
    tracked[_ELAPSED] += 1
    tracked[_STEPS] += step * reuse
    tracked[_DESIRED] += power(d)
    tracked[_ERROR] += power(error)
    return step / reuse


@kernel(inline=True)
def is_probe(tracked: Array) -> bool:
    return tracked[_WAIT] <= 0


@kernel(inline=True)
def add_probe(tracked: Array, error: Any, gap: Any, novel: float, taps: int) -> bool:
    """Add a probe to the trial, and return whether the trial is complete."""
    term = terms(error, gap, novel, tracked[_NOISE])
    for k in range(SUMS):
        tracked[k] += term[k]
    tracked[_PROBES] += 1
    tracked[_WAIT] = spacing = 1 if _is_opening(tracked, taps) else _SPACING
    probes = _DOUBTFUL_PROBES if _is_doubtful(tracked, taps) else _FEWEST_PROBES
    shortest = max(min(2 * taps, _FEWEST_PROBES * _SPACING), taps / 4)  # or held weights would be as good as live ones
    return tracked[_ELAPSED] >= max(probes * spacing, shortest)


@kernel(inline=True)
def _is_doubtful(tracked: Array, taps: int) -> bool:
    return tracked[_VARIANCE] == 0 and not _is_opening(tracked, taps)


@kernel(inline=True)
def _is_opening(tracked: Array, taps: int) -> bool:
    """At first the main filter waits on the quick one, so every sample is a probe and trials are short."""
    return tracked[_PROBES] < 256 + 4 * taps


@kernel(allocates=False)
def end_trial(
    weights: Array, quick: Array, tracked: Array, evidence: Array, levels: Array, energy: float, novel: float
) -> bool:
    """Act on the trial and start the next. Returns whether `weights` changed."""
    taps = len(weights)
    samples = tracked[_ELAPSED]
    regulariser(levels, energy, np.sqrt(tracked[_DESIRED] / samples), np.sqrt(tracked[_ERROR] / samples), taps, samples)
    tracked[DELTA] = quick_regulariser(levels)
    tracked[_VARIANCE] /= 1 + _NOVELTY * tracked[_STEPS] / taps  # precisions add
    scatter = tracked[AGREEMENT] ** 2  # successive samples are alike, so only whole trials vary independently
    significance = _DOUBTFUL_SIGNIFICANT if _is_doubtful(tracked, taps) else SIGNIFICANT
    share, variance = weigh(evidence, tracked, scatter, prior_variance(levels) * energy / novel, significance)
    if share:
        move_toward(quick[1], share, weights)
        tracked[_VARIANCE] = raised(tracked[_VARIANCE], share, variance)
    if energy > 16 * tracked[_LOUDEST]:  # the input has only now begun in earnest
        tracked[_LOUDEST] = energy
        tracked[_PROBES] = 0
    restart = outgrown(levels, energy)
    if restart:
        weights.fill(0)
        tracked[_VARIANCE] = 0
    if restart or is_astray(evidence):
        copy(weights, quick[0])
        evidence.fill(0)
    copy(quick[0], quick[1])
    tracked[:SUMS].fill(0)
    tracked[_ELAPSED:].fill(0)
    return restart or share > 0
