"""Linear regression's posterior: Gaussian at each noise level, and the noise integrated out on a grid."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

from linbayes.core.errors import IdentifiabilityError
from linbayes.core.gaussian import Gaussian, upper_root
from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array
from linbayes.data.contrasts import Contrasts
from linbayes.data.design import Design
from linbayes.inference.evidence import Moments
from linbayes.inference.identifiability import refuse_aliasing
from linbayes.inference.noise import Noise
from linbayes.inference.posterior import Posterior
from linbayes.inference.roots import Root
from linbayes.inference.scales import HELD, Prior, shared_ratio

# The prior of the noise's sd, in units of the target's, is an even mixture of two gammas (shape, rate): one nearly
# Jeffreys', for precise data, and one around 1, without which a few rows and a shrunken fit understate the noise.
_NOISE_PRIOR = ((0.1, 0.25), (1.5, 0.75))
_LEAST_NOISE, _MOST_NOISE = 1e-13, 100
_GRID = 96
_MANY = 100  # coefficients


class _Spectrum(NamedTuple):
    """The SVD of the features times their prior sds, once those with flat priors are eliminated."""

    sd: Array
    values: Array
    vectors: Array  # (directions, features)
    target: Array  # along each direction
    rest: float  # the sum of squares that no direction explains


class _Mixture(NamedTuple):
    """In the spectrum's directions, with prior sds as units."""

    noise: Noise
    log_evidence: float
    mean: Array
    kept: Array  # the share of the prior's variance that is left, averaged over the noise
    wander: Array  # (grid, directions): a root of the covariance that the mean owes to the noise level


@dataclass(eq=False)
class Conjugate:
    root: Root
    design: Design
    base: Prior  # which features are flat or held, and the means: what no tuning changes
    rows: float
    unit: float  # the target's sd
    noise_sd: float | None

    def __post_init__(self) -> None:
        sd, matrix = self.base.sd, self.root.matrix
        self.flat, self.proper = np.flatnonzero(sd == np.inf), np.flatnonzero((sd > HELD) & (sd < np.inf))
        self.flat = self.flat[np.argsort(self.flat != self.design.constant, kind="stable")]
        target = matrix[:, -1] - matrix[:, :-1] @ self.base.mean
        upper = upper_root(np.column_stack([matrix[:, self.flat], matrix[:, self.proper], target]))
        count = len(self.flat)
        upper = np.vstack([upper, np.zeros((max(count + 1 - len(upper), 0), upper.shape[1]))])
        head, self.beside, self.below = upper[:count, :count], upper[:count, count:], upper[count:, count:]
        inverse, singular = lapack.dtrtri(head) if count else (head, 0)
        self.inverse: Array = inverse
        lengths = np.linalg.norm(head, axis=0) + 1e-300
        if count > self.design.intercept and (singular or not abs(lengths[:, None] * self.inverse).sum() < 1e12):
            _, values, vectors = interruptibly(np.linalg.svd, head / lengths)
            refuse_aliasing(self.design, self.flat, vectors[values < 1e-12])
        self.log_volume = float(np.log(abs(np.diag(head))).sum())
        self.spectrum: _Spectrum | None = None

    def moments(self, prior: Prior) -> Moments:
        """The means and variances of the coefficients that have a proper prior."""
        spectrum = self._spectrum(prior)
        mixture, vectors = self._mixture(spectrum), spectrum.vectors
        mean, variance = np.zeros(self.design.size), np.zeros(self.design.size)
        mean[self.proper] = spectrum.sd * (mixture.mean @ vectors)
        spread = 1 - (1 - mixture.kept) @ vectors**2 + ((mixture.wander @ vectors) ** 2).sum(axis=0)
        variance[self.proper] = spectrum.sd**2 * spread
        return Moments(mean, variance)

    def posterior(self, prior: Prior) -> Posterior:
        spectrum = self._spectrum(prior)
        mixture = self._mixture(spectrum)
        noise, method = mixture.noise, "exact, with the noise " + ("known" if self.noise_sd else "integrated out")
        if prior.name == "flat" and not self.noise_sd:
            noise, method = self._classical(spectrum.rest), "least squares, with Student's t"
        slopes, mean = spectrum.sd * (mixture.mean @ spectrum.vectors), prior.mean.copy()
        mean[self.proper] += slopes
        mean[self.flat] += self.inverse @ (self.beside[:, -1] - self.beside[:, :-1] @ slopes)
        mean[self.design.constant] += self.root.origin
        gaussian = self._gaussian(mean, prior, spectrum, mixture, noise.variance)
        return Posterior(gaussian, mixture.log_evidence, method, noise=noise)

    def _gaussian(self, mean: Array, prior: Prior, spectrum: _Spectrum, mixture: _Mixture, variance: float) -> Gaussian:
        """The flat coefficients follow the others, so the directions that they follow are made axes too."""
        sd, axes, count = spectrum.sd, spectrum.vectors.T, len(self.flat)
        if len(sd) > (known := axes.shape[1]):
            axes = np.hstack([axes, np.linalg.qr(np.hstack([axes, (self.beside[:, :-1] * sd).T]))[0][:, known:]])
        kept = np.append(mixture.kept, np.ones(axes.shape[1] - known))
        spread = sd[:, None] * np.hstack([axes * np.sqrt(kept), (mixture.wander @ spectrum.vectors).T])
        root = np.zeros((len(mean), count + spread.shape[1]))
        root[self.proper, count:] = spread
        root[self.flat] = self.inverse @ np.hstack([np.sqrt(variance) * np.eye(count), -self.beside[:, :-1] @ spread])
        if len(sd) == axes.shape[1]:
            held = np.zeros((len(mean), np.count_nonzero(prior.sd <= HELD)))
            held[prior.sd <= HELD] = HELD * np.eye(held.shape[1])
            return Gaussian.from_root(mean, np.hstack([root, held]))
        placed = np.zeros((len(mean), axes.shape[1]))
        placed[self.proper] = axes
        return Gaussian.from_subspace(mean, root, np.where(prior.sd < np.inf, prior.sd, 0), placed)

    def _spectrum(self, prior: Prior) -> _Spectrum:
        sd, last = prior.sd[self.proper], self.spectrum
        if last is not None and (ratio := shared_ratio(sd, last.sd)):
            return last._replace(sd=sd, values=last.values * ratio)  # a shared scale turns nothing
        self.spectrum = self._by_eigenvalues(sd) or self._by_singular_values(sd)
        return self.spectrum

    def _by_eigenvalues(self, sd: Array) -> _Spectrum | None:
        """Twice as quick, but squares the matrix. None if its rounding would show beside the noise."""
        scaled, target = self.below[:, :-1] * sd, self.below[:, -1]
        if not _MANY <= len(sd) < len(scaled):
            return None
        gram, noise = scaled.T @ scaled, min(target[-1] ** 2 / self.rows, (self.noise_sd or np.inf) ** 2)
        if np.linalg.norm(gram) > 1e8 * noise:
            return None
        squares, vectors = interruptibly(np.linalg.eigh, gram)
        is_real = squares > 1e-14 * squares[-1]
        inverse = is_real / np.sqrt(np.where(is_real, squares, 1))
        along = target @ scaled @ vectors * inverse
        errors = target - scaled @ (vectors @ (along * inverse))
        return _Spectrum(sd, squares * inverse, vectors.T, along, float(errors @ errors))

    def _by_singular_values(self, sd: Array) -> _Spectrum:
        scaled, target = self.below[:, :-1] * sd, self.below[:, -1]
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

    def _noise_grid(self, spectrum: _Spectrum) -> tuple[Array, Array]:
        """Variances and their log joint probabilities, evenly spaced in ln σ and zoomed in on the mass."""
        if self.noise_sd:
            variances = np.array([float(self.noise_sd) ** 2])
            return variances, self._log_likelihood(spectrum, variances)
        low, high = np.log(_LEAST_NOISE), np.log(_MOST_NOISE)
        for _ in range(12):
            grid, spacing = np.linspace(low, high, _GRID, retstep=True)
            variances = (self.unit * np.exp(grid)) ** 2
            joint = self._log_likelihood(spectrum, variances) + _log_noise_prior(grid)
            first, last = np.flatnonzero(joint >= joint.max() - 35)[[0, -1]]
            if last - first > _GRID / 3:
                break
            low, high = grid[max(first - 1, 0)], grid[min(last + 1, _GRID - 1)]
        return variances, joint + np.log(spacing)

    def _mixture(self, spectrum: _Spectrum) -> _Mixture:
        variances, joint = self._noise_grid(spectrum)
        chances = np.exp(joint - joint.max())
        log_evidence = float(joint.max() + np.log(chances.sum()))
        chances /= chances.sum()
        totals = variances[:, None] + spectrum.values**2
        means, kept = spectrum.values * spectrum.target / totals, chances @ (variances[:, None] / totals)
        mean = chances @ means
        free = len(self.flat) + len(self.proper) - len(Contrasts(self.design).balanced)
        share = min(float(len(self.flat) + (1 - kept).sum()) / max(free, 1), 1.0)
        wander = np.sqrt(chances)[:, None] * (means - mean)
        return _Mixture(Noise(variances, chances, share), log_evidence, mean, kept, wander)

    def _classical(self, squares: float) -> Noise:
        if (freedom := self.rows - len(self.flat)) <= 0:
            raise IdentifiabilityError(
                f"With prior=None, n_samples = {self.rows:g} leaves nothing to estimate the noise from beside "
                f"{len(self.flat)} coefficients. Give more rows, noise_sd or a prior."
            )
        return Noise(np.array([max(squares / freedom, (1e-30 * self.unit) ** 2)]), np.ones(1), freedom=freedom)


def _log_noise_prior(log_sd: Array) -> Array:
    parts = (shape * (log_sd + np.log(rate)) - rate * np.exp(log_sd) - gammaln(shape) for shape, rate in _NOISE_PRIOR)
    return np.logaddexp(*parts) - np.log(2)
