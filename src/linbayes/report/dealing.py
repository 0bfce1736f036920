"""Which rows go to which fold. The copies that a count stands for are dealt apart, as repeated rows would be.

Held out whole, a row of a table of frequencies would take all the cases of its kind with it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Seed
from linbayes.report.weights import Weights

MOST_COPIES = 1_000_000  # that are dealt one by one
_NEVER_HELD_OUT = -1


@dataclass(frozen=True)
class Deal:
    """Copies dealt at random, class by class, so that every fit sees every class. Only whole counts have several."""

    row: Array  # of each copy, as are the next three
    weight: Array
    fold: Array
    turn: Array  # from 0 to 1: the copies with turns below t are a share t of each class, and at least two
    bulk: Array  # (rows, folds): the copies that were too many to deal one by one, or no columns if there are none

    @classmethod
    def of(cls, groups: Array, weights: Weights, count: int, random_state: Seed) -> Deal:
        """`groups` holds each row's class, or −1 if it has no target."""
        random = np.random.default_rng(random_state)
        copies = weights.values if weights.are_whole else (weights.values > 0).astype(int)
        singles = copies if copies.sum() <= MOST_COPIES else np.minimum(copies, 2)
        row = np.repeat(np.arange(len(groups)), singles)
        weight = np.ones(len(row)) if weights.are_whole else weights.values[row]
        fold, turn = _stratified(groups[row], count, random)
        if not (fold >= 0).any():
            raise InputError("There are too few rows to hold any out: a class needs two.")
        rest = copies - singles
        bulk = random.multinomial(rest, np.full(count, 1 / count)) if rest.any() else np.zeros((len(groups), 0), int)
        return cls(row, weight, fold, turn, bulk)

    @property
    def folds(self) -> Array:
        return np.union1d(self.fold[self.fold >= 0], np.flatnonzero(self.bulk.any(axis=0)))

    def inside(self, fold: int) -> Array:
        """Each row's weight in the fold."""
        in_bulk = self.bulk[:, fold] if self.bulk.size else 0
        return self._by_row(self.fold == fold) + in_bulk

    def outside(self, fold: int, share: float) -> Array:
        """Each row's weight in a share of all the other folds."""
        weight = self._by_row((self.fold != fold) & (self.turn < share))
        if not self.bulk.size:
            return weight
        others = self.bulk.sum(axis=1) - self.bulk[:, fold]
        return weight + np.random.default_rng(fold).binomial(others, min(share, 1))

    def _by_row(self, chosen: Array) -> Array:
        return np.bincount(self.row[chosen], self.weight[chosen], len(self.bulk))


def _stratified(groups: Array, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Each copy's fold and turn."""
    shuffled = random.permutation(len(groups))
    dealt = np.argsort(shuffled[np.argsort(groups[shuffled], kind="stable")])
    sizes = np.bincount(groups + 1)
    size = sizes[groups + 1]
    first = (np.cumsum(sizes) - sizes)[groups + 1]
    fold = np.where((groups >= 0) & (size > 1), dealt % min(count, max(len(groups), 1)), _NEVER_HELD_OUT)
    return fold, np.maximum(dealt - first - 1, 0) / size
