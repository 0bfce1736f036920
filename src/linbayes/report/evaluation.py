"""`lb.evaluate`: how good a model's predictions and decisions are on rows whose truth is known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data
from linbayes.decision.losses import LossTable, QuantityLoss
from linbayes.decision.risk import Cap, Capacity, choose, risks
from linbayes.report.companions import Companions
from linbayes.report.forecasts import ClassForecast, Forecast, QuantityForecast, forecast, refuse_class_options
from linbayes.report.weights import Weights, rows_text

SCORE_NAMES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "brier": "Brier score",
    "auc": "AUC",
    "calibration_error": "calibration error",
    "rmse": "root mean square error",
    "mae": "mean absolute error",
    "r2": "R²",
    "log_density": "log density",
    "coverage": "interval coverage",
    "interval_width": "interval width",
    "realised_loss": "realised loss",
    "expected_loss": "expected loss",
}
_BINS = 10


def evaluate(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    loss: Any = None,
    capacity: Capacity = None,
    class_prior: Any = None,
    level: float = 0.95,
    sample_weight: Data = None,
    relative_weight: Data = None,
    offset: Data = None,
) -> Evaluation:
    """Score a fitted linbayes estimator, or any classifier with `predict_proba`.

    `y` defaults to the column that the model was fitted to. `loss`, `capacity` and `class_prior` are those of
    `decide`, and `level` is that of a regression's intervals.

    `sample_weight` counts rows, `relative_weight` is for weights whose scale does not matter, and `offset` is the
    log of each row's exposure. Each is values or a column's name, and defaults to the column that the fit had.
    """
    companions = Companions(sample_weight, relative_weight, offset).completed(model, X)
    found = forecast(model, X, y, companions, level=level, loss=loss, class_prior=class_prior)
    return Evaluation.of(found, companions, loss, capacity)


class Evaluation(dict[str, Any]):
    """A dictionary of plain numbers and lists that prints as tables. Scores are means over the rows.

    `"baseline"` holds the scores of a model that sees no columns.
    """

    facts: Mapping[str, str] = {}  # the weights and the offset, in words

    @classmethod
    def of(cls, found: Forecast, companions: Companions, loss: Any = None, capacity: Capacity = None) -> Evaluation:
        scores = cls(rows=found.weights.total)
        scores.facts = companions.facts
        if found.is_relative:
            scores["effective_rows"] = found.weights.effective_rows(np.zeros(len(found.truth), int)).item()
            scores.facts |= {"effective rows": rows_text(scores["effective_rows"])}
        if isinstance(found, ClassForecast):
            Cap.check_loss(capacity, loss)
            scores.update(_for_classes(found, loss, capacity))
        else:
            refuse_class_options(capacity=capacity)
            scores.update(_for_quantity(found, loss))
        return scores

    def by_prediction(self) -> dict[Any, Any]:
        """For each predicted class, the rows of each true class."""
        return dict(zip(self["classes"], zip(*self["confusion"], strict=True), strict=True))

    def tables(self) -> list[SummaryTable]:
        level = {"interval level": f"{self['level']:g}"} if "level" in self else {}
        tables = [score_table(self, f"Scores on {rows_text(self['rows'])} rows", {**self.facts, **level})]
        if "classes" in self:
            tables.append(self._by_class("Confusion", "predicted", self.by_prediction()))
            tables.append(SummaryTable(f"Calibration for {event_name(self['classes'])}", {}, self["calibration"]))
        if "decisions" in self:
            tables.append(self._by_class("Decisions", "decided", self["decisions"]))
        return tables

    def _by_class(self, title: str, verb: str, counts: dict[Any, Any]) -> SummaryTable:
        columns = {f"{verb} {name}": cells for name, cells in counts.items()}
        return SummaryTable(title, {}, {"truth": list(map(str, self["classes"]))} | columns)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())


def score_table(scores: dict[str, Any], title: str, facts: dict[str, str]) -> SummaryTable:
    keys = [key for key in SCORE_NAMES if key in scores]
    columns = {
        "score": [SCORE_NAMES[key] for key in keys],
        "model": [scores[key] for key in keys],
        "baseline": [scores["baseline"].get(key) for key in keys],
    }
    return SummaryTable(title, facts, columns)


def event_name(classes: Any) -> str:
    """What calibration is measured on."""
    return str(classes[1]) if len(classes) == 2 else "the most probable class"


def calibration_bins(found: ClassForecast) -> dict[str, list[Any]]:
    """The mean probability, the observed share and the rows in each of ten bins that has any.

    Under relative weights, also the effective rows, which say how sure each observed share is.
    """
    p = found.probabilities
    event = np.ones(len(p), int) if len(found.classes) == 2 else p.argmax(axis=1)
    stated = p[np.arange(len(p)), event]
    top = stated.max() if 0 < stated.max() < 0.5 else 1  # or a rare event would fill a single bin
    bins = np.searchsorted(np.linspace(0, top, _BINS + 1)[1:-1], stated)
    weights = found.weights
    rows = weights.tally(bins)
    predicted = np.bincount(bins, weights.values * stated)
    observed = np.bincount(bins, weights.values * (found.truth == event))
    filled = rows > 0
    return {
        "predicted": (predicted[filled] / rows[filled]).tolist(),
        "observed": (observed[filled] / rows[filled]).tolist(),
        "rows": rows[filled].tolist(),
    } | ({"effective_rows": weights.effective_rows(bins).tolist()} if found.is_relative else {})


def _for_classes(found: ClassForecast, loss: Any, capacity: Capacity) -> dict[str, Any]:
    bins = calibration_bins(found)
    count = len(found.classes)
    gaps = abs(np.subtract(bins["predicted"], bins["observed"]))
    result: dict[str, Any] = _class_scores(found) | {
        "calibration_error": float(np.average(gaps, weights=bins["rows"])),
        "baseline": _class_scores(found.baseline()),
        "classes": list(found.classes),
        "confusion": _crosstab(found.weights, found.truth, found.probabilities.argmax(axis=1), count, count).tolist(),
        "calibration": bins,
    }
    if loss is None:
        return result
    table = LossTable.of(loss, list(found.classes))
    cap = Cap.of(capacity, table)
    risk = risks(found.probabilities, table)
    rows, chosen, weights = _decisions(risk, cap, found.weights)
    truth = found.truth[rows]
    always = table.matrix @ found.shares
    allowed = always if cap is None or cap.share == 1 else np.delete(always, cap.action)
    result["baseline"]["realised_loss"] = float(allowed.min())
    counts = _crosstab(weights, chosen, truth, len(table.actions), count).tolist()
    return result | {
        "realised_loss": weights.mean(table.matrix[chosen, truth]),
        "expected_loss": weights.mean(risk[rows, chosen]),
        "decisions": dict(zip(table.actions.tolist(), counts, strict=True)),
    }


def _decisions(risk: Array, cap: Cap | None, weights: Weights) -> tuple[Array, Array, Weights]:
    """Rows, their actions and their weights. A row that a cap cuts through comes twice, once on each side."""
    rows = np.arange(len(risk))
    if cap is None:
        return rows, choose(risk, None), weights
    granted = weights.within_cap(cap, cap.gains(risk))
    parts = np.concatenate([granted, weights.values - granted])
    kept = np.flatnonzero(parts)
    is_granted = kept < len(risk)
    rows = kept % len(risk)
    return rows, cap.choose(risk[rows], is_granted), replace(weights, values=parts[kept])


def _class_scores(found: ClassForecast) -> dict[str, Any]:
    from sklearn.metrics import brier_score_loss, roc_auc_score

    truth = found.truth
    p = found.probabilities.clip(0, 1)
    weight = found.weights.values
    count = len(found.classes)
    present = np.unique(truth)
    ranked = [1] if count == 2 else present
    areas = (roc_auc_score(truth == k, p[:, k], sample_weight=weight) for k in ranked)
    return found.scores() | {
        "brier": float(brier_score_loss(truth, p, sample_weight=weight, labels=np.arange(count))) if count > 1 else 0.0,
        "auc": float(np.mean(list(areas))) if len(present) > 1 else None,
    }


def _for_quantity(found: QuantityForecast, loss: Any) -> dict[str, Any]:
    from sklearn.metrics import r2_score

    truth = found.truth
    weights = found.weights
    result: dict[str, Any] = {
        **found.scores(),
        "r2": float(r2_score(truth, found.mean, sample_weight=weights.values)) if len(truth) > 1 else None,
        "log_density": weights.mean(found.log_density),
        "level": found.level,
        "coverage": weights.mean((found.lower <= truth) & (truth <= found.upper)),
        "interval_width": weights.mean(found.upper - found.lower),
        "baseline": found.baseline().scores(),
    }
    if loss is not None:
        cost = QuantityLoss.of(loss)
        result["realised_loss"] = weights.mean(cost(truth, found.action))
        result["baseline"]["realised_loss"] = weights.mean(cost(truth, found.baseline_action(cost)))
    return result


def _crosstab(weights: Weights, first: Array, second: Array, height: int, width: int) -> Array:
    return weights.tally(first * width + second, height * width).reshape(height, width)
