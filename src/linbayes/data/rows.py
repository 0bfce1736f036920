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
        scores = beside(coef[:, self.dense_at], self.dense) @ self.dense
        if self.sparse is not None:
            _kernels().add_products(*self._cells, np.ascontiguousarray(coef[:, self.sparse_at]), False, scores)
        return scores

    def predictor(self, coef: Array) -> Array:
        """The scores with their offset."""
        return self.scores(coef) if self.block.offset is None else self.scores(coef) + self.block.offset

    def gradient(self, slopes: Array) -> Array:
        """slopes X."""
        dense = to_host(beside(slopes, self.dense) @ self.dense.T)
        if self.sparse is None:
            return dense
        sparse = np.zeros((len(slopes), self.sparse.shape[1]))
        _kernels().add_gradients(*self._cells, slopes, sparse)
        return self._merged(dense, sparse)

    def gram(self, weights: Array | None) -> Array:
        """Xᵀ diag(w) X for each row w of `weights`. A single w must not be negative."""
        dense = to_host(products.grams(None if weights is None else beside(weights, self.dense), self.dense))
        if self.sparse is None:
            return dense
        weights = np.ones((1, len(self))) if weights is None else weights
        grams = np.zeros((len(weights), self.size, self.size))
        at = np.arange(self.size)[self.dense_at]
        for gram, weight, corner in zip(grams, weights, dense, strict=True):
            _kernels().add_half_gram(*self._cells, weight, gram[self.sparse_at, self.sparse_at])
            cross = np.zeros((len(at), self.sparse.shape[1]))
            _kernels().add_gradients(*self._cells, np.multiply(self.dense, weight, order="C"), cross)
            gram[at, self.sparse_at] += cross
            gram[np.ix_(at, at)] += corner / 2
        return grams + grams.mT

    def diagonal(self, weights: Array, variance: Array | None) -> Array:
        """The Gram matrix's diagonal, less what the `variance` of the other features absorbs.

        As in belief propagation, a row tells feature j the precision x² / (1/w + Σ over l ≠ j of x² variance).
        """
        xp, squares = namespace(self.dense), self.dense**2
        if variance is None:
            dense = to_host(weights @ squares.T)
            totals, variance = np.zeros(weights.shape), np.zeros((weights.shape[0], self.size))
        else:
            totals, own = self.forms(variance), beside(variance[:, self.dense_at], self.dense)
            others = (xp.maximum(totals[k, :] - squares * own[k, :, None], 0.0) for k in range(len(variance)))
            dense = np.array(
                [to_host((squares / (1 + weights[k, :] * v)) @ weights[k, :]) for k, v in enumerate(others)]
            )
        if self.sparse is None:
            return dense
        sparse = np.zeros((len(variance), self.sparse.shape[1]))
        _kernels().add_diagonals(
            *self._cells, weights, totals, np.ascontiguousarray(variance[:, self.sparse_at]), sparse
        )
        return self._merged(dense, sparse)

    def forms(self, matrices: Array) -> Array:
        """xᵀ M x for each row x and each symmetric M; 2-D `matrices` holds diagonals."""
        if matrices.ndim == 2:
            forms = beside(matrices[:, self.dense_at], self.dense) @ self.dense**2
            if self.sparse is not None:
                _kernels().add_products(*self._cells, np.ascontiguousarray(matrices[:, self.sparse_at]), True, forms)
            return forms
        forms = products.forms(matrices[:, self.dense_at][:, :, self.dense_at], self.dense)
        if self.sparse is not None:
            for matrix, form in zip(matrices, forms, strict=True):
                _kernels().add_forms(*self._cells, matrix[self.sparse_at, self.sparse_at], form)
                cross = np.zeros(self.dense.shape)
                _kernels().add_products(
                    *self._cells, np.ascontiguousarray(matrix[self.dense_at, self.sparse_at]), False, cross
                )
                form += 2 * np.einsum("ij,ij->j", cross, self.dense)
        return forms

    def norms(self, upper: Array) -> Array:
        """‖upper · x‖² for each row x of a dense block."""
        return products.norms(upper, self.dense)

    def matrix(self) -> Array:
        """All features as one dense (features, rows) array."""
        return self.dense if self.sparse is None else self._merged(self.dense.T, self.sparse.toarray()).T

    def _merged(self, dense: Array, sparse: Array) -> Array:
        merged = np.zeros((len(dense), self.size))
        merged[:, self.sparse_at] = sparse
        merged[:, self.dense_at] += dense
        return merged

    @property
    def _cells(self) -> tuple[Array, Array, Array]:
        return self.sparse.indptr, self.sparse.indices, self.sparse.data


def _kernels() -> Any:
    from linbayes.data import kernels

    return kernels
