"""How columns become the features of a regression, as plain data.

The features, in order: each number, centred; an indicator for each number that has had missing cells; the
constant 1; each level of each category, with missing cells as one more level where there have been any.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from linbayes.core.arrays import as_float, beside, namespace
from linbayes.core.jit import SMALL, is_jit_enabled
from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.moments import Survey
from linbayes.data.rows import Rows
from linbayes.data.schema import Schema, positions


@record
class Design:
    schema: Schema
    intercept: bool
    baseline: bool  # whether each category's first level is its zero, rather than the average level
    centre: Array  # of each number: its mean, or 0 if it is mostly zero, so that sparse columns stay so
    fill: Array  # of each number: its mean
    indicated: Array  # which numbers have an indicator
    shares: tuple[Array, ...]  # of each category: the share of the rows at each of its features

    def __post_init__(self) -> None:
        numbers = (len(self.schema.number_at),)
        check_shapes(centre=(self.centre, numbers), fill=(self.fill, numbers))
        for at, shares in zip(self.schema.category_at, self.shares, strict=True):
            gap = len(shares) > len(self.schema.levels[at])
            check_shapes(shares=(shares, (len(self.schema.levels[at]) + gap,)))

    @classmethod
    def of(cls, survey: Survey, intercept: bool, baseline: bool) -> Design:
        census, columns = survey.census, survey.columns
        fill = columns.average
        centre = np.where(intercept & (2 * columns.nonzero >= columns.weight), fill, 0)
        counts = [census.levels[at] for at in census.schema.category_at]
        shares = tuple((each if each[-1] else each[:-1]) / (census.weight or 1) for each in counts)
        return cls(census.schema, intercept, baseline, centre, fill, np.flatnonzero(columns.missing), shares)

    @cached_property
    def constant(self) -> int:
        """The position of the constant feature."""
        return len(self.centre) + len(self.indicated)

    @cached_property
    def factors(self) -> list[slice]:
        """The features of each category."""
        ends = np.cumsum([self.constant + 1, *map(len, self.shares)]).tolist() if self.shares else []
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def size(self) -> int:
        return self.constant + 1 + sum(map(len, self.shares))

    @cached_property
    def column_of(self) -> Array:
        """The position in the table of each feature's column; the constant comes after the last."""
        numbers = self.schema.number_at
        categories = np.repeat(np.array(self.schema.category_at, int), list(map(len, self.shares)))
        return np.concatenate([numbers, numbers[self.indicated], [self.schema.width], categories])

    @cached_property
    def names(self) -> list[str]:
        columns, numbers = self.schema.column_names, self.schema.number_at
        names = [columns[at] for at in numbers] + [f"{columns[at]} (missing)" for at in numbers[self.indicated]]
        names.append("intercept")
        for at, shares in zip(self.schema.category_at, self.shares, strict=True):
            levels = [f"{columns[at]}={level}" for level in self.schema.levels[at]]
            names += [*levels, f"{columns[at]} (missing)"][: len(shares)]
        return names

    def rows(self, block: Block, extended: bool = False) -> Rows:
        """A block's features. `extended` is for rows not seen in training: see `extend`."""
        size = self.size + 2 * len(self.shares) * extended
        few = size <= 256 and len(block) * size <= SMALL
        if block.is_sparse and not few:
            return self._sparse_rows(block, size)
        if size == len(self.centre) + 1 and _is_large_by_row(block.numbers):
            from linbayes.data.plain_rows import PlainRows

            return PlainRows(block, self.centre, partial(self._dense, block.numbers, block, False))
        surveyed = not extended and block.weight is None and not len(self.indicated)
        dense = self._dense(block.numbers.toarray() if block.is_sparse else block.numbers, block, surveyed)
        if not self.shares:
            return Rows(block, size, dense, slice(0, size))
        slots = np.array([slot[codes] for slot, codes in zip(self.slots(extended), block.codes, strict=True)])
        first = self.constant + 1
        if few:
            levels = np.zeros((size - first, len(block)))
            levels[slots, np.arange(len(block))] = 1
            return Rows(block, size, np.concatenate([dense, levels]), slice(0, size))
        starts = np.arange(0, slots.size + 1, len(slots), dtype=np.int32)
        levels = sparse.csr_array((np.ones(slots.size), slots.T.ravel(), starts), (len(block), size - first))
        return Rows(block, size, dense, slice(0, first), levels, slice(first, size))

    def slots(self, extended: bool) -> list[Array]:
        """For each category, the feature (counted from the first level) of each code, UNSEEN and MISSING."""
        return self._slots[extended]

    def extend(self, values: Array, power: int = 1) -> Array:
        """Values by feature, with two more for each category: for an unseen level, the average over its levels,
        and for a missing cell where training had none, the average over the rows. `power` is 2 for variances.
        """
        extra = [
            values[..., factor] @ np.array([np.full(len(shares), 1 / len(shares)), shares]).T ** power
            for factor, shares in zip(self.factors, self.shares, strict=True)
        ]
        return np.concatenate([values, *extra], axis=-1) if extra else values

    def transfer_to(self, other: Design) -> Any:
        """The sparse matrix A such that, on rows that this design has seen, other's features = A · ours."""
        ours, theirs = self.schema.number_at, other.schema.number_at
        _, here, there = np.intersect1d(ours, theirs, return_indices=True)
        _, gap_here, gap_there = np.intersect1d(ours[self.indicated], theirs[other.indicated], return_indices=True)
        shift = other.fill - other.centre  # stands for a column that was empty here
        shift[there] = self.centre[here] - other.centre[there]
        was_empty = np.flatnonzero(~np.isin(theirs[other.indicated], ours))
        refilled = np.flatnonzero(np.isin(ours[self.indicated], theirs))
        filled_there = np.searchsorted(theirs, ours[self.indicated[refilled]])
        entries: list[tuple[Any, Any, Any]] = [
            (there, here, 1),
            (np.arange(len(theirs)), self.constant, shift),
            (filled_there, len(ours) + refilled, other.fill[filled_there] - self.fill[self.indicated[refilled]]),
            (len(theirs) + gap_there, len(ours) + gap_here, 1),
            (np.append(len(theirs) + was_empty, other.constant), self.constant, 1),
        ]
        own_factors = dict(zip(self.schema.category_at, self.factors, strict=True))
        for at, factor in zip(other.schema.category_at, other.factors, strict=True):
            levels = other.schema.levels[at]
            to = positions(self.schema.levels.get(at, ()), levels)
            to[-1] = len(levels)
            own = own_factors.get(at, slice(self.constant, self.constant + 1))
            to = to[: own.stop - own.start]
            kept = np.flatnonzero((to >= 0) & (factor.start + to < factor.stop))
            entries.append((factor.start + to[kept], own.start + kept, 1))
        rows, columns, values = map(np.concatenate, zip(*(np.broadcast_arrays(*e) for e in entries), strict=True))
        return sparse.csr_array((values, (rows, columns)), (other.size, self.size), dtype=float)

    @cached_property
    def _slots(self) -> tuple[list[Array], list[Array]]:
        plain, extended, first = [], [], self.constant + 1
        for index, (at, factor) in enumerate(zip(self.schema.category_at, self.factors, strict=True)):
            levels, extra = range(factor.start, factor.start + len(self.schema.levels[at])), self.size + 2 * index
            missing = factor.stop - 1 if levels.stop < factor.stop else extra + 1
            extended.append(np.array([*levels, extra, missing], np.int32) - first)
            plain.append(np.minimum(extended[-1], factor.stop - 1 - first))  # only rows of weight 0 get past
        return plain, extended

    def _dense(self, numbers: Array, block: Block, is_complete: bool) -> Array:
        """(features up to the constant, rows), laid out as `numbers` is wherever a transposition would cost."""
        xp, (rows, width) = namespace(numbers), numbers.shape
        tail = np.zeros(self.constant + 1 - width)
        tail[-1] = 1
        if xp is not np:
            centred = as_float(numbers).T - beside(self.centre[:, None], numbers)
            dense = xp.concat([centred, xp.broadcast_to(beside(tail[:, None], numbers), (len(tail), rows))])
        elif _is_large_by_row(numbers):
            from linbayes.data.kernels import centre_rows

            dense = np.empty((rows, self.constant + 1)).T
            is_complete = centre_rows(np.ascontiguousarray(numbers), self.centre, tail, dense.T)
        else:
            dense = np.empty((self.constant + 1, rows))
            np.subtract(numbers.T, self.centre[:, None], out=dense[:width])
            dense[width:] = tail[:, None]
        if not is_complete and not xp.all(finite := xp.isfinite(dense)):
            if xp.any(xp.isinf(dense)):
                block.refuse_infinities()
            filled = beside((self.fill - self.centre)[:, None], numbers)
            dense[:width, :] = xp.where(finite[:width, :], dense[:width, :], filled)
            dense[width:-1, :] = as_float(~xp.take(finite, beside(self.indicated, numbers), axis=0))
        return dense

    def _sparse_rows(self, block: Block, size: int) -> Rows:
        """Centred columns, which are mostly not zero, join the dense part."""
        matrix = block.numbers
        if len(self.indicated) or not np.isfinite(matrix.data.sum()):
            block.refuse_infinities()
            gaps, cells = np.isnan(matrix.data), (matrix.indices.copy(), matrix.indptr)
            indicators = sparse.csr_array((1.0 * gaps, *cells), matrix.shape)[:, self.indicated]
            filled = sparse.csr_array((np.where(gaps, self.fill[cells[0]], matrix.data), *cells), matrix.shape)
            matrix = sparse.hstack([filled, indicators], format="csr")
            matrix.eliminate_zeros()
        centred = self._centred
        dense = np.ones((len(centred) + 1, len(block)))
        if len(centred):
            dense[:-1] = matrix[:, centred].toarray().T - self.centre[centred, None]
            matrix = matrix.copy()
            matrix.data[np.isin(matrix.indices, centred)] = 0
            matrix.eliminate_zeros()
        return Rows(block, size, dense, np.append(centred, self.constant), matrix, slice(0, self.constant))

    @cached_property
    def _centred(self) -> Array:
        return np.flatnonzero(self.centre)


def _is_large_by_row(numbers: Array) -> bool:
    """With rows long enough for vector instructions."""
    return (
        isinstance(numbers, np.ndarray)
        and numbers.size > SMALL
        and numbers.shape[1] >= 12
        and numbers.strides[0] > numbers.strides[1]
        and is_jit_enabled()
    )
