"""Made-up rows along which some of a formula's columns vary, while the others stay at their means or references."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.block import Block, blank
from linbayes.formula.evaluation import columns_of, evaluate
from linbayes.inference.term_sets import TermSet
from linbayes.terms.encoder import Encoder

_POINTS = 101
_SURFACE_POINTS = 31
_MOST_LEVELS = 30  # along an axis
_MOST_SERIES = 10


@dataclass(frozen=True)
class Grid:
    """Its rows run through the series, and within each through the axes, the last one fastest."""

    axes: dict[str, list[Any]]  # by column: numbers or levels
    series: list[dict[str, Any]]  # the values of the term's other columns
    has_levels: bool  # along its axis
    is_whole: bool  # whether no level or series is left out

    @classmethod
    def of(cls, encoder: Encoder, terms: TermSet) -> Grid:
        categories = {factor.label for each in encoder.plan.fixed for factor in each.categories}
        levels = {name: encoder.bases.levels[name] for name in terms.columns if name in categories}
        numbers = [name for name in terms.columns if name not in levels]
        count = 2 if terms.kind == "surface" else 1
        points = _SURFACE_POINTS if count == 2 else _POINTS
        axes = {name: _along(encoder, name, points) for name in numbers[:count]}
        if not numbers:
            name = max(levels, key=lambda name: len(levels[name]))
            axes = {name: _commonest(encoder, name, _MOST_LEVELS)}
        others = {
            name: _commonest(encoder, name, _MOST_SERIES) if name in levels else _low_middle_high(encoder, name)
            for name in terms.columns
            if name not in axes
        }
        series = [dict(zip(others, each, strict=True)) for each in islice(product(*others.values()), _MOST_SERIES + 1)]
        has_all_levels = all(len((axes | others)[name]) == len(levels[name]) for name in levels)
        return cls(axes, series[:_MOST_SERIES], not numbers, has_all_levels and len(series) <= _MOST_SERIES)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.series), *map(len, self.axes.values()))

    def rows(self, encoder: Encoder) -> tuple[Block, Array]:
        """Those at which every transform has a value, and their positions."""
        plan = encoder.plan
        schema = plan.schema
        cells = [
            each | dict(zip(self.axes, at, strict=True)) for each in self.series for at in product(*self.axes.values())
        ]
        block = _typical_row(encoder).take(np.zeros(len(cells), int))
        for name in cells[0]:
            _set(encoder, block, name, [cell[name] for cell in cells])

        def column(name: str) -> Array:
            return block.numbers[:, np.searchsorted(schema.number_at, plan.position[name])]

        is_defined = np.ones(len(block), bool)
        for expression in [*(factor.expression for factor in plan.numbers.values()), *plan.formula.offsets]:
            is_finite = np.isfinite(evaluate(expression, column))
            if cells[0].keys().isdisjoint(columns_of(expression)) and not is_finite.all():
                column(columns_of(expression)[0])[:] = np.nan  # another term's, which has no value at the means
            else:
                is_defined &= is_finite
        return block.take(np.flatnonzero(is_defined)), np.flatnonzero(is_defined)


def _typical_row(encoder: Encoder) -> Block:
    block = replace(blank(encoder.plan.schema), numbers=encoder.table.columns.average[None].copy())
    numbers = {name for factor in encoder.plan.numbers.values() for name in columns_of(factor.expression)}
    for name, level in encoder.bases.references.items():
        if name in encoder.plan.position and name not in numbers:
            _set(encoder, block, name, [level])
    return block


def _set(encoder: Encoder, block: Block, name: str, values: list[Any]) -> None:
    schema = block.schema
    at = encoder.plan.position[name]
    if at in schema.levels:
        codes = {level: code for code, level in enumerate(schema.levels[at])}
        block.codes[schema.category_at.index(at)] = [codes[level] for level in values]
    else:
        block.numbers[:, np.searchsorted(schema.number_at, at)] = values


def _moments(encoder: Encoder, name: str) -> list[float]:
    """A column's mean, sd, least and greatest value."""
    columns = encoder.table.columns
    at = np.searchsorted(encoder.plan.schema.number_at, encoder.plan.position[name])
    return [float(each[at]) for each in (columns.average, np.sqrt(columns.variance), columns.low, columns.high)]


def _along(encoder: Encoder, name: str, points: int) -> list[float]:
    _, _, low, high = _moments(encoder, name)
    periods = [smooth.period for smooth in encoder.plan.formula.smooths if smooth.factors[0].label == name]
    if periods and all(periods):
        is_alone = not any(power.label == name for each in encoder.plan.fixed for power in each.numbers)
        high = min(high, low + max(filter(None, periods))) if is_alone else high
    cycles = max(((high - low) / period for period in periods if period), default=0)
    return np.linspace(low, high, int(min(max(points, 24 * cycles), 20 * points))).tolist()


def _low_middle_high(encoder: Encoder, name: str) -> list[float]:
    """The mean and an sd either side of it, or the column's two values."""
    mean, sd, low, high = _moments(encoder, name)
    has_two_values = np.isclose(sd**2, (high - mean) * (mean - low), rtol=1e-6, atol=0)
    return np.unique([low, high] if has_two_values else np.clip([mean - sd, mean, mean + sd], low, high)).tolist()


def _commonest(encoder: Encoder, name: str, most: int) -> list[Any]:
    """In their own order. A number that is taken as a category has no counts, so it gives its first levels."""
    levels = encoder.bases.levels[name]
    counts = encoder.table.census.levels.get(encoder.plan.position[name], np.ones(len(levels) + 1))[:-1]
    return [levels[at] for at in sorted(np.argsort(-counts, kind="stable")[:most])]
