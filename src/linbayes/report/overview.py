"""A first look at a table of any size: what each column holds, and which would mislead a model."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError, listed
from linbayes.core.summary import add
from linbayes.core.typing import Array, Data
from linbayes.data.frames import PolarsFrame
from linbayes.data.roles import Distinct, Suspect, assign_roles, count_distinct, find_suspects
from linbayes.data.tables import stacked
from linbayes.report.companions import Companions
from linbayes.report.rows import as_table, map_batches, take

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 1_000_000
_LEAST_SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Overview:
    """Exact counts of rows and missing cells, and a random sample of bounded size in the table's order."""

    rows: int
    missing: Counter[str]
    sample: pl.DataFrame
    positions: Array  # of the sample's rows in the table
    suspects: dict[str, Suspect]
    distinct: dict[str, Distinct]  # of the suspects

    @classmethod
    def of(cls, X: Data, schema: Any = None) -> Overview:
        names = None if schema is None else schema.column_names
        rows, missing = 0, Counter[str]()
        random, keys, sample = np.random.default_rng(0), np.zeros(0), None
        suspects: dict[str, Suspect] = {}
        counts = None
        positions = np.zeros(0, int)
        for frame in filter(len, map_batches(lambda batch: with_nulls(as_table(batch, names)), X, schema)):
            table = PolarsFrame(frame)
            if sample is None:
                suspects = find_suspects(table, [at for at, dtype in enumerate(frame.dtypes) if not dtype.is_nested()])
            sample = frame if sample is None else stacked([sample, frame])
            counts = add(counts, count_distinct(table, suspects))
            positions = np.concatenate([positions, rows + np.arange(frame.height)])
            rows += frame.height
            missing.update({column.name: column.null_count() for column in frame})
            size = min(SAMPLE_ROWS, max(SAMPLE_CELLS // max(frame.width, 1), _LEAST_SAMPLE_ROWS))
            keys = np.concatenate([keys, random.random(frame.height)])
            if len(keys) > size:
                kept = np.sort(np.argpartition(keys, size)[:size])
                sample, keys = sample[kept], keys[kept]
                positions = positions[kept]
        if sample is None or counts is None:
            raise InputError("The table has no rows.")
        return cls(rows, missing, sample, positions, suspects, dict(zip(suspects, counts, strict=True)))

    def weights(self, companions: Companions) -> Array:
        """Of the sample's rows, and 1 where a row has none."""
        by_row = {role: take(each, self.positions) for role, each in companions.by_row.items()}
        _, values = replace(companions, **by_row).split_from(self.sample)
        return values.weights(np.zeros(len(self.sample), bool))

    def roles(self, columns: list[str]) -> dict[str, str]:
        """Those of these columns that are free text or only name rows, as a model of them would find."""
        if len(columns) == 1 and self.sample[columns[0]].dtype.is_numeric():
            return {}
        suspects = {name: self.suspects[name] for name in columns if name in self.suspects}
        return assign_roles(suspects, [self.distinct[name] for name in suspects], len(columns))


def with_nulls(frame: pl.DataFrame) -> pl.DataFrame:
    """One spelling of a missing cell."""
    if patterns := [name for name in frame.columns if re.fullmatch(r"\^.*\$", name)]:
        raise InputError(f"Polars takes the name {listed(patterns)} for a pattern. Rename the column.")
    return frame.with_columns(column.fill_nan(None) for column in frame if column.dtype.is_float())


def describe(column: pl.Series, least_rows: int = 1) -> str:
    """The values of a column in a few words, naming no level of fewer rows than `least_rows`."""
    values = column.drop_nulls()
    if values.is_empty() or values.dtype.is_nested():
        return ""
    if is_ordered(values):
        low, high = (short(end) for end in (values.min(), values.max()))
        return f"always {low}" if values.min() == values.max() else f"{low} to {high}"
    counts = _as_text(values).alias("level").value_counts()
    common = counts.filter(pl.col("count") >= least_rows).sort("count", "level", descending=[True, False])["level"][:3]
    shown = ", ".join(clipped(level, 24) for level in common)
    if not (others := len(counts) - len(common)):
        return shown
    return f"{shown} and {others:,} more" if shown else f"{others:,} rare value{'s' * (others > 1)}"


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


def giveaways(table: pl.DataFrame, target: pl.Series, classify: bool) -> list[str]:
    """The columns that all but settle the target on their own: rows alike in one are alike in the target."""
    if 0 in table.shape:
        return []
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
