"""A regression's posterior, and its coefficients as users read them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaincinv, ndtri

from linbayes.core.gaussian import Gaussian, tail
from linbayes.core.records import record
from linbayes.core.typing import Array, Seed
from linbayes.data.contrasts import Contrasts
from linbayes.inference.draws import Draws
from linbayes.inference.noise import Noise
from linbayes.inference.problem import Adjustment, Approximation


@record
class Posterior:
    """Over a design's features, one score's after another."""

    gaussian: Gaussian
    log_evidence: float
    method: str
    # A skewed posterior's long tail lies where probabilities no longer change, so the Gaussian with its
    # moments predicts worse than expectation propagation's, which is kept here where the two differ.
    predictive: Gaussian | None = None
    skewness: Array | None = None  # of each reported coefficient
    draws: Draws | None = None  # around `predictive`, where even that predicts poorly
    noise: Noise | None = None
    adjustment: Adjustment | None = None

    @classmethod
    def of(cls, approximation: Approximation, method: str) -> Posterior:
        return cls(approximation.gaussian, approximation.log_evidence, method)


def reported(contrasts: Contrasts, basis: Array, coef: Array) -> Array:
    """From (..., free coefficients) to (..., reported scores, slopes and then the intercept)."""
    by_score = contrasts.report(coef.reshape(*coef.shape[:-1], basis.shape[1], -1))
    return by_score if len(basis) == 1 else basis @ by_score


@dataclass(frozen=True, eq=False)
class Reporting:
    """How the coefficients that inference works in move the reported ones."""

    contrasts: Contrasts
    basis: Array
    to_design: Callable[[Array], Array] = np.asarray
    rest: Array = 0.0  # the variance of each reported coefficient that they leave out

    def __call__(self, moves: Array) -> Array:
        """From one move a row to one row of all reported coefficients."""
        return reported(self.contrasts, self.basis, self.to_design(moves)).reshape(len(moves), -1)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Arrays here are (reported scores, slopes and then the intercept)."""

    posterior: Posterior
    contrasts: Contrasts
    basis: Array

    @cached_property
    def mean(self) -> Array:
        return reported(self.contrasts, self.basis, self.posterior.gaussian.mean)

    @cached_property
    def sd(self) -> Array:
        gaussian = self.posterior.gaussian
        if not gaussian.is_diagonal:
            return np.linalg.norm(reported(self.contrasts, self.basis, gaussian.factor.T), axis=0)
        variance = self.contrasts.report_variance(gaussian.factor.reshape(self.basis.shape[1], -1) ** 2)
        return np.sqrt(self.basis**2 @ variance)

    def interval(self, level: float) -> tuple[Array, Array]:
        low, high = (self.mean + self.sd * self._standard_quantile(q) for q in (tail(level), 1 - tail(level)))
        return low, high

    def _standard_quantile(self, q: float) -> Array:
        """Of the shifted gamma distribution (Pearson's type III) with each coefficient's skewness."""
        noise, skewness = self.posterior.noise, self.posterior.skewness
        if skewness is None:
            return ndtri(q) if noise is None else noise.quantile(q, noise.share)
        shape = 4 / np.maximum(skewness**2, 1e-8)
        gamma = gammaincinv(shape, np.where(skewness < 0, 1 - q, q))
        return np.where(skewness < 0, -1, 1) * (gamma - shape) / np.sqrt(shape)

    def draws(self, n: int, random_state: Seed) -> Array:
        """(n, free coefficients), in the design's features."""
        random, gaussian, noise = np.random.default_rng(random_state), self.posterior.gaussian, self.posterior.noise
        draws = gaussian.sample(n, random)
        return draws if noise is None else gaussian.mean + (draws - gaussian.mean) * noise.stretches(n, random)[:, None]

    def sample(self, n: int, random_state: Seed) -> Array:
        return reported(self.contrasts, self.basis, self.draws(n, random_state))

    def free(self, classes: Any) -> Gaussian:
        """The Gaussian over the reported values that the others do not fix: all but the last class and level."""
        gaussian, free, scores = self.posterior.gaussian, self.contrasts.free, self.basis.shape[1]
        names = [name for name, is_free in zip(self.contrasts.names, free, strict=True) if is_free]
        if scores > 1:
            names = [f"{label}: {name}" for label in classes[:-1] for name in names]
        mean = self.mean[:scores, free].ravel()
        if gaussian.is_diagonal:
            return Gaussian(mean, self.sd[:scores, free].ravel(), tuple(names))
        root = reported(self.contrasts, self.basis, gaussian.factor.T)[:, :scores, free]
        return Gaussian.from_root(mean, root.reshape(len(root), -1).T, tuple(names))
