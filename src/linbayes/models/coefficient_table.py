"""The table of a regression's `summary()`."""

from typing import Any

import numpy as np

from linbayes.core.typing import Array
from linbayes.inference.fit import RegressionFit

_MOST_LEVELS = 20  # of a category that is printed in full
_EXTREMES = 3  # levels printed at each end of a larger one


def coefficient_table(fit: RegressionFit, level: float, ratio: str | None) -> tuple[dict[str, Any], list[int]]:
    """Its columns, and the rows to print. `ratio` is what e to the power of a coefficient is called."""
    coefficients = fit.coefficients
    design = fit.design
    predictors = len(fit.family.basis)
    is_listed = np.ones(design.size, bool)
    is_listed[design.constant] = design.intercept.is_fitted
    for component in design.components[: len(design.components) - len(design.plain_groups)]:  # each has a line instead
        is_listed[np.r_[*component.parts]] = False
    for column in design.layout.lines if design.layout else ():
        is_listed[design.column_of == column] = False
    listed = is_listed[fit.contrasts.order]
    features = fit.contrasts.order[listed]
    names = [design.names[feature] for feature in features]
    mean, sd, lower, upper = (
        a[:, listed].ravel() for a in (coefficients.mean, coefficients.sd, *coefficients.interval(level))
    )
    is_unknown = np.tile(np.isin(features, constant_features(fit)), predictors)
    sd, lower, upper = np.where(is_unknown, np.nan, [sd, lower, upper])
    table: dict[str, Any] = {"term": names * predictors, "mean": mean, "sd": sd}
    if predictors > 1 and fit.schema.classes is not None:
        table = {"class": [str(label) for label in fit.schema.classes for _ in names]} | table
    table |= {f"{50 * (1 - level):g}%": lower, f"{50 * (1 + level):g}%": upper}
    if ratio:
        has_ratio = np.isin(features, design.fixed) & (features != design.constant) & ~is_unknown[: len(features)]
        with np.errstate(over="ignore"):
            ratios = np.where(np.tile(has_ratio, predictors), np.exp([mean, lower, upper]), np.nan)
        table |= dict(zip((ratio, "from", "to"), ratios, strict=True))
    return table, _to_print(design.column_of[features], mean.reshape(predictors, -1), list(design.levels_of))


def constant_features(fit: RegressionFit) -> Array:
    """Those that a named prior holds at zero, since their columns have not varied."""
    is_named = fit.prior.name not in ("flat", "normal")
    fixed = np.setdiff1d(fit.design.fixed, fit.contrasts.unlisted)
    return fixed[(fit.design.steps(fit.survey)[fixed] == 0) & is_named]


def _to_print(columns: Array, mean: Array, categories: list[int]) -> list[int]:
    """Of a long category, only the lowest and highest levels, and those after all the other rows."""
    rows = np.arange(mean.size).reshape(mean.shape)
    counts = np.bincount(columns, minlength=max(categories, default=0) + 1)
    long = [column for column in categories if counts[column] > _MOST_LEVELS]
    printed = [rows[:, ~np.isin(columns, long)]]
    for column in long:
        ranked = np.take_along_axis(rows[:, columns == column], mean[:, columns == column].argsort(axis=1), axis=1)
        printed.append(np.delete(ranked, np.s_[_EXTREMES:-_EXTREMES], axis=1))
    return np.concatenate([each.ravel() for each in printed]).tolist()
