"""What a column's cells hold: numbers, dates, times, truth values or text. Later cells must then agree."""

import datetime as dt
import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from linbayes.core.errors import InputError
from linbayes.io import blanks, dates, labels, na, numbers, times
from linbayes.io.cells import Cells
from linbayes.io.options import option

_TRUTH = {"true": True, "false": False}
_ANSWERS = _TRUTH | {"yes": True, "no": False, "1": True, "0": False, "1.0": True, "0.0": False}
_NAMED = {"number": pl.Float64, "text": None, "date": None}
_KINDS: dict[Any, str] = {pl.Boolean: "truth", pl.Date: "date", pl.Datetime: "date"}
_KINDS |= dict.fromkeys([pl.Time, pl.Duration], "time")
_KINDS |= dict.fromkeys([pl.String, pl.Categorical, pl.Enum], "text")
_NOUNS = {"number": "a number", "date": "a date", "time": "a time", "truth": "true or false"}
_WHOLE = r"^[+-]?[0-9]+$"


@dataclass
class Column:
    """Reads one column, batch after batch."""

    kind: str | None = None
    dtype: Any = None  # what the caller asked for, or the widest so far
    is_told: bool = False
    verbatim: bool = False
    as_numbers: numbers.Numbers = field(default_factory=numbers.Numbers)
    as_dates: dates.Dates = field(default_factory=dates.Dates)
    as_labels: labels.Labels = field(default_factory=labels.Labels)

    @classmethod
    def of(cls, wanted: Any) -> "Column":
        """A column of a given type: a kind's name, a Polars dtype, a text column's levels, or two typical dates."""
        if isinstance(wanted, pl.Enum):
            wanted = wanted.categories.to_list()
        if isinstance(wanted, str) and wanted in _NAMED:
            return cls(wanted, _NAMED[wanted], is_told=True)
        if isinstance(wanted, tuple) and len(wanted) == 2 and all(isinstance(end, dt.date) for end in wanted):
            return cls("date", is_told=True, as_dates=dates.Dates.near(*wanted))
        if isinstance(wanted, Collection) and not isinstance(wanted, str):
            levels = set(map(str, wanted))
            return cls("text", pl.String, is_told=True, as_labels=labels.Labels(levels, "NA" in levels))
        if isinstance(wanted, pl.DataType) or (isinstance(wanted, type) and issubclass(wanted, pl.DataType)):
            return cls(_kind(wanted), wanted, is_told=True) if wanted != pl.Null else cls()
        raise InputError(f"{wanted!r} is no column type. Use 'number', 'text', 'date', a Polars dtype or levels.")

    def read(self, cells: pl.Series, batch: Cells) -> pl.Series:
        if cells.dtype == pl.String:
            return self.finished(self._understood(cells, batch), batch)
        if self.kind is None and cells.null_count() < len(cells):
            self.kind = _kind(cells.dtype)
        if self.kind == "number" and _kind(cells.dtype) == "time":  # which models read as seconds
            return cells
        if self.kind != _kind(cells.dtype):
            return self.read(_as_text(cells, batch), batch)
        if cells.dtype == pl.Float64:
            self.as_numbers = numbers.Numbers(".", "")
            cells = cells.fill_nan(None) if math.isnan(cells.sum()) else cells
        return self.finished(cells, batch)

    def finished(self, values: pl.Series, batch: Cells) -> pl.Series:
        """Without the user's codes for a missing number, and of the column's type."""
        if (missing := batch.origin.options.missing) and values.dtype.is_numeric():
            precision = pl.Float32 if values.dtype == pl.Float32 else pl.Float64
            codes = pl.Series(missing).str.replace(",", ".").cast(precision, strict=False)
            values = blanks.blanked(values, values.cast(precision).is_in(codes.drop_nulls().implode()))
        if self.dtype is None and self.is_told and values.dtype == pl.String:
            if values.count():  # a model would read these strings as quantities, but never a categorical column
                self.dtype = pl.Categorical if may_be_quantities(values) else pl.String
        elif self.dtype is None or (not self.is_told and values.dtype in (pl.Float64, pl.Datetime)):
            self.dtype = None if values.dtype == pl.Null else values.dtype
        if self.dtype is None or values.dtype == self.dtype:
            return values
        cast = values.cast(self.dtype, strict=False)
        unfit = cast.is_null() & values.is_not_null()
        if self.dtype.is_integer() and values.dtype.is_float():
            unfit |= values != values.floor()
        if unfit.any():
            raise batch.error(values, unfit, f"does not fit the type {self.dtype}.")
        return cast

    def _understood(self, text: pl.Series, batch: Cells) -> pl.Series:
        text = blanks.tidied(text)
        if missing := batch.origin.options.missing:
            text = blanks.blanked(text, text.is_in([spelling.strip() for spelling in missing]))
        if self.kind == "other":
            return text
        kind = self.kind or _first_kind(text, batch)
        if kind is None:
            return pl.repeat(None, len(text), eager=True)
        if kind != "text" and (values := self._values(kind, blanks.without_blanks(text), batch)) is not None:
            self.kind = kind
            return values
        self.kind = "text"
        return text if self.verbatim else self.as_labels.read(text, batch)

    def _values(self, kind: str, text: pl.Series, batch: Cells) -> pl.Series | None:
        """The cells as values of that kind; None if the column turns out to be text."""
        if not self.is_told and self._only_resembles(kind, text, batch):
            return None
        had_unit = self.as_numbers.is_worded
        values = self.parsed(kind, text, batch)
        has_unit = self.as_numbers.is_worded
        if not (count := values.null_count() - text.null_count()):
            if has_unit and not had_unit:
                remedy = f"{option('text', batch.column)} keeps it text."
                batch.warn(text, text.str.contains(r"\D$"), "was read as a number.", remedy)
            return values
        odd = values.is_null() & text.is_not_null()
        good = values.count()
        if self.kind or (count < good and count <= max(2, good / 20) and not has_unit):
            raise batch.error(text, odd, f"is not {_NOUNS[kind]}.", self._remedies(text, odd, batch))
        if good >= count:
            outcome = f"With {count:,} of {good + count:,} cells so, the column was read as text."
            remedy = f"If they are missing values, pass {option('missing', text.filter(odd)[0][:40])}."
            batch.warn(text, odd, f"is not {_NOUNS[kind]}. {outcome}", remedy)
        return None

    def _remedies(self, text: pl.Series, odd: pl.Series, batch: Cells) -> str:
        row = odd.arg_true()[0]
        line = int(batch.lines[row])
        remedies = f"Correct it, call it missing with {option('missing', text[row][:40])}, "
        if not self.is_told:
            remedies += f"keep the column as text with {option('text', batch.column)}, "
        remedies += f"or leave the line out with {option('skip_lines', line)}."
        if row < 3 and not self.kind:
            remedies += f" If the line holds the column names, pass {option('header_row', line)}."
        return remedies

    def parsed(self, kind: str, text: pl.Series, batch: Cells) -> pl.Series:
        """Tidy cells as values of a kind, with null for those that are not."""
        if kind == "number" and self.is_told and times.resembles(str(text.first(ignore_nulls=True))):
            return times.read(text, batch).dt.total_microseconds() / 1e6
        if kind == "number":
            return self.as_numbers.read(text, batch)
        if kind == "truth":
            words = _ANSWERS if self.is_told else _TRUTH
            return text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
        if kind == "time":
            values = times.read(text, batch)
            is_clock = self.dtype == pl.Time if self.is_told else batch.origin.is_whole and times.within_a_day(values)
            return times.as_times_of_day(values) if is_clock else values
        values = self.as_dates.read(text, batch)
        if self.is_told and values.null_count() > text.null_count():
            return values.cast(pl.Datetime("us")).fill_null(dates.from_numbers(text))
        return values

    def _only_resembles(self, kind: str, text: pl.Series, batch: Cells) -> bool:
        """Whether cells that could be read as that kind are more likely something else."""
        if kind == "date" and not self.kind and dates.may_lack_years(text, batch):
            remedy = f"For months, write the year in full, or pass types={{{batch.column!r}: 'date'}} (--kind)."
            batch.warn(text, text.is_not_null(), "may end in a day or a year, so it was read as text.", remedy)
            return True
        if kind == "number" and self.as_numbers.may_be_lists(text, batch):
            if self.kind:
                remedy = f"Pass {option('text', batch.column)}, or {option('decimal', ',')} if it is a number."
                problem = "may be a list, but earlier cells were read as numbers."
                raise batch.error(text, text.str.contains(","), problem, remedy)
            remark = "may be a list, as nothing else shows a decimal comma, so it was read as text."
            batch.warn(text, text.str.contains(","), remark, f"If it is a number, pass {option('decimal', ',')}.")
            return True
        return kind == "number" and self._holds_codes(text, batch)

    def _holds_codes(self, text: pl.Series, batch: Cells) -> bool:
        """Digits that a number would lose."""
        coded = text.str.contains(numbers.CODE)
        if not coded.any() or self.dtype == pl.Float64 or text.str.contains(r"^-?[0-9]*[.,][0-9]").any():
            return False
        coded &= text.str.starts_with("0") | text.cast(pl.Int64, strict=False).is_null()
        if self.kind and coded.any():
            remedy = f"Pass {option('text', batch.column)}."
            raise batch.error(text, coded, "is a code, but earlier cells were read as numbers.", remedy)
        if coded.sum() == 1 and text.drop_nulls().str.len_bytes().n_unique() > 1:
            batch.warn(text, coded, "is a code, so the column was read as text.", "If it is a number, correct it.")
        return coded.any()


def likely_kind(text: pl.Series) -> str | None:
    """From cells spread over the batch: the only kind worth trying. None if there is nothing to go by."""
    text = text.drop_nulls() if text.has_nulls() else text
    counts = Counter(text.gather_every(len(text) // 60 + 1).to_list())
    sample = {cell: count for cell, count in counts.items() if cell.lower() not in blanks.NO_VALUE}
    if not sample:
        values = blanks.without_blanks(text).drop_nulls()
        return likely_kind(values) if len(values) else None
    if all(cell.lower() in _TRUTH for cell in sample):
        return "truth"
    if dates.are_seasons(list(sample)):
        return "text"
    for kind, resembles in ("date", dates.resembles), ("time", times.resembles), ("number", numbers.resembles):
        alike = sum(count for cell, count in sample.items() if len(cell) < 400 and resembles(cell))
        if 3 * alike > sum(sample.values()):
            return kind
    return "text"


def may_be_quantities(text: pl.Series) -> bool:
    """Whether strings resemble dates, times or numbers that are not all whole. Digits alone are often codes."""
    kind = likely_kind(text)
    if kind != "number":
        return kind in ("date", "time")
    others = text.filter(~text.str.contains(_WHOLE))
    return likely_kind(others) == "number" and not re.fullmatch(numbers.CODE, others[0])


def _first_kind(text: pl.Series, batch: Cells) -> str | None:
    """A dash is missing among numbers and a label among words, and NA can be too. So those alone settle nothing."""
    if (kind := likely_kind(text)) is not None or not text.count():
        return kind
    if not batch.origin.is_whole and (later := batch.throughout(na.Usages.of)[batch.column].values):
        return likely_kind(pl.Series(sorted(later)))
    return None if text.drop_nulls().is_in(blanks.NO_LABEL).all() else "text"


def _kind(dtype: Any) -> str:
    return "number" if dtype.is_numeric() else _KINDS.get(dtype.base_type(), "other")


def _as_text(cells: pl.Series, batch: Cells) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        raise batch.origin.error(f"column {batch.column!r} holds {cells.dtype}, which is not the type needed.")
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
