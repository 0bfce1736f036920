"""The Gauss-Newton model of a sum of squares: its Hessian is taken to be JᵀJ."""

import math

import numpy as np
from scipy.linalg import lapack

from linbayes.core.typing import Array
from linbayes.optimize.jacobian import Slopes, norm


def _svd(rows: Array, scale: Array) -> tuple[Array | None, Array, Array]:
    """Of rowsᵀ / scale. A tall one comes far sooner, without U, from a well-conditioned Gram matrix."""
    if rows.shape[1] > 1000 and np.isfinite(gram := rows @ rows.T / np.outer(scale, scale)).all():
        squares, axes = np.linalg.eigh(gram)
        if squares[0] > 1e-6 * squares[-1]:
            return None, np.sqrt(squares[::-1]), axes.T[::-1]
    return lapack.dgesdd(rows.T / scale, full_matrices=0, overwrite_a=1)[:3]


class Linearised:
    """The residuals as r + J·step, through the singular values of J / scale = U diag(s) Vᵀ.

    Directions in which s is lost in the error of J are set apart as `blurred`; no step goes along them.
    """

    def __init__(self, residuals: Array, slopes: Slopes, scale: Array) -> None:
        self.slopes, self.scale = slopes, scale
        u, s, vt = _svd(slopes.rows, scale)
        self.blurred = vt[:0]
        if slopes.errors is not None or s[-1] <= 1e-15 * s[0]:
            errors = 0.0 if slopes.errors is None else slopes.errors
            clear = (s > 1e-15 * s[0]) & (s**2 > 100 * (vt**2).dot((errors * slopes.norms / scale) ** 2))
            if not clear.all():
                u, s, vt, self.blurred = None if u is None else u[:, clear], s[clear], vt[clear], vt[~clear]
        self._u, self._vt, self.s, self.axes = u, vt, s, vt / scale
        self.reachable = self.project(residuals)  # the part of r that a step can remove
        self.distance = norm(self.reachable)

    def project(self, residuals: Array) -> Array:
        """Uᵀ residuals."""
        return self.axes.dot(self.slopes.rows.dot(residuals)) / self.s if self._u is None else residuals.dot(self._u)

    def effect(self, step: Array) -> Array:
        """Uᵀ J step."""
        return self.s * self._vt.dot(self.scale * step)

    def heading(self) -> Array:
        """The undamped step."""
        return -(self.reachable / self.s).dot(self.axes)

    def inverse_root(self) -> Array:
        """R with R Rᵀ = (JᵀJ)⁻¹."""
        return self.axes.T / self.s

    def damping(self, radius: float) -> float:
        """The λ in JᵀJ + λ·scale² that shortens the step to about `radius`: Newton's method on 1/length."""
        pairs = [(s * s, s * c) for s, c in zip(self.s.tolist(), self.reachable.tolist(), strict=True)]
        damping = 0.0
        for _ in range(30):
            squared = slope = 0.0
            for curvature, pull in pairs:
                move = pull / (curvature + damping)
                squared += move * move
                slope += move * move / (curvature + damping)
            if not squared > 1.2 * radius * radius:
                break
            damping += (math.sqrt(squared) / radius - 1) * squared / slope
        return damping
