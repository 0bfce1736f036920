"""Nonlinear least squares: Gauss-Newton on the descent loop, and the judgement of where it stopped."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linbayes.core.typing import Array
from linbayes.optimize.gauss_newton import Linearised
from linbayes.optimize.jacobian import Jacobian, Slopes, norm
from linbayes.optimize.loop import Minimum, descend, extended
from linbayes.optimize.probing import EPSILON
from linbayes.optimize.steps import ROUNDED, STALLED
from linbayes.optimize.trust_region import TrustRegion

_TOLERANCE = 1e-5  # the distance left to the minimum, in standard deviations; one last step follows
_NEAR = 1e-4  # from this distance on, forward differences are too rough
_ARRIVED = f"the minimum is within {_TOLERANCE:g} standard deviations"
ON_A_CORNER = "the minimum lies on a corner of the function"


@dataclass(frozen=True)
class SumOfSquares:
    """‖function(x) − target‖² + ‖penalty (x − centre)‖².

    `function` is not finite outside its domain, and rounds to about `epsilon`.
    """

    function: Callable[[Array], Array]
    target: Array
    jacobian: Callable[[Array], Array] | None = None  # gives one row a parameter
    epsilon: float = EPSILON
    penalty: Array | None = None
    centre: Array | None = None


class Point:
    """A sum of squares at one x. The rest is filled in if the descent moves there."""

    linear: Linearised
    noise: float  # the norm of the rounding error of the residuals
    rounding: float  # that of the value

    def __init__(self, problem: SumOfSquares, x: Array) -> None:
        self.fitted = problem.function(x)
        self.residuals = self.fitted - problem.target
        if problem.penalty is not None:
            self.residuals = np.concatenate([self.residuals, problem.penalty.dot(x - problem.centre)])
        self.value = float(self.residuals.dot(self.residuals))
        self.spread = math.sqrt(self.value / len(self.residuals))  # turns a distance in residuals into sds

    def allow_for(self, noise: float) -> None:
        self.noise = noise
        self.rounding = noise * (4 * self.spread + noise) + 4 * EPSILON * self.value


def least_squares(problem: SumOfSquares, start: Array, max_iterations: int) -> Minimum:
    """A minimum whose `local` is a `Point`. It is of use only if `is_sound`.

    A start on a plane of symmetry, or a step onto a plateau, can defeat one descent. So a failure is
    tried again with shorter steps from other starts.
    """
    first = _GaussNewton(problem, start, max_iterations).run(start, 1.0)
    if is_sound(first):
        return first
    for other, share in _other_starts(start, first.local):
        if math.isfinite(Point(problem, other).value):
            again = _GaussNewton(problem, other, max_iterations).run(other, 0.1)
            if is_sound(again) and again.value <= share * first.value + first.local.rounding:
                return again
    return first


def _other_starts(start: Array, failed: Point) -> list[tuple[Array, float]]:
    """Each with the share of the failure's sum of squares that it must get below.

    One is a little to the side. The other has zero, which suits any units, for parameters that had no
    effect. That is far from the user's guess, so it must do much better: it may find a peak in the noise.
    """
    nudge = np.sin(1 + 2.4 * np.arange(len(start))) / 8
    idle = np.abs(start) * failed.linear.slopes.norms < 1e-9 * math.sqrt(failed.value)
    aside = np.where(start == 0, 0.5 + nudge, start * (1 + nudge))
    return [(aside, 1.0), (np.where(idle, 0.0, start * (1 - nudge)), 0.5)]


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
        found = self._descend(start, boldness)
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
        return self._polished(found) if found.converged else found

    def _descend(self, start: Array, boldness: float) -> Minimum:
        step = TrustRegion(boldness)
        return descend(self._point, start, self._direction, step, self._stop, self._max_iterations)

    def _resume(self, earlier: Minimum) -> Minimum:
        later = self._descend(earlier.x, 0.1)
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

    def _stop(self, x: Array, here: Point, heading: Array = None) -> str | None:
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
        reach = max(1e-3 * here.spread, 10 * here.noise)
        shifts = np.diag(reach / _positive(here.linear.slopes.norms))
        rises = np.array([[self._point(found.x + s).value for s in (shift, -shift)] for shift in shifts])
        rises -= here.value
        steep = rises.sum(axis=1) > 10 * (reach**2 + here.rounding)
        return steep & (rises > 0).all(axis=1) & np.isfinite(rises).all(axis=1)


def _with_penalty(slopes: Slopes, penalty: Array) -> Slopes:
    norms = np.hypot(slopes.norms, np.linalg.norm(penalty, axis=0))
    errors = None if slopes.errors is None else slopes.errors * slopes.norms / _positive(norms)
    return Slopes(np.hstack([slopes.rows, penalty.T]), norms, errors)


def _positive(scale: Array) -> Array:
    return scale if np.count_nonzero(scale) == len(scale) else np.where(scale > 0, scale, 1.0)
