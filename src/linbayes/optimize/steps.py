"""Step rules: how far to go along a direction."""

from linbayes.core.typing import Array
from linbayes.optimize.loop import Local, Objective

_ROUNDING = 1e-14


def halving(objective: Objective, x: Array, here: Local, heading: Array) -> tuple[Array, Local] | str:
    """The whole step, halved until it descends (Armijo's rule, with an allowance for rounding)."""
    slope = here.gradient @ heading
    for halvings in range(60):
        length = 0.5**halvings
        there = objective(moved := x + length * heading)
        if there.value <= here.value + 1e-4 * length * slope + _ROUNDING * abs(here.value):
            return moved, there
    return "no step along the direction lowers the value"
