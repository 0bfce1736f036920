"""Predictions beside the truth, row by row: what every score, comparison and figure is made from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import norm

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, listed, warn, warning_once
from linbayes.core.gaussian import tail
from linbayes.core.typing import Array, Data
from linbayes.data.pairing import in_step, is_streamed
from linbayes.data.schema import MISSING, UNSEEN, positions
from linbayes.data.targets import read_labels, read_quantities
from linbayes.decision.class_prior import probabilities_in_use
from linbayes.decision.losses import QuantityLoss
from linbayes.report.rows import target_of


@dataclass(frozen=True)
class ClassForecast:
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

    def scores(self) -> dict[str, float]:
        right = self.probabilities.argmax(axis=1) == self.truth
        return {"accuracy": float(right.mean()), "log_loss": float(-self.log_density.mean())}

    def baseline(self) -> ClassForecast:
        """What knowing only the classes' shares would predict."""
        shares = np.bincount(self.truth, minlength=len(self.classes)) / len(self.truth)
        return replace(self, probabilities=np.broadcast_to(shares, self.probabilities.shape))


@dataclass(frozen=True)
class QuantityForecast:
    level: float
    truth: Array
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
        return {"rmse": float(np.sqrt(np.mean(error**2))), "mae": float(np.mean(abs(error)))}

    def baseline(self) -> QuantityForecast:
        """What knowing only the mean and the spread would predict."""
        mean, sd = self.truth.mean(), np.sqrt(max(self.truth.var(), np.finfo(float).tiny))
        return replace(self, mean=np.full(len(self.truth), mean), log_density=norm.logpdf(self.truth, mean, sd))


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


def forecast(
    model: Any, X: Data, y: Data = None, *, level: float = 0.95, loss: Any = None, class_prior: Any = None
) -> Any:
    """The forecast of the rows that have a target. `level` and `loss` matter only for a quantity."""
    y = target_of(model, y)
    if is_streamed(X) and not isinstance(y, str):
        raise InputError("With files or a lazy frame, y must be the name of a column.")
    if not classifies(model):
        refuse_class_options(class_prior=class_prior)
        loss = None if loss is None else QuantityLoss.of(loss)

    def of_batch(rows: Data, truth: Data) -> Forecast:
        if classifies(model):
            return _of_classes(model, rows, truth, class_prior)
        return _of_quantity(model, rows, truth, level, loss)

    with warning_once():
        found = joined(in_step(of_batch, X, getattr(model, "schema_", None), y=y))
    warn_of_unlabelled(found.labelled)
    return found if found.labelled.all() else joined([found], found.labelled)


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


def refuse_class_options(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"A {name.replace('_', ' ')} applies to classes; this model predicts a quantity.")


def _of_classes(model: Any, X: Data, y: Data, class_prior: Any) -> ClassForecast:
    probabilities = probabilities_in_use(model, X, class_prior)
    classes = tuple(np.asarray(model.classes_).tolist())
    labels, codes = read_labels(y)
    where = positions(labels.tolist(), classes, loosely=True)
    if UNSEEN in where:
        raise InputError(
            f"The target holds {listed(labels[where[:-1] == UNSEEN])}, but the model knows only "
            f"{listed(classes)}. Correct those rows, or fit the model on them."
        )
    check_lengths(len(probabilities), codes)
    return ClassForecast(classes, where[codes], probabilities)


def _of_quantity(model: Any, X: Data, y: Data, level: float, loss: QuantityLoss | None) -> QuantityForecast:
    truth, mean = read_quantities(y), np.asarray(to_host(model.predict(X)))
    check_lengths(len(mean), truth)
    log_density = model.predict_log_density(X, np.where(np.isnan(truth), mean, truth))
    lower, upper = (model.predict_quantile(X, q) for q in (tail(level), 1 - tail(level)))
    parts = lower, upper, log_density, mean if loss is None else loss.best_action(model, X)
    return QuantityForecast(level, truth, mean, *(np.asarray(to_host(part)) for part in parts))


def check_lengths(rows: int, truth: Array) -> None:
    if rows != len(truth):
        raise InputError(f"X has {rows:,} rows and y has {len(truth):,}.")
