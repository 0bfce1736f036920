"""Cross-validation: each row is predicted by a copy of the model that never saw it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from linbayes.core.errors import InputError, LinbayesWarning
from linbayes.core.typing import Array, Data, Seed
from linbayes.data.frames import is_dask
from linbayes.data.pairing import is_streamed
from linbayes.data.targets import read_labels, read_quantities
from linbayes.report.companions import NO_COMPANIONS, Companions
from linbayes.report.dealing import Deal
from linbayes.report.forecasts import check_lengths, forecast, joined, scored_rows
from linbayes.report.rows import row_count, split_target, take
from linbayes.report.weights import Weights


@dataclass(frozen=True)
class Folds:
    X: Data  # the features alone
    y: Data
    companions: Companions  # as they were given
    offset: Array | None
    labelled: Array
    deal: Deal

    @classmethod
    def of(
        cls,
        X: Data,
        y: Data,
        classify: bool,
        count: int = 5,
        random_state: Seed = 0,
        companions: Companions = NO_COMPANIONS,
    ) -> Folds:
        if is_streamed(X) or is_dask(X):
            raise InputError("Cross-validation needs the rows in memory. Pass a sample of them.")
        if not isinstance(count, Integral) or count < 2:
            raise InputError(f"folds must be a whole number of at least 2; got {count!r}.")
        X, y = split_target(X, y)
        X, values = companions.split_from(X)
        groups = read_labels(y)[1] if classify else -np.isnan(read_quantities(y)).astype(int)
        check_lengths(row_count(X), groups)
        labelled = groups >= 0
        weight = values.weights(labelled)
        offset = values.offsets(scored_rows(labelled, weight))
        deal = Deal.of(groups, Weights.of(weight, companions.is_relative), count, random_state)
        return cls(X, y, companions, offset, labelled, deal)

    def without_offset(self) -> Folds:
        return replace(self, companions=replace(self.companions, offset=None), offset=None)

    def held_out(self, model: Any, share: float = 1) -> Any:
        """The forecast of the rows of every fold, each from a fit on `share` of the other rows."""
        self.companions.check_taken_by(model)
        usable = self.labelled | hasattr(model, "unlabelled")
        parts = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LinbayesWarning)  # a fold is bound to meet new levels
            for fold in self.deal.folds:
                if (inside := self.labelled * self.deal.inside(fold)).any():
                    X, y, companions = self._rows(usable * self.deal.outside(fold, share))
                    fitted = clone(model).fit(X, y, **companions.given)
                    parts.append(forecast(fitted, *self._rows(inside)))
        return joined(parts)

    def training_rows(self, share: float) -> float:
        """Of the average fit in `held_out`."""
        weights = (self.labelled * self.deal.outside(fold, share) for fold in self.deal.folds)
        return float(np.mean([Weights.of(weight, self.companions.is_relative).total for weight in weights]))

    def _rows(self, weight: Array) -> tuple[Data, Data, Companions]:
        """Those that have some of this weight."""
        rows = np.flatnonzero(weight)
        by_role = {"sample_weight": weight, "relative_weight": weight, "offset": self.offset}
        companions = Companions(**{role: take(by_role[role], rows) for role in self.companions.given})
        return take(self.X, rows), take(self.y, rows), companions
