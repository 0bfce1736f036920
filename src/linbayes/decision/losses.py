"""What it costs to be wrong: a table of actions by classes, or a shape for a quantity."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Array, FilePath
from linbayes.data.frames import is_instance
from linbayes.decision.classes import as_numbers, by_class


@dataclass(frozen=True)
class LossTable:
    """`matrix[a, k]` is the loss of `actions[a]` when the truth is class k."""

    actions: Array
    matrix: Array

    @classmethod
    def of(cls, loss: Any, classes: list[Any]) -> LossTable:
        """From a mapping by action, a frame, a file, or a matrix whose actions are its row numbers."""
        if isinstance(loss, LossTable):
            return loss
        rows = _by_action(_read(loss) if isinstance(loss, str | os.PathLike) else loss)
        if not rows:
            raise InputError("The loss table has no actions.")
        matrix = [by_class(row, classes, f"The loss of {action!r}") for action, row in rows.items()]
        is_plain = {type(action) for action in rows} in ({int}, {bool}, {float})
        return cls(np.fromiter(rows, type(next(iter(rows))) if is_plain else object), np.array(matrix))


@dataclass(frozen=True)
class QuantityLoss:
    """(truth − action)² if `squared`, else `under` for each unit too few and `over` for each too many."""

    under: float = 1
    over: float = 1
    squared: bool = False

    @classmethod
    def of(cls, loss: Any) -> QuantityLoss:
        if isinstance(loss, QuantityLoss):
            return loss
        if isinstance(loss, str) and loss in ("squared", "absolute"):
            return cls(squared=loss == "squared")
        if isinstance(loss, str | os.PathLike) and os.path.exists(loss):
            loss = _read(loss)
        if not isinstance(loss, Mapping) or set(loss) != {"under", "over"}:
            raise InputError(
                'The loss for a quantity is "squared", "absolute", or the cost of each unit too few '
                'and too many, such as {"under": 3, "over": 1}.'
            )
        costs = as_numbers([loss["under"], loss["over"]], "The loss")
        if costs.shape != (2,) or not ((costs > 0) & (costs < np.inf)).all():
            raise InputError(f"The costs under and over must be positive numbers; got {costs.tolist()}.")
        return cls(*costs.tolist())

    @property
    def quantile(self) -> float:
        """Where one more unit costs as much as it saves."""
        return self.under / (self.under + self.over)

    def best_action(self, model: Any, X: Any) -> Array:
        if not (self.squared or hasattr(model, "predict_quantile")):
            raise InputError(f"{type(model).__name__} gives no quantiles, so only squared loss applies.")
        return model.predict(X) if self.squared else model.predict_quantile(X, self.quantile)

    def __call__(self, truth: Array, action: Array) -> Array:
        short = truth - action
        return short**2 if self.squared else np.maximum(self.under * short, -self.over * short)


def _by_action(loss: Any) -> dict[Any, Any]:
    if isinstance(loss, Mapping):
        return dict(loss)
    if is_instance(loss, "pandas", "DataFrame"):
        has_actions = loss.shape[1] > 0 and loss.dtypes.iloc[0].kind == "O"
        table = loss.set_index(loss.columns[0]) if has_actions else loss
        return _once_each(zip(table.index.tolist(), table.to_dict("records"), strict=True))
    if is_instance(loss, "polars", "DataFrame"):
        return _once_each((row.pop(loss.columns[0]), row) for row in loss.to_dicts())
    matrix = as_numbers(loss, "The loss table")
    if matrix.ndim != 2:
        raise InputError(
            'The loss table gives each action\'s loss by class, such as {"approve": {"bad": 5, "good": 0}, '
            '"decline": {"bad": 0, "good": 1}}.'
        )
    return dict(enumerate(matrix))


def _once_each(pairs: Any) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for name, value in pairs:
        if name is None or name in found:
            problem = "has a row with no action" if name is None else f"has {listed([name])} twice"
            raise InputError(f"The loss table {problem}. Give each row a name of its own.")
        found[name] = value
    return found


def _read(path: FilePath) -> Any:
    """JSON, or a table whose first column names the actions."""
    if not os.path.exists(path):
        raise InputError(f"There is no loss file {os.fspath(path)!r}.")
    if Path(path).suffix.lower() != ".json":
        from linbayes.data.tables import read_table

        table = read_table(path, header_row=1)
        return table.row(0, named=True) if set(table.columns) == {"under", "over"} and len(table) == 1 else table
    try:
        return json.loads(Path(path).read_bytes(), object_pairs_hook=_once_each)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{os.fspath(path)} is not valid JSON: {error}.") from None
