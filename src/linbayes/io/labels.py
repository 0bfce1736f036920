"""Text as people type it: stray spaces, spellings of a missing cell, a label in several letter cases."""

import re
import unicodedata
from dataclasses import dataclass, field

import polars as pl

from linbayes.io.cells import Cells, folded
from linbayes.io.options import option

_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
NO_LABEL = ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "?", *_ERRORS]
_NO_VALUE_WORDS = ["", "none", "nil", "missing", "n.a.", "n.a", "nat", "-nan", "#nv", "–", "—", "…"]
_FILLERS = [mark * count for mark in "-.*?" for count in range(1, 8)]
# In lower case. Among numbers and dates, these cannot be anything but missing.
NO_VALUE = frozenset([*_NO_VALUE_WORDS, *_FILLERS, *map(str.lower, NO_LABEL)])
MISSING_NUMBER = NO_VALUE | set(NO_LABEL)
_MOST_LEVELS = 1000
_INVISIBLE = "[\0\u200b\ufeff]|\x1b\\[[0-9;]*m"
# Normalising is slow, and changes no Latin, Cyrillic, Chinese or Korean letter, and no dash or quote.
_UNTIDY = re.compile("^ | $|^$|[^ -~\u00a1-\u02ff\u0400-\u0482\u2010-\u2027\u4e00-\u9fff\uac00-\ud7a3]")


def tidied(cells: pl.Series) -> pl.Series:
    """Without outer spaces or invisible marks, with one form for each accent, and null for nothing."""
    if _has_few(cells) and not any(map(_UNTIDY.search, _distinct(cells))):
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


@dataclass
class Labels:
    """Reads one column's labels, and keeps to the spellings that it first finds, or is given."""

    levels: set[str] = field(default_factory=set)
    na_is_a_code: bool | None = None

    def read(self, cells: pl.Series, batch: Cells) -> pl.Series:
        few = _has_few(cells)
        found = _distinct(cells if few else cells.head(_MOST_LEVELS))
        missing = set(NO_LABEL) - self.levels
        if "NA" in found and self.na_is_a_code is None and (others := (found | self.levels) - set(NO_LABEL)):
            self.na_is_a_code = _are_codes(others)
        missing -= {"NA"} if self.na_is_a_code else set()
        if not few or missing & found:
            cells = blanked(cells, cells.is_in(list(missing)))
        if few and len(self.levels) <= 10 * _MOST_LEVELS and (new := found - missing - self.levels):
            cells = self._respelled(cells, new, batch)
        return cells

    def _respelled(self, cells: pl.Series, new: set[str], batch: Cells) -> pl.Series:
        """Labels that differ in letter case alone take the known spelling, or else the commonest."""
        spellings = {_key(level): level for level in sorted(self.levels)}
        if len(spellings.keys() | set(map(_key, new))) == len(spellings) + len(new):
            self.levels |= new
            return cells
        counts = dict(cells.alias("level").value_counts().iter_rows())
        changes = {}
        for level in sorted(new, key=lambda level: (-counts[level], level.isupper(), level)):
            usual = spellings.setdefault(_key(level), level)
            if usual != level and _is_word(level):
                changes[level] = usual
                continue
            if usual != level and counts[level] * 20 < counts.get(usual, len(cells)):
                batch.warn(cells, cells == level, f"differs from {usual!r} only in letter case, and was kept apart.")
            self.levels.add(level)
        if not changes:
            return cells
        level, remedy = next(iter(changes)), f"{option('text', batch.column)} keeps spellings apart."
        batch.warn(cells, cells == level, f"was read as {changes[level]!r}; {remedy}")
        return cells.replace(changes)


def _has_few(cells: pl.Series) -> bool:
    """Whether these look like labels, as opposed to free text or identifiers."""
    return cells.head(2 * _MOST_LEVELS).n_unique() <= _MOST_LEVELS


def _distinct(cells: pl.Series) -> set[str]:
    return set(cells.unique().to_list()) - {None}


def _key(label: str) -> str:
    return folded(label).removesuffix(".")


def _is_word(label: str) -> bool:
    """In short codes, such as the genotypes Aa and aa, the letter case is the meaning."""
    return len(set(filter(str.isalpha, _key(label)))) > 2 or _key(label) in ("no", "ok", "off")


def _are_codes(levels: set[str]) -> bool:
    """Among such labels, NA is Namibia or North America."""
    codes = {level for level in levels - {"NO", "OK"} if re.fullmatch("[A-Z]{2}|EMEA|APAC|LATAM", level)}
    return bool(codes) and 2 * sum(map(str.isupper, levels)) > len(levels)
