"""What a column holds: numbers, dates, truth values or text. Once that is decided, later cells must agree."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from linbayes.core.errors import InputError
from linbayes.io import dates, labels, numbers
from linbayes.io.cells import Cells
from linbayes.io.options import option

_TRUTH = {"true": True, "false": False}
_ANSWERS = _TRUTH | {"yes": True, "no": False, "1": True, "0": False, "1.0": True, "0.0": False}
_NAMED = {"number": pl.Float64, "text": pl.String, "date": None}
_KINDS: dict[Any, str] = {pl.Boolean: "truth", pl.Date: "date", pl.Datetime: "date"}
_KINDS |= dict.fromkeys([pl.String, pl.Categorical, pl.Enum], "text")
_NOUNS = {"number": "a number", "date": "a date", "truth": "true or false"}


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
        """A column of a given type: a kind's name, a Polars dtype, or the levels of a text column."""
        if isinstance(wanted, pl.Enum):
            wanted = wanted.categories.to_list()
        if isinstance(wanted, str) and wanted in _NAMED:
            return cls(wanted, _NAMED[wanted], is_told=True)
        if isinstance(wanted, Collection) and not isinstance(wanted, str):
            return cls("text", pl.String, is_told=True, as_labels=labels.Labels(set(map(str, wanted))))
        if isinstance(wanted, pl.DataType) or (isinstance(wanted, type) and issubclass(wanted, pl.DataType)):
            return cls(_kind(wanted), wanted, is_told=True) if wanted != pl.Null else cls()
        raise InputError(f"{wanted!r} is no column type. Use 'number', 'text', 'date', a Polars dtype or levels.")

    def read(self, cells: pl.Series, batch: Cells) -> pl.Series:
        if cells.dtype == pl.String:
            return self.finished(self._understood(cells, batch), batch)
        if self.kind is None and cells.null_count() < len(cells):
            self.kind = _kind(cells.dtype)
        if self.kind == "number" and cells.dtype in (pl.Duration, pl.Time):  # which models read as seconds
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
            codes = pl.Series(missing).str.replace(",", ".").cast(pl.Float64, strict=False)
            values = labels.blanked(values, values.cast(pl.Float64).is_in(codes.drop_nulls().to_list()))
        if self.dtype is None or (not self.is_told and values.dtype in (pl.Float64, pl.Datetime)):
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
        text = labels.tidied(text)
        if missing := batch.origin.options.missing:
            text = labels.blanked(text, text.is_in([spelling.strip() for spelling in missing]))
        if self.kind == "text":
            return text if self.verbatim else self.as_labels.read(text, batch)
        if self.kind == "other":
            return text.str.to_time(strict=False) if self.dtype == pl.Time else text
        kind = self.kind or likely_kind(text)
        if kind is None:
            return pl.repeat(None, len(text), eager=True)
        if kind != "text" and (values := self._values(kind, _without_blanks(text), batch)) is not None:
            self.kind = kind
            return values
        self.kind = "text"
        return self.as_labels.read(text, batch)

    def _values(self, kind: str, text: pl.Series, batch: Cells) -> pl.Series | None:
        """The cells as values of that kind; None if the column turns out to be text."""
        if kind == "number" and not self.is_told and self._holds_codes(text, batch):
            return None
        had_unit = self.as_numbers.is_worded
        values = self._parsed(kind, text, batch)
        has_unit = self.as_numbers.is_worded
        if not (count := values.null_count() - text.null_count()):
            if has_unit and not had_unit:
                remark = f"was read as a number; {option('text', batch.column)} keeps it text."
                batch.warn(text, text.str.contains(r"\D$"), remark)
            return values
        odd, good = values.is_null() & text.is_not_null(), values.count()
        if self.kind or (count < good and count <= max(2, good / 20) and not has_unit):
            raise batch.error(text, odd, f"is not {_NOUNS[kind]}. {self._remedies(text, odd, batch)}")
        if good >= count:
            outcome = f"With {count:,} of {good + count:,} cells so, the column was read as text."
            remedy = f"If they are missing values, pass {option('missing', text.filter(odd)[0][:40])}."
            batch.warn(text, odd, f"is not {_NOUNS[kind]}. {outcome} {remedy}")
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

    def _parsed(self, kind: str, text: pl.Series, batch: Cells) -> pl.Series:
        if kind == "number":
            return self.as_numbers.read(text, batch)
        if kind == "truth":
            words = _ANSWERS if self.is_told else _TRUTH
            return text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
        values = self.as_dates.read(text, batch)
        if self.is_told and values.null_count() > text.null_count():
            return values.cast(pl.Datetime("us")).fill_null(dates.from_numbers(text))
        return values

    def _holds_codes(self, text: pl.Series, batch: Cells) -> bool:
        """Digits that a number would lose: leading zeros, or more than 64 bits hold."""
        coded = text.str.contains(f"{numbers.PADDED}|^[0-9]{{19,}}$")
        if not coded.any() or self.dtype == pl.Float64 or text.str.contains(r"^-?[0-9]*[.,][0-9]").any():
            return False
        coded &= text.str.starts_with("0") | text.cast(pl.Int64, strict=False).is_null()
        if self.kind and coded.any():
            remedy = f"Pass {option('text', batch.column)}."
            raise batch.error(text, coded, f"is a code, but earlier cells were read as numbers. {remedy}")
        if coded.sum() == 1 and text.drop_nulls().str.len_bytes().n_unique() > 1:
            batch.warn(text, coded, "is a code, so the column was read as text. If it is a number, correct it.")
        return coded.any()


def _kind(dtype: Any) -> str:
    return "number" if dtype.is_numeric() else _KINDS.get(dtype.base_type(), "other")


def _as_text(cells: pl.Series, batch: Cells) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        raise batch.origin.error(f"column {batch.column!r} holds {cells.dtype}, which is not the type needed.")
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _without_blanks(text: pl.Series) -> pl.Series:
    words = text.filter(text.str.contains("^[^0-9+]")).unique()
    blanks = words.filter(words.str.to_lowercase().is_in(list(labels.NO_VALUE))).to_list()
    return labels.blanked(text, text.is_in(blanks)) if blanks else text


def likely_kind(text: pl.Series) -> str | None:
    """From cells spread over the batch: the only kind worth trying. None if there is nothing to go by."""
    text = text.drop_nulls() if text.has_nulls() else text
    counts = Counter(text.gather_every(len(text) // 60 + 1).to_list())
    sample = {cell: count for cell, count in counts.items() if cell.lower() not in labels.NO_VALUE}
    if not sample:
        if len(values := _without_blanks(text).drop_nulls()):
            return likely_kind(values)
        return None if text.is_in(labels.NO_LABEL).all() else "text"
    if all(cell.lower() in _TRUTH for cell in sample):
        return "truth"
    for kind, resembles in ("date", dates.resembles), ("number", numbers.resembles):
        alike = sum(count for cell, count in sample.items() if len(cell) < 400 and resembles(cell))
        if 3 * alike > sum(sample.values()):
            return kind
    return "text"
