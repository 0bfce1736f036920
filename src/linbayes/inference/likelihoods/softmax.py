"""K classes: p(k | s) = softmax(basis · s), with K − 1 free scores."""

import numpy as np
from scipy.linalg import helmert

from linbayes.core.arrays import as_float, beside, namespace
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.inference.likelihoods import Likelihood


class Softmax(Likelihood):
    """The basis is orthonormal and sums to zero, so independent priors by class are independent by score."""

    def __init__(self, classes: int) -> None:
        self.basis = np.ascontiguousarray(helmert(classes).T)

    def loss(self, scores: Array, target: Array) -> Array:
        return self._terms(scores, target)[0]

    def loss_and_slope(self, scores: Array, target: Array) -> tuple[Array, Array]:
        loss, odds, total, chosen = self._terms(scores, target)
        return loss, _mix(self.basis.T, odds / total - chosen)

    def curvature(self, scores: Array, first: Array, second: Array) -> Array:
        """The covariance of the basis's rows under p."""
        xp = namespace(scores)
        _, odds, total = self._odds(scores)
        mean = _mix(self.basis.T, odds / total)
        left, right = (xp.take(mean, beside(index, mean), axis=0) for index in (first, second))
        return _mix((self.basis[:, first] * self.basis[:, second]).T, odds / total) - left * right

    def start(self, survey: Survey) -> Array:
        counts: Array = survey.census.classes
        return np.log(counts[:-1] + 0.5) @ self.basis

    def _odds(self, scores: Array) -> tuple[Array, Array, Array]:
        xp, logits = namespace(scores), _mix(self.basis, scores)
        logits -= xp.max(logits, axis=0)
        odds = xp.exp(logits)
        return logits, odds, xp.sum(odds, axis=0)

    def _terms(self, scores: Array, target: Array) -> tuple[Array, Array, Array, Array]:
        xp = namespace(scores)
        logits, odds, total = self._odds(scores)
        classes = np.arange(len(self.basis)).reshape(-1, *[1] * (scores.ndim - 1))
        chosen = as_float(beside(classes, scores) == target)
        return xp.log(total) - xp.sum(logits * chosen, axis=0), odds, total, chosen


def _mix(matrix: Array, values: Array) -> Array:
    xp = namespace(values)
    mixed = beside(matrix, values) @ xp.reshape(values, (values.shape[0], -1))
    return xp.reshape(mixed, (len(matrix), *values.shape[1:]))
