"""The default prior of the discriminants. It works in units of each column's sd under `prior_variances`.

With few rows of many columns, two things make a plug-in discriminant rash. The class means are mostly noise along
some axes, and new rows vary more along the discriminants than the rows that chose them.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import gammainc, hyp1f1

from linbayes.core.gaussian import upper_root
from linbayes.core.typing import Array
from linbayes.generative.densities.base import ratio
from linbayes.generative.densities.covariance import Covariance
from linbayes.generative.densities.normal import ClassMoments
from linbayes.generative.densities.spectrum import Spectrum, likeliest_strength, pivoted_root

_RIDGE_STEPS = np.linspace(0, 1, 5)
_SUPPORTS = np.array(list(product([False, True], repeat=len(_RIDGE_STEPS))))
_JITTER = 1e-5  # makes the stacking weights unique
_COINCIDENT = 1e-8  # of the squared distances between means: a direction with less fades out of their span
_QUIET = 1e-4  # of the variance within classes: added to each class's, so that a constant one has a logarithm
_TINY = 1e-300


def prior_variances(moments: ClassMoments) -> Array:
    """The diagonal that the shared covariance leans toward: the variances within classes, reweighted.

    A column that is all but constant in some classes has heavy tails, as a rarely active ReLU has, and few rows
    understate its variance. Bartlett's ratio, of the arithmetic to the geometric mean of the classes' variances,
    measures that in any unit.
    """
    within = moments.within()
    freedom = np.maximum(moments.count - 1, 0)
    shares = ratio(freedom, freedom.sum(axis=0))
    relative = 1 + ratio(moments.squares, freedom * within) / _QUIET
    arithmetic = np.maximum((shares * relative).sum(axis=0), 1)
    log_ratio = np.log(arithmetic) - (shares * np.log(relative)).sum(axis=0)
    return within * np.exp(log_ratio - log_ratio[within > 0].mean())


@dataclass(frozen=True)
class Stretch:
    """The linear map I + `outward` diag(`factors` − 1) `inward`, where `inward` `outward` = I."""

    outward: Array
    factors: Array
    inward: Array

    def __call__(self, covariance: Covariance) -> Covariance:
        """The covariance of the mapped rows."""
        outward = self.outward * (self.factors - 1)
        across = self.inward @ covariance.matrix
        half = outward @ (across + (across @ self.inward.T / 2) @ outward.T)
        return Covariance(covariance.matrix + half + half.T, covariance.rows, covariance.imagined)

    def inverse(self) -> Stretch:
        return Stretch(self.outward, 1 / self.factors, self.inward)

    @property
    def distance_ratio(self) -> float:
        """What stretching a covariance does to a typical row's squared distance."""
        return 1 + float((self.factors**-2 - 1).sum()) / len(self.outward)


class Shrinkage:
    """What the pooled scatter and the class means say together.

    shared
        The posterior mean of the covariance, under an inverse-Wishart prior.
    shift
        From each class's sample mean to its posterior mean.
    reliability
        The share of each class's sample mean that is kept, averaged over directions.
    stretch
        From a covariance to one that is right for new rows along the discriminants.
    """

    def __init__(self, products: Array, freedom: float, means: Array, count: Array) -> None:
        spectrum = Spectrum.of(products, freedom, means)
        sd = np.sqrt(spectrum.variances)
        white = means @ spectrum.axes / sd
        gains = _reliabilities(spectrum, white, count)
        white -= ratio((gains * white).sum(axis=0), gains.sum(axis=0))
        directions, factors = _secant(gains * white, _stacked_gain(spectrum, white, gains))

        self.shared = Covariance.posterior(products, freedom, spectrum.strength)
        self.shift = ((gains - 1) * white * sd) @ spectrum.axes.T
        self.reliability = gains @ spectrum.multiplicity / len(products)
        self.stretch = Stretch((spectrum.axes * sd) @ directions, factors, directions.T @ (spectrum.axes / sd).T)
        # The shared covariance was fitted to each class's rows, so against it they look this much too close.
        self.optimism = 1 / float(spectrum.unexplained(np.array([spectrum.strength]))[0])

    def by_class(self, products: list[Array], freedom: Array) -> list[Covariance]:
        """Each class's covariance. The classes share one prior, whose mean is the shared covariance."""
        width = len(self.shared.matrix)
        values = np.zeros((len(products), width))
        for k, each in enumerate(products):
            root = self.shared.whitener.T @ pivoted_root(each)
            values[k, : root.shape[1]] = np.linalg.eigvalsh(root.T @ root)
        # A misfit of scale that all classes have in common is no evidence that they differ.
        values *= ratio(width * freedom.sum(), values.sum())
        strength = likeliest_strength(values, width, freedom)
        return [
            self.stretch(Covariance.posterior(self.optimism * each, rows, strength, self.shared))
            for each, rows in zip(products, freedom, strict=True)
        ]


def _reliabilities(spectrum: Spectrum, white: Array, count: Array) -> Array:
    """(classes, axes): n τ / (1 + n τ), where τ is the variance between classes against that within them.

    Axes of like variance share an analysis of variance. Its James-Stein factor is the posterior mean under a flat
    prior on τ, which shrinks nothing on two degrees of freedom or fewer.
    """
    contrasts = np.count_nonzero(count) - 1
    if contrasts < 1:
        return np.ones_like(white)
    total = count.sum()
    between = count @ (white - count @ white / total) ** 2
    position = np.log(spectrum.variances) * contrasts**0.2  # a kernel smoother's bandwidth falls as n^(−1/5)
    kernel = np.exp(-0.5 * (position[:, None] - position) ** 2)
    half_squares = kernel @ between / spectrum.held_out_variances() / 2
    shape = np.maximum(contrasts * (kernel @ spectrum.multiplicity) / 2 - 1, 0)
    noise = _truncated_gamma_mean(shape, half_squares)
    typical_count = (total - count @ count / total) / contrasts
    signal = count[:, None] * (1 - noise)
    return ratio(signal, signal + typical_count * noise)


def _truncated_gamma_mean(shape: Array, rate: Array) -> Array:
    """The mean of the density proportional to u^(shape − 1) exp(−rate u) on (0, 1)."""
    mass = gammainc(shape + 1, rate)
    mean = np.zeros(len(shape))
    usual = mass > _TINY
    mean[usual] = shape[usual] / rate[usual] * mass[usual] / gammainc(shape[usual], rate[usual])
    if not usual.all():  # the mass underflows where it is piled against 1, and there Kummer's series is short
        a, b = shape[~usual], rate[~usual]
        mean[~usual] = a / (a + 1) * hyp1f1(1, a + 2, b) / hyp1f1(1, a + 1, b)
    return mean


def _stacked_gain(spectrum: Spectrum, white: Array, gains: Array) -> Array:
    """Along each axis, the factor on the precision that gives the best discriminants.

    It is the non-negative sum of ridges whose slopes w have the least wᵀΣw − 2wᵀμ, with wᵀΣw by leave-one-out.
    At that minimum a score's variance equals the gap between its means, which is calibration.
    """
    ridges = spectrum.strength * (spectrum.values[-1] / spectrum.strength + 1) ** _RIDGE_STEPS
    candidates = spectrum.ridge_gains(ridges)
    signal = ((gains * white) ** 2).sum(axis=0)
    scores = spectrum.left_out(candidates[:, None] * gains) * (white * np.sqrt(spectrum.values / spectrum.variances))
    scores = scores.reshape(len(ridges), -1)
    variance = spectrum.held_out(scores @ scores.T, (candidates * signal) @ candidates.T)
    scale = np.sqrt(np.diag(variance))
    if not scale.all():  # the means coincide, so there is no discriminant
        return np.ones(len(signal))
    correlation = variance / scale / scale[:, None] + _JITTER * np.eye(len(ridges))
    weights = _non_negative_minimum(correlation, candidates @ signal / scale) / scale
    # The Student-t already allows for the doubt about one variance, which for one column is all the doubt.
    allowed = 1 / len(spectrum.axes)
    return allowed + (1 - allowed) * (weights @ candidates)


def _non_negative_minimum(curvature: Array, pull: Array) -> Array:
    """The a ≥ 0 with the least aᵀ `curvature` a − 2 aᵀ `pull`. The ridges are few, so every support is tried."""
    systems = np.where(_SUPPORTS[:, None] & _SUPPORTS[:, :, None], curvature, np.eye(len(pull)))
    points = np.linalg.solve(systems, (_SUPPORTS * pull)[:, :, None])[:, :, 0]
    # Karush, Kuhn and Tucker's conditions tell supports apart more sharply than the values at their minima do.
    slack = np.where(_SUPPORTS, points, points @ curvature - pull)
    return np.maximum(points[slack.min(axis=1).argmax()], 0)


def _secant(means: Array, gain: Array) -> tuple[Array, Array]:
    """Directions, and the sd along them, of the covariance nearest to I whose slopes for `means` are `gain` `means`.

    This is the BFGS update of the precision. It leaves alone all that no discriminant sees.
    """
    if len(means) >= len(gain):
        means = upper_root(means)
    slopes = gain * means
    span = np.linalg.qr(np.vstack([means, slopes]).T)[0]
    means = means @ span
    slopes = slopes @ span
    floor = _COINCIDENT * (1 + (means**2).sum()) * np.eye(len(means))
    change = slopes.T @ np.linalg.solve(slopes @ means.T + floor, slopes)
    change -= means.T @ np.linalg.solve(means @ means.T + floor, means)
    values, vectors = np.linalg.eigh(change + change.T)
    return span @ vectors, (1 + values / 2) ** -0.5
