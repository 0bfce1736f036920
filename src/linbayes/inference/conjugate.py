"""Linear regression's posterior: Gaussian at each noise level, and the noise integrated out on a grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

from linbayes.core.errors import IdentifiabilityError
from linbayes.core.gaussian import Gaussian, upper_root
from linbayes.core.typing import Array
from linbayes.data.contrasts import Contrasts
from linbayes.data.design import Design
from linbayes.inference.identifiability import refuse_aliasing
from linbayes.inference.noise import Noise
from linbayes.inference.posterior import Posterior
from linbayes.inference.roots import Root
from linbayes.inference.scales import HELD, Prior

# The prior of the noise's sd, in units of the target's, is an even mixture of two gammas (shape, rate): one nearly
# Jeffreys', for precise data, and one around 1, without which a few rows and a shrunken fit understate the noise.
_NOISE_PRIOR = ((0.1, 0.25), (1.5, 0.75))
_LEAST_NOISE, _MOST_NOISE = 1e-13, 100
_GRID = 96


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
        if count > self.design.intercept:
            _, values, vectors = np.linalg.svd(head / (np.linalg.norm(head, axis=0) + 1e-300))
            refuse_aliasing(self.design, self.flat, vectors[values < 1e-12])
        self.inverse = lapack.dtrtri(head)[0] if count else head
        self.log_volume = float(np.log(abs(np.diag(head))).sum())
        self.spectrum: _Spectrum | None = None

    def moments(self, prior: Prior) -> tuple[Array, Array]:
        """The means and variances of the coefficients that have a proper prior."""
        spectrum = self._spectrum(prior)
        mixture, vectors = self._mixture(spectrum), spectrum.vectors
        mean, variance = np.zeros(self.design.size), np.zeros(self.design.size)
        mean[self.proper] = spectrum.sd * (mixture.mean @ vectors)
        spread = 1 - (1 - mixture.kept) @ vectors**2 + ((mixture.wander @ vectors) ** 2).sum(axis=0)
        variance[self.proper] = spectrum.sd**2 * spread
        return mean, variance

    def posterior(self, prior: Prior) -> Posterior:
        spectrum = self._spectrum(prior)
        mixture, vectors, size = self._mixture(spectrum), spectrum.vectors, self.design.size
        noise, method = (mixture.noise, "exact, with the noise " + ("known" if self.noise_sd else "integrated out"))
        if prior.name == "flat" and not self.noise_sd:
            noise, method = self._classical(spectrum.rest), "least squares, with Student's t"
        spread = vectors.T * np.sqrt(mixture.kept)
        if len(vectors) < len(self.proper):  # the directions that only the prior constrains
            spread = np.eye(len(self.proper)) - (vectors.T - spread) @ vectors
        slopes = spectrum.sd * (mixture.mean @ vectors)
        spread = spectrum.sd[:, None] * np.hstack([spread, (mixture.wander @ vectors).T])
        mean, root = prior.mean.copy(), np.zeros((size, size + spread.shape[1]))
        mean[self.proper] += slopes
        mean[self.flat] += self.inverse @ (self.beside[:, -1] - self.beside[:, :-1] @ slopes)
        mean[self.design.constant] += self.root.origin
        root[self.proper, size:] = spread
        root[self.flat, size:] = -self.inverse @ self.beside[:, :-1] @ spread
        root[np.ix_(self.flat, self.flat)] = np.sqrt(noise.variance) * self.inverse
        held = np.flatnonzero(prior.sd <= HELD)
        root[held, held] = HELD
        return Posterior(Gaussian.from_root(mean, root[:, root.any(axis=0)]), mixture.log_evidence, method, noise=noise)

    def _spectrum(self, prior: Prior) -> _Spectrum:
        sd, last = prior.sd[self.proper], self.spectrum
        if last is not None and len(sd) and np.ptp(ratio := sd / last.sd) < 1e-12 * ratio[0]:
            return last._replace(sd=sd, values=last.values * ratio[0])  # a shared scale turns nothing
        scaled, target = self.below[:, :-1] * sd, self.below[:, -1]
        lengths = np.linalg.norm(self.root.matrix[:, self.proper], axis=0) * sd
        order = np.argsort(-lengths, kind="stable")  # keeps small singular values accurate
        left, values, vectors = np.linalg.svd(scaled[:, order], full_matrices=False)
        values[values < 1e-14 * (abs(vectors) @ lengths[order])] = 0  # rounding, not data
        along = target @ left
        rest = float(((target - left @ along) ** 2).sum())
        self.spectrum = _Spectrum(sd, values, vectors[:, np.argsort(order)], along, rest)
        return self.spectrum

    def _log_likelihood(self, spectrum: _Spectrum, variances: Array) -> Array:
        """ln p(y | σ²), the coefficients integrated out."""
        totals = variances[:, None] + spectrum.values**2
        misfit = spectrum.rest / variances + (spectrum.target**2 / totals).sum(axis=1)
        volume = (self.rows - len(self.flat)) * np.log(2 * np.pi * variances) + np.log(totals / variances[:, None]).sum(
            axis=1
        )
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
