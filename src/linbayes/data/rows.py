"""A block's features, and the few products with them that every linear model needs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, reduce
from operator import add
from typing import Any

import numpy as np

from linbayes.core.arrays import beside, namespace, to_host
from linbayes.core.jit import tiles_for
from linbayes.core.typing import Array
from linbayes.data.block import Block

_TILE = 1 << 16  # cells that stay in the second-level cache through a matrix product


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
            self._sparse("add_products", np.ascontiguousarray(coef[:, self.sparse_at]), False, scores)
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
        self._sparse("add_gradients", slopes, sparse)
        return self._merged(dense, sparse)

    def gram(self, weights: Array | None) -> Array:
        """Xᵀ diag(w) X for each row w of `weights`. A single w must not be negative."""
        dense = to_host(_dense_gram(self.dense, None if weights is None else beside(weights, self.dense)))
        if self.sparse is None:
            return dense
        weights = np.ones((1, len(self))) if weights is None else weights
        grams = np.zeros((len(weights), self.size, self.size))
        at = np.arange(self.size)[self.dense_at]
        for gram, weight, corner in zip(grams, weights, dense, strict=True):
            self._sparse("add_half_gram", weight, gram[self.sparse_at, self.sparse_at])
            cross = np.zeros((len(at), self.sparse.shape[1]))
            self._sparse("add_gradients", np.multiply(self.dense, weight, order="C"), cross)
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
        self._sparse("add_diagonals", weights, totals, np.ascontiguousarray(variance[:, self.sparse_at]), sparse)
        return self._merged(dense, sparse)

    def forms(self, matrices: Array) -> Array:
        """xᵀ M x for each row x and each symmetric M; 2-D `matrices` holds diagonals."""
        if matrices.ndim == 2:
            forms = beside(matrices[:, self.dense_at], self.dense) @ self.dense**2
            if self.sparse is not None:
                self._sparse("add_products", np.ascontiguousarray(matrices[:, self.sparse_at]), True, forms)
            return forms
        forms = _dense_forms(matrices[:, self.dense_at][:, :, self.dense_at], self.dense)
        if self.sparse is not None:
            for matrix, form in zip(matrices, forms, strict=True):
                self._sparse("add_forms", matrix[self.sparse_at, self.sparse_at], form)
                cross = np.zeros(self.dense.shape)
                self._sparse("add_products", np.ascontiguousarray(matrix[self.dense_at, self.sparse_at]), False, cross)
                form += 2 * np.einsum("ij,ij->j", cross, self.dense)
        return forms

    def norms(self, upper: Array) -> Array:
        """‖upper · x‖² for each row of a dense block, in panels that skip most of the triangle's zeros."""
        if _is_by_row(self.dense) and (tiles := tiles_for(self.dense.T)):
            return tiles.norms(self.dense.T, np.zeros((1, self.size)), upper.T[None])[0]
        size, upper = self.size, beside(upper, self.dense)
        step = -(-size // min(max(size // 24, 1), 8))
        panels = (_product(upper[at : min(at + step, size), at:], self.dense[at:, :]) for at in range(0, size, step))
        return reduce(add, (_column_dots(panel, panel) for panel in panels))

    def matrix(self) -> Array:
        """All features as one dense (features, rows) array."""
        return self.dense if self.sparse is None else self._merged(self.dense.T, self.sparse.toarray()).T

    def _merged(self, dense: Array, sparse: Array) -> Array:
        merged = np.zeros((len(dense), self.size))
        merged[:, self.sparse_at] = sparse
        merged[:, self.dense_at] += dense
        return merged

    def _sparse(self, name: str, *arguments: Any) -> None:
        from linbayes.data import kernels

        getattr(kernels, name)(self.sparse.indptr, self.sparse.indices, self.sparse.data, *arguments)


@cache
def pairs(scores: int) -> tuple[Array, Array]:
    """The order in which pairs of scores are packed."""
    return np.triu_indices(scores)


@cache
def pair_index(scores: int) -> Array:
    """For scores a and b, the position of their pair."""
    index = np.zeros((scores, scores), int)
    index[pairs(scores)] = index.T[pairs(scores)] = np.arange(len(pairs(scores)[0]))
    return index


def by_pair(cov: Array, scores: int) -> Array:
    """A covariance of all coefficients as one symmetric matrix for each pair of scores, as `forms` takes them."""
    first, second = pairs(scores)
    blocks = cov.reshape((scores, len(cov) // scores) * 2)[first, :, second, :]
    return (blocks + blocks.mT) / 2


def _is_by_row(dense: Array) -> bool:
    return isinstance(dense, np.ndarray) and dense.strides[0] < dense.strides[1]


def _product(matrix: Array, dense: Array) -> Array:
    """matrix · dense, laid out as `dense` is."""
    return (dense.T @ matrix.T).T if _is_by_row(dense) else matrix @ dense


def _column_dots(left: Array, right: Array) -> Array:
    xp = namespace(left)
    return np.einsum("ji,ji->i", left, right) if xp is np else xp.sum(left * right, axis=0)


def _dense_forms(matrices: Array, dense: Array) -> Array:
    xp, (size, rows) = namespace(dense), dense.shape
    if xp is not np or size > 4 * len(matrices) - 4:
        return xp.stack([_column_dots(_product(beside(m, dense), dense), dense) for m in matrices])
    # Many matrices: the products of pairs of features serve them all.
    first, second = pairs(size)
    packed, step = matrices[:, first, second] * (2 - (first == second)), max(32, 2 * _TILE // len(first))
    parts = (np.ascontiguousarray(dense[:, at : at + step]) for at in range(0, rows, step))
    return np.concatenate([(x[first] * x[second]).T @ packed.T for x in parts]).T


def _dense_gram(dense: Array, weights: Array | None) -> Array:
    xp, (size, rows) = namespace(dense), dense.shape
    several = weights is not None and weights.shape[0] > 1 and size >= 12
    is_narrow = 8 <= size <= 32 and (weights is None or weights.shape[0] == 1)  # BLAS is at its worst
    if (several or is_narrow or _is_by_row(dense)) and (tiles := tiles_for(dense.T)):
        return tiles.grams(dense.T, np.ones((1, rows)) if weights is None else weights)
    if weights is None or (weights.shape[0] == 1 and size > 16):
        scaled = dense if weights is None else dense * xp.sqrt(weights)
        return (scaled @ scaled.T)[None, ...]  # BLAS sees that this is symmetric, and does half the work
    count = weights.shape[0]
    if xp is not np and count > 1:
        return xp.stack([(dense * weights[k, :]) @ dense.T for k in range(count)])
    if count == 1 or rows * size * count < 2 * _TILE:
        return (dense * weights[:, None, :]) @ dense.T
    # Many weights: one product a band of features fills that band of every Gram matrix, from the diagonal on.
    dense, grams = np.ascontiguousarray(dense), np.zeros((count, size, size))
    band = max(1, 128 // count, size // 16)
    step = max(256, _TILE // (band * count))
    for first in range(0, rows, step):
        x, w = dense[:, first : first + step], weights[:, None, first : first + step]
        for j in range(0, size, band):
            scaled = (w * x[j : j + band]).reshape(-1, x.shape[1])
            grams[:, j : j + band, j:] += (scaled @ x[j:].T).reshape(count, -1, size - j)
    return np.triu(grams) + np.triu(grams, 1).mT
