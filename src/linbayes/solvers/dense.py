"""The dense solver: Cholesky's factor of the whole precision, at a cost of d³."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import inverse_factor
from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array, Sparse
from linbayes.linalg import cubature
from linbayes.linalg.features import Features
from linbayes.linalg.products import by_pair
from linbayes.solvers.base import Covariance, Factorisation, SiteVariances, Solver
from linbayes.solvers.curvature import Curvature, Form
from linbayes.solvers.weights import Weights, WorkingWeights
from linbayes.terms.contrasts import Contrasts

FEW_CLASSES = 10  # up to which each row can afford a matrix over pairs of predictors


@dataclass(frozen=True, eq=False)
class DenseCovariance(Covariance):
    """factor factorᵀ. The factor is lower triangular, until it is `extended`."""

    factor: Array
    basis: Array

    @property
    def size(self) -> int:
        return len(self.factor) // self.dimension

    @property
    def rank(self) -> int:
        return int(self.factor.shape[1])

    @cached_property
    def matrix(self) -> Array:
        if len(self.factor) > self.rank or self.rank < 256:
            return self.factor @ self.factor.T
        # A third of the work. LAPACK wants the triangle the other way up, as it is in reverse order.
        reverse = np.array(self.factor[::-1, ::-1], order="C")
        half = lapack.dlauum(reverse.T, lower=True, overwrite_c=True)[0][::-1, ::-1]
        whole = np.add(half, half.T, order="C")
        whole.flat[:: self.rank + 1] /= 2
        return whole

    @cached_property
    def diagonal(self) -> Array:
        """(dimension, features)."""
        return np.einsum("ij,ij->i", self.factor, self.factor).reshape(self.dimension, -1)

    @cached_property
    def upper(self) -> Array:
        return np.ascontiguousarray(self.factor.T)

    @cached_property
    def by_pair(self) -> Array:
        """(pairs of predictors, features, features)."""
        if self.dimension == 1:
            return self.matrix[None]
        return np.ascontiguousarray(by_pair(self.matrix, self.dimension))

    def coloured(self, white: Array) -> Array:
        return white @ self.factor.T

    def sample_rest(self, n: int, random: np.random.Generator) -> float:
        return 0.0

    def times(self, vectors: Array) -> Array:
        return vectors @ self.factor @ self.factor.T

    def of_rows(self, features: Features) -> Array:
        if features.sparse is None and self.size == self.rank:  # by the factor, whose squares cannot cancel
            return to_host(features.norms(self.upper))[None]
        return to_host(features.forms(self.by_pair))

    def of_logits(self, features: Features) -> Array:
        """The variance of each reported predictor: (classes, rows)."""
        return self.of_rows(features) if self.dimension == 1 else to_host(features.forms(self._by_class))

    def variances(self, contrasts: Contrasts) -> Array:
        variances = np.zeros((len(self.basis), len(contrasts.order)))
        for first in range(0, self.rank, 512):  # so that no copy of the whole factor is made
            columns = self.factor[:, first : first + 512].T
            reported = contrasts(columns.reshape(len(columns), self.dimension, -1))
            variances += ((reported if self.dimension == 1 else self.basis @ reported) ** 2).sum(axis=0)
        return variances

    def extended(self, mixtures: Sparse) -> DenseCovariance:
        by_feature = self.factor.reshape(self.dimension, self.size, -1)
        extended = np.concatenate([by_feature, [mixtures @ each for each in by_feature]], axis=1)
        return DenseCovariance(extended.reshape(-1, self.rank), self.basis)

    def site_variances(self, features: Features, weights: Weights) -> Array:
        """Of many classes, without each row's covariance."""
        if len(self.basis) <= FEW_CLASSES or not isinstance(weights, WorkingWeights):
            return weights.from_covariances(self.of_rows(features))
        mean = self.basis.T @ to_host(weights.proportions)
        matrix = to_host(features.matrix())
        pull = np.empty(mean.shape)
        for rows in cubature.tiles(np.arange(len(features)), max(self.rank // 16, 1)):
            image = self.matrix @ (mean[:, None, rows] * matrix[:, rows]).reshape(self.rank, -1)
            pull[:, rows] = np.einsum("ajn,jn->an", image.reshape(self.dimension, self.size, -1), matrix[:, rows])
        return weights.from_logits(self.of_logits(features), self.basis @ pull)

    @cached_property
    def _by_class(self) -> Array:
        roots = (self.basis @ self.factor.reshape(self.dimension, -1)).reshape(len(self.basis), self.size, -1)
        return roots @ roots.mT


@dataclass(frozen=True, eq=False)
class DenseFactorisation(Factorisation):
    inverse: DenseCovariance

    @property
    def covariance(self) -> DenseCovariance:
        return self.inverse

    @property
    def log_determinant(self) -> float:
        return -2 * float(np.log(np.diag(self.inverse.factor)).sum())

    @cached_property
    def scale(self) -> Array:
        return np.sqrt(self.inverse.diagonal)

    def solve(self, vector: Array) -> Array:
        return self.inverse.times(vector)

    def paired(self, first: slice, second: slice, dimension: int, size: int) -> float:
        factor = self.inverse.factor.reshape(dimension, size, -1)
        return float(np.vdot(factor[:, first], factor[:, second]) / dimension)

    def site_variances(self, calibration: float) -> SiteVariances:
        return self.inverse.site_variances

    def centred_sd(self, contrasts: Contrasts) -> Array:
        if not contrasts.zeros:
            return self.scale
        columns = self.inverse.factor.T.reshape(self.inverse.rank, self.inverse.dimension, -1)
        return np.linalg.norm(contrasts(columns), axis=0)


@dataclass(frozen=True, eq=False)
class DenseSolver(Solver):
    name = "dense"

    @property
    def form(self) -> Form:
        return "dense"

    def factor(self, curvature: Curvature, precision: Array) -> DenseFactorisation:
        factor = interruptibly(robust_inverse_factor, self._sum(curvature, precision))
        return DenseFactorisation(DenseCovariance(factor, self.basis))

    def solve(self, curvature: Curvature, precision: Array, vector: Array) -> Array:
        _, solution, failed = lapack.dposv(self._sum(curvature, precision).T, vector, overwrite_a=True)
        return super().solve(curvature, precision, vector) if failed else solution

    def _sum(self, curvature: Curvature, precision: Array) -> Array:
        matrix = np.array(curvature.explicit("dense"), order="C")
        matrix.ravel()[:: len(matrix) + 1].reshape(-1, len(precision))[:] += precision
        return matrix


def robust_inverse_factor(precision: Array) -> Array:
    """Where a vague prior is lost in the rounding of aliased columns, rounding stands in for it."""
    jittered = precision
    for jitter in (1e-14, 1e-12, 1e-10):
        try:
            return inverse_factor(jittered)
        except np.linalg.LinAlgError:
            jittered = precision + np.diag(jitter * len(precision) * abs(np.diag(precision)) + 1e-300)
    return inverse_factor(jittered)
