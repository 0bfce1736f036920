"""Counts by class of values that may first appear in any batch."""

from __future__ import annotations

import numpy as np

from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.generative.densities.base import class_count, widened


@record("tally")
class Tally:
    """`counts` is (classes, keys). Keys are sorted, and each has been seen."""

    keys: Array
    counts: Array

    def __post_init__(self) -> None:
        check_shapes(counts=(self.counts, (len(self.counts), len(self.keys))))

    @classmethod
    def of_codes(cls, block: Block, codes: Array, keys: Array) -> Tally:
        """Each row's code is its position among `keys`, or −1."""
        slots = len(keys) + 1
        cells = np.asarray(block.target, np.intp) * slots + codes + 1
        counts = np.bincount(cells, block.weight, class_count(block) * slots).reshape(-1, slots)
        return cls.of_table(keys, counts[:, 1:])

    @classmethod
    def of_table(cls, keys: Array, counts: Array) -> Tally:
        seen = counts.any(axis=0)
        return cls(keys[seen], np.ascontiguousarray(counts[:, seen], float))

    @classmethod
    def of_numbers(cls, block: Block, cells: Array) -> Tally:
        keys, codes = np.unique(cells, return_inverse=True)
        keys = keys[~np.isnan(keys)]
        return cls.of_codes(block, np.where(codes < len(keys), codes, -1), keys)

    def __add__(self, other: Tally) -> Tally:
        if np.array_equal(self.keys, other.keys):
            return Tally(self.keys, self.counts + other.counts)
        keys = np.sort(np.concatenate([self.keys, other.keys]), kind="stable")  # merges the two sorted runs
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        return Tally(keys, widened(self.counts, self.keys, keys, 1) + widened(other.counts, other.keys, keys, 1))

    def regrouped(self, keys: Array) -> Tally:
        """With new keys in the same order, adding up the neighbours that now share one."""
        keys, starts = np.unique(keys, return_index=True)
        return Tally(keys, np.add.reduceat(self.counts, starts, axis=1))
