"""Expectation propagation's sites: for each row, a parabola in its scores that stands in for its loss."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import Gaussian
from linbayes.core.pool import in_parallel
from linbayes.core.products import by_pair, pairs, unpacked
from linbayes.core.summary import Quadratic
from linbayes.core.typing import Array
from linbayes.data.block import Block, joined
from linbayes.data.rows import Rows
from linbayes.inference import cubature
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.problem import quadratic_of


@dataclass(frozen=True, eq=False)
class Scores:
    """A Gaussian over the coefficients, arranged for finding each row's distribution of scores."""

    gaussian: Gaussian
    count: int

    @property
    def coef(self) -> Array:
        return self.gaussian.mean.reshape(self.count, -1)

    @cached_property
    def cov(self) -> Array:
        return by_pair(self.gaussian.cov, self.count)

    def means(self, rows: Rows) -> Array:
        """(scores, rows), on the host."""
        return to_host(rows.predictor(self.coef))

    def covariances(self, rows: Rows) -> Array:
        """(pairs of scores, rows), on the host."""
        if self.count == 1 and rows.sparse is None:
            return to_host(rows.norms(self.gaussian.factor.T))[None]
        return to_host(rows.forms(self.cov))

    def moments(self, rows: Rows) -> tuple[Array, Array]:
        """Means (rows, scores) and the covariances' Cholesky factors (rows, scores, scores)."""
        return self.means(rows).T, cubature.cholesky(unpacked(self.covariances(rows)))


class Tilted(NamedTuple):
    """For some rows, the posterior with the row's site replaced by its likelihood, on whitened nodes."""

    grid: Grid
    loss: Array  # (points, rows)
    chances: Array  # (points, rows)
    log_mass: Array

    def moments(self) -> tuple[Array, Array]:
        """Means (rows, scores) and raw second moments (rows, pairs)."""
        both = (self.grid.monomials @ self.chances).T
        return both[:, : len(self.grid.nodes)], both[:, len(self.grid.nodes) :]


class Grid(NamedTuple):
    nodes: Array
    weights: Array
    monomials: Array  # each coordinate, and then each product of two

    @classmethod
    def of(cls, rule: cubature.Rule) -> Grid:
        (nodes, weights), (first, second) = rule, pairs(len(rule[0]))
        return cls(nodes, weights, np.vstack([nodes, nodes[first] * nodes[second]]))


@dataclass(frozen=True, eq=False)
class Sites:
    """value + slope·δ + ½ δᵀ precision δ, with δ = scores − centre. A weight of k is k copies of the site."""

    block: Block
    centre: Array
    value: Array
    slope: Array
    precision: Array
    misfit: Array  # the squared L¹ distance from the tilted distribution to the Gaussian

    @classmethod
    def laplace(cls, block: Block, likelihood: Likelihood, centre: Array) -> Sites:
        value, slope = likelihood.loss_and_slope(centre.T, to_host(block.target))
        precision = unpacked(likelihood.curvature(centre.T, *pairs(likelihood.scores)))
        return cls(block, centre, value, slope.T, precision, np.zeros(len(block)))

    def __len__(self) -> int:
        return len(self.block)

    @property
    def weight(self) -> Array:
        return self.block.weights()

    @property
    def power(self) -> Array:
        """The share of a row that one update replaces: one copy, or all of a lighter row."""
        return np.clip(self.weight, 1e-3, 1)

    def misjudging(self, gap: float) -> int:
        """How many rows' probabilities the Gaussian may miss by more than `gap`: half the distance bounds that."""
        return int(np.count_nonzero(self.misfit * self.power > (2 * gap) ** 2 * self.weight))

    def take(self, rows: Array) -> Sites:
        return Sites(self.block.take(rows), *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    @staticmethod
    def joined(parts: list[Sites]) -> list[Sites]:
        if len(parts) < 2:
            return parts
        arrays = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Sites)[1:])
        return [Sites(*joined([part.block for part in parts]), *arrays)]

    def moved(self, centre: Array) -> Sites:
        gap = centre - self.centre
        change = _times(self.precision, gap)
        value = self.value + np.einsum("nk,nk->n", gap, self.slope + change / 2)
        return replace(self, centre=centre, value=value, slope=self.slope + change)

    def quadratic(self, rows: Rows) -> Quadratic:
        """The sum of the sites, at the coefficients that give `centre`."""
        packed = self.precision[:, *pairs(self.centre.shape[1])]
        value, slope, curvature = (rows.beside(np.ascontiguousarray(a.T)) for a in (self.value, self.slope, packed))
        return quadratic_of(rows, value, slope, rows.hessian(curvature))

    def tilted(self, likelihood: Likelihood, root: Array, measure: Callable[[Tilted], list[Array]]) -> list[Array]:
        """Each of `measure`'s arrays, for all rows. `centre` and `root` are the scores' mean and Cholesky factor."""
        target, power, (first, second) = to_host(self.block.target), self.power, pairs(root.shape[1])
        bends = _product(root.mT, self.precision, root)[:, first, second] / (1 + (first == second))
        terms = np.hstack([_times(root.mT, self.slope), bends])

        def of_some(tier: tuple[Array, Grid]) -> list[Array]:
            at, grid = tier
            parts = cubature.tiles(at, grid.nodes.size)
            loss = np.hstack(
                [likelihood.loss(cubature.spread_out(self.centre[p], root[p], grid.nodes), target[p]) for p in parts]
            )
            log_ratio = (grid.monomials.T @ terms[at].T - loss) * power[at]
            log_ratio -= (peak := log_ratio.max(axis=0))
            chances = np.exp(log_ratio) * grid.weights[:, None]
            chances /= (mass := chances.sum(axis=0))
            return [at, *measure(Tilted(grid, loss, chances, peak + np.log(mass)))]

        tiers = _tiers(np.einsum("nab,nab->n", root, root), root.shape[1])
        at, *found = map(np.concatenate, zip(*(map if len(first) == 1 else in_parallel)(of_some, tiers), strict=True))
        order = np.argsort(at, kind="stable")
        return [each[order] for each in found]

    def updated(self, likelihood: Likelihood, root: Array, damping: float) -> Sites:
        """Each site moves to give the posterior the tilted distribution's mean and covariance."""

        def measure(tilted: Tilted) -> list[Array]:
            misfit = abs(tilted.chances - tilted.grid.weights[:, None]).sum(axis=0) ** 2
            return [*tilted.moments(), tilted.log_mass, misfit]

        (mean, second, log_mass, misfit), power, scores = (
            self.tilted(likelihood, root, measure),
            self.power,
            root.shape[1],
        )
        spread = unpacked(second.T) - mean[:, None] * mean[..., None]
        spread_root = cubature.cholesky(spread)
        sharpness, unwhiten = cubature.inverse(_product(spread_root, spread_root.mT)), cubature.inverse(root)
        pull, rate = _times(sharpness, mean), damping / power
        log_spread = np.log(np.einsum("nkk->nk", spread_root)).sum(axis=1)
        value = rate * (np.einsum("nk,nk->n", mean, pull) / 2 + log_spread) - log_mass / power
        slope = self.slope - rate[:, None] * _times(unwhiten.mT, pull)
        precision = self.precision + rate[:, None, None] * _product(unwhiten.mT, sharpness - np.eye(scores), unwhiten)
        precision = np.maximum(precision, 0) if scores == 1 else precision
        return Sites(self.block, self.centre, value, slope, precision, misfit * self.weight / power)


@cache
def grids(scores: int) -> dict[float, Grid]:
    """By a row's greatest total variance: the wider its scores, the sharper its likelihood looks."""
    if scores == 1:
        rules = cubature.hermite(7), cubature.hermite(14), cubature.trapezoid(57), cubature.trapezoid(281)
        return dict(zip((0.3, 2, 36, np.inf), map(Grid.of, rules), strict=True))
    least = fewest_points(scores)
    wide = cubature.sobol(scores, max(512, 2 * least), 1 + 0.7 / scores**0.5)
    return {1: Grid.of(cubature.sobol(scores, least)), np.inf: Grid.of(wide)}


def fewest_points(scores: int) -> int:
    return 7 if scores == 1 else max(64, 1 << (4 * scores**2 - 1).bit_length())


def _tiers(variance: Array, scores: int) -> Iterator[tuple[Array, Grid]]:
    """Rows in groups, each with the first grid whose limit their variance is within."""
    tier = np.searchsorted(list(grids(scores))[:-1], variance)
    for index, grid in enumerate(grids(scores).values()):
        for rows in cubature.tiles(np.flatnonzero(tier == index), len(grid.weights)):
            yield rows, grid


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nab,nb->na", matrices, vectors)


def _product(first: Array, *others: Any) -> Array:
    for other in others:
        first = first * other if first.shape[-1] == 1 else first @ other
    return first
