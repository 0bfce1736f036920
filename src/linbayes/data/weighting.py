"""Rows' weights, which are either counts of rows or relative to each other."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from linbayes.core.errors import InputError, warn
from linbayes.core.typing import Data
from linbayes.data.block import Block

_MANY_ROWS = 50
_LARGE_COUNT = 10


@dataclass(frozen=True)
class Weighting:
    """The two arguments, of which a fit takes one."""

    counts: Data = None
    relative: Data = None

    def __post_init__(self) -> None:
        if self.counts is not None and self.relative is not None:
            raise InputError("Give sample_weight or relative_weight, not both. Repeat the rows that have counts.")

    @property
    def role(self) -> str:
        return "sample_weight" if self.relative is None else "relative_weight"

    @property
    def values(self) -> Data:
        return self.counts if self.relative is None else self.relative


@dataclass(frozen=True)
class WeightSums:
    """Over the rows whose weight is not zero."""

    rows: int
    total: float
    squares: float
    least: float
    are_whole: bool

    @classmethod
    def of(cls, block: Block) -> WeightSums:
        weights = block.weights()
        weights = weights[weights > 0]
        are_whole = bool((weights == weights.round()).all())
        with np.errstate(over="ignore"):
            squares = float(weights @ weights)
        return cls(len(weights), float(weights.sum()), squares, weights.min(initial=np.inf), are_whole)

    def __add__(self, other: WeightSums) -> WeightSums:
        return WeightSums(
            self.rows + other.rows,
            self.total + other.total,
            self.squares + other.squares,
            min(self.least, other.least),
            self.are_whole and other.are_whole,
        )

    def warn_unless_counts(self) -> None:
        """A long table of frequencies nearly always has some small ones."""
        if not self.are_whole or (self.rows >= _MANY_ROWS and self.least > _LARGE_COUNT):
            warn(
                f"sample_weight counts rows, so these {self.rows:,} rows are as sure as {self.total:,.6g} would be. "
                "For survey, inverse-probability or inverse-variance weights, pass relative_weight instead."
            )


def reweighted(factor: float, block: Block) -> Block:
    return replace(block, weight=factor * (block.weights() if block.weight is None else block.weight))
