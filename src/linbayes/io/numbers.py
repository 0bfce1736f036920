"""Numbers as people write them: 1,234.5, 1.234,5, (20), $7, 12%."""

import math
import re
from dataclasses import dataclass

import polars as pl

from linbayes.io.cells import Cells
from linbayes.io.options import option

_CURRENCY = r"(?:R\$|US\$|[$€£¥₩₹₽])"
_UNIT = r"(?:\s*(?:%|°[CF]?|[kmµμ]g|[kcm]m|ml|원|円|元)|\s+[^\W\d_][^\s\d]{0,9}[23]?)"
_BARE = r"[+\-−]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?"
_DRESSED = re.compile(
    rf"[(+\-−]?{_CURRENCY}?\s?{_BARE}(?:[\s'’]\d[\d.,]*)*\s?{_CURRENCY}?{_UNIT}?[)-]?|[+-]?(?i:inf(inity)?)"
)
_GROUPED = r"[1-9][0-9]{0,2}(?:,[0-9]{2})*(?:[G '’][0-9]{3})+"  # the pairs are India's lakhs and crores
_NUMBER = rf"^[+-]?(?:(?:(?:[0-9]+|{_GROUPED})(?:D[0-9]*)?|D[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf(?:inity)?))$"
_GRAMMAR = {
    ".": _NUMBER.replace("G", ",").replace("D", r"\."),
    ",": _NUMBER.replace("(?:,[0-9]{2})*", "").replace("G", ".").replace("D", ","),
}
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_OTHER = {".": ",", ",": "."}
# Leading zeros; more digits than 64 bits hold; an E where no program that writes a number would put one.
CODE = r"^(?:0[0-9]+|[0-9]{19,}|[0-9]{2,}[eE][0-9]+|[0-9][eE][0-9]{4,})$"
_LIST = r"^[0-9]{1,3}(?:,[1-9][0-9]?)+$"  # of the answers ticked in a survey

is_bare = re.compile(_BARE).fullmatch
resembles = _DRESSED.fullmatch
proves_decimal_point = re.compile(r"(?![+-]?[1-9]\d{0,2}\.\d{3}$)-?\d*(\.\d+(e[+-]?\d+)?|\de-\d+)", re.I).fullmatch


@dataclass
class Numbers:
    """Reads one column's numbers, and keeps to the decimal mark and the unit that it first finds."""

    mark: str | None = None
    unit: str | None = None

    @property
    def is_worded(self) -> bool:
        """Whether the unit is a word, as in labels such as "3 stars"."""
        return bool(self.unit) and not re.fullmatch(f"%|{_CURRENCY}", self.unit or "")

    def read(self, cells: pl.Series, batch: Cells) -> pl.Series:
        """Integers if all are written as such, else floats; null where a cell is no number."""
        if not self.unit and (whole := cells.cast(pl.Int64, strict=False)).null_count() == cells.null_count():
            return whole
        text = cells
        if self.unit or not cells.str.contains(r"^-?[0-9.,]+([eE][+-]?[0-9]+)?$").all():
            text = self._undressed(cells)
        self.unit = self.unit or ""
        self.mark = self.mark or _decimal_mark(text, cells, batch)
        mark = self.mark or "."
        text = _only(text, text.str.contains(_GRAMMAR[mark]))
        text = text.str.replace_many({_OTHER[mark]: "", " ": "", "'": "", "’": "", mark: "."})
        if self.unit == "%":
            return (text + "e-2").cast(pl.Float64, strict=False)
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == text.null_count():
            return whole
        values = text.cast(pl.Float64, strict=False)
        return _only(values, values.is_finite() | text.str.contains("(?i)inf")) if has_infinity(values) else values

    def may_be_lists(self, cells: pl.Series, batch: Cells) -> bool:
        """Whether 1,3 may be two answers: nothing shows a decimal comma, in a table that seems to have none."""
        if self.mark or batch.origin.options.decimal == "," or not cells.str.contains(",", literal=True).any():
            return False
        if not cells.str.contains(f"^[0-9]{{1,3}}$|{_LIST}").all():
            return False
        if cells.str.contains(",.*,").any():
            return True
        if _shows_decimal_comma(cells):
            return False
        if batch.origin.is_frame:
            return True
        return "." in batch.once(_marks_shown) and not _shows_decimal_comma(batch.sample)

    def _undressed(self, cells: pl.Series) -> pl.Series:
        """With a plain minus sign in front, and without the column's currency or unit."""
        text = cells.str.normalize("NFKC").str.replace_all("[−–]", "-").str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
        pattern = rf"{_CURRENCY}\s?|\s?{_CURRENCY}$|{_UNIT}$"
        units = text.str.extract(f"({pattern})").str.strip_chars().fill_null("")
        if self.unit is None:
            self.unit = units.filter(text.str.contains("[1-9]")).mode().sort().first() or ""  # type: ignore[assignment]
        plain = (units == "") & (text.str.contains("^[0.,]+$") | (self.unit != "%"))
        return _only(text.str.replace(pattern, ""), (units == self.unit) | plain)


def has_infinity(values: pl.Series) -> bool:
    return not math.isfinite(values.sum()) and values.alias("").is_infinite().any()


def _shows_decimal_comma(text: pl.Series) -> bool:
    """A list of answers has no sign, no zero after a comma, and no answer twice."""
    written = _votes(text)[","]
    parts = written.str.split_exact(",", 1).struct.unnest().get_columns()
    return bool((~written.str.contains(_LIST) | (parts[0] == parts[1])).any())


def _only(text: pl.Series, keep: pl.Series) -> pl.Series:
    return text if keep.all() else text.set(~keep.fill_null(False), None)


def _votes(text: pl.Series) -> dict[str, pl.Series]:
    """For each decimal mark, the cells that are numbers only with it."""
    point, comma = (text.str.contains(_GRAMMAR[mark]) for mark in ".,")
    return {".": text.filter(point & ~comma), ",": text.filter(comma & ~point)}


def _decimal_mark(text: pl.Series, cells: pl.Series, batch: Cells) -> str | None:
    """By the column's own cells if they tell, else by the user's word, else by the rest of the file."""
    votes, unsure = _votes(text), text.str.contains(_EITHER_WAY)
    mark = max(votes, key=lambda mark: len(votes[mark]))
    thousands = (unsure & text.str.contains(_OTHER[mark], literal=True)).sum()
    if len(votes[mark]) > thousands or votes[mark].str.contains(_OTHER[mark], literal=True).any():
        return mark  # one slip such as 2,5 must not multiply a column of 1.234s by a thousand
    if not unsure.any():
        return None
    if batch.origin.options.decimal:
        return batch.origin.options.decimal
    written = "," if "," in text.filter(unsure)[0] else "."
    found = None if 0 < 20 * len(votes[_OTHER[written]]) < thousands else _mark_in_file(written, batch)
    if found is None or (found == written and len(votes[_OTHER[written]])):
        remedy = f"Pass {option('decimal', written)} for the first, or {option('decimal', _OTHER[written])}."
        raise batch.error(cells, unsure, "may have a decimal mark or a thousands mark.", remedy)
    if written == "." and "," in batch.once(_marks_shown):
        remedy = f"If that is wrong, pass {option('decimal', _OTHER[found])}."
        batch.warn(cells, unsure, f"was read with a {'decimal' if found == '.' else 'thousands'} point.", remedy)
    return found


def _mark_in_file(written: str, batch: Cells) -> str | None:
    """A point is a decimal point, except in the files that countries with a decimal comma write."""
    shown = batch.once(_marks_shown)
    if written == "." and (batch.separator in (",", None) or (batch.separator != ";" and not shown)):
        return "."
    return min(shown) if len(shown) == 1 else None


def _marks_shown(batch: Cells) -> set[str]:
    shown = {mark for mark, found in _votes(batch.sample).items() if len(found)}
    return shown | {"."} if pl.Float64 in batch.frame.dtypes else shown
