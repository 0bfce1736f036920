"""The Hessian of a negative log-likelihood, as a sum of parts in whatever forms suit their sizes.

Coefficients are flat: all the features of one predictor, and then those of the next.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Literal

import numpy as np
from scipy import sparse

from linbayes.core.arrays import namespace, to_host
from linbayes.core.typing import Array, Matrix
from linbayes.data.source import Source
from linbayes.linalg.features import Features
from linbayes.solvers.gram import BorderedGram, Gram
from linbayes.solvers.weights import Weights

Form = Literal["dense", "sparse", "rows"]


@dataclass(frozen=True, eq=False)
class Local:
    """Some rows' losses to second order in their linear predictors, each already times its row's weight."""

    features: Features
    loss: Array
    slope: Array
    weights: Weights

    def __len__(self) -> int:
        return len(self.features)

    def first_order(self) -> tuple[float, Array]:
        return first_order(self.features, self.loss, self.slope)


def first_order(features: Features, loss: Array, slope: Array) -> tuple[float, Array]:
    """The total loss and its gradient in the coefficients."""
    return float(namespace(loss).sum(loss)), features.rmatvec(slope).ravel()


@dataclass(frozen=True, eq=False)
class RowSum:
    """Xᵀ W X times `factor`, never formed: each product is a pass over the rows."""

    rows: Source  # of `Local`
    dimension: int
    factor: float = 1.0

    def __mul__(self, factor: float) -> RowSum:
        return replace(self, factor=self.factor * factor)

    def times(self, vectors: Array) -> Array:
        dimension = self.dimension

        def of_block(local: Local) -> Array:
            features = local.features
            eta = to_host(features.matvec(vectors.reshape(-1, features.size)))
            slopes = local.weights.times(eta.reshape(len(vectors), dimension, -1))
            return features.rmatvec(slopes.reshape(len(eta), -1)).reshape(vectors.shape)

        return self.factor * self.rows.fold(of_block)

    def diagonal(self, basis: Array) -> Array:
        return self.factor * self.rows.fold(lambda local: local.features.gram_diagonal(local.weights.by_class()))

    def of_constant(self, at: int) -> Array:
        return self.factor * self.rows.fold(lambda local: local.weights.total())

    def averaged(self) -> RowSum:
        return RowSum(self.rows.map(lambda local: replace(local, weights=local.weights.averaged())), 1, self.factor)

    def explicit(self, form: Form) -> Matrix:
        return self.factor * finished(self.rows.fold(lambda local: _hessian(local, form)))


@dataclass(frozen=True, eq=False)
class Curvature:
    parts: tuple[Gram | RowSum, ...]

    def __add__(self, other: Curvature) -> Curvature:
        parts = (*self.parts, *other.parts)
        plain = [part for part in parts if isinstance(part, Gram) and part.is_plain]
        if len(plain) < 2:
            return Curvature(parts)
        return Curvature((reduce(add, plain), *(part for part in parts if part not in plain)))

    def __mul__(self, factor: float) -> Curvature:
        return self if factor == 1 else Curvature(tuple(part * factor for part in self.parts))

    @property
    def dimension(self) -> int:
        return self.parts[0].dimension

    @property
    def grams(self) -> list[Gram]:
        """The parts that need no rows."""
        return [part for part in self.parts if isinstance(part, Gram)]

    def times(self, vectors: Array) -> Array:
        """Of vectors, one a row."""
        return reduce(add, (part.times(vectors) for part in self.parts))

    def diagonal(self, basis: Array) -> Array:
        """By class, as `Weights.by_class` has it, and feature. A single row serves all classes."""
        return reduce(add, (part.diagonal(basis) for part in self.parts))

    def of_constant(self, at: int) -> Array:
        """The block of the constant feature, which is at that position: the total of the rows' curvatures."""
        return reduce(add, (part.of_constant(at) for part in self.parts))

    def averaged(self) -> Curvature:
        """Over the predictors: a matrix of features by features."""
        return self if self.dimension == 1 else Curvature(tuple(part.averaged() for part in self.parts))

    def explicit(self, form: Form) -> Matrix:
        """As one dense or sparse matrix."""
        return reduce(add, (part.explicit(form) for part in self.parts))

    def in_form(self, form: Form) -> Curvature:
        return self if form == "rows" else Curvature((Gram(self.explicit(form), self.dimension),))

    def gathered(self, form: Form) -> Curvature:
        """The same, with the parts that have a basis left as they are."""
        spanned = [part for part in self.grams if part.basis is not None]
        others = tuple(part for part in self.parts if part not in spanned)
        return Curvature((*Curvature(others).in_form(form).parts, *spanned)) if others else self

    def moved(self, transfer: Matrix) -> Curvature:
        """For new features = transfer · old ones. No part may need its rows."""
        return Curvature(tuple(part.moved(transfer) for part in self.parts if isinstance(part, Gram)))


def summed(
    source: Source, local: Callable[[Any], Local], dimension: int, form: Form, keeps_rows: bool
) -> tuple[float, Array, Curvature]:
    """The value, gradient and curvature of all the `local` losses of a source."""
    if form == "rows":
        rows = source.map(local).keep() if keeps_rows else source.map(local)
        value, gradient = rows.fold(Local.first_order)
        return value, gradient, Curvature((RowSum(rows, dimension),))

    def of_block(item: Any) -> tuple[float, Array, Array | BorderedGram]:
        part = local(item)
        return *part.first_order(), _hessian(part, form)

    value, gradient, hessian = source.fold(of_block)
    return value, gradient, Curvature((Gram(finished(hessian), dimension),))


def _hessian(local: Local, form: Form) -> Array | BorderedGram:
    if form == "dense":
        return local.weights.hessian(local.features)
    return BorderedGram.of(local.features, to_host(local.weights.values)[0])


def finished(hessian: Array | BorderedGram) -> Array | sparse.csr_array:
    return hessian if isinstance(hessian, np.ndarray) else hessian.assembled()
