"""What every density offers. Scores are (classes, rows), so that sums over classes run along memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from linbayes.core.arrays import as_float, on_device, to_host
from linbayes.core.jit import SMALL, is_jit_enabled
from linbayes.core.typing import Array, Matrix
from linbayes.data.block import Block
from linbayes.data.schema import Schema

LOG_2PI = float(np.log(2 * np.pi))
FARTHEST = 1e100  # in sds; beyond it, squares would overflow
IMPOSSIBLE = 1e6  # the surprise, in nats, of a change in a column that never varied

_DENSE_CELLS = 1 << 19


@dataclass(frozen=True)
class Evidence:
    """What some columns say of some rows. The evidence of independent columns adds."""

    log: Array  # ln p(cells | class)
    mean: Array | float = 0.0  # of −ln p over the class's typical rows, with the same cells present and tokens aside
    variance: Array | float = 0.0
    unseen: Array | float = 0.0  # the surprise of what `log` skips because training never showed it
    length: Array | float = 0.0  # tokens

    def __add__(self, other: Evidence) -> Evidence:
        return Evidence(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


Cells = tuple[Array, Array, Evidence]  # rows, columns, and the evidence of each such cell
Description = tuple[int, str, Array]  # a column, a parameter's name, and its value in each class


class Density(ABC):
    """p(some columns | class), with missing cells marginalised."""

    @abstractmethod
    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        """With `held`, each row is scored as if that much of its weight had been kept out of training."""

    @abstractmethod
    def cells(self, block: Block) -> Iterator[Cells]:
        """The evidence, column by column."""

    @abstractmethod
    def describe(self, schema: Schema) -> Iterator[Description]: ...

    def log_density(self, block: Block) -> Array:
        return self.evidence(block).log

    def log_odds(self, block: Block) -> Array:
        """The log density, but for a term that all classes share."""
        return self.log_density(block)

    def unshrunk(self) -> Density:
        """The same about the sample means. Shrunk at every step of EM, the classes would drift together."""
        return self

    def unseen_columns(self, block: Block) -> list[int]:
        """The columns of numbers that serve as categories and hold a new one."""
        return []


@dataclass(frozen=True)
class Growth:
    """From one schema to another that has all its classes, levels and columns."""

    old: Schema
    new: Schema

    def classes(self, array: Array) -> Array:
        assert self.old.classes is not None and self.new.classes is not None
        return widened(array, self.old.classes, self.new.classes, 0)

    def table(self, array: Array, old: Array, new: Array) -> Array:
        """An array of (classes, columns)."""
        return widened(self.classes(array), old, new, 1)


def widened(array: Array, keys: Array, wanted: Array, axis: int) -> Array:
    """From an entry for each of the sorted `keys` along `axis` to one for each of `wanted`, new ones zero."""
    if len(keys) == len(wanted):
        return array
    wide = np.zeros((*array.shape[:axis], len(wanted), *array.shape[axis + 1 :]))
    if len(keys):
        wide[(slice(None),) * axis + (np.searchsorted(wanted, keys),)] = array
    return wide


def numbers_of(block: Block, columns: Array) -> Matrix:
    """Some columns of the schema, stored as they came."""
    if len(columns) == block.numbers.shape[1]:
        return block.numbers
    return block.numbers[:, np.searchsorted(block.schema.number_at, columns)]


def floats_of(block: Block, columns: Array) -> Array:
    """Some columns as a dense float64 array, wherever the block is."""
    numbers = numbers_of(block, columns)
    return as_float(numbers.toarray() if isinstance(numbers, sparse.csr_array) else numbers)


def finite_floats(block: Block, columns: Array) -> Array:
    numbers = to_host(floats_of(block, columns))
    if np.isinf(numbers).any():
        block.refuse_infinities()
    return numbers


def pieces(block: Block) -> list[Block]:
    """Runs of rows that fit the cache even when made dense."""
    return block.runs_of(max(1, _DENSE_CELLS // block.schema.width)) if block.is_sparse else Block.split(block)


def labels_of(block: Block) -> Array:
    return to_host(block.target)


def class_count(block: Block) -> int:
    return len(block.schema.classes)  # type: ignore[arg-type]


def members(block: Block) -> Iterator[tuple[int, Array]]:
    """Each class that the block has, and its rows."""
    target = labels_of(block).astype(np.int16)  # which NumPy sorts by radix
    order, ends = np.argsort(target, kind="stable"), np.cumsum(np.bincount(target))
    return ((k, rows) for k, rows in enumerate(np.split(order, ends[:-1])) if len(rows))


def grid(block: Block, columns: Array) -> tuple[Array, Array]:
    """The row and column of every cell, row by row."""
    return np.repeat(np.arange(len(block)), len(columns)), np.tile(columns, len(block))


def ratio(top: Array | float, bottom: Array | float, otherwise: Array | float = 0.0) -> Array:
    if not isinstance(bottom, (int, float)) and bottom.ndim and bottom.size and bottom.min() > 0:
        return top / bottom
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)


def is_large(numbers: Array, passes: int = 1) -> bool:
    """Whether to use a compiled loop. Small inputs never wait for the compiler."""
    return not on_device(numbers) and numbers.size * passes >= SMALL and is_jit_enabled()


def kernels() -> Any:
    from linbayes.generative.densities import compiled

    return compiled


def on_host(block: Block) -> Block:
    if not on_device(block.numbers):
        return block
    return replace(block, numbers=to_host(block.numbers), target=to_host(block.target), weight=to_host(block.weight))
