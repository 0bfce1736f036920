"""The per-row mathematics of each family, written once against the array API."""

from abc import ABC, abstractmethod

import numpy as np

from linbayes.core.arrays import namespace
from linbayes.core.products import pairs
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.data.rows import Rows


class Likelihood(ABC):
    """Scores have shape (free scores, ..., rows), and the target (rows,). The loss is −ln p(target | scores)."""

    basis: Array = np.ones((1, 1))  # (reported scores, free scores), with orthonormal columns
    blur = 0.0  # averaging over scores of variance v is much like dividing them by √(1 + blur · v)

    @property
    def scores(self) -> int:
        return int(self.basis.shape[1])

    @abstractmethod
    def loss_and_slope(self, scores: Array, target: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def curvature(self, scores: Array, first: Array, second: Array) -> Array:
        """The loss's second derivatives for the pairs of scores (first[i], second[i]): shape (pairs, rows)."""

    @abstractmethod
    def start(self, survey: Survey) -> Array:
        """The best scores for a model with no columns."""

    def loss(self, scores: Array, target: Array) -> Array:
        return self.loss_and_slope(scores, target)[0]

    def hessian(self, rows: Rows, scores: Array) -> Array:
        return rows.hessian(self.curvature(scores, *pairs(self.scores)))

    def mean_curvature(self, rows: Rows, coef: Array) -> Array:
        """(1, rows), averaged over the scores, each of which would depend on the order of the classes."""
        scores, each = rows.predictor(coef.reshape(self.scores, -1)), np.arange(self.scores)
        return namespace(scores).mean(self.curvature(scores, each, each), axis=0, keepdims=True)

    def slope_change(self, scores: Array, cov: Array, target: Array) -> Array:
        """What a small variance of the score adds to the average slope, on the host. Several scores override this."""
        low, high, centre = (self.loss_and_slope(scores + z * np.sqrt(abs(cov)), target)[1] for z in (-1, 1, 0))
        return (low + high) / 2 - centre
