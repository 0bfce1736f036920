"""What every family knows. Its mathematics is written once, against the array API."""

from abc import ABC, abstractmethod

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.moments import Survey


class Family(ABC):
    """The loss is −ln p(target | η). The linear predictor η is (dimension, ..., rows), and the target (rows,)."""

    name: str
    basis: Array = np.ones((1, 1))  # (reported predictors, dimension), with orthonormal columns
    latent_variance = np.inf  # of the noise that turns η into a class; other families have none
    usual_eta = 5.0  # as an sd of log odds or log rates, already extreme

    @property
    def dimension(self) -> int:
        return int(self.basis.shape[1])

    @abstractmethod
    def loss_and_slope(self, eta: Array, target: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def working_weights(self, eta: Array, target: Array) -> Array:
        """The loss's second derivative. For several classes, the w of which it is diag(w) − w wᵀ / Σw in the logits."""

    @abstractmethod
    def start(self, survey: Survey) -> Array:
        """The best η for a model with no columns."""

    @abstractmethod
    def events(self, survey: Survey) -> float:
        """The weight of the rarest outcome, without which an intercept has no estimate."""

    @abstractmethod
    def informative_rows(self, survey: Survey) -> float:
        """How many rows the table is worth: all of them, unless an outcome is rare."""

    def unit(self, survey: Survey, has_intercept: bool) -> float:
        """Of a linear predictor."""
        return 1.0

    def loss(self, eta: Array, target: Array) -> Array:
        return self.loss_and_slope(eta, target)[0]

    def slope_change(self, eta: Array, variance: Array, target: Array) -> Array:
        """What a small variance of η adds to the average slope, on the host."""
        low, high, centre = (self.loss_and_slope(eta + z * np.sqrt(abs(variance)), target)[1] for z in (-1, 1, 0))
        return (low + high) / 2 - centre


def balanced_rows(counts: Array) -> float:
    """The rows of two even classes that tell as much of a logit as these counts do of the average one."""
    return float(4 * (counts * (1 - counts / counts.sum())).mean())
