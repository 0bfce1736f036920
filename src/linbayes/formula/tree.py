"""A parsed formula. A label is the canonical text of its part, and names its coefficients."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Call:
    """`function` is log, log1p or sqrt; + - * / ^ of two arguments; or - of one."""

    function: str
    arguments: tuple[Expression, ...]


Expression = Column | Call | float


@dataclass(frozen=True)
class Factor:
    """A number or a category, as its column is. `C(...)` makes it a category, and `poly(...)` several numbers."""

    label: str
    expression: Expression
    is_category: bool = False
    reference: str | float | bool | None = None
    degree: int = 0


Product = tuple[Factor, ...]  # an interaction, or one factor


@dataclass(frozen=True)
class Smooth:
    label: str
    factors: Product  # one or two
    k: int | None = None
    by: Factor | None = None
    period: float | None = None


@dataclass(frozen=True)
class Group:
    """Correlated effects of each level of `by`: an intercept, which is the empty product, and slopes."""

    effects: tuple[Product, ...]
    by: Product


@dataclass(frozen=True)
class Formula:
    has_intercept: bool = True
    fixed: tuple[Product, ...] = ()  # by their number of factors, and then as written
    smooths: tuple[Smooth, ...] = ()
    groups: tuple[Group, ...] = ()
    texts: tuple[Column, ...] = ()
    offsets: tuple[Expression, ...] = ()
    named: tuple[str, ...] = ()  # the columns that the text names, even to remove them
    has_dot: bool = False


def label_of(product: Product) -> str:
    return ":".join(factor.label for factor in product)
