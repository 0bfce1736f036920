"""Choosing the step of a finite difference by trial, so that it suits the parameter's units and origin
and the precision of the function. Only real arguments are ever passed."""

import math
from collections.abc import Callable
from typing import Protocol, TypeVar

from linbayes.core.typing import Array

EPSILON = 2.0**-52
USABLE = 0.02  # a relative error below this shows a smooth function; above it, noise or far too long a step

# What a function may raise outside its domain. Away from the start, that only means "not here".
OUTSIDE_DOMAIN = (ArithmeticError, ValueError)


class Probe(Protocol):
    @property
    def error(self) -> float:
        """Relative; infinite where the function did not change, NaN where it was not finite."""

    @property
    def slope_error(self) -> float:
        """In any unit that all steps share. It ranks the usable ones."""


Found = TypeVar("Found", bound=Probe)


def power_of_two(size: float) -> float:
    """Such a step is added without rounding, even by a function that casts its parameters to float32."""
    return math.ldexp(0.5, math.frexp(size)[1])


def sizes(start: Array) -> list[float]:
    """A first guess at each parameter's scale."""
    return [power_of_two(size if size > 1e-250 else 1.0) for size in abs(start).tolist()]


def best_probe(probe: Callable[[float], Found], step: float, ratio: float, enough: float) -> Found:
    """Walk a ladder of steps, down and then up, to where rounding and truncation together are least."""
    first = best = probe(step)
    for factor in (1 / ratio, ratio):
        trial, rung, misses = first, step, 0
        # Rounding makes the estimated errors jump about, so one miss does not end the walk.
        while misses < 2 and not best.error <= enough and _may_improve(trial, factor) and _in_range(rung, step):
            rung *= factor if trial.error < math.inf else factor**2
            trial = probe(rung)
            if _is_better(trial, best):
                best, misses = trial, 0
            elif best.error < USABLE:
                misses += 1
    return best


def _in_range(rung: float, first: float) -> bool:
    return 1e-40 < rung / first < 1e40 and 1e-280 < rung < 1e280


def _is_better(trial: Probe, best: Probe) -> bool:
    if best.error < USABLE:
        return trial.error < min(3 * best.error, USABLE) and trial.slope_error < best.slope_error
    return trial.error < best.error or math.isnan(best.error)


def _may_improve(trial: Probe, factor: float) -> bool:
    """A shorter step cannot cure a function that did not change, nor a longer one an overflow."""
    return trial.error != math.inf if factor < 1 else not math.isnan(trial.error)
