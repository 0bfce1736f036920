"""A design's features, and their linear predictors' covariance, in ONNX."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from linbayes.core.errors import LimitError
from linbayes.core.typing import Array
from linbayes.export.onnx_graph import Graph, Value, onnx
from linbayes.export.onnx_levels import level_codes
from linbayes.linalg.products import pair_index
from linbayes.solvers.base import Covariance
from linbayes.solvers.block import BlockCovariance
from linbayes.solvers.dense import DenseCovariance
from linbayes.solvers.low_rank import IndependentCovariance, LowRankCovariance
from linbayes.terms.design import Design
from linbayes.terms.group_means import GroupMeans

_MOST_BYTES = 1 << 30  # a protocol buffer holds 2 GiB


@dataclass
class Features:
    dense: Value  # (rows, features up to the constant)
    width: int
    levels: list[Value] = field(default_factory=list)  # for each category, the feature of each row: (rows,)

    @classmethod
    def of(cls, graph: Graph, design: Design) -> Features:
        schema = design.schema
        linear = design.linear
        types = onnx.TensorProto
        levels = []
        if schema.names is None and not schema.kinds:
            numbers = first = graph.input("X", types.DOUBLE, ["rows", schema.width])
        else:
            used = sorted([*schema.number_at.tolist(), *schema.category_at])
            kinds = {at: types.STRING if at in schema.levels else types.DOUBLE for at in used}
            columns = {at: graph.input(schema.name(at) or f"x{at}", kind, ["rows", 1]) for at, kind in kinds.items()}
            first = columns[used[0]]
            if len(schema.number_at):
                numbers = graph.op("Concat", *(columns[at] for at in schema.number_at), axis=1)
            for at, slots in zip(schema.category_at, design.slots(is_new=True), strict=True):
                codes = level_codes(columns[at].op("Squeeze", [1]), schema.levels[at])
                # The slots end with those of an unseen and a missing level, where the two negative codes point.
                levels.append(graph.op("Gather", (slots + design.constant + 1).astype(np.int64), codes))
        parts = [graph.op("Expand", 1.0, graph.op("Concat", first.op("Shape", end=1), [1], axis=0))]
        if len(schema.number_at):
            gaps = graph.op("Not", numbers.op("Equal", numbers))
            indicators = [gaps.take(linear.indicated, 1).op("Cast", to=types.DOUBLE)] if len(linear.indicated) else []
            parts = [gaps.op("Where", linear.fill, numbers) - linear.centre, *indicators, *parts]
        means = [_group_means(design, term, at, parts, levels) for term, at in design.placed_means]
        return cls(graph.op("Concat", *parts[:-1], *means, parts[-1], axis=1), design.constant + 1, levels)

    def times(self, matrix: Array, squared: bool = False) -> Value:
        _check_size(matrix.size)
        product = (self.dense * self.dense if squared else self.dense) @ matrix[: self.width]
        whole = self.dense.graph.op("Identity", matrix) if self.levels else None
        return sum((whole.take(level, 0) for level in self.levels if whole), product)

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
            forms += halves.op("GatherND", level.new_axis(1), batch_dims=1)
        return forms.take(pair_index(covariance.dimension), 1)

    def independent(self, covariance: Covariance) -> Value:
        """The variances of independent logits: (rows, classes or 1)."""
        if isinstance(covariance, BlockCovariance):
            _check_size(covariance.size * covariance.core.size)
            covariance = covariance.as_low_rank()
        if isinstance(covariance, LowRankCovariance):
            return self._narrowed(covariance).independent(covariance.core) + self.independent(covariance.rest)
        if not isinstance(covariance, IndependentCovariance):
            return self.joint(covariance).sum(2)
        variances = self.times(covariance.variance.T, squared=True)
        if covariance.axes is not None:
            classes, count, size = covariance.axes.shape
            along = self.times(covariance.pulls.reshape(-1, size).T).op("Reshape", [-1, classes, count])
            variances -= (along * along).sum(2)
        return variances.op("Max", 0.0)

    def _narrowed(self, covariance: LowRankCovariance) -> Features:
        return Features(self.times(covariance.loadings.T), len(covariance.loadings))


def _group_means(design: Design, term: GroupMeans, at: slice, dense: list[Value], levels: list[Value]) -> Value:
    """A known level's own, or else their guess from the row. `dense` holds the linear features and the constant."""
    graph = dense[0].graph
    guesses = design.guesses[at.start - design.linear.size : at.stop - design.linear.size]
    guessed = graph.op("Concat", *dense, axis=1) @ guesses[:, np.r_[: design.linear.size, design.constant]].T
    by_feature = graph.op("Identity", np.ascontiguousarray(guesses.T))
    guessed = sum((by_feature.take(level, 0) for level in levels), guessed)
    known = np.zeros((guesses.shape[1], term.size))
    known[design.levels_of[term.column]] = term.by_level.T
    level = levels[design.schema.category_at.index(term.column)]
    return level.new_axis(1).op("Less", np.array(design.size)).op("Where", graph.op("Gather", known, level), guessed)


def _from_independent(variances: Value, basis: Array) -> Value:
    """basisᵀ diag(variances) basis."""
    return (variances.new_axis(1) * basis.T) @ basis


def _check_size(numbers: int) -> None:
    if 8 * numbers > _MOST_BYTES:
        raise LimitError(f"The posterior takes {8 * numbers:,} bytes as a graph; ONNX holds {_MOST_BYTES:,}.")
