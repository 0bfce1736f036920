"""Summaries: immutable values with `+`. Threads, batches, files and clusters are all additions."""

from __future__ import annotations

from typing import Any

from linbayes.core.records import record
from linbayes.core.typing import Array


def add(left: Any, right: Any) -> Any:
    """`+`, with None as zero and tuples of summaries added in pairs."""
    if left is None or right is None:
        return right if left is None else left
    if type(left) is tuple:
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


@record
class Quadratic:
    """A function's value and derivatives at one point. A 1-D `hessian` is a diagonal."""

    value: float
    gradient: Array
    hessian: Array | None = None

    def __add__(self, other: Quadratic) -> Quadratic:
        known = self.hessian is not None and other.hessian is not None
        hessian = _add_hessians(self.hessian, other.hessian) if known else None
        return Quadratic(self.value + other.value, self.gradient + other.gradient, hessian)

    def __mul__(self, factor: float) -> Quadratic:
        hessian = None if self.hessian is None else factor * self.hessian
        return Quadratic(factor * self.value, factor * self.gradient, hessian)

    def moved(self, step: Array) -> Quadratic:
        """The same parabola, described at a point `step` away."""
        hessian: Array = self.hessian
        change = hessian * step if hessian.ndim == 1 else hessian @ step
        return Quadratic(self.value + step @ (self.gradient + change / 2), self.gradient + change, hessian)


def _add_hessians(left: Array, right: Array) -> Array:
    if left.ndim == right.ndim:
        return left + right
    total, diagonal = (left.copy(), right) if left.ndim == 2 else (right.copy(), left)
    total.flat[:: len(total) + 1] += diagonal
    return total
