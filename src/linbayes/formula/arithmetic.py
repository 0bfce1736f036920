"""Read the arithmetic in a function's argument as an expression and its canonical text."""

from typing import NamedTuple

from linbayes.formula.evaluation import columns_of
from linbayes.formula.mistakes import Mistake, check_depth
from linbayes.formula.names import Names
from linbayes.formula.signatures import arguments_of, check_function
from linbayes.formula.syntax import Application, Chain, Node, Parenthesised, Power, Signed
from linbayes.formula.tokens import Token
from linbayes.formula.tree import Call, Expression

TRANSFORMS = ("log", "log1p", "sqrt")

_SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(5)
_PRECEDENCE = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT}
_INVERSE = {"+": "-", "-": "+", "*": "/", "/": "*"}
_LONGEST_RUN = 16


class Value(NamedTuple):
    expression: Expression
    label: str
    precedence: int = _ATOM

    def enclosed(self, least: int) -> str:
        """The label, in parentheses if it binds less tightly than its place needs."""
        return self.label if self.precedence >= least else f"({self.label})"


def read_value(node: Node, names: Names) -> Value:
    """Arithmetic on at least one column."""
    value = _value(node, names)
    check_depth(_depth(value.expression), node.place)
    if not columns_of(value.expression):
        raise Mistake("Expected a column here: this is the same number in every row.", node.place)
    return value


def _value(node: Node, names: Names) -> Value:
    match node:
        case Token(kind="number"):
            number = float(node.text)
            return Value(number, repr(number).removesuffix(".0"))
        case Parenthesised():
            return _value(node.inner, names)
        case Signed():
            operand = _value(node.operand, names)
            if not node.is_negative:
                return operand
            return Value(Call("-", (operand.expression,)), f"-{operand.enclosed(_SIGNED)}", _SIGNED)
        case Power():
            base = _value(node.base, names)
            exponent = _value(node.exponent, names)
            label = f"{base.enclosed(_ATOM)}^{exponent.enclosed(_SIGNED)}"
            return Value(Call("^", (base.expression, exponent.expression)), label, _POWER)
        case Chain():
            return _chain(node, names)
        case Application():
            return _application(node, names)
    column = names.column(node)
    return Value(column, column.name)


def _application(call: Application, names: Names) -> Value:
    check_function(call)
    if call.function not in (*TRANSFORMS, "I"):
        message = f"{call.function}() cannot be inside another function. Expected a column, log, log1p, sqrt or I."
        raise Mistake(message, call.place)
    argument = _value(arguments_of(call)["x"], names)
    if call.function == "I":
        return argument
    return Value(Call(call.function, (argument.expression,)), f"{call.function}({argument.label})")


def _chain(chain: Chain, names: Names) -> Value:
    if chain.operator.text not in _PRECEDENCE:
        raise Mistake(f"Expected + - * / or ^ in arithmetic; got {chain.operator.text!r}.", chain.operator.place)
    precedence = _PRECEDENCE[chain.operator.text]
    first = _value(chain.first, names)
    words = [first.enclosed(precedence)]
    steps = []
    for operator, node in chain.rest:
        operand = _value(node, names)
        words += [operator.text, operand.enclosed(precedence + 1)]
        steps.append((operator.text, operand.expression))
    return Value(_joined(first.expression, steps), " ".join(words), precedence)


def _joined(first: Expression, steps: list[tuple[str, Expression]]) -> Expression:
    """From left to right. A long run is halved, since comparing or saving an expression recurses through its depth."""
    if len(steps) <= _LONGEST_RUN:
        for operator, operand in steps:
            first = Call(operator, (first, operand))
        return first
    middle = len(steps) // 2
    operator, second = steps[middle]
    later = steps[middle + 1 :]
    if operator in ("-", "/"):
        later = [(_INVERSE[sign], operand) for sign, operand in later]
    return Call(operator, (_joined(first, steps[:middle]), _joined(second, later)))


def _depth(expression: Expression) -> int:
    depth = 0
    layer = [expression]
    while layer := [argument for part in layer if isinstance(part, Call) for argument in part.arguments]:
        depth += 1
    return depth
