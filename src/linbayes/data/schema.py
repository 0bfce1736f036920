"""What the columns of a table are, as plain data."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from linbayes.core.errors import InputError, LimitError, listed
from linbayes.core.records import record
from linbayes.core.typing import Array

MISSING = -1  # the code of an empty cell
UNSEEN = -2  # the code of a level that the schema does not have

MOST_COLUMNS = 20_000_000
MOST_LEVELS = 2_000_000
MOST_CLASSES = 1_000


@record("columns")
class Schema:
    """Columns by position. A column is a number unless `kinds` calls it a date (a number of days since 1970),
    a category, text, or empty (no value seen yet). Classes are sorted, and so are levels that have no order of
    their own. Schemas add: the union.
    """

    width: int
    names: tuple[str, ...] | None = None
    kinds: dict[int, str] = field(default_factory=dict)
    levels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    target: str | None = None
    classes: Array | None = None
    orders: dict[int, tuple[Any, ...]] = field(default_factory=dict)  # all the levels of each ordered category
    spans: dict[int, tuple[float, float]] = field(default_factory=dict)  # each date column's first and last day
    conventions: dict[int, dict[str, Any]] = field(default_factory=dict)  # the `ReadOptions` that its strings had
    left_out: dict[str, str] = field(default_factory=dict)  # the table's other columns, each with the reason
    companions: dict[str, str] = field(default_factory=dict)  # each weight or offset of the fit: its column, or ""

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != self.width:
            raise InputError(f"{len(self.names):,} names were given for {self.width:,} columns.")
        if self.width > MOST_COLUMNS:
            raise LimitError(f"X has {self.width:,} columns; the limit is {MOST_COLUMNS:,}.")
        if self.classes is not None and len(self.classes) > MOST_CLASSES:
            raise LimitError(
                f"The target has {len(self.classes):,} classes; the limit is {MOST_CLASSES:,}. "
                "If it is a quantity, use linear regression."
            )
        for at, levels in self.levels.items():
            check_levels(self.name(at), len(levels))

    def name(self, at: int) -> str:
        return f"x{at}" if self.names is None else self.names[at]

    def kind(self, at: int) -> str:
        return self.kinds.get(at, "number")

    @cached_property
    def column_names(self) -> list[str]:
        return [self.name(at) for at in range(self.width)]

    @cached_property
    def number_at(self) -> Array:
        """The positions of the columns of `Block.numbers`."""
        others = [at for at, kind in self.kinds.items() if kind != "date"]
        return np.delete(np.arange(self.width), others) if others else np.arange(self.width)

    @cached_property
    def category_at(self) -> list[int]:
        """The positions of the rows of `Block.codes`."""
        return sorted(self.levels)

    @cached_property
    def text_at(self) -> list[int]:
        """The positions of the items of `Block.texts`."""
        return sorted(at for at, kind in self.kinds.items() if kind == "text")

    def __add__(self, other: Schema) -> Schema:
        if other is self:
            return self
        if (self.width, self.names) != (other.width, other.names):
            odd = sorted(self.left_out.keys() ^ other.left_out.keys())
            cause = f" Only one left out {listed(odd)}: drop that from both, or name it in keep=." if odd else ""
            raise InputError(f"The two sets of rows have different columns; give both the same, in one order.{cause}")
        kinds = {at: self._shared_kind(other, at) for at in self.kinds.keys() | other.kinds.keys()}
        orders = other.orders | self.orders
        levels = {
            at: _union(self.levels.get(at, ()), other.levels.get(at, ()), orders.get(at, ()))
            for at in self.levels.keys() | other.levels.keys()
        }
        kinds = {at: kind for at, kind in kinds.items() if kind != "number"}
        spans = other.spans | self.spans
        for at in self.spans.keys() & other.spans.keys():
            ends = (*self.spans[at], *other.spans[at])
            spans[at] = (min(ends), max(ends))
        return replace(
            self,
            kinds=kinds,
            levels=levels,
            target=self.target or other.target,
            classes=_all_classes(self.classes, other.classes),
            orders=orders,
            spans=spans,
            conventions=other.conventions | self.conventions,
            companions=other.companions | self.companions,
        )

    def date_span(self, at: int) -> tuple[dt.date, dt.date] | None:
        """The first and last dates of a column."""
        if at not in self.spans:
            return None
        first, last = self.spans[at]
        return _as_date(first), _as_date(last)

    def check_target(self, other: Schema) -> None:
        if self.target and other.target and spelling(self.target) != spelling(other.target):
            raise InputError(
                f"One model predicts {self.target!r} and the other {other.target!r}, so they cannot be merged. "
                "If that is one quantity, give its column one name and fit again."
            )

    def _shared_kind(self, other: Schema, at: int) -> str:
        kinds = {self.kind(at), other.kind(at)} - {"empty"} or {"empty"}
        if len(kinds) > 1:
            raise InputError(
                f"Column {self.name(at)!r} is a {' in some rows and a '.join(sorted(kinds))} in others. "
                "Give it one type."
            )
        return kinds.pop()


def check_levels(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise LimitError(
            f"Column {name!r} has {count:,} levels; the limit is {MOST_LEVELS:,}. If it identifies rows, leave it out."
        )


def in_order(levels: Iterable[Any], order: Sequence[Any] = ()) -> tuple[Any, ...]:
    """Those in `order` as they stand there, then other numbers, then other text."""
    rank = {level: at for at, level in enumerate(order)}
    return tuple(sorted(levels, key=lambda level: (rank.get(level, len(rank)), isinstance(level, str), level)))


def positions(levels: Sequence[Any], among: Sequence[Any], loosely: bool = False) -> Array:
    """Where each level is in `among`, or UNSEEN; then MISSING, so that the result can be indexed by codes.

    `loosely` lets a level that has no equal match the one level that is spelt like it.
    """
    index = {level: code for code, level in enumerate(among)}
    codes = [index.get(level, UNSEEN) for level in levels]
    if loosely and UNSEEN in codes:
        alike: dict[str, int] = {}
        for code, level in enumerate(among):
            alike[spelling(level)] = UNSEEN if spelling(level) in alike else code
        codes = [
            alike.get(spelling(level), UNSEEN) if code == UNSEEN else code
            for level, code in zip(levels, codes, strict=True)
        ]
    return np.array([*codes, MISSING], np.int32)


def spelling(value: Any) -> str:
    """A name or level without its type, letter case and stray spaces."""
    whole = isinstance(value, float) and value.is_integer()
    return " ".join(str(int(value) if whole else value).casefold().split())


def _union(left: tuple[Any, ...], right: tuple[Any, ...], order: tuple[Any, ...]) -> tuple[Any, ...]:
    new = set(right).difference(left)
    return in_order([*left, *new], order) if new else left


def _as_date(days: float) -> dt.date:
    ordinal = dt.date(1970, 1, 1).toordinal() + int(days // 1)
    return dt.date.fromordinal(min(max(ordinal, 1), dt.date.max.toordinal()))


def _all_classes(left: Array | None, right: Array | None) -> Array | None:
    if left is None or right is None or not len(left) or not len(right):
        return right if left is None or (right is not None and not len(left)) else left
    if isinstance(left[0], str) != isinstance(right[0], str):
        raise InputError(f"The target mixes text and numbers, such as '{left[0]}' and '{right[0]}'. Give it one type.")
    return np.union1d(left, right)
