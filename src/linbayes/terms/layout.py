"""What a design needs to know of columns that a formula has derived."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from linbayes.core.typing import Array
from linbayes.terms.splines import Spline


class Role(NamedTuple):
    """Of a derived category. Only a plain one becomes a group by itself, when it has many levels."""

    kind: Literal["plain", "category", "interaction", "group"] = "plain"
    factors: tuple[str, ...] = ()  # the labels of what is crossed. Categories of the same factors have the same codes
    slope: str = ""  # the label of the number that its features take as their value
    centre: float = 0.0  # what was subtracted from that
    step: float = 1.0
    span: float = 1.0


class Component(NamedTuple):
    """Coefficients with a learned variance: one set, or several of one length whose members are correlated."""

    kind: Literal["group", "smooth", "text"]
    name: str
    parts: tuple[slice, ...]  # of a design's features; in a layout, of the derived columns
    steps: tuple[float, ...] = (1.0,)


Place = tuple[int, int]  # a derived column, and a level of it or 0. The constant's column is one past the last


class Rewrite(NamedTuple):
    """A step from the coefficients that are fitted to those that are reported: targets += factors · sources."""

    targets: list[Place]
    sources: list[Place]
    factors: Array


@dataclass(frozen=True, eq=False)
class Layout:
    owners: tuple[str, ...]  # the label of the written term that each derived column belongs to
    roles: dict[int, Role]
    references: dict[int, object]
    components: tuple[Component, ...]
    vocabularies: dict[int, tuple[str, ...]] = field(default_factory=dict)
    rewrites: tuple[Rewrite, ...] = ()
    unlisted: tuple[Place, ...] = ()  # the cells of interactions that are measured from
    lines: tuple[int, ...] = ()  # the columns that are only a smooth's straight part
    splines: tuple[
        Spline, ...
    ] = ()  # those of the curves, if a block may hold their numbers in place of their features
