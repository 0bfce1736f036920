"""Two classes: p(1 | η) = σ(η)."""

import numpy as np

from linbayes.core.arrays import as_float, namespace
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.families.base import Family, balanced_rows


class Bernoulli(Family):
    name = "bernoulli"
    latent_variance = 8 / np.pi  # of the probit that has the logistic's slope at zero

    def loss(self, eta: Array, target: Array) -> Array:
        return _softplus(eta[0, ...] * (1 - 2 * as_float(target)))

    def loss_and_slope(self, eta: Array, target: Array) -> tuple[Array, Array]:
        sign = 1 - 2 * as_float(target)
        against = eta * sign
        loss = _softplus(against)
        return loss[0, ...], sign * namespace(eta).exp(against - loss)

    def working_weights(self, eta: Array, target: Array) -> Array:
        odds = namespace(eta).exp(-abs(eta))
        return odds / (1 + odds) ** 2

    def start(self, survey: Survey) -> Array:
        counts = survey.class_counts
        return np.log((counts[1:] + 0.5) / (counts[0] + 0.5))

    def events(self, survey: Survey) -> float:
        return float(survey.class_counts.min())

    def informative_rows(self, survey: Survey) -> float:
        return balanced_rows(survey.class_counts)


def _softplus(x: Array) -> Array:
    xp = namespace(x)
    return xp.maximum(x, 0.0) + xp.log1p(xp.exp(-abs(x)))
