"""Giving a model rows, for `fit` and `update` alike."""

import warnings
from typing import Any

import linbayes as lb
from linbayes.cli.output import working
from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Data
from linbayes.data.pairing import is_streamed
from linbayes.data.schema import UNSEEN, positions
from linbayes.io.missing_codes import MissingCodeWarning
from linbayes.report.companions import Companions
from linbayes.report.overview import Overview
from linbayes.report.rows import labelled_only, map_batches, only_columns


def learn(model: Any, data: Data, overview: Overview, target: str, features: list[str], companions: Companions) -> int:
    """Fit the model, or update a fitted one. Returns the number of rows skipped for want of a target."""
    companions.check_taken_by(model)
    skipped = 0 if getattr(model, "unlabelled", None) == "em" else overview.missing[target]
    if skipped == overview.rows:
        raise InputError(f"The target {target!r} is empty in every row.")

    data = only_columns(data, list(dict.fromkeys([*features, target, *companions.names.values()])))
    data = labelled_only(data, target)[0] if skipped else data
    with working("fitting", overview.rows - skipped), warnings.catch_warnings():
        # Reading the file has given both.
        warnings.simplefilter("ignore", MissingCodeWarning)
        warnings.filterwarnings("ignore", r".*, row \d+: .* read as text")
        try:
            if is_streamed(data) and getattr(model, "forgetting", 1) != 1:  # the rows' order matters
                list(
                    map_batches(lambda batch: len(batch) and model.partial_fit(batch, target, **companions.given), data)
                )
            else:
                (model.partial_fit if hasattr(model, "schema_") else model.fit)(data, target, **companions.given)
        except InputError:
            if isinstance(model, lb.BayesianLogisticRegression) and hasattr(model, "classes_"):
                _refuse_new_classes(model.classes_.tolist(), data, target)
            raise
    return skipped


def _refuse_new_classes(classes: list[Any], data: Data, target: str) -> None:
    for labels in map_batches(lambda batch: batch[target].unique().sort(), data):
        if len(new := labels.filter(positions(labels.to_list(), classes, loosely=True)[:-1] == UNSEEN)):
            raise InputError(
                f"The model has no class {listed(new)}, and logistic regression cannot add one. Correct those rows, "
                "or run linbayes fit on the old and new rows together. Only naive-bayes, lda and qda take new classes."
            )
