"""Counts with mean eˢ."""

import numpy as np
from scipy.special import gammaln

from linbayes.core.arrays import beside, namespace, to_host
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.inference.likelihoods import Likelihood


class Poisson(Likelihood):
    def loss_and_slope(self, scores: Array, target: Array) -> tuple[Array, Array]:
        mean = _mean(scores)
        log_factorial = beside(gammaln(to_host(target) + 1), target)
        return (mean - target * scores)[0, ...] + log_factorial, mean - target

    def curvature(self, scores: Array, first: Array, second: Array) -> Array:
        return _mean(scores)

    def start(self, survey: Survey) -> Array:
        assert survey.target is not None
        return np.log(survey.target.mean + 0.5 / (survey.target.weight + 1))


def _mean(scores: Array) -> Array:
    xp = namespace(scores)
    return xp.exp(xp.minimum(scores, 300.0))  # a trial step may overshoot; it must fail, not overflow
