"""Whether NA among labels is a missing cell, or Namibia or North America."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from linbayes.core.typing import Array
from linbayes.io import blanks, numbers
from linbayes.io.cells import Cells
from linbayes.io.options import option

QUOTED_NA = "NA\x01"  # what "NA" becomes in a survey, as splitting a line takes its quotes away

_is_region = re.compile("(?!NO$|OK$)[A-Z]{2}|EMEA|APAC|LATAM").fullmatch
_is_code = re.compile("[A-Z][A-Z0-9&/-]{1,5}").fullmatch


@dataclass(frozen=True)
class Usage:
    """How one column writes NA, and what stands beside it."""

    values: frozenset[str] = frozenset()  # the first of its other cells
    has_bare_value: bool = False
    has_bare_na: bool = False
    quoted_na: tuple[tuple[str, Array], ...] = ()  # files, each with some lines

    def __or__(self, other: Usage) -> Usage:
        return Usage(
            self.values if len(self.values) >= blanks.MOST_LABELS else self.values | other.values,
            self.has_bare_value or other.has_bare_value,
            self.has_bare_na or other.has_bare_na,
            self.quoted_na + other.quoted_na,
        )

    @property
    def holds_numbers(self) -> bool:
        return 2 * sum(1 for value in self.values if numbers.is_bare(value)) > len(self.values)

    @property
    def holds_regions(self) -> bool:
        return may_be_codes(self.values) and any(map(_is_region, self.values))


@dataclass(frozen=True)
class Usages:
    columns: dict[str, Usage] = field(default_factory=dict)

    @classmethod
    def of(cls, batch: Cells) -> Usages:
        return cls({cells.name: _usage(cells.alias(""), batch) for cells in batch.frame if cells.dtype == pl.String})

    def __or__(self, other: Usages) -> Usages:
        return Usages({name: self[name] | other[name] for name in self.columns | other.columns})

    def __getitem__(self, name: str) -> Usage:
        return self.columns.get(name, Usage())


def may_be_codes(labels: set[str] | frozenset[str]) -> bool:
    """All but one, which may be Other. More labels can only make this false."""
    return sum(1 for label in labels if not _is_code(label)) <= 1


def na_labels(cells: pl.Series, batch: Cells, known: bool | None) -> pl.Series | bool:
    """Where NA is a label. `known` is whether the caller's levels have it, or None if there are none."""
    table: Usages = batch.throughout(Usages.of)
    own = table[batch.column]
    amounts = [usage for usage in table.columns.values() if usage.holds_numbers]
    if own.quoted_na and not any(usage.quoted_na for usage in amounts):
        if known is None and not own.holds_regions and amounts and not any(each.has_bare_value for each in amounts):
            remedy = f"If it is a missing cell, pass {option('missing', 'NA')}."
            batch.warn(cells, cells == "NA", "is quoted, as every cell is, and was read as a label.", remedy)
        lines = [lines for file, lines in own.quoted_na if file == batch.origin.name]
        return pl.Series(np.isin(batch.lines, np.concatenate([[0], *lines])))
    if own.values and not own.has_bare_value and not own.quoted_na:
        return False
    if known is not None or not own.holds_regions:
        return bool(known)
    others = (usage for usage in table.columns.values() if usage.values and not usage.holds_regions)
    if not any(usage.has_bare_na or usage.quoted_na for usage in others):
        return True
    remedy = f"If it is a code, pass {option('text', batch.column)}."
    batch.warn(cells, cells == "NA", "was read as missing, as in other columns.", remedy)
    return False


def _usage(cells: pl.Series, batch: Cells) -> Usage:
    found = blanks.tidied(cells.unique(maintain_order=True).head(blanks.MOST_LABELS)).drop_nulls().to_list()
    values = [value for value in found if value != QUOTED_NA and value.lower() not in blanks.NO_VALUE]
    quoted = batch.lines[(cells == QUOTED_NA).fill_null(False).to_numpy()]
    return Usage(
        frozenset(values),
        any(_quoted(value) not in batch.written for value in values[:3]),
        bool((cells.str.strip_chars() == "NA").any()),
        ((batch.origin.name, quoted),) if len(quoted) else (),
    )


def _quoted(value: str) -> bytes:
    return b'"' + value.encode().replace(b'"', b'""') + b'"'
