"""Small loops that the recursions share."""

from typing import Any

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array

LARGEST = 1e100  # sums of squares stay finite
TINY = 1e-200  # added to a fading power, which would otherwise end as a slow subnormal number or as zero
SLOW = 1 - 2.0**-18  # what a long-run level keeps per sample: it remembers several seconds of audio
LEVELS = 5
_ERROR, _ENERGY, _DESIRED, _MARK, _BENEFIT = range(LEVELS)


@kernel
def power(value: Any) -> float:
    return (value * np.conj(value)).real


@kernel
def at(line: Array, index: int) -> Any:
    """`line[index]` without the test for a negative index, which would stop a loop from vectorising."""
    return line[np.uintp(index)]


@kernel(inline=True)
def dot(weights: Array, line: Array, start: int) -> Any:
    total = weights.dtype.type(0)
    for k in range(len(weights)):
        total += weights[k] * at(line, start + k)
    return total


@kernel(inline=True)
def correlation(line: Array, first: int, second: int, length: int) -> Any:
    total = line.dtype.type(0)
    for k in range(length):
        total += np.conj(at(line, first + k)) * at(line, second + k)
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
    """δ for a normalised step: the error's recent power over the prior variance of a weight.

    That variance is the long-run ratio of d's power to the regressor's energy, so δ has the units of the
    energy. It is negligible while the input explains d, and stops adaptation when it cannot.
    """
    recent, slow = samples / (samples + 8 + taps / 4), _kept(samples)
    levels[_ERROR] = (1 - recent) * levels[_ERROR] + TINY + recent * power(error)
    levels[_ENERGY] = slow * levels[_ENERGY] + (energy + TINY)
    levels[_DESIRED] = slow * levels[_DESIRED] + (power(d) + TINY)
    return levels[_ERROR] * (0.5 * levels[_ENERGY] / levels[_DESIRED])


@kernel
def learnt_only_noise(levels: Array, energy: float, d: Any, error: Any, samples: int) -> bool:
    """Whether the input has just grown fourfold in energy, after weights that did more harm than good.

    Before the first loud input nothing says that the input is faint, so the weights fit noise with a
    large gain. They must go before the loud input is multiplied by it.
    """
    levels[_MARK] = _kept(samples) * levels[_MARK] + TINY
    levels[_BENEFIT] = _kept(samples) * levels[_BENEFIT] + (power(d) - power(error))
    if energy <= 4 * levels[_MARK]:
        return False
    harmful = levels[_BENEFIT] < 0
    levels[_MARK], levels[_BENEFIT] = energy, 0.0
    return harmful


@kernel
def _kept(samples: int) -> float:
    return 1 / (1 + samples * (1 - SLOW))
