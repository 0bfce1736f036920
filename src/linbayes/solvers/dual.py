"""The dual form: with fewer rows than features, the data speak only of the rows' span, and the rest keeps its prior.

The slopes are turned to the principal axes of the rows, in units of their prior sds. That leaves at most one feature
a row, for another solver to work in. The axes also serve a table that is not short: they are nearly independent,
which the iterative solver needs of many correlated columns.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array
from linbayes.data.block import Block, joined
from linbayes.data.source import Source
from linbayes.solvers.base import Covariance
from linbayes.solvers.curvature import Curvature
from linbayes.solvers.dense import DenseCovariance
from linbayes.solvers.low_rank import IndependentCovariance, LowRankCovariance
from linbayes.terms.design import Design


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The slopes, less their prior mean, are sd · (narrow slopes · axes + what is orthogonal to the axes)."""

    axes: Array  # (directions, features), orthonormal
    sd: Array  # the prior's; 0 for the constant, and for coefficients that are held
    constant: int

    @classmethod
    def of_rows(cls, blocks: Source, design: Design, sd: Array, history: Curvature | None) -> PrincipalAxes:
        """From the rows' inner products, in one place. Every part of the history must have a basis."""
        earlier = [] if history is None else [part.basis * sd for part in history.grams]

        def finish(parts: list[Block]) -> Array:
            [block] = joined(parts)
            rows = np.vstack([to_host(design.rows(block).features.matrix()).T * sd, *earlier])
            values, vectors = interruptibly(np.linalg.eigh, rows @ rows.T)
            is_real = values > 1e-13 * values[-1]
            axes = (vectors[:, is_real] / np.sqrt(values[is_real])).T @ rows
            return _signed(axes, (1.0 + to_host(block.target)) @ rows[: len(block)])

        return cls(blocks.fold(lambda block: [block], finish), sd, design.constant)

    @classmethod
    def of_gram(cls, blocks: Source, design: Design, sd: Array, history: Curvature | None) -> PrincipalAxes:
        def of_block(block: Block) -> tuple[Array, Array]:
            features = design.rows(block).features
            weights = None if block.weight is None else block.weight[None, :]
            return features.gram(weights)[0], features.rmatvec(1.0 + to_host(block.target)[None])[0]

        gram, pull = blocks.fold(of_block)
        gram = gram if history is None else gram + history.averaged().explicit("dense")
        free = np.flatnonzero(sd)
        _, vectors = interruptibly(np.linalg.eigh, gram[np.ix_(free, free)] * sd[free] * sd[free, None])
        axes = np.zeros((len(free), len(sd)))
        axes[:, free] = vectors.T
        return cls(_signed(axes, pull * sd), sd, design.constant)

    @property
    def is_complete(self) -> bool:
        return len(self.axes) >= int(np.count_nonzero(self.sd))

    @cached_property
    def outward(self) -> Array:
        """The narrow features, of which the constant is the last, are outward · the features."""
        return np.vstack([self.axes * self.sd, self._constant])

    @cached_property
    def inward(self) -> Array:
        """The narrow coefficients are inward · the coefficients."""
        return np.vstack([self.axes / np.where(self.sd > 0, self.sd, 1), self._constant])

    @cached_property
    def unseen(self) -> Array:
        """The part of each slope's prior variance that lies off the axes."""
        return np.maximum(1 - (self.axes**2).sum(axis=0), 0)

    def widened(self, narrow: Array) -> Array:
        """What flat narrow coefficients, on the last axis, add to the prior's mean."""
        return (narrow.reshape(-1, len(self.outward)) @ self.outward).reshape(*narrow.shape[:-1], -1)

    def covariance(self, narrow: Covariance, sd: Array) -> LowRankCovariance:
        """`sd` is that of every slope under the prior that `narrow` had."""
        assert isinstance(narrow, DenseCovariance | IndependentCovariance | LowRankCovariance)
        if not self.is_complete:
            rest = IndependentCovariance(sd[None] ** 2, narrow.basis, self.axes[None])
        else:
            rest = IndependentCovariance(np.where(self.sd > 0, 0, sd**2)[None], narrow.basis)
        return LowRankCovariance(self.outward, narrow, rest)

    def curvature(self, narrow: Curvature) -> Curvature:
        bases = (self.inward if part.basis is None else part.basis @ self.inward for part in narrow.grams)
        return Curvature(tuple(replace(part, basis=basis) for part, basis in zip(narrow.grams, bases, strict=True)))

    @property
    def _constant(self) -> Array:
        return 1.0 * (np.arange(len(self.sd)) == self.constant)


def _signed(axes: Array, pull: Array) -> Array:
    """An eigenvector's sign is arbitrary. These depend on neither the order nor the signs of the columns."""
    return axes * np.where(axes @ pull < 0, -1, 1)[:, None]
