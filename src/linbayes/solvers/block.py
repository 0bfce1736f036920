"""Block elimination. No row has two levels of one category, so that category's block of the precision is diagonal.

With the other features as the core, the precision is [[A, Bᵀ], [B, Δ]]. The core's covariance is the inverse of the
Schur complement A − Bᵀ Δ⁻¹ B. Given the core, the levels are independent, with mean −Δ⁻¹ B · core and variance Δ⁻¹.
Where each level has slopes too, Δ has a small block for each. The cost is linear in the levels.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array, Matrix, Sparse
from linbayes.linalg.features import Features, dense_of
from linbayes.solvers.base import Covariance, Factorisation, SiteVariances, Solver
from linbayes.solvers.curvature import Curvature, Form
from linbayes.solvers.dense import DenseCovariance, robust_inverse_factor
from linbayes.solvers.low_rank import IndependentCovariance, LowRankCovariance
from linbayes.terms.contrasts import Contrasts


@dataclass(frozen=True, eq=False)
class BlockCovariance(Covariance):
    """Of one predictor. The levels' coefficients are coupling · the core's, plus independent parts."""

    core: DenseCovariance
    coupling: Features  # a row for each level, and the core's features, of which the dense ones come first
    variance: Array  # of those independent parts
    is_level: Array  # by feature
    root: Sparse | None = None  # of their covariance, if a level has several

    basis = np.ones((1, 1))

    @property
    def size(self) -> int:
        return len(self.is_level)

    @property
    def rank(self) -> int:
        return self.core.rank

    @cached_property
    def diagonal(self) -> Array:
        return self._joined(self.core.diagonal, self.core.of_rows(self.coupling) + self.variance)

    def coloured(self, white: Array) -> Array:
        core = self.core.coloured(white)
        return self._joined(core, self.coupling.matvec(core))

    def sample_rest(self, n: int, random: np.random.Generator) -> Array:
        white = random.standard_normal((n, len(self.variance)))
        levels = np.sqrt(self.variance) * white if self.root is None else white @ self.root.T
        return self._joined(np.zeros((n, self.core.size)), levels)

    def times(self, vectors: Array) -> Array:
        levels = vectors[:, self.is_level]
        core = self.core.times(vectors[:, ~self.is_level] + self.coupling.rmatvec(levels))
        own = self.variance * levels if self.root is None else levels @ self.root @ self.root.T
        return self._joined(core, self.coupling.matvec(core) + own)

    def of_rows(self, features: Features) -> Array:
        """The variances of the core's part and of the row's level, and twice their covariance."""
        width = len(features.dense)
        assert features.sparse is not None
        if self.root is not None or (features.sparse.data != 1).any():
            return self.of_any_rows(features)
        cells = features.sparse.indices.reshape(len(features), -1) + width
        is_own = self.is_level[cells[0]]
        [own] = cells[:, is_own].T
        level = self._place[own]
        others = self._place[cells[:, ~is_own]]
        shared = np.einsum("jn,jn->n", self._with_dense.take(level, axis=1), features.dense)
        if not others.size:
            return self.core.of_rows(Features.of(features.dense)) + 2 * shared + self.diagonal[0, own]
        from linbayes.linalg.kernels import picked_products

        for picks in others.T:
            shared += np.einsum("nj,jn->n", self.core.matrix[picks, :width], self.coupling.dense.take(level, axis=1))
        links = self.coupling.sparse
        assert links is not None
        shared += picked_products(links.indptr, links.indices, links.data, self.core.matrix[:, width:], level, others)
        starts = np.arange(0, others.size + 1, others.shape[1], dtype=others.dtype)
        rest = sparse.csr_array((np.ones(others.size), others.ravel() - width, starts), (len(others), links.shape[1]))
        core = Features(self.core.size, features.dense, slice(0, width), rest, slice(width, self.core.size))
        return self.core.of_rows(core) + 2 * shared + self.diagonal[0, own]

    def of_any_rows(self, features: Features) -> Array:
        """A row loads on the core by its own features there, and by its levels' coupling."""
        width = len(features.dense)
        assert features.sparse is not None
        own = features.sparse[:, self.is_level[width:]]
        core = Features(self.core.size, features.dense + (own @ self.coupling.dense.T).T, slice(0, width))
        if self.coupling.sparse is not None:
            core.sparse = sparse.csr_array(features.sparse[:, ~self.is_level[width:]] + own @ self.coupling.sparse)
            core.sparse_at = slice(width, self.core.size)
        rest = own.power(2) @ self.variance if self.root is None else (own @ self.root).power(2).sum(axis=1)
        return self.core.of_rows(core) + rest

    def variances(self, contrasts: Contrasts) -> Array:
        return contrasts.variances(self.diagonal[0], self.times)[None]

    def extended(self, mixtures: Sparse) -> BlockCovariance:
        of_levels = mixtures[:, self.is_level]
        is_level = np.diff(of_levels.indptr) > 0
        of_levels = of_levels[is_level]
        core = self.core.extended(mixtures[~is_level][:, ~self.is_level])
        width = len(self.coupling.dense)
        dense = np.hstack([self.coupling.dense, self.coupling.dense @ of_levels.T])
        links = self.coupling.sparse
        if links is not None:
            links = sparse.vstack([links, of_levels @ links], format="csr")
            links.resize(links.shape[0], core.size - width)
        coupling = Features(core.size, dense, slice(0, width), links, slice(width, core.size))
        variance = np.append(self.variance, of_levels.power(2) @ self.variance)
        root = None if self.root is None else sparse.vstack([self.root, of_levels @ self.root], format="csr")
        return BlockCovariance(core, coupling, variance, np.append(self.is_level, is_level), root)

    def as_low_rank(self) -> LowRankCovariance:
        """The same with the coupling dense."""
        loadings = self._joined(np.eye(self.core.size), self.coupling.matrix())
        variance = self._joined(np.zeros((1, self.core.size)), self.variance)
        return LowRankCovariance(loadings, self.core, IndependentCovariance(variance, self.basis))

    @cached_property
    def _place(self) -> Array:
        """Each feature's position among the levels, or in the core."""
        return (np.where(self.is_level, np.cumsum(self.is_level), np.cumsum(~self.is_level)) - 1).astype(np.int32)

    @cached_property
    def _with_dense(self) -> Array:
        """The covariances of the dense features with the levels."""
        return self.coupling.matvec(self.core.matrix[self.coupling.dense_at])

    def _joined(self, core: Array, levels: Array) -> Array:
        joined = np.empty((len(core), self.size))
        joined[:, ~self.is_level] = core
        joined[:, self.is_level] = levels
        return joined


@dataclass(frozen=True, eq=False)
class BlockFactorisation(Factorisation):
    inverse: BlockCovariance

    @property
    def covariance(self) -> BlockCovariance:
        return self.inverse

    @property
    def log_determinant(self) -> float:
        inverse = self.inverse
        pivots = inverse.variance if inverse.root is None else inverse.root.diagonal() ** 2
        return -float(2 * np.log(np.diag(inverse.core.factor)).sum() + np.log(pivots).sum())

    def paired(self, first: slice, second: slice, dimension: int, size: int) -> float:
        """By the variance of each pair's sum."""
        count = first.stop - first.start
        width = len(self.inverse.coupling.dense)
        at = np.column_stack([np.r_[first], np.r_[second]]).ravel() - width
        cells = sparse.csr_array((np.ones(2 * count), at, 2 * np.arange(count + 1)), (count, size - width))
        sums = self.inverse.of_any_rows(
            Features(size, np.zeros((width, count)), slice(0, width), cells, slice(width, size))
        )
        return float(sums.sum() - self.inverse.diagonal[0, first].sum() - self.inverse.diagonal[0, second].sum()) / 2

    @cached_property
    def scale(self) -> Array:
        return np.sqrt(self.inverse.diagonal)

    def solve(self, vector: Array) -> Array:
        return self.inverse.times(vector[None])[0]

    def site_variances(self, calibration: float) -> SiteVariances:
        inverse = self.inverse
        return lambda features, _: inverse.of_rows(features)

    def centred_sd(self, contrasts: Contrasts) -> Array:
        return np.sqrt(self.inverse.variances(contrasts))


@dataclass(frozen=True, eq=False)
class BlockSolver(Solver):
    levels: list[slice]  # the features of the factor that is eliminated, for its intercepts and each slope
    width: int  # the number of dense features

    name = "block"

    @property
    def form(self) -> Form:
        return "sparse"

    def factor(self, curvature: Curvature, precision: Array) -> BlockFactorisation:
        matrix: Sparse = curvature.explicit("sparse")
        is_level = np.zeros(len(precision), bool)
        is_level[np.r_[*self.levels]] = True
        core_at = np.flatnonzero(~is_level)
        core_rows = matrix[core_at] if len(core_at) > self.width else _first_rows(matrix, self.width)
        schur = dense_of(core_rows[:, core_at])
        # The levels sum to the constant, so only the prior keeps the difference positive. Where that is lost in the
        # rounding of the sums, rounding stands in for it.
        schur.flat[:: len(schur) + 1] += precision[core_at] + 1e-13 * schur.diagonal()
        total = (matrix.diagonal() + precision)[is_level]
        if len(self.levels) == 1:
            root = None
            variance = 1 / total
            coupling = self._as_features(core_rows[:, self.levels[0]], -variance)
            schur -= coupling.gram(total[None])[0]
        else:
            root = self._root(matrix, total)
            variance = root.power(2).sum(axis=1)
            white = core_rows[:, is_level] @ root
            schur -= self._as_features(white, np.ones(len(total))).gram(None)[0]
            coupling = self._as_features(white @ root.T, -np.ones(len(total)))
        core = DenseCovariance(interruptibly(robust_inverse_factor, schur), self.basis)
        return BlockFactorisation(BlockCovariance(core, coupling, variance, is_level, root))

    def _as_features(self, border: Matrix, scale: Array) -> Features:
        """The columns of a matrix of the core by the levels, each times its scale."""
        size = border.shape[0]
        features = Features(size, dense_of(border[: self.width]) * scale, slice(0, self.width))
        if size > self.width:
            features.sparse = sparse.csr_array(border[self.width :].T)
            features.sparse.data *= np.repeat(scale, np.diff(features.sparse.indptr))
            features.sparse_at = slice(self.width, size)
        return features

    def _root(self, matrix: Sparse, diagonal: Array) -> Sparse:
        """A triangular R with R Rᵀ = Δ⁻¹."""
        count = len(self.levels)
        blocks = np.zeros((len(diagonal) // count, count, count))
        for a, b in zip(*np.tril_indices(count, -1), strict=True):
            offset = self.levels[a].start - self.levels[b].start
            blocks[:, a, b] = blocks[:, b, a] = matrix.diagonal(offset)[self.levels[b]]
        blocks[:, range(count), range(count)] = diagonal.reshape(count, -1).T * (1 + 1e-13)
        roots = np.linalg.inv(np.linalg.cholesky(blocks)).mT
        parts = [[sparse.diags_array(roots[:, a, b]) if a <= b else None for b in range(count)] for a in range(count)]
        return sparse.block_array(parts, format="csr")


def _first_rows(matrix: Sparse, count: int) -> Array:
    """Dense, without the copy that slicing makes."""
    cells = slice(matrix.indptr[count])
    parts = (matrix.data[cells], matrix.indices[cells], matrix.indptr[: count + 1])
    return sparse.csr_array(parts, (count, matrix.shape[1])).toarray()
