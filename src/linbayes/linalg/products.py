"""Products of a dense (features, rows) array, each by the route that is quickest for its shape and layout."""

import math
from functools import cache, reduce
from operator import add
from types import ModuleType

import numpy as np

from linbayes.core.arrays import beside, namespace
from linbayes.core.jit import SMALL, is_jit_enabled
from linbayes.core.typing import Array, Matrix

_TILE = 1 << 16  # cells that stay in the second-level cache through a matrix product


def tiles_for(rows: Matrix) -> ModuleType | None:
    """The module `tiles` if it suits this array, or None."""
    if not isinstance(rows, np.ndarray) or rows.size < SMALL or not is_jit_enabled():
        return None
    from linbayes.linalg import tiles

    return tiles if rows.shape[1] <= tiles.MOST_COLUMNS else None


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


def square_index(count: int) -> Array:
    """The same, from the number of pairs."""
    return pair_index(math.isqrt(2 * count))


def unpacked(packed: Array) -> Array:
    """From (pairs, rows) to (rows, scores, scores)."""
    return np.ascontiguousarray(packed.T).take(square_index(len(packed)), axis=1)


def by_pair(cov: Array, scores: int) -> Array:
    """A covariance of all coefficients as one symmetric matrix for each pair of scores, as `forms` takes them."""
    first, second = pairs(scores)
    blocks = cov.reshape((scores, len(cov) // scores) * 2)[first, :, second, :]
    return (blocks + blocks.mT) / 2


def norms(upper: Array, dense: Array) -> Array:
    """‖upper · x‖² for each row x, in panels that skip most of the triangle's zeros."""
    size = len(upper)
    if _is_by_row(dense) and (tiles := tiles_for(dense.T)):
        return tiles.norms(dense.T, np.zeros((1, size)), upper.T[None])[0]
    upper, step = beside(upper, dense), -(-size // min(max(size // 24, 1), 8))
    panels = (_product(upper[at : min(at + step, size), at:], dense[at:, :]) for at in range(0, size, step))
    return reduce(add, (_column_dots(panel, panel) for panel in panels))


def forms(matrices: Array, dense: Array) -> Array:
    """xᵀ M x for each symmetric M and each row x."""
    xp, (size, rows) = namespace(dense), dense.shape
    if xp is not np:
        return xp.stack([_column_dots(beside(matrix, dense) @ dense, dense) for matrix in matrices])
    if rows < 16 or size * len(matrices) < 50:
        return _column_dots(matrices @ dense, dense)
    return (_paired_forms if len(matrices) > 2 * size else _banded_forms)(matrices, np.ascontiguousarray(dense))


def _paired_forms(matrices: Array, dense: Array) -> Array:
    """The products of pairs of features serve all the matrices."""
    first, second = pairs(len(dense))
    packed, step = matrices[:, first, second] * (2 - (first == second)), max(32, 2 * _TILE // len(first))
    parts = (dense[:, at : at + step] for at in range(0, dense.shape[1], step))
    return np.hstack([packed @ (x[first] * x[second]) for x in parts])


def _banded_forms(matrices: Array, dense: Array) -> Array:
    """One product a band of features takes that band of every matrix, from the diagonal on."""
    (count, size, _), rows = matrices.shape, dense.shape[1]
    band, forms = max(8, size // 8 // count), np.zeros((count, rows))
    step = max(256, 2 * _TILE // (band * count))
    for j in range(0, size, band):
        doubled = (matrices[:, j : j + band, j:] * np.where(np.arange(size - j) < band, 1, 2)).reshape(-1, size - j)
        for first in range(0, rows, step):
            x = dense[j:, first : first + step]
            forms[:, first : first + step] += _column_dots((doubled @ x).reshape(count, -1, x.shape[1]), x[:band])
    return forms


def grams(weights: Array | None, dense: Array) -> Array:
    """Σ w x xᵀ for each row w of `weights`. A single w must not be negative."""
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
    return _banded_grams(weights, np.ascontiguousarray(dense))


def _banded_grams(weights: Array, dense: Array) -> Array:
    """One product a band of features fills that band of every Gram matrix, from the diagonal on."""
    count, (size, rows) = len(weights), dense.shape
    grams = np.zeros((count, size, size))
    band = max(1, 128 // count, size // 16)
    step = max(256, _TILE // (band * count))
    for first in range(0, rows, step):
        x, w = dense[:, first : first + step], weights[:, None, first : first + step]
        for j in range(0, size, band):
            scaled = (w * x[j : j + band]).reshape(-1, x.shape[1])
            grams[:, j : j + band, j:] += (scaled @ x[j:].T).reshape(count, -1, size - j)
    return np.triu(grams) + np.triu(grams, 1).mT


def _is_by_row(dense: Array) -> bool:
    return isinstance(dense, np.ndarray) and dense.strides[0] < dense.strides[1]


def _product(matrix: Array, dense: Array) -> Array:
    """matrix · dense, laid out as `dense` is."""
    return (dense.T @ matrix.T).T if _is_by_row(dense) else matrix @ dense


def _column_dots(left: Array, right: Array) -> Array:
    xp = namespace(left)
    return np.einsum("...ji,ji->...i", left, right) if xp is np else xp.sum(left * right, axis=-2)


def mixed(matrix: Array, values: Array) -> Array:
    """matrix · values along their first axis, where the values are."""
    xp = namespace(values)
    product = beside(matrix, values) @ xp.reshape(values, (values.shape[0], -1))
    return xp.reshape(product, (len(matrix), *values.shape[1:]))
