"""K classes: p(k | η) = softmax(basis · η), with K − 1 free predictors."""

import numpy as np
from scipy.linalg import helmert

from linbayes.core.arrays import as_float, beside, namespace
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.families.base import Family, balanced_rows
from linbayes.linalg.products import mixed


class Categorical(Family):
    """The basis is orthonormal and sums to zero, so independent priors by class are independent by predictor."""

    name = "categorical"
    latent_variance = 1 / 0.7  # near a Gumbel variable's

    def __init__(self, classes: int) -> None:
        self.basis = np.ascontiguousarray(helmert(classes).T)

    def loss(self, eta: Array, target: Array) -> Array:
        return self._terms(eta, target)[0]

    def loss_and_slope(self, eta: Array, target: Array) -> tuple[Array, Array]:
        loss, odds, total, chosen = self._terms(eta, target)
        odds /= total
        odds -= chosen
        return loss, mixed(self.basis.T, odds)

    def working_weights(self, eta: Array, target: Array) -> Array:
        _, odds, total = self._odds(eta)
        odds /= total
        return odds

    def slope_change(self, eta: Array, variance: Array, target: Array) -> Array:
        """`variance` is that of each logit's distance from the mean logit under p. The change is linear in it."""
        p = self.working_weights(eta, target)
        change = p * variance / 2
        return self.basis.T @ (change - p * change.sum(axis=0))

    def start(self, survey: Survey) -> Array:
        return np.log(survey.class_counts + 0.5) @ self.basis

    def events(self, survey: Survey) -> float:
        return float(survey.class_counts.min())

    def informative_rows(self, survey: Survey) -> float:
        return balanced_rows(survey.class_counts)

    def _odds(self, eta: Array) -> tuple[Array, Array, Array]:
        xp = namespace(eta)
        logits = mixed(self.basis, eta)
        logits -= xp.max(logits, axis=0)
        odds = xp.exp(logits)
        return logits, odds, xp.sum(odds, axis=0)

    def _terms(self, eta: Array, target: Array) -> tuple[Array, Array, Array, Array]:
        xp = namespace(eta)
        logits, odds, total = self._odds(eta)
        classes = np.arange(len(self.basis)).reshape(-1, *[1] * (eta.ndim - 1))
        chosen = as_float(beside(classes, eta) == target)
        logits *= chosen
        return xp.log(total) - xp.sum(logits, axis=0), odds, total, chosen
