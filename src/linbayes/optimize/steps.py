"""Step rules: how far to go along a direction."""

import math

import numpy as np

from linbayes.core.typing import Array
from linbayes.optimize.loop import Local, Objective

STALLED = "no step along the direction lowers the value"
UNBOUNDED = "the value falls without bound"
ROUNDED = "what is left to gain is lost in rounding"
_ROUNDING = 1e-14


def halving(objective: Objective, x: Array, here: Local, heading: Array) -> tuple[Array, Local] | str:
    """The whole step, halved until it descends (Armijo's rule, with an allowance for rounding)."""
    slope = here.gradient @ heading
    for halvings in range(60):
        length = 0.5**halvings
        there = objective(moved := x + length * heading)
        if there.value <= here.value + 1e-4 * length * slope + _ROUNDING * abs(here.value):
            return moved, there
    return STALLED


def line_search(objective: Objective, x: Array, here: Local, heading: Array) -> tuple[Array, Local] | str:
    """Halving for a heading of any length, or doubling if the value falls faster than a parabola's would."""
    if not np.isfinite(heading).all():
        return "the derivatives are not finite"
    while isinstance(found := halving(objective, x, here, heading), str):
        heading = heading * 0.5**60
        if np.array_equal(x + heading, x):
            return STALLED
    moved, there = found
    if not there.value < here.value:
        return STALLED
    if here.value - there.value > -0.55 * (here.gradient @ (moved - x)):
        while (beyond := objective(further := 2 * moved - x)).value < there.value:
            moved, there = further, beyond
    escaped = there.value == -math.inf or np.abs(moved).max() > 1e300
    return UNBOUNDED if escaped else (moved, there)


class FixedRate:
    """The same multiple of every heading, until that plainly diverges."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._rises = 0

    def __call__(self, objective: Objective, x: Array, here: Local, heading: Array) -> tuple[Array, Local] | str:
        there = objective(moved := x + self._rate * heading)
        if np.array_equal(moved, x):
            return STALLED
        self._rises = self._rises + 1 if there.value > here.value else 0
        if self._rises > 20 or not math.isfinite(there.value):
            return f"it diverges at a step of {self._rate:g}; use a smaller one, or step=None for a line search"
        return moved, there
