"""A frame's columns as numbers, codes of levels and texts."""

from __future__ import annotations

import datetime as dt
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.data.frames import Frame
from linbayes.data.schema import in_order, positions
from linbayes.data.strings import Quantities, Strings, odd_cell

_FEW_ROWS = 256  # up to which Python converts plain strings sooner than Polars does


@dataclass
class Columns:
    """Gathers one column after another. `at` is a position in the schema, and `there` one in the frame."""

    frame: Frame
    start: int
    origin: str
    kinds: dict[int, str] = field(default_factory=dict)
    levels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    orders: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    conventions: dict[int, dict[str, Any]] = field(default_factory=dict)
    codes: list[Array] = field(default_factory=list)
    texts: list[Any] = field(default_factory=list)
    typed: dict[int, int] = field(default_factory=dict)  # the numbers that the frame can give all at once
    parsed: dict[int, Array] = field(default_factory=dict)

    def read(
        self, at: int, there: int, wanted: str, convention: dict[str, Any], span: tuple[dt.date, dt.date] | None
    ) -> None:
        """`wanted` is the kind that the column must have, or "empty" to go by its cells."""
        frame = self.frame
        kind = frame.kind(there)
        if wanted in ("category", "text"):
            self._read_values(at, there, wanted)
        elif kind != "category":
            if {kind, wanted} == {"number", "date"} and not np.isnan(frame.numbers([there])).all():
                raise InputError(f"Column {frame.names[there]!r} was a {wanted} and is now a {kind}. Convert it.")
            self.typed[at] = there
            self.kinds[at] = kind if wanted == "empty" else wanted
        elif found := self._quantities(Strings(frame, there, self.start, self.origin, convention, span), wanted):
            self.kinds[at] = found.kind
            self.parsed[at] = found.values
            self.conventions |= {at: found.convention} if found.convention else {}
        else:
            self._read_values(at, there, wanted)

    def numbers(self) -> tuple[Array, list[int]]:
        """(rows, numeric columns), and the positions of those."""
        typed = self.typed
        numbers = self.frame.numbers(list(typed.values())) if typed else np.empty((self.frame.rows, 0))
        if not self.parsed:
            return numbers, list(typed)
        columns = self.parsed | dict(zip(typed, numbers.T, strict=True))
        return np.array([columns[at] for at in sorted(columns)], float).T, sorted(columns)

    def _quantities(self, strings: Strings, wanted: str) -> Quantities | None:
        """None for a column that holds no strings, or only labels."""
        if wanted == "empty":
            return strings.discovered()
        if self.frame.rows <= _FEW_ROWS and strings.convention.get("decimal") != ",":
            with suppress(InputError):
                return Quantities(wanted, self._converted(strings.at, wanted, *self.frame.factorize(strings.at)), {})
        has_strings = any(isinstance(cell, str) for cell in self.frame.sample(strings.at, _FEW_ROWS))
        return strings.read_as(wanted) if has_strings else None

    def _read_values(self, at: int, there: int, wanted: str) -> None:
        values, cells = self.frame.factorize(there)
        kind = _kind_of(values, self.frame.is_categorical(there)) if wanted == "empty" else wanted
        self.kinds[at] = kind
        if kind == "category":
            values = list(map(_as_level, values))
            if order := tuple(map(_as_level, self.frame.order(there))):
                self.orders[at] = order
            self.levels[at] = in_order(set(values), order)
            self.codes.append(positions(values, self.levels[at])[cells])
        elif kind == "text":
            self.texts.append(_as_text(values, cells))
        elif kind != "empty":
            self.parsed[at] = self._converted(there, kind, values, cells)

    def _converted(self, there: int, kind: str, values: list[Any], cells: Array) -> Array:
        numbers = np.full(len(values) + 1, np.nan)
        for code, value in enumerate(values):
            try:
                numbers[code] = _as_days(value) if kind == "date" else _as_number(value)
            except (TypeError, ValueError, AttributeError):
                row = self.start + int(np.argmax(cells == code))
                raise odd_cell(self.frame.names[there], kind, value, row, self.origin) from None
        return numbers[cells]


def _kind_of(values: list[Any], is_categorical: bool) -> str:
    """The kind of a column whose type does not settle it."""
    if not values:
        return "empty"
    if not is_categorical:
        if all(isinstance(value, Number) and not isinstance(value, bool) for value in values):
            return "number"
        if all(isinstance(value, dt.timedelta | dt.time) for value in values):
            return "number"
        if all(isinstance(value, dt.date) or hasattr(value, "to_timestamp") for value in values):
            return "date"
    return "category"


def _as_level(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


def _as_text(values: list[Any], cells: Array) -> Any:
    import polars as pl

    return pl.Series([*map(str, values), None], dtype=pl.String).gather(cells)


def _as_number(value: Any) -> float:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value.replace(tzinfo=None)) - dt.datetime.min
    return value.total_seconds() if isinstance(value, dt.timedelta) else float(value)


def _as_days(value: Any) -> float:
    value = value.to_timestamp() if hasattr(value, "to_timestamp") else value
    moment = dt.datetime.fromisoformat(value if isinstance(value, str) else value.isoformat())
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() / 86_400
