"""Linear regression from a root of its Gram matrix: Gaussian at each noise level, and the noise integrated out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from linbayes.core.errors import IdentifiabilityError
from linbayes.core.gaussian import Gaussian, upper_root
from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array
from linbayes.families import noise
from linbayes.families.noise import Noise
from linbayes.inference.diagnostics import Diagnostics
from linbayes.inference.hyperparameters import SHARED_SPREAD, Hyperparameters, Moments
from linbayes.inference.identifiability import refuse_aliasing
from linbayes.inference.posterior import Posterior
from linbayes.inference.prior import HELD, Prior, shared_ratio
from linbayes.inference.roots import Root
from linbayes.solvers.base import Covariance
from linbayes.solvers.choice import SMALL
from linbayes.solvers.dense import DenseCovariance
from linbayes.solvers.low_rank import IndependentCovariance, LowRankCovariance
from linbayes.terms.design import Design

_MANY = 100  # coefficients
_BASIS = _ONE = np.ones((1, 1))


class _Spectrum(NamedTuple):
    """The SVD of the features times their prior sds, once those with flat priors are eliminated."""

    sd: Array
    values: Array
    vectors: Array  # (directions, features)
    target: Array  # along each direction
    rest: float  # the sum of squares that no direction explains


class _Mixture(NamedTuple):
    """Over the noise, in the spectrum's directions, with prior sds as units."""

    noise: Noise
    log_evidence: float
    mean: Array
    within: Array  # the average of the variances
    unseen: float  # the same, off the directions
    between: Array  # (grid, directions): a root of the covariance of the means


@dataclass(eq=False)
class Conjugate:
    root: Root
    design: Design
    base: Prior  # which features are flat or held, and the means: what no tuning changes
    rows: float
    unit: float  # the target's sd
    least_noise: float  # in that unit
    noise_sd: float | None

    def __post_init__(self) -> None:
        sd = self.base.sd
        matrix = self.root.matrix
        flat = np.flatnonzero(sd == np.inf)
        self.flat = flat[np.argsort(self.design.is_slope[flat], kind="stable")]
        self.proper = np.flatnonzero((sd > HELD) & (sd < np.inf))
        target = matrix[:, -1] - matrix[:, :-1] @ self.base.mean
        upper = upper_root(np.column_stack([matrix[:, self.flat], matrix[:, self.proper], target]))
        count = len(self.flat)
        upper = np.vstack([upper, np.zeros((max(count + 1 - len(upper), 0), upper.shape[1]))])
        # The root is now [[corner, right], [0, remainder]], with the flat features first.
        corner = upper[:count, :count]
        self.right = upper[:count, count:]
        self.remainder = upper[count:, count:]
        inverse, is_singular = lapack.dtrtri(corner) if count else (corner, 0)
        self.inverse: Array = inverse
        lengths = np.linalg.norm(corner, axis=0) + 1e-300
        if count > self.design.intercept.is_fitted and (
            is_singular or not abs(lengths[:, None] * inverse).sum() < 1e12
        ):
            _, values, vectors = interruptibly(np.linalg.svd, corner / lengths)
            refuse_aliasing(self.design, self.flat, vectors[values < 1e-12])
        self.log_volume = float(np.log(abs(np.diag(corner))).sum())
        self.spectrum: _Spectrum | None = None

    def moments(self, hyperparameters: Hyperparameters) -> Moments:
        """Of the coefficients that have a proper prior."""
        spectrum = self._spectrum(hyperparameters.prior)
        mixture = self._mixture(spectrum)
        vectors = spectrum.vectors
        mean, variance = np.zeros((2, self.design.size))
        mean[self.proper] = spectrum.sd * (mixture.mean @ vectors)
        spread = 1 - (1 - mixture.within) @ vectors**2 + ((mixture.between @ vectors) ** 2).sum(axis=0)
        variance[self.proper] = spectrum.sd**2 * spread
        return Moments(mean**2, variance)

    def posterior(self, prior: Prior) -> Posterior:
        spectrum = self._spectrum(prior)
        mixture = self._mixture(spectrum)
        if prior.is_learned and not self.noise_sd:
            mixture = self._with_following_scale(spectrum, mixture, prior.scale)
        is_classical = prior.name == "flat" and not self.noise_sd
        found = self._classical(spectrum.rest) if is_classical else mixture.noise
        slopes = spectrum.sd * (mixture.mean @ spectrum.vectors)
        mean = prior.mean.copy()
        mean[self.proper] += slopes
        mean[self.flat] += self.inverse @ (self.right[:, -1] - self.right[:, :-1] @ slopes)
        mean[self.design.constant] += self.root.origin
        covariance = self._covariance(prior, spectrum, mixture, found.variance)
        diagnostics = Diagnostics("least squares" if is_classical else "exact")
        if isinstance(covariance, LowRankCovariance):
            diagnostics = replace(diagnostics, solver="dual")
        return Posterior(mean, covariance, mixture.log_evidence, diagnostics, found)

    def _covariance(self, prior: Prior, spectrum: _Spectrum, mixture: _Mixture, variance: float) -> Covariance:
        """The flat coefficients follow the others, so the directions that they follow are made axes too."""
        size = self.design.size
        sd = spectrum.sd
        axes = spectrum.vectors.T
        count = len(self.flat)
        if len(sd) > (known := axes.shape[1]):
            axes = np.hstack([axes, np.linalg.qr(np.hstack([axes, (self.right[:, :-1] * sd).T]))[0][:, known:]])
        within = np.append(mixture.within, np.full(axes.shape[1] - known, mixture.unseen))
        spread = sd[:, None] * np.hstack([axes * np.sqrt(within), (mixture.between @ spectrum.vectors).T])
        root = np.zeros((size, count + spread.shape[1]))
        root[self.proper, count:] = spread
        root[self.flat] = self.inverse @ np.hstack([np.sqrt(variance) * np.eye(count), -self.right[:, :-1] @ spread])
        if len(sd) == axes.shape[1]:
            held = np.zeros((size, np.count_nonzero(prior.sd <= HELD)))
            held[prior.sd <= HELD] = HELD * np.eye(held.shape[1])
            return DenseCovariance(Gaussian.from_root(prior.mean, np.hstack([root, held])).factor, _BASIS)
        placed = np.zeros((size, axes.shape[1]))
        placed[self.proper] = axes
        prior_sd = np.where(prior.sd < np.inf, prior.sd, 0) * mixture.unseen**0.5
        if size <= max(SMALL, 2 * axes.shape[1]):
            return DenseCovariance(Gaussian.from_subspace(prior.mean, root, prior_sd, placed).factor, _BASIS)
        white = IndependentCovariance(np.ones((1, root.shape[1])), _BASIS)
        return LowRankCovariance(root.T, white, IndependentCovariance(prior_sd[None] ** 2, _BASIS, placed.T[None]))

    def _spectrum(self, prior: Prior) -> _Spectrum:
        sd = prior.sd[self.proper]
        last = self.spectrum
        if last is not None and (ratio := shared_ratio(sd, last.sd)):
            return last._replace(sd=sd, values=last.values * ratio)  # a common factor leaves the vectors as they are
        self.spectrum = self._by_eigenvalues(sd) or self._by_singular_values(sd)
        return self.spectrum

    def _by_eigenvalues(self, sd: Array) -> _Spectrum | None:
        """Twice as quick, but squares the matrix. None if its rounding would show beside the noise."""
        scaled = self.remainder[:, :-1] * sd
        target = self.remainder[:, -1]
        if not _MANY <= len(sd) < len(scaled):
            return None
        gram = scaled.T @ scaled
        if np.linalg.norm(gram) > 1e8 * min(target[-1] ** 2 / self.rows, (self.noise_sd or np.inf) ** 2):
            return None
        squares, vectors = interruptibly(np.linalg.eigh, gram)
        is_real = squares > 1e-14 * squares[-1]
        inverse = is_real / np.sqrt(np.where(is_real, squares, 1))
        along = target @ scaled @ vectors * inverse
        errors = target - scaled @ (vectors @ (along * inverse))
        return _Spectrum(sd, squares * inverse, vectors.T, along, float(errors @ errors))

    def _by_singular_values(self, sd: Array) -> _Spectrum:
        scaled = self.remainder[:, :-1] * sd
        target = self.remainder[:, -1]
        lengths = np.linalg.norm(self.root.matrix[:, self.proper], axis=0) * sd
        order = np.argsort(-lengths, kind="stable")  # keeps small singular values accurate
        left, values, vectors = interruptibly(partial(np.linalg.svd, full_matrices=False), scaled[:, order])
        values[values < 1e-14 * (abs(vectors) @ lengths[order])] = 0  # rounding, not data
        along = target @ left
        return _Spectrum(sd, values, vectors[:, np.argsort(order)], along, float(((target - left @ along) ** 2).sum()))

    def _log_likelihood(self, spectrum: _Spectrum, variances: Array, ratios: Array | float = 1.0) -> Array:
        """ln p(y | σ²), the coefficients integrated out, with the prior's variances times `ratios`."""
        totals = variances[:, None] + ratios * spectrum.values**2
        misfit = spectrum.rest / variances + (spectrum.target**2 / totals).sum(axis=1)
        volume = (self.rows - len(self.flat)) * np.log(2 * np.pi * variances)
        volume += np.log(totals / variances[:, None]).sum(axis=1)
        return -(misfit + volume) / 2 - self.log_volume

    def _mixture(self, spectrum: _Spectrum) -> _Mixture:
        log_likelihood = partial(self._log_likelihood, spectrum)
        return self._averaged(spectrum, *noise.integrated(log_likelihood, self.unit, self.least_noise, self.noise_sd))

    def _with_following_scale(self, spectrum: _Spectrum, held: _Mixture, scale: float) -> _Mixture:
        """With few rows, noise and a wide prior explain the same variance, so a learned scale must give way as the
        noise grows. At each noise it takes one step of Fisher scoring, and is then integrated out by Laplace's method.
        """
        squares = spectrum.values**2
        weights = squares / (squares + held.noise.variance) ** 2
        slope = weights.sum() / (weights @ squares + SHARED_SPREAD**-2 / 2)

        def ratios(variances: Array) -> Array:
            return np.maximum(1 - slope * (variances[:, None] - held.noise.variance), 0.01)

        def log_likelihood(variances: Array) -> Array:
            ratio = ratios(variances)
            effective = ratio * squares / (ratio * squares + variances[:, None])
            information = 2 * (effective**2).sum(axis=1) + SHARED_SPREAD**-2
            penalty = (np.log(scale**2 * ratio[:, 0]) / 2 / SHARED_SPREAD) ** 2 + np.log(information)
            return self._log_likelihood(spectrum, variances, ratio) - penalty / 2

        variances, probabilities, _ = noise.integrated(log_likelihood, self.unit, self.least_noise)
        return self._averaged(spectrum, variances, probabilities, held.log_evidence, ratios(variances))

    def _averaged(
        self, spectrum: _Spectrum, variances: Array, probabilities: Array, log_evidence: float, ratios: Array = _ONE
    ) -> _Mixture:
        gains = ratios / (variances[:, None] + ratios * spectrum.values**2)
        means = gains * (spectrum.values * spectrum.target)
        mean = probabilities @ means
        within = (probabilities * variances) @ gains
        unseen = float((probabilities * ratios[:, 0]).sum())
        between = np.sqrt(probabilities)[:, None] * (means - mean)
        is_balanced = self.design.intercept.is_fitted and not self.design.has_baselines
        free = len(self.flat) + len(self.proper) - len(self.design.categories) * is_balanced
        dependence = min(float(len(self.flat) + (1 - within / unseen).sum()) / max(free, 1), 1.0)
        return _Mixture(Noise(variances, probabilities, dependence), log_evidence, mean, within, unseen, between)

    def _classical(self, squares: float) -> Noise:
        if (freedom := self.rows - len(self.flat)) <= 0:
            raise IdentifiabilityError(
                f"With prior=None, n_samples = {self.rows:g} leaves nothing to estimate the noise from beside "
                f"{len(self.flat)} coefficients. Give more rows, noise_sd or a prior."
            )
        return Noise(np.array([max(squares / freedom, (1e-30 * self.unit) ** 2)]), np.ones(1), freedom=freedom)
