"""The numeric columns, each with a slope."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from linbayes.core.arrays import as_float, beside, namespace
from linbayes.core.jit import SMALL, is_jit_enabled
from linbayes.core.typing import Array, Sparse
from linbayes.data.block import Block
from linbayes.data.moments import Survey
from linbayes.data.schema import Schema
from linbayes.linalg.features import Features
from linbayes.terms.base import Term

_TELLING_CELLS = 30  # non-zeros, from which a sparse column shows its own unit


@dataclass(frozen=True, eq=False)
class Linear(Term):
    """The features are each number, centred, and then an indicator for each number that has had missing cells."""

    centre: Array  # each number's mean, or 0 if it is mostly zero, so that sparse columns stay so
    fill: Array  # what stands for a missing cell: the mean
    indicated: Array  # the numbers that have an indicator

    @classmethod
    def of(cls, survey: Survey, centres: bool) -> Linear:
        columns = survey.columns
        fill = columns.average
        is_centred = centres & (2 * columns.nonzero >= columns.weight)
        return cls(np.where(is_centred, fill, 0), fill, np.flatnonzero(columns.missing))

    @property
    def size(self) -> int:
        return len(self.centre) + len(self.indicated)

    def columns(self, schema: Schema) -> Array:
        return np.concatenate([schema.number_at, schema.number_at[self.indicated]])

    def names(self, schema: Schema) -> list[str]:
        names = [schema.column_names[at] for at in schema.number_at]
        return names + [f"{names[at]} (missing)" for at in self.indicated]

    def steps(self, survey: Survey) -> Array:
        """A number's sd; its step, if it has two values; its non-zeros' root mean square, if it is mostly zero."""
        columns = survey.columns
        varies = columns.low < columns.high
        low = np.where(varies, columns.low, 0)
        high = np.where(varies, columns.high, 0)
        variance = columns.variance
        mean = columns.mean
        steps = np.sqrt(variance)
        is_sparse = (2 * columns.nonzero < columns.weight) & (columns.nonzero > 0)
        if is_sparse.any():
            squares = columns.squares + columns.weight * mean**2
            steps[is_sparse] = np.sqrt(squares[is_sparse] / columns.nonzero[is_sparse])
        # The variance reaches (high − mean)(mean − low) only when every value is one of the two.
        rounding = 1e-9 * variance + 1e-14 * abs(mean) * (high - low)
        steps = np.where((high - mean) * (mean - low) - variance <= rounding, high - low, steps)
        if survey.census.is_sparse and is_sparse.any():
            steps[is_sparse] = _pooled(steps[is_sparse], columns.nonzero[is_sparse])
        # A constant column is zero once centred. Where nothing is centred, it acts as the intercept.
        steps = np.where(varies, steps, abs(columns.average - self.centre))
        return np.concatenate([steps, 1.0 * (columns.weight[self.indicated] > 0)])

    def spans(self, survey: Survey) -> Array:
        columns = survey.columns
        furthest = np.maximum(columns.high - self.centre, self.centre - columns.low)
        return np.concatenate([np.maximum(furthest, 0), np.ones(len(self.indicated))])

    def counts(self, survey: Survey) -> Array:
        columns = survey.columns
        return np.concatenate([columns.nonzero, columns.missing[self.indicated]])

    def features(self, block: Block, is_complete: bool) -> Features:
        """These features and then the constant, all dense. A block that `is_complete` is known to have no gap."""
        numbers = block.numbers.toarray() if isinstance(block.numbers, sparse.csr_array) else block.numbers
        return Features.of(self._dense(numbers, block, is_complete))

    def features_in_place(self, block: Block) -> Features | None:
        """The same without a copy, if the block allows it."""
        if len(self.indicated) or not _is_large_by_row(block.numbers):
            return None
        from linbayes.linalg.centred import CentredFeatures

        return CentredFeatures(block.numbers, self.centre, partial(self._dense, block.numbers, block, False))

    def sparse_features(self, block: Block) -> Features:
        """The same for a sparse block. Centred columns, which are mostly not zero, join the dense part."""
        matrix: Sparse = block.numbers
        if len(self.indicated) or not np.isfinite(matrix.data.sum()):
            block.refuse_infinities()
            gaps = np.isnan(matrix.data)
            cells = (matrix.indices.copy(), matrix.indptr)
            indicators = sparse.csr_array((1.0 * gaps, *cells), matrix.shape)[:, self.indicated]
            filled = sparse.csr_array((np.where(gaps, self.fill[cells[0]], matrix.data), *cells), matrix.shape)
            matrix = sparse.hstack([filled, indicators], format="csr")
            matrix.eliminate_zeros()
        centred = self.centred
        dense = np.ones((len(centred) + 1, len(block)))
        if len(centred):
            dense[:-1] = matrix[:, centred].toarray().T - self.centre[centred, None]
            matrix = matrix.copy()
            matrix.data[np.isin(matrix.indices, centred)] = 0
            matrix.eliminate_zeros()
        return Features(self.size + 1, dense, np.append(centred, self.size), matrix, slice(0, self.size))

    @cached_property
    def centred(self) -> Array:
        return np.flatnonzero(self.centre)

    def transfer_entries(
        self, schema: Schema, constant_at: int, new: Linear, new_schema: Schema
    ) -> list[tuple[Array, Array, Array]]:
        """Rows, columns and values of the matrix that gives `new`'s features from these and the constant."""
        ours = schema.number_at
        theirs = new_schema.number_at
        _, here, there = np.intersect1d(ours, theirs, return_indices=True)
        _, gap_here, gap_there = np.intersect1d(ours[self.indicated], theirs[new.indicated], return_indices=True)
        shift = new.fill - new.centre  # stands for a column that was empty here
        shift[there] = self.centre[here] - new.centre[there]
        was_empty = np.flatnonzero(~np.isin(theirs[new.indicated], ours))
        refilled = np.flatnonzero(np.isin(ours[self.indicated], theirs))
        filled_there = np.searchsorted(theirs, ours[self.indicated[refilled]])
        constant = np.array(constant_at)
        one = np.array(1.0)
        return [
            (there, here, one),
            (np.arange(len(theirs)), constant, shift),
            (filled_there, len(ours) + refilled, new.fill[filled_there] - self.fill[self.indicated[refilled]]),
            (len(theirs) + gap_there, len(ours) + gap_here, one),
            (len(theirs) + was_empty, constant, one),
        ]

    def _dense(self, numbers: Array, block: Block, is_complete: bool) -> Array:
        """(features, rows), laid out as `numbers` is wherever a transposition would cost."""
        xp = namespace(numbers)
        rows, width = numbers.shape
        tail = np.zeros(self.size + 1 - width)
        tail[-1] = 1
        if xp is not np:
            centred = as_float(numbers).T - beside(self.centre[:, None], numbers)
            dense = xp.concat([centred, xp.broadcast_to(beside(tail[:, None], numbers), (len(tail), rows))])
        elif _is_large_by_row(numbers):
            from linbayes.linalg.kernels import centre_rows

            dense = np.empty((rows, self.size + 1)).T
            is_complete = centre_rows(np.ascontiguousarray(numbers), self.centre, tail, dense.T)
        else:
            dense = np.empty((self.size + 1, rows))
            np.subtract(numbers.T, self.centre[:, None], out=dense[:width])
            dense[width:] = tail[:, None]
        if not is_complete and not xp.all(finite := xp.isfinite(dense)):
            if xp.any(xp.isinf(dense)):
                block.refuse_infinities()
            filled = beside((self.fill - self.centre)[:, None], numbers)
            dense[:width, :] = xp.where(finite[:width, :], dense[:width, :], filled)
            dense[width:-1, :] = as_float(~xp.take(finite, beside(self.indicated, numbers), axis=0))
        return dense


def _pooled(steps: Array, nonzero: Array) -> Array:
    """A few values say little of a column's unit, so the columns of a sparse matrix lean on their median step."""
    typical = np.median(steps)
    return typical * (steps / typical) ** np.minimum(nonzero / _TELLING_CELLS, 1)


def _is_large_by_row(numbers: Array) -> bool:
    """With rows long enough for vector instructions."""
    return (
        isinstance(numbers, np.ndarray)
        and numbers.size > SMALL
        and numbers.shape[1] >= 12
        and numbers.strides[0] > numbers.strides[1]
        and is_jit_enabled()
    )
