"""What each numeric column looks like, as a summary that adds."""

from __future__ import annotations

from dataclasses import astuple, replace

import numpy as np

from linbayes.core.arrays import as_float, beside, namespace, to_host
from linbayes.core.errors import InputError
from linbayes.core.jit import SMALL, is_jit_enabled
from linbayes.core.records import record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.schema import Schema

_LARGEST = 1e140  # sums of its square stay finite


@record("moments")
class ColumnMoments:
    """For each column: the weights of its present, missing and non-zero cells, and Σw(x − mean)²."""

    weight: Array
    missing: Array
    nonzero: Array
    mean: Array
    squares: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, block: Block) -> ColumnMoments:
        with np.errstate(invalid="ignore", over="ignore"):
            if block.is_sparse and len(block) * block.numbers.shape[1] > SMALL:
                moments = _of_sparse(block)
            else:
                moments = cls.of_array(block.csr.toarray() if block.is_sparse else block.numbers, block.weight)
        if not (finite := np.isfinite(moments.squares) & (abs(moments.mean) < _LARGEST)).all():
            block.refuse_infinities()
            name = block.schema.name(block.schema.number_at[np.argmin(finite)])
            raise InputError(f"Column {name!r} holds numbers too large to square. Divide it by a constant.")
        return moments

    @classmethod
    def of_array(cls, numbers: Array, weight: Array | None) -> ColumnMoments:
        xp = namespace(numbers)
        if xp is np and numbers.size > SMALL and numbers.flags.c_contiguous and is_jit_enabled():
            return _of_large(numbers, weight)
        x = as_float(numbers).T
        x = np.ascontiguousarray(x) if xp is np and x.strides[1] != 8 else x
        w = beside(np.ones(x.shape[1]), x) if weight is None else weight
        low, high, total = xp.min(x, axis=1), xp.max(x, axis=1), xp.sum(w)
        if xp.any(xp.isnan(low)) or (weight is not None and xp.any(w == 0)):
            gaps = xp.isnan(x)
            counted = ~gaps & (w > 0)
            low, high = xp.min(xp.where(counted, x, np.inf), axis=1), xp.max(xp.where(counted, x, -np.inf), axis=1)
            missing, present = as_float(gaps) @ w, as_float(counted) @ w
            x = xp.where(counted, x, 0.0)
        else:
            counted, missing, present = None, xp.zeros_like(low), xp.zeros_like(low) + total
        mean = (x @ w) / xp.where(present > 0, present, 1.0)
        gap = x - mean[:, None] if counted is None else xp.where(counted, x - mean[:, None], 0.0)
        nonzero = as_float(x != 0) @ w if xp.any(x == 0) else present
        squares = xp.vecdot(gap if weight is None else gap * w, gap)
        return cls(*map(to_host, (present, missing, nonzero, mean, squares, low, high)))

    def __add__(self, other: ColumnMoments) -> ColumnMoments:
        weight = self.weight + other.weight
        share, gap = other.weight / _positive(weight), other.mean - self.mean
        return ColumnMoments(
            weight,
            self.missing + other.missing,
            self.nonzero + other.nonzero,
            self.mean + share * gap,
            self.squares + other.squares + self.weight * share * gap * gap,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )

    def __mul__(self, factor: float) -> ColumnMoments:
        return replace(
            self, **{name: factor * getattr(self, name) for name in ("weight", "missing", "nonzero", "squares")}
        )

    @property
    def variance(self) -> Array:
        return self.squares / _positive(self.weight)

    @property
    def average(self) -> Array:
        """The mean, exact for a constant column."""
        return np.where(self.low == self.high, self.low, self.mean)


@record("statistics")
class Survey:
    """All that the design and the prior need to know of the rows so far."""

    census: Census
    columns: ColumnMoments
    target: ColumnMoments | None  # of a quantity

    def __add__(self, other: Survey) -> Survey:
        census = self.census + other.census
        columns = self._columns_in(census.schema) + other._columns_in(census.schema)
        return Survey(census, columns, self.target and other.target and self.target + other.target)

    def __mul__(self, factor: float) -> Survey:
        return Survey(self.census * factor, self.columns * factor, self.target and self.target * factor)

    @property
    def quantity(self) -> ColumnMoments:
        """The target's moments, in a regression."""
        assert self.target is not None
        return self.target

    @property
    def class_counts(self) -> Array:
        """The weight of each class, in a classifier."""
        assert self.census.classes is not None
        return self.census.classes[:-1]

    def _columns_in(self, schema: Schema) -> ColumnMoments:
        """A column that was empty until now was missing in every row."""
        own = self.census.schema.number_at
        if np.array_equal(own, schema.number_at):
            return self.columns
        absent = np.array([0, self.census.weight, 0, 0, 0, np.inf, -np.inf])
        fields = np.repeat(absent[:, None], len(schema.number_at), axis=1)
        fields[:, np.searchsorted(schema.number_at, own)] = astuple(self.columns)
        return ColumnMoments(*fields)


def measure(block: Block) -> tuple[ColumnMoments, ColumnMoments | None]:
    """The moments of a block's columns, and of its target if that is a quantity."""
    if block.target is None or block.schema.classes is not None:
        return ColumnMoments.of(block), None
    return ColumnMoments.of(block), ColumnMoments.of_array(block.target[:, None], block.weight)


def _of_large(numbers: Array, weight: Array | None) -> ColumnMoments:
    from linbayes.data.kernels import dense_sums

    w = np.ones(len(numbers)) if weight is None else np.ascontiguousarray(weight)
    shift = numbers[w.argmax()].astype(float)  # any of a column's own values keeps the sums small
    if (gaps := np.isnan(shift)).any():
        shift[gaps] = np.nan_to_num(np.fmax.reduce(numbers[w > 0][:, gaps], axis=0, initial=np.nan))
    missing, first, second, low, high, nonzero = dense_sums(numbers, w, shift)
    present = np.where(low <= high, w.sum() - missing, 0)
    return _from_sums(present, missing, nonzero, shift, first, second, low, high)


def _of_sparse(block: Block) -> ColumnMoments:
    from linbayes.data.kernels import sparse_sums

    matrix = block.csr
    w = block.weights()
    sums = np.zeros((matrix.shape[1], 8))
    sums[:, 3:5] = np.inf, -np.inf
    sparse_sums(matrix.indptr, matrix.indices, matrix.data, w, sums)
    missing, first, second, low, high, nonzero, shift, _ = sums.T
    zeros = w.sum() - missing - nonzero
    zeros[zeros < 1e-12 * w.sum()] = 0
    nothing, edge = np.zeros(len(zeros)), np.where(zeros > 0, 0, np.inf)
    stored = _from_sums(nonzero, missing, nonzero, shift, first, second, low, high)
    return stored + ColumnMoments(zeros, nothing, nothing, nothing, nothing, edge, -edge)


def _from_sums(
    weight: Array, missing: Array, nonzero: Array, shift: Array, first: Array, second: Array, low: Array, high: Array
) -> ColumnMoments:
    gap = first / _positive(weight)
    return ColumnMoments(weight, missing, nonzero, shift + gap, np.maximum(second - gap * first, 0), low, high)


def _positive(weight: Array) -> Array:
    return np.where(weight > 0, weight, 1)
