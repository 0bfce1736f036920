"""A small weighted sample of a large problem, whose answer is a good start and whose Hessian a good guide."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from linbayes.core.arrays import beside, to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block, joined
from linbayes.inference.problem import KEPT_CELLS, Problem, Result

_SHARE = 1 / 32
_ROWS_PER_COEFFICIENT = 40
_LEAST_ROWS = 4000
_FEW_ROWS = 50  # in a block, for which a call costs more than the arithmetic
_ROWS_PER_FEATURE = 60  # sampled of each rare level or flag, where there are that many


def on_sample(problem: Problem, solve: Callable[[Problem], Result]) -> Result | None:
    """`solve` of the sample, run where the rows are; None if the problem is too small to gain."""
    width = len(problem.survey.columns.weight)
    plenty = min(_SHARE * problem.count, KEPT_CELLS / (1 + width))
    wanted = max(plenty, _ROWS_PER_COEFFICIENT * problem.shape.coefficients, _LEAST_ROWS)
    if 5 * wanted > problem.count or problem.history is not None:
        return None
    bare = problem.on([], 0)
    rates = _Rates(problem, wanted)

    def finish(blocks: list[Block]) -> Result:
        is_worth_copying = wanted * width <= KEPT_CELLS or wanted < _FEW_ROWS * len(blocks)
        return solve(bare.on(joined(blocks)[0].split() if is_worth_copying else blocks, int(wanted)))

    return problem.blocks.fold(rates.thin, finish)


class _Rates:
    """A row's chance of being sampled, per unit of weight. Rare classes, levels and flags get more than their share."""

    def __init__(self, problem: Problem, wanted: float) -> None:
        census = problem.survey.census
        nonzero = problem.survey.columns.nonzero
        most_per_feature = min(_ROWS_PER_FEATURE, wanted / problem.design.size)
        self.base = wanted / census.weight
        self.by_class = None if census.classes is None else _rate(wanted / (len(census.classes) - 1), census.classes)
        self.by_level = [_rate(most_per_feature, census.levels[at]) for at in census.schema.category_at]
        self.by_flag = _rate(most_per_feature, nonzero)
        self.flags = np.flatnonzero((self.by_flag > self.base) & (nonzero > 0))

    def of(self, block: Block) -> Array:
        rates = np.full(len(block), self.base) if self.by_class is None else self.by_class[to_host(block.target)]
        for level_rates, codes in zip(self.by_level, block.codes, strict=True):
            rates = np.maximum(rates, level_rates[codes])
        if len(self.flags):
            rates = np.maximum(rates, (block.columns(self.flags) != 0) @ self.by_flag[self.flags])
        return rates

    def thin(self, block: Block) -> list[Block]:
        weight = block.weights()
        chance = np.minimum(self.of(block) * weight, 1)
        if not len(chosen := np.flatnonzero(_even_draws(len(block)) < chance)):
            return []
        return [replace(block.take(chosen), weight=beside(weight[chosen] / chance[chosen], block.numbers))]


def _rate(rows: float, weights: Array) -> Array:
    return rows / np.maximum(weights, 1e-300)


def _even_draws(count: int) -> Array:
    return _golden_sequence(count.bit_length())[:count]


@cache
def _golden_sequence(bits: int) -> Array:
    """Evenly spread over (0, 1) along any stretch or period of the rows, and with no seed."""
    return np.arange(1 << bits) * ((5**0.5 - 1) / 2) % 1
