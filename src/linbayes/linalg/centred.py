"""The commonest large block, plain numbers stored by row, used where it lies."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from linbayes.core.typing import Array
from linbayes.linalg import kernels, tiles
from linbayes.linalg.features import Features


class CentredFeatures(Features):
    """The numbers less their centre, and then a constant. Each cell is centred as it is read.

    Any other product, and any block with a gap, uses the copy that `centred` makes.
    """

    def __init__(self, numbers: Array, centre: Array, centred: Callable[[], Array]) -> None:
        self.numbers = numbers
        self.centre = centre
        self.centred = centred
        self.size = len(centre) + 1
        self.dense_at = slice(None)

    @cached_property
    def dense(self) -> Array:  # type: ignore[override]  # a cached property can be written to
        return self.centred()

    def __len__(self) -> int:
        return len(self.numbers)

    def beside(self, values: Array) -> Array:
        return values

    def matvec(self, coef: Array) -> Array:
        if len(coef) > 1:
            return super().matvec(coef)
        result = kernels.centred_scores(self.numbers, self.centre, np.ascontiguousarray(coef[0]))
        return result[None] if np.isfinite(result.sum()) else super().matvec(coef)

    def rmatvec(self, values: Array) -> Array:
        if len(values) > 1:
            return super().rmatvec(values)
        result = kernels.centred_gradient(self.numbers, self.centre, np.ascontiguousarray(values[0]))
        return result[None] if np.isfinite(result).all() else super().rmatvec(values)

    def norms(self, upper: Array) -> Array:
        if self.size > tiles.MOST_COLUMNS:
            return super().norms(upper)
        [norms] = tiles.norms(self.numbers, self.centre[None], upper.T[None])
        return norms if np.isfinite(norms.sum()) else super().norms(upper)

    def gram(self, weights: Array | None) -> Array:
        if self.size > tiles.MOST_COLUMNS:
            return super().gram(weights)
        each = np.ones((1, len(self))) if weights is None else weights
        grams = tiles.grams(self.numbers, each, centre=self.centre)
        return grams if np.isfinite(grams).all() else super().gram(weights)
