"""The action with the least expected loss, Σ_k L(a, k) p(k | x), within a cap on one action."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from linbayes.core.arrays import first_greatest
from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Array, Data
from linbayes.data.schema import positions
from linbayes.decision.classes import read_probabilities
from linbayes.decision.losses import LossTable

Capacity = Mapping[Any, float] | None


def decide(probabilities: Data, loss: Any, capacity: Capacity = None, *, classes: Data = None) -> Array:
    """The action with the least expected loss in each row; ties go to the earlier action.

    Parameters
    ----------
    probabilities
        Any classifier's, with a column for each of `classes`, which default to 0, 1, ...
    loss
        For each action, its loss by class or one loss for all classes. Also a frame, or the path of a
        CSV or JSON file, with a row an action; or a matrix, whose actions are its row numbers.
    capacity
        `{action: share}` gives that action to at most floor(share × rows) rows: those that gain most by it,
        and the earlier row in a tie.

    >>> loss = {"approve": {"bad": 5, "good": 0}, "decline": {"bad": 0, "good": 1}, "refer": 0.35}
    >>> decide([[0.02, 0.98], [0.2, 0.8], [0.9, 0.1]], loss, classes=["bad", "good"]).tolist()
    ['approve', 'refer', 'decline']
    """
    p, classes = read_probabilities(probabilities, classes)
    table = LossTable.of(loss, classes)
    cap = Cap.of(capacity, table)
    return table.actions[choose(risks(p, table) if cap else (table.matrix @ p.T).T, cap)]


def expected_loss(probabilities: Data, loss: Any, *, classes: Data = None) -> Array:
    """The expected loss of every action: a row a case, and a column an action in the order of `loss`."""
    p, classes = read_probabilities(probabilities, classes)
    return risks(p, LossTable.of(loss, classes))


def risks(p: Array, table: LossTable) -> Array:
    # Not BLAS, whose rounding depends on a row's position: under a cap, equal rows must tie exactly.
    return np.einsum("nk,ak->na", np.ascontiguousarray(p), table.matrix)


def choose(risk: Array, cap: Cap | None) -> Array:
    """The position of each row's action."""
    return _least(risk) if cap is None else cap.choose(risk, cap.winners(cap.gains(risk)))


def _least(risk: Array) -> Array:
    """The first action that rounding alone keeps from being the least."""
    least = reduce(np.minimum, risk.T) if risk.shape[1] <= 16 else risk.min(axis=1)
    return first_greatest(least + 1e-14 * abs(least) >= risk.T)


@dataclass(frozen=True)
class Cap:
    """At most `share` of the rows get the action at position `action`."""

    action: int
    share: float

    @classmethod
    def of(cls, capacity: Capacity, table: LossTable) -> Cap | None:
        if capacity is None or (isinstance(capacity, Mapping) and not capacity):
            return None
        if not isinstance(capacity, Mapping) or len(capacity) > 1:
            raise InputError('capacity caps one action at a share of the rows, such as {"refer": 0.1}.')
        [(name, share)] = capacity.items()
        if (action := positions([name], table.actions.tolist(), loosely=True)[0]) < 0:
            raise InputError(f"capacity names {name!r}, but the actions are {listed(table.actions)}.")
        if not isinstance(share, Real) or not 0 <= float(share) <= 1:
            raise InputError(f"The capacity of {name!r} is a share between 0 and 1; got {share!r}.")
        if len(table.actions) == 1:
            raise InputError(f"{name!r} is the only action, so it cannot be capped. Add another.")
        return cls(int(action), float(share))

    @staticmethod
    def check_loss(capacity: Capacity, loss: Any) -> None:
        if capacity and loss is None:
            raise InputError("A capacity caps an action, so it needs a loss table. Give one.")

    def gains(self, risk: Array) -> Array:
        """What each row saves by the capped action over its next best; −∞ where it would not choose it."""
        saved = np.delete(risk, self.action, axis=1).min(axis=1) - risk[:, self.action]
        return np.where(_least(risk) == self.action, np.maximum(saved, 0), -np.inf)

    def winners(self, gains: Array) -> Array:
        """Which rows get the action."""
        places = math.floor(self.share * len(gains) * (1 + 1e-14))  # 0.29 × 100 is 28.999999999999996
        wanting = np.flatnonzero(gains >= 0)
        won = np.zeros(len(gains), bool)
        won[wanting[np.argsort(-gains[wanting], kind="stable")[:places]]] = True
        return won

    def choose(self, risk: Array, winners: Array) -> Array:
        others = np.where(np.arange(risk.shape[1]) == self.action, np.inf, risk)
        return np.where(winners, self.action, _least(others))
