"""Read the factors and smooths of a formula."""

from dataclasses import replace

from linbayes.formula.arithmetic import TRANSFORMS, read_value
from linbayes.formula.mistakes import Mistake, clipped
from linbayes.formula.names import Names
from linbayes.formula.signatures import arguments_of, whole_number
from linbayes.formula.syntax import Application, Node, number_in
from linbayes.formula.tokens import Token
from linbayes.formula.tree import Column, Factor, Product, Smooth

CATEGORY_FUNCTIONS = ("C", "factor")

_BOOLEANS = {"TRUE": True, "True": True, "true": True, "FALSE": False, "False": False, "false": False}

Level = str | float | bool


def plain_factor(name: str) -> Factor:
    return Factor(name, Column(name))


class Factors:
    """Reads factors. A reference level belongs to its column, so it is kept here until `with_references` sets it."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self._references: dict[str, Level] = {}

    def factor(self, node: Node) -> Factor:
        """A column, or a transform, polynomial or category of one."""
        if not isinstance(node, Application):
            return plain_factor(self.names.column(node).name)
        arguments = arguments_of(node)
        if node.function in CATEGORY_FUNCTIONS:
            return self._category(arguments)
        if node.function == "poly":
            value = read_value(arguments["x"], self.names)
            degree = whole_number(arguments["degree"], "the degree", 1, 10) if "degree" in arguments else 1
            return Factor(f"poly({value.label}, {degree})", value.expression, degree=degree)
        if node.function not in (*TRANSFORMS, "I"):
            raise Mistake(f"Expected a column here; {node.function}() is a term of its own.", node.place)
        value = read_value(node, self.names)
        return Factor(f"I({value.label})" if node.function == "I" else value.label, value.expression)

    def smooth(self, call: Application) -> Smooth:
        arguments = arguments_of(call)
        factors = tuple(self._smoothed(arguments[name]) for name in ("x", "z") if name in arguments)
        if len(factors) == 2 and factors[0].expression == factors[1].expression:
            raise Mistake("Expected two different columns in s(x, z).", arguments["z"].place)
        k = whole_number(arguments["k"], "k", 3, 200) if "k" in arguments else None
        period = _period(arguments["period"], len(factors)) if "period" in arguments else None
        by = self.factor(arguments["by"]) if "by" in arguments else None
        if by is not None and by.degree:
            raise Mistake("Expected one column after by=; poly() makes several.", arguments["by"].place)
        words = [factor.label for factor in factors]
        if by is not None:
            words.append(f"by={by.label}")
        if period is not None:  # so that a trend and its seasons can stand side by side
            words.append(f"period={period:g}")
        return Smooth(f"s({', '.join(words)})", factors, k, by, period)

    def with_references(self, product: Product) -> Product:
        return tuple(
            replace(factor, reference=self._references.get(factor.label)) if factor.is_category else factor
            for factor in product
        )

    def _smoothed(self, node: Node) -> Factor:
        if number_in(node) is not None:
            raise Mistake("Expected a column. The size of a smooth's basis is written s(x, k=20).", node.place)
        value = read_value(node, self.names)
        if isinstance(node, Application) and node.function == "I":
            return Factor(f"I({value.label})", value.expression)
        return Factor(value.label, value.expression)

    def _category(self, arguments: dict[str, Node]) -> Factor:
        column = self.names.column(arguments["x"])
        if "reference" in arguments:
            level = _level(arguments["reference"])
            earlier = self._references.setdefault(column.name, level)
            if earlier != level or type(earlier) is not type(level):
                message = f"Expected one reference for {clipped(column.name)!r}; it is {clipped(repr(earlier))} before."
                raise Mistake(message, arguments["reference"].place)
        return Factor(column.name, column, is_category=True)


def _period(node: Node, n_factors: int) -> float:
    period = number_in(node)
    if period is None or period <= 0:
        raise Mistake("Expected period to be a number above 0.", node.place)
    if n_factors > 1:
        raise Mistake("Expected period only in a smooth of one column, as in s(x, period=24).", node.place)
    return period


def _level(node: Node) -> Level:
    if isinstance(node, Token) and node.kind == "string":
        return node.text
    if isinstance(node, Token) and node.kind == "name" and node.text in _BOOLEANS:
        return _BOOLEANS[node.text]
    number = number_in(node)
    if number is None:
        raise Mistake('Expected a quoted string, a number, TRUE or FALSE, as in reference="b".', node.place)
    return number
