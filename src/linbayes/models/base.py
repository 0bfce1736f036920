"""What all estimators share: the fitted state, saving, and the methods that follow from scores."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from itertools import islice
from traceback import walk_stack
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError as SklearnNotFittedError
from sklearn.utils import Tags

from linbayes.core.arrays import first_greatest, to_host
from linbayes.core.errors import InputError, LinbayesError, listed
from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data, FilePath
from linbayes.data.block import Block, blank
from linbayes.data.inputs import over_rows
from linbayes.data.pairing import in_step
from linbayes.data.ranges import Ranges
from linbayes.data.schema import Schema
from linbayes.models.deciding import ClassDecisions
from linbayes.storage import archive


class NotFittedError(LinbayesError, SklearnNotFittedError):
    """The model has no rows yet."""


class _Fit(Protocol):
    @property
    def schema(self) -> Schema: ...

    @property
    def ranges(self) -> Ranges | None: ...


Fit = TypeVar("Fit", bound=_Fit)


class Estimator(BaseEstimator, Generic[Fit]):
    """A fit is one immutable value, assigned last, so that a failed call changes nothing."""

    keep: Collection[str]
    _state: Fit | None = None

    @property
    def state_(self) -> Fit:
        """All that the model has learned, which reports and exports read. Its layout may change in any release."""
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    @property
    def schema_(self) -> Schema:
        """The columns as they were read: their names, kinds and levels, and the target's name."""
        return self.state_.schema

    @property
    def n_features_in_(self) -> int:
        return self.schema_.width

    @property
    def feature_names_in_(self) -> Array:
        if self.schema_.names is None:
            raise AttributeError("feature_names_in_: the model was fitted on an array.")
        return np.array(self.schema_.names, object)

    def save(self, path: FilePath) -> None:
        """Write the model to a file that `lb.load` opens. It holds no code and no training rows."""
        archive.write(path, type(self).__name__, {"parameters": self.get_params(), "state": self._saved_state()})

    @classmethod
    def _restore(cls, content: dict[str, Any]) -> Self:
        model = cls(**content["parameters"])
        model._state = model._loaded_state(content["state"])
        model._check_state()
        return model

    def _saved_state(self) -> Any:
        return self.state_

    def _loaded_state(self, content: Any) -> Fit:
        return content

    def _check_state(self) -> None:
        """Raise unless a loaded state is whole."""
        schema = self.schema_
        texts = [*(schema.names or ()), *schema.kinds.values()]
        levels = [level for each in schema.levels.values() for level in each]
        if {*map(type, texts)} - {str} or {*map(type, levels)} - {str, int, float, bool}:
            raise InputError("a name or a level is not of a type that models have")
        self._predict_blank()
        if schema.width + len(levels) <= 10_000:
            self.summary()

    def _predict_blank(self) -> None:
        self._predict_block(blank(self.schema_))

    def summary(self) -> SummaryTable:
        raise NotImplementedError

    def _predict_block(self, block: Block) -> Array:
        raise NotImplementedError

    def _over_rows(
        self, X: Data, function: Callable[[Block], Array], offset: Data = None, warns_of_far_rows: bool = True
    ) -> Array:
        ranges = self.state_.ranges if warns_of_far_rows else None
        return over_rows(type(self).__name__, self.schema_, ranges, X, function, offset)

    def _beside_rows(
        self, X: Data, function: Callable[[Block], Array], offset: Data, read: Callable[[Data], Array], **columns: Data
    ) -> list[Array]:
        """`function` of the rows, and then each of the columns through `read`, all in one order and on the host."""

        def of_batch(rows: Data, offset: Data, *given: Data) -> list[Array]:
            result = np.asarray(to_host(self._over_rows(rows, function, offset)))
            values = [read(each) for each in given]
            for what, each in zip(columns, values, strict=True):
                if len(each) != len(result):
                    raise InputError(f"X has {len(result):,} rows and {what} has {len(each):,}.")
            return [result, *values]

        batches = in_step(of_batch, X, self.schema_, offset=offset, **columns)
        if not batches:
            raise InputError("X has no rows.")
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def _score(self, metric: str, X: Data, y: Data, weight: Data, offset: Data = None) -> float:
        from sklearn import metrics

        columns = {"y": y} | ({} if weight is None else {"sample_weight": weight})
        predicted, truth, *weights = self._beside_rows(X, self._predict_block, offset, np.atleast_1d, **columns)
        try:
            return float(getattr(metrics, metric)(truth, predicted, sample_weight=weights[0] if weights else None))
        except (TypeError, ValueError) as error:
            raise InputError(f"The target cannot be scored: {error}") from error

    def _reader_options(self, is_update: bool) -> dict[str, Any]:
        keep = [self.keep] if isinstance(self.keep, str) else self.keep
        if not isinstance(keep, Collection) or not all(isinstance(name, str) for name in keep):
            raise InputError(f"keep must be a list of the names of columns; got {self.keep!r}.")
        return {"keep": tuple(keep), "keeps_identifiers": is_update}

    def _left_out_fact(self) -> dict[str, str]:
        shown = ", ".join(f"{name} ({role})" for name, role in self.schema_.left_out.items())
        return {"Left out": shown} if shown else {}

    def _refuse_selectors(self, names: Callable[[], list[str]]) -> None:
        """scikit-learn's selectors take the k-th coefficient to be the k-th column's, and offer no way to say no.

        So the getter of `coef_` calls this, which looks at who asked.
        """
        frames = islice(walk_stack(sys._getframe(2)), 2)  # a selector may ask through the user's importance_getter
        askers = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        is_selector = any(name.startswith("sklearn.feature_selection") for name in askers)
        schema = self.schema_
        if is_selector and (schema.left_out or names() != schema.column_names):
            odd = [*schema.left_out, *sorted(set(names()) ^ set(schema.column_names))]
            raise InputError(
                f"A feature selector needs one coefficient for each column, and this model differs in {listed(odd)}. "
                "Drop, impute or encode those columns first, or use SequentialFeatureSelector."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class Classifier(ClassDecisions, ClassifierMixin, Estimator[Fit]):
    """A classifier supplies `_log_proba` of a block, and inherits every way to predict."""

    @property
    def classes_(self) -> Array:
        classes = self.schema_.classes
        assert classes is not None
        return classes

    def predict_log_proba(self, X: Data) -> Array:
        """ln p(class | row), finite however far the row is from the training data."""
        return self._over_rows(X, self._log_proba)

    def predict_proba(self, X: Data) -> Array:
        """p(class | row), with a column for each of `classes_`."""
        return self._over_rows(X, self._proba)

    def predict(self, X: Data) -> Array:
        """The most probable class."""
        return self._over_rows(X, self._predict_block)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of rows predicted correctly."""
        return self._score("accuracy_score", X, y, sample_weight)

    def _log_proba(self, block: Block) -> Array:
        raise NotImplementedError

    def _proba(self, block: Block) -> Array:
        return np.exp(self._log_proba(block))

    def _predict_block(self, block: Block) -> Array:
        return self.classes_.take(self._most_probable(block))

    def _most_probable(self, block: Block) -> Array:
        return first_greatest(self._proba(block).T)
