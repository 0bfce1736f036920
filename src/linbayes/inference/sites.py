"""Expectation propagation's sites: for each row, a parabola in its linear predictors that stands in for its loss."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.pool import in_parallel
from linbayes.core.typing import Array
from linbayes.data.block import Block, joined
from linbayes.families.base import Family
from linbayes.linalg import cubature
from linbayes.linalg.products import pairs, unpacked
from linbayes.solvers.base import SiteVariances
from linbayes.solvers.curvature import Local
from linbayes.solvers.weights import PairWeights, Weights, WorkingWeights
from linbayes.terms.design import Rows


@dataclass(frozen=True, eq=False)
class Marginals:
    """What a Gaussian over the coefficients says of training rows' linear predictors."""

    coef: Array  # (dimension, features)
    site_variances: SiteVariances

    def means(self, rows: Rows) -> Array:
        """(dimension, rows), on the host."""
        return to_host(rows.eta(self.coef))


class Grid(NamedTuple):
    nodes: Array
    weights: Array
    monomials: Array  # each coordinate, and then each product of two

    @classmethod
    def of(cls, rule: cubature.Rule) -> Grid:
        nodes, weights = rule
        first, second = pairs(len(nodes))
        return cls(nodes, weights, np.vstack([nodes, nodes[first] * nodes[second]]))


class Tilted(NamedTuple):
    """For some rows, the posterior with the row's site replaced by its likelihood, on whitened nodes."""

    grid: Grid
    loss: Array  # (points, rows)
    probabilities: Array  # (points, rows)
    log_mass: Array

    def moments(self) -> tuple[Array, Array]:
        """Means (rows, dimension) and raw second moments (rows, pairs)."""
        both = (self.grid.monomials @ self.probabilities).T
        return both[:, : len(self.grid.nodes)], both[:, len(self.grid.nodes) :]


@dataclass(frozen=True, eq=False)
class Sites:
    """value + slope·δ + ½ δᵀ precision δ, with δ = η − centre. A weight of k is k copies of the site."""

    block: Block
    family: Family
    centre: Array
    value: Array
    slope: Array
    precision: Array
    misfit: Array  # the squared L¹ distance from the tilted distribution to the Gaussian

    @classmethod
    def laplace(cls, block: Block, family: Family, eta: Array) -> Sites:
        target = to_host(block.target)
        value, slope = family.loss_and_slope(eta, target)
        precision = unpacked(WorkingWeights(family.working_weights(eta, target), family.basis).packed())
        return cls(block, family, eta.T, value, slope.T, precision, np.zeros(len(block)))

    def __len__(self) -> int:
        return len(self.block)

    @property
    def weight(self) -> Array:
        return self.block.weights()

    @property
    def power(self) -> Array:
        """The fraction of a row that one update replaces: one copy, or all of a lighter row."""
        return np.clip(self.weight, 1e-3, 1)

    def misjudging(self, gap: float) -> int:
        """How many rows' probabilities the Gaussian may miss by more than `gap`: half the distance bounds that."""
        return int(np.count_nonzero(self.misfit * self.power > (2 * gap) ** 2 * self.weight))

    def take(self, rows: Array) -> Sites:
        return Sites(self.block.take(rows), self.family, *(array[rows] for array in self._arrays))

    @staticmethod
    def joined(parts: list[Sites]) -> list[Sites]:
        if len(parts) < 2:
            return parts
        [block] = joined([part.block for part in parts])
        arrays = map(np.concatenate, zip(*(part._arrays for part in parts), strict=True))
        return [Sites(block, parts[0].family, *arrays)]

    def moved(self, centre: Array) -> Sites:
        gap = centre - self.centre
        change = _times(self.precision, gap)
        value = self.value + np.einsum("nk,nk->n", gap, self.slope + change / 2)
        return replace(self, centre=centre, value=value, slope=self.slope + change)

    def local(self, rows: Rows) -> Local:
        """The sites, at the coefficients that give `centre`."""
        value, slope = (
            rows.weighted(rows.features.beside(np.ascontiguousarray(a.T))) for a in (self.value, self.slope)
        )
        return Local(rows.features, value, slope, self._weights(rows))

    def placed(self, rows: Rows, marginals: Marginals) -> tuple[Sites, Array]:
        """The sites moved to their rows' means, and Cholesky's factor of each row's covariance."""
        packed = marginals.site_variances(rows.features, self._weights(rows))
        return self.moved(marginals.means(rows).T), cubature.cholesky(unpacked(packed))

    def stepped(self, rows: Rows, marginals: Marginals, damping: float) -> Sites:
        sites, root = self.placed(rows, marginals)
        return sites.updated(root, damping)

    def tilted(self, root: Array, measure: Callable[[Tilted], list[Array]]) -> list[Array]:
        """Each of `measure`'s arrays, for all rows. `centre` and `root` are η's mean and Cholesky factor."""
        target = to_host(self.block.target)
        power = self.power
        first, second = pairs(root.shape[1])
        bends = _product(root.mT, self.precision, root)[:, first, second] / (1 + (first == second))
        terms = np.hstack([_times(root.mT, self.slope), bends])

        def of_some(tier: tuple[Array, Grid]) -> list[Array]:
            at, grid = tier
            parts = cubature.tiles(at, grid.nodes.size)
            loss = np.hstack(
                [self.family.loss(cubature.spread_out(self.centre[p], root[p], grid.nodes), target[p]) for p in parts]
            )
            log_ratio = (grid.monomials.T @ terms[at].T - loss) * power[at]
            log_ratio -= (peak := log_ratio.max(axis=0))
            probabilities = np.exp(log_ratio) * grid.weights[:, None]
            probabilities /= (mass := probabilities.sum(axis=0))
            return [at, *measure(Tilted(grid, loss, probabilities, peak + np.log(mass)))]

        tiers = _tiers(np.einsum("nab,nab->n", root, root), root.shape[1])
        at, *found = map(np.concatenate, zip(*(map if len(first) == 1 else in_parallel)(of_some, tiers), strict=True))
        order = np.argsort(at, kind="stable")
        return [each[order] for each in found]

    def updated(self, root: Array, damping: float) -> Sites:
        """Each site moves to give the posterior the tilted distribution's mean and covariance."""

        def measure(tilted: Tilted) -> list[Array]:
            misfit = abs(tilted.probabilities - tilted.grid.weights[:, None]).sum(axis=0) ** 2
            return [*tilted.moments(), tilted.log_mass, misfit]

        mean, second, log_mass, misfit = self.tilted(root, measure)
        dimension = root.shape[1]
        spread_root = cubature.cholesky(unpacked(second.T) - mean[:, None] * mean[..., None])
        white_precision = cubature.inverse(_product(spread_root, spread_root.mT))
        unwhiten = cubature.inverse(root)
        pull = _times(white_precision, mean)
        rate = damping / self.power
        log_spread = np.log(np.einsum("nkk->nk", spread_root)).sum(axis=1)
        value = rate * (np.einsum("nk,nk->n", mean, pull) / 2 + log_spread) - log_mass / self.power
        slope = self.slope - rate[:, None] * _times(unwhiten.mT, pull)
        change = _product(unwhiten.mT, white_precision - np.eye(dimension), unwhiten)
        precision = self.precision + rate[:, None, None] * change
        precision = np.maximum(precision, 0) if dimension == 1 else precision
        return replace(self, value=value, slope=slope, precision=precision, misfit=misfit * self.weight / self.power)

    def _weights(self, rows: Rows) -> Weights:
        packed = np.ascontiguousarray(self.precision[:, *pairs(self.family.dimension)].T)
        kind = WorkingWeights if self.family.dimension == 1 else PairWeights
        return kind(rows.weighted(rows.features.beside(packed)), self.family.basis)

    @property
    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)[2:]]


@cache
def grids(dimension: int) -> dict[float, Grid]:
    """By a row's greatest total variance: the wider its η, the sharper its likelihood looks."""
    if dimension == 1:
        rules = cubature.hermite(7), cubature.hermite(14), cubature.trapezoid(57), cubature.trapezoid(281)
        return dict(zip((0.3, 2, 36, np.inf), map(Grid.of, rules), strict=True))
    least = fewest_points(dimension)
    wide = cubature.sobol(dimension, max(1024 if dimension == 2 else 512, 2 * least), 1 + 0.7 / dimension**0.5)
    return {1: Grid.of(cubature.sobol(dimension, least)), np.inf: Grid.of(wide)}


def fewest_points(dimension: int) -> int:
    return 7 if dimension == 1 else max(64, 1 << (4 * dimension**2 - 1).bit_length())


def _tiers(variance: Array, dimension: int) -> Iterator[tuple[Array, Grid]]:
    """Rows in groups, each with the first grid whose limit their variance is within."""
    tier = np.searchsorted(list(grids(dimension))[:-1], variance)
    for index, grid in enumerate(grids(dimension).values()):
        for rows in cubature.tiles(np.flatnonzero(tier == index), len(grid.weights)):
            yield rows, grid


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nab,nb->na", matrices, vectors)


def _product(first: Array, *others: Array) -> Array:
    for other in others:
        first = first * other if first.shape[-1] == 1 else first @ other
    return first
