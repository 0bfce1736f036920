"""A block's features, and the few products with them that every linear model needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from linbayes.core import products
from linbayes.core.arrays import beside, namespace, to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block


@dataclass(eq=False)
class Rows:
    """Each of `size` features is in `dense` (features, rows) or in `sparse` (CSR, rows by features).

    Arguments and results have one leading axis, over scores or pairs of scores. Results by row
    stay where the rows are; results by feature come to the host.
    """

    block: Block
    size: int
    dense: Array
    dense_at: Any
    sparse: Any = None
    sparse_at: slice | None = None

    def __len__(self) -> int:
        return len(self.block)

    def scores(self, coef: Array) -> Array:
        """coef Xᵀ."""
        own = self.beside(coef[:, self.dense_at])
        scores = own * self.dense if own.shape[1] == 1 else own @ self.dense  # NumPy is slow to multiply by 1 × 1
        if self.sparse is not None:
            _kernels().add_products(*self._csr, np.ascontiguousarray(coef[:, self.sparse_at]), False, scores)
        return scores

    def predictor(self, coef: Array) -> Array:
        """The scores with their offset."""
        return self.scores(coef) if self.block.offset is None else self.scores(coef) + self.block.offset

    def beside(self, values: Array) -> Array:
        """`values`, where the rows are."""
        return beside(values, self.block.numbers)

    def weighted(self, values: Array) -> Array:
        return values if self.block.weight is None else values * self.block.weight

    def gradient(self, slopes: Array) -> Array:
        """slopes X."""
        dense = to_host(self.beside(slopes) @ self.dense.T)
        if self.sparse is None:
            return dense
        sparse = np.zeros((len(slopes), self.sparse.shape[1]))
        _kernels().add_gradients(*self._csr, slopes, sparse)
        return self._merged(dense, sparse)

    def gram(self, weights: Array | None) -> Array:
        """Xᵀ diag(w) X for each row w of `weights`. A single w must not be negative."""
        dense = to_host(products.grams(None if weights is None else self.beside(weights), self.dense))
        if self.sparse is None:
            return dense
        weights = np.ones((1, len(self))) if weights is None else weights
        grams = np.zeros((len(weights), self.size, self.size))
        at = np.arange(self.size)[self.dense_at]
        for gram, weight, corner in zip(grams, weights, dense, strict=True):
            _kernels().add_half_gram(*self._csr, weight, gram[self.sparse_at, self.sparse_at])
            cross = np.zeros((len(at), self.sparse.shape[1]))
            _kernels().add_gradients(*self._csr, np.multiply(self.dense, weight, order="C"), cross)
            gram[at, self.sparse_at] += cross
            gram[np.ix_(at, at)] += corner / 2
        return grams + grams.mT

    def hessian(self, curvature: Array) -> Array:
        """From each row's second derivatives by pair of scores to their weighted sum's, by coefficient."""
        grams = self.gram(self.weighted(curvature))
        if len(grams) == 1:
            return grams[0]
        blocks = grams[products.square_index(len(grams))]
        return blocks.transpose(0, 2, 1, 3).reshape(len(blocks) * self.size, -1)

    def diagonal(self, weights: Array, variance: Array | None) -> Array:
        """The Gram matrix's diagonal, less what the `variance` of the other features absorbs.

        As in belief propagation, a row tells feature j the precision x² / (1/w + Σ over l ≠ j of x² variance).
        """
        xp, squares = namespace(self.dense), self.dense**2
        if variance is None:
            dense = to_host(weights @ squares.T)
            totals, variance = np.zeros(weights.shape), np.zeros((weights.shape[0], self.size))
        else:
            totals, own = self.forms(variance), self.beside(variance[:, self.dense_at])
            others = (xp.maximum(totals[k, :] - squares * own[k, :, None], 0.0) for k in range(len(variance)))
            dense = np.array(
                [to_host((squares / (1 + weights[k, :] * v)) @ weights[k, :]) for k, v in enumerate(others)]
            )
        if self.sparse is None:
            return dense
        sparse = np.zeros((len(variance), self.sparse.shape[1]))
        _kernels().add_diagonals(*self._csr, weights, totals, np.ascontiguousarray(variance[:, self.sparse_at]), sparse)
        return self._merged(dense, sparse)

    def forms(self, matrices: Array) -> Array:
        """xᵀ M x for each row x and each symmetric M; 2-D `matrices` holds diagonals."""
        if matrices.ndim == 2:
            forms = self.beside(matrices[:, self.dense_at]) @ self.dense**2
            if self.sparse is not None:
                _kernels().add_products(*self._csr, np.ascontiguousarray(matrices[:, self.sparse_at]), True, forms)
            return forms
        forms = products.forms(matrices[:, self.dense_at][:, :, self.dense_at], self.dense)
        if self.sparse is not None:
            for matrix, form in zip(matrices, forms, strict=True):
                _kernels().add_forms(*self._csr, matrix[self.sparse_at, self.sparse_at], form)
                cross = np.zeros(self.dense.shape)
                _kernels().add_products(
                    *self._csr, np.ascontiguousarray(matrix[self.dense_at, self.sparse_at]), False, cross
                )
                form += 2 * np.einsum("ij,ij->j", cross, self.dense)
        return forms

    def norms(self, upper: Array) -> Array:
        """‖upper · x‖² for each row x of a dense block."""
        return products.norms(upper, self.dense)

    def matrix(self) -> Array:
        """All features as one dense (features, rows) array."""
        return self.dense if self.sparse is None else self._merged(self.dense.T, self.sparse.toarray()).T

    def inner_products(self, variance: Array) -> Array:
        """X diag(variance) Xᵀ, on the host."""
        scaled = to_host(self.dense) * np.sqrt(variance[self.dense_at, None])
        if self.sparse is None:
            return scaled.T @ scaled
        return scaled.T @ scaled + (self.sparse * variance[self.sparse_at] @ self.sparse.T).toarray()

    def cells(self) -> tuple[Array, Array, Array]:
        """The row, feature and value of each stored cell, on the host."""
        dense, features = to_host(self.dense), np.arange(self.size)
        cells = np.tile(np.arange(len(self)), len(dense)), np.repeat(features[self.dense_at], len(self)), dense.ravel()
        if self.sparse is None:
            return cells
        more = self.sparse.tocoo()
        row, feature, value = cells
        return (
            np.append(row, more.row),
            np.append(feature, features[self.sparse_at][more.col]),
            np.append(value, more.data),
        )

    def _merged(self, dense: Array, sparse: Array) -> Array:
        merged = np.zeros((len(dense), self.size))
        merged[:, self.sparse_at] = sparse
        merged[:, self.dense_at] += dense
        return merged

    @property
    def _csr(self) -> tuple[Array, Array, Array]:
        return self.sparse.indptr, self.sparse.indices, self.sparse.data


def _kernels() -> Any:
    from linbayes.data import kernels

    return kernels
