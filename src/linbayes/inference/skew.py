"""The shape of a posterior beyond its Gaussian: to first order from the sites, and by sampling if it is marked."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import Gaussian
from linbayes.core.products import pairs
from linbayes.core.typing import Array
from linbayes.data.design import Design
from linbayes.data.rows import Rows
from linbayes.inference import cubature, sampling
from linbayes.inference.draws import Draws
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.posterior import Reporting
from linbayes.inference.sites import Scores, Sites, Tilted

_SHIFT_OF_NOISE = (0.025, 0.05)  # sds


@dataclass(frozen=True, eq=False)
class FirstOrder:
    third: Array  # the third cumulant of each reported coefficient
    gap: float  # the most that the Gaussian misjudges the probability of a row's own target

    def __add__(self, other: FirstOrder) -> FirstOrder:
        return FirstOrder(self.third + other.third, max(self.gap, other.gap))


class Sampled(NamedTuple):
    gaussian: Gaussian  # with the draws' moments
    variance: Array  # of each reported coefficient
    third: Array  # what the draws add to the first-order cumulants
    draws: Draws


@dataclass(frozen=True, eq=False)
class Shape:
    """Measures of a posterior whose sites have come to agree on `gaussian`."""

    design: Design
    likelihood: Likelihood
    gaussian: Gaussian
    reporting: Reporting

    @cached_property
    def loadings(self) -> Array:
        """(whitened coefficients, reported coefficients)."""
        return self.reporting(self.gaussian.factor.T)

    @cached_property
    def variance(self) -> Array:
        return (self.loadings**2).sum(axis=0) + self.reporting.rest

    @cached_property
    def links(self) -> Array:
        """(scores, reported coefficients, features): the covariances of the one kind with the other."""
        return (self.gaussian.factor @ self.loadings).reshape(self.likelihood.scores, self.design.size, -1).mT

    @cached_property
    def marginals(self) -> Scores:
        return Scores(self.gaussian, self.likelihood.scores)

    def first_order(self, sites: Sites) -> FirstOrder:
        """Each row adds its tilted third cumulant, regressed on the coefficient in question."""
        rows = self.design.rows(sites.block)
        mean, root = self.marginals.moments(rows)
        third, gaps = sites.moved(mean).tilted(self.likelihood, root, _third_and_gap)
        third *= (sites.weight / sites.power)[:, None, None]
        gap = abs(gaps[sites.weight > 0]).max(initial=0)
        return FirstOrder(self._regressed(rows, third, cubature.inverse(root)), gap)

    def _regressed(self, rows: Rows, third: Array, unwhiten: Array) -> Array:
        (count, scores, _), (first, second) = third.shape, pairs(third.shape[1])
        third = third * (2 - (first == second))

        def of_some(coefficients: Array) -> Array:
            shared = to_host(rows.scores(self.links[:, coefficients].reshape(-1, rows.size))).reshape(scores, -1, count)
            if scores == 1:
                return (shared[0] * shared[0] * shared[0]) @ (third * unwhiten**3).ravel()
            slopes = unwhiten @ shared.transpose(2, 0, 1)
            parts = ((third[at], slopes[at]) for at in cubature.tiles(np.arange(count), len(first) * len(coefficients)))
            return sum(np.einsum("nkc,nkc->c", own @ (s[:, first] * s[:, second]), s) for own, s in parts)

        each = np.arange(self.links.shape[1])
        return np.concatenate([of_some(some) for some in np.array_split(each, -(-len(each) // 64))])

    def sampled(self, worst: sampling.Worst) -> Sampled:
        sites, factor = worst.bulk(), self.gaussian.factor
        directions, points = sampling.sample(sites, self.design, self.likelihood, self.gaussian)
        draws = Draws.of(factor @ directions, points, self.likelihood.scores)
        points = points - (shift := points.mean(axis=0))
        excess, along = points.T @ points / len(points) - np.eye(len(shift)), directions.T @ self.loadings
        cubes = sum(((seen := some @ along) * seen * seen).sum(axis=0) for some in np.split(points, 32))
        # The propagated mean is usually the better one, so the draws' takes over only beyond their own noise.
        shift *= np.interp(abs(standardised(shift @ along, self.variance, 1)).max(), _SHIFT_OF_NOISE, (0, 1))
        stretch = np.linalg.cholesky(np.eye(len(factor)) + directions @ excess @ directions.T)
        gaussian = Gaussian(self.gaussian.mean + factor @ (directions @ shift), factor @ stretch)
        variance = self.variance + (along * (excess @ along)).sum(axis=0)
        return Sampled(gaussian, variance, cubes / len(points) - self.first_order(sites).third, draws)


def _third_and_gap(tilted: Tilted) -> list[Array]:
    """Third cumulants (rows, scores, pairs), of which only the symmetric part will count, and `FirstOrder.gap`."""
    (nodes, weights, monomials), (mean, second) = tilted.grid, tilted.moments()
    raw = (tilted.chances.T[:, None] * nodes).reshape(-1, len(weights)) @ monomials[len(nodes) :].T
    spread = 3 * second - 2 * np.multiply(*(mean[:, each] for each in pairs(len(nodes))))
    third = raw.reshape(*mean.shape, -1) - mean[..., None] * spread[:, None]
    return [third, np.einsum("gn,gn->n", tilted.chances - weights[:, None], np.exp(-tilted.loss))]


def standardised(cumulant: Array, variance: Array, order: int) -> Array:
    """0 for a coefficient that is held fixed."""
    return np.where(variance > 1e-150, cumulant / np.maximum(variance, 1e-150) ** (order / 2), 0)
