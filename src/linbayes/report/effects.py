"""What each column does to a prediction, on scales that can be set side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError


@dataclass(frozen=True)
class Effect:
    """The change in the score of `of_class` (None if there is one score) when a term rises by `step`."""

    term: str
    kind: str  # number, date or level
    of_class: Any
    step: float
    estimate: float
    lower: float
    upper: float


def strongest_effects(model: Any, level: float, most: int, scaled: bool = True) -> list[Effect]:
    """Those whose intervals lie furthest from zero, per typical step in the column or else per unit."""
    if not hasattr(model, "coef_interval"):
        raise InputError(f"{type(model).__name__} has no intervals for coefficients. Use a regression.")
    scale, names = np.asarray(model.coef_scale_), model.coef_names_
    estimate, lower, upper = map(np.atleast_2d, (model.coef_, *model.coef_interval(level)))
    clearance = np.maximum(lower, -upper).clip(0) * scale
    order = np.lexsort((-abs(estimate * scale).ravel(), -clearance.ravel()))
    order = order[np.tile(scale, len(estimate))[order] > 0][:most]  # a constant column has no step
    classes = model.classes_.tolist() if len(estimate) > 1 else [None]
    steps = np.array([float(f"{step:.2g}") for step in scale]) if scaled else np.ones_like(scale)
    kinds = {name: model.schema_.kind(at) for at, name in enumerate(model.schema_.column_names)}
    return [
        Effect(
            str(names[j]),
            kinds.get(names[j], "level"),
            classes[k],
            float(steps[j]),
            *(float(values[k, j] * steps[j]) for values in (estimate, lower, upper)),
        )
        for k, j in zip(*np.unravel_index(order, estimate.shape), strict=True)
    ]


def influences(model: Any, rows: pl.DataFrame, most: int) -> dict[str, float]:
    """How far each column moves the log odds between classes from row to row: a root mean square."""
    parts = model.explain(rows).filter(pl.col("column").is_in(model.schema_.column_names))
    share = pl.col("contribution")
    if "class" in parts.columns:
        parts = parts.with_columns(share - share.mean().over("row", "column"))
    centred = share - share.mean().over([key for key in ("column", "class") if key in parts.columns])
    spread = parts.with_columns(centred).group_by("column").agg((share**2).mean().sqrt())
    return dict(
        spread.filter(share.is_finite()).sort(share, "column", descending=True).head(most).iter_rows()
    )
