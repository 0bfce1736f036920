"""Independent normal columns."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from linbayes.core.errors import InputError
from linbayes.core.jit import SMALL
from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import Schema
from linbayes.data.source import fold_run
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Cells, Density, Description, Evidence, Growth, ratio

_VARIANCE_FLOOR = 1e-9  # of the column's own variance
_ROUNDING = 4 * np.finfo(float).eps


@record("class_moments")
class ClassMoments:
    """The weight, mean and sum of squared deviations of the cells present, each (classes, columns)."""

    columns: Array
    count: Array
    mean: Array
    squares: Array

    def __post_init__(self) -> None:
        shape = (len(self.count), len(self.columns))
        check_shapes(count=(self.count, shape), mean=(self.mean, shape), squares=(self.squares, shape))

    @classmethod
    def of(cls, block: Block, columns: Array) -> ClassMoments:
        if not block.is_sparse and base.is_large(block.numbers):
            moments = cls._of_complete(block, columns)
            if np.isfinite(moments.squares).all():
                return moments
        return fold_run(base.pieces(block), lambda piece: cls._of_any(piece, columns))

    @classmethod
    def _of_complete(cls, block: Block, columns: Array) -> ClassMoments:
        """One pass, about each class's heaviest row: near enough to the mean, and exact for a constant."""
        x, weight, classes = base.numbers_of(block, columns), block.weights(), base.class_count(block)
        rows, total = np.zeros(classes, np.int64), np.zeros(classes)
        base.kernels().heaviest_rows(block.target, weight, rows, total)
        origin = np.ascontiguousarray(x[rows], float)
        first, second = np.zeros_like(origin), np.zeros_like(origin)
        base.kernels().add_moments(x, block.target, weight, origin, first, second)
        count = np.repeat(total[:, None], len(columns), axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            shift = ratio(first, count)
            return cls(columns, count, origin + shift, np.maximum(second - first * shift, 0))

    @classmethod
    def _of_any(cls, block: Block, columns: Array) -> ClassMoments:
        x, target = base.finite_floats(block, columns), base.labels_of(block)
        shape, gaps = (base.class_count(block), len(x)), np.isnan(x)
        members = sparse.csc_array((block.weights(), target, np.arange(len(x) + 1, dtype=np.int32)), shape)
        count, x = members @ (1.0 - gaps), np.where(gaps, 0, x)

        def deviations(mean: Array) -> Array:
            return np.where(gaps, 0, x - mean.take(target, axis=0))

        with np.errstate(over="ignore", invalid="ignore"):
            mean = ratio(members @ x, count)
            mean += ratio(members @ deviations(mean), count)  # which makes it exact for a constant
            squares = members @ deviations(mean) ** 2
        refuse_overflow(squares, block.schema, columns)
        return cls(columns, count, mean, squares)

    def __add__(self, other: ClassMoments) -> ClassMoments:
        count = self.count + other.count
        share = ratio(other.count, count)
        gap = np.where((self.count > 0) & (other.count > 0), other.mean - self.mean, 0)
        mean = np.where(share < 0.5, self.mean + share * gap, other.mean - ratio(self.count, count) * gap)
        return ClassMoments(self.columns, count, mean, self.squares + other.squares + self.count * share * gap**2)

    def grown(self, growth: Growth, columns: Array) -> ClassMoments:
        tables = (growth.table(table, self.columns, columns) for table in (self.count, self.mean, self.squares))
        return ClassMoments(columns, *tables)

    @cached_property
    def overall(self) -> tuple[Array, Array]:
        """Each column's mean and variance over all classes; the variance is 0 if it is mere rounding."""
        count = self.count.sum(axis=0)
        origin = self.mean[self.count.argmax(axis=0), np.arange(len(self.columns))]
        gaps = np.where(self.count > 0, self.mean - origin, 0)
        shift = ratio((self.count * gaps).sum(axis=0), count)
        variance = ratio((self.squares + self.count * (gaps - shift) ** 2).sum(axis=0), count)
        return origin + shift, np.where(np.sqrt(variance) > _ROUNDING * np.abs(origin), variance, 0)

    def within(self) -> Array:
        """Each column's variance within classes, helped by one imagined row that has the overall variance."""
        freedom = np.maximum(self.count - 1, 0).sum(axis=0)
        return (self.squares.sum(axis=0) + self.overall[1]) / (freedom + 1)

    def density(self, schema: Schema, smoothing: object) -> Normals:
        return Normals(self)


class Constants:
    """Columns that never varied. They cancel from every probability, but a change in one is a novelty."""

    def __init__(self, moments: ClassMoments) -> None:
        centre, variance = moments.overall
        self.at = np.flatnonzero((variance == 0) & moments.count.any(axis=0))
        self.columns, self.values = moments.columns[self.at], centre[self.at]

    def surprise(self, block: Block) -> Array:
        """(rows, constant columns)."""
        if not len(self.at):
            return np.zeros((len(block), 0))
        x = base.finite_floats(base.on_host(block), self.columns)
        return base.IMPOSSIBLE * (np.abs(x - self.values) > 1e-6 * np.abs(self.values))


class Normals(Density):
    """Maximum likelihood, with a floor under each variance."""

    def __init__(self, moments: ClassMoments) -> None:
        self.moments, self.columns, self.constants = moments, moments.columns, Constants(moments)
        centre, self.overall = moments.overall
        self.varies, self.within = self.overall > 0, moments.within()
        self.mean: Array = np.where(moments.count > 0, moments.mean, centre)
        self.variance = self._variance(moments.squares, moments.count)
        self.scale, self.peak = self._shape(self.variance)

    def _variance(self, squares: Array, count: Array) -> Array:
        """A class with one value borrows the others' spread; a class with none is like all the data."""
        floor = _VARIANCE_FLOOR * self.overall
        variance = ratio(squares, count, self.overall)
        return np.where((count <= 1) & (variance <= floor), self.within, np.maximum(variance, floor))

    def _shape(self, variance: Array) -> tuple[Array, Array]:
        """ln p = peak − ((x − mean) scale)²."""
        variance = np.where(self.varies, variance, 1)
        return self.varies * np.sqrt(0.5 / variance), self.varies * -0.5 * (base.LOG_2PI + np.log(variance))

    def log_density(self, block: Block) -> Array:
        if not block.is_sparse and base.is_large(block.numbers, len(self.mean)):
            scores = self._compiled(base.numbers_of(block, self.columns))
            if np.isfinite(scores).all():
                return scores
        return np.hstack([self._plain(base.finite_floats(piece, self.columns)) for piece in base.pieces(block)])

    def _compiled(self, x: Array) -> Array:
        scores = np.empty((len(self.mean), len(x)))
        by_row = x.flags.c_contiguous and x.shape[1] >= 32
        loop = base.kernels().normal_scores_by_row if by_row else base.kernels().normal_scores
        loop(x, self.mean, self.scale, self.peak, scores)
        return scores

    def _plain(self, x: Array) -> Array:
        step, x = max(1, SMALL // (4 * x.size)), np.ascontiguousarray(x.T)
        mean, scale, peak = self.mean[..., None], self.scale[..., None], self.peak[..., None]
        parts = (slice(first, first + step) for first in range(0, len(mean), step))
        return np.concatenate([_terms(x - mean[some], scale[some], peak[some]).sum(axis=1) for some in parts])

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        x, log = base.finite_floats(block, self.columns), self.log_density(block)
        if held is not None:
            assert block.target is not None
            log[block.target, np.arange(len(x))] = self._left_out(x, block.target, held[:, None])
        present = (~np.isnan(x) & self.varies).T.astype(float)
        unseen = self.constants.surprise(block).sum(axis=1)
        return Evidence(log, (0.5 - self.peak) @ present, present.sum(axis=0) / 2, unseen)

    def _left_out(self, x: Array, own: Array, held: Array) -> Array:
        count, deviation = self.moments.count[own], x - self.mean[own]
        rest = count - held
        moved = deviation * ratio(count, rest)
        squares = self.moments.squares[own] - held * deviation * moved
        return _terms(moved, *self._shape(self._variance(squares, rest))).sum(axis=1)

    def cells(self, block: Block) -> Iterator[Cells]:
        x = base.finite_floats(block, self.columns)
        log = _terms(x - self.mean[:, None], self.scale[:, None], self.peak[:, None])
        mean = (0.5 - self.peak[:, None]) * (~np.isnan(x) & self.varies)
        unseen = np.zeros_like(x)
        unseen[:, self.constants.at] = self.constants.surprise(block)
        evidence = Evidence(log.reshape(len(log), -1), mean.reshape(len(log), -1), unseen=unseen.ravel())
        yield *base.grid(block, self.columns), evidence

    def describe(self, schema: Schema) -> Iterator[Description]:
        for at, column in enumerate(self.columns):
            yield column, "mean", self.mean[:, at]
            yield column, "sd", np.sqrt(self.variance[:, at]) * self.varies[at]


def _terms(deviation: Array, scale: Array, peak: Array) -> Array:
    with np.errstate(over="ignore"):
        z = np.clip(deviation * scale, -base.FARTHEST, base.FARTHEST)
    return np.where(np.isnan(z), 0, peak - z * z)


def refuse_overflow(squares: Array, schema: Schema, columns: Array) -> None:
    if len(wild := np.flatnonzero(~np.isfinite(squares).all(axis=0))):
        raise InputError(
            f"Column {schema.name(columns[wild[0]])!r} is too large for its variance to fit in float64. "
            "Give it in larger units."
        )
