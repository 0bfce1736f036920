"""The gradient and Hessian of a scalar function, from seven-point differences with steps found by trial."""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from linbayes.core.typing import Array
from linbayes.optimize.probing import EPSILON, USABLE, best_probe, sizes

_FINE = 1e-11
_SINGLE = 2.0**-24


class _Rule:
    """Weights that turn the rises at six nodes into a slope, a curvature and the error of each."""

    def __init__(self, *nodes: int) -> None:
        self.nodes = np.array(nodes) / 256
        self.side = math.copysign(1, nodes[0])
        terms = self.nodes[:, None] ** np.arange(1, 7) * [1, 0.5, 1, 1, 1, 1]
        best = np.linalg.inv(terms)[:2]
        lower_order = np.pad(np.linalg.inv(terms[:4, :4])[:2], ((0, 0), (0, 2)))
        self.weights = np.vstack([best, best - lower_order])


# Uneven, so that rounded values do not lie on a polynomial by chance; short in binary, so as to add exactly.
_CENTRAL = _Rule(53, -53, 119, -119, 256, -256)
_ONE_SIDED = _Rule(23, 53, 89, 119, 191, 256), _Rule(-23, -53, -89, -119, -191, -256)


class Section(NamedTuple):
    """A function along one axis."""

    step: float
    rule: _Rule
    slope: float
    curvature: float
    lowest: float  # the least rise at any node
    noise: float  # in the function's units: rounding, and what the polynomial misses
    error: float  # the same, relative to the function's change over the step

    @property
    def slope_error(self) -> float:
        return self.noise / self.step


class Stencil:
    """`function` is not finite outside its domain. Steps are kept from one point to the next."""

    def __init__(self, function: Callable[[Array], float], start: Array) -> None:
        self._function = function
        self._steps = [size / 64 for size in sizes(start)]

    def sections(self, x: Array, value: float) -> list[Section]:
        found = []
        for j, step in enumerate(self._steps):
            found.append(best := self._section(x, value, _unit(x, j), step, _FINE))
            if best.error < USABLE:
                self._steps[j] = best.step
        return found

    def hessian(self, x: Array, value: float, sections: list[Section]) -> Array:
        hessian = np.diag([section.curvature for section in sections])
        for (i, a), (j, b) in combinations(enumerate(sections), 2):
            # The curvature along a + b is that along a, plus that along b, plus 2 aᵀHb.
            u, v = a.step * a.rule.side, b.step * b.rule.side
            axis = u * _unit(x, i) + v * _unit(x, j)
            both = self._section(x, value, axis, 0.5, min(10 * max(10 * _FINE, a.error, b.error), USABLE))
            hessian[i, j] = hessian[j, i] = (both.curvature - a.curvature * u * u - b.curvature * v * v) / (2 * u * v)
        return hessian

    def _section(self, x: Array, value: float, axis: Array, step: float, enough: float) -> Section:
        """Central differences, unless the edge of the domain cramps them."""
        best = best_probe(partial(self._along, x, value, axis, _CENTRAL), step, 4.0, enough)
        if not best.error < 1e-4:
            ahead, behind = (math.isfinite(self._function(x + side * best.step * axis)) for side in (256, -256))
            if ahead != behind or math.isnan(best.error):
                for rule in _ONE_SIDED:
                    other = best_probe(partial(self._along, x, value, axis, rule), step, 4.0, enough)
                    best = other if other.error < best.error or math.isnan(best.error) else best
        return best

    def _along(self, x: Array, value: float, axis: Array, rule: _Rule, step: float) -> Section:
        values = np.array([self._function(point) for point in x + np.outer(rule.nodes, step * axis)])
        rises = values - value
        if not np.isfinite(terms := rule.weights.dot(rises)).all():
            return Section(step, rule, *[math.nan] * 5)
        dust = 64 * EPSILON * np.abs(rises).max()  # what the weights' own rounding leaves
        slope, curvature, *errors = np.where(np.abs(terms) > dust, terms, 0.0).tolist()
        epsilon = _SINGLE if (values.astype(np.float32) == values).all() else EPSILON
        noise = sum(map(abs, errors)) + 4 * epsilon * abs(value) + dust
        error = noise / (abs(slope) + abs(curvature) + dust) if dust else math.inf
        return Section(step, rule, slope / step, curvature / step / step, rises.min(), noise, error)


def hessian_from_gradient(gradient: Callable[[Array], Array], x: Array, sections: list[Section]) -> Array:
    here, rows = gradient(x), []
    for j, (step, rule, *_) in enumerate(sections):
        rises = [gradient(point) - here for point in x + np.outer(rule.nodes, step / 4 * _unit(x, j))]
        rows.append(rule.weights[0].dot(rises) / (step / 4))
    return (np.array(rows) + np.transpose(rows)) / 2


def _unit(x: Array, j: int) -> Array:
    return np.eye(1, len(x), j)[0]
