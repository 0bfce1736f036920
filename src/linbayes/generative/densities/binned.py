"""Numbers cut into bins where the classes' shares change."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.special import xlogy

from linbayes.core.records import record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import MISSING, Schema
from linbayes.generative.densities.base import Growth
from linbayes.generative.densities.categorical import Categorical, Levels, add_by_key, column_of
from linbayes.generative.densities.smoothing import MEstimate
from linbayes.generative.densities.tally import Tally

MOST_CELLS = 8192


@record("histogram")
class Histogram:
    """The distinct values or, beyond MOST_CELLS, the occupied cells of the finest grid that needs no more.

    Grids are powers of two and so nest: the result does not depend on how the rows were batched.
    """

    tally: Tally
    step: float = 0.0

    def __add__(self, other: Histogram) -> Histogram:
        step = max(self.step, other.step)
        return Histogram(self._on_grid(step) + other._on_grid(step), step).bounded()

    def bounded(self) -> Histogram:
        keys = self.tally.keys
        if len(keys) <= MOST_CELLS:
            return self
        # A step of half the MOST_CELLS-th widest gap still leaves too many cells.
        step = max(self.step, 2 ** np.floor(np.log2(np.sort(np.diff(keys))[-MOST_CELLS])) / 2)
        while np.count_nonzero(np.diff(_floored(keys, step))) >= MOST_CELLS:
            step *= 2
        return Histogram(self._on_grid(step), float(step))

    def _on_grid(self, step: float) -> Tally:
        is_ready = step == self.step or not len(self.tally.keys)
        return self.tally if is_ready else self.tally.regrouped(_floored(self.tally.keys, step))


@record("histograms")
class Histograms:
    columns: dict[int, Histogram]

    @classmethod
    def of(cls, block: Block, columns: Array) -> Histograms:
        tallies = ((at, Tally.of_numbers(block, column_of(block, at))) for at in columns.tolist())
        return cls({at: Histogram(tally).bounded() for at, tally in tallies})

    def __add__(self, other: Histograms) -> Histograms:
        return Histograms(add_by_key(self.columns, other.columns))

    def grown(self, growth: Growth, columns: Array) -> Histograms:
        return Histograms(
            {
                at: Histogram(Tally(each.tally.keys, growth.classes(each.tally.counts)), each.step)
                for at, each in self.columns.items()
            }
        )

    def density(self, schema: Schema, smoothing: float | MEstimate) -> Categorical:
        return Categorical([Bins(at, histogram, smoothing) for at, histogram in self.columns.items()])


class Bins(Levels):
    """Each bin holds its lower edge, and the outer two are open."""

    def __init__(self, column: int, histogram: Histogram, smoothing: float | MEstimate) -> None:
        tally, keys = histogram.tally, histogram.tally.keys
        cuts = choose_cuts(tally.counts)
        halfway = (keys[cuts - 1] + histogram.step) / 2 + keys[cuts] / 2
        self.edges = np.where(halfway > keys[cuts - 1], halfway, keys[cuts])
        self.span = (keys[0], keys[-1] + histogram.step) if len(keys) else (np.nan, np.nan)
        binned = tally.regrouped(np.searchsorted(self.edges, keys, "right")) if len(keys) else tally
        super().__init__(column, binned, smoothing)

    def codes(self, block: Block) -> Array:
        cells = column_of(block, self.column)
        is_missing = np.isnan(cells) | (len(self.keys) == 0)
        return np.where(is_missing, MISSING, np.searchsorted(self.edges, cells, "right"))

    def _is_unseen(self, block: Block, codes: Array) -> Array:
        """Beyond the training values by more than half their range."""
        low, high = self.span
        return np.abs(column_of(block, self.column) - (low + high) / 2) > high - low

    def names(self, schema: Schema) -> list[str]:
        bounds = pairwise([-np.inf, *self.edges, np.inf])
        return [f"{low:.6g} to {high:.6g}" for low, high in bounds][: len(self.keys)]


def choose_cuts(counts: Array) -> Array:
    """Fayyad and Irani's rule: cut where the class entropy falls most, while that pays for the cut."""
    cuts, pending = [], [(0, counts.shape[1])]
    while pending:
        first, last = pending.pop()
        if last - first > 1 and (cut := _best_cut(counts[:, first:last])):
            cuts.append(first + cut)
            pending += [(first, first + cut), (first + cut, last)]
    return np.array(sorted(cuts), int)


def _best_cut(counts: Array) -> int:
    """How many cells go to the left; 0 if no cut pays."""
    whole = counts.sum(axis=1)
    left, right = np.cumsum(counts, axis=1)[:, :-1], np.cumsum(counts[:, ::-1], axis=1)[:, -2::-1]
    gains = _information(whole) - _information(left) - _information(right)
    best = int(np.argmax(gains >= gains.max() - 1e-10 * whole.sum()))  # rounding must not settle a tie

    def table_cost(side: Array) -> float:
        return np.count_nonzero(side) * _information(side) / side.sum()

    tables = table_cost(left[:, best]) + table_cost(right[:, best]) - table_cost(whole)
    labels = np.log(3.0 ** min(int(np.count_nonzero(whole)), 600) - 2)
    return best + 1 if gains[best] > max(np.log(max(whole.sum() - 1, 1)) + labels + tables, 1e-9) else 0


def _information(counts: Array) -> Array:
    """The weight times the entropy of the classes."""
    total = counts.sum(axis=0)
    return xlogy(total, total) - xlogy(counts, counts).sum(axis=0)


def _floored(keys: Array, step: float) -> Array:
    return keys - np.mod(keys, step)
