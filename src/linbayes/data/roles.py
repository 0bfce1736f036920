"""Which columns of a table are no ordinary features: free text, and those that only name rows.

The first rows show which columns may be. Whether their values repeat is then counted over all the rows, since in a
sample even a column of returning customers hardly does.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.data.frames import Frame, PolarsFrame
from linbayes.data.schema import spelling
from linbayes.data.strings import Strings

FREE_TEXT = "free text"
IDENTIFIER = "an identifier"

_SAMPLE = 200
_MOST_HASHES = 1 << 16  # which estimate a larger count to 0.4%
_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "serial"}
_COUNTER_WORDS = {"no", "nr", "num", "number", "index", "idx", "row", "rownames", "code", "ref", "unnamed"}
_UNIT_WORDS = {"n", "obs", "case", "record", "subject", "patient", "customer", "user", "person", "respondent"}
_AXIS_WORDS = {"x", "t", "time", "timestamp", "date", "year", "quarter", "month", "week", "day", "hour", "age"}
_AXIS_WORDS |= {"minute", "second", "step", "period", "epoch", "trial", "trend"}
# Han, kana and Thai put no space between words, so two of their characters count as one.
_UNSPACED = re.compile("([\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]{2})")
_is_email = re.compile(r"\s*[^@\s]+@[^@\s]+\.[^@\s]+\s*").fullmatch
_has_letter = re.compile(r"[^\W\d_]").search


@dataclass(frozen=True)
class Suspect:
    """What a column's name and first cells say, should its values turn out to differ from row to row."""

    words: float = 0  # in an average cell
    least_share: float = 0.95  # of its cells that are distinct, if it names rows
    least_rows: int = 10


@dataclass(frozen=True)
class Distinct:
    """How many cells a column has and how many differ, as a summary that adds: the least of their hashes."""

    rows: int
    hashes: Array

    @classmethod
    def of(cls, hashes: Array, rows: int) -> Distinct:
        ordered = np.sort(hashes)
        is_new = np.ones(len(ordered), bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        return cls(rows, ordered[is_new][:_MOST_HASHES])

    def __add__(self, other: Distinct) -> Distinct:
        return Distinct.of(np.concatenate([self.hashes, other.hashes]), self.rows + other.rows)

    @property
    def count(self) -> float:
        if len(self.hashes) < _MOST_HASHES:
            return len(self.hashes)
        return (_MOST_HASHES - 1) * 2.0**64 / float(self.hashes[-1])


def find_suspects(frame: Frame, columns: Collection[int], keep: Collection[str] = ()) -> dict[str, Suspect]:
    kept = set(map(spelling, keep))
    open_to_doubt = [at for at in columns if spelling(frame.names[at]) not in kept] if kept else columns
    found = {frame.names[at]: _suspect(frame, at, len(columns)) for at in open_to_doubt}
    return {name: suspect for name, suspect in found.items() if suspect is not None}


def count_distinct(frame: Frame, names: Collection[str]) -> tuple[Distinct, ...]:
    hashes = (frame.hashes(frame.names.index(name)).to_numpy() for name in names)
    return tuple(Distinct.of(each, len(each)) for each in hashes)


def assign_roles(suspects: Mapping[str, Suspect], counts: Collection[Distinct], width: int) -> dict[str, str]:
    """The columns that are FREE_TEXT or an IDENTIFIER, in a table that has `width` candidates."""
    counted = dict(zip(suspects, counts, strict=True))
    roles = {name: IDENTIFIER for name, suspect in suspects.items() if _names_rows(suspect, counted[name])}
    least_words = 2 if len(roles) == width else 5  # with nothing else to go by, a few words are worth reading
    for name, suspect in suspects.items():
        distinct = counted[name]
        if suspect.words >= least_words and distinct.rows >= 10 and distinct.count > min(distinct.rows / 2, 1000):
            roles[name] = FREE_TEXT
    return roles


def roles_in(frame: Frame, columns: Collection[int], keep: Collection[str] = ()) -> dict[str, str]:
    """The roles in a table that is all in memory."""
    suspects = find_suspects(frame, columns, keep)
    return assign_roles(suspects, count_distinct(frame, suspects), len(columns))


def _names_rows(suspect: Suspect, distinct: Distinct) -> bool:
    return distinct.rows >= suspect.least_rows and distinct.count > suspect.least_share * distinct.rows


def _suspect(frame: Frame, at: int, width: int) -> Suspect | None:
    words = _words(frame.names[at])
    is_called_id = words[0] == "id" or words[-1] in _ID_WORDS
    if frame.kind(at) == "number":
        return _numbered(frame, at, words, is_called_id, width) if width > 1 else None  # alone, it is a trend's x
    sample = frame.sample(at, _SAMPLE) if frame.kind(at) == "category" else []
    if not (_mostly(map(_is_written, sample)) or (is_called_id and frame.is_categorical(at))):
        return None
    cells = list(map(str, sample))
    if 4 * len(set(cells)) <= len(cells) or _holds_quantities(cells):
        return None
    count = 0 if frame.is_categorical(at) else sum(map(_word_count, cells))
    is_meant_as_id = is_called_id or _mostly(map(_is_email, cells))
    return Suspect(count / len(cells), 0.5, 3) if is_meant_as_id else Suspect(count / len(cells))


def _mostly(findings: Iterable[object]) -> bool:
    """A spreadsheet leaves a stray number among strings."""
    return sum(1 if found else -1 for found in findings) > 0


def _is_written(cell: object) -> bool:
    return isinstance(cell, str | bytes) or hasattr(cell, "urn")  # or a UUID


def _numbered(frame: Frame, at: int, words: list[str], is_called_id: bool, width: int) -> Suspect | None:
    """Measurements, doses and years can all count up, so a column of numbers is suspected by its name or its place."""
    is_first = at == 0 and width > 3
    is_counter = words[-1] in _COUNTER_WORDS or words[0] == "unnamed"
    if not (is_called_id or is_counter or is_first or words[-1] in _UNIT_WORDS):
        return None
    if not is_called_id and _AXIS_WORDS.intersection(words) and frame.names[at] != "X":  # which is R's row number
        return None
    values = frame.numbers([at])[:, 0]
    values = values[np.isfinite(values)]
    if not len(values) or (values != np.floor(values)).any():
        return None
    if is_called_id:
        return Suspect(0, 0.5, 3)
    if is_counter:
        return Suspect(0, 0.98, 3 if words[0] == "unnamed" else 10)
    is_dense = np.ptp(values.astype(float)) < 5 * len(values)
    counts_rows = words[-1] in _UNIT_WORDS or (values[0] <= 10 and (np.diff(values.astype(float)) > 0).all())
    return Suspect(0, 0.98, 100) if is_dense and counts_rows else None


def _holds_quantities(cells: list[str]) -> bool:
    if not any(character.isdigit() for cell in cells[:20] for character in cell[:30]):
        return False
    import polars as pl

    try:
        return Strings(PolarsFrame(pl.DataFrame({"cells": cells})), 0).discovered(quietly=True) is not None
    except InputError:  # which is raised again, with its row, when the column is read
        return True


def _word_count(cell: str) -> int:
    return sum(1 for word in _UNSPACED.sub(r"\1 ", cell[:400]).split() if _has_letter(word))


def _words(name: str) -> list[str]:
    """PassengerId is passenger and id."""
    return re.findall(r"[^\W\d_]+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower()) or [""]
