"""What each column does to a prediction, on scales that can be set side by side."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError
from linbayes.core.typing import Data
from linbayes.report.formula_terms import conditions

_PART = pl.col("contribution")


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
    against: str = ""  # for a level: its reference level, or what stands for it
    condition: str = ""  # for a part of an interaction


def strongest_effects(
    model: Any, level: float, most: int, scaled: bool = True, hidden: Collection[str] = ()
) -> list[Effect]:
    """Those whose intervals lie furthest from zero, per typical step in the column or else per unit.

    A category's levels, where it is a group, and a text's words come after all the others.
    """
    if not hasattr(model, "coef_interval"):
        raise InputError(f"{type(model).__name__} has no intervals for coefficients. Use a regression.")
    scale, names = np.asarray(model.coef_scale_), model.coef_names_
    estimate, lower, upper = map(np.atleast_2d, (model.coef_, *model.coef_interval(level)))
    clearance = np.maximum(lower, -upper).clip(0) * scale
    columns = model.coef_columns_
    design = model.state_.design
    texts = [design.schema.name(term.column) for term in design.words]
    is_of_group = np.tile(np.isin(columns, [*model.groups_, *texts]), len(estimate))
    held = conditions(model)
    order = np.lexsort((-abs(estimate * scale).ravel(), -clearance.ravel(), is_of_group))
    is_shown = (scale > 0) & np.array([name not in hidden for name in names], bool)  # a constant column has no step
    is_shown &= np.array([condition is not None for condition in held], bool)
    order = order[np.tile(is_shown, len(estimate))[order]][:most]
    classes = model.classes_.tolist() if len(estimate) > 1 else [None]
    steps = np.array([float(f"{step:.2g}") for step in scale]) if scaled else np.ones_like(scale)
    kinds = {design.schema.name(at): "number" for at in design.schema.number_at}
    kinds |= {model.schema_.name(at): kind for at, kind in model.schema_.kinds.items() if kind == "date"}
    against = _baselines(model, hidden)
    changes = np.stack([estimate, lower, upper], axis=-1) * steps[:, None]
    effects = []
    for k, j in zip(*np.unravel_index(order, estimate.shape), strict=True):
        mean, low, high = changes[k, j].tolist()
        kind = kinds.get(names[j], "level")
        baseline = against.get(columns[j], "")
        effects.append(Effect(names[j], kind, classes[k], float(steps[j]), mean, low, high, baseline, held[j] or ""))
    return effects


def _baselines(model: Any, hidden: Collection[str]) -> dict[str, str]:
    """What each category's levels are measured from."""
    found = dict.fromkeys(model.groups_, "the average")
    for column, name in model.references_.items():
        found[column] = "the reference level" if name in hidden else name.removeprefix(f"{column}=")
    return found


def influences(model: Any, rows: Data, most: int) -> dict[str, float]:
    """How far each column moves the log odds between classes from row to row: a root mean square."""
    parts = _contributions(model, rows)
    centred = _PART - _PART.mean().over([key for key in ("column", "class") if key in parts.columns])
    spread = parts.with_columns(centred).group_by("column").agg((_PART**2).mean().sqrt())
    return dict(spread.filter(_PART.is_finite()).sort(_PART, "column", descending=True).head(most).iter_rows())


def main_reasons(model: Any, X: Data, predicted: pl.Series, count: int) -> pl.DataFrame:
    """For each row, the columns or terms that move its prediction most, and how far for or against it."""
    parts = _contributions(model, X)
    if "class" in parts.columns:
        parts = parts.filter(parts["class"] == predicted.gather(parts["row"]))
    elif hasattr(model, "classes_"):
        is_second = predicted.gather(parts["row"]) == model.classes_.tolist()[1]
        parts = parts.with_columns(_PART * (2 * is_second.cast(pl.Int8) - 1))
    ranked = parts.with_columns(rank=_PART.abs().rank("ordinal", descending=True).over("row"))
    reasons = pl.DataFrame({"row": np.arange(len(predicted))}).cast(parts["row"].dtype)
    for rank in range(1, min(count, len(_term_names(model))) + 1):
        names = {"column": f"reason_{rank}", "contribution": f"effect_{rank}"}
        found = ranked.filter(rank=rank).select("row", *names).rename(names)
        reasons = reasons.join(found, on="row", how="left", maintain_order="left")
    return reasons.drop("row")


def _term_names(model: Any) -> list[str]:
    return getattr(model, "terms_", model.schema_.column_names)


def _contributions(model: Any, X: Data) -> pl.DataFrame:
    """`explain` without the baseline, and with each class against the average class."""
    parts = model.explain(X).filter(pl.col("column").is_in(_term_names(model)))
    return parts.with_columns(_PART - _PART.mean().over("row", "column")) if "class" in parts.columns else parts
