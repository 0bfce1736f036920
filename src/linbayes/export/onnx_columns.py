"""A table's columns as a graph's inputs, and the columns that a design is made of."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from linbayes.data.schema import Schema
from linbayes.export.onnx_graph import Graph, Value, onnx
from linbayes.export.onnx_levels import level_codes


@dataclass(frozen=True)
class Inputs:
    schema: Schema
    columns: dict[int, Value]  # by position, each (rows, 1)
    array: Value | None = None  # in their place, for a model of an array of numbers

    @classmethod
    def of(cls, graph: Graph, schema: Schema, used: Iterable[int]) -> Inputs:
        types = onnx.TensorProto
        if schema.names is None and not schema.kinds:
            return cls(schema, {}, graph.input("X", types.DOUBLE, ["rows", schema.width]))
        columns = {}
        for at in sorted(used) or [0]:  # even a constant needs to know the number of rows
            kind = types.DOUBLE if schema.kind(at) in ("number", "date", "empty") else types.STRING
            columns[at] = graph.input(schema.name(at) or f"x{at}", kind, ["rows", 1])
        return cls(schema, columns)

    def numbers(self, positions: list[int]) -> Value:
        """(rows, positions)."""
        if self.array is None:
            return side_by_side([self.columns[at] for at in positions])
        return self.array if positions == list(range(self.schema.width)) else self.array.take(positions, 1)

    def codes(self, at: int) -> Value:
        """(rows,)."""
        return level_codes(self.columns[at].op("Squeeze", [1]), self.schema.levels[at])

    def ones(self) -> Value:
        """(rows, 1)."""
        first = self.array or next(iter(self.columns.values()))
        return first.graph.op("Expand", 1.0, first.op("Shape", end=1).op("Concat", [1], axis=0))


@dataclass(frozen=True)
class Columns:
    """What a `Block` is to a design."""

    ones: Value  # (rows, 1)
    numbers: Value | None  # (rows, numbers), with NaN for missing
    codes: list[Value]  # for each category: (rows,)
    multipliers: list[Value | None]  # for each category: (rows, 1), or None for 1
    offset: Value | None = None  # (rows, 1)
    is_refused: Value | None = None  # (rows, 1): whether Python would raise an error for the row

    @classmethod
    def of_table(cls, graph: Graph, schema: Schema) -> Columns:
        """Without a formula, they are the table's own."""
        number_at = schema.number_at.tolist()
        inputs = Inputs.of(graph, schema, [*number_at, *schema.category_at])
        numbers = inputs.numbers(number_at) if number_at else None
        codes = [inputs.codes(at) for at in schema.category_at]
        return cls(inputs.ones(), numbers, codes, [None] * len(codes))

    def unless_refused(self, output: Value) -> Value:
        """A graph cannot raise an error, so it gives NaN for that row. `output` is (rows, any)."""
        return output if self.is_refused is None else self.is_refused.op("Where", np.nan, output)


def side_by_side(parts: list[Value]) -> Value:
    return parts[0].op("Concat", *parts[1:], axis=1)
