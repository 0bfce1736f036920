"""The weights and the offset that go with the rows: as given, or else the columns that the model was fitted with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, listed, warn
from linbayes.core.typing import Array, Data
from linbayes.data.pairing import in_step, split_columns
from linbayes.data.schema import spelling
from linbayes.data.targets import read_offsets, read_quantities, read_weights
from linbayes.data.weighting import Weighting
from linbayes.report.rows import has_column, without_columns

Result = TypeVar("Result")

WEIGHT_ROLES = ("sample_weight", "relative_weight")
FLAGS = {"sample_weight": "--weights", "relative_weight": "--relative-weights", "offset": "--offset"}
_TAKERS = {
    "sample_weight": "Use a model that does, or repeat the rows",
    "relative_weight": "Use one of the regressions",
    "offset": "Use a Poisson regression",
}


@dataclass(frozen=True)
class Companions:
    """Each is a column's name, a value for each row, one number for all rows, or None."""

    sample_weight: Data = None
    relative_weight: Data = None
    offset: Data = None

    def __post_init__(self) -> None:
        Weighting(self.sample_weight, self.relative_weight)  # refuses both at once

    @property
    def weighting(self) -> Weighting:
        return Weighting(self.sample_weight, self.relative_weight)

    @property
    def is_relative(self) -> bool:
        return self.relative_weight is not None

    @property
    def given(self) -> dict[str, Data]:
        """By role, as keyword arguments of `fit`."""
        return {role: each for role, each in vars(self).items() if each is not None}

    @property
    def names(self) -> dict[str, str]:
        return {role: each for role, each in vars(self).items() if isinstance(each, str)}

    @property
    def by_row(self) -> dict[str, Data]:
        """Those that must be cut as the rows are."""
        return {role: each for role, each in self.given.items() if not isinstance(each, str | Real)}

    @property
    def facts(self) -> dict[str, str]:
        """In words, to stand above a table of scores."""
        labels = {"sample_weight": "counts of rows", "relative_weight": "relative weights", "offset": "offset"}
        return {labels[role]: self.names.get(role, "as given") for role in self.given}

    def completed(self, model: Any, X: Data) -> Companions:
        """With the fit's own columns in place of whatever was not given."""
        return self.with_offset_of([model], X).with_weights_of([model], X)

    def with_weights_of(self, models: Sequence[Any], X: Data) -> Companions:
        if self.weighting.values is not None:
            return self
        used = sorted({pair for model in models for pair in fitted_with(model).items() if pair[0] in WEIGHT_ROLES})
        present = [(role, name) for role, name in used if name and has_column(X, name)]
        if len(present) > 1:
            choices = listed(f"{role}={name}" for role, name in present)
            raise InputError(f"The fits had different weights, {choices}. Say which one these rows have.")
        if used and not present:
            role, name = used[0]
            lack = (
                f"the weights {name!r}, and these rows have no such column"
                if name
                else "weights, but not from a named column"
            )
            warn(f"The model was fitted with {lack}. Each row here counts once, unless you give {_argument(role)}.")
        return replace(self, **dict(present))

    def with_offset_of(self, models: Sequence[Any], X: Data) -> Companions:
        if self.offset is not None:
            for model in models:
                Companions(offset=self.offset).check_taken_by(model)
            return self
        names = {fitted_with(model)["offset"] for model in models if "offset" in fitted_with(model)}
        if not names:
            return self
        if len(names) > 1:
            raise InputError(f"The fits had different offsets, {listed(sorted(names))}. Give offset=, or folds=None.")
        [name] = names
        if not (name and has_column(X, name)):
            raise missing_offset(name)
        return replace(self, offset=name)

    def without_replaced(self, models: Sequence[Any], X: Data) -> Data:
        """X without the fits' own weights and offsets that these replace, which a new fit would take for features."""
        in_use = set(map(spelling, self.names.values()))
        own = {name for model in models for name in fitted_with(model).values() if name}
        return without_columns(X, [name for name in own if spelling(name) not in in_use and has_column(X, name)])

    def check_taken_by(self, model: Any) -> None:
        for role in self.given:
            if not has_fit_parameter(model, role):
                column = f", so it cannot use {self.names[role]!r}" if role in self.names else ""
                raise InputError(f"{type(model).__name__} takes no {_argument(role)}{column}. {_TAKERS[role]}.")

    def split_from(self, X: Data) -> tuple[Data, Companions]:
        """Rows in memory without the columns that are named, and the companions' values."""
        rows, values = split_columns(X, self.given)
        return rows, Companions(**dict(zip(self.given, values, strict=True)))

    def over_batches(self, function: Callable[..., Result], X: Data, schema: Any, y: Data = None) -> list[Result]:
        """`function(rows, target, companions)` of each batch, with the companions as that batch's values."""
        by_row = self.by_row

        def of_batch(rows: Data, truth: Data, *parts: Data) -> Result:
            others, values = replace(self, **dict(zip(by_row, parts, strict=True))).split_from(rows)
            picks_by_name = getattr(schema, "names", None) is not None  # and one of its columns may be a weight too
            return function(rows if picks_by_name else others, truth, values)

        return in_step(of_batch, X, schema, y=y, **by_row)

    def weights(self, needed: Array) -> Array:
        """From values, and 1 where there are none. A row that is not `needed` may lack one."""
        role = self.weighting.role
        if self.weighting.values is None:
            return np.ones(len(needed))
        return read_weights(_filled(self.weighting.values, role, needed, 1.0), len(needed), role)

    def offsets(self, needed: Array) -> Array | None:
        """From values. A row that is not `needed` may lack one."""
        return None if self.offset is None else read_offsets(_filled(self.offset, "offset", needed, 0.0), len(needed))


NO_COMPANIONS = Companions()


def fitted_with(model: Any) -> dict[str, str]:
    """Each weight or offset of the fit: its column, or "" if it is not known. Nothing, for an unfitted model."""
    if not hasattr(model, "state_"):
        return {}
    recorded = model.schema_.companions
    # Older files record no columns, but show what the fit had.
    has_offset = getattr(model.state_, "has_offset", False)
    has_counts = recorded.keys().isdisjoint(WEIGHT_ROLES) and _weighs_other_than_its_rows(model)
    return {role: "" for role, had in [("sample_weight", has_counts), ("offset", has_offset)] if had} | recorded


def was_weighted(model: Any) -> bool:
    return not fitted_with(model).keys().isdisjoint(WEIGHT_ROLES)


def _weighs_other_than_its_rows(model: Any) -> bool:
    fit = model.state_
    if hasattr(fit, "survey"):
        return model.forgetting == 1 and not np.isclose(fit.survey.census.weight, fit.survey.census.rows)
    return not fit.unlabelled and not np.isclose(fit.totals.weight.sum(), fit.rows)


def missing_offset(name: str) -> InputError:
    lack = f"{name!r}, and these rows have no such column. Add it, or" if name else "but not from a named column, so"
    return InputError(f"The model was fitted with an offset, {lack} give the log exposure as {_argument('offset')}.")


def at_offset(model: Any, offset: Data) -> Any:
    """The model, with this offset in each of its predictions."""
    return model if offset is None else _AtOffset(model, offset)


@dataclass(frozen=True)
class _AtOffset:
    model: Any
    offset: Data

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.model, name)
        return partial(found, offset=self.offset) if name.partition("_")[0] == "predict" else found


def _argument(role: str) -> str:
    return f"{role}= ({FLAGS[role]})"


def _filled(given: Data, role: str, needed: Array, default: float) -> Array:
    if isinstance(given, Real):
        return np.full(len(needed), float(given))
    values = np.asarray(to_host(read_quantities(given, role)), float)
    if len(values) != len(needed):
        raise InputError(f"X has {len(needed):,} rows and {role} has {len(values):,}.")
    return np.where(needed | np.isfinite(values), values, default)
