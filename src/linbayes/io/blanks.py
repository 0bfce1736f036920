"""The ways in which a missing cell is written, and cells tidied so that they can be compared."""

import re
import unicodedata

import polars as pl

_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
NO_LABEL = ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "?", *_ERRORS]
_NO_VALUE_WORDS = ["", "none", "nil", "missing", "n.a.", "n.a", "nat", "-nan", "#nv", "–", "—", "…"]
_FILLERS = [mark * count for mark in "-.*?" for count in range(1, 8)]
# In lower case. Among numbers and dates, these cannot be anything but missing.
NO_VALUE = frozenset([*_NO_VALUE_WORDS, *_FILLERS, *map(str.lower, NO_LABEL)])
MISSING_NUMBER = NO_VALUE | set(NO_LABEL)
MOST_LABELS = 1000
_INVISIBLE = "[\0\u200b\ufeff]|\x1b\\[[0-9;]*m"
# Normalising is slow, and changes no Latin, Cyrillic, Chinese or Korean letter, and no dash or quote.
_UNTIDY = re.compile("^ | $|^$|[^ -~\u00a1-\u02ff\u0400-\u0482\u2010-\u2027\u4e00-\u9fff\uac00-\ud7a3]")


def tidied(cells: pl.Series) -> pl.Series:
    """Without outer spaces or invisible marks, with one form for each accent, and null for nothing."""
    if has_few(cells) and not any(map(_UNTIDY.search, distinct(cells))):
        return cells
    if (rows := cells.str.contains(_UNTIDY.pattern).arg_true()).is_empty():
        return cells
    text = cells.gather(rows).str.replace_all(_INVISIBLE, "").str.replace_all("[\u00a0\u202f]", " ")
    text = text.str.replace_all("\r\n", "\n").str.strip_chars().str.normalize("NFC")
    return cells.clone().scatter(rows, blanked(text, text == ""))


def tidied_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", re.sub(_INVISIBLE, "", name)).split())


def blanked(cells: pl.Series, where: pl.Series) -> pl.Series:
    return cells.set(where.fill_null(False), None) if where.any() else cells


def without_blanks(text: pl.Series) -> pl.Series:
    """With null for all that cannot be a number or a date."""
    words = text.filter(text.str.contains("^[^0-9+]")).unique()
    blanks = words.filter(words.str.to_lowercase().is_in(list(NO_VALUE))).to_list()
    return blanked(text, text.is_in(blanks)) if blanks else text


def has_few(cells: pl.Series) -> bool:
    """Whether these look like labels, as opposed to free text or identifiers."""
    return cells.head(2 * MOST_LABELS).n_unique() <= MOST_LABELS


def distinct(cells: pl.Series) -> set[str]:
    return set(cells.unique().to_list()) - {None}
