"""Small loops that the recursions share."""

from typing import Any

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array

LARGEST = 1e100  # sums of squares stay finite
TINY = 1e-200  # added to a fading power, which would otherwise end as a slow subnormal number or as zero
SLOW = 1 - 2.0**-18  # what a long-run level keeps per sample: it remembers several seconds of audio
LEVELS = 6
_ERROR, _FLOOR, _ENERGY, _DESIRED, _MARK, _BENEFIT = range(LEVELS)


@kernel
def power(value: Any) -> float:
    return (value * np.conj(value)).real


@kernel
def at(line: Array, index: int) -> Any:
    """`line[index]` without the test for a negative index, which would stop a loop from vectorising."""
    return line[np.uintp(index)]


@kernel
def dot(weights: Array, line: Array, start: int) -> Any:
    total = weights.dtype.type(0)
    for k in range(len(weights)):
        total += weights[k] * at(line, start + k)
    return total


@kernel
def copy(source: Array, target: Array) -> None:
    """Slice assignment, without its broadcasting, which is slow both to compile and to run."""
    for k in range(len(source)):
        target[k] = source[k]


@kernel
def aligned(size: int, like: Array) -> Array:
    """Scratch that starts on a cache line, so that no vector store straddles two."""
    space = np.empty(size + 8, like.dtype)
    start = -np.intp(space.ctypes.data) % 64 // like.itemsize
    return space[start : start + size]


@kernel
def in_range(line: Array, error: Array, weights: Array) -> bool:
    """Whether every value is finite and at most `LARGEST`."""
    faults = 0
    for values in (line, error, weights):
        for k in range(len(values)):
            faults += not power(values[k]) <= LARGEST**2
    return faults == 0


@kernel
def regulariser(levels: Array, energy: float, d: Any, error: Any, taps: int, samples: int) -> float:
    """δ for a normalised step: a noise variance over the variance of a weight, so it has the energy's units.

    The first term stops adaptation while the input cannot explain the error. The second acts once the
    error has settled on its floor, and keeps what was learnt in loud passages from being traded for the
    noise in quiet ones. Neither slows a steady input by more than a fifth.
    """
    recent, slow = samples / (samples + 8 + taps / 4), 1 / (1 + samples * (1 - SLOW))
    levels[_FLOOR] = min(levels[_ERROR], levels[_FLOOR] + 8 * (1 - slow) * levels[_ERROR])
    settled = levels[_FLOOR] / (levels[_ERROR] + TINY)
    levels[_ERROR] = (1 - recent) * levels[_ERROR] + TINY + recent * power(error)
    levels[_ENERGY] = slow * levels[_ENERGY] + (energy + TINY)
    levels[_DESIRED] = slow * levels[_DESIRED] + (power(d) + TINY)
    levels[_BENEFIT] = slow * levels[_BENEFIT] + (power(d) - power(error))
    levels[_MARK] = slow * levels[_MARK] + TINY
    precision = levels[_ENERGY] / levels[_DESIRED]  # of a weight, before any data
    guard = min(2000 * levels[_FLOOR] * precision, 0.1 * levels[_MARK])
    if guard < 1e-5 * levels[_MARK]:  # no noise to speak of, or both signals were turned far down
        guard = 0.0
    return levels[_ERROR] * (0.25 * precision) + settled * guard


@kernel
def error_power(levels: Array) -> float:
    return levels[_ERROR]


@kernel
def prior_variance(levels: Array) -> float:
    """The variance at which random weights would give an output as loud as d, over the long run."""
    return levels[_DESIRED] / levels[_ENERGY]


@kernel
def outgrown(levels: Array, energy: float) -> bool:
    """Whether the input's energy has grown fourfold, after weights that did more harm than good.

    Before the first loud input nothing says that the input is faint, so the weights fit noise with a
    large gain. They must go before the loud input is multiplied by it.
    """
    if energy <= 4 * levels[_MARK]:
        return False
    levels[_MARK] = energy
    return _harmful(levels)


@kernel
def startled(levels: Array, energy: float) -> bool:
    """The same for a leap so great that the weights must go before this very sample's output."""
    return energy > 1000 * levels[_MARK] and _harmful(levels)


@kernel
def _harmful(levels: Array) -> bool:
    harmful = levels[_BENEFIT] < 0
    levels[_BENEFIT] = max(levels[_BENEFIT], 0.0)
    return harmful


@kernel(inline=True)
def is_click(peak: float, error: Any) -> bool:
    """Whether the error is far louder than `peak`, the largest power of d so far: by 4.8 dB."""
    return power(error) > 3 * peak
