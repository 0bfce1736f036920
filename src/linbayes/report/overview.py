"""A first look at a table of any size: what each column holds, and which would mislead a model."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Data
from linbayes.report.rows import as_table, map_batches

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 1_000_000
_LEAST_SAMPLE_ROWS = 2_000
_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "serial"}
_COUNTER_WORDS = {"no", "nr", "num", "number", "index", "idx", "row", "rownames", "code", "ref", "unnamed"}
_TIME_WORDS = {"t", "time", "timestamp", "date", "year", "quarter", "month", "week", "day", "hour", "age"}


@dataclass(frozen=True)
class Overview:
    """Exact counts of rows and missing cells, and a random sample of bounded size in the table's order."""

    rows: int
    missing: Counter[str]
    sample: pl.DataFrame

    @classmethod
    def of(cls, X: Data, schema: Any = None) -> Overview:
        names = None if schema is None else schema.column_names
        rows, missing = 0, Counter[str]()
        random, keys, sample = np.random.default_rng(0), np.zeros(0), None
        for frame in map_batches(lambda batch: with_nulls(as_table(batch, names)), X, schema):
            rows += frame.height
            missing.update({column.name: column.null_count() for column in frame})
            size = min(SAMPLE_ROWS, max(SAMPLE_CELLS // max(frame.width, 1), _LEAST_SAMPLE_ROWS))
            sample = frame if sample is None else _stacked(sample, frame)
            keys = np.concatenate([keys, random.random(frame.height)])
            if len(keys) > size:
                kept = np.sort(np.argpartition(keys, size)[:size])
                sample, keys = sample[kept], keys[kept]
        if sample is None or not rows:
            raise InputError("The table has no rows.")
        return cls(rows, missing, sample)


def with_nulls(frame: pl.DataFrame) -> pl.DataFrame:
    """One spelling of a missing cell."""
    if patterns := [name for name in frame.columns if re.fullmatch(r"\^.*\$", name)]:
        raise InputError(f"Polars takes the name {listed(patterns)} for a pattern. Rename the column.")
    return frame.with_columns(column.fill_nan(None) for column in frame if column.dtype.is_float())


def describe(column: pl.Series) -> str:
    """The values of a column in a few words."""
    values = column.drop_nulls()
    if values.is_empty() or values.dtype.is_nested():
        return ""
    if is_ordered(values):
        low, high = (short(end) for end in (values.min(), values.max()))
        return f"always {low}" if values.min() == values.max() else f"{low} to {high}"
    counts = _as_text(values).alias("level").value_counts()
    common = counts.sort("count", "level", descending=[True, False])["level"]
    shown = ", ".join(clipped(level, 24) for level in common[:3])
    return shown if len(common) <= 3 else f"{shown} and {len(common) - 3:,} more"


def short(value: Any) -> str:
    """A value to four digits, without an exponent where people would not write one."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def is_ordered(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def is_whole(values: pl.Series) -> bool:
    return values.dtype.is_integer() or (values.dtype.is_float() and (values == values.floor()).all())


def is_prose(column: pl.Series, least_words: float = 5) -> bool:
    """Sentences rather than labels: rarely repeated, and of several words."""
    if column.dtype != pl.String or (values := column.drop_nulls()).is_empty():
        return False
    if values.n_unique() <= min(len(values) / 2, 1000):
        return False
    unspaced = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2})"  # scripts that put no space between words
    words = values.head(2000).str.replace_all(unspaced, "$1 ").str.count_matches(r"\S*\p{L}\S*")
    return bool(words.to_numpy().mean() >= least_words)


def is_identifier(column: pl.Series) -> bool:
    """Whether the column names rows rather than describes them."""
    values = column.drop_nulls()
    rows, words, whole = len(values), _words(column.name), is_whole(values)
    if rows < 3 or not (whole or values.dtype in (pl.String, pl.Categorical, pl.Enum)):
        return False
    distinct = values.n_unique()
    if words[0] == "id" or words[-1] in _ID_WORDS:
        return distinct > rows / 2
    if not whole:
        return rows >= 10 and distinct >= 0.95 * rows
    if distinct < rows or _TIME_WORDS.intersection(words):
        return False
    numbers = values.cast(pl.Float64).to_numpy()
    chance_repeats = rows**2 / (2 * (np.ptp(numbers) + 1))  # measurements this dense would have collided
    return bool(chance_repeats >= 10 or (rows >= 10 and words[-1] in _COUNTER_WORDS) or words[0] == "unnamed")


def giveaways(table: pl.DataFrame, target: pl.Series, classify: bool) -> list[str]:
    """The columns that all but settle the target on their own: rows alike in one are alike in the target."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(target.is_not_null().to_numpy()))[:5000]
    table, target = table[order], target.gather(order)
    y = _ranks(target) if classify else target.cast(pl.Float64).to_numpy()
    if len(y) < 20 or not np.isfinite(y).all():
        return []
    chance = 1 - ((np.bincount(y) / len(y)) ** 2).sum() if classify else 2 * y.var()

    def gives_away(column: pl.Series) -> bool:
        ranks = _ranks(column)
        order = np.argsort(ranks, kind="stable")
        steps = np.diff(y[order])[slice(None) if is_ordered(column) else np.diff(ranks[order]) == 0]
        if len(steps) < len(y) / 2:
            return False
        if not classify:
            return bool(np.mean(steps**2) < 0.01 * chance)
        boundaries = y.max() - y.min() if is_ordered(column) else 0
        return bool(chance * len(steps) >= 10 and np.count_nonzero(steps) - boundaries < 0.05 * chance * len(steps))

    return [column.name for column in table if gives_away(column)]


def _ranks(column: pl.Series) -> Any:
    column = column if is_ordered(column) else _as_text(column)
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _as_text(column: pl.Series) -> pl.Series:
    return column.bin.encode("hex") if column.dtype == pl.Binary else column.cast(pl.String)


def _words(name: str) -> list[str]:
    """PassengerId is passenger and id."""
    return re.findall(r"[^\W\d_]+", re.sub("([a-z])([A-Z])", r"\1 \2", name).lower()) or [""]


def _stacked(sample: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    if odd := set(sample.columns) ^ set(frame.columns):
        raise InputError(f"The files differ in columns {listed(sorted(odd))}.")
    return pl.concat([sample, frame.select(sample.columns)], how="vertical_relaxed")
