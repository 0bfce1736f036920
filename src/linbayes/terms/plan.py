"""The columns that a formula derives from a table's, before anything is learned of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

from linbayes.core.errors import InputError
from linbayes.data.schema import Schema
from linbayes.formula.evaluation import columns_of
from linbayes.formula.tree import Column, Expression, Factor, Formula, Product, label_of


class Power(NamedTuple):
    """A numeric factor, or one of a polynomial's degrees."""

    factor: Factor
    degree: int = 0

    @property
    def label(self) -> str:
        return self.factor.label + (f"[{self.degree}]" if self.degree else "")


class Monomial(NamedTuple):
    """One derived column: the product of some numbers, within each cell of some categories."""

    owner: str
    categories: Product
    numbers: tuple[Power, ...]
    group: int | None = None  # the position of its group in the formula

    @property
    def label(self) -> str:
        return ":".join([*(factor.label for factor in self.categories), *(power.label for power in self.numbers)])

    @property
    def key(self) -> frozenset[str]:
        return frozenset([*(factor.label for factor in self.categories), *(power.label for power in self.numbers)])


@dataclass(frozen=True, eq=False)
class Plan:
    formula: Formula
    schema: Schema

    @cached_property
    def fixed(self) -> list[Monomial]:
        """The written terms, and the straight lines that go with each smooth."""
        terms = {frozenset(factor.label for factor in term): (label_of(term), term) for term in self.formula.fixed}
        for smooth in self.formula.smooths:
            if odd := [factor.label for factor in smooth.factors if self.is_category(factor) or factor.degree]:
                raise InputError(f"{smooth.label} needs numbers, and {odd[0]} is not one. For groups, write (1 | g).")
            factors = (*(() if smooth.period else smooth.factors), *([smooth.by] if smooth.by else []))
            for term in (some for count in (1, 2, 3) for some in combinations(factors, count)):
                terms.setdefault(frozenset(factor.label for factor in term), (smooth.label, term))
        return [each for owner, term in terms.values() for each in self._monomials(owner, term)]

    @cached_property
    def varying(self) -> list[Monomial]:
        """The effects of the groups."""
        found = []
        for index, group in enumerate(self.formula.groups):
            by = tuple(replace(factor, is_category=True) for factor in group.by)
            for effect in group.effects:
                owner = f"({label_of(effect) or 1} | {label_of(by)})"
                if odd := [factor.label for factor in effect if self.is_category(factor)]:
                    nested = f"(1 | {label_of(by)}) + (1 | {label_of(by)}:{odd[0]})"
                    raise InputError(f"A group's slopes must be numbers, and {odd[0]} is a category. Write {nested}.")
                found += [each._replace(categories=by, group=index) for each in self._monomials(owner, effect)]
        return found

    @cached_property
    def monomials(self) -> list[Monomial]:
        return self.fixed + self.varying

    @cached_property
    def numbers(self) -> dict[str, Factor]:
        """The numeric factors, by label."""
        factors = [power.factor for monomial in self.monomials for power in monomial.numbers]
        factors += [factor for smooth in self.formula.smooths for factor in smooth.factors]
        for expression in [*(factor.expression for factor in factors), *self.formula.offsets]:
            self._check_numeric(expression)
        return {factor.label: factor for factor in factors}

    @cached_property
    def categories(self) -> dict[str, Factor]:
        """The same for the categorical ones. A fixed term's has its reference level."""
        return {factor.label: factor for monomial in self.varying + self.fixed for factor in monomial.categories}

    @property
    def needs_spread(self) -> bool:
        """Whether a smooth's knots or the unit of a level's slope come from the rows."""
        has_slopes = any(monomial.categories and monomial.numbers for monomial in self.monomials)
        return has_slopes or any(not smooth.period for smooth in self.formula.smooths)

    def is_category(self, factor: Factor) -> bool:
        expression = factor.expression
        return factor.is_category or (isinstance(expression, Column) and self.kind(expression.name) == "category")

    def kind(self, name: str) -> str:
        return self.schema.kind(self.position[name])

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.schema.column_names)}

    def reducible(self, monomial: Monomial, labels: list[str]) -> list[str]:
        """Those of a fixed term's numbers that can be measured from any origin, since the terms without them are there
        to make up for it.
        """
        found: list[str] = []
        for label in labels:
            subsets = (some for count in range(len(found) + 1) for some in combinations(found, count))
            if all(monomial.key - {label, *some} in self.columns for some in subsets):
                found.append(label)
        return found

    @cached_property
    def columns(self) -> dict[frozenset[str], int | None]:
        """The position of each fixed term. The intercept has none."""
        columns: dict[frozenset[str], int | None] = {monomial.key: at for at, monomial in enumerate(self.fixed)}
        return columns | ({frozenset(): None} if self.formula.has_intercept else {})

    def _monomials(self, owner: str, term: Product) -> list[Monomial]:
        categories = tuple(factor for factor in term if self.is_category(factor))
        powers = (
            [Power(factor, degree) for degree in range(bool(factor.degree), factor.degree + 1)]
            for factor in term
            if factor not in categories
        )
        if odd := [factor.label for factor in categories if factor.degree]:
            raise InputError(f"{odd[0]} needs a number, and its column is a category.")
        return [Monomial(owner, categories, numbers) for numbers in product(*powers)]

    def _check_numeric(self, expression: Expression) -> None:
        for name in columns_of(expression):
            if (kind := self.kind(name)) not in ("number", "date"):
                found = {"category": "is a category", "text": "is free text", "empty": "has no values"}[kind]
                raise InputError(f"The formula needs numbers in column {name!r}, which {found}.")
