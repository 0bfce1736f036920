"""Newton's direction, safe where the Hessian is indefinite or singular."""

import math

import numpy as np

from linbayes.core.typing import Array


class NewtonModel:
    """A parabola whose curvatures are the sizes of the Hessian's eigenvalues, so that its step descends.

    The Hessian is first scaled to a unit diagonal, which takes the parameters' units out of it. `error` is
    its relative error: a smaller eigenvalue counts as flat. `fall` is what the step promises.
    """

    def __init__(self, value: float, gradient: Array, hessian: Array, error: float) -> None:
        self._reach = math.sqrt(abs(value) or 1.0)
        scale = np.sqrt(np.abs(np.diag(hessian)))
        scale = np.where(scale > 0, scale, np.abs(gradient) / self._reach)
        scale[scale == 0] = 1.0
        scaled = hessian / scale / scale[:, None]
        self.is_finite = bool(np.isfinite(scaled).all() and np.isfinite(gradient).all())
        curvatures, axes = np.linalg.eigh(scaled if self.is_finite else np.eye(len(scale)))
        flat = error * max(np.abs(curvatures).max(), 1.0)
        self.is_nearly_convex = curvatures[0] >= -0.01
        self.is_convex = self.is_nearly_convex and curvatures[0] >= -100 * flat
        self._axes, self._curvatures = axes.T / scale, np.maximum(np.abs(curvatures), flat)
        self._slopes = self._axes.dot(gradient)
        self.fall = (self._slopes / self._curvatures).dot(self._slopes) / 2

    def heading(self) -> Array:
        moves = -self._slopes / self._curvatures
        if not self.is_convex and self.fall < 1e-6 * self._reach**2:  # at a saddle, only curvature leads down
            moves[0] += math.copysign(1e-3 * self._reach / math.sqrt(self._curvatures[0]), moves[0])
        return moves.dot(self._axes)

    def inverse_root(self) -> Array:
        """R with R Rᵀ the inverse of the model's Hessian."""
        return self._axes.T / np.sqrt(self._curvatures)
