"""The values of a formula's factors in ONNX, as `terms.factors` has them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.schema import MISSING, UNSEEN
from linbayes.export.onnx_columns import Inputs
from linbayes.export.onnx_graph import Value
from linbayes.formula.evaluation import columns_of
from linbayes.formula.tree import Call, Column, Expression, Factor
from linbayes.terms.encoder import Encoder

_OPERATORS = {
    ("log", 1): "Log",
    ("sqrt", 1): "Sqrt",
    ("-", 1): "Neg",
    ("+", 2): "Add",
    ("-", 2): "Sub",
    ("*", 2): "Mul",
    ("/", 2): "Div",
}


@dataclass
class Factors:
    encoder: Encoder
    inputs: Inputs
    refusals: list[Value] = field(default_factory=list)  # each (rows, 1): true where Python would raise an error
    _numbers: dict[Expression, Value] = field(default_factory=dict)
    _codes: dict[str, Value] = field(default_factory=dict)

    def number(self, expression: Expression) -> Value:
        """(rows, 1), with NaN where a cell is missing or the row is refused."""
        if expression not in self._numbers:
            values = self._evaluated(expression)
            is_finite = values.op("Abs").op("Less", np.inf)
            gaps = [self._evaluated(Column(name)).is_nan() for name in columns_of(expression)]
            self.refusals.append(any_of([is_finite, *gaps]).op("Not"))
            self._numbers[expression] = is_finite.op("Where", values, np.nan)
        return self._numbers[expression]

    def codes(self, factor: Factor) -> Value:
        """(rows,)."""
        if factor.label not in self._codes:
            plan = self.encoder.plan
            levels = self.encoder.bases.values(plan, factor.label)
            if levels is None:
                assert isinstance(factor.expression, Column)
                codes = self.inputs.codes(plan.position[factor.expression.name])
            else:
                codes = _looked_up(self.number(factor.expression).op("Squeeze", [1]), levels)
            self._codes[factor.label] = codes
        return self._codes[factor.label]

    def _evaluated(self, expression: Expression) -> Value:
        if isinstance(expression, Column):
            return self.inputs.numbers([self.encoder.plan.position[expression.name]])
        if not isinstance(expression, Call):
            ones = self.inputs.ones()
            return ones.graph.op("Expand", float(expression), ones.op("Shape"))
        first, *others = map(self._evaluated, expression.arguments)
        if expression.function == "log1p":
            return _log1p(first)
        if expression.function == "^":
            return _power(first, *others)
        return first.op(_OPERATORS[expression.function, len(expression.arguments)], *others)


def any_of(conditions: list[Value]) -> Value:
    return reduce(lambda left, right: left.op("Or", right), conditions)


def count_up_to(values: Value, known: Array) -> Value:
    """How many of the sorted known numbers each finite value reaches, by bisection. NaN reaches none."""
    steps = [1 << bit for bit in reversed(range(len(known).bit_length()))]
    padded = np.full(2 * steps[0], np.inf)
    padded[1 : len(known) + 1] = known
    table = values.graph.op("Identity", padded)
    count = values.graph.op("Identity", 0)
    for step in steps:
        further = count + step
        count = table.take(further, 0).op("LessOrEqual", values).op("Where", further, count)
    return count


def _looked_up(values: Value, known: Array) -> Value:
    """Each value's position among the sorted known ones, or UNSEEN, or MISSING."""
    at = count_up_to(values, known) - 1
    is_known = values.graph.op("Gather", known, at).op("Equal", values)
    return values.is_nan().op("Where", MISSING, is_known.op("Where", at, UNSEEN))


def _log1p(x: Value) -> Value:
    """ONNX has none. The ratio undoes the rounding of 1 + x (Kahan)."""
    rounded = x + 1.0
    return rounded.op("Equal", 1.0).op("Where", x, rounded.op("Log") * (x / (rounded - 1.0)))


def _power(base: Value, exponent: Value) -> Value:
    """NaN^0 and 1^NaN are missing, not 1."""
    return any_of([base.is_nan(), exponent.is_nan()]).op("Where", np.nan, base.op("Pow", exponent))
