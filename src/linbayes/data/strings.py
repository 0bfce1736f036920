"""Numbers, dates and times that a frame holds as strings, read as the cells of a file are."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.data.frames import Frame, PolarsFrame
from linbayes.io.options import ReadOptions

_SAMPLE = 200
_has_digit = re.compile(r"\d").search


@dataclass(frozen=True)
class Quantities:
    kind: str  # number or date
    values: Array
    convention: dict[str, Any]  # the options that would settle the same reading of other rows


@dataclass(frozen=True)
class Strings:
    """One column of a frame, with its place for messages and what earlier rows have shown of it."""

    frame: Frame
    at: int
    start: int = 0
    origin: str = ""
    convention: dict[str, Any] = field(default_factory=dict)
    span: tuple[dt.date, dt.date] | None = None

    def discovered(self, quietly: bool = False) -> Quantities | None:
        """None if the column holds labels. Whole numbers as text do, and so does any categorical column."""
        sample = [] if self.frame.is_categorical(self.at) else self.frame.sample(self.at, _SAMPLE)
        strings = [cell for cell in sample if isinstance(cell, str)]
        has_numbers = any(type(cell) in (int, float) for cell in sample)
        if not strings or not (has_numbers or any(map(_has_digit, strings))):
            return None
        from linbayes.io import blanks
        from linbayes.io.columns import Column, likely_kind, may_be_quantities
        from linbayes.io.dates import Dates

        if not has_numbers and likely_kind(blanks.tidied(_series(strings))) not in ("number", "date", "time"):
            return None
        text = blanks.tidied(self.frame.text(self.at))
        batch = self._batch(text, quietly)
        if not (has_numbers or may_be_quantities(text)):
            _note_whole_numbers(text, batch)
            return None
        column = Column(as_dates=Dates.near(*self.span)) if self.span else Column()
        values = column.read(text, batch)
        return _quantities(values, column) if column.kind in ("number", "date", "time") else None

    def read_as(self, kind: str) -> Quantities:
        """The column as the numbers or dates that it is known to hold."""
        from linbayes.io import blanks
        from linbayes.io.columns import Column

        text = blanks.without_blanks(blanks.tidied(self.frame.text(self.at)))
        column = Column.of(self.span or kind)
        values = column.parsed(kind, text, self._batch(text, False))
        if len(odd := (values.is_null() & text.is_not_null()).arg_true()):
            raise odd_cell(self.frame.names[self.at], kind, text[odd[0]], self.start + odd[0], self.origin)
        return _quantities(values, column)

    def _batch(self, text: Any, quietly: bool) -> Any:
        from linbayes.io.cells import Cells, Origin

        options = ReadOptions(**self.convention)
        origin = Origin(self.origin or "X", options, unit="row", is_frame=True, is_quiet=quietly)
        rows = np.arange(self.start, self.start + len(text))
        return Cells(origin, text.alias("cells").to_frame(), rows, column=self.frame.names[self.at])


def odd_cell(name: str, kind: str, cell: Any, row: int, origin: str) -> InputError:
    place = f"row {row}" + (f" of {origin}" if origin else "")
    return InputError(f"Column {name!r} is a {kind}, but {place} holds {cell!r}. Correct it, or leave it empty.")


def _series(strings: list[str]) -> Any:
    import polars as pl

    return pl.Series(strings, dtype=pl.String)


def _quantities(values: Any, column: Any) -> Quantities:
    shown = {"day_first": column.as_dates.day_first, "decimal": column.as_numbers.mark}
    numbers = PolarsFrame(values.alias("").to_frame()).numbers([0])[:, 0]
    kind = "date" if column.kind == "date" else "number"
    return Quantities(kind, numbers, {name: value for name, value in shown.items() if value is not None})


def _note_whole_numbers(text: Any, batch: Any) -> None:
    """One mark for a missing cell is enough for pandas to leave a whole column of counts as strings."""
    from linbayes.io import blanks

    is_mark = text.is_not_null() & blanks.without_blanks(text).is_null()
    if is_mark.any() and (levels := text.n_unique()) > 10:
        batch.warn(text, is_mark, f"stands among whole numbers held as text, which were read as {levels:,} levels.")
