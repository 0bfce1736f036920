"""Labels as people type them: spellings of a missing cell, and one label in several letter cases."""

from dataclasses import dataclass, field

import polars as pl

from linbayes.io import na
from linbayes.io.blanks import MOST_LABELS, NO_LABEL, NO_VALUE, blanked, distinct, has_few
from linbayes.io.cells import Cells, folded
from linbayes.io.options import option


@dataclass
class Labels:
    """Reads one column's labels, and keeps to the spellings that it first finds, or is given."""

    levels: set[str] = field(default_factory=set)
    has_na: bool | None = None  # whether NA is among the levels given; None if none were

    def read(self, cells: pl.Series, batch: Cells) -> pl.Series:
        few = has_few(cells)
        found = distinct(cells if few else cells.head(MOST_LABELS))
        missing = set(NO_LABEL) - self.levels - {"NA"}
        if not few or missing & found:
            cells = blanked(cells, cells.is_in(list(missing)))
        if not few or "NA" in found:
            cells = self._without_missing_na(cells, found, batch)
        if few and len(self.levels) <= 10 * MOST_LABELS and (new := found - missing - self.levels - {"NA"}):
            cells = self._respelled(cells, new, batch)
        return cells

    def _without_missing_na(self, cells: pl.Series, found: set[str], batch: Cells) -> pl.Series:
        is_na = cells == "NA"
        others = {label for label in found | self.levels if label.lower() not in NO_VALUE}
        may_be_label = batch.has_quoted_na or (na.may_be_codes(others) if self.has_na is None else self.has_na)
        if may_be_label and is_na.any():
            is_na &= na.na_labels(cells, batch, self.has_na) ^ True
        return blanked(cells, is_na)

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
        level = next(iter(changes))
        remedy = f"{option('text', batch.column)} keeps spellings apart."
        batch.warn(cells, cells == level, f"was read as {changes[level]!r};", remedy)
        return cells.replace(changes)


def _key(label: str) -> str:
    return folded(label).removesuffix(".")


def _is_word(label: str) -> bool:
    """In short codes, such as the genotypes Aa and aa, the letter case is the meaning."""
    return len(set(filter(str.isalpha, _key(label)))) > 2 or _key(label) in ("no", "ok", "off")
