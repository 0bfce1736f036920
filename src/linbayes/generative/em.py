"""Unlabelled rows by expectation-maximisation, at the weight that serves held-out labelled rows best."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from linbayes.core.errors import IdentifiabilityError
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.source import Memory, Source, fold_run
from linbayes.generative.densities import base
from linbayes.generative.densities.text import tokenised
from linbayes.generative.mixture import ClassTotals, Mixture, Recipe, labelled, softmax
from linbayes.generative.rows import one_block, sampled

WEIGHTS = (0.03, 0.2, 1.0)  # of an unlabelled row against a labelled one; each starts from the one before
_STEPS = 10  # at most, for each weight
_SETTLED = 1e-4  # nats a row
_FOLDS = 5
_TRIAL_ROWS = 10_000  # of each sort, labelled and unlabelled
_NEGLIGIBLE = 1e-9


def learn_unlabelled(
    source: Source, census: Census, recipe: Recipe, earlier: ClassTotals | None, weight: float
) -> tuple[ClassTotals | None, float]:
    """The unlabelled rows' totals and their weight, which stays `weight` if labels are too few to choose."""
    most = recipe.sample_size(_TRIAL_ROWS)
    strides = [-(-max(rows, 1) // most) for rows in (census.rows - census.unlabelled, census.unlabelled)]

    def survey(block: Block) -> tuple[ClassTotals | None, list[Block], list[Block]]:
        host = base.on_host(block)
        return (
            recipe.summarise(block),
            _sample(_known(host), host, strides[0]),
            _sample(_unknown(host), host, strides[1]),
        )

    def choose(found: tuple[ClassTotals | None, list[Block], list[Block]]) -> tuple[ClassTotals | None, float]:
        totals, known, unknown = found
        if sum(map(len, known)) < 2 * _FOLDS or not unknown:
            return totals, weight
        return totals, _best_weight(recipe, earlier, tokenised(one_block(known)), tokenised(one_block(unknown)))

    totals, weight = source.fold(survey, choose)
    if weight == 0 or (totals := add(earlier, totals)) is None:
        return None, weight
    unknown = source.map(_unlabelled_rows)
    path = _path(unknown.keep() if census.schema.text_at else unknown, recipe, totals)
    return next(guessed for tried, guessed in zip(WEIGHTS, path, strict=True) if tried >= weight), weight


def _path(unknown: Source, recipe: Recipe, totals: ClassTotals) -> Iterator[ClassTotals | None]:
    """The unlabelled rows' totals at each of WEIGHTS in turn."""
    guessed = None
    for weight in WEIGHTS:
        before = -np.inf
        for _ in range(_STEPS):
            step = partial(_step, recipe, Mixture(recipe, add(totals, guessed)).unshrunk(), weight)
            guessed, certainty, rows = unknown.fold(step) or (None, 0.0, 1.0)
            if abs(certainty / rows - before) < _SETTLED:
                break
            before = certainty / rows
        yield guessed


def _step(recipe: Recipe, mixture: Mixture, weight: float, block: Block) -> tuple[ClassTotals, float, float]:
    """A row counts once in each class, weighted by that class's probability. Also Σ w ln max p, and Σ w."""

    def summarise(piece: Block) -> tuple[ClassTotals | None, float, float]:
        p, w = softmax(mixture.log_joint(piece)), piece.weights()
        classes, rows = np.nonzero(p > _NEGLIGIBLE)
        copies = replace(piece.take(rows), target=classes.astype(np.int32), weight=weight * w[rows] * p[classes, rows])
        return replace(recipe, whole_counts=False).summarise(copies), w @ np.log(p.max(axis=0)), w.sum()

    return fold_run(block.split(), summarise)


def _best_weight(recipe: Recipe, earlier: ClassTotals | None, known: Block, unknown: Block) -> float:
    """By the Brier score under cross-validation: steadier than accuracy, and unlike log loss, bounded."""
    fold = np.empty(len(known), int)
    fold[np.argsort(base.labels_of(known), kind="stable")] = np.arange(len(known)) % _FOLDS
    losses = np.zeros((1 + len(WEIGHTS), len(known)))
    for at in range(_FOLDS):
        totals = add(earlier, recipe.summarise(known.take(np.flatnonzero(fold != at))))
        held = known.take(np.flatnonzero(fold == at))
        try:
            path = [None, *_path(Memory.of([unknown]), recipe, totals)]
            losses[:, fold == at] = [_brier(Mixture(recipe, add(totals, each)), held) for each in path]
        except IdentifiabilityError:  # too few rows are left for maximum likelihood, so this fold has no say
            continue
    return (0.0, *WEIGHTS)[int(np.argmin(losses @ known.weights()))]


def _brier(mixture: Mixture, block: Block) -> Array:
    errors = softmax(mixture.log_joint(block))
    errors[block.target, np.arange(len(block))] -= 1
    return (errors**2).sum(axis=0)


def _known(block: Block) -> Array:
    rows = labelled(block)
    return np.arange(len(block)) if rows is None else rows


def _unknown(block: Block) -> Array:
    return np.flatnonzero((base.labels_of(block) < 0) & (block.weights() > 0))


def _sample(rows: Array, block: Block, stride: int) -> list[Block]:
    """Some of `rows`, each weighted to stand for those passed over."""
    if not len(rows := np.intersect1d(rows, sampled(block, stride))):
        return []
    return [replace(block.take(rows), weight=stride * block.weights()[rows])]


def _unlabelled_rows(block: Block) -> Block | None:
    rows = _unknown(block := base.on_host(block))
    return tokenised(block.take(rows)) if len(rows) else None
