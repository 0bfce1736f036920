"""A design's features, and their linear predictors' covariance, in ONNX."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from linbayes.core.errors import LimitError
from linbayes.core.typing import Array
from linbayes.data.schema import UNSEEN
from linbayes.export.onnx_columns import Columns, side_by_side
from linbayes.export.onnx_graph import Value, onnx
from linbayes.linalg.products import pair_index
from linbayes.solvers.base import Covariance
from linbayes.solvers.block import BlockCovariance
from linbayes.solvers.dense import DenseCovariance
from linbayes.solvers.low_rank import IndependentCovariance, LowRankCovariance
from linbayes.terms.design import Design
from linbayes.terms.group_means import GroupMeans

_MOST_BYTES = 1 << 30  # a protocol buffer holds 2 GiB


@dataclass(frozen=True)
class Level:
    """The one feature that each row has of a category."""

    slots: Array  # the feature of each code. They end with those of an unseen and a missing level, as negative codes do
    codes: Value  # (rows,)
    feature: Value  # (rows,)
    multiplier: Value | None  # (rows, 1): the feature's value, unless that is 1

    def scaled(self, values: Value, squared: bool = False) -> Value:
        if self.multiplier is None:
            return values
        return values * (self.multiplier * self.multiplier if squared else self.multiplier)

    def times(self, matrix: Value, squared: bool = False) -> Value:
        return self.scaled(matrix.take(self.feature, 0), squared)


@dataclass
class Features:
    dense: Value  # (rows, features up to the constant)
    width: int
    levels: list[Level] = field(default_factory=list)  # one for each category

    @classmethod
    def of(cls, columns: Columns, design: Design) -> Features:
        linear = design.linear
        levels = []
        for slots, codes, multiplier in zip(design.slots(is_new=True), columns.codes, columns.multipliers, strict=True):
            features = (slots + design.constant + 1).astype(np.int64)
            levels.append(Level(features, codes, codes.graph.op("Gather", features, codes), multiplier))
        parts = []
        if (numbers := columns.numbers) is not None:
            parts.append(numbers.filled(linear.fill) - linear.centre)
            if len(linear.indicated):
                parts.append(numbers.take(linear.indicated, 1).is_nan().op("Cast", to=onnx.TensorProto.DOUBLE))
        means = [_group_means(design, term, at, [*parts, columns.ones], levels) for term, at in design.placed_means]
        return cls(side_by_side([*parts, *means, columns.ones]), design.constant + 1, levels)

    def times(self, matrix: Array, squared: bool = False) -> Value:
        _check_size(matrix.size)
        product = (self.dense * self.dense if squared else self.dense) @ matrix[: self.width]
        whole = self.dense.graph.op("Identity", matrix) if self.levels else None
        return sum((level.times(whole, squared) for level in self.levels if whole), product)

    def of_unseen(self, design: Design, covariance: Array) -> Value:
        """The variance that unseen levels add: (rows, 1). `covariance` has a row for each category."""
        values = []
        for term, level in zip(design.categories, self.levels, strict=True):
            if term.role.kind == "group":  # a missing level is a new one, unless training had such cells
                is_unseen = level.feature.op("GreaterOrEqual", design.size)
            else:
                is_unseen = level.codes.op("Equal", UNSEEN)
            values.append(level.scaled(is_unseen.new_axis(1).op("Cast", to=onnx.TensorProto.DOUBLE)))
        if not values:
            return self.times(np.zeros((self.width, 1)))
        unseen = side_by_side(values)
        return (unseen @ covariance * unseen).sum(1).new_axis(1)

    def joint(self, covariance: Covariance) -> Value:
        """(rows, dimension, dimension)."""
        if covariance.is_independent and not isinstance(covariance, DenseCovariance):
            return _from_independent(self.independent(covariance), covariance.basis)
        if isinstance(covariance, LowRankCovariance):
            return self._narrowed(covariance).joint(covariance.core) + self.joint(covariance.rest)
        assert isinstance(covariance, DenseCovariance)
        _check_size(len(covariance.factor) ** 2 // 2)
        pairs, size, _ = covariance.by_pair.shape
        halves = self.times(covariance.by_pair.transpose(1, 2, 0).reshape(size, -1)).op("Reshape", [-1, size, pairs])
        forms = (halves.take(np.arange(self.width), 1) * self.dense.new_axis(2)).sum(1)
        for level in self.levels:
            forms += level.scaled(halves.op("GatherND", level.feature.new_axis(1), batch_dims=1))
        return forms.take(pair_index(covariance.dimension), 1)

    def independent(self, covariance: Covariance) -> Value:
        """The variances of independent logits: (rows, classes or 1)."""
        if isinstance(covariance, BlockCovariance):
            _check_size(covariance.size * covariance.core.size)
            return sum(self._within_levels(covariance), self.independent(covariance.as_low_rank()))
        if isinstance(covariance, LowRankCovariance):
            return self._narrowed(covariance).independent(covariance.core) + self.independent(covariance.rest)
        if isinstance(covariance, DenseCovariance):  # by the factor, whose squares cannot cancel
            white = self.times(covariance.factor)
            return (white * white).sum(1).new_axis(1)
        assert isinstance(covariance, IndependentCovariance)
        variances = self.times(covariance.variance.T, squared=True)
        if covariance.axes is not None:
            classes, count, size = covariance.axes.shape
            along = self.times(covariance.pulls.reshape(-1, size).T).op("Reshape", [-1, classes, count])
            variances -= (along * along).sum(2)
        return variances.op("Max", 0.0)

    def _within_levels(self, covariance: BlockCovariance) -> list[Value]:
        """What `as_low_rank` leaves out: twice the covariance, given the core, of each pair of a level's effects."""
        if covariance.root is None:
            return []
        place = np.cumsum(covariance.is_level) - 1
        effects = [level for level in self.levels if covariance.is_level[level.slots[0]]]
        parts = []
        for first, second in combinations(effects, 2):  # they are of one factor, so they have the same codes
            by_code = covariance.root[place[first.slots]].multiply(covariance.root[place[second.slots]]).sum(axis=1)
            part = self.dense.graph.op("Gather", 2 * by_code[:, None], first.codes)
            parts.append(first.scaled(second.scaled(part)))
        return parts

    def _narrowed(self, covariance: LowRankCovariance) -> Features:
        return Features(self.times(covariance.loadings.T), len(covariance.loadings))


def _group_means(design: Design, term: GroupMeans, at: slice, dense: list[Value], levels: list[Level]) -> Value:
    """A known level's own, or else their guess from the row. `dense` holds the linear features and the constant."""
    graph = dense[0].graph
    guesses = design.guesses[at.start - design.linear.size : at.stop - design.linear.size]
    guessed = side_by_side(dense) @ guesses[:, np.r_[: design.linear.size, design.constant]].T
    by_feature = graph.op("Identity", np.ascontiguousarray(guesses.T))
    guessed = sum((level.times(by_feature) for level in levels), guessed)
    known = np.zeros((guesses.shape[1], term.size))
    known[design.levels_of[term.column]] = term.by_level.T
    level = levels[design.schema.category_at.index(term.column)].feature
    return level.new_axis(1).op("Less", np.array(design.size)).op("Where", graph.op("Gather", known, level), guessed)


def _from_independent(variances: Value, basis: Array) -> Value:
    """basisᵀ diag(variances) basis."""
    return (variances.new_axis(1) * basis.T) @ basis


def _check_size(numbers: int) -> None:
    if 8 * numbers > _MOST_BYTES:
        raise LimitError(f"The posterior takes {8 * numbers:,} bytes as a graph; ONNX holds {_MOST_BYTES:,}.")
