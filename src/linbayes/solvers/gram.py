"""A curvature that is held as matrices, and so needs no rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from linbayes.core.typing import Array, Matrix, Sparse
from linbayes.linalg.features import Features, dense_of


@dataclass(frozen=True, eq=False)
class Gram:
    """Bᵀ G B for each predictor's coefficients. G is `matrix`, dense or CSR, or else the Kronecker product
    `classes` ⊗ `matrix`. B is `basis` (directions, features), or else the identity.
    """

    matrix: Matrix
    dimension: int = 1
    basis: Array | None = None
    classes: Array | None = None

    @property
    def is_plain(self) -> bool:
        return self.basis is None and self.classes is None

    @property
    def directions(self) -> int:
        """At least the rank, for each predictor."""
        if self.basis is not None:
            return len(self.basis)
        return int(self.matrix.shape[0]) // (self.dimension if self.classes is None else 1)

    @property
    def entries(self) -> int:
        """At least the non-zeros of `averaged`."""
        if self.basis is not None:
            return int(np.count_nonzero(self.basis.any(axis=0))) ** 2
        return int(self.matrix.nnz) if isinstance(self.matrix, sparse.sparray) else self.directions**2

    def __add__(self, other: Gram) -> Gram:
        """Both must be plain."""
        return Gram(self.matrix + other.matrix, self.dimension)

    def __mul__(self, factor: float) -> Gram:
        return replace(self, matrix=self.matrix * factor)

    def times(self, vectors: Array) -> Array:
        if self.is_plain:
            return vectors @ self.matrix
        inner = vectors.reshape(len(vectors) * self.dimension, -1)
        inner = inner if self.basis is None else inner @ self.basis.T
        if self.classes is None:
            image = (inner.reshape(len(vectors), -1) @ self.matrix).reshape(inner.shape)
        else:
            image = (self.classes @ (inner @ self.matrix).reshape(len(vectors), self.dimension, -1)).reshape(
                inner.shape
            )
        return (image if self.basis is None else image @ self.basis).reshape(vectors.shape)

    def diagonal(self, basis: Array) -> Array:
        matrix = self.averaged().matrix
        diagonal = matrix.diagonal() if self.basis is None else (self.basis * (matrix @ self.basis)).sum(axis=0)
        if self.classes is None:
            return diagonal[None]
        by_class = ((basis @ self.classes) * basis).sum(axis=1)
        return np.outer(by_class / by_class.mean(), diagonal)

    def of_constant(self, at: int) -> Array:
        size = self.directions
        if self.is_plain and isinstance(self.matrix, np.ndarray):
            return self.matrix[at::size, at::size]
        unit = sparse.csr_array(([1.0], ([0], [at])), (1, size if self.basis is None else self.basis.shape[1]))
        return self.moved(unit).explicit("dense")

    def averaged(self) -> Gram:
        if self.classes is not None:
            return Gram(self.matrix * (np.trace(self.classes) / self.dimension), 1, self.basis)
        if self.dimension == 1:
            return self
        own = (slice(first, first + self.directions) for first in range(0, self.matrix.shape[0], self.directions))
        return Gram(sum(self.matrix[at, at] for at in own) / self.dimension, 1, self.basis)

    def explicit(self, form: str) -> Matrix:
        is_sparse = form == "sparse"
        matrix = sparse.csr_array(self.matrix) if is_sparse else dense_of(self.matrix)
        if self.basis is not None:
            matrix = _sandwich(sparse.csr_array(self.basis.T) if is_sparse else self.basis.T, matrix)
        if self.classes is None:
            return matrix
        return sparse.kron(self.classes, matrix, "csr") if is_sparse else np.kron(self.classes, matrix)

    def moved(self, transfer: Matrix) -> Gram:
        if self.basis is not None:
            return replace(self, basis=(transfer @ self.basis.T).T)
        new, old = transfer.shape
        is_mostly_new = sparse.issparse(transfer) and new > 2 * old
        return replace(
            self, matrix=_sandwich(transfer, sparse.csr_array(self.matrix) if is_mostly_new else self.matrix)
        )


@dataclass(frozen=True, eq=False)
class BorderedGram:
    """A sparse Gram matrix while it is summed, with the rows of the dense features kept dense."""

    dense_at: Array
    border: Array
    first_sparse: int
    own: Sparse

    @classmethod
    def of(cls, features: Features, weight: Array) -> BorderedGram:
        border, own = features.bordered_gram(weight)
        first = 0 if features.sparse is None or features.sparse_at is None else features.sparse_at.start
        return cls(np.arange(features.size)[features.dense_at], border, first, own)

    def __add__(self, other: BorderedGram) -> BorderedGram:
        return replace(self, border=self.border + other.border, own=self.own + other.own)

    def assembled(self) -> sparse.csr_array:
        count, size = self.border.shape
        own = self.own
        starts = np.pad(own.indptr, (self.first_sparse, size - self.first_sparse - own.shape[0]), "edge")
        rest = sparse.csr_array((own.data, own.indices + self.first_sparse, starts), (size, size))
        if self.dense_at[-1] >= count:  # among the sparse features
            border = self.border.copy()
            border[:, self.dense_at] /= 2  # the corner comes in twice
            placing = sparse.csr_array((np.ones(count), (self.dense_at, np.arange(count))), (size, count))
            half = placing @ sparse.csr_array(border)
            return half + half.T + rest
        # Written out row by row, since sparse products would cost more than the sums did.
        starts = np.append(size * np.arange(count), size * count + count * np.arange(size - count + 1))
        values = np.append(self.border, self.border[:, count:].T)
        columns = np.append(
            np.tile(np.arange(size, dtype=np.int32), count), np.tile(np.arange(count, dtype=np.int32), size - count)
        )
        return (
            sparse.csr_array((values, columns, starts.astype(np.int32 if starts[-1] < 2**31 else int)), (size, size))
            + rest
        )


def _sandwich(outer: Matrix, matrix: Matrix) -> Matrix:
    """outer · matrix · outerᵀ for a symmetric matrix, in each predictor's block of it."""
    count = matrix.shape[0] // outer.shape[1]
    if count > 1 and sparse.issparse(outer):
        outer = sparse.kron(sparse.eye_array(count), outer, "csr")
    elif count > 1:
        blocks = dense_of(matrix).reshape(count, outer.shape[1], count, -1).swapaxes(1, 2)
        return (outer @ blocks @ outer.T).swapaxes(1, 2).reshape(count * len(outer), -1)
    product = outer @ (outer @ matrix).T
    return product.tocsr() if isinstance(product, sparse.sparray) else product
