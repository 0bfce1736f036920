"""A run of rows as numbers, the unit that every fold sees."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from linbayes.core.arrays import beside, namespace, on_device, to_host
from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Matrix, Sparse
from linbayes.data.schema import MISSING, Schema, positions

_CACHED_CELLS = 1 << 19
_DEVICE_CELLS = 1 << 26


@dataclass(frozen=True, eq=False)
class Block:
    schema: Schema
    numbers: Matrix  # (rows, numeric columns) as given: any dtype or order, CSR, on a device; NaN is missing
    codes: Array  # (categorical columns, rows): positions among the schema's levels, MISSING or UNSEEN
    texts: tuple[Any, ...] = ()  # a Polars series for each text column
    target: Array | None = None  # class codes or MISSING; or float64 with NaN
    weight: Array | None = None
    start: int = 0  # for messages: the number of rows before this block...
    origin: str = ""  # ...in this file or partition
    offset: Array | None = None  # added to each row's score
    multipliers: Array | None = None  # shaped like `codes`: the value of each level's feature, where it is not 1
    words: Sparse | None = None  # (rows, features)

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.numbers, sparse.csr_array)

    @property
    def csr(self) -> Sparse:
        """The numbers of a block that is known to be sparse."""
        assert isinstance(self.numbers, sparse.csr_array)
        return self.numbers

    def weights(self) -> Array:
        """On the host, and ones if none were given."""
        return np.ones(len(self)) if self.weight is None else to_host(self.weight)

    def split(self) -> list[Block]:
        """Views that fit a processor's cache. The cut depends on the data alone, never on the machine."""
        rows, width = self.numbers.shape
        if self.is_sparse:  # each block's gradient is as long as a row, so a block must be worth that
            size = max(256, min(1 << 16, max(_CACHED_CELLS, 12 * width) * rows // max(self.csr.nnz, 1)))
        elif on_device(self.numbers):
            size = max(1024, _DEVICE_CELLS // width)
        else:
            size = max(min(1000, 4 * _CACHED_CELLS // max(width, 1)), 16, _CACHED_CELLS // max(width, 24))
        return self.runs_of(size)

    def runs_of(self, most: int) -> list[Block]:
        """Views of about equal length, none longer than `most`."""
        rows, count = len(self), -(-len(self) // most)
        return (
            [self]
            if count == 1
            else [self.between(rows * at // count, rows * (at + 1) // count) for at in range(count)]
        )

    def between(self, first: int, last: int) -> Block:
        return Block(
            self.schema,
            _csr_view(self.numbers, first, last) if self.is_sparse else self.numbers[first:last, :],
            self.codes[:, first:last],
            tuple(text[first:last] for text in self.texts),
            None if self.target is None else self.target[first:last],
            None if self.weight is None else self.weight[first:last],
            self.start + first,
            self.origin,
            None if self.offset is None else self.offset[first:last],
            None if self.multipliers is None else self.multipliers[:, first:last],
            None if self.words is None else self.words[first:last],
        )

    def take(self, rows: Array) -> Block:
        def pick(array: Any) -> Any:
            if on_device(array):
                return namespace(array).take(array, beside(rows, array), axis=0)
            return None if array is None else array[rows]

        texts = tuple(text.gather(rows) for text in self.texts)
        return Block(
            self.schema,
            pick(self.numbers),
            self.codes[:, rows],
            texts,
            pick(self.target),
            pick(self.weight),
            offset=pick(self.offset),
            multipliers=None if self.multipliers is None else self.multipliers[:, rows],
            words=pick(self.words),
        )

    def columns(self, at: Array) -> Array:
        """Some columns of `numbers`, on the host."""
        if on_device(self.numbers):
            return to_host(namespace(self.numbers).take(self.numbers, beside(at, self.numbers), axis=1))
        return self.numbers[:, at]

    def aligned(self, schema: Schema, loosely: bool = False) -> Block:
        """The same rows in the codes and columns of `schema`."""
        own = self.schema
        if own is schema:
            return self
        codes = np.full((len(schema.category_at), len(self)), MISSING, np.int32)
        own_codes = dict(zip(own.category_at, self.codes, strict=True))
        for row, at in enumerate(schema.category_at):
            if at in own_codes:
                positions(own.levels[at], schema.levels[at], loosely).take(own_codes[at], out=codes[row])
        numbers = self.numbers
        if own.kinds != schema.kinds and not np.array_equal(own.number_at, schema.number_at):
            numbers = np.full((len(self), len(schema.number_at)), np.nan, order="F")
            _, here, there = np.intersect1d(own.number_at, schema.number_at, return_indices=True)
            shared = self.numbers[:, here]
            numbers[:, there] = shared.toarray() if isinstance(shared, sparse.csr_array) else shared
        target = self.target
        if target is not None and own.classes is not None and schema.classes is not None:
            lookup = np.maximum(positions(own.classes.tolist(), schema.classes.tolist()), MISSING)
            if not np.array_equal(lookup[:-1], np.arange(len(own.classes))):
                target = beside(lookup[to_host(target)], target)
        return Block(schema, numbers, codes, self.texts, target, self.weight, self.start, self.origin, self.offset)

    def where(self, row: int) -> str:
        return f"row {self.start + row}" + (f" of {self.origin}" if self.origin else "") + " (counting from 0)"

    def refuse_infinities(self) -> None:
        """Call when a result is not finite: raises if the cause is an infinite cell."""
        if self.is_sparse:
            cells = self.csr.tocoo()
            rows, columns = (index[np.isinf(cells.data)] for index in cells.coords)
        else:
            rows, columns = np.nonzero(np.isinf(to_host(self.numbers)))
        if len(rows):
            name = self.schema.name(self.schema.number_at[columns[0]])
            raise InputError(f"Column {name!r} holds infinity in {self.where(rows[0])}. Correct it, or leave it empty.")


def joined(blocks: list[Block]) -> list[Block]:
    """Blocks of one schema, without text, copied into one."""
    if len(blocks) < 2:
        return blocks

    def join(name: str) -> Any:
        parts = [getattr(block, name) for block in blocks]
        if sparse.issparse(parts[0]):
            return sparse.vstack(parts, format="csr")
        return None if parts[0] is None else namespace(parts[0]).concat(parts)

    fields = {name: join(name) for name in ("numbers", "target", "weight", "offset", "words")}
    multipliers = [block.multipliers for block in blocks if block.multipliers is not None]
    fields["multipliers"] = np.hstack(multipliers) if multipliers else None
    return [Block(blocks[0].schema, codes=np.hstack([block.codes for block in blocks]), **fields)]


def no_codes(rows: int) -> Array:
    return np.empty((0, rows), np.int32)


def blank(schema: Schema) -> Block:
    """One row of missing cells."""
    import polars as pl

    numbers = np.full((1, len(schema.number_at)), np.nan)
    codes = np.full((len(schema.category_at), 1), MISSING, np.int32)
    return Block(schema, numbers, codes, tuple(pl.Series([None], dtype=pl.String) for _ in schema.text_at))


def _csr_view(matrix: Any, first: int, last: int) -> Any:
    """Rows of a CSR matrix without the copy that slicing, or the constructor, would make."""
    view = sparse.csr_array((last - first, matrix.shape[1]), dtype=matrix.dtype)
    cells = slice(matrix.indptr[first], matrix.indptr[last])
    view.data, view.indices = matrix.data[cells], matrix.indices[cells]
    view.indptr = matrix.indptr[first : last + 1] - matrix.indptr[first]
    return view
