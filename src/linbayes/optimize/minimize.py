"""`minimize`: Newton's method or steepest descent on any smooth function."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.optimize.arguments import check_functions, check_iterations, check_start, starting_point
from linbayes.optimize.loop import Minimum, descend, extended
from linbayes.optimize.probing import EPSILON
from linbayes.optimize.steps import ROUNDED, STALLED, FixedRate, line_search
from linbayes.optimize.surface import Function, Place, Surface


def minimize(
    fun: Function,
    start: Any,
    gradient: Function | None = None,
    hessian: Function | None = None,
    method: str = "newton",
    step: float | None = None,
    *,
    max_iterations: int | None = None,
) -> Minimum:
    """Find a local minimum of `fun`, a smooth function of a vector.

    `method` is "newton" or "steepest". `step=None` is a line search, and a number is a fixed rate.
    Derivatives that are not given are computed. A search that fails does not raise: the result has
    `converged=False`, and its `message` says why. `max_iterations` is 500 for Newton and 20,000 otherwise.

    >>> found = minimize(lambda p: (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2, [-1.2, 1.0])
    >>> found.converged, found.x.round(8)
    (True, array([1., 1.]))
    """
    check_functions(fun=fun, gradient=gradient, hessian=hessian)
    if not isinstance(method, str) or method not in _METHODS:
        raise InputError(f"method must be 'newton' or 'steepest'; got {method!r}.")
    if step is not None and not (isinstance(step, Real) and 0 < step < math.inf):
        raise InputError(f"step must be a positive number, or None for a line search; got {step!r}.")
    x = starting_point(start)
    with np.errstate(all="ignore"):
        check_start(fun, x, "fun")
        return search(Surface(fun, x, gradient, hessian), x, method, step, max_iterations)


def search(
    surface: Surface, start: Array, method: str = "newton", rate: float | None = None, limit: int | None = None
) -> Minimum:
    """`minimize` for checked arguments. The result's `local` is a `Place`."""
    solver = _METHODS[method](rate)
    step = line_search if rate is None else FixedRate(rate)
    limit = solver.max_iterations if limit is None else check_iterations(limit)
    found = descend(surface, start, solver.direction, step, solver.stop, limit)
    if surface.given_gradient is not None and (wrong := found.local.wrong_slopes()):
        return replace(found, converged=False, message=f"the gradient is not the function's at index {wrong[0]}")
    if found.message == STALLED:
        found = solver.judge_stall(found)
    if found.converged and (doubt := found.local.doubt()):
        return replace(found, converged=False, message=doubt)
    return _polished(surface, found) if found.converged and rate is None and method == "newton" else found


class _Newton:
    """A direction, and a stopping rule on the fall that Newton's step promises, which has no units."""

    max_iterations = 500
    _tolerance = 1e-14

    def __init__(self, rate: float | None) -> None:
        self._rate = rate
        self._first: Place | None = None
        self._extent: Array | float = 0.0

    def direction(self, x: Array, here: Place) -> Array:
        self._first = self._first or here
        self._extent = np.maximum(self._extent, np.abs(x))
        return self._heading(x, here)

    def stop(self, x: Array, here: Place, heading: Array) -> str | None:
        if not (here.model.is_finite and here.model.is_convex):
            return None
        if here.model.fall <= here.resolution:
            return ROUNDED
        return "the value has fallen to zero" if self._has_vanished(here) else None

    def judge_stall(self, found: Minimum) -> Minimum:
        here = found.local
        if not here.model.is_finite:
            return replace(found, message="the derivatives are not finite")
        first = abs(found.trace[0].value)
        hidden = 100 * (here.resolution + here.noise(max(abs(here.value), first)))
        # Where the value itself has sunk into the noise, so has the measured curvature.
        plausible = here.model.is_nearly_convex or abs(here.value) < hidden < 1e-3 * first
        if plausible and here.model.fall <= hidden:
            return replace(found, converged=True, message=ROUNDED)
        return found

    def _heading(self, x: Array, here: Place) -> Array:
        return here.model.heading() if here.model.is_finite else np.full(len(x), math.nan)

    def _has_vanished(self, here: Place) -> bool:
        """Toward a value of zero, rounding shrinks with the value and never calls a halt."""
        assert self._first is not None
        curvatures = np.abs(np.diag(here.hessian))
        step, reach = curvatures.dot(here.model.heading() ** 2), curvatures.dot(self._extent**2)
        value = max(abs(here.value), here.model.fall)
        return value <= self._tolerance**2 * abs(self._first.value) and step <= self._tolerance**2 * reach


class _Steepest(_Newton):
    """Down the gradient. A small gradient proves nothing in unknown units, so Newton's rule confirms it."""

    max_iterations = 20_000
    _tolerance = 1e-9

    def __init__(self, rate: float | None) -> None:
        super().__init__(rate)
        self._last: Place | None = None
        self._small = math.nan

    def stop(self, x: Array, here: Place, heading: Array) -> str | None:
        size = np.linalg.norm(here.gradient)
        if math.isnan(self._small):
            self._small = 1e-7 * size
        if not size <= self._small:
            return None
        self._small = size / 4  # so that Hessians are seldom needed
        return super().stop(x, here, heading)

    def judge_stall(self, found: Minimum) -> Minimum:
        """Each step gains only a share of what is left, so rounding ends this method sooner than Newton's."""
        here = found.local
        if not here.model.is_nearly_convex:
            return replace(found, message=f"{STALLED}; this is a saddle, or the edge of the domain")
        if (judged := super().judge_stall(found)).message != STALLED:
            return judged
        if here.model.fall <= 1e4 * here.resolution:
            return replace(found, converged=True, message=ROUNDED)
        return replace(found, message=f"{STALLED}; method='newton' copes with parameters of unlike scales")

    def _heading(self, x: Array, here: Place) -> Array:
        last, self._last = self._last, here
        return -here.gradient * (1.0 if self._rate else _trial_rate(last, here))


def _trial_rate(last: Place | None, here: Place) -> float:
    """The inverse of the curvature along the last step (Barzilai and Borwein), or else a guess."""
    if not (size := np.linalg.norm(here.gradient)):
        return 0.0
    if last is not None:
        turn = here.gradient - last.gradient
        rate = (here.x - last.x).dot(turn) / turn.dot(turn)
        if 16 * EPSILON * abs(here.value) < rate * size**2 < math.inf:
            return rate
    return float((max(np.linalg.norm(here.x), abs(here.value) / size) or 1.0) / size)


def _polished(surface: Surface, found: Minimum) -> Minimum:
    """The gradient still points the way once the value is steady: one more step doubles the digits."""
    here = found.local
    there = surface(found.x + here.model.heading())
    if np.array_equal(there.x, here.x) or not there.value <= here.value + 4 * here.resolution:
        return found
    if not (there.model.is_finite and there.model.is_convex and there.model.fall < here.model.fall):
        return found
    return extended(found, there.x, there)


_METHODS = {"newton": _Newton, "steepest": _Steepest}
