"""Relative weights say nothing of how sure a fit is. So the covariance comes from the rows' own scatter: a sandwich.

It is made for the fixed features. Given those, a group's levels keep the posterior that the model gives them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.source import Source
from linbayes.families.base import Family
from linbayes.inference.expansion import Expansion
from linbayes.inference.posterior import Posterior
from linbayes.inference.prior import HELD, Prior
from linbayes.linalg.products import pairs, unpacked
from linbayes.solvers.block import BlockCovariance
from linbayes.solvers.dense import DenseCovariance
from linbayes.solvers.weights import WorkingWeights
from linbayes.terms.design import Design, Rows

_MOST_CELLS = 1 << 22
_HIGH_LEVERAGE = 1 / 8


@dataclass(frozen=True, eq=False)
class Sandwich:
    """What updates need. The meat is Σ s sᵀ over rows, for their scores s in each predictor's `features`."""

    unit: float  # the weight, as given, that counts as one row
    features: Array
    meat: Array | None  # for a Gaussian target, at unit noise. None where a sandwich cannot be had

    def moved(self, old: Design, new: Design, features: Array, kept: float) -> Array | None:
        if self.meat is None:
            return None
        transfer = old.transfer_to(new)[features][:, self.features].toarray()
        transfer = np.kron(np.eye(self.meat.shape[1] // len(self.features)), transfer)
        return kept**2 * transfer @ self.meat @ transfer.T


@dataclass(frozen=True, eq=False)
class Scores:
    """Gradients of rows' losses in the fixed coefficients, with all the others following by their regression."""

    design: Design
    family: Family
    prior: Prior
    posterior: Posterior

    @cached_property
    def features(self) -> Array:
        """The fixed ones that are free, and in the covariance's dense core."""
        fixed = self.design.fixed
        covariance = self.posterior.covariance
        if isinstance(covariance, BlockCovariance):
            fixed = fixed[~covariance.is_level[fixed]]
        elif not isinstance(covariance, DenseCovariance):
            return fixed[:0]
        return fixed[self.prior.sd[fixed] > HELD]

    def meat(self, blocks: Source) -> Array:
        """Two matrices. The first restores each residual for its row's leverage, as MacKinnon and White's HC2 does.

        A few rows can agree by chance, as five with no event do. So the second is the least that the meat may be:
        what the model expects of the rows, so far as each has much leverage.
        """
        first, second = pairs(self.family.dimension)
        is_gaussian = self.posterior.noise is not None

        def of_part(rows: Rows) -> Array:
            slope, weights = self._derivatives(rows)
            cov = self.posterior.covariance.of_rows(rows.features) / self.family.dimension
            leverage = (2 - (first == second)) @ (weights * cov) / self._dispersion
            moves = self._moves(rows)
            scores = np.einsum("kan,an->kn", moves, slope / np.sqrt(np.maximum(1 - leverage, 1e-6)))
            if not is_gaussian:  # whose rows lose their weight, and so their leverage, as they separate
                leverage = np.maximum(leverage, cov[first == second].sum(axis=0) / 4)
                sd = np.sqrt(np.maximum(cov[first == second], 0) * self.family.dimension)
                weights = sum(self._derivatives(rows, z * sd)[1] for z in (-1, 1)) * rows.block.weights() / 2
            expected = unpacked(weights * np.minimum(leverage / _HIGH_LEVERAGE, 1)) * self._dispersion
            least = np.einsum("kan,nab->kbn", moves, expected).reshape(len(moves), -1) @ moves.reshape(len(moves), -1).T
            return np.array([scores @ scores.T, least])

        return blocks.fold(lambda block: sum(map(of_part, self._parts(block))))

    def expected(self, rows: Expansion) -> Array:
        """The meat that the model expects of rows whose own is unknown."""
        regression = self._regression.reshape(len(self._at), -1)
        return np.multiply.outer([self._dispersion, 0], rows.curvature.times(regression) @ regression.T)

    def applied(self, meat: Array, kind: str) -> Posterior:
        """With rows that are independent, given their groups."""
        scatter, least = meat / self._dispersion**2 + self._of_prior(np.ones(self.design.size))
        return self._with_scatter(scatter, least, kind)

    def clustered(self, meat: Array, blocks: Source) -> Posterior:
        """By the largest group. The fit absorbs some of the scatter among few clusters, so a share of the rows' own
        sandwich is added, as Morel, Bokossa and Neerchal do.
        """
        term, levels = max(self.design.groups, key=lambda group: group[0].size)
        index = self.design.categories.index(term)

        def of_part(rows: Rows) -> Array:
            level = self.design.slots(False)[index][rows.block.codes[index]] + self.design.constant + 1 - levels.start
            members = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), level)), (len(rows), term.size))
            return np.einsum("kan,an->kn", self._moves(rows), self._derivatives(rows)[0]) @ members

        scores = blocks.fold(lambda block: sum(map(of_part, self._parts(block)))) / self._dispersion
        pull = self.prior.penalty(self.posterior.mean)[1].reshape(self.family.dimension, -1)
        scores += np.einsum("kal,al->kl", self._regression[:, :, levels], pull[:, levels])
        is_clustered = np.zeros(self.design.size)
        is_clustered[levels] = 1
        by_rows = meat[0] / self._dispersion**2 + self._of_prior(is_clustered)
        share = min(len(self.features) / term.size, 0.5)
        others = self._of_prior(1 - is_clustered)
        kind = f"clusters of {self.design.schema.name(term.column)}"
        return self._with_scatter(
            scores @ scores.T + share * by_rows + others, meat[1] / self._dispersion**2 + others, kind
        )

    @cached_property
    def _at(self) -> Array:
        """The flat coefficients of `features`."""
        return (self.design.size * np.arange(self.family.dimension)[:, None] + self.features).ravel()

    @cached_property
    def _core(self) -> tuple[DenseCovariance, Array]:
        """The covariance's dense core, and the flat coefficients that it holds."""
        covariance = self.posterior.covariance
        if isinstance(covariance, BlockCovariance):
            return covariance.core, np.flatnonzero(~covariance.is_level)
        assert isinstance(covariance, DenseCovariance)
        return covariance, np.arange(len(self.posterior.mean))

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """Q and R, where the fixed coefficients are Rᵀ Qᵀ · the core's white noise."""
        core, held = self._core
        axes, upper = np.linalg.qr(core.factor[np.searchsorted(held, self._at)].T)
        return axes, upper

    @cached_property
    def _regression(self) -> Array:
        """Of all coefficients on the fixed ones: (fixed coefficients, predictors, features)."""
        axes, upper = self._whitened
        regression = solve_triangular(upper, self.posterior.covariance.coloured(axes.T))
        return regression.reshape(len(upper), self.family.dimension, -1)

    @property
    def _dispersion(self) -> float:
        return 1.0 if self.posterior.noise is None else self.posterior.noise.variance

    def _parts(self, block: Block) -> list[Rows]:
        return [
            self.design.rows(part) for part in block.runs_of(1 + _MOST_CELLS // len(self._at) // self.family.dimension)
        ]

    def _derivatives(self, rows: Rows, shift: Array | float = 0.0) -> tuple[Array, Array]:
        """Of the weighted losses in η. The second are packed by pair of predictors."""
        eta = to_host(rows.eta(self.posterior.mean.reshape(self.family.dimension, -1))) + shift
        target = to_host(rows.block.target)
        weight = rows.block.weights()
        curvature = WorkingWeights(self.family.working_weights(eta, target) * weight, self.family.basis)
        return self.family.loss_and_slope(eta, target)[1] * weight, curvature.packed()

    def _moves(self, rows: Rows) -> Array:
        """Of the rows' η with each fixed coefficient: (fixed coefficients, predictors, rows)."""
        moves = to_host(rows.features.matvec(self._regression.reshape(-1, self.design.size)))
        return moves.reshape(len(self._at), self.family.dimension, -1)

    def _of_prior(self, is_counted: Array) -> Array:
        precision = np.where(self.prior.sd > HELD, self.prior.precision, 0) * is_counted
        root = (self._regression * np.sqrt(precision)).reshape(len(self._at), -1)
        return root @ root.T

    def _with_scatter(self, scatter: Array, least: Array, kind: str) -> Posterior:
        """The fixed coefficients' covariance Σ becomes Σ · scatter · Σ, or Σ · least · Σ where that is greater."""
        axes, upper = self._whitened
        values, vectors = np.linalg.eigh(upper @ (scatter - least) @ upper.T)
        values, vectors = np.linalg.eigh(upper @ least @ upper.T + vectors * np.maximum(values, 0) @ vectors.T)
        axes = axes @ vectors
        core, held = self._core
        root = core.factor + (core.factor @ axes * (np.sqrt(np.maximum(values, 1e-12)) - 1)) @ axes.T
        core = replace(core, factor=Gaussian.from_root(np.zeros(len(held)), root).factor)
        old = self.posterior.covariance
        covariance = replace(old, core=core) if isinstance(old, BlockCovariance) else core
        return replace(
            self.posterior, covariance=covariance, diagnostics=replace(self.posterior.diagnostics, sandwich=kind)
        )
