"""Hamiltonian Monte Carlo for the spread and skew that expectation propagation understates.

Only the least Gaussian rows are evaluated exactly; the sites stand in for the others. Many chains start from
the Gaussian, whose part of the motion is solved exactly, so a few steps make an independent draw.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.pool import in_parallel
from linbayes.core.typing import Array
from linbayes.inference.sites import Sites
from linbayes.linalg.cubature import whitened
from linbayes.terms.design import Design

Energy = Callable[[Array], tuple[Array, Array]]  # of positions, one a row: values and gradients

_MOST_EXACT = {False: 800, True: 3000}  # rows × predictors evaluated exactly
MOST_DIRECTIONS = 200
_CHAINS = 2048
_WARM_UP = 4
_DRAWS = 4
_BULK = {False: 0.999, True: 1 - 1e-7}
_TILE = 1 << 15


@dataclass(frozen=True, eq=False)
class Worst:
    """The rows that their sites fit worst, as a summary that adds.

    In a `severe` case the long tails reach rows that the Gaussian hardly touches, so more of them count.
    """

    sites: Sites
    severe: bool
    total: float  # the misfit of all the rows

    @classmethod
    def of(cls, severe: bool, sites: Sites) -> Worst:
        most = _MOST_EXACT[severe] // sites.centre.shape[1]
        return cls(sites.take(np.argsort(-sites.misfit, kind="stable")[:most]), severe, float(sites.misfit.sum()))

    def __add__(self, other: Worst) -> Worst:
        [sites] = Sites.joined([self.sites, other.sites])
        return replace(Worst.of(self.severe, sites), total=self.total + other.total)

    def bulk(self) -> Sites:
        """Those that hold nearly all of the misfit."""
        misfit = self.sites.misfit
        last = np.searchsorted(np.cumsum(misfit), _BULK[self.severe] * misfit.sum())
        return self.sites.take(np.flatnonzero(misfit >= misfit[min(last, len(misfit) - 1)] * (1 - 1e-6)))


def sample(sites: Sites, design: Design, mean: Array, factor: Array) -> tuple[Array, Array]:
    """Orthonormal directions in the Gaussian's whitened space, one a column, and draws along them."""
    rows = design.rows(sites.block)
    sites = sites.moved(to_host(rows.eta(mean)).T)
    loadings = to_host(rows.features.matrix()).T @ factor.reshape(*mean.shape, -1)
    directions = _directions(loadings, sites.misfit)
    return directions, _run_chains(_energy(sites, loadings @ directions), directions.shape[1])


def _directions(loadings: Array, misfit: Array) -> Array:
    """Where the misfit lies. They depend on neither the columns' units nor the order of rows or levels."""
    length = np.sqrt(np.einsum("knd,knd->n", loadings, loadings)) + 1e-150
    pulls = (loadings * (np.sqrt(abs(misfit)) / length)[:, None]).reshape(-1, loadings.shape[2])
    _, values, vectors = np.linalg.svd(pulls, full_matrices=False)
    vectors = vectors[values > 1e-3 * values[0]][:MOST_DIRECTIONS].T
    return vectors * np.where(misfit / length @ loadings[0] @ vectors < 0, -1, 1)


def _energy(sites: Sites, loadings: Array) -> Energy:
    """The rows' loss less their sites, at η = centre + loadings · position."""
    target = to_host(sites.block.target)
    weight = sites.weight
    centre = sites.centre.T[:, None]
    across = np.ascontiguousarray(loadings.mT)
    back = loadings * weight[:, None]
    linear = np.einsum("nk,knr->r", sites.slope, back)
    square = np.tensordot(back, np.einsum("nab,bnr->anr", sites.precision, loadings), axes=([0, 1], [0, 1]))

    def of_some(positions: Array) -> tuple[Array, Array]:
        loss, slope = sites.family.loss_and_slope(centre + positions @ across, target)
        bend = positions @ square
        value = loss @ weight - np.einsum("sr,sr->s", positions, linear + bend / 2)
        return value, (slope @ back).sum(axis=0) - linear - bend

    def energy(positions: Array) -> tuple[Array, Array]:
        step = max(16, _TILE // centre.size)
        parts = (positions[first : first + step] for first in range(0, len(positions), step))
        values, gradients = zip(*in_parallel(of_some, parts), strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    return energy


def _run_chains(energy: Energy, size: int) -> Array:
    random = np.random.default_rng(0)

    def normals() -> Array:
        half = whitened(random.standard_normal((_CHAINS // 2, size)))
        return np.concatenate([half, -half])

    position = normals()
    value, gradient = energy(position)
    steps = 2
    draws: list[Array] = []
    while len(draws) < _WARM_UP + _DRAWS:
        momentum = normals()
        with np.errstate(over="ignore", invalid="ignore"):  # a trajectory that blows up is rejected
            end, end_value, end_gradient, kinetic = _quarter_turn(energy, position, momentum, gradient, steps)
            gain = value - end_value + ((position**2).sum(axis=1) + (momentum**2).sum(axis=1)) / 2 - kinetic
        accept = gain > -random.standard_exponential(_CHAINS)
        position, gradient = (np.where(accept[:, None], *pair) for pair in ((end, position), (end_gradient, gradient)))
        value = np.where(accept, end_value, value)
        if accept.mean() < 0.65 and steps < 16:
            steps *= 2
        else:
            draws.append(position)
    return np.concatenate(draws[_WARM_UP:])


def _quarter_turn(energy: Energy, position: Array, momentum: Array, gradient: Array, steps: int) -> tuple[Array, ...]:
    """The end's position, energy and gradient, and the Gaussian's share of its Hamiltonian."""
    angle = np.pi / 2 / steps
    for _ in range(steps):
        momentum = momentum - angle / 2 * gradient
        position, momentum = (
            np.cos(angle) * position + np.sin(angle) * momentum,
            np.cos(angle) * momentum - np.sin(angle) * position,
        )
        value, gradient = energy(position)
        momentum = momentum - angle / 2 * gradient
    return position, value, gradient, ((position**2).sum(axis=1) + (momentum**2).sum(axis=1)) / 2
