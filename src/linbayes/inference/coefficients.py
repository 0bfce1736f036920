"""A posterior's coefficients as users read them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
from scipy.special import gammaincinv, ndtr, ndtri

from linbayes.core.errors import InputError
from linbayes.core.gaussian import Gaussian, tail
from linbayes.core.typing import Array
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.solvers.choice import MOST_DENSE
from linbayes.solvers.dense import DenseCovariance

_MOST_COUPLED = 1_000  # the most skewed coefficients, whose correlations their draws allow for
_SCORES = np.linspace(-6, 6, 121)
_SKEWNESSES = np.linspace(-3, 3, 121)


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Arrays here are (reported predictors, slopes and then the intercept)."""

    posterior: Posterior
    report: Reporting

    @cached_property
    def mean(self) -> Array:
        return self._shaped(self.report(self.posterior.expected[None])[0])

    @cached_property
    def sd(self) -> Array:
        cloud = self.posterior.cloud
        variance = self._variance if cloud is None else cloud.variances(self._along, self._variance)
        return self._shaped(self.posterior.coef_scale * np.sqrt(variance))

    def interval(self, level: float) -> tuple[Array, Array]:
        posterior = self.posterior
        levels = [tail(level), 1 - tail(level)]
        if posterior.skewness is not None:
            gaps = [self.sd * _pearson_quantile(q, posterior.skewness) for q in levels]
        elif posterior.cloud is not None:
            quantiles = posterior.cloud.quantiles(self._along, self._variance, levels)
            gaps = [self._shaped(each - posterior.cloud.mean @ self._along) for each in quantiles]
        else:
            noise = posterior.noise
            gaps = [self.sd * (ndtri(q) if noise is None else noise.quantile(q, noise.dependence)) for q in levels]
        return self.mean + gaps[0], self.mean + gaps[1]

    def draws(self, n: int, random: np.random.Generator) -> Array:
        """(n, flat coefficients), in the design's features."""
        if not (isinstance(n, Integral) and n > 0):
            raise InputError(f"The number of draws must be a whole number above 0; got {n!r}.")
        draws = self.posterior.sample(n, random)
        return draws if self.posterior.skewness is None or self.posterior.cloud else self._skewed(draws)

    def sample(self, n: int, random: np.random.Generator) -> Array:
        deviations = self.report(self.draws(n, random)).reshape(n, *self.mean.shape) - self.mean
        return self.mean + self.posterior.coef_scale * deviations

    def free(self, classes: Array | None) -> Gaussian:
        """The Gaussian over the reported values that the others do not fix: all but the last class."""
        contrasts = self.report.contrasts
        covariance = self.posterior.covariance
        names = [name for name, is_free in zip(contrasts.names, contrasts.is_free, strict=True) if is_free]
        if covariance.dimension > 1:
            assert classes is not None
            names = [f"{label}: {name}" for label in classes[:-1] for name in names]
        at = np.flatnonzero(np.tile(contrasts.is_free, covariance.dimension))
        mean = self.mean.ravel()[at]
        sd = self.sd.ravel()[at]
        cloud = self.posterior.cloud
        if isinstance(covariance, DenseCovariance):
            root = self.report(covariance.factor.T)[:, at]
            if cloud is not None:
                along = self._along[:, at]
                root += cloud.axes.T @ (np.linalg.cholesky(cloud.spread).T @ along - along)
            return Gaussian.from_root(mean, root.T, tuple(names))
        if len(at) > MOST_DENSE:
            return Gaussian(mean, sd, tuple(names))
        matrix = self._covariance_of(at) * self.posterior.coef_scale**2
        if cloud is not None:
            along = self._along[:, at]
            matrix += along.T @ (cloud.spread @ along - along)
        matrix /= sd * sd[:, None] + 1e-300
        np.fill_diagonal(matrix, 1 + 1e-13 * len(at))
        return Gaussian(mean, sd[:, None] * np.linalg.cholesky(matrix), tuple(names))

    @cached_property
    def _variance(self) -> Array:
        """Under the Gaussian."""
        return self.report.variances(self.posterior.covariance)

    @cached_property
    def _along(self) -> Array:
        return self.report(self.posterior.directions)

    def _skewed(self, draws: Array) -> Array:
        """Gaussian draws, with each coefficient's value moved to the skewed quantile of its rank, and all the others
        moved with it by their regression on it. That keeps whatever the Gaussian knows of their combinations.
        """
        sd = np.sqrt(self._variance) + 1e-150
        scores = self.report(draws - self.posterior.mean) / sd
        moves = _pearson_moves(scores, self._own_skewness) / sd
        return draws + self.posterior.covariance.times(self._transposed(moves))

    @cached_property
    def _own_skewness(self) -> Array:
        """A coefficient's own skew gives another that times their correlation cubed. These add up to the wanted."""
        assert self.posterior.skewness is not None
        skewness = self.posterior.skewness.flatten()
        at = np.argsort(-abs(skewness), kind="stable")[:_MOST_COUPLED]
        sd = np.sqrt(self._variance[at]) + 1e-150
        cubes = (self._covariance_of(at) / sd / sd[:, None]) ** 3
        skewness[at] = np.linalg.solve(cubes + 0.01 * np.eye(len(at)), 1.01 * skewness[at])
        return skewness

    def _covariance_of(self, at: Array) -> Array:
        """The Gaussian's, among some reported values."""
        rows = []
        for some in np.array_split(at, 1 + len(at) * self.mean.size // (1 << 23)):
            units = np.zeros((len(some), self.mean.size))
            units[np.arange(len(some)), some] = 1
            rows.append(self.report(self.posterior.covariance.times(self._transposed(units)))[:, at])
        return np.vstack(rows)

    def _transposed(self, weights: Array) -> Array:
        by_predictor = self.report.basis.T @ weights.reshape(len(weights), *self.mean.shape)
        return self.report.contrasts.transposed(by_predictor).reshape(len(weights), -1)

    def _shaped(self, values: Array) -> Array:
        return values.reshape(len(self.report.basis), -1)


def _pearson_quantile(q: Array | float, skewness: Array) -> Array:
    """Of the shifted gamma distribution (Pearson's type III) with mean 0, sd 1 and this skewness."""
    shape = 4 / np.maximum(skewness**2, 1e-8)
    gamma = gammaincinv(shape, np.where(skewness < 0, 1 - q, q))
    return np.where(skewness < 0, -1, 1) * (gamma - shape) / np.sqrt(shape)


def _pearson_moves(scores: Array, skewness: Array) -> Array:
    """From normal scores, (draws, coefficients), to Pearson's quantiles of the same ranks, by a table."""
    from scipy.ndimage import map_coordinates

    table = _pearson_quantile(ndtr(_SCORES), _SKEWNESSES[:, None]) - _SCORES
    row = np.interp(skewness, _SKEWNESSES, np.arange(len(_SKEWNESSES)))
    column = (scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
    return map_coordinates(table, np.broadcast_arrays(row, column), order=1, mode="nearest")
