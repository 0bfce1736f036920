"""A user's scalar function, with whichever derivatives they left out computed on demand."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from linbayes.core.typing import Array
from linbayes.optimize.arguments import real, shaped
from linbayes.optimize.newton import NewtonModel
from linbayes.optimize.probing import EPSILON, OUTSIDE_DOMAIN, USABLE
from linbayes.optimize.stencil import Section, Stencil, hessian_from_gradient

Function = Callable[[Array], Any]


class Surface:
    """Called with x, gives the `Place` there."""

    def __init__(self, function: Function, start: Array, gradient: Function | None, hessian: Function | None) -> None:
        self._function, self.given_gradient, self.given_hessian = function, gradient, hessian
        self.stencil = Stencil(self.value, start)

    def __call__(self, x: Array) -> "Place":
        return Place(self, x)

    def value(self, x: Array) -> float:
        try:
            return float(real(self._function(x.copy()), "The value").item())
        except OUTSIDE_DOMAIN:
            return math.nan

    def gradient(self, x: Array) -> Array:
        assert self.given_gradient is not None
        return shaped(self.given_gradient(x.copy()), x.shape, "The gradient")


class Place:
    """One point of a surface. A line search reads only `value`, so the rest waits until it is asked for."""

    def __init__(self, surface: Surface, x: Array) -> None:
        self._surface, self.x = surface, x
        self.value = surface.value(x) if np.isfinite(x).all() else math.nan

    @cached_property
    def sections(self) -> list[Section]:
        return self._surface.stencil.sections(self.x, self.value)

    @cached_property
    def gradient(self) -> Array:
        if self._surface.given_gradient is None:
            return np.array([section.slope for section in self.sections])
        return self._surface.gradient(self.x)

    @cached_property
    def hessian(self) -> Array:
        surface = self._surface
        if surface.given_hessian is not None:
            given = shaped(surface.given_hessian(self.x.copy()), self.x.shape * 2, "The Hessian")
            return (given + given.T) / 2
        if surface.given_gradient is not None:
            return hessian_from_gradient(surface.gradient, self.x, self.sections)
        return surface.stencil.hessian(self.x, self.value, self.sections)

    @cached_property
    def model(self) -> NewtonModel:
        return NewtonModel(self.value, self.gradient, self.hessian, self.hessian_error)

    @property
    def hessian_error(self) -> float:
        """Relative to the diagonal."""
        if self._surface.given_hessian is not None:
            return 16 * EPSILON
        return max([1e-12, *(section.error for section in self.sections if section.error < USABLE)])

    @property
    def resolution(self) -> float:
        """The least change of value that means anything, given the rounding of the value and of x."""
        return EPSILON * abs(self.value) + self._rounding_of_x(EPSILON)

    def noise(self, size: float) -> float:
        """The value's rounding as measured, which shows float32 arithmetic and cancellation.

        A corner is measured as noise too, so rough sections count only as far as values of `size` explain.
        """
        usable = [section for section in self.sections if section.error < USABLE]
        noise = max((s.noise if s.error < 1e-5 else min(s.noise, 1e-6 * size) for s in usable), default=0.0)
        single = self.x.astype(np.float32).astype(float)
        casts = (single != self.x).any() and self._surface.value(single) == self.value
        return noise + (self._rounding_of_x(2.0**-24) if casts else 0.0)

    def _rounding_of_x(self, epsilon: float) -> float:
        return np.abs(np.diag(self.hessian)).dot((2 * epsilon * self.x) ** 2)

    def wrong_slopes(self) -> list[int]:
        """The parameters for which the given gradient is not the function's."""
        pairs = enumerate(zip(self.gradient, self.sections, strict=True))
        return [j for j, (given, section) in pairs if _contradicts(section, given)]

    def doubt(self) -> str | None:
        """Why vanishing derivatives may not mean a minimum here."""
        unclear = [section for section in self.sections if not section.error < USABLE]
        blank = all(section.error == math.inf for section in self.sections)
        margin = 100 * (self.resolution + self.noise(abs(self.value)))
        if blank or any(section.lowest < -margin for section in unclear):
            return "the function is level here, with no minimum in sight; start somewhere else"
        if sum(section.curvature != 0 for section in unclear) > 1:
            return "the function is not smooth here"
        return None


def _contradicts(section: Section, slope: float) -> bool:
    size = abs(section.slope) + abs(section.curvature * section.step)
    return section.error < USABLE and abs(slope - section.slope) > (1e3 * section.error + 1e-4) * size
