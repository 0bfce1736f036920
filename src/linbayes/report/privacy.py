"""What a report may not name: levels and words of so few rows that they could point to a person.

A model keeps only its levels' weights, and one heavy row can weigh as much as many. So after a weighted fit,
a level is named only if the report's own table shows it in enough rows too.
"""

from typing import Any

import polars as pl

from linbayes.data.reading import find_columns
from linbayes.report.companions import was_weighted

LEAST_ROWS = 10


def hidden_terms(model: Any, rows: pl.DataFrame | None) -> set[str]:
    """Of a regression's `coef_names_` and `references_`. `rows` are some of the table's, if they are at hand."""
    rare = model.rare_terms(LEAST_ROWS)
    if not was_weighted(model):
        return rare
    schema = model.schema_
    categories = {schema.name(at) for at in schema.levels}
    of_levels = {
        name for name, column in zip(model.coef_names_, model.coef_columns_, strict=True) if column in categories
    }
    of_levels |= set(model.references_.values())
    common = {f"{column}={level}" for column in categories for level in _common_levels(rows, column)}
    return rare | (of_levels - common - {f"{column} (missing)" for column in categories})


def hidden_parameters(model: Any, rows: pl.DataFrame | None) -> set[tuple[str, str]]:
    """Of the columns and parameters in a generative model's summary."""
    hidden = model.rare_terms(LEAST_ROWS)
    if not was_weighted(model):
        return hidden
    table = model.summary().columns
    levels = {
        column: _common_levels(rows, column) for column, kind in model.feature_kinds_.items() if kind == "categorical"
    }
    for column, kind, parameter in zip(table["column"], table["kind"], table["parameter"], strict=True):
        if kind in ("categorical", "text") and parameter.startswith("P("):
            name = parameter[2:-1]
            if not (name in levels[column] if kind == "categorical" else _is_common_word(rows, column, name)):
                hidden.add((column, parameter))
    return hidden


def _common_levels(rows: pl.DataFrame | None, column: str) -> set[str]:
    if rows is None:
        return set()
    counts = _cells(rows, column).value_counts().filter(pl.col("count") >= LEAST_ROWS)
    return set(map(str, counts["cell"]))


def _is_common_word(rows: pl.DataFrame | None, column: str, word: str) -> bool:
    if rows is None:
        return False
    return _cells(rows, column).cast(pl.String).str.contains(rf"(?i)\b{pl.escape_regex(word)}\b").sum() >= LEAST_ROWS


def _cells(rows: pl.DataFrame, column: str) -> pl.Series:
    [at] = find_columns([column], rows.columns)
    return rows[:, at].drop_nulls().alias("cell")
