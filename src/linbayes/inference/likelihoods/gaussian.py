"""A quantity with Gaussian noise of known sd. The loss leaves out the constant ½ ln 2πσ²."""

from dataclasses import dataclass

from linbayes.core.arrays import namespace
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.inference.likelihoods import Likelihood


@dataclass(frozen=True)
class SquaredError(Likelihood):
    noise_sd: float

    def loss_and_slope(self, scores: Array, target: Array) -> tuple[Array, Array]:
        error = (scores - target) / self.noise_sd
        return error[0, ...] ** 2 / 2, error / self.noise_sd

    def curvature(self, scores: Array, first: Array, second: Array) -> Array:
        return namespace(scores).full_like(scores, self.noise_sd**-2)

    def start(self, survey: Survey) -> Array:
        assert survey.target is not None
        return survey.target.average
