"""A quantity with Gaussian noise. Its learned sd, and the predictive distribution, are in `noise`."""

import numpy as np

from linbayes.core.arrays import namespace
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.families.base import Family


class Gaussian(Family):
    """The loss is that at unit noise, less its constant. Dividing by the variance gives it at any other."""

    name = "gaussian"
    usual_eta = 0.3  # in the target's sds. Where few rows cannot tell signal from noise, most is taken for noise

    def loss_and_slope(self, eta: Array, target: Array) -> tuple[Array, Array]:
        error = eta - target
        return error[0, ...] ** 2 / 2, error

    def working_weights(self, eta: Array, target: Array) -> Array:
        return namespace(eta).ones_like(eta)

    def start(self, survey: Survey) -> Array:
        return survey.quantity.average

    def events(self, survey: Survey) -> float:
        return survey.census.weight

    def informative_rows(self, survey: Survey) -> float:
        return survey.census.weight

    def unit(self, survey: Survey, has_intercept: bool) -> float:
        return unit_of(survey, has_intercept)


def unit_of(survey: Survey, has_intercept: bool) -> float:
    """The target's own unit: its sd, or its root mean square where no intercept takes up its mean."""
    target = survey.quantity
    variance = target.variance[0] * (target.low[0] < target.high[0])
    size = float(np.sqrt(variance + target.mean[0] ** 2))
    return (float(np.sqrt(variance)) if has_intercept else size) or size or 1.0
