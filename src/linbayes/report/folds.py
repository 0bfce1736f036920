"""Cross-validation: each row is predicted by a copy of the model that never saw it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from linbayes.core.errors import InputError, LinbayesWarning
from linbayes.core.typing import Array, Data, Seed
from linbayes.data.frames import is_dask
from linbayes.data.pairing import is_streamed
from linbayes.data.targets import read_labels, read_quantities
from linbayes.report.forecasts import check_lengths, forecast, joined
from linbayes.report.rows import split_target, take

_NEVER_HELD_OUT = -1


@dataclass(frozen=True)
class Folds:
    """Rows dealt into folds at random, class by class, so that every copy of the model sees every class."""

    X: Data
    y: Data
    fold: Array
    labelled: Array
    turn: Array  # from 0 to 1: the rows with turns below t are a share t of each class, and at least two

    @classmethod
    def of(cls, X: Data, y: Data, classify: bool, count: int = 5, random_state: Seed = 0) -> Folds:
        if is_streamed(X) or is_dask(X):
            raise InputError("Cross-validation needs the rows in memory. Pass a sample of them.")
        if not isinstance(count, Integral) or count < 2:
            raise InputError(f"folds must be a whole number of at least 2; got {count!r}.")
        X, y = split_target(X, y)
        groups = read_labels(y)[1] if classify else -np.isnan(read_quantities(y)).astype(int)
        check_lengths(rows := X.shape[0] if hasattr(X, "shape") else len(X), groups)
        shuffled = np.random.default_rng(random_state).permutation(rows)
        dealt = np.argsort(shuffled[np.argsort(groups[shuffled], kind="stable")])
        sizes = np.bincount(groups + 1)
        size, first = sizes[groups + 1], (np.cumsum(sizes) - sizes)[groups + 1]
        fold = np.where((groups >= 0) & (size > 1), dealt % min(count, max(rows, 1)), _NEVER_HELD_OUT)
        if not (fold >= 0).any():
            raise InputError("There are too few rows to hold any out: a class needs two.")
        return cls(X, y, fold, groups >= 0, np.maximum(dealt - first - 1, 0) / size)

    def held_out(self, model: Any, share: float = 1) -> Any:
        """The forecast of the rows of every fold, each from a fit on `share` of the other rows."""
        usable = (self.labelled | hasattr(model, "unlabelled")) & (self.turn < share)
        parts = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LinbayesWarning)  # a fold is bound to meet new levels
            for fold in np.unique(self.fold[self.fold >= 0]):
                fitted = clone(model).fit(*self._rows(usable & (self.fold != fold)))
                parts.append(forecast(fitted, *self._rows(self.fold == fold)))
        return joined(parts)

    def _rows(self, chosen: Array) -> tuple[Data, Data]:
        rows = np.flatnonzero(chosen)
        return take(self.X, rows), take(self.y, rows)
