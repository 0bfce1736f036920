"""Give a syntax tree its meaning as a sum of terms."""

from collections.abc import Sequence
from functools import cached_property

from linbayes.formula.algebra import Algebra, Offset, Products, Special, Terms, check_count, single
from linbayes.formula.arithmetic import read_value
from linbayes.formula.factors import CATEGORY_FUNCTIONS, Factors, plain_factor
from linbayes.formula.mistakes import MOST_TERMS, Mistake
from linbayes.formula.signatures import arguments_of, whole_number
from linbayes.formula.syntax import Application, Chain, Node, Parenthesised, Power, Signed, is_dot, is_name, number_in
from linbayes.formula.tokens import Token
from linbayes.formula.tree import Factor, Group, Product

_BARS = ("|", "||")


class Expansion:
    """One walk of a syntax tree, in which the dot stands for the given columns.

    `dot_place` is where a dot was met, and `places` where each factor was first written other than to remove it.
    """

    def __init__(self, factors: Factors, dot: Sequence[str]) -> None:
        self.dot_place: int | None = None
        self.places: dict[Factor, int] = {}
        self._factors = factors
        self._dot = dot
        self._algebra = Algebra()
        self._numbers: dict[Factor, int] = {}
        self._numbered: list[Factor] = []
        self._is_removing = False
        self._is_in_group = False

    def terms(self, node: Node) -> Terms:
        match node:
            case Parenthesised(inner=Chain() as chain) if chain.operator.text in _BARS:
                return self._groups(chain)
            case Parenthesised():
                return self.terms(node.inner)
            case Signed():
                total = Terms()
                self._include(total, node.operand, node.is_negative)
                return total
            case Chain() if node.operator.text in _BARS:
                raise Mistake("Expected parentheses around a group, as in x + (1 | g).", node.operator.place)
            case Chain() if node.operator.text in ("+", "-"):
                return self._sum(node)
            case Chain():
                return self._interaction(node)
            case Power():
                base = self._operand(node.base)
                exponent = whole_number(node.exponent, "the order of interactions", 1, MOST_TERMS)
                return self._algebra.power(base, exponent, node.exponent.place)
            case Token(kind="number"):
                if float(node.text) not in (0, 1):
                    raise Mistake("Expected a column, 0 or 1. Arithmetic goes inside I(), as in I(2 * x).", node.place)
                return Terms(intercept=float(node.text) == 1)
            case Application(function="s" | "text" | "offset"):
                return self._special(node)
        if is_dot(node):
            return self._dot_at(node.place)
        factor = self._factors.factor(node)
        if not self._is_removing and not self._is_in_group:
            self.places.setdefault(factor, node.place)
        return Terms(single([self._number(factor)]))

    def products(self, products: Products) -> list[Product]:
        """The products by their number of factors, and then as written."""
        return [tuple(self._numbered[number] for number in product) for product in sorted(products.values(), key=len)]

    def _number(self, factor: Factor) -> int:
        number = self._numbers.setdefault(factor, len(self._numbered))
        if number == len(self._numbered):
            self._numbered.append(factor)
        return number

    def _sum(self, chain: Chain) -> Terms:
        total = Terms()
        self._include(total, chain.first, is_negative=False)
        for operator, node in chain.rest:
            self._include(total, node, operator.text == "-")
        return total

    def _include(self, total: Terms, node: Node, is_negative: bool) -> None:
        if not is_negative:
            self._algebra.add(total, self.terms(node), node.place)
            return
        was_removing = self._is_removing
        self._is_removing = True
        self._algebra.remove(total, self.terms(node), node.place)
        self._is_removing = was_removing

    def _interaction(self, chain: Chain) -> Terms:
        total = self._operand(chain.first)
        for operator, node in chain.rest:
            total = self._algebra.combine(operator.text, total, self._operand(node), operator.place)
        return total

    def _operand(self, node: Node) -> Terms:
        if number_in(node) is not None or isinstance(node, Signed):
            raise Mistake(
                "Expected a column in an interaction. Arithmetic goes inside I(), as in I(x / 2).", node.place
            )
        return self.terms(node)

    def _dot_at(self, place: int) -> Terms:
        if self._is_in_group:
            raise Mistake("Expected the columns of a group by name, as in (x + z | g).", place)
        self.dot_place = place
        check_count(len(self._dot), place)
        return Terms(self._dot_products)

    @cached_property
    def _dot_products(self) -> Products:
        numbers = [self._number(plain_factor(name)) for name in self._dot]
        return {frozenset([number]): (number,) for number in numbers}

    def _special(self, call: Application) -> Terms:
        if call.function == "s":
            smooth = self._factors.smooth(call)
            columns = frozenset(factor.expression for factor in smooth.factors)
            identity = ("s", columns, smooth.by and smooth.by.label, smooth.period)
            return Terms(specials={identity: Special(smooth, call.place)})
        argument = arguments_of(call)["x"]
        names = self._factors.names
        term = names.column(argument) if call.function == "text" else Offset(read_value(argument, names).expression)
        return Terms(specials={term: Special(term, call.place)})

    def _groups(self, chain: Chain) -> Terms:
        if len(chain.rest) > 1:
            raise Mistake("Expected one bar in a group, as in (x | g).", chain.rest[1][0].place)
        if self._is_in_group:
            raise Mistake("Expected no group inside another. Nested groups are written (1 | a/b).", chain.place)
        bar, grouping = chain.rest[0]
        self._is_in_group = True
        effects = self._effects(chain.first)
        _check_grouping(grouping)
        groupings = self.terms(grouping).products
        self._is_in_group = False
        check_count(len(effects) * len(groupings), bar.place)
        self._algebra.spend(
            len(groupings) * sum(map(len, effects)) + len(effects) * sum(map(len, groupings)), bar.place
        )
        blocks = [effects] if bar.text == "|" else [{key: effects[key]} for key in sorted(effects, key=len)]
        groups = Terms()
        for key, numbers in groupings.items():
            [by] = self.products({key: numbers})
            labels = frozenset(factor.label for factor in by)
            for block in blocks:
                group = Group(tuple(self.products(block)), by)
                groups.specials["|", frozenset(block), labels] = Special(group, chain.place)
        return groups

    def _effects(self, node: Node) -> Products:
        """What stands before a group's bar, with the intercept as the empty product."""
        terms = self.terms(node)
        for special in terms.specials.values():
            message = "Expected columns before a group's bar. For a curve in each level of g, write s(x, by=g)."
            raise Mistake(message, special.place)
        effects = terms.products if terms.intercept is False else single([]) | terms.products
        if not effects:
            raise Mistake("Expected an intercept or a slope in the group, as in (1 | g) or (0 + x | g).", node.place)
        return effects


def _check_grouping(node: Node) -> None:
    """After a group's bar stand only columns, joined by : and /."""
    advice = "Expected g, a:b or a/b after a group's bar."
    if isinstance(node, Parenthesised):
        _check_grouping(node.inner)
    elif isinstance(node, Chain):
        _check_grouping(node.first)
        for operator, operand in node.rest:
            if operator.text not in (":", "/"):
                raise Mistake(f"{advice} Crossed groups are written (1 | a) + (1 | b).", operator.place)
            _check_grouping(operand)
    elif not is_name(node) and not (isinstance(node, Application) and node.function in CATEGORY_FUNCTIONS):
        raise Mistake(advice, node.place)
