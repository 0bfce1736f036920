"""Two classes: p(1 | s) = σ(s)."""

import numpy as np

from linbayes.core.arrays import as_float, namespace
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.inference.likelihoods import Likelihood


class Bernoulli(Likelihood):
    blur = np.pi / 8

    def loss(self, scores: Array, target: Array) -> Array:
        return _softplus(scores[0, ...] * (1 - 2 * as_float(target)))

    def loss_and_slope(self, scores: Array, target: Array) -> tuple[Array, Array]:
        sign = 1 - 2 * as_float(target)
        against = scores * sign
        loss = _softplus(against)
        return loss[0, ...], sign * namespace(scores).exp(against - loss)

    def curvature(self, scores: Array, first: Array, second: Array) -> Array:
        odds = namespace(scores).exp(-abs(scores))
        return odds / (1 + odds) ** 2

    def start(self, survey: Survey) -> Array:
        counts: Array = survey.census.classes
        return np.log((counts[1:2] + 0.5) / (counts[0] + 0.5))


def _softplus(x: Array) -> Array:
    xp = namespace(x)
    return xp.maximum(x, 0.0) + xp.log1p(xp.exp(-abs(x)))
