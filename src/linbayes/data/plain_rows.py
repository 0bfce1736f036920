"""The commonest large block, plain numbers stored by row, used where it lies."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from linbayes.core import tiles
from linbayes.core.typing import Array
from linbayes.data import kernels
from linbayes.data.block import Block
from linbayes.data.rows import Rows


class PlainRows(Rows):
    """Centres each cell as it reads it. Anything else, and any block with a gap, gets the centred copy."""

    def __init__(self, block: Block, centre: Array, centred: Callable[[], Array]) -> None:
        self.block, self.centre, self.centred = block, centre, centred
        self.size, self.dense_at = len(centre) + 1, slice(None)

    @cached_property
    def dense(self) -> Array:
        return self.centred()

    def scores(self, coef: Array) -> Array:
        if len(coef) > 1:
            return super().scores(coef)
        scores = kernels.centred_scores(self.block.numbers, self.centre, np.ascontiguousarray(coef[0]))
        return scores[None] if np.isfinite(scores.sum()) else super().scores(coef)

    def gradient(self, slopes: Array) -> Array:
        if len(slopes) > 1:
            return super().gradient(slopes)
        gradient = kernels.centred_gradient(self.block.numbers, self.centre, np.ascontiguousarray(slopes[0]))
        return gradient[None] if np.isfinite(gradient).all() else super().gradient(slopes)

    def norms(self, upper: Array) -> Array:
        if self.size > tiles.MOST_COLUMNS:
            return super().norms(upper)
        [norms] = tiles.norms(self.block.numbers, self.centre[None], upper.T[None])
        return norms if np.isfinite(norms.sum()) else super().norms(upper)

    def gram(self, weights: Array | None) -> Array:
        if self.size > tiles.MOST_COLUMNS:
            return super().gram(weights)
        each = np.ones((1, len(self))) if weights is None else weights
        grams = tiles.grams(self.block.numbers, each, centre=self.centre)
        return grams if np.isfinite(grams).all() else super().gram(weights)
