"""A surrogate likelihood of earlier rows, for updates that move the fit far from where those rows were summarised.

A parabola stands for a likelihood only near its own point. After a batch of another class, or a huge count, the fit is
elsewhere. Rows that are taken to be Gaussian, with their own mean and covariance, have a likelihood at any point.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from linbayes.core.typing import Array
from linbayes.families.base import Family
from linbayes.inference.expansion import Expansion
from linbayes.linalg import cubature
from linbayes.linalg.features import Features
from linbayes.solvers.base import Solver
from linbayes.solvers.curvature import Curvature
from linbayes.solvers.dense import FEW_CLASSES, DenseSolver
from linbayes.solvers.gram import Gram
from linbayes.solvers.weights import WorkingWeights

_JITTER = 1e-8  # a variance of η, which keeps its root smooth at zero


@dataclass(frozen=True, eq=False)
class GaussianRows:
    """Rows with one target, known by Σ w x xᵀ. Their linear predictors are measured from those at `origin`."""

    moments: Curvature
    target: int
    origin: Array | float = 0.0

    def expansion(self, family: Family, constant: int, point: Array, is_exact: bool) -> Expansion:
        """A row is its regression on its η, which is integrated out, plus an independent rest.

        Unless `is_exact`, the curvature takes a row's weight to be independent of the row, and so stays sparse.
        """
        coef = (point - self.origin).reshape(family.dimension, -1)
        images = self.moments.times(np.vstack([np.arange(coef.shape[1]) == constant, coef]))
        rows = images[0, constant]
        mean = images[0] / rows
        links = images[1:] / rows - np.outer(coef @ mean, mean)  # the covariances of η with the features
        variances, axes = np.linalg.eigh(links @ coef.T)
        sds = np.sqrt(np.maximum(variances, 0) + _JITTER)
        nodes, masses = cubature.trapezoid(141) if family.dimension == 1 else cubature.sobol(family.dimension, 512)
        eta = (coef @ mean)[:, None] + axes * sds @ axes.T @ nodes
        targets = np.full(len(masses), self.target)
        loss, slope = family.loss_and_slope(eta, targets)
        by_root = axes.T @ (slope * masses) @ nodes.T @ axes  # the loss's gradient in the root of η's covariance
        by_covariance = axes @ ((by_root + by_root.T) / (sds + sds[:, None])) @ axes.T
        gradient = np.outer(slope @ masses, mean) + by_covariance @ links
        # By Stein's lemma that is also the average curvature, and sees a sharp bend that falls between the nodes.
        values, vectors = np.linalg.eigh(by_covariance)
        average = vectors * np.maximum(values, 0) @ vectors.T
        parts = [_weighted(part, average) for part in self.moments.grams]
        if is_exact:
            weights = WorkingWeights(family.working_weights(eta, targets) * masses, family.basis)
            along = Features.of(np.vstack([np.ones(len(masses)), nodes]))
            excess = weights.hessian(along) - np.kron(average, np.eye(along.size))
            parts.append(Gram(rows * excess, family.dimension, np.vstack([mean, axes / sds @ axes.T @ links])))
        return Expansion(point, float(rows * loss @ masses), rows * gradient.ravel(), Curvature(tuple(parts)))


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Stands in for an `Expansion` of the earlier rows, and is expanded anew wherever it is read."""

    parts: list[GaussianRows]
    rest: Expansion | None  # added to them
    family: Family
    constant: int
    point: Array
    solver: Solver

    @classmethod
    def of_counts(cls, parabola: Expansion, family: Family, constant: int, solver: Solver) -> Surrogate:
        """Poisson's loss is Σ e^η − Σ y η. Its curvature holds the moments of the rows, weighted by e^η, and the rest
        is linear. So this surrogate needs no summary of its own, and matches the parabola at its point.
        """
        bare = cls(
            [GaussianRows(parabola.curvature, 0, parabola.point)], None, family, constant, parabola.point, solver
        )
        own = bare.at(parabola.point)
        line = Expansion(own.point, parabola.value - own.value, parabola.gradient - own.gradient, own.curvature * 0)
        return replace(bare, rest=line)

    @cached_property
    def curvature(self) -> Curvature:
        return self.at(self.point).curvature

    def at(self, point: Array) -> Expansion:
        is_exact = isinstance(self.solver, DenseSolver) and len(self.family.basis) <= FEW_CLASSES
        own = [rows.expansion(self.family, self.constant, point, is_exact) for rows in self.parts]
        total = reduce(add, own + ([] if self.rest is None else [self.rest]))
        return total.with_curvature(self.solver.adopted(total.curvature))


def _weighted(moments: Gram, weights: Array) -> Gram:
    """For rows that all have this curvature in their linear predictors."""
    return moments * weights[0, 0] if len(weights) == 1 else replace(moments, dimension=len(weights), classes=weights)
