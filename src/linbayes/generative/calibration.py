"""Calibration of naive Bayes, which counts correlated evidence many times over."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from linbayes.core.typing import Array
from linbayes.generative.mixture import softmax

MOST_SCORES = 20_000
_STRAY = 1e-4  # the share of labels taken to be plainly wrong, so that one of them cannot flatten the rest
_START = np.log([1.0, 20.0])
_DOUBT = 2.0  # the prior sd of ln slope and ln knee; that of each bias is 1


@dataclass(frozen=True)
class Calibration:
    """Log likelihoods are multiplied by a factor and shifted by `bias`.

    The factor shrinks the best class's lead m over the next to slope · knee · ln(1 + m / knee):
    in proportion while it is small, and ever more as it grows.
    """

    slope: float
    knee: float
    bias: Array

    @classmethod
    def fitted(cls, likelihoods: Array, labels: Array, weight: Array, shares: Array) -> Calibration:
        """The most probable map, given held-out log likelihoods and the classes' shares in training."""
        from scipy.optimize import minimize

        gaps, lead = likelihoods - likelihoods.max(axis=0), _lead(likelihoods)
        log_shares, own = np.log(np.maximum(shares, 1e-300)), (labels, np.arange(len(labels)))
        start = np.append(_START, np.zeros(len(shares)))
        precision = np.append([_DOUBT**-2] * 2, np.ones(len(shares)))

        def loss(point: Array) -> tuple[float, Array]:
            slope, knee = np.exp(point[:2])
            factor = _factor(lead, slope, knee)
            p = softmax(factor * gaps + (point[2:] + log_shares)[:, None])
            right = p[own]
            p[own] -= 1
            p *= weight * right / (right + _STRAY)
            along = (p * gaps).sum(axis=0)
            gradient = np.append([along @ factor, along @ (factor - slope / (1 + lead / knee))], p.sum(axis=1))
            pull = precision * (point - start)
            return pull @ (point - start) / 2 - weight @ np.log(right + _STRAY), gradient + pull

        options = {"ftol": 1e-14, "gtol": 1e-8, "maxiter": 300}
        point = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-20, 20)] * len(start), options=options).x
        return cls(np.exp(point[0]), np.exp(point[1]), point[2:, None])

    def factor(self, likelihoods: Array) -> Array:
        return _factor(_lead(likelihoods), self.slope, self.knee)

    def __call__(self, likelihoods: Array) -> Array:
        return self.factor(likelihoods) * likelihoods + self.bias


def _lead(likelihoods: Array) -> Array:
    top = np.sort(likelihoods, axis=0)[-2:]
    return top[-1] - top[0]


def _factor(lead: Array, slope: float, knee: float) -> Array:
    relative = np.maximum(lead / knee, 1e-300)
    return slope * np.log1p(relative) / relative
