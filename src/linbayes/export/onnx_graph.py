"""A thin way to write ONNX graphs as expressions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from linbayes.core.errors import require

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

onnx = require("onnx", "onnx")

Shape: TypeAlias = Sequence[int | str | None]
Operand: TypeAlias = "Value | ArrayLike"


@dataclass(eq=False)
class Graph:
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    inputs: list[ValueInfoProto] = field(default_factory=list)

    def input(self, name: str, kind: int, shape: Shape) -> Value:
        self.inputs.append(onnx.helper.make_tensor_value_info(name, kind, shape))
        return Value(self, name)

    def op(self, operator: str, *inputs: Operand, outputs: int = 1, **attributes: Any) -> Value:
        """The first of the operator's outputs."""
        names = [each.name if isinstance(each, Value) else self._constant(each) for each in inputs]
        results = [f"/{len(self.nodes)}/{index}" for index in range(outputs)]
        self.nodes.append(onnx.helper.make_node(operator, names, results, **attributes))
        return Value(self, results[0])

    def model(self, outputs: dict[str, tuple[Value, Shape]], metadata: dict[str, str]) -> ModelProto:
        helper, taken, declared = onnx.helper, {each.name for each in self.inputs}, []
        for name, (value, shape) in outputs.items():
            while name in taken:  # a column may have the same name
                name += "_"
            self.nodes.append(helper.make_node("Identity", [value.name], [name]))
            declared.append(helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, shape))
        graph = helper.make_graph(self.nodes, "linbayes", self.inputs, declared, self.constants)
        # Splitting and joining text came with opset 20. A graph of numbers alone asks less of its runtime.
        has_text = any(node.op_type == "StringSplit" for node in self.nodes)
        opsets = [helper.make_opsetid("", 20 if has_text else 18), helper.make_opsetid("ai.onnx.ml", 2)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=9 if has_text else 8, producer_name="linbayes"
        )
        helper.set_model_props(model, metadata)
        return model

    def _constant(self, value: ArrayLike) -> str:
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), f"/constant/{len(self.constants)}"))
        return self.constants[-1].name


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Numbers beside it must be floats, since ONNX converts nothing."""

    graph: Graph
    name: str

    def op(self, operator: str, *others: Operand, **attributes: Any) -> Value:
        return self.graph.op(operator, self, *others, **attributes)

    def sum(self, axis: int) -> Value:
        return self.op("ReduceSum", [axis], keepdims=0)

    def take(self, index: Operand, axis: int) -> Value:
        return self.op("Gather", index, axis=axis)

    def new_axis(self, axis: int) -> Value:
        return self.op("Unsqueeze", [axis])

    def is_nan(self) -> Value:
        return self.op("Equal", self).op("Not")

    def filled(self, fill: Operand) -> Value:
        """With that in place of NaN."""
        return self.op("Equal", self).op("Where", self, fill)

    def nonzero(self) -> Value:
        """The positions at which a vector is true."""
        return self.op("NonZero").op("Squeeze", [0])

    def __add__(self, other: Operand) -> Value:
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.op("Div", other)

    def __matmul__(self, other: Operand) -> Value:
        return self.op("MatMul", other)

    def __neg__(self) -> Value:
        return self.op("Neg")
