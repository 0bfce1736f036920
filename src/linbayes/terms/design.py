"""A regression's terms side by side: how a block of rows becomes a matrix of features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from linbayes.core.jit import SMALL
from linbayes.core.typing import Array, Sparse
from linbayes.data.block import Block
from linbayes.data.moments import Survey
from linbayes.data.schema import Schema
from linbayes.linalg.features import Features
from linbayes.terms.base import Term
from linbayes.terms.category import Category
from linbayes.terms.intercept import Intercept
from linbayes.terms.linear import Linear

_FEW_FEATURES = 256  # up to which a small block is quicker dense


@dataclass(frozen=True, eq=False)
class Rows:
    """A block with its features."""

    block: Block
    features: Features

    def __len__(self) -> int:
        return len(self.block)

    def eta(self, coef: Array) -> Array:
        """The linear predictors, with their offset: one row for each row of `coef`."""
        eta = self.features.matvec(coef)
        return eta if self.block.offset is None else eta + self.block.offset

    def weighted(self, values: Array) -> Array:
        return values if self.block.weight is None else values * self.block.weight


@dataclass(frozen=True, eq=False)
class Design:
    """The features are those of `terms`, in order: the dense ones, which end with the constant, and then levels."""

    schema: Schema
    linear: Linear
    intercept: Intercept
    categories: tuple[Category, ...] = ()
    has_baselines: bool = False  # whether each category's first level is its zero, rather than the average level

    @classmethod
    def of(cls, survey: Survey, intercept: bool, has_baselines: bool) -> Design:
        schema = survey.census.schema
        categories = tuple(Category.of(survey, at) for at in schema.category_at)
        return cls(schema, Linear.of(survey, intercept), Intercept(intercept), categories, has_baselines)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (self.linear, self.intercept, *self.categories)

    @cached_property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    @cached_property
    def constant(self) -> int:
        """The position of the intercept's feature."""
        return self.linear.size

    @cached_property
    def is_slope(self) -> Array:
        return np.arange(self.size) != self.constant

    @cached_property
    def levels(self) -> list[slice]:
        """The features of each category."""
        ends = accumulate((term.size for term in self.categories), initial=self.constant + 1)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def column_of(self) -> Array:
        return np.concatenate([term.columns(self.schema) for term in self.terms])

    @cached_property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names(self.schema)]

    def steps(self, survey: Survey) -> Array:
        return np.concatenate([term.steps(survey) for term in self.terms])

    def spans(self, survey: Survey) -> Array:
        return np.concatenate([term.spans(survey) for term in self.terms])

    def counts(self, survey: Survey) -> Array:
        return np.concatenate([term.counts(survey) for term in self.terms])

    @cached_property
    def stand_ins(self) -> Sparse:
        """New rows have two more features for each category, which stand for these mixtures of its levels."""
        blocks = [sparse.csr_array((0, self.constant + 1)), *(term.stand_ins() for term in self.categories)]
        return sparse.csr_array(sparse.block_diag(blocks))

    def extended(self, values: Array) -> Array:
        """Values by feature on the last axis, with those of the stand-ins."""
        extra = [values[..., at] @ term.stand_ins().T for term, at in zip(self.categories, self.levels, strict=True)]
        return np.concatenate([values, *extra], axis=-1) if extra else values

    def rows(self, block: Block, is_new: bool = False) -> Rows:
        """Rows that were not in training have the features of `stand_ins` too."""
        size = self.size + 2 * len(self.categories) * is_new
        is_small = size <= _FEW_FEATURES and len(block) * size <= SMALL
        if block.is_sparse and not is_small and not self.categories:
            return Rows(block, self.linear.sparse_features(block))
        is_complete = not is_new and block.weight is None and not len(self.linear.indicated)
        if not self.categories:
            in_place = self.linear.features_in_place(block)
            return Rows(block, self.linear.features(block, is_complete) if in_place is None else in_place)
        dense = self.linear.features(block, is_complete).dense
        slots = np.array([slot[codes] for slot, codes in zip(self.slots(is_new), block.codes, strict=True)])
        first = len(dense)
        if is_small:
            levels = np.zeros((size - first, len(block)))
            levels[slots, np.arange(len(block))] = 1
            return Rows(block, Features.of(np.concatenate([dense, levels])))
        starts = np.arange(0, slots.size + 1, len(slots), dtype=np.int32)
        cells = sparse.csr_array((np.ones(slots.size), slots.T.ravel(), starts), (len(block), size - first))
        return Rows(block, Features(size, dense, slice(0, first), cells, slice(first, size)))

    def slots(self, is_new: bool) -> list[Array]:
        """For each category, the feature (counted from the first level) of each code, UNSEEN and MISSING."""
        return self._slots[is_new]

    def transfer_to(self, new: Design) -> Sparse:
        """The sparse matrix A such that, on rows that this design has seen, new's features = A · ours."""
        entries: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = [(new.constant, [self.constant], 1)]
        entries += self.linear.transfer_entries(self.schema, new.linear, new.schema)
        known = {term.column: (term, at) for term, at in zip(self.categories, self.levels, strict=True)}
        for term, at in zip(new.categories, new.levels, strict=True):
            if term.column in known:
                old, old_at = known[term.column]
                moved = old.moves_to(self.schema, term, new.schema)
                kept = np.flatnonzero(moved >= 0)
                entries.append((at.start + moved[kept], old_at.start + kept, 1))
            elif term.size > len(new.schema.levels[term.column]):  # the column was empty, so missing in every row
                entries.append((at.stop - 1, [self.constant], 1))
        rows, columns, values = map(np.concatenate, zip(*(np.broadcast_arrays(*e) for e in entries), strict=True))
        return sparse.csr_array((values, (rows, columns)), (new.size, self.size), dtype=float)

    def has_features_of(self, other: Design) -> bool:
        """Whether the two differ only in their centres and frequencies."""
        return (
            self.intercept.is_fitted == other.intercept.is_fitted
            and np.array_equal(self.column_of, other.column_of)
            and self.schema.levels == other.schema.levels
        )

    @cached_property
    def _slots(self) -> tuple[list[Array], list[Array]]:
        training, new = [], []
        first = self.constant + 1
        for index, (term, at) in enumerate(zip(self.categories, self.levels, strict=True)):
            levels = np.arange(len(self.schema.levels[term.column])) + at.start
            unseen = self.size + 2 * index
            missing = at.stop - 1 if len(levels) < term.size else unseen + 1
            new.append(np.append(levels, [unseen, missing]).astype(np.int32) - first)
            training.append(np.minimum(new[-1], at.stop - 1 - first))  # only rows of weight 0 get past
        return training, new
