"""The shape of a posterior beyond its Gaussian: to first order from the sites, and by sampling if it is marked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array
from linbayes.inference import sampling
from linbayes.inference.cloud import Cloud, smoothed
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.prior import Prior
from linbayes.inference.problem import Problem
from linbayes.inference.propagation import Propagated, marginals_of
from linbayes.inference.sites import Marginals, Sites, Tilted
from linbayes.linalg import cubature
from linbayes.linalg.features import Features
from linbayes.linalg.products import pairs
from linbayes.solvers.dense import DenseCovariance, DenseSolver
from linbayes.solvers.update import UpdateSolver
from linbayes.terms.design import Design

DRAWN_GAP = 0.02  # in a probability, from which predictions come from the sampler's draws
_SAMPLED_SKEW = 0.25
_LEAST_COVERAGE = 0.9  # of the sites' misfit. Where it is spread over more rows than the sampler takes, it is slight
_SHIFT_OF_NOISE = (0.025, 0.05)  # sds


def shaped(posterior: Posterior, problem: Problem, prior: Prior, state: Propagated, reporting: Reporting) -> Posterior:
    """The posterior with its coefficients' skewness, or with a cloud of draws."""
    assert state.sites is not None
    covariance = posterior.covariance
    if isinstance(problem.solver, UpdateSolver):  # a few rows beside a Gaussian history show none of it
        return posterior
    if not isinstance(problem.solver, DenseSolver):
        return _with_sparse_skewness(posterior, problem, prior, state, reporting)
    assert isinstance(covariance, DenseCovariance)
    shape = _Shape(problem.design, marginals_of(problem, state), covariance, reporting)
    first = state.sites.fold(shape.first_order)
    skewness = standardised(first.third, shape.variance, 3)
    is_misjudged = problem.design.schema.classes is not None and bool(first.gap > DRAWN_GAP)
    rank = problem.family.dimension * min(problem.design.size, problem.survey.census.rows + 1)
    is_severe = is_misjudged or abs(skewness).max() > 2 * _SAMPLED_SKEW
    is_wanted = rank <= 2 * sampling.MOST_DIRECTIONS and (is_misjudged or abs(skewness).max() > _SAMPLED_SKEW)
    is_wanted &= not problem.design.has_written_components  # whose variances are yet to be averaged over
    if not is_wanted or state.sites.fold(partial(sampling.Worst.of, is_severe), _coverage) < _LEAST_COVERAGE:
        return posterior.with_skewness(skewness.reshape(len(covariance.basis), -1))
    cloud, skewness = state.sites.fold(partial(sampling.Worst.of, is_severe), partial(shape.sampled, is_misjudged))
    diagnostics = replace(posterior.diagnostics, method="sampler", skewness=float(abs(skewness).max()))
    return replace(posterior, cloud=cloud, diagnostics=diagnostics)


def _coverage(worst: sampling.Worst) -> float:
    return float(worst.sites.misfit.sum() / worst.total)


def _with_sparse_skewness(
    posterior: Posterior, problem: Problem, prior: Prior, state: Propagated, reporting: Reporting
) -> Posterior:
    """Among many coefficients, those of levels and words are the skewed ones, each by the few rows that have it."""
    if not problem.shape.cells or problem.design.layout is not None or problem.family.dimension > 1:
        return posterior
    assert state.sites is not None
    design = problem.design
    marginals = marginals_of(problem, state)

    def of_sites(sites: Sites) -> Array:
        rows = design.rows(sites.block)
        placed, root = sites.placed(rows, marginals)
        cumulants = _third_cumulants(placed, root)[0].ravel() / root.ravel() ** 3
        third = np.zeros(design.size)
        assert rows.features.sparse is not None
        third[rows.features.sparse_at] = cumulants @ rows.features.sparse.astype(float).power(3)
        return third

    conditional = 1 / (state.approximation.likelihood.curvature.diagonal(problem.family.basis)[0] + prior.precision)
    third = reporting.contrasts.of_third_cumulants(state.sites.fold(of_sites) * conditional**3)
    return posterior.with_skewness(standardised(third, reporting.variances(posterior.covariance), 3)[None])


@dataclass(frozen=True, eq=False)
class _FirstOrder:
    third: Array  # the third cumulant of each reported coefficient
    gap: float  # the most that the Gaussian misjudges the probability of a row's own target

    def __add__(self, other: _FirstOrder) -> _FirstOrder:
        return _FirstOrder(self.third + other.third, max(self.gap, other.gap))


@dataclass(frozen=True, eq=False)
class _Shape:
    """Measures of a dense posterior whose sites have come to agree."""

    design: Design
    marginals: Marginals
    covariance: DenseCovariance
    reporting: Reporting

    @cached_property
    def loadings(self) -> Array:
        """(whitened coefficients, reported coefficients)."""
        return self.reporting(self.covariance.factor.T)

    @cached_property
    def variance(self) -> Array:
        if self.reporting.axes is None:
            return (self.loadings**2).sum(axis=0)
        return self.reporting.variances(self.covariance)

    @cached_property
    def links(self) -> Array:
        """(dimension, reported coefficients, features): the covariances of the one kind with the other."""
        return (self.covariance.factor @ self.loadings).reshape(self.covariance.dimension, self.design.size, -1).mT

    def first_order(self, sites: Sites) -> _FirstOrder:
        """Each row adds its tilted third cumulant, regressed on the coefficient in question."""
        rows = self.design.rows(sites.block)
        placed, root = sites.placed(rows, self.marginals)
        third, gaps = _third_cumulants(placed, root)
        gap = abs(gaps[sites.weight > 0]).max(initial=0)
        return _FirstOrder(self._regressed(rows.features, third, cubature.inverse(root)), gap)

    def sampled(self, predicts: bool, worst: sampling.Worst) -> tuple[Cloud, Array]:
        """The draws, and the skewness that they give the reported coefficients."""
        directions, points = sampling.sample(worst.bulk(), self.design, self.marginals.coef, self.covariance.factor)
        along = directions.T @ self.loadings
        shift = points.mean(axis=0)
        points = points - shift
        cubes = sum(((seen := some @ along) * seen * seen).sum(axis=0) for some in np.split(points, 32))
        excess = points.T @ points / len(points) - np.eye(len(shift))
        assert isinstance(cubes, np.ndarray)
        skewness = standardised(cubes / len(points), self.variance + (along * (excess @ along)).sum(axis=0), 3)
        # The propagated mean is usually the better one, so the draws' takes over only beyond their own noise.
        shift *= np.interp(abs(standardised(shift @ along, self.variance, 1)).max(), _SHIFT_OF_NOISE, (0, 1))
        seen = (along**2).sum(axis=0)
        is_seen = seen > self.variance / 2 + 1e-150
        cloud = smoothed((points + shift).T, (along[:, is_seen] / np.sqrt(seen[is_seen])).T)
        return Cloud(directions.T, cloud, shift, predicts), skewness

    def _regressed(self, features: Features, third: Array, unwhiten: Array) -> Array:
        count, dimension, _ = third.shape
        first, second = pairs(dimension)
        third = third * (2 - (first == second))

        def of_some(coefficients: Array) -> Array | float:
            links = self.links[:, coefficients].reshape(-1, features.size)
            shared = to_host(features.matvec(links)).reshape(dimension, -1, count)
            if dimension == 1:
                return (shared[0] * shared[0] * shared[0]) @ (third * unwhiten**3).ravel()
            slopes = unwhiten @ shared.transpose(2, 0, 1)
            parts = ((third[at], slopes[at]) for at in cubature.tiles(np.arange(count), len(first) * len(coefficients)))
            return sum(np.einsum("nkc,nkc->c", own @ (s[:, first] * s[:, second]), s) for own, s in parts)

        each = np.arange(self.links.shape[1])
        return np.concatenate([of_some(some) for some in np.array_split(each, -(-len(each) // 64))])


def _third_cumulants(sites: Sites, root: Array) -> tuple[Array, Array]:
    """Of all copies of each row, whitened: (rows, dimension, pairs), of which only the symmetric part will count.
    And how far the Gaussian misjudges the probability of each row's target.
    """
    third, gaps = sites.tilted(root, _third_and_gap)
    return third * (sites.weight / sites.power)[:, None, None], gaps


def _third_and_gap(tilted: Tilted) -> list[Array]:
    nodes, weights, monomials = tilted.grid
    mean, second = tilted.moments()
    raw = (tilted.probabilities.T[:, None] * nodes).reshape(-1, len(weights)) @ monomials[len(nodes) :].T
    spread = 3 * second - 2 * np.multiply(*(mean[:, each] for each in pairs(len(nodes))))
    third = raw.reshape(*mean.shape, -1) - mean[..., None] * spread[:, None]
    return [third, np.einsum("gn,gn->n", tilted.probabilities - weights[:, None], np.exp(-tilted.loss))]


def standardised(cumulant: Array, variance: Array, order: int) -> Array:
    """0 for a coefficient that is held fixed."""
    return np.where(variance > 1e-150, cumulant / np.maximum(variance, 1e-150) ** (order / 2), 0)
