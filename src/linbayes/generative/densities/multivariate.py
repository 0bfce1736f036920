"""Correlated columns: a Gaussian for each class or, under the conjugate prior, its Student-t predictive."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import poch

from linbayes.core.arrays import beside, to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import Schema
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Cells, Density, Description, Evidence, ratio
from linbayes.generative.densities.covariance import Covariance
from linbayes.generative.densities.estimate import Estimate
from linbayes.generative.densities.normal import Constants
from linbayes.generative.densities.scatter import ClassScatter
from linbayes.generative.densities.spectrum import unit_optimism
from linbayes.linalg.products import norms, tiles_for

_SOLVED_AT_ONCE = 1 << 20  # matrix entries
_NEAR = 1e4  # up to this squared distance between classes, expanding |a − b|² loses nothing that matters


class Metric:
    """One covariance in the user's units, as distances need it. Constant columns weigh nothing."""

    def __init__(self, covariance: Covariance, sd: Array, varies: Array) -> None:
        white = covariance.whitener / sd[:, None]
        self.varies, self.log_det = varies, -2 * np.log(np.diag(white)).sum()
        self.whitener, self.covariance, self.sd = self._padded(white), covariance, sd

    @cached_property
    def matrix(self) -> Array:
        return self._padded(self.covariance.matrix * np.outer(self.sd, self.sd))

    @cached_property
    def precision(self) -> Array:
        return self.whitener @ self.whitener.T

    def distances(self, x: Array, mean: Array) -> Array:
        return to_host(norms(self.whitener.T, (x - beside(mean, x)).T))

    def _padded(self, matrix: Array) -> Array:
        if self.varies.all():
            return matrix
        padded = np.zeros((len(self.varies), len(self.varies)))
        padded[np.ix_(self.varies, self.varies)] = matrix
        return padded

    def filled(self, deviations: Array) -> tuple[Array, Array]:
        """Deviations of (classes, rows, columns) with each missing cell at its conditional mean, which
        gives the distance of the marginal; and each row's ln det of the marginal covariance.
        """
        holes = np.isnan(deviations[0]) & self.varies
        deviations, sizes = np.where(np.isnan(deviations), 0, deviations), holes.sum(axis=1)
        pull, log_det = deviations @ self.precision, np.full(len(holes), self.log_det)
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            for rows in np.array_split(alike[:, None], -(-len(alike) * size**2 // _SOLVED_AT_ONCE)):
                at = np.nonzero(holes[rows[:, 0]])[1].reshape(-1, size)
                inner = self.precision[at[:, :, None], at[:, None]]
                log_det[rows[:, 0]] += np.linalg.slogdet(inner)[1]
                steps = np.linalg.solve(inner, pull[:, rows, at].transpose(1, 2, 0))
                deviations[:, rows, at] = -steps.transpose(2, 0, 1)
        return deviations, log_det


class Multivariate(Density):
    def __init__(self, scatter: ClassScatter, estimate: Estimate) -> None:
        moments = scatter.moments
        self.scatter = scatter
        self.estimate = estimate
        self.columns = moments.columns
        self.pooled = scatter.pooled
        self.has_prior = estimate.has_prior
        self.centre, overall = moments.overall
        self.varies = overall > 0
        self.constants = Constants(moments)
        self.count = moments.count.max(axis=1)
        self.mean: Array = np.where(moments.count > 0, moments.mean, self.centre)
        self.mean[:, self.varies] += estimate.shift * estimate.sd
        self.covariances = estimate.covariances
        self.metrics = [Metric(covariance, estimate.sd, self.varies) for covariance in self.covariances]
        rows = np.array([covariance.rows for covariance in self.covariances])
        self.rows = (rows / (1 + rows * estimate.doubt))[:, None]  # which set the Student-t's tails
        self.widening = 1 + self.has_prior * ratio(estimate.reliability, self.count, 1)[:, None]  # the mean's doubt

    def unshrunk(self) -> Multivariate:
        return self if self.estimate.stretch is None else Multivariate(self.scatter, self.estimate.conjugate())

    def _groups(self) -> Iterator[tuple[Metric, slice]]:
        """Each metric, and the classes that it serves."""
        for k, metric in enumerate(self.metrics):
            yield metric, slice(None) if self.pooled else slice(k, k + 1)

    def _distances(self, block: Block) -> tuple[Array, Array, Array]:
        """Squared Mahalanobis distances, ln det of the covariances, and the number of cells in play."""
        with np.errstate(invalid="ignore", over="ignore"):
            parts = [self._complete_distances(base.floats_of(p, self.columns)) for p in base.pieces(block)]
        distances = np.hstack(parts)
        log_det = np.array([[metric.log_det] for metric in self.metrics])
        size = np.array([self.varies.sum()], float)
        if len(rows := np.flatnonzero(~np.isfinite(distances).all(axis=0))) == 0:
            return distances, log_det, size
        block.refuse_infinities()
        log_det, size = np.repeat(log_det, len(block), axis=1), np.repeat(size, len(block))
        for some in np.array_split(rows, min(len(rows), -(-len(rows) * self.mean.size // _SOLVED_AT_ONCE))):
            x = base.finite_floats(block.take(some), self.columns)
            size[some] -= (np.isnan(x) & self.varies).sum(axis=1)
            for metric, classes in self._groups():
                deviations, log_det[classes, some] = metric.filled(self._deviations(x, classes))
                distances[classes, some] = ((deviations @ metric.whitener) ** 2).sum(axis=2)
        return distances, log_det, size

    def _deviations(self, x: Array, classes: slice) -> Array:
        reach = base.FARTHEST * np.sqrt(np.diag(self.metrics[0].matrix))
        return np.clip(x - self.mean[classes, None], -reach, reach)

    def _complete_distances(self, x: Array) -> Array:
        """Worked out where the rows are; NaN for a row with a missing cell."""
        if self.pooled and self._are_near:
            return self.metrics[0].distances(x, self.centre) - 2 * self._linear_scores(x)
        metrics = self.metrics * len(self.mean) if self.pooled else self.metrics
        if tiles := tiles_for(x):
            return tiles.norms(x, self.mean, np.array([metric.whitener for metric in metrics]))
        return np.array([metric.distances(x, mean) for metric, mean in zip(metrics, self.mean, strict=True)])

    def _linear_scores(self, x: Array) -> Array:
        return to_host(beside(self._slopes, x) @ (x - beside(self.centre, x)).T) - self._white_norms[:, None] / 2

    @cached_property
    def _white_means(self) -> Array:
        return (self.mean - self.centre) @ self.metrics[0].whitener

    @cached_property
    def _white_norms(self) -> Array:
        return (self._white_means**2).sum(axis=1)

    @cached_property
    def _slopes(self) -> Array:
        return self._white_means @ self.metrics[0].whitener.T

    @cached_property
    def _are_near(self) -> bool:
        return bool(self._white_norms.max() < _NEAR)

    def _log(self, distances: Array, log_det: Array | float, size: Array) -> Array:
        if not self.has_prior:
            return -0.5 * (distances + (log_det + size * base.LOG_2PI))
        freedom, spread = self.rows + 2, self.rows * self.widening
        peak = self._gammas[:, size.astype(int)] - 0.5 * (log_det + size * np.log(np.pi * spread))
        return peak - (freedom + size) / 2 * np.log1p(distances / spread)

    @cached_property
    def _gammas(self) -> Array:
        """ln Γ((ν + size) / 2) − ln Γ(ν / 2) by size, in steps of a half: the plain difference cancels for large ν."""
        halves = (self.rows + 2 + np.arange(self.varies.sum())) / 2
        return np.cumsum(np.pad(np.log(poch(halves, 0.5)), ((0, 0), (1, 0))), axis=1)

    def log_density(self, block: Block) -> Array:
        return self._log(*self._distances(block))

    def log_odds(self, block: Block) -> Array:
        """Gaussians that share a covariance differ by a linear form."""
        if self.pooled and not self.has_prior and not block.is_sparse and self._are_near:
            with np.errstate(invalid="ignore", over="ignore"):
                odds = self._linear_scores(base.floats_of(block, self.columns))
            if np.isfinite(odds).all():
                return odds
        return self.log_density(block)

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        distances, log_det, size = self._distances(block)
        mean = 0.5 * (log_det + size * (1 + base.LOG_2PI))
        if held is not None:
            distances, shrinkage = self._left_out(block, distances, size, held)
            log_det = log_det + shrinkage
        unseen = self.constants.surprise(block).sum(axis=1)
        return Evidence(self._log(distances, log_det, size), mean, size / 2, unseen)

    def _left_out(self, block: Block, distances: Array, size: Array, held: Array) -> tuple[Array, Array]:
        """The distances and the change in ln det. Only the conjugate estimate has them in closed form."""
        if self.estimate.stretch is None:
            return self._downdated(block, distances, size, held)
        conjugate = self.unshrunk()
        distances, shrinkage = conjugate._downdated(block, conjugate._distances(block)[0], size, held)
        growth = self.estimate.stretch.distance_ratio * unit_optimism(np.maximum(self.count - 1, 0).sum())
        return distances * (growth * self.widening / conjugate.widening), shrinkage

    def _downdated(self, block: Block, distances: Array, size: Array, held: Array) -> tuple[Array, Array]:
        """By Sherman and Morrison; rough where cells are missing."""
        own = to_host(block.target)
        is_own = own == np.arange(len(self.mean))[:, None]
        is_complete = size == self.varies.sum()
        to_own = distances[own, np.arange(len(own))]
        if self.pooled:
            gram = self._white_means @ self._white_means.T
            between = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
            residual = to_own
            times = np.array(self.estimate.direct)
        else:
            deviations = np.nan_to_num(base.finite_floats(block, self.columns) - self.mean[own])
            residual = np.array([metric.distances(deviations, 0 * self.centre) for metric in self.metrics])
            residual = np.where(is_complete, residual, to_own)
            between = np.array([metric.distances(self.mean, self.mean[k]) for k, metric in enumerate(self.metrics)])
            times = is_own * self.estimate.direct + np.reshape(self.estimate.echo, (-1, 1))
        growth = ratio(self.count[own], self.count[own] - held, 1)
        rate = held * growth * times / np.array([[covariance.rows] for covariance in self.covariances])
        rest = np.maximum(1 - rate * residual, np.where(is_complete, 1e-9, 0.1))
        inner = np.where(is_complete, (distances + residual - between[:, own]) / 2, to_own)
        return np.where(is_own, growth**2 * to_own / rest, distances + rate * inner**2 / rest), np.log(rest)

    def cells(self, block: Block) -> Iterator[Cells]:
        """The distance dᵀPd splits as Σ dⱼ (Pd)ⱼ, and the fall from the density's peak in the same shares."""
        x = base.finite_floats(block, self.columns)
        present = ~np.isnan(x) & self.varies
        terms = np.empty((len(self.mean), *x.shape))
        for metric, classes in self._groups():
            deviations, _ = metric.filled(self._deviations(x, classes))
            terms[classes] = present * deviations * (deviations @ metric.precision)
        distances, size = terms.sum(axis=2), present.sum(axis=1)
        fall = self._log(distances, 0, size) - self._log(0 * distances, 0, size)
        unseen = np.zeros_like(x)
        unseen[:, self.constants.at] = self.constants.surprise(block)
        log = (terms * ratio(fall, distances)[:, :, None]).reshape(len(terms), -1)
        yield *base.grid(block, self.columns), Evidence(log, present.ravel() / 2, unseen=unseen.ravel())

    def linear_form(self) -> tuple[Array, Array]:
        """The slopes and intercepts of the Gaussian's log density, but for a term that all classes share."""
        return self._slopes, -self._white_norms / 2 - self._slopes @ self.centre

    def describe(self, schema: Schema) -> Iterator[Description]:
        sd = np.broadcast_to(np.sqrt([np.diag(metric.matrix) for metric in self.metrics]), self.mean.shape)
        for at, column in enumerate(self.columns):
            yield column, "mean", self.mean[:, at]
            yield column, "sd", sd[:, at]
