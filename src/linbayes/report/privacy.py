"""What a report may not name: levels and words of so few rows that they could point to a person.

A model keeps only its levels' weights, and one heavy row can weigh as much as many. So after a weighted fit,
a level is named only if the report's own table shows it in enough rows too. A regression does not count
words, so the same goes for them after any fit.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from linbayes.data.reading import find_columns
from linbayes.data.words import Documents
from linbayes.report.companions import was_weighted
from linbayes.report.formula_terms import encoder_of

LEAST_ROWS = 10


def hidden_terms(model: Any, rows: pl.DataFrame | None) -> set[str]:
    """Of a regression's `coef_names_` and `references_`. `rows` are some of the table's, if they are at hand."""
    design = model.state_.design
    hidden = model.rare_terms(LEAST_ROWS)
    if (encoder := encoder_of(model)) is not None:
        for column in encoder.plan.formula.texts:
            hidden -= {f"text({column.name})={word}" for word in _common_words(rows, column.name)}
    if was_weighted(model):
        for term in design.categories:
            columns = term.role.factors or (design.schema.name(term.column),)
            slope = f":{term.role.slope}" * bool(term.role.slope)
            names = term.names(design.schema)[: len(design.schema.levels[term.column])]
            hidden |= set(names) - {cell + slope for cell in _common_cells(rows, columns)}
    return hidden


def public_facts(model: Any, hidden: Collection[str]) -> dict[str, str]:
    """Those of a summary that name no hidden level."""
    facts = {name: fact for name, fact in model.summary().facts.items() if name != "Reference levels"}
    if (encoder := encoder_of(model)) is None:
        return facts
    facts.pop("Constant, so not estimated", None)  # which may list cells, and the smooths of levels
    for curve in encoder.curves:
        if curve.smooth.by is not None and curve.level is not None:
            by = curve.smooth.by.label
            if f"{by}={encoder.bases.levels[by][curve.level]}" in hidden:
                facts.pop(f"Smooth {curve.name}", None)
    return facts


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


def _common_cells(rows: pl.DataFrame | None, columns: Sequence[str]) -> set[str]:
    """As they stand in coefficients' names."""
    if rows is None:
        return set()
    counts = Counter(rows[:, find_columns(columns, rows.columns)].drop_nulls().iter_rows())
    return {
        ":".join(f"{column}={level}" for column, level in zip(columns, spelt, strict=True))
        for cell, count in counts.items()
        if count >= LEAST_ROWS
        for spelt in (cell, [int(each) if isinstance(each, float) and each.is_integer() else each for each in cell])
    }


def _common_words(rows: pl.DataFrame | None, column: str) -> set[str]:
    if rows is None:
        return set()
    documents = Documents.of(_cells(rows, column).cast(pl.String))
    return set(documents.words[(documents.counts > 0).sum(axis=0) >= LEAST_ROWS])


def _is_common_word(rows: pl.DataFrame | None, column: str, word: str) -> bool:
    if rows is None:
        return False
    return _cells(rows, column).cast(pl.String).str.contains(rf"(?i)\b{pl.escape_regex(word)}\b").sum() >= LEAST_ROWS


def _cells(rows: pl.DataFrame, column: str) -> pl.Series:
    [at] = find_columns([column], rows.columns)
    return rows[:, at].drop_nulls().alias("cell")
