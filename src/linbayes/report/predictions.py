"""`lb.write_predictions`: a row of predictions for each row of a table or a scan, batch by batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, warning_once
from linbayes.core.files import refuse_overwriting
from linbayes.core.typing import Array, Data, FilePath
from linbayes.data.frames import is_dask
from linbayes.data.pairing import is_streamed
from linbayes.data.reading import find_columns
from linbayes.data.scan import Scan
from linbayes.data.tables import ORIGINAL
from linbayes.data.writing import write_batches
from linbayes.decision.class_prior import probabilities_in_use
from linbayes.decision.losses import LossTable, QuantityLoss
from linbayes.decision.risk import Cap, Capacity, choose, risks
from linbayes.report.companions import Companions, at_offset
from linbayes.report.effects import main_reasons
from linbayes.report.forecasts import refuse_class_options
from linbayes.report.rows import as_table, map_batches, row_count
from linbayes.report.weights import Weights

Columns = dict[str, Any]


def write_predictions(
    model: Any,
    X: Data,
    path: FilePath | None = None,
    *,
    loss: Any = None,
    capacity: Capacity = None,
    class_prior: Any = None,
    level: float | None = None,
    novelty: bool = False,
    reasons: int = 0,
    keep: Sequence[str] = (),
    write: Callable[[Iterator[pl.DataFrame], Any], None] = write_batches,
    sample_weight: Data = None,
    relative_weight: Data = None,
    offset: Data = None,
) -> int:
    """Write one row for each row of X, in order, and return how many. A scan streams in bounded memory.

    The suffix of `path` chooses CSV, TSV, Parquet or JSON Lines; without a path, CSV goes to standard output.
    A classifier gives `prediction` and `p_<class>`, and `level` adds `lower_<class>` and `upper_<class>`.
    A regression gives `prediction`, `sd`, `lower` and `upper`. `loss` adds `decision`, and `capacity` holds
    over all the rows. `reasons` adds that many of each row's largest contributions, from `explain`.
    `keep` names columns of X to copy, and `write` replaces the writer of the batches.

    The weights and the offset are those of `evaluate`. Weights matter only to `capacity`, a share of their total.
    """
    keep = [keep] if isinstance(keep, str) else list(keep)
    if path is not None and isinstance(X, Scan):
        refuse_overwriting(path, X.paths)
    if isinstance(X, Scan) and getattr(getattr(model, "schema_", None), "names", None):
        X = replace(X, options=X.options | {"originals": keep})
    if novelty and not hasattr(model, "novelty"):
        raise InputError("Novelty needs a model of the rows themselves: naive Bayes or a discriminant.")
    if is_dask(X) and hasattr(X, "columns"):  # or each column of the output could get its own order of a shuffle
        X = X.persist()
    companions = Companions(sample_weight, relative_weight, offset).with_offset_of([model], X)
    rows = 0

    def frame_of(batch: Data) -> pl.DataFrame:
        nonlocal rows
        columns = predict(batch, rows) | ({"novelty": model.novelty(batch)} if novelty else {})
        frame = pl.DataFrame([_series(name, values) for name, values in columns.items()])
        if reasons > 0:
            frame = frame.hstack(main_reasons(model, batch, frame["prediction"], reasons))
        rows += frame.height
        return _kept(batch, keep, frame.columns).hstack(frame) if keep else frame

    with warning_once():
        if hasattr(model, "predict_proba"):
            predict = _ClassColumns(model, X, companions, loss, capacity, class_prior, level).of_batch
        else:
            refuse_class_options(capacity=capacity, class_prior=class_prior)
            cost = None if loss is None else QuantityLoss.of(loss)
            predict = partial(_quantity_columns, model, companions.offset, cost, level)
        write(map_batches(frame_of, X, getattr(model, "schema_", None)), path)
    return rows


class _ClassColumns:
    def __init__(
        self,
        model: Any,
        X: Data,
        companions: Companions,
        loss: Any,
        capacity: Capacity,
        class_prior: Any,
        level: float | None,
    ):
        Cap.check_loss(capacity, loss)
        if level is not None and not hasattr(model, "predict_interval"):
            raise InputError("Only logistic regression gives intervals for probabilities. Leave out the level.")
        if level is not None and class_prior is not None:
            raise InputError("Intervals hold under the training class prior only. Leave out the level.")
        self.model, self.level = model, level
        self.probabilities = lambda batch: probabilities_in_use(model, batch, class_prior)
        self.table = table = None if loss is None else LossTable.of(loss, model.classes_.tolist())
        self.cap = cap = None if table is None else Cap.of(capacity, table)
        self.winners: Array | None = None  # the rows that get the capped action, if one batch cannot tell
        if table is not None and cap is not None:
            companions = companions.with_weights_of([model], X)
            if is_streamed(X) or companions.weighting.values is not None:
                self.winners = self._winners(X, companions, table, cap)

    def _winners(self, X: Data, companions: Companions, table: LossTable, cap: Cap) -> Array:
        """A row has one decision, so it wins only if all its weight fits under the cap."""

        def of_batch(rows: Data, _: None, values: Companions) -> Array:
            gains = cap.gains(risks(self.probabilities(rows), table))
            return np.array([gains, values.weights(np.ones(len(gains), bool))])

        batches = companions.over_batches(of_batch, X, getattr(self.model, "schema_", None))
        gains, weight = np.hstack([np.zeros((2, 0)), *batches])
        weights = Weights.of(weight, companions.is_relative)
        return (gains >= 0) & np.isclose(weights.within_cap(cap, gains), weights.values, rtol=1e-10, atol=0)

    def of_batch(self, X: Data, start: int) -> Columns:
        p, classes = self.probabilities(X), self.model.classes_
        columns = {"prediction": classes[p.argmax(axis=1)]}
        if self.table is not None:
            risk = risks(p, self.table)
            chosen = self._choose(risk, start)
            columns |= {"decision": self.table.actions[chosen], "expected_loss": risk[np.arange(len(p)), chosen]}
        bounds = () if self.level is None else self.model.predict_interval(X, self.level)
        for prefix, values in zip(("p", "lower", "upper"), (p, *bounds), strict=False):
            columns |= {f"{prefix}_{name}": values[:, at] for at, name in enumerate(classes.tolist())}
        return columns

    def _choose(self, risk: Array, start: int) -> Array:
        if self.cap is None or self.winners is None:
            return choose(risk, self.cap)
        if start + len(risk) > len(self.winners):
            raise InputError("The data changed while it was being read. Run again once it is complete.")
        return self.cap.choose(risk, self.winners[start : start + len(risk)])


def _quantity_columns(
    model: Any, offset: Data, loss: QuantityLoss | None, level: float | None, X: Data, start: int
) -> Columns:
    model = at_offset(model, np.full(row_count(X), offset) if isinstance(offset, Real) else offset)
    lower, upper = model.predict_interval(X, 0.95 if level is None else level)
    decision = {} if loss is None else {"decision": loss.best_action(model, X)}
    if not hasattr(model, "noise_sd_"):
        return {"prediction": model.predict(X), **decision, "lower": lower, "upper": upper}
    mean, sd = model.predict(X, return_std=True)
    return {"prediction": mean, **decision, "sd": sd, "lower": lower, "upper": upper}


def _series(name: str, values: Array) -> pl.Series:
    if (values := np.asarray(to_host(values))).dtype == object:
        return pl.Series(name, values.tolist(), pl.String, strict=False)
    return pl.Series(name, values)


def _with_originals(table: pl.DataFrame) -> pl.DataFrame:
    """Each column as its file had it, in place of what the model reads."""
    columns = {column.name: column for column in table}
    names = [name for name in columns if not name.startswith(ORIGINAL)]
    return pl.DataFrame([columns.get(ORIGINAL + name, columns[name]).alias(name) for name in names])


def _kept(X: Data, keep: Sequence[str], taken: list[str]) -> pl.DataFrame:
    table = _with_originals(as_table(X))
    kept = table if "*" in keep else table[:, list(dict.fromkeys(find_columns(keep, table.columns)))]
    for name in [name for name in kept.columns if name in taken]:
        free = name
        while free in taken or free in kept.columns:
            free = f"input_{free}"
        kept = kept.rename({name: free})
    return kept
