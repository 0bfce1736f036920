"""Wilkinson and Rogers's algebra of terms, on factors that are known by their numbers."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from linbayes.formula.mistakes import MOST_TERMS, Mistake, PastLimit, clipped
from linbayes.formula.tree import Column, Expression, Group, Smooth

Products = dict[frozenset[int], tuple[int, ...]]  # each set of factors, with the order in which it was first written

# Products that collapse cost time and add no term, so work is bounded too. A unit is about one insertion in a set.
_MOST_WORK = 10_000_000
_WORK_OF_A_PAIR = 10


class Offset(NamedTuple):
    expression: Expression


class Special(NamedTuple):
    """A term that cannot be in an interaction: a smooth, a group, an offset, or the column of a text."""

    term: Smooth | Group | Offset | Column
    place: int


@dataclass
class Terms:
    """A sum of terms. `intercept` is the last word on the intercept, or None if there was none."""

    products: Products = field(default_factory=dict)
    specials: dict[Hashable, Special] = field(default_factory=dict)
    intercept: bool | None = None


def single(factors: Iterable[int]) -> Products:
    product = tuple(dict.fromkeys(factors))
    return {frozenset(product): product}


def check_count(n_terms: int, place: int) -> None:
    if n_terms > MOST_TERMS:
        message = f"The formula expands to more than {MOST_TERMS:,} terms. Use fewer columns or interactions."
        raise PastLimit(message, place)


class Algebra:
    """The operators. Each stops at the first term past the limit, so a huge expansion is never built."""

    def __init__(self) -> None:
        self._work = 0

    def add(self, total: Terms, other: Terms, place: int) -> None:
        self.spend(len(other.products) + len(other.specials), place)
        for key, product in other.products.items():
            total.products.setdefault(key, product)
        for identity, special in other.specials.items():
            earlier = total.specials.setdefault(identity, special)
            _check_same_settings(earlier, special)
        if other.intercept is not None:
            total.intercept = other.intercept
        check_count(len(total.products) + len(total.specials), place)

    def remove(self, total: Terms, other: Terms, place: int) -> None:
        self.spend(len(other.products) + len(other.specials), place)
        for key in other.products:
            total.products.pop(key, None)
        for identity in other.specials:
            total.specials.pop(identity, None)
        if other.intercept is not None:
            total.intercept = not other.intercept

    def combine(self, operator: str, left: Terms, right: Terms, place: int) -> Terms:
        """a:b; a * b, which is a + b + a:b; or a / b, which is a + b within all of the factors of a."""
        _check_can_interact(left)
        _check_can_interact(right)
        total = Terms(intercept=left.intercept if right.intercept is None else right.intercept)
        outer = left.products
        if operator != ":":
            self.add(total, Terms(left.products), place)
        if operator == "*":
            self.add(total, Terms(right.products), place)
        if operator == "/":
            self.spend(sum(map(len, outer)), place)
            outer = single(factor for product in outer.values() for factor in product)
        self._extend(total.products, outer, right.products, place)
        return total

    def power(self, base: Terms, exponent: int, place: int) -> Terms:
        """The interactions of up to `exponent` terms. Only the newest products can lead to further ones."""
        _check_can_interact(base)
        total = Terms(intercept=base.intercept)
        self.add(total, base, place)
        newest = base.products
        for _ in range(exponent - 1):
            newest = self._extend(total.products, newest, base.products, place)
            if not newest:
                break
        return total

    def spend(self, work: int, place: int) -> None:
        self._work += work
        if self._work > _MOST_WORK:
            raise PastLimit("The formula takes too many steps to expand. Use fewer repeats and interactions.", place)

    def _extend(self, total: Products, left: Products, right: Products, place: int) -> Products:
        """Add each product of a left and a right term to the total, and return those that were new."""
        new: Products = {}
        for left_key, left_product in left.items():
            for right_key, right_product in right.items():
                key = left_key | right_key
                self.spend(_WORK_OF_A_PAIR + len(key), place)
                if key not in total:
                    new[key] = left_product + tuple(factor for factor in right_product if factor not in left_key)
                    total[key] = new[key]
                    check_count(len(total), place)
        return new


def _check_same_settings(earlier: Special, later: Special) -> None:
    first = earlier.term
    second = later.term
    if not isinstance(first, Smooth) or not isinstance(second, Smooth):
        return
    if (first.k, first.period, first.by) != (second.k, second.period, second.by):
        raise Mistake(f"Expected {clipped(first.label)} once; it is written before with other settings.", later.place)


def _check_can_interact(terms: Terms) -> None:
    for term, place in terms.specials.values():
        match term:
            case Smooth():
                kind = "A smooth"
                advice = "Write s(x, by=g) for a curve in each level of g, or s(x, z) for a surface."
            case Group():
                kind = "A group"
                advice = "Write (x | g) for a slope in each level of g, or (1 | a:b) for each pair of levels."
            case Offset():
                kind = "An offset"
                advice = "Add it on its own, as in a * b + offset(x)."
            case _:
                kind = "A text"
                advice = "Add it on its own, as in a * b + text(column)."
        raise Mistake(f"{kind} cannot be in an interaction. {advice}", place)
