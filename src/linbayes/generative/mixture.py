"""The generative classifier: p(x, class) is the class prior times a density for each kind of column."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from functools import reduce
from typing import Any

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.records import record
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.census import tally
from linbayes.data.ranges import Ranges
from linbayes.data.schema import Schema
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Cells, Density, Evidence, Growth
from linbayes.generative.densities.bernoulli import FlagCounts
from linbayes.generative.densities.binned import Histograms
from linbayes.generative.densities.categorical import LevelCounts, add_by_key
from linbayes.generative.densities.multinomial import TokenCounts, counts_of, refuse_fractions
from linbayes.generative.densities.normal import ClassMoments
from linbayes.generative.densities.scatter import ClassScatter, PooledScatter
from linbayes.generative.densities.smoothing import MEstimate, Version2Prior
from linbayes.generative.densities.text import WordCounts

# Each summary has `of(block, columns)`, `+`, `grown(growth, columns)` and `density(schema, smoothing)`.
INDEPENDENT: dict[str, Any] = {
    "gaussian": ClassMoments,
    "categorical": LevelCounts,
    "binned": Histograms,
    "bernoulli": FlagCounts,
    "multinomial": TokenCounts,
    "text": WordCounts,
}
CORRELATED: dict[str, Any] = {"shared": PooledScatter, "per_class": ClassScatter}
_SUMMARIES = INDEPENDENT | CORRELATED
_SPARSE = {"bernoulli", "multinomial"}  # the kinds that never make a sparse block dense
_SAMPLE_CELLS = 1 << 21
_FEWEST_SAMPLED = 400


@record("class_totals")
class ClassTotals:
    """All that the rows say: each class's weight, and a summary for each kind of column."""

    weight: Array
    parts: dict[str, Any]

    def __add__(self, other: ClassTotals) -> ClassTotals:
        return ClassTotals(self.weight + other.weight, add_by_key(self.parts, other.parts))

    def grown(self, growth: Growth, recipe: Recipe) -> ClassTotals:
        parts = {kind: part.grown(growth, recipe.columns[kind]) for kind, part in self.parts.items()}
        return ClassTotals(growth.classes(self.weight), parts)


@record("recipe")
class Recipe:
    """Which columns are of which kind, and how totals become probabilities."""

    schema: Schema
    columns: dict[str, Array]
    smoothing: float | MEstimate | Version2Prior
    class_prior: Array | None = None
    whole_counts: bool = False  # "multinomial" was a guess from sparse storage, which the cells must bear out

    def smoothing_of(self, kind: str) -> float | MEstimate | Version2Prior:
        """Levels have a pseudo-count of 1 under either prior of the discriminants."""
        return 1.0 if isinstance(self.smoothing, Version2Prior) and kind not in CORRELATED else self.smoothing

    def sample_size(self, most: int) -> int:
        """How many rows a sample may have."""
        dense = sum(len(at) for kind, at in self.columns.items() if kind not in _SPARSE)
        return min(most, max(_FEWEST_SAMPLED, _SAMPLE_CELLS // (dense + len(np.asarray(self.schema.classes)))))

    def ranges(self, block: Block) -> Ranges | None:
        """Only a Gaussian extrapolates, so the other columns are given none."""
        gaussian = [columns for kind, columns in self.columns.items() if kind == "gaussian" or kind in CORRELATED]
        if not gaussian or block.is_sparse:
            return None
        found = Ranges.of(block.numbers)
        if len(gaussian[0]) == len(found.low):
            return found
        is_gaussian = np.isin(self.schema.number_at, gaussian[0])
        return Ranges(np.where(is_gaussian, found.low, np.inf), np.where(is_gaussian, found.high, -np.inf), found.rows)

    def summarise(self, block: Block) -> ClassTotals | None:
        """The totals of the rows that have a label and a weight."""
        if self.columns.keys().isdisjoint(CORRELATED):
            block = base.on_host(block)
        if self.whole_counts:
            refuse_fractions(block)
        if (rows := labelled(block)) is not None:
            block.refuse_infinities()  # while rows still have their numbers
            if "multinomial" in self.columns:
                counts_of(block, self.columns["multinomial"])
            if not len(rows):
                return None
            block = block.take(rows)
        weight = tally(base.labels_of(block), to_host(block.weight), base.class_count(block))[:-1]
        parts = {kind: _SUMMARIES[kind].of(block, columns) for kind, columns in self.columns.items()}
        return ClassTotals(weight, parts)


class Mixture:
    """The joint distribution of a row and its class."""

    def __init__(self, recipe: Recipe, totals: ClassTotals) -> None:
        self.densities: dict[str, Density] = {
            kind: part.density(recipe.schema, recipe.smoothing_of(kind)) for kind, part in sorted(totals.parts.items())
        }
        self.shares = totals.weight / totals.weight.sum()
        self.prior = self.shares if recipe.class_prior is None else recipe.class_prior
        with np.errstate(divide="ignore"):
            self.log_prior = np.log(self.prior)[:, None]

    def unshrunk(self) -> Mixture:
        mixture = copy(self)
        mixture.densities = {kind: density.unshrunk() for kind, density in self.densities.items()}
        return mixture

    def log_likelihood(self, block: Block) -> Array:
        """ln p(x | class), as (classes, rows)."""
        block = self._placed(block)
        return self._total([density.log_density(block) for density in self.densities.values()], block)

    def log_joint(self, block: Block) -> Array:
        return self.log_likelihood(block) + self.log_prior

    def log_odds(self, block: Block) -> Array:
        """The same, but for a term that all classes share."""
        block = self._placed(block)
        odds = self._total([density.log_odds(block) for density in self.densities.values()], block)
        odds += self.log_prior
        return odds

    def _total(self, parts: list[Array], block: Block) -> Array:
        return reduce(np.add, parts) if parts else np.zeros((len(self.prior), len(block)))

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        block = self._placed(block)
        table, row = np.zeros((len(self.prior), len(block))), np.zeros(len(block))
        parts = (density.evidence(block, held) for density in self.densities.values())
        return reduce(add, parts, Evidence(table, table, table, row, row))

    def cells(self, block: Block) -> Iterator[Cells]:
        block = base.on_host(block)
        return (cells for density in self.densities.values() for cells in density.cells(block))

    def pieces(self, block: Block) -> list[Block]:
        """Runs of rows short enough for `evidence` and `cells`."""
        return [block] if self.densities.keys() <= _SPARSE else base.pieces(block)

    def _placed(self, block: Block) -> Block:
        return base.on_host(block) if self.densities.keys().isdisjoint(CORRELATED) else block


def labelled(block: Block) -> Array | None:
    """The rows that have a label and a weight, or None if all do."""
    usable = base.labels_of(block) >= 0
    if block.weight is not None:
        usable &= to_host(block.weight) > 0
    return None if usable.all() else np.flatnonzero(usable)


def softmax(scores: Array) -> Array:
    """Over the classes, in place."""
    scores -= scores.max(axis=0)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    return scores


def log_total(scores: Array) -> Array:
    top = scores.max(axis=0)
    return top + np.log(np.exp(scores - top).sum(axis=0))
