"""K classes: p(k | s) = softmax(basis · s), with K − 1 free scores."""

import numpy as np
from scipy.linalg import helmert

from linbayes.core.arrays import as_float, beside, namespace, on_device
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.data.rows import Rows
from linbayes.inference import softmax_average
from linbayes.inference.likelihoods import Likelihood


class Softmax(Likelihood):
    """The basis is orthonormal and sums to zero, so independent priors by class are independent by score."""

    blur = 0.7

    def __init__(self, classes: int) -> None:
        self.basis = np.ascontiguousarray(helmert(classes).T)

    def loss(self, scores: Array, target: Array) -> Array:
        return self._terms(scores, target)[0]

    def loss_and_slope(self, scores: Array, target: Array) -> tuple[Array, Array]:
        loss, odds, total, chosen = self._terms(scores, target)
        odds /= total
        odds -= chosen
        return loss, _mix(self.basis.T, odds)

    def curvature(self, scores: Array, first: Array, second: Array) -> Array:
        """The covariance of the basis's rows under p."""
        xp, p = namespace(scores), self._probabilities(scores)
        mean = _mix(self.basis.T, p)
        left, right = (xp.take(mean, beside(index, mean), axis=0) for index in (first, second))
        return _mix((self.basis[:, first] * self.basis[:, second]).T, p) - left * right

    def hessian(self, rows: Rows, scores: Array) -> Array:
        """With few features, diag(p) and p pᵀ are summed apart, which spares each row its matrix of pairs."""
        if rows.size > 2 * self.scores - 4 or rows.sparse is not None or on_device(scores):
            return super().hessian(rows, scores)
        p = self._probabilities(scores)
        own = np.tensordot(self.basis[:, :, None] * self.basis[:, None], rows.gram(rows.weighted(p)), (0, 0))
        total = own.transpose(0, 2, 1, 3).reshape(self.scores * rows.size, -1)
        mean, step = self.basis.T @ p * np.sqrt(rows.weighted(1.0)), 256 + (1 << 16) // len(total)
        for first in range(0, len(rows), step):
            outer = (mean[:, None, first : first + step] * rows.dense[:, first : first + step]).reshape(len(total), -1)
            total -= outer @ outer.T
        return total

    def slope_change(self, scores: Array, cov: Array, target: Array) -> Array:
        """`cov` is packed by pairs: one for each row, or one that all share. The change is linear in it."""
        p = self._probabilities(scores)
        variance, pull = softmax_average.series(p, cov, self.basis)
        change = p * (variance / 2 - pull)
        return self.basis.T @ (change - p * change.sum(axis=0))

    def start(self, survey: Survey) -> Array:
        counts: Array = survey.census.classes
        return np.log(counts[:-1] + 0.5) @ self.basis

    def _probabilities(self, scores: Array) -> Array:
        _, odds, total = self._odds(scores)
        odds /= total
        return odds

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
        logits *= chosen
        return xp.log(total) - xp.sum(logits, axis=0), odds, total, chosen


def _mix(matrix: Array, values: Array) -> Array:
    xp = namespace(values)
    mixed = beside(matrix, values) @ xp.reshape(values, (values.shape[0], -1))
    return xp.reshape(mixed, (len(matrix), *values.shape[1:]))
