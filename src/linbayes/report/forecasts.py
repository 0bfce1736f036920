"""Predictions beside the truth, row by row: what every score, comparison and figure is made from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy
from scipy.stats import norm, poisson

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, listed, warn, warning_once
from linbayes.core.gaussian import tail
from linbayes.core.typing import Array, Data
from linbayes.data.pairing import is_streamed
from linbayes.data.schema import MISSING, UNSEEN, positions
from linbayes.data.targets import read_labels, read_quantities
from linbayes.decision.class_prior import probabilities_in_use
from linbayes.decision.losses import QuantityLoss
from linbayes.report.companions import NO_COMPANIONS, Companions, at_offset
from linbayes.report.rows import target_of
from linbayes.report.weights import Weights


@dataclass(frozen=True, kw_only=True)
class _Weighted:
    weight: Array  # as given
    is_relative: bool
    labelled_rows: int = 0  # of the table, whatever their weights

    @cached_property
    def weights(self) -> Weights:
        return Weights.of(self.weight, self.is_relative)


@dataclass(frozen=True, kw_only=True)
class ClassForecast(_Weighted):
    classes: tuple[Any, ...]
    truth: Array  # positions in `classes`
    probabilities: Array

    @property
    def labelled(self) -> Array:
        return self.truth != MISSING

    @property
    def log_density(self) -> Array:
        """Clipped as scikit-learn's log loss is, so that one impossible row does not decide everything."""
        given = self.probabilities[np.arange(len(self.truth)), self.truth]
        return np.log(np.maximum(given, np.finfo(float).eps))

    @property
    def shares(self) -> Array:
        """Of each class in these rows."""
        return self.weights.tally(self.truth, len(self.classes)) / self.weights.total

    def scores(self) -> dict[str, float]:
        right = self.probabilities.argmax(axis=1) == self.truth
        return {"accuracy": self.weights.mean(right), "log_loss": -self.weights.mean(self.log_density)}

    def baseline(self) -> ClassForecast:
        """What knowing only the classes' shares would predict."""
        return replace(self, probabilities=np.broadcast_to(self.shares, self.probabilities.shape))


@dataclass(frozen=True, kw_only=True)
class QuantityForecast(_Weighted):
    level: float
    is_count: bool
    truth: Array
    offset: Array | None
    mean: Array
    lower: Array
    upper: Array
    log_density: Array
    action: Array

    @property
    def labelled(self) -> Array:
        return ~np.isnan(self.truth)

    def scores(self) -> dict[str, float]:
        error = self.truth - self.mean
        return {"rmse": self.weights.mean(error**2) ** 0.5, "mae": self.weights.mean(abs(error))}

    def baseline(self) -> QuantityForecast:
        """What knowing no column would predict: a normal quantity, or a Poisson count at one rate for all rows."""
        average = self.weights.mean(self.truth)
        mean = np.full(len(self.truth), average)
        if not self.is_count:
            variance = max(self.weights.mean((self.truth - average) ** 2), np.finfo(float).tiny)
            return replace(self, mean=mean, log_density=norm.logpdf(self.truth, average, np.sqrt(variance)))
        if self.offset is not None:
            exposure = np.exp(self.offset - self.offset.max())
            mean *= exposure / self.weights.mean(exposure)
        return replace(self, mean=mean, log_density=xlogy(self.truth, mean) - mean - gammaln(self.truth + 1))

    def baseline_action(self, cost: QuantityLoss) -> Array:
        """The best that can be done without a column."""
        if cost.squared:
            return self.baseline().mean
        if self.is_count and self.offset is not None:
            return poisson.ppf(cost.quantile, self.baseline().mean)
        return np.full(len(self.truth), self.weights.quantile(self.truth, cost.quantile))


Forecast = ClassForecast | QuantityForecast


def classifies(model: Any) -> bool:
    if hasattr(model, "predict_proba"):
        return True
    if hasattr(model, "predict_log_density"):
        return False
    raise InputError(
        f"{type(model).__name__} gives no predictive distribution. "
        "Use a linbayes regression, or any classifier with predict_proba."
    )


def predicts_counts(model: Any) -> bool:
    """Whether its `predict_log_density` is the log of a probability."""
    return getattr(model, "predicts_counts", False)


def forecast(
    model: Any,
    X: Data,
    y: Data = None,
    companions: Companions = NO_COMPANIONS,
    *,
    level: float = 0.95,
    loss: Any = None,
    class_prior: Any = None,
) -> Any:
    """The forecast of the rows that have a target and some weight. `level` and `loss` matter only for a quantity."""
    y = target_of(model, y)
    if is_streamed(X) and not isinstance(y, str):
        raise InputError("With files or a lazy frame, y must be the name of a column.")
    if not classifies(model):
        refuse_class_options(class_prior=class_prior)
        loss = None if loss is None else QuantityLoss.of(loss)

    def of_batch(rows: Data, truth: Data, values: Companions) -> Forecast:
        if classifies(model):
            return _of_classes(model, rows, truth, values, class_prior)
        return _of_quantity(model, rows, truth, values, level, loss)

    with warning_once():
        found = joined(companions.over_batches(of_batch, X, getattr(model, "schema_", None), y))
    warn_of_unlabelled(found.labelled)
    scored = scored_rows(found.labelled, found.weight)
    found = replace(found, labelled_rows=int(found.labelled.sum()))
    return found if scored.all() else joined([found], scored)


def joined(parts: list[Any], rows: Any = slice(None)) -> Any:
    """`rows` of the forecasts, taken one after another."""
    if not parts:
        raise InputError("There are no rows to score.")
    names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    return replace(parts[0], **{name: np.concatenate([vars(p)[name] for p in parts])[rows] for name in names})


def warn_of_unlabelled(labelled: Array) -> None:
    if not labelled.any():
        raise InputError("No row has a target, so there is nothing to score.")
    if missing := np.count_nonzero(~labelled):
        warn(f"Rows with no target are not scored: {missing:,} of {len(labelled):,}.")


def scored_rows(labelled: Array, weight: Array) -> Array:
    scored = labelled & (weight > 0)
    if labelled.any() and not scored.any():
        raise InputError("Every row that has a target has a weight of zero, so there is nothing to score.")
    return scored


def refuse_class_options(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"A {name.replace('_', ' ')} applies to classes; this model predicts a quantity.")


def _of_classes(model: Any, X: Data, y: Data, companions: Companions, class_prior: Any) -> ClassForecast:
    labels, codes = read_labels(y)
    codes = np.asarray(to_host(codes))
    probabilities = probabilities_in_use(at_offset(model, companions.offsets(codes != MISSING)), X, class_prior)
    check_lengths(len(probabilities), codes)
    weight = companions.weights(codes != MISSING)
    classes = tuple(np.asarray(model.classes_).tolist())
    truth = positions(labels.tolist(), classes, loosely=True)[codes]
    if len(unknown := np.unique(codes[(truth == UNSEEN) & (weight > 0)])):
        raise InputError(
            f"The target holds {listed(labels[unknown])}, but the model knows only "
            f"{listed(classes)}. Correct those rows, or fit the model on them."
        )
    return ClassForecast(
        classes=classes, truth=truth, probabilities=probabilities, weight=weight, is_relative=companions.is_relative
    )


def _of_quantity(
    model: Any, X: Data, y: Data, companions: Companions, level: float, loss: QuantityLoss | None
) -> QuantityForecast:
    truth = read_quantities(y)
    labelled = ~np.isnan(truth)
    weight = companions.weights(labelled)
    offset = companions.offsets(labelled & (weight > 0))
    model = at_offset(model, offset)
    mean = np.asarray(to_host(model.predict(X)))
    check_lengths(len(mean), truth)
    predictions = {
        "log_density": model.predict_log_density(X, np.where(labelled, truth, mean)),
        "lower": model.predict_quantile(X, tail(level)),
        "upper": model.predict_quantile(X, 1 - tail(level)),
        "action": mean if loss is None else loss.best_action(model, X),
    }
    on_host: dict[str, Any] = {name: np.asarray(to_host(values)) for name, values in predictions.items()}
    return QuantityForecast(
        level=level,
        is_count=predicts_counts(model),
        truth=truth,
        offset=offset,
        mean=mean,
        weight=weight,
        is_relative=companions.is_relative,
        **on_host,
    )


def check_lengths(rows: int, truth: Array) -> None:
    if rows != len(truth):
        raise InputError(f"X has {rows:,} rows and y has {len(truth):,}.")
