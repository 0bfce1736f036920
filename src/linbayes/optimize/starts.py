"""Starts from which a descent may succeed where it fails from the user's."""

import math
from collections.abc import Callable

import numpy as np

from linbayes.core.typing import Array
from linbayes.optimize.jacobian import norm
from linbayes.optimize.sum_of_squares import Point


def amplitudes(function: Callable[[Array], Array], start: Array) -> Array:
    """The parameters that add more or less of one fixed shape: a height, its logarithm, or a baseline."""
    curve = function(start)

    def direction(step: Array) -> Array:
        change = function(start + step) - curve
        return change / norm(change)

    steps = np.diag(np.where(start == 0, 1.0, start))
    return np.array([norm(direction(step) - direction(step / 2)) < 1e-3 for step in steps])


def other_starts(start: Array, failed: Point) -> list[tuple[Array, float]]:
    """Each with the share of the failure's sum of squares that it must get below.

    One is a little to the side. The other has zero, which suits any units, for parameters that had no
    effect. That is far from the user's guess, so it must do much better: it may find a peak in the noise.
    """
    nudge = np.sin(1 + 2.4 * np.arange(len(start))) / 8
    idle = np.abs(start) * failed.linear.slopes.norms < 1e-9 * math.sqrt(failed.value)
    aside = np.where(start == 0, 0.5 + nudge, start * (1 + nudge))
    return [(aside, 1.0), (np.where(idle, 0.0, start * (1 - nudge)), 0.5)]
