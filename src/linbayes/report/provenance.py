"""Recognising the training table. A model holds none of its rows, but it holds sums of them."""

from typing import Any

import numpy as np

from linbayes.core.typing import Array, Data
from linbayes.data.inputs import for_training
from linbayes.data.moments import Survey, measure
from linbayes.data.reading import Reader
from linbayes.report.rows import labelled_only


def was_fitted_on(model: Any, X: Data, y: Data, labelled: int) -> bool:
    """Whether the `labelled` rows of X that have a target are the training rows, in any order."""
    known: Survey = model._fitted.survey
    if labelled != known.census.rows - known.census.unlabelled:
        return False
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
