"""A Gaussian summary of rows, and its product with a prior."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from linbayes.core.typing import Array, Matrix
from linbayes.inference.prior import Prior
from linbayes.solvers.base import Factorisation, Solver
from linbayes.solvers.curvature import Curvature
from linbayes.terms.design import Design


@dataclass(frozen=True, eq=False)
class Expansion:
    """A negative log-likelihood, as the parabola that matches it at `point`."""

    point: Array
    value: float
    gradient: Array
    curvature: Curvature

    def __add__(self, other: Expansion) -> Expansion:
        other = other.at(self.point)
        curvature = self.curvature + other.curvature
        return Expansion(self.point, self.value + other.value, self.gradient + other.gradient, curvature)

    def __mul__(self, factor: float) -> Expansion:
        return Expansion(self.point, factor * self.value, factor * self.gradient, self.curvature * factor)

    def at(self, point: Array) -> Expansion:
        """The same parabola, described at another point."""
        if point is self.point:
            return self
        step = point - self.point
        [change] = self.curvature.times(step[None])
        return Expansion(
            point, self.value + step @ (self.gradient + change / 2), self.gradient + change, self.curvature
        )

    def times(self, prior: Prior, solver: Solver) -> Approximation:
        penalty, pull = prior.penalty(self.point)
        factorisation = solver.factor(prior.with_links(self.curvature), prior.precision)
        gradient = self.gradient + pull
        step = -factorisation.solve(gradient)
        log_peak = -prior.log_normaliser - self.value - penalty - gradient @ step / 2
        return Approximation(self, self.point + step, factorisation, float(log_peak))

    def with_curvature(self, curvature: Curvature) -> Expansion:
        return replace(self, curvature=curvature)

    def transferred(self, old: Design, new: Design) -> Expansion:
        """The same function of the linear predictors, in a design that has new levels and centres."""
        forward = old.transfer_to(new)
        point = by_predictor(new.transfer_to(old).T, self.point)
        return Expansion(point, self.value, by_predictor(forward, self.gradient), self.curvature.moved(forward))


@dataclass(frozen=True, eq=False)
class Approximation:
    """A Gaussian posterior: an expansion of the likelihood times a prior."""

    likelihood: Expansion
    mean: Array
    factorisation: Factorisation
    log_peak: float  # of that product

    @property
    def log_evidence(self) -> float:
        return self.log_peak + float(len(self.mean) * np.log(2 * np.pi) - self.factorisation.log_determinant) / 2


def by_predictor(matrix: Matrix, coef: Array) -> Array:
    """matrix · each predictor's part of a flat vector."""
    return (matrix @ coef.reshape(-1, matrix.shape[1]).T).T.ravel()
