"""A small weighted sample of a large problem, whose answer is a good start and whose Hessian a good guide."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np

from linbayes.core.arrays import beside, to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block, joined
from linbayes.data.source import in_memory
from linbayes.inference.problem import KEPT_CELLS, Problem

Result = TypeVar("Result")

_SHARE = 1 / 32
_ROWS_PER_COEFFICIENT = 40
_LEAST_ROWS = 4000
_ROWS_PER_FEATURE = 60  # sampled of each rare level or flag, where there are that many


def on_sample(problem: Problem, solve: Callable[[Problem], Result]) -> Result | None:
    """`solve` of the sample, run where the rows are; None if the problem is too small to gain.

    Rare classes, levels and flags get more than their share.
    """
    census, columns = problem.survey.census, problem.survey.columns
    coefficients = problem.design.size * problem.likelihood.scores
    plenty = min(_SHARE * problem.count, KEPT_CELLS / (1 + len(columns.weight)))
    wanted = max(plenty, _ROWS_PER_COEFFICIENT * coefficients, _LEAST_ROWS)
    if 5 * wanted > problem.count or problem.history is not None:
        return None

    def rate(rows: float, weights: Array) -> Array:
        return rows / np.maximum(weights, 1e-300)

    by_class = None if census.classes is None else rate(wanted / (len(census.classes) - 1), census.classes)
    base = wanted / census.weight
    most_per_feature = min(_ROWS_PER_FEATURE, wanted / problem.design.size)
    by_level = [rate(most_per_feature, census.levels[at]) for at in census.schema.category_at]
    by_flag = rate(most_per_feature, columns.nonzero)
    flags = np.flatnonzero((by_flag > base) & (columns.nonzero > 0))

    def thin(block: Block) -> list[Block]:
        rates = np.full(len(block), base) if by_class is None else by_class[to_host(block.target)]
        for level_rates, codes in zip(by_level, block.codes, strict=True):
            rates = np.maximum(rates, level_rates[codes])
        if len(flags):
            rates = np.maximum(rates, (block.columns(flags) != 0) @ by_flag[flags])
        weight: Array = 1.0 if block.weight is None else to_host(block.weight)
        chance = np.minimum(rates * weight, 1)
        if not len(chosen := np.flatnonzero(_even_draws(len(block)) < chance)):
            return []
        weight = weight if block.weight is None else weight[chosen]
        return [replace(block.take(chosen), weight=beside(weight / chance[chosen], block.numbers))]

    bare = replace(problem, blocks=in_memory([]), count=int(wanted))

    def finish(blocks: list[Block]) -> Result:
        is_small = wanted * len(columns.weight) <= KEPT_CELLS
        return solve(replace(bare, blocks=in_memory(joined(blocks)[0].split() if is_small else blocks)))

    return problem.blocks.fold(thin, finish)


def _even_draws(count: int) -> Array:
    return _golden_sequence(count.bit_length())[:count]


@cache
def _golden_sequence(bits: int) -> Array:
    """Evenly spread over (0, 1) along any stretch or period of the rows, and with no seed."""
    return np.arange(1 << bits) * ((5**0.5 - 1) / 2) % 1
