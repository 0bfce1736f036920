"""Limited-memory BFGS, as a direction."""

from collections import deque
from collections.abc import Callable

from linbayes.core.typing import Array
from linbayes.optimize.loop import Local


class QuasiNewton:
    """Corrects `precondition`, a guess at the inverse Hessian, with the changes of gradient seen so far.

    `rescale` suits a guess that has the right shape but not the right size.
    """

    def __init__(self, precondition: Callable[[Array], Array], rescale: bool, memory: int = 20) -> None:
        self.precondition, self.rescale = precondition, rescale
        self.steps: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
        self.last: tuple[Array, Array] | None = None

    def __call__(self, x: Array, here: Local) -> Array:
        if self.last is not None:
            step, change = x - self.last[0], here.gradient - self.last[1]
            if (curvature := step @ change) > 0:
                self.steps.append((step, change, curvature))
        self.last = x, here.gradient
        heading, shares = -here.gradient, []
        for step, change, curvature in reversed(self.steps):
            shares.append(step @ heading / curvature)
            heading -= shares[-1] * change
        heading = self.precondition(heading)
        if self.rescale and self.steps:
            _, change, curvature = self.steps[-1]
            heading *= curvature / (change @ self.precondition(change))
        for (step, change, curvature), share in zip(self.steps, reversed(shares), strict=True):
            heading += (share - change @ heading / curvature) * step
        return heading
