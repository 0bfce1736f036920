"""From counts to probabilities."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.records import record
from linbayes.core.typing import Array
from linbayes.generative.densities.base import ratio

# Its exponential is exactly 0, yet 0 · LOG_ZERO = 0, and a row that every class rules out still has
# the probabilities that vanishing smoothing would give it.
LOG_ZERO = -1e5
ROUNDING = 1e-12  # what may be left of a count, relatively, once all its rows are taken out


@record("m_estimate")
class MEstimate:
    """Smoothing by `c` imagined rows a class, spread like the data: (count + c P(level)) / (N + c).

    >>> MEstimate(2)
    MEstimate(c=2)
    """

    c: float

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MEstimate) and self.c == other.c

    def __hash__(self) -> int:
        return hash(self.c)


@record("version_2_prior")
class Version2Prior:
    """Marks a discriminant from a file of format version 1 or 2, whose prior left the class means alone."""


def checked_smoothing(smoothing: Any) -> float | MEstimate:
    amount = smoothing.c if isinstance(smoothing, MEstimate) else smoothing
    if not (isinstance(amount, Real) and 0 <= float(amount) < np.inf):
        raise InputError(f"smoothing must be a number of at least 0, or an MEstimate of one; got {smoothing!r}.")
    return smoothing if isinstance(smoothing, MEstimate) else float(amount)


class Shares:
    """P(level | class) from counts of (classes, ..., levels)."""

    def __init__(self, counts: Array, smoothing: float | MEstimate) -> None:
        self.counts, self.smoothing = counts, smoothing
        self.totals = counts.sum(axis=-1, keepdims=True)
        self.overall = counts.sum(axis=0)
        self.everything = self.totals.sum(axis=0)

    def log_table(self) -> Array:
        return self.log(self.counts, self.totals, self.overall, self.everything)

    def log(self, count: Array, total: Array, overall: Array, everything: Array) -> Array:
        """For a level with `count` of the class's `total`, and `overall` of `everything` in all classes."""
        if isinstance(self.smoothing, MEstimate):
            top, bottom = count + self.smoothing.c * ratio(overall, everything), total + self.smoothing.c
        else:
            top, bottom = count + self.smoothing, total + self.smoothing * self.counts.shape[-1]
            if self.smoothing and top.size:
                top /= bottom
                return np.log(top, out=top)
        # A class with no counts at all takes the overall shares; a level with none says nothing.
        top, bottom = np.where(bottom > 0, top, overall), np.where(bottom > 0, bottom, everything)
        logs = np.where(top > 0, np.log(np.where(top > 0, top, 1)), LOG_ZERO)
        return np.where(overall > 0, logs - np.log(np.where(bottom > 0, bottom, 1)), 0)

    def log_without(self, levels: Array, own: Array, amount: Array, length: Array) -> tuple[Array, Array]:
        """ln P of each level once the class `own` has lost `amount` of it and `length` in all.

        Also whether any class still has the level.
        """
        is_own = own == np.arange(len(self.counts))[:, None]
        overall = less(self.overall[levels], amount)
        count, total = less(self.counts[:, levels], is_own * amount), less(self.totals, is_own * length)
        return self.log(count, total, overall, less(self.everything, length)), overall > 0

    def log_in_own_class(self, levels: Array, own: Array, amount: Array, length: Array) -> Array:
        """The same logarithm, for the class `own` alone."""
        count, total = less(self.counts[own, levels], amount), less(self.totals[own, 0], length)
        return self.log(count, total, less(self.overall[levels], amount), less(self.everything, length))

    @property
    def unseen_surprise(self) -> Array:
        """That of a level rarer than any that was seen."""
        return np.log(2 + 2 * self.everything[..., 0])


def less(count: Array, amount: Array) -> Array:
    rest = count - amount
    return np.where(rest > ROUNDING * count, rest, 0)
