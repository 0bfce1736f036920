"""Linear regression from a root of its Gram matrix: Gaussian at each noise level, and the noise integrated out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import softmax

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
        self.last: tuple[Array, _Mixture] | None = None  # with its spectrum's sds

    def moments(self, hyperparameters: Hyperparameters) -> Moments:
        """Of the coefficients that have a proper prior."""
        spectrum = self._spectrum(hyperparameters.prior)
        mixture = self._mixture(spectrum)
        vectors = spectrum.vectors
        mean, variance = np.zeros((2, self.design.size))
        mean[self.proper] = spectrum.sd * (mixture.mean @ vectors)
        spread = 1 - (1 - mixture.within) @ vectors**2 + ((mixture.between @ vectors) ** 2).sum(axis=0)
        variance[self.proper] = spectrum.sd**2 * spread
        return Moments.of(self.design, mean, variance)

    def posterior(self, prior: Prior) -> Posterior:
        spectrum = self._spectrum(prior)
        mixture = self._mixture(spectrum)
        if prior.hyperprior is not None and not prior.hyperprior.least and not self.noise_sd:
            mixture = self._over_scales(spectrum, mixture, prior)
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
        if last is not None and (sd == last.sd).all():
            return last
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

    def _log_likelihood(self, spectrum: _Spectrum, variances: Array) -> Array:
        """ln p(y | σ²), the coefficients integrated out."""
        totals = variances[:, None] + spectrum.values**2
        misfit = spectrum.rest / variances + (spectrum.target**2 / totals).sum(axis=1)
        volume = (self.rows - len(self.flat)) * np.log(2 * np.pi * variances)
        volume += np.log(totals / variances[:, None]).sum(axis=1)
        return -(misfit + volume) / 2 - self.log_volume

    def _least(self, spectrum: _Spectrum) -> float:
        """A residual that no feature can explain is evidence of the noise, however many features there are."""
        unexplained = spectrum.rest + (spectrum.target[spectrum.values == 0] ** 2).sum()
        return noise.LEAST if unexplained > (1e-6 * self.unit) ** 2 * self.rows else self.least_noise

    def _mixture(self, spectrum: _Spectrum) -> _Mixture:
        if self.last is None or (self.last[0] != spectrum.sd).any():
            grid = noise.integrated(
                partial(self._log_likelihood, spectrum), self.unit, self._least(spectrum), self.noise_sd
            )
            self.last = spectrum.sd, self._averaged(spectrum, *grid)
        return self.last[1]

    def _over_scales(self, spectrum: _Spectrum, held: _Mixture, prior: Prior) -> _Mixture:
        """With few rows, noise and a wide prior explain the same variance, so the two are integrated out together.

        The second grid is in t, the change in ln(shared scale / σ), at which the posterior mean does not depend on σ.
        A direction follows t as far as its prior variance is the shared features'.
        """
        assert prior.hyperprior is not None
        variance = held.noise.variance
        share = spectrum.vectors**2 @ prior.hyperprior.is_shared[self.proper]
        freedom = max(self.rows - len(self.flat), 0)
        least = self._least(spectrum)
        start = np.log(prior.scale / prior.hyperprior.usual)

        def ratios(t: Array) -> Array:
            return np.maximum(1 - share, 0) + share * np.exp(2 * t[:, None])

        def sums(t: Array) -> tuple[Array, Array]:
            signal = ratios(t) * spectrum.values**2 / variance
            return spectrum.rest + (spectrum.target**2 / (1 + signal)).sum(axis=1), np.log1p(signal).sum(axis=1)

        def log_joint(t: Array, misfit: Array, volume: Array, variances: Array) -> Array:
            u = start + t + np.log(variances / variance) / 2
            return -(misfit / variances + volume + freedom * np.log(variances) + (u / SHARED_SPREAD) ** 2) / 2

        def profile(t: Array) -> Array:
            misfit, volume = sums(t)
            return log_joint(t, misfit, volume, np.maximum(misfit / max(freedom, 1), (least * self.unit) ** 2))

        t, _ = noise.zoomed(profile, -8, 8)
        by_t = (t, *sums(t))

        def marginal(variances: Array) -> Array:
            return np.logaddexp.reduce(log_joint(*by_t, variances[:, None]), axis=1)

        variances, probabilities, _ = noise.integrated(marginal, self.unit, least)
        joint = probabilities[:, None] * softmax(log_joint(*by_t, variances[:, None]), axis=1) + 1e-300
        of_t = joint.sum(axis=0)
        growth = variances @ joint / of_t / variance  # of the noise's variance, given t
        unseen = float(of_t @ (growth * np.exp(2 * t)))
        mixture = self._averaged(
            spectrum, growth * variance, of_t, held.log_evidence, growth[:, None] * ratios(t), unseen
        )
        return mixture._replace(noise=Noise(variances, probabilities, mixture.noise.dependence))

    def _averaged(
        self,
        spectrum: _Spectrum,
        variances: Array,
        probabilities: Array,
        log_evidence: float,
        ratios: Array = _ONE,
        unseen: float = 1.0,
    ) -> _Mixture:
        """The prior's variances are times `ratios` by noise and direction, and `unseen` off the directions."""
        gains = ratios / (variances[:, None] + ratios * spectrum.values**2)
        means = gains * (spectrum.values * spectrum.target)
        mean = probabilities @ means
        within = (probabilities * variances) @ gains
        between = np.sqrt(probabilities)[:, None] * (means - mean)
        is_balanced = self.design.intercept.is_fitted and not self.design.is_flat
        free = len(self.flat) + len(self.proper) - len(self.design.categories) * is_balanced
        kept = within / (probabilities @ np.broadcast_to(ratios, gains.shape))  # of each direction's prior variance
        dependence = min(float(len(self.flat) + (1 - kept).sum()) / max(free, 1), 1.0)
        return _Mixture(Noise(variances, probabilities, dependence), log_evidence, mean, within, unseen, between)

    def _classical(self, squares: float) -> Noise:
        if (freedom := self.rows - len(self.flat)) <= 0:
            raise IdentifiabilityError(
                f"With prior=None, n_samples = {self.rows:g} leaves nothing to estimate the noise from beside "
                f"{len(self.flat)} coefficients. Give more rows, noise_sd or a prior."
            )
        return Noise(np.array([max(squares / freedom, (1e-30 * self.unit) ** 2)]), np.ones(1), freedom=freedom)
