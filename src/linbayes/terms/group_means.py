"""Mundlak's device: a group's effect may follow the group's means of the other columns.

A plain group effect is taken to be independent of the other columns, and biases their slopes where it is not. With
these features beside it, each slope rests on the differences within groups alone.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.data.schema import Schema
from linbayes.terms.base import Term

_ROUNDING = 1e-9
_SLIGHT_BIAS = 0.15
_GROUP_LEVEL = 0.99  # of a variance. What lies so much between groups has only that to rest its slope on


@dataclass(frozen=True, eq=False)
class GroupMeans(Term):
    """The levels' means of the canonical variates of the fixed features and the group, each shrunk by its noise.

    Those variates have unit variance, and do not depend on the columns' units or coding. Their means are uncorrelated
    with any column that is constant within groups, so such a column keeps its slope even if it is another's mean.
    """

    column: int
    by_level: Array  # (variates, levels), each summing to zero
    from_row: Array  # (variates, fixed features): the best guess of the means for a row of an unseen level

    @classmethod
    def of(cls, column: int, fixed: Array, crossed: Array, constant: int) -> GroupMeans:
        """From sums of products of the fixed features: with each other, and with the levels' indicators.

        `constant` is a position among the fixed features.
        """
        total = fixed[constant, constant]
        mean = fixed[constant] / total
        counts = crossed[constant]
        is_seen = counts > 1e-12 * total
        gaps = (crossed / np.where(is_seen, counts, 1) - mean[:, None]) * is_seen
        whiten = _whitening(fixed / total, mean)
        between = whiten @ gaps * np.sqrt(counts * is_seen / total)
        shares, axes = interruptibly(np.linalg.eigh, between @ between.T)
        chance = max(is_seen.sum() - 1, len(whiten)) / total  # the share that sampling alone puts between groups
        chance += 2 * np.sqrt(2 * chance * max(1 - chance, 0) / total)  # at two of its sds
        worst_bias = np.sqrt(np.maximum(shares - chance, 0) * len(counts)) / 2  # of a slope, in standard errors
        varies_both_ways = (worst_bias > _SLIGHT_BIAS) & (shares < _GROUP_LEVEL)
        shares = shares[varies_both_ways, None]
        variates = axes[:, varies_both_ways].T @ whiten
        means = variates @ gaps
        signal = counts * (shares - chance)
        by_level = means * signal / (signal + 1 - shares)  # a few rows show only part of their level's own mean
        average = by_level.mean(axis=1)
        from_row = (by_level * means @ counts / total)[:, None] * variates
        from_row[:, constant] += by_level @ counts / total - average - from_row @ mean
        return cls(column, by_level - average[:, None], from_row)

    @property
    def size(self) -> int:
        return len(self.by_level)

    def columns(self, schema: Schema) -> Array:
        return np.full(self.size, self.column)

    def names(self, schema: Schema) -> list[str]:
        return [f"mean {variate + 1} by {schema.name(self.column)}" for variate in range(self.size)]

    def steps(self, survey: Survey) -> Array:
        return np.ones(self.size)

    def spans(self, survey: Survey) -> Array:
        return abs(self.by_level).max(axis=1)

    def counts(self, survey: Survey) -> Array:
        return np.full(self.size, survey.census.weight)


def _whitening(second_moments: Array, mean: Array) -> Array:
    """(directions, features), leaving out the directions in which nothing varies."""
    cov = second_moments - np.outer(mean, mean)
    variance = np.diag(cov)
    varies = variance > _ROUNDING * np.diag(second_moments)
    scale = varies / np.sqrt(np.where(varies, variance, 1))
    values, vectors = interruptibly(np.linalg.eigh, cov * scale * scale[:, None])
    is_real = values > _ROUNDING
    return (vectors[:, is_real] / np.sqrt(values[is_real])).T * scale
