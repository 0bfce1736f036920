"""Nonlinear least squares: Gauss-Newton on the descent loop, and the judgement of where it stopped."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from linbayes.core.typing import Array
from linbayes.optimize.gauss_newton import Linearised
from linbayes.optimize.jacobian import Jacobian, Slopes, norm
from linbayes.optimize.loop import Iterate, Minimum, descend, extended
from linbayes.optimize.probing import EPSILON
from linbayes.optimize.starts import amplitudes, other_starts
from linbayes.optimize.steps import ROUNDED, STALLED
from linbayes.optimize.sum_of_squares import Point, SumOfSquares
from linbayes.optimize.trust_region import TrustRegion

_TOLERANCE = 1e-5  # the distance left to the minimum, in standard deviations; one last step follows
_NEAR = 1e-4  # from this distance on, forward differences are too rough
_ARRIVED = f"the minimum is within {_TOLERANCE:g} standard deviations"
ON_A_CORNER = "the minimum lies on a corner of the function"


def least_squares(problem: SumOfSquares, start: Array, max_iterations: int) -> Minimum:
    """A minimum whose `local` is a `Point`. It is of use only if `is_sound`.

    A start on a plane of symmetry, or a step onto a plateau, can defeat one descent. So a failure is
    tried again with shorter steps, from this start and others.
    """
    if _is_far_too_small(problem, start):
        best = _amplitudes_first(problem, start, max_iterations)
    else:
        best = _GaussNewton(problem, start, max_iterations).run(start, 1.0)
    if _is_settled(problem, best):
        return best
    for other, share in [(start, 1.0), *other_starts(start, best.local)]:
        if math.isfinite(Point(problem, other).value):
            again = _amplitudes_first(problem, other, max_iterations)
            if is_sound(again) and again.value <= share * best.value + best.local.rounding:
                best = again
            if _is_settled(problem, best):
                break
    return best


def _is_far_too_small(problem: SumOfSquares, start: Array) -> bool:
    return bool(0 < np.ptp(problem.function(start)) < np.ptp(problem.target) / 30)


def _is_settled(problem: SumOfSquares, found: Minimum) -> bool:
    """A curve within three sds of zero may have missed the data, unless it has no shape to change."""
    is_faint = norm(found.local.fitted) < 3 * found.local.spread
    return is_sound(found) and (not is_faint or bool(amplitudes(problem.function, found.x).all()))


def _amplitudes_first(problem: SumOfSquares, start: Array, max_iterations: int) -> Minimum:
    """The slopes of a shape are in proportion to its amplitude, so a wrong one misdirects every step."""
    free = amplitudes(problem.function, start)
    if not free.any():
        return _GaussNewton(problem, start, max_iterations).run(start, 0.1)
    x = start.copy()
    x[free] = _GaussNewton(problem.restricted(free, start), x[free], max_iterations).descend(x[free], 1.0).x
    found = _GaussNewton(problem, x, max_iterations).run(x, 0.1)
    return replace(found, trace=[Iterate(start, Point(problem, start).value), *found.trace])


def is_sound(minimum: Minimum) -> bool:
    """Converged, to a point at which every parameter is determined."""
    return minimum.converged and not len(minimum.local.linear.blurred)


class _GaussNewton:
    """One descent's direction and stopping rule, and what they remember."""

    def __init__(self, problem: SumOfSquares, start: Array, max_iterations: int) -> None:
        self._problem, self._max_iterations = problem, max_iterations
        self._point = partial(Point, problem)
        self._differences = Jacobian(problem.function, start, problem.epsilon)
        self._scale = np.zeros(len(start))
        self._precise = False
        self._distance = math.inf
        self._noise = 0.0
        self._free: Array | None = None

    def run(self, start: Array, boldness: float) -> Minimum:
        found = self._converge(start, boldness)
        if is_sound(found):
            found.local.linear.blurred = np.eye(len(start))[self._idle(found)]
        return self._polished(found) if is_sound(found) and found.message != ON_A_CORNER else found

    def _converge(self, start: Array, boldness: float) -> Minimum:
        found = self.descend(start, boldness)
        if found.message == STALLED or (found.converged and not is_sound(found)):
            # Before giving up, suspect the derivatives and the function's precision.
            self._sharpen()
            self._noise = self._differences.noise(found.x, found.local.fitted)
            found = self._resume(found)
        for _ in range(10):
            if found.message != STALLED or not (corners := self._corners(found)).any():
                break
            found = self._resume_holding(corners, found)
            if found.converged and self._corners(found)[corners].all():
                return replace(found, message=ON_A_CORNER)
            found = self._resume(found)
        return found

    def descend(self, start: Array, boldness: float) -> Minimum:
        step = TrustRegion(boldness)
        return descend(self._point, start, self._direction, step, self._stop, self._max_iterations)

    def _resume(self, earlier: Minimum) -> Minimum:
        later = self.descend(earlier.x, 0.1)
        if later.message == STALLED and later.local.linear.distance**2 <= 20 * later.local.rounding:
            later = replace(later, converged=True, message=ROUNDED)
        return replace(later, trace=earlier.trace + later.trace[1:])

    def _resume_holding(self, held: Array, earlier: Minimum) -> Minimum:
        self._free = ~held
        later = self._resume(earlier)
        self._free = None
        self._linearise(later.x, later.local)
        return later

    def _sharpen(self) -> None:
        self._precise, self._scale = True, np.zeros_like(self._scale)

    def _direction(self, x: Array, here: Point) -> Array:
        self._linearise(x, here)
        distance, last = here.linear.distance, self._distance
        self._distance = distance
        if not self._precise:
            arrived = self._stop(x, here)
            forecast = distance if last == math.inf or not last else distance * distance / last
            if arrived or distance <= _NEAR * here.spread or forecast <= _TOLERANCE * here.spread:
                self._sharpen()
            if arrived:
                self._linearise(x, here)
        return here.linear.heading()

    def _stop(self, x: Array, here: Point, heading: Array | None = None) -> str | None:
        if here.linear.distance <= _TOLERANCE * here.spread:
            return _ARRIVED
        return ROUNDED if here.linear.distance**2 <= here.rounding else None

    def _linearise(self, x: Array, here: Point) -> None:
        slopes = self._slopes(x, here.fitted)
        if self._free is not None:
            slopes = slopes._replace(rows=slopes.rows * self._free[:, None])
        # A parameter keeps the largest scale that it has had, so that it cannot run off as its effect fades.
        self._scale = np.maximum(self._scale, slopes.norms)
        here.linear = Linearised(here.residuals, slopes, _positive(self._scale))
        if self._precise and len(here.linear.blurred):
            here.linear = Linearised(here.residuals, slopes, _positive(slopes.norms))
        rounding = self._problem.epsilon * norm(here.fitted) + EPSILON * norm(slopes.norms * x)
        here.allow_for(max(rounding, self._noise))

    def _slopes(self, x: Array, fitted: Array) -> Slopes:
        problem = self._problem
        if problem.jacobian is not None and np.isfinite(rows := problem.jacobian(x)).all():
            errors = np.full(len(x), 10 * problem.epsilon) if self._precise else None
            slopes = Slopes(rows, np.linalg.norm(rows, axis=1), errors)
        else:
            slopes = (self._differences.precise if self._precise else self._differences.quick)(x, fitted)
        return slopes if problem.penalty is None else _with_penalty(slopes, problem.penalty)

    def _polished(self, found: Minimum) -> Minimum:
        """The last step is already computed, and too short to change the derivatives."""
        here = found.local
        there = self._point(x := found.x + here.linear.heading())
        if not there.value <= here.value + here.rounding:
            return found
        there.linear = here.linear
        there.allow_for(here.noise)
        return extended(found, x, there)

    def _corners(self, found: Minimum) -> Array:
        """The parameters that sit in a V, as one under `abs` may, where no derivative vanishes."""
        here = found.local
        reach = _reach(here)
        shifts = np.diag(reach / _positive(here.linear.slopes.norms))
        rises = np.array([[self._point(found.x + s).value for s in (shift, -shift)] for shift in shifts])
        rises -= here.value
        steep = rises.sum(axis=1) > 10 * (reach**2 + here.rounding)
        return steep & (rises > 0).all(axis=1) & np.isfinite(rises).all(axis=1)

    def _idle(self, found: Minimum) -> Array:
        """The parameters that move the curve far less than their slopes promise.

        The stopping rule ignores the slopes' size, so it is met where a curve has shrunk to nothing.
        """
        here = found.local
        slopes, reach = here.linear.slopes, _reach(here)

        def change(shift: Array) -> Array:
            return self._point(found.x + shift).residuals - here.residuals

        shifts = reach / slopes.norms
        if norm(change(shifts) - shifts.dot(slopes.rows)) < reach / 4:  # one call clears nearly every fit
            return np.zeros(len(shifts), bool)
        shifts = np.maximum(shifts, 1e-6 * np.abs(found.x))  # f may round its parameters to float32
        return np.array([any(norm(change(s)) < reach / 4 for s in (shift, -shift)) for shift in np.diag(shifts)])


def _reach(here: Point) -> float:
    """A change of the residuals that is well beyond both the stopping rule and rounding."""
    return max(1e-3 * here.spread, 10 * here.noise)


def _with_penalty(slopes: Slopes, penalty: Array) -> Slopes:
    norms = np.hypot(slopes.norms, np.linalg.norm(penalty, axis=0))
    errors = None if slopes.errors is None else slopes.errors * slopes.norms / _positive(norms)
    return Slopes(np.hstack([slopes.rows, penalty.T]), norms, errors)


def _positive(scale: Array) -> Array:
    return scale if np.count_nonzero(scale) == len(scale) else np.where(scale > 0, scale, 1.0)
