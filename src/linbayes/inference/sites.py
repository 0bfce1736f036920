"""Expectation propagation's sites: for each row, a parabola in its scores that stands in for its loss."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import Gaussian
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

    at: Array
    rule: cubature.Rule
    loss: Array  # (points, rows)
    chances: Array  # (points, rows)
    log_mass: Array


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
        return np.ones(len(self)) if self.block.weight is None else to_host(self.block.weight)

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

    def tilted(self, likelihood: Likelihood, root: Array) -> Iterator[Tilted]:
        """`centre` and `root` are the mean and the Cholesky factor of each row's scores."""
        target, power = to_host(self.block.target), self.power
        terms = np.hstack(
            [_times(root.mT, self.slope), _product(root.mT, self.precision, root).reshape(len(self), -1) / 2]
        )
        for at, (nodes, weights) in cubature.tiers(np.einsum("nab,nab->n", root, root), rules(root.shape[1])):
            loss = likelihood.loss(cubature.spread_out(self.centre[at], root[at], nodes), target[at])
            log_ratio = (_monomials(nodes).T @ terms[at].T - loss) * power[at]
            log_ratio -= (peak := log_ratio.max(axis=0))
            chances = np.exp(log_ratio) * weights[:, None]
            chances /= (mass := chances.sum(axis=0))
            yield Tilted(at, (nodes, weights), loss, chances, peak + np.log(mass))

    def updated(self, likelihood: Likelihood, root: Array, damping: float) -> Sites:
        """Each site moves to give the posterior the tilted distribution's mean and covariance."""
        count, scores = self.centre.shape
        moments, log_mass, misfit = np.empty((count, scores + scores**2)), np.empty(count), np.empty(count)
        for tilted in self.tilted(likelihood, root):
            nodes, weights = tilted.rule
            moments[tilted.at] = (_monomials(nodes) @ tilted.chances).T
            log_mass[tilted.at] = tilted.log_mass
            misfit[tilted.at] = abs(tilted.chances - weights[:, None]).sum(axis=0) ** 2
        mean, power = moments[:, :scores], self.power
        spread = moments[:, scores:].reshape(root.shape) - mean[:, None] * mean[..., None]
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
def rules(scores: int) -> list[tuple[float, cubature.Rule]]:
    """By a row's total variance: the wider its scores, the sharper its likelihood looks."""
    if scores == 1:
        return [
            (0.3, cubature.hermite(7)),
            (2, cubature.hermite(14)),
            (36, cubature.trapezoid(57)),
            (np.inf, cubature.trapezoid(281)),
        ]
    least = max(64, 1 << (4 * scores**2 - 1).bit_length())
    return [
        (1, cubature.sobol(scores, least)),
        (np.inf, cubature.sobol(scores, max(512, 2 * least), 1 + 0.7 / scores**0.5)),
    ]


def _monomials(nodes: Array) -> Array:
    """Each coordinate, and then each product of two."""
    return np.vstack([nodes, (nodes[:, None] * nodes).reshape(len(nodes) ** 2, -1)])


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nab,nb->na", matrices, vectors)


def _product(first: Array, *others: Any) -> Array:
    for other in others:
        first = first * other if first.shape[-1] == 1 else first @ other
    return first
