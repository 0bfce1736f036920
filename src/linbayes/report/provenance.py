"""Recognising the training table. A model holds none of its rows, but it holds sums of them."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Data
from linbayes.data.inputs import for_training
from linbayes.data.moments import Survey, measure
from linbayes.data.pairing import is_streamed
from linbayes.data.reading import Reader
from linbayes.report.companions import Companions, was_weighted
from linbayes.report.forecasts import Forecast
from linbayes.report.rows import labelled_only, only_columns, without_columns


def was_fitted_on(model: Any, X: Data, y: Data, companions: Companions, found: Forecast) -> bool:
    """Whether the rows of X that have a target, whose forecast was `found`, are the training rows, in any order."""
    fit = model.state_
    is_regression = hasattr(fit, "survey")
    if found.labelled_rows != (fit.survey.census.rows if is_regression else fit.rows - fit.unlabelled):
        return False
    weight = _training_weight(model, X, companions, found)
    return _has_sums(model, fit.table, X, y, weight, companions) if is_regression else _fits_alike(model, X, y, weight)


def _training_weight(model: Any, X: Data, companions: Companions, found: Forecast) -> Data:
    """The rows' weights, if the fit had some too and they can go with the rows that have a target."""
    weight = companions.weighting.values
    if weight is None or not was_weighted(model):
        return None
    if isinstance(weight, str):
        return weight
    is_aligned = not is_streamed(X) and np.shape(weight) == (found.labelled_rows,)
    return weight if is_aligned else None


def _fits_alike(model: Any, X: Data, y: Data, weight: Data) -> bool:
    """A generative model's parameters are sums, so the same rows give the same ones again."""
    if isinstance(weight, str) and model.unlabelled == "ignore":
        X, y = labelled_only(X, y)  # the others may have no weight
    if names := model.schema_.names:
        columns = [*names, *(each for each in (y, weight) if isinstance(each, str))]
        X = only_columns(X, list(dict.fromkeys(columns)))
    try:
        again = clone(model).fit(X, y, sample_weight=weight)
    except InputError:  # which the training rows did not raise
        return False
    ours, theirs = (m.summary().to_frame().select(pl.selectors.numeric()) for m in (model, again))
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-7, atol=1e-12, equal_nan=True)


def _has_sums(model: Any, known: Survey, X: Data, y: Data, weight: Data, companions: Companions) -> bool:
    X, y = labelled_only(X, y)
    if model.schema_.names is None:
        X = without_columns(X, [name for name in companions.names.values() if name is not weight])
    reader = Reader(type(model).__name__, model.schema_.classes is not None, model.schema_)
    blocks, census = for_training(reader, X, y, weight)
    found = Survey(census, *blocks.fold(measure))
    # Relative weights are scaled batch by batch, and forgetting fades each row.
    has_counts = weight is not None and not companions.is_relative
    extremes_only = model.forgetting != 1 or (was_weighted(model) and not has_counts)
    ours, theirs = _sums(known, extremes_only), _sums(found, extremes_only)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-7, atol=0)


def _sums(survey: Survey, extremes_only: bool) -> Array:
    moments = [part for part in (survey.columns, survey.target) if part is not None]
    sums = [end for part in moments for end in (part.low, part.high)]
    if not extremes_only:
        counts = [*(each for _, each in sorted(survey.census.levels.items())), survey.census.classes]
        sums += [part.squares for part in moments] + [part for part in counts if part is not None]
    return np.concatenate(sums)
