"""The derivatives of a vector function by finite differences, with steps kept from point to point."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linbayes.core.typing import Array
from linbayes.optimize.probing import USABLE, best_probe, power_of_two, sizes

_FIRST_STEP = 2.0**-24
_FINE = 3e-6
_DRIFT = 30.0  # a step is chosen afresh once its effect has grown or shrunk by this factor
_FAR = 67 / 32  # the second node. With 2, rounded values would often lie on a line by chance

Parameters = Array | list[float]


def norm(vector: Array) -> float:
    return math.sqrt(vector.dot(vector))


class Slopes(NamedTuple):
    """The transposed Jacobian, one row a parameter, with each row's norm and relative error."""

    rows: Array
    norms: Array
    errors: Array | None  # None for forward differences


class _Secants(NamedTuple):
    """What two secants from one point, a step and `_FAR` steps long, say of one parameter."""

    step: float
    row: Array | float  # zero where no slope can be told
    change: float  # the norm of the function's change over one step
    error: float  # their relative disagreement, which bounds the error of a forward difference

    @property
    def slope_error(self) -> float:
        return self.error


class Jacobian:
    """`function` maps a sequence to a new vector, which is not finite outside its domain.

    `epsilon` is the precision of the type that it computes in, as far as that is known.
    """

    def __init__(self, function: Callable[[Parameters], Array], start: Array, epsilon: float) -> None:
        self._function, self._epsilon = function, epsilon
        self._enough = _FINE
        self._steps = [size * _FIRST_STEP for size in sizes(start)]
        self._changes = [math.nan] * len(start)
        self._errors = [math.nan] * len(start)

    def quick(self, x: Array, values: Array) -> Slopes:
        """Forward differences: one evaluation a parameter, while the steps remain suitable."""
        point = list(x)  # quicker than an array to copy and to unpack
        rows = np.empty((len(x), len(values)))
        norms = [self._quick_row(point, values, j, rows[j]) for j in range(len(x))]
        return Slopes(rows, np.array(norms), None)

    def precise(self, x: Array, values: Array) -> Slopes:
        """Second-order differences, over the longer steps that they can afford."""
        point, rounding = list(x), self._epsilon * norm(values)
        rows, errors = np.empty((len(x), len(values))), np.empty(len(x))
        for j in range(len(x)):
            rows[j], errors[j] = self._precise_row(point, values, j, rounding)
        return Slopes(rows, np.sqrt(np.vecdot(rows, rows)), errors)

    def noise(self, x: Array, values: Array) -> float:
        """Measure the norm of the function's rounding error, which may be far above `epsilon`'s.

        That takes the very best steps, which are the ones used from here on.
        """
        self._enough = 1e-14
        size = norm(values)
        found = [self._choose(x, values, j, step) for j, step in enumerate(self._steps)]
        return max((f.error * min(f.change, size) for f in found if f.error < USABLE), default=0.0)

    def _quick_row(self, x: Parameters, values: Array, j: int, row: Array) -> float:
        """Fill in `row`, and return its norm."""
        step, usual = self._steps[j], self._changes[j]
        if self._errors[j] < USABLE:
            rise = self._rise(x, values, j, step)
            if usual / _DRIFT < (change := norm(rise)) < usual * _DRIFT:
                np.multiply(rise, 1 / step, row)
                return change / abs(step)
            step *= power_of_two(usual / change) if 0 < change < math.inf else 1.0
        chosen = self._choose(x, values, j, step)
        row[:] = chosen.row
        return chosen.change / abs(chosen.step)

    def _precise_row(self, x: Parameters, values: Array, j: int, rounding: float) -> tuple[Array | float, float]:
        if self._errors[j] < USABLE and (found := self._widened(x, values, j, rounding)):
            return found
        chosen = self._choose(x, values, j, self._steps[j])
        if chosen.error < USABLE:
            return self._widened(x, values, j, rounding) or (chosen.row, chosen.error)
        return chosen.row, 0.0

    def _widened(self, x: Parameters, values: Array, j: int, rounding: float) -> tuple[Array | float, float] | None:
        """A step w times longer has error noise/w + (error·w)². None if the step has gone stale."""
        error, change = self._errors[j], self._changes[j]
        noise = error if error > self._enough else min(error, max(rounding / change, 1e-3 * error))
        widening = power_of_two(min(max((noise / error**2) ** (1 / 3), 1.0), 4096.0))
        wide = self._secants(x, values, j, self._steps[j] * widening, rounding)
        if not (wide.error < 10 * error * widening and 1 / _DRIFT < wide.change / change / widening < _DRIFT):
            return None
        if widening >= 8 and wide.error < 2 * error:  # a straight line, whose misfit is all rounding
            return wide.row, wide.error
        return wide.row, max(noise / widening, rounding / wide.change) + wide.error**2

    def _choose(self, x: Parameters, values: Array, j: int, step: float) -> _Secants:
        rounding = self._epsilon * norm(values)

        def probe(length: float) -> _Secants:
            ahead = self._secants(x, values, j, length, rounding)
            return self._secants(x, values, j, -length, rounding) if math.isnan(ahead.error) else ahead

        found = best_probe(probe, abs(step), 8.0, self._enough)
        if not found.error < USABLE:  # no slope can be told, so the parameter stays where it is
            found = _Secants(step, 0.0, 0.0, math.inf)
        self._steps[j], _, self._changes[j], self._errors[j] = found
        return found

    def _secants(self, x: Parameters, values: Array, j: int, step: float, rounding: float) -> _Secants:
        origin = float(x[j])
        near, far = (origin + step) - origin, (origin + _FAR * step) - origin
        if not 0 < abs(near) < abs(far):
            return _Secants(step, 0.0, 0.0, math.inf)
        rise, bend = self._rise(x, values, j, near), self._rise(x, values, j, far)
        bend *= near / far
        bend -= rise
        change, misfit = norm(rise), norm(bend)
        if not change + misfit < math.inf:
            return _Secants(step, 0.0, 0.0, math.nan)
        error = max(misfit, rounding, self._epsilon * change) / change if change else math.inf
        rise /= near
        bend /= far - near
        rise -= bend
        return _Secants(step, rise, change, error)

    def _rise(self, x: Parameters, values: Array, j: int, step: float) -> Array:
        moved = x.copy()
        moved[j] += step
        rise = self._function(moved)
        rise -= values
        return rise
