"""Class means and cross-products, from rows that may have missing cells."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from linbayes.core.arrays import as_float, beside, namespace, to_host
from linbayes.core.errors import LimitError
from linbayes.core.gaussian import refusing_singular
from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import Schema
from linbayes.data.source import fold_run
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Growth, ratio, widened
from linbayes.generative.densities.normal import ClassMoments, refuse_overflow
from linbayes.linalg.products import tiles_for

MOST_ENTRIES = 100_000_000  # in all the matrices of one summary


@record("class_scatter")
class ClassScatter:
    """With d = x − the class's mean, and 0 where missing: `products` is Σ w d dᵀ for each class.

    When a mean moves, the products move with the rows that have both cells. So once a cell is missing,
    `pairs[k, i, j]` is the weight of those rows and `drift[k, i, j]` their Σ w dᵢ. Until then both are None.
    """

    pooled: ClassVar[bool] = False

    moments: ClassMoments
    products: Array
    pairs: Array | None = None
    drift: Array | None = None

    def __post_init__(self) -> None:
        classes, width = self.moments.mean.shape
        check_shapes(products=(self.products, (1 if self.pooled else classes, width, width)))

    @classmethod
    def of(cls, block: Block, columns: Array) -> Self:
        _check_size(1 if cls.pooled else base.class_count(block), len(columns))
        with np.errstate(invalid="ignore", over="ignore"):
            is_tiled = tiles_for(block.numbers) is not None
            if (
                cls.pooled
                and not is_tiled
                and isinstance(block.numbers, np.ndarray)
                and np.isfinite(block.numbers.sum())
            ):
                return cls._of_all_classes(block, columns)
            return fold_run([block] if is_tiled else base.pieces(block), lambda piece: cls._of_piece(piece, columns))

    @classmethod
    def _of_all_classes(cls, block: Block, columns: Array) -> Self:
        """Complete rows, each less its class's mean, need only one product."""
        moments = ClassMoments.of(block, columns)
        assert block.target is not None
        deviations = base.numbers_of(block, columns) - moments.mean.take(block.target, axis=0)
        if block.weight is not None:
            deviations *= np.sqrt(block.weight)[:, None]
        return cls(moments, (deviations.T @ deviations)[None])

    @classmethod
    def _of_piece(cls, block: Block, columns: Array) -> Self:
        classes, width = base.class_count(block), len(columns)
        x = base.floats_of(block, columns) if block.is_sparse else base.numbers_of(block, columns)
        weight = None if block.weight is None else to_host(block.weight)
        count, mean, squares = np.zeros((3, classes, width))
        products = np.zeros((1 if cls.pooled else classes, width, width))
        holes = None
        for k, rows in base.members(block):
            w = None if weight is None else weight[rows]
            count[k], mean[k], product = _complete_products(x, rows, w)
            if not np.isfinite(mean[k]).all():
                _check_size(classes, width)
                holes = np.full((2, classes, width, width), np.nan) if holes is None else holes
                mean[k], product, holes[0, k], holes[1, k] = _filled_products(x, rows, w)
                count[k] = np.diag(holes[0, k])
            squares[k] = np.maximum(np.diag(product), 0)
            products[0 if cls.pooled else k] += product
        if not np.isfinite(squares).all():
            block.refuse_infinities()
            refuse_overflow(squares, block.schema, columns)
        moments = ClassMoments(columns, count, mean, squares)
        if holes is None:
            return cls(moments, products)
        return cls(moments, products, np.where(np.isnan(holes[0]), count[:, None], holes[0]), np.nan_to_num(holes[1]))

    def __add__(self, other: Self) -> Self:
        moments = self.moments + other.moments
        if self.pairs is None and other.pairs is None:
            share = ratio(self.moments.count * other.moments.count, moments.count)
            gap = np.sqrt(share) * (other.moments.mean - self.moments.mean)
            products = (gap.T @ gap)[None] if self.pooled else gap[:, :, None] * gap[:, None]
            products += self.products
            products += other.products
            return type(self)(moments, products)
        sides = zip(self._about(moments.mean), other._about(moments.mean), strict=True)
        return type(self)(moments, *(left + right for left, right in sides))

    def _holes(self) -> tuple[Array, Array]:
        if self.pairs is not None:
            assert self.drift is not None
            return self.pairs, self.drift
        pairs = np.repeat(self.moments.count[:, None], len(self.moments.columns), axis=1)
        return pairs, np.zeros_like(pairs)

    def _about(self, mean: Array) -> tuple[Array, Array, Array]:
        """The products, pairs and drift about other means."""
        pairs, drift = self._holes()
        step = np.where(self.moments.count > 0, self.moments.mean - mean, 0)
        change, moved = _recentred(pairs, drift, step)
        return self.products + (change.sum(axis=0) if self.pooled else change), pairs, moved

    def grown(self, growth: Growth, columns: Array) -> Self:
        own = self.moments.columns

        def wide(matrices: Array) -> Array:
            return widened(widened(matrices, own, columns, 1), own, columns, 2)

        holes = () if self.pairs is None and len(own) == len(columns) else self._holes()
        return type(self)(
            self.moments.grown(growth, columns),
            wide(self.products if self.pooled else growth.classes(self.products)),
            *(wide(growth.classes(matrices)) for matrices in holes),
        )

    def density(self, schema: Schema, smoothing: object) -> base.Density:
        """No smoothing is maximum likelihood."""
        from linbayes.generative.densities.estimate import estimated
        from linbayes.generative.densities.multivariate import Multivariate

        with refusing_singular("smaller weights, or leaving out columns that repeat others"):
            return Multivariate(self, estimated(self, smoothing, schema))


@record("pooled_scatter")
class PooledScatter(ClassScatter):
    """The same, with the classes' products summed."""

    pooled: ClassVar[bool] = True


def _complete_products(x: Array, rows: Array, weight: Array | None) -> tuple[float, Array, Array]:
    """The weight, mean and products of some rows, worked out where they are, about the heaviest of them."""
    origin = as_float(x[int(rows[0 if weight is None else weight.argmax()]), :])
    weight = np.ones(len(rows)) if weight is None else weight
    if tiles := tiles_for(x):
        [gram] = tiles.grams(x, weight[None], rows, np.ascontiguousarray(origin))
        sums, products = gram[-1, :-1], gram[:-1, :-1]
    else:
        root = beside(np.sqrt(weight), x)
        deviations = (_rows(x, rows) - origin) * root[:, None]
        sums, products = to_host(root @ deviations), to_host(deviations.T @ deviations)
    total = float(weight.sum())
    return total, to_host(origin) + sums / total, products - np.outer(sums, sums / total)


def _filled_products(x: Array, rows: Array, weight: Array | None) -> tuple[Array, Array, Array, Array]:
    """The mean, products, pairs and drift of rows with missing cells."""
    xp, cells = namespace(x), _rows(x, rows)
    w = beside((np.ones(len(rows)) if weight is None else weight)[:, None], x)
    is_missing, zeros = xp.isnan(cells), xp.zeros_like(cells)
    present = as_float(~is_missing)
    heaviest = xp.argmax(present * w, axis=0)[None, :]
    origin = xp.take_along_axis(xp.where(is_missing, zeros, cells), heaviest, axis=0)
    deviations = xp.where(is_missing, zeros, cells - origin)
    weighted = (deviations * w).T
    products, pairs, drift = map(to_host, (weighted @ deviations, (present * w).T @ present, weighted @ present))
    shift = ratio(np.diag(drift), np.diag(pairs))
    change, drift = _recentred(pairs, drift, -shift)
    return to_host(origin)[0] + shift, products + change, pairs, drift


def _recentred(pairs: Array, drift: Array, step: Array) -> tuple[Array, Array]:
    """The change in the products, and the new drift, when every deviation grows by `step`."""
    moved = drift + step[..., :, None] * pairs
    return moved * step[..., None, :] + step[..., :, None] * drift.mT, moved


def _rows(x: Array, rows: Array) -> Array:
    return as_float(x[rows] if isinstance(x, np.ndarray) else namespace(x).take(x, beside(rows, x), axis=0))


def _check_size(matrices: int, width: int) -> None:
    if matrices * width**2 > MOST_ENTRIES:
        raise LimitError(
            f"{matrices:,} covariance(s) of {width:,} columns have {matrices * width**2:,} entries; "
            f"the limit is {MOST_ENTRIES:,}. Use fewer columns, or NaiveBayes."
        )
