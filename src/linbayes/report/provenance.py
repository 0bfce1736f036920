"""Recognising the training table. A model holds none of its rows, but it holds sums of them."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone

from linbayes.core.typing import Array, Data
from linbayes.data.inputs import for_training
from linbayes.data.moments import Survey, measure
from linbayes.data.reading import Reader
from linbayes.report.rows import labelled_only, only_columns


def was_fitted_on(model: Any, X: Data, y: Data, labelled: int) -> bool:
    """Whether the `labelled` rows of X that have a target are the training rows, in any order."""
    fit = model.state_
    if hasattr(fit, "survey"):
        return labelled == fit.survey.census.rows and _has_sums(model, fit.survey, X, y)
    return labelled == fit.rows - fit.unlabelled and _fits_alike(model, X, y)


def _fits_alike(model: Any, X: Data, y: Data) -> bool:
    """A generative model's parameters are sums, so the same rows give the same ones again."""
    if names := model.schema_.names:
        X = only_columns(X, [*names, y] if isinstance(y, str) else list(names))
    ours, theirs = (m.summary().to_frame().select(pl.selectors.numeric()) for m in (model, clone(model).fit(X, y)))
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-7, atol=1e-12, equal_nan=True)


def _has_sums(model: Any, known: Survey, X: Data, y: Data) -> bool:
    reader = Reader(type(model).__name__, model.schema_.classes is not None, model.schema_)
    blocks, census = for_training(reader, *labelled_only(X, y))
    found = Survey(census, *blocks.fold(measure))
    weighted = known.census.weight != known.census.rows
    ours, theirs = _sums(known, weighted), _sums(found, weighted)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-7, atol=0)


def _sums(survey: Survey, weighted: bool) -> Array:
    """Of weighted rows, only the extremes are known."""
    moments = [part for part in (survey.columns, survey.target) if part is not None]
    sums = [end for part in moments for end in (part.low, part.high)]
    if not weighted:
        counts = [*survey.census.levels.values(), survey.census.classes]
        sums += [part.squares for part in moments] + [part for part in counts if part is not None]
    return np.concatenate(sums)
