"""A fitted generative classifier, and the one pass over the rows that makes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from linbayes.core.errors import IdentifiabilityError, InputError
from linbayes.core.pool import serial_blas
from linbayes.core.records import Deferred, record
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.ranges import Ranges
from linbayes.data.schema import MOST_COLUMNS, Schema
from linbayes.data.source import Source
from linbayes.generative import calibration, novelty
from linbayes.generative.calibration import Calibration
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Evidence, Growth
from linbayes.generative.em import learn_unlabelled
from linbayes.generative.mixture import ClassTotals, Mixture, Recipe, labelled, softmax
from linbayes.generative.novelty import Novelty, ScoreSample, surprises
from linbayes.generative.rows import one_block, sampled


@record("generative_model")
class GenerativeFit:
    recipe: Recipe
    totals: ClassTotals
    rows: int
    unlabelled: int
    unlabelled_weight: float = 0.0
    typical: ScoreSample | None = cast(Any, Deferred())  # surprises, for novelty
    held_out: ScoreSample | None = cast(Any, Deferred())  # log likelihoods and then the label, for calibration
    ranges: Ranges | None = None  # of the Gaussian columns, where they are known

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds the scores, never the rows that wait to be scored."""
        return vars(self) | {"typical": self.typical, "held_out": self.held_out}

    @property
    def schema(self) -> Schema:
        return self.recipe.schema

    @cached_property
    @serial_blas()
    def mixture(self) -> Mixture:
        return Mixture(self.recipe, self.totals)

    @cached_property
    def novelty(self) -> Novelty:
        if self.typical is None:
            raise InputError("novelty needs more training rows: no class has had two to compare.")
        return Novelty(self.typical)

    @cached_property
    def calibration(self) -> Calibration | None:
        if self.held_out is None:
            return None
        scores, weight = self.held_out.scores, self.held_out.weight
        weight = weight * (len(weight) / weight.sum())
        return Calibration.fitted(scores[:-1], scores[-1].astype(int), weight, self.mixture.shares)

    def scores(self, block: Block) -> Array:
        """What the softmax turns into probabilities: ln p(x, class), unless calibrated."""
        if self.calibration is None:
            return self.mixture.log_joint(block)
        return self.calibration(self.mixture.log_likelihood(block)) + self.mixture.log_prior

    def odds(self, block: Block) -> Array:
        """The scores, but for a term that all classes share."""
        return self.mixture.log_odds(block) if self.calibration is None else self.scores(block)

    def score_terms(self, block: Block) -> tuple[Array, Array, Array]:
        """Rows, columns and their terms of each class's score. Column −1 is the rest of the score."""
        factor = np.ones(len(block))
        if self.calibration is not None:
            factor = self.calibration.factor(self.mixture.log_likelihood(block))
        cells = [(rows, at, each.log * factor[rows]) for rows, at, each in self.mixture.cells(block)]
        rest = self.scores(block)
        for rows, _, terms in cells:
            rest -= [np.bincount(rows, each, len(block)) for each in terms]
        return _with_rest(cells, rest)

    def surprise_terms(self, block: Block) -> tuple[Array, Array, Array]:
        """The same for each cell's surprise beyond a typical cell's, in the row's likely classes."""
        p, rate = softmax(self.mixture.log_joint(block)), self.novelty.rate
        cells = [
            (rows, at, [each.unseen - rate * each.length - (p[:, rows] * (each.log + each.mean)).sum(axis=0)])
            for rows, at, each in self.mixture.cells(block)
        ]
        prior = self.mixture.prior
        rarity = -np.log(np.where(prior > 0, prior, 1))
        return _with_rest(cells, (rarity @ p - rarity @ prior)[None])

    def grown(self, recipe: Recipe) -> GenerativeFit:
        """The same fit, with room for the classes, levels and columns of `recipe`."""
        growth = Growth(self.schema, recipe.schema)
        has_new_class = len(growth.classes(self.totals.weight)) > len(self.totals.weight)
        totals = self.totals.grown(growth, recipe)
        ranges = self.ranges and self.ranges.moved(self.schema, recipe.schema)
        held_out = None if has_new_class else self.held_out
        return replace(self, recipe=recipe, totals=totals, held_out=held_out, ranges=ranges)

    def __add__(self, other: GenerativeFit) -> GenerativeFit:
        return GenerativeFit(
            self.recipe,
            self.totals + other.totals,
            self.rows + other.rows,
            self.unlabelled + other.unlabelled,
            max(self.unlabelled_weight, other.unlabelled_weight),
            _joined(self.typical, other.typical, novelty.MOST_SCORES),
            _joined(self.held_out, other.held_out, calibration.MOST_SCORES),
            self.ranges and other.ranges and self.ranges + other.ranges,
        )


@serial_blas()
def learn(
    source: Source, census: Census, recipe: Recipe, earlier: GenerativeFit | None, em: bool, calibrate: bool
) -> GenerativeFit:
    """`earlier`, which has this recipe, and these rows. The sample is scored where the rows are."""
    totals, weight = (None, 0.0) if earlier is None else (earlier.totals, earlier.unlabelled_weight)
    if em and census.unlabelled:
        guessed, weight = learn_unlabelled(source, census, recipe, totals, weight)
        totals = add(totals, guessed)
    most = recipe.sample_size(calibration.MOST_SCORES if calibrate else novelty.MOST_SCORES)
    stride = -(-max(census.rows - census.unlabelled, 1) // most)

    def summarise(block: Block) -> tuple[ClassTotals | None, list[Block], Ranges | None]:
        rows, usable = sampled(block, stride), labelled(block)
        rows = rows if usable is None else np.intersect1d(rows, usable)
        return recipe.summarise(block), [block.take(rows)] if len(rows) else [], recipe.ranges(block)

    def finish(found: tuple[ClassTotals | None, list[Block], Ranges | None]) -> GenerativeFit:
        if (everything := add(totals, found[0])) is None:
            raise InputError("No row has both a label and a weight above zero; at least one must.")
        before = earlier or GenerativeFit(recipe, everything, 0, 0)
        typical: Any = partial(_typical, found[1], stride, before.typical)
        held_out: Any = partial(_held_out, found[1], stride, before.held_out) if calibrate else None
        rows, unlabelled = before.rows + census.rows, before.unlabelled + census.unlabelled
        ranges = found[2] if earlier is None else earlier.ranges and add(earlier.ranges, found[2])
        return GenerativeFit(recipe, everything, rows, unlabelled, weight, typical, held_out, ranges)

    return source.fold(summarise, finish)


def _typical(sample: list[Block], stride: int, earlier: ScoreSample | None, fit: GenerativeFit) -> ScoreSample | None:
    if (found := _left_out(sample, stride, fit)) is None:
        return earlier
    evidence, _, weight = found
    return ScoreSample(surprises(evidence, fit.mixture.prior), weight).joined(earlier, novelty.MOST_SCORES)


def _held_out(sample: list[Block], stride: int, earlier: ScoreSample | None, fit: GenerativeFit) -> ScoreSample | None:
    if (found := _left_out(sample, stride, fit)) is None:
        return earlier
    evidence, labels, weight = found
    return ScoreSample(np.vstack([evidence.log, labels]), weight).joined(earlier, calibration.MOST_SCORES)


@serial_blas()
def _left_out(sample: list[Block], stride: int, fit: GenerativeFit) -> tuple[Evidence, Array, Array] | None:
    """The sample's evidence, each row's as if one copy of it had been left out of training; its labels; its weights."""
    if not sample:
        return None
    block = one_block(sample)
    target, weight = base.labels_of(block), block.weights()
    held = np.minimum(weight, 1)
    rows = np.flatnonzero(fit.totals.weight[target] > held * (1 + 1e-9))  # the class must outlive the row
    if not len(rows):
        return None
    try:
        evidence = fit.mixture.evidence(block if len(rows) == len(block) else block.take(rows), held[rows])
    except IdentifiabilityError:  # maximum likelihood must wait for more rows
        return None
    # Scores from a model that had seen more rows are nearer the truth, so on an update they count for more.
    return evidence, target[rows], weight[rows] * (stride * fit.totals.weight.sum())


def _joined(old: ScoreSample | None, new: ScoreSample | None, most: int) -> ScoreSample | None:
    return old if new is None else new.joined(old, most)


def _with_rest(cells: Sequence[tuple[Array, Array, Array | list[Array]]], rest: Array) -> tuple[Array, Array, Array]:
    """In the order of rows and columns, with the rest last in each row."""
    last = (np.arange(rest.shape[1]), np.full(rest.shape[1], -1), rest)
    rows, columns, terms = (np.concatenate(each, axis=-1) for each in zip(*cells, last, strict=True))
    order = np.argsort(rows * MOST_COLUMNS + columns % MOST_COLUMNS, kind="stable")
    return rows[order], columns[order], terms[:, order]
