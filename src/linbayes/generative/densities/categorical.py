"""Columns that take one of several levels: categories, and numbers that serve as categories."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np

from linbayes.core.records import record
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import MISSING, UNSEEN, Schema, check_levels, positions
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Cells, Density, Description, Evidence, Growth
from linbayes.generative.densities.smoothing import MEstimate, Shares
from linbayes.generative.densities.tally import Tally

_SLOTS = 256  # whole numbers below this index a table directly
_MOST_SLOT_TABLES = 1 << 14  # classes × columns


@record("level_counts")
class LevelCounts:
    """A tally for each column. Its keys are the schema's codes, or the numbers themselves."""

    tallies: dict[int, Tally]

    @classmethod
    def of(cls, block: Block, columns: Array) -> LevelCounts:
        slots = _slot_counts(block, columns) if _suits_slots(block, columns) else None
        if slots is None:
            return cls({at: _tally(block, at) for at in columns.tolist()})
        keys = np.arange(_SLOTS, dtype=float)
        return cls({at: Tally.of_table(keys, slots[:, j]) for j, at in enumerate(columns.tolist())})

    def __add__(self, other: LevelCounts) -> LevelCounts:
        return LevelCounts(add_by_key(self.tallies, other.tallies))

    def grown(self, growth: Growth, columns: Array) -> LevelCounts:
        def grown(at: int, tally: Tally) -> Tally:
            old, new = growth.old.levels.get(at), growth.new.levels.get(at, ())
            keys = tally.keys if old is None else positions(old, new)[tally.keys]
            return Tally(keys, growth.classes(tally.counts))

        return LevelCounts({at: grown(at, tally) for at, tally in self.tallies.items()})

    def density(self, schema: Schema, smoothing: float | MEstimate) -> Categorical:
        return Categorical([Levels(at, tally, smoothing) for at, tally in self.tallies.items()])


class Levels:
    """One column's probabilities. Its tables end in two zeros, for the codes UNSEEN and MISSING."""

    def __init__(self, column: int, tally: Tally, smoothing: float | MEstimate) -> None:
        self.column, self.keys, self.shares = column, tally.keys, Shares(tally.counts, smoothing)
        logs = self.shares.log_table()
        self.table = np.hstack([logs, np.zeros((len(logs), 2))])
        self.entropy = -(np.exp(logs) * logs).sum(axis=1, keepdims=True)
        self.variance = (np.exp(logs) * (logs + self.entropy) ** 2).sum(axis=1, keepdims=True)

    def codes(self, block: Block) -> Array:
        if self.column in block.schema.levels:
            lookup = np.full(len(block.schema.levels[self.column]) + 2, UNSEEN)
            lookup[self.keys], lookup[MISSING] = np.arange(len(self.keys)), MISSING
            return lookup[_codes_of(block, self.column)]
        cells = column_of(block, self.column)
        found = np.searchsorted(self.keys, cells)
        is_known = np.append(self.keys, np.nan)[found] == cells
        return np.where(is_known, found, np.where(np.isnan(cells), MISSING, UNSEEN))

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        codes = self.codes(block)
        log, present, unseen = self.table[:, codes], codes != MISSING, self._is_unseen(block, codes)
        if held is not None and len(rows := np.flatnonzero(codes >= 0)):
            own = base.labels_of(block)[rows]
            logs, seen = self.shares.log_without(codes[rows], own, held[rows], held[rows])
            log[:, rows], unseen[rows] = logs * seen, ~seen
        return Evidence(log, self.entropy * present, self.variance * present, self.shares.unseen_surprise * unseen)

    def _is_unseen(self, block: Block, codes: Array) -> Array:
        return codes == UNSEEN

    def names(self, schema: Schema) -> list[str]:
        return level_names(schema, self.column, self.keys)


class Categorical(Density):
    def __init__(self, levels: list[Levels]) -> None:
        self.levels, self.columns = levels, np.array([each.column for each in levels])

    def log_density(self, block: Block) -> Array:
        if not self._has_slots(block):
            return reduce(np.add, (each.table.take(each.codes(block), axis=1) for each in self.levels))
        assert self._slots is not None
        table, x = self._slots[0], base.numbers_of(block, self.columns)
        scores = np.empty((table.shape[2], len(block)))
        base.kernels().slot_scores(x, table, scores)
        if np.isnan(scores[0]).any():  # an odd cell, which may be an infinity
            return self.evidence(block).log
        return scores[: len(self.levels[0].table)]

    def unseen_columns(self, block: Block) -> list[int]:
        if self._has_slots(block):
            assert self._slots is not None
            x = base.numbers_of(block, self.columns)
            if not base.kernels().has_unknown_slot(x, self._slots[1]):
                return []
        numeric = (each for each in self.levels if each.column not in block.schema.levels)
        return [each.column for each in numeric if (each.codes(block) == UNSEEN).any()]

    def _has_slots(self, block: Block) -> bool:
        return _suits_slots(block, self.columns) and self._slots is not None

    @cached_property
    def _slots(self) -> tuple[Array, Array] | None:
        """The tables by slot, and which slots are known; None unless all keys are small whole numbers."""
        keys = np.concatenate([each.keys for each in self.levels])
        if any(type(each) is not Levels for each in self.levels) or not np.isin(keys, range(_SLOTS)).all():
            return None
        classes, size = len(self.levels[0].table), int(keys.max(initial=0)) + 1
        table = np.zeros((len(self.levels), size + 2, -(-classes // 4) * 4))
        known = np.zeros(table.shape[:2], bool)
        for j, each in enumerate(self.levels):
            table[j, each.keys.astype(int), :classes] = each.table[:, :-2].T
            known[j, each.keys.astype(int)] = True
        known[:, size], table[:, size + 1] = True, np.nan
        return table, known

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        return reduce(add, (each.evidence(block, held) for each in self.levels))

    def cells(self, block: Block) -> Iterator[Cells]:
        for each in self.levels:
            yield *base.grid(block, np.array([each.column])), each.evidence(block)

    def describe(self, schema: Schema) -> Iterator[Description]:
        for each in self.levels:
            for name, logs in zip(each.names(schema), each.table.T, strict=False):
                yield each.column, f"P({name})", np.exp(logs)


def level_names(schema: Schema, at: int, keys: Array) -> list[str]:
    levels = schema.levels.get(at)
    return [f"{key:.15g}" if levels is None else str(levels[key]) for key in keys]


def add_by_key(left: dict, right: dict) -> dict:
    return {key: add(left.get(key), right.get(key)) for key in sorted(left.keys() | right.keys())}


def column_of(block: Block, at: int) -> Array:
    return base.finite_floats(block, np.array([at]))[:, 0]


def _codes_of(block: Block, at: int) -> Array:
    return block.codes[block.schema.category_at.index(at)]


def _tally(block: Block, at: int) -> Tally:
    if at in block.schema.levels:
        return Tally.of_codes(block, _codes_of(block, at), np.arange(len(block.schema.levels[at])))
    tally = Tally.of_numbers(block, column_of(block, at))
    check_levels(block.schema.name(at), len(tally.keys))
    return tally


def _suits_slots(block: Block, columns: Array) -> bool:
    is_numeric = not block.is_sparse and block.schema.levels.keys().isdisjoint(columns.tolist())
    return is_numeric and base.is_large(block.numbers) and len(columns) * base.class_count(block) <= _MOST_SLOT_TABLES


def _slot_counts(block: Block, columns: Array) -> Array | None:
    counts = np.zeros((base.class_count(block), len(columns), _SLOTS + 2))
    base.kernels().count_slots(base.numbers_of(block, columns), block.target, block.weights(), counts)
    return None if counts[..., -1].any() else counts[..., :_SLOTS]
