"""A matrix of rows by features, and the few products with it that every linear model needs."""

from __future__ import annotations

from dataclasses import dataclass
from types import ModuleType

import numpy as np
from scipy import sparse

from linbayes.core.arrays import beside, to_host
from linbayes.core.typing import Array, Matrix, Sparse
from linbayes.linalg import products

_FEW_VECTORS = 1  # up to which a sparse matrix is read once for each, rather than once for all


@dataclass(eq=False)
class Features:
    """The matrix X. Each of its `size` features is in `dense` (features, rows) or in `sparse` (CSR, rows by features).

    Arguments and results have one leading axis, over vectors. Results by row stay on the device that the rows are
    on, and results by feature come to the host.
    """

    size: int
    dense: Array
    dense_at: slice | Array
    sparse: Sparse | None = None
    sparse_at: slice | None = None

    @classmethod
    def of(cls, dense: Array) -> Features:
        return cls(dense.shape[0], dense, slice(None))

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    def beside(self, values: Array) -> Array:
        """`values`, where the rows are."""
        return beside(values, self.dense)

    def matvec(self, coef: Array) -> Array:
        """coef Xᵀ."""
        own = self.beside(coef[:, self.dense_at])
        result = own * self.dense if own.shape[1] == 1 else own @ self.dense  # NumPy is slow to multiply by 1 × 1
        if self.sparse is None:
            return result
        if len(coef) > _FEW_VECTORS:
            return result + (self.sparse @ coef[:, self.sparse_at].T).T
        _kernels().add_products(*self._csr, np.ascontiguousarray(coef[:, self.sparse_at]), False, result)
        return result

    def rmatvec(self, values: Array) -> Array:
        """values X."""
        dense = to_host(self.beside(values) @ self.dense.T)
        if self.sparse is None:
            return dense
        if len(values) > _FEW_VECTORS:
            return self._merged(dense, values @ self.sparse)
        return self._merged(dense, self._sparse_sums(values, squared=False))

    def gram(self, weights: Array | None) -> Array:
        """Xᵀ diag(w) X for each row w of `weights`. A single w must not be negative."""
        corners = self._corners(weights)
        if self.sparse is None:
            return corners
        weights = np.ones((1, len(self))) if weights is None else weights
        halves = np.zeros((len(weights), self.size, self.size))
        at = np.arange(self.size)[self.dense_at]
        for half, weight, corner in zip(halves, weights, corners, strict=True):
            _kernels().add_half_gram(*self._csr, weight, half[self.sparse_at, self.sparse_at])
            half[at, self.sparse_at] += self._border(weight)
            half[np.ix_(at, at)] += corner / 2
        return halves + halves.mT

    def bordered_gram(self, weight: Array) -> tuple[Array, Sparse]:
        """Xᵀ diag(weight) X in two parts: the dense features' rows of it, and the sparse features' own block."""
        [corner] = self._corners(weight[None, :])
        if self.sparse is None:
            return corner, sparse.csr_array((0, 0))
        if self.sparse.nnz == len(self) and (np.diff(self.sparse.indptr) == 1).all():  # one category, so a diagonal
            squares = np.bincount(self.sparse.indices, weight * self.sparse.data**2, self.sparse.shape[1])
            each = np.arange(len(squares) + 1, dtype=np.int32)
            return self._merged(corner, self._border(weight)), sparse.csr_array(
                (squares, each[:-1], each), (len(squares),) * 2
            )
        values = self.sparse.data * np.repeat(weight, np.diff(self.sparse.indptr))
        weighted = sparse.csr_array((values, self.sparse.indices, self.sparse.indptr), self.sparse.shape)
        return self._merged(corner, self._border(weight)), self.sparse.T.tocsr() @ weighted

    def gram_diagonal(self, weights: Array) -> Array:
        """weights X²."""
        dense = to_host(self.beside(weights) @ (self.dense**2).T)
        return dense if self.sparse is None else self._merged(dense, self._sparse_sums(weights, squared=True))

    def forms(self, matrices: Array) -> Array:
        """xᵀ M x for each row x and each symmetric M."""
        forms = products.forms(matrices[:, self.dense_at][:, :, self.dense_at], self.dense)
        if self.sparse is not None:
            for matrix, form in zip(matrices, forms, strict=True):
                _kernels().add_forms(*self._csr, matrix[self.sparse_at, self.sparse_at], form)
                border = np.ascontiguousarray(matrix[self.dense_at, self.sparse_at])
                cross = np.zeros(self.dense.shape)
                _kernels().add_products(*self._csr, border, False, cross)
                form += 2 * np.einsum("ij,ij->j", cross, self.dense)
        return forms

    def diagonal_forms(self, diagonals: Array) -> Array:
        """diagonals (X²)ᵀ."""
        forms = self.beside(diagonals[:, self.dense_at]) @ self.dense**2
        if self.sparse is not None:
            _kernels().add_products(*self._csr, np.ascontiguousarray(diagonals[:, self.sparse_at]), True, forms)
        return forms

    def norms(self, upper: Array) -> Array:
        """‖upper · x‖² for each row x, where all features are dense."""
        return products.norms(upper, self.dense)

    def matrix(self) -> Array:
        """All features as one dense (features, rows) array."""
        return self.dense if self.sparse is None else self._merged(self.dense.T, self.sparse.toarray()).T

    def kernel(self, variance: Array) -> Array:
        """X diag(variance) Xᵀ, on the host."""
        scaled = to_host(self.dense) * np.sqrt(variance[self.dense_at, None])
        if self.sparse is None:
            return scaled.T @ scaled
        return scaled.T @ scaled + (self.sparse * variance[self.sparse_at] @ self.sparse.T).toarray()

    def cells(self) -> tuple[Array, Array, Array]:
        """The row, feature and value of each stored cell, on the host."""
        dense = to_host(self.dense)
        features = np.arange(self.size)
        row = np.tile(np.arange(len(self)), len(dense))
        feature = np.repeat(features[self.dense_at], len(self))
        if self.sparse is None:
            return row, feature, dense.ravel()
        more = self.sparse.tocoo()
        return (
            np.append(row, more.row),
            np.append(feature, features[self.sparse_at][more.col]),
            np.append(dense, more.data),
        )

    def _corners(self, weights: Array | None) -> Array:
        return to_host(products.grams(None if weights is None else self.beside(weights), self.dense))

    def _border(self, weight: Array) -> Array:
        """The Gram matrix's block of dense by sparse features."""
        return self._sparse_sums(np.multiply(self.dense, weight, order="C"), squared=False)

    def _sparse_sums(self, values: Array, squared: bool) -> Array:
        assert self.sparse is not None
        sums = np.zeros((len(values), self.sparse.shape[1]))
        _kernels().add_gradients(*self._csr, np.ascontiguousarray(values), squared, sums)
        return sums

    def _merged(self, dense: Array, sparse: Array) -> Array:
        merged = np.zeros((len(dense), self.size))
        merged[:, self.sparse_at] = sparse
        merged[:, self.dense_at] += dense
        return merged

    @property
    def _csr(self) -> tuple[Array, Array, Array]:
        assert self.sparse is not None
        return self.sparse.indptr, self.sparse.indices, self.sparse.data


def dense_of(matrix: Matrix) -> Array:
    return matrix.toarray() if isinstance(matrix, sparse.sparray) else matrix


def _kernels() -> ModuleType:
    """Imported late, since Numba is slow to load."""
    from linbayes.linalg import kernels

    return kernels
