"""Columns that are on (above zero) or off."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array, Matrix
from linbayes.data.block import Block
from linbayes.data.schema import Schema
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Cells, Density, Description, Evidence, Growth
from linbayes.generative.densities.multinomial import class_sums, product, stored_cells
from linbayes.generative.densities.smoothing import MEstimate, Shares, less


@record("flag_counts")
class FlagCounts:
    columns: Array
    counts: Array  # (classes, columns, off and on)

    def __post_init__(self) -> None:
        check_shapes(counts=(self.counts, (len(self.counts), len(self.columns), 2)))

    @classmethod
    def of(cls, block: Block, columns: Array) -> FlagCounts:
        on, missing = (class_sums(block, flags) for flags in _flags(block, columns))
        everything = np.bincount(base.labels_of(block), block.weight, base.class_count(block))[:, None]
        return cls(columns, np.stack([less(everything, on + missing), on], axis=-1))

    def __add__(self, other: FlagCounts) -> FlagCounts:
        return FlagCounts(self.columns, self.counts + other.counts)

    def grown(self, growth: Growth, columns: Array) -> FlagCounts:
        return FlagCounts(columns, growth.table(self.counts, self.columns, columns))

    def density(self, schema: Schema, smoothing: float | MEstimate) -> Bernoulli:
        return Bernoulli(self.columns, Shares(self.counts, smoothing))


class Bernoulli(Density):
    """A row's score is that of all flags off, corrected for the few that are on or missing."""

    def __init__(self, columns: Array, shares: Shares) -> None:
        self.columns, self.shares, self.table = columns, shares, shares.log_table()
        self.off, on = np.ascontiguousarray(self.table.T)  # each (columns, classes)
        self.switch = on - self.off
        self.entropy = -(np.exp(on) * on + np.exp(self.off) * self.off)
        self.variance = np.exp(on + self.off) * self.switch**2

    def log_density(self, block: Block) -> Array:
        on, missing = _flags(block, self.columns)
        return product(on, self.switch) + _over_present(self.off, missing)

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        on, missing = _flags(block, self.columns)
        log = self.log_density(block)
        if held is not None:
            own = base.labels_of(block)
            log[own, np.arange(len(own))] = self._left_out(on, missing, own, held)
        return Evidence(log, _over_present(self.entropy, missing), _over_present(self.variance, missing))

    def _left_out(self, on: Array, missing: Array, own: Array, held: Array) -> Array:
        """Rows of one class and weight share a table. Weights are rounded to keep the tables few."""
        shares, log = self.shares, np.empty(len(own))
        for k, amount in np.unique(np.c_[own, held := np.floor(held * 8) / 8], axis=0):
            rows, k = np.flatnonzero((own == k) & (held == amount)), int(k)
            counts = (shares.counts[k], shares.totals[k], shares.overall, shares.everything)
            off, flagged = shares.log(*(less(count, amount) for count in counts)).T
            log[rows] = off.sum() + on[rows] @ (flagged - off) - missing[rows] @ off
        return log

    def cells(self, block: Block) -> Iterator[Cells]:
        rows, at, cells = stored_cells(base.numbers_of(block, self.columns))
        present = ~np.isnan(cells)
        log = self.table[:, at, (cells > 0).astype(int)] * present
        yield rows, self.columns[at], Evidence(log, self.entropy[at].T * present)

    def describe(self, schema: Schema) -> Iterator[Description]:
        for column, logs in zip(self.columns, self.table[:, :, 1].T, strict=True):
            yield column, "P(on)", np.exp(logs)


def _over_present(table: Array, missing: Matrix) -> Array:
    return table.sum(axis=0)[:, None] - product(missing, table)


def _flags(block: Block, columns: Array) -> tuple[Matrix, Matrix]:
    """Which cells are on, and which are missing."""
    x = base.numbers_of(block, columns)
    cells = x.data if isinstance(x, sparse.csr_array) else x
    is_complete = np.isfinite(cells).all()
    if not is_complete:
        block.refuse_infinities()

    def like_x(flags: Array) -> Matrix:
        return sparse.csr_array((flags, x.indices, x.indptr), x.shape) if isinstance(x, sparse.csr_array) else flags

    return like_x(cells > 0), sparse.csr_array(x.shape) if is_complete else like_x(np.isnan(cells))
