"""Averages and their errors over rows whose weights are counts, or are relative to each other."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from linbayes.core.typing import Array
from linbayes.decision.risk import Cap


@dataclass(frozen=True)
class Weights:
    """Whole counts are integers, so that their sums are too. Relative weights have a mean of 1."""

    values: Array
    is_relative: bool

    @classmethod
    def of(cls, values: Array, is_relative: bool) -> Weights:
        if is_relative and values.any():
            scaled = values / values.max()
            return cls(scaled / scaled[scaled > 0].mean(), True)
        are_whole = values.sum() < 2**53 and (values == values.round()).all()
        return cls(values.astype(np.int64) if are_whole else values, False)

    @property
    def are_whole(self) -> bool:
        return self.values.dtype.kind == "i"

    @property
    def total(self) -> float:
        """The rows that these stand for."""
        return int(np.count_nonzero(self.values)) if self.is_relative else self.values.sum().item()

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.values))

    def standard_error(self, values: Array) -> float | None:
        """Of `mean`: that of the repeated rows for counts, and the sandwich for relative weights."""
        if self.total <= 1:
            return None
        multipliers = self.values**2 if self.is_relative else self.values
        squares = multipliers @ (values - self.mean(values)) ** 2
        return math.sqrt(squares / self.total / (self.total - 1))

    def quantile(self, values: Array, q: float) -> float:
        return float(np.quantile(values, q, method="inverted_cdf", weights=self.values))

    def tally(self, groups: Array, size: int = 0) -> Array:
        """The weight of each group."""
        return np.bincount(groups, self.values, size).astype(self.values.dtype)

    def effective_rows(self, groups: Array) -> Array:
        """For each group that has any weight, the unweighted rows that would say as much: Kish's (Σw)² / Σw²."""
        totals = self.tally(groups)
        filled = totals > 0
        if not self.is_relative:
            return totals[filled]
        return totals[filled] ** 2 / np.bincount(groups, self.values**2)[filled]

    def within_cap(self, cap: Cap, gains: Array) -> Array:
        """How much of each row's weight gets the capped action. The last row to get any may get only a part."""
        places = cap.share * self.total * (1 + 1e-14)  # 0.29 × 100 is 28.999999999999996
        if self.are_whole or self.is_relative:
            places = math.floor(places)
        order = np.argsort(-gains, kind="stable")
        wanted = np.where(gains >= 0, self.values, 0)[order]
        granted = np.zeros_like(self.values)
        granted[order] = np.clip(places - (np.cumsum(wanted) - wanted), 0, wanted)
        return granted


def rows_text(rows: float) -> str:
    """A number of rows, which weights can make a fraction."""
    return f"{rows:,.1f}".removesuffix(".0")
