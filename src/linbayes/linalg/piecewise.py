"""Features that are cubic splines of a few numbers, used without being made.

In each row, one spline's features are cubics in the distance from one knot. So sums over the rows are taken of that
distance's four powers, interval by interval, and only the totals are turned into the features'.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.linalg.features import Features


class PiecewiseFeatures(Features):
    """Plain numbers, then each spline's features, and then a constant. Other products use the copy from `made`.

    `places` is (splines, rows). A spline has its `knots`, and `pieces` of (intervals, powers, features).
    """

    def __init__(
        self, plain: Array, places: Array, knots: Sequence[Array], pieces: Sequence[Array], made: Callable[[], Array]
    ) -> None:
        self.plain = np.column_stack([plain, np.ones(len(plain))])
        self.made = made
        self.bases = [each.reshape(-1, each.shape[2]) for each in pieces]
        ends = list(accumulate((basis.shape[1] for basis in self.bases), initial=plain.shape[1]))
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self.size = ends[-1] + 1
        self.plain_at = np.append(np.arange(plain.shape[1]), ends[-1])
        self.dense_at = slice(None)
        self.most = max(map(len, pieces))
        self.intervals = np.empty((len(plain), len(knots)), np.uintp)
        self.gaps = np.empty((len(plain), len(knots)))
        for at, (own, place) in enumerate(zip(knots, places, strict=True)):
            _locate(own, place, at, self.intervals, self.gaps)

    @cached_property
    def dense(self) -> Array:  # type: ignore[override]  # a cached property can be written to
        return self.made()

    def __len__(self) -> int:
        return len(self.plain)

    def beside(self, values: Array) -> Array:
        return values

    def matvec(self, coef: Array) -> Array:
        if len(coef) > len(self.bases):
            return super().matvec(coef)
        result = coef[:, self.plain_at] @ self.plain.T
        cubics = np.zeros((len(self.bases), 4 * self.most))
        for own, out in zip(coef, result, strict=True):
            for cubic, basis, span in zip(cubics, self.bases, self.spans, strict=True):
                cubic[: len(basis)] = basis @ own[span]
            _add_values(self.intervals, self.gaps, cubics.reshape(len(cubics), -1, 4), out)
        return result

    def rmatvec(self, values: Array) -> Array:
        sums = _power_sums(self.intervals, self.gaps, np.ascontiguousarray(values.T), self.most)
        result = np.empty((len(values), self.size))
        result[:, self.plain_at] = values @ self.plain
        for own, basis, span in zip(sums, self.bases, self.spans, strict=True):
            result[:, span] = own.reshape(-1, len(values))[: len(basis)].T @ basis
        return result

    def gram(self, weights: Array | None) -> Array:
        weights = np.ones((1, len(self))) if weights is None else weights
        grams = np.empty((len(weights), self.size, self.size))
        for gram, weight in zip(grams, weights, strict=True):
            gram[self.plain_at] = self.rmatvec((self.plain * weight[:, None]).T)
            gram[:, self.plain_at] = gram[self.plain_at].T
            for first, (basis, span) in enumerate(zip(self.bases, self.spans, strict=True)):
                tables = _pair_sums(self.intervals, self.gaps, np.ascontiguousarray(weight), first, self.most)
                for table, other, other_span in zip(tables, self.bases, self.spans, strict=False):
                    sums = table.reshape(self.most, self.most, 4, 4).swapaxes(1, 2).reshape(4 * self.most, -1)
                    gram[span, other_span] = basis.T @ sums[: len(basis), : len(other)] @ other
                    gram[other_span, span] = gram[span, other_span].T
        return grams


@kernel
def _locate(knots: Array, places: Array, at: int, intervals: Array, gaps: Array) -> None:
    for i in range(len(places)):
        interval = 0
        for k in range(1, len(knots) - 1):  # a count has no branch to mispredict, as a search has
            interval += places[i] >= knots[k]
        intervals[i, at] = interval
        gaps[i, at] = places[i] - knots[interval]


@kernel
def _add_values(intervals: Array, gaps: Array, cubics: Array, out: Array) -> None:
    for i in range(len(out)):
        total = 0.0
        for a in range(len(cubics)):
            k = intervals[i, a]
            gap = gaps[i, a]
            total += cubics[a, k, 0] + gap * (cubics[a, k, 1] + gap * (cubics[a, k, 2] + gap * cubics[a, k, 3]))
        out[i] += total


@kernel
def _power_sums(intervals: Array, gaps: Array, values: Array, most: int) -> Array:
    """Σ gapᵖ · values, as (splines, intervals, powers, columns of `values`)."""
    sums = np.zeros((gaps.shape[1], most, 4, values.shape[1]))
    for i in range(len(gaps)):
        for a in range(gaps.shape[1]):
            k = intervals[i, a]
            gap = gaps[i, a]
            for j in range(values.shape[1]):
                value = values[i, j]
                sums[a, k, 0, j] += value
                sums[a, k, 1, j] += value * gap
                sums[a, k, 2, j] += value * gap * gap
                sums[a, k, 3, j] += value * gap * gap * gap
    return sums


@kernel
def _pair_sums(intervals: Array, gaps: Array, weight: Array, first: int, most: int) -> Array:
    """For one spline and each up to it, Σ weight · the products of their powers, by pair of intervals."""
    sums = np.zeros((first + 1, most * most * 16))
    for i in range(len(gaps)):
        gap = gaps[i, first]
        w0 = weight[i]
        w1 = w0 * gap
        w2 = w1 * gap
        w3 = w2 * gap
        for b in range(first + 1):
            at = (intervals[i, first] * np.uintp(most) + intervals[i, b]) * np.uintp(16)
            other = gaps[i, b]
            powers = (1.0, other, other * other, other * other * other)
            for p in range(4):
                sums[b, at + np.uintp(p)] += w0 * powers[p]
                sums[b, at + np.uintp(4 + p)] += w1 * powers[p]
                sums[b, at + np.uintp(8 + p)] += w2 * powers[p]
                sums[b, at + np.uintp(12 + p)] += w3 * powers[p]
    return sums
