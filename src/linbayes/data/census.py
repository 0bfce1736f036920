"""The first pass: which levels and classes there are, and their weights. It does not touch the numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linbayes.core.arrays import as_float, namespace, on_device
from linbayes.core.errors import InputError
from linbayes.core.records import record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import Schema, positions


@record("counts")
class Census:
    """Each array of `levels`, and `classes`, holds one weight a code and then the weight of missing cells."""

    schema: Schema
    rows: int
    unlabelled: int
    weight: float
    levels: dict[int, Array]
    classes: Array | None
    is_sparse: bool = False  # whether any rows came as a sparse matrix

    @classmethod
    def of(cls, block: Block) -> Census:
        schema, weight = block.schema, block.weight
        target = block.target
        assert target is not None
        xp = namespace(target)
        levels = {
            at: tally(codes, weight, len(schema.levels[at]))
            for at, codes in zip(schema.category_at, block.codes, strict=True)
        }
        if schema.classes is None and xp.any(xp.isinf(target)):
            where = block.where(int(xp.nonzero(xp.isinf(target))[0][0]))
            raise InputError(f"The target holds infinity in {where}. Give it a number, or remove the row.")
        classes = None if schema.classes is None else tally(target, weight, len(schema.classes))
        unlabelled = int(xp.count_nonzero(xp.isnan(target) if classes is None else target < 0))
        total = float(len(block) if weight is None else xp.sum(weight))
        return cls(schema, len(block), unlabelled, total, levels, classes, block.is_sparse)

    def __add__(self, other: Census) -> Census:
        schema = self.schema + other.schema
        left, right = self.aligned(schema), other.aligned(schema)
        return Census(
            schema,
            self.rows + other.rows,
            self.unlabelled + other.unlabelled,
            self.weight + other.weight,
            {at: left.levels[at] + right.levels[at] for at in schema.levels},
            None if left.classes is None else left.classes + right.classes,
            self.is_sparse or other.is_sparse,
        )

    def aligned(self, schema: Schema) -> Census:
        own = self.schema
        if own is schema:
            return self
        levels = {
            at: _moved(self.levels.get(at, np.array([self.weight])), own.levels.get(at, ()), wanted)
            for at, wanted in schema.levels.items()
        }
        classes = self.classes
        if own.classes is not None and schema.classes is not None:
            assert classes is not None
            classes = _moved(classes, own.classes.tolist(), schema.classes.tolist())
        return replace(self, schema=schema, levels=levels, classes=classes)

    def __mul__(self, factor: float) -> Census:
        levels = {at: factor * counts for at, counts in self.levels.items()}
        classes = None if self.classes is None else factor * self.classes
        return replace(self, weight=factor * self.weight, levels=levels, classes=classes)

    def pruned(self) -> Census:
        """Without the levels and classes that only rows of weight zero have."""
        schema = self.schema
        if all(counts[:-1].all() for counts in [*self.levels.values(), self.classes] if counts is not None):
            return self
        levels = {
            at: tuple(level for level, count in zip(schema.levels[at], counts, strict=False) if count)
            for at, counts in self.levels.items()
        }
        classes = None if schema.classes is None or self.classes is None else schema.classes[self.classes[:-1] > 0]
        return self.aligned(replace(schema, levels=levels, classes=classes))


def tally(codes: Array, weight: Array | None, size: int) -> Array:
    """The weight of each code below `size`, and then of the missing."""
    if on_device(codes):
        xp = namespace(codes)
        members = (as_float(codes == code) for code in [*range(size), -1])
        return np.array([float(xp.sum(member if weight is None else member * weight)) for member in members])
    if weight is None and size <= 8:
        return np.array([np.count_nonzero(codes == code) for code in [*range(size), -1]], float)
    counts = np.bincount(np.maximum(codes + 1, 0), weight, size + 1)
    return np.concatenate([counts[1:], counts[:1]], dtype=float)


def _moved(counts: Array, levels: Sequence[Any], wanted: Sequence[Any]) -> Array:
    to = positions(levels, wanted)
    moved = np.zeros(len(wanted) + 1)
    moved[to[to >= -1]] = counts[to >= -1]
    return moved
