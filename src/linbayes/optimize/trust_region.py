"""The step rule of Gauss-Newton: damped as in Levenberg-Marquardt, and bent to follow a curved valley."""

import math

from linbayes.core.typing import Array
from linbayes.optimize.gauss_newton import Linearised
from linbayes.optimize.jacobian import norm
from linbayes.optimize.loop import Local, Objective
from linbayes.optimize.steps import STALLED

_GOOD = 0.75  # of the promised fall


class TrustRegion:
    """Keeps each step within the radius over which the linearisation has lately held.

    A point has `value` (the sum of squares), its `rounding`, `residuals` and their `linear` model.
    """

    def __init__(self, boldness: float) -> None:
        self._boldness = boldness
        self._radius = math.nan
        self._last: tuple[Array, Array] | None = None

    def __call__(self, objective: Objective, x: Array, here: Local, heading: Array) -> tuple[Array, Local] | str:
        linear: Linearised = here.linear
        if math.isnan(self._radius):
            size = norm(linear.scale * x)
            self._radius = self._boldness * (size if size > 1e-6 * linear.distance else linear.distance)
        last, self._last = self._last, None
        while self._radius > 0:
            damping = linear.damping(self._radius)
            if not damping and linear.distance**2 < 0.02 * here.value:
                self._last = x, heading
                if last and (found := _extrapolated(objective, x, here, heading, *last)):
                    return found
                last = None
            if found := self._attempt(objective, x, here, damping):
                return found
        return STALLED

    def _attempt(self, objective: Objective, x: Array, here: Local, damping: float) -> tuple[Array, Local] | None:
        """One step, after which the radius reflects how much of its promise it kept."""
        linear: Linearised = here.linear
        gain = linear.s / (linear.s * linear.s + damping)
        move = gain * linear.reachable
        left = linear.reachable - linear.s * move
        promised = (linear.reachable - left).dot(linear.reachable + left)
        if not promised > here.rounding:  # the value can no longer judge a step
            self._radius = 0.0
            return None
        there = objective(moved := x - move.dot(linear.axes))
        length = norm(move)
        for _ in range(3):
            if here.value - there.value > _GOOD * promised:
                break
            # What the linearisation missed is the curvature along the step. Solve for that as well.
            correction = gain * (linear.project(there.residuals) - left)
            if not norm(correction) < length / 2:
                break
            bent = objective(further := moved - correction.dot(linear.axes))
            if not bent.value < there.value:
                break
            moved, there = further, bent
        kept = (here.value - there.value) / promised
        if kept > _GOOD:
            self._radius = max(self._radius, length * (8 if abs(kept - 1) < 1e-3 else 2))
        elif not kept > 0.25:
            self._radius = length * (0.5 if kept > 0 else 0.3)
        return (moved, there) if kept > 1e-4 else None


def _extrapolated(
    objective: Objective, x: Array, here: Local, heading: Array, last_x: Array, last_heading: Array
) -> tuple[Array, Local] | None:
    """Where residuals stay large, JᵀJ misses some curvature and the steps shrink only geometrically.

    A secant through the last two headings finds their limit (Anderson's acceleration, of depth one).
    """
    linear: Linearised = here.linear
    turn = heading - last_heading
    effect = linear.effect(turn)
    size = effect.dot(effect)
    if not 0 < size < 400 * linear.distance**2:  # the steps are shrinking fast as they are
        return None
    moved = x + heading + effect.dot(linear.reachable) / size * (x - last_x + turn)
    there = objective(moved)
    return (moved, there) if there.value < here.value - 0.25 * linear.distance**2 else None
