"""The range of each numeric column in training, and the new rows that lie far outside it."""

from __future__ import annotations

from functools import cached_property
from itertools import count
from math import comb

import numpy as np
from scipy import sparse

from linbayes.core.arrays import as_float, namespace, on_device, to_host
from linbayes.core.jit import SMALL
from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import Schema

_FALSE_ALARM_ODDS = 500  # against an ordinary cell passing a fence


@record("ranges")
class Ranges:
    """The least and greatest value of each of `Block.numbers`; inf and −inf where it has had none."""

    low: Array
    high: Array
    rows: int  # that they come from

    def __post_init__(self) -> None:
        check_shapes(high=(self.high, (len(self.low),)))

    @classmethod
    def of(cls, numbers: Array) -> Ranges:
        if on_device(numbers):
            xp = namespace(numbers)
            cells = as_float(numbers)
            low = xp.min(xp.where(xp.isnan(cells), np.inf, cells), axis=0)
            high = xp.max(xp.where(xp.isnan(cells), -np.inf, cells), axis=0)
            return cls(to_host(low), to_host(high), numbers.shape[0])
        rows, width = numbers.shape
        group = 4 * max(1, 256 // max(width, 1))
        if not numbers.flags.c_contiguous or rows < 2 * group or not width:
            return cls(*_ends(numbers), rows)
        # Several rows are read as one, so that the loop along it is long.
        whole = rows // group * group
        joined = numbers[:whole].reshape(-1, group // 4 * width)
        if numbers.size > SMALL:
            from linbayes.data.kernels import lower_and_raise

            low, high = _ends(joined[:0])
            lower_and_raise(joined, low, high)
        else:
            low, high = _ends(joined)
        last_low, last_high = _ends(np.asfortranarray(numbers[whole:]))
        low = np.minimum(low.reshape(-1, width).min(axis=0), last_low)
        high = np.maximum(high.reshape(-1, width).max(axis=0), last_high)
        return cls(low, high, rows)

    def __add__(self, other: Ranges) -> Ranges:
        return Ranges(np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.rows + other.rows)

    def moved(self, own: Schema, wider: Schema) -> Ranges:
        """With room for the columns that have had their first value since."""
        ends = np.repeat([[np.inf], [-np.inf]], len(wider.number_at), axis=1)
        ends[:, np.searchsorted(wider.number_at, own.number_at)] = self.low, self.high
        return Ranges(ends[0], ends[1], self.rows)

    @cached_property
    def fences(self) -> tuple[Array, Array]:
        """Far is a width or more outside the range. A constant column has no slope to follow."""
        varies = self.low < self.high
        low = np.where(varies, self.low, -np.inf)
        high = np.where(varies, self.high, np.inf)
        margin = _widths(self.rows) * (high - low)
        return low - margin, high + margin

    def far_cells(self, block: Block) -> dict[int, float]:
        """For each of the block's numeric columns that goes past a fence, a value that does."""
        lower, upper = self.fences
        numbers = block.numbers
        if isinstance(numbers, sparse.csr_array):  # rare columns have shown little range, so all share the widest
            lowest, highest = self._widest_fences
            cells = np.flatnonzero((numbers.data < lowest) | (numbers.data > highest))
            return dict(zip(numbers.indices[cells].tolist(), numbers.data[cells].tolist(), strict=True))
        if len(block) == 1 and not on_device(numbers):
            low = high = numbers[0]
        elif not on_device(numbers) and numbers.size <= SMALL and self._is_within_all(numbers):
            return {}
        else:
            found = Ranges.of(numbers)
            low, high = found.low, found.high
        [far] = ((low < lower) | (high > upper)).nonzero()
        return {at: float(low[at] if low[at] < lower[at] else high[at]) for at in far.tolist()}

    def describe(self, schema: Schema, at: int, value: float) -> str:
        column = schema.number_at[at]
        show = _as_date if schema.kind(column) == "date" else "{:.6g}".format
        return f"{schema.name(column)!r} has {show(value)}, outside {show(self.low[at])} to {show(self.high[at])}"

    def _is_within_all(self, numbers: Array) -> bool:
        """A quick pass for columns of like size."""
        lower, upper = self.fences
        return not numbers.size or bool(numbers.min() >= lower.max() and numbers.max() <= upper.min())

    @cached_property
    def _widest_fences(self) -> tuple[float, float]:
        whole = Ranges(self.low.min(keepdims=True, initial=0), self.high.max(keepdims=True, initial=0), self.rows)
        return whole.fences[0][0], whole.fences[1][0]


def _ends(numbers: Array) -> tuple[Array, Array]:
    cells = numbers if numbers.dtype.kind == "f" else numbers.astype(float)
    low = cells.min(axis=0, initial=np.inf)
    if np.isnan(low).any():  # which the slower of NumPy's two kinds of minimum sets aside
        low = np.fmin.reduce(cells, axis=0, initial=np.inf)
        high = np.fmax.reduce(cells, axis=0, initial=-np.inf)
    else:
        high = cells.max(axis=0, initial=-np.inf)
    return low.astype(float, copy=False), high.astype(float, copy=False)


def _widths(rows: int) -> int:
    """How many widths of the range are far. Few rows show little of a column, so it takes more than one.

    With an exponential tail, a new cell passes the greatest of n by k widths once in (n + 1) C(n − 1 + k, k) times.
    """
    n = max(rows, 2)
    return next(k for k in count(1) if (n + 1) * comb(n - 1 + k, k) >= _FALSE_ALARM_ODDS)


def _as_date(days: float) -> str:
    return str(np.datetime64(round(np.clip(days, -1e9, 1e9) * 1440), "m")).replace("T", " ").removesuffix(" 00:00")
