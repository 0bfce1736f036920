"""A regression's terms side by side: how a block of rows becomes a matrix of features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from linbayes.data.schema import Schema, positions
from linbayes.linalg.features import Features
from linbayes.terms.base import Term
from linbayes.terms.category import Category
from linbayes.terms.group_means import GroupMeans
from linbayes.terms.intercept import Intercept
from linbayes.terms.layout import Component, Layout, Place, Role
from linbayes.terms.linear import Linear
from linbayes.terms.splines import compact_features
from linbayes.terms.words import Words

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
    is_flat: bool = False  # whether the prior is, which holds each reference level at zero
    means: tuple[GroupMeans, ...] = ()
    layout: Layout | None = None  # if a formula derived the columns

    @classmethod
    def of(
        cls,
        survey: Survey,
        intercept: bool,
        is_flat: bool,
        has_groups: bool,
        references: Mapping[int, object],
        layout: Layout | None,
    ) -> Design:
        """Without the groups' means, which take a pass of their own. `references` are levels, by column."""
        schema = survey.census.schema
        roles = layout.roles if layout else {}
        references = layout.references if layout else references
        categories = tuple(
            Category.of(survey, at, has_groups, references.get(at), roles.get(at, Role())) for at in schema.category_at
        )
        return cls(schema, Linear.of(survey, intercept), Intercept(intercept), categories, is_flat, layout=layout)

    @cached_property
    def words(self) -> tuple[Words, ...]:
        return tuple(Words(*each) for each in self.layout.vocabularies.items()) if self.layout else ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return (self.linear, *self.means, self.intercept, *self.categories, *self.words)

    @cached_property
    def size(self) -> int:
        return sum(term.size for term in self.terms)

    @cached_property
    def constant(self) -> int:
        """The position of the intercept's feature."""
        return self.linear.size + sum(term.size for term in self.means)

    @cached_property
    def is_slope(self) -> Array:
        return np.arange(self.size) != self.constant

    @cached_property
    def levels(self) -> list[slice]:
        """The features of each category."""
        ends = accumulate((term.size for term in self.categories), initial=self.constant + 1)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def levels_of(self) -> dict[int, slice]:
        """The same by column, and those of each text."""
        terms: list[Category | Words] = [*self.categories, *self.words]
        ends = accumulate((term.size for term in terms), initial=self.constant + 1)
        return {term.column: slice(*pair) for term, pair in zip(terms, pairwise(ends), strict=True)}

    def has_places(self, places: Sequence[Place]) -> Array:
        """A category has a level for missing cells only if there have been some."""
        sizes = {column: at.stop - at.start for column, at in self.levels_of.items()}
        return np.array([level < sizes.get(column, 1) for column, level in places], bool)

    def feature_at(self, places: Sequence[Place]) -> Array:
        """A level, or a number's only feature."""
        first = np.full(self.schema.width + 1, self.constant)
        first[self.schema.number_at] = np.arange(len(self.schema.number_at))
        first[list(self.levels_of)] = [at.start for at in self.levels_of.values()]
        columns, levels = np.array(places, int).reshape(-1, 2).T
        return first[columns] + levels

    @cached_property
    def components(self) -> list[Component]:
        """Those that a formula has written, and then the categories that became groups by themselves."""
        found = []
        for component in self.layout.components if self.layout else ():
            if component.kind == "smooth":
                [columns] = component.parts
                [first] = self.feature_at([(columns.start, 0)]).tolist()
                parts: tuple[slice, ...] = (slice(first, first + columns.stop - columns.start),)
            else:
                parts = tuple(self.levels_of[columns.start] for columns in component.parts)
            found += [component._replace(parts=parts)] * (parts[0].stop > parts[0].start)
        return found + [Component("group", self.schema.name(term.column), (at,)) for term, at in self.plain_groups]

    @property
    def has_written_components(self) -> bool:
        return self.layout is not None and bool(self.layout.components)

    @property
    def plain_groups(self) -> list[tuple[Category, slice]]:
        return [(term, at) for term, at in self.groups if term.role.kind == "plain"]

    @cached_property
    def largest_factor(self) -> list[slice]:
        """The features of the categories that share the most levels. A row has one of each, all for the same level."""
        alike: dict[object, list[slice]] = {}
        for term, at in zip(self.categories, self.levels, strict=True):
            alike.setdefault((term.role.factors or term.column, term.size), []).append(at)
        return max(alike.values(), key=lambda parts: len(parts) * (parts[0].stop - parts[0].start), default=[])

    @cached_property
    def owners(self) -> tuple[list[str], Array]:
        """The names of the columns, or of a formula's terms, and the position among them of each derived column."""
        if self.layout is None:
            return self.schema.column_names, np.arange(self.schema.width + 1)
        names = {name: at for at, name in enumerate(dict.fromkeys(self.layout.owners))}
        return list(names), np.array([*map(names.get, self.layout.owners), len(names)])

    @cached_property
    def groups(self) -> list[tuple[Category, slice]]:
        return [(term, self.levels_of[term.column]) for term in self.categories if term.is_group]

    @cached_property
    def placed_means(self) -> list[tuple[GroupMeans, slice]]:
        ends = accumulate((term.size for term in self.means), initial=self.linear.size)
        return [(term, slice(*pair)) for term, pair in zip(self.means, pairwise(ends), strict=True)]

    @cached_property
    def fixed(self) -> Array:
        """The features that are in no component, and are no group's means."""
        is_fixed = np.ones(self.size, bool)
        for at in [*(at for each in self.components for at in each.parts), *(at for _, at in self.placed_means)]:
            is_fixed[at] = False
        return np.flatnonzero(is_fixed)

    @property
    def references(self) -> dict[int, object]:
        """Each category's reference level, by column."""
        levels = self.schema.levels
        return {
            term.column: levels[term.column][term.reference]
            for term in self.categories
            if term.is_main and term.reference is not None and levels[term.column]
        }

    @cached_property
    def guesses(self) -> Array:
        """The groups' means for a row of unseen levels are guesses · its other features and stand-ins."""
        guesses = np.zeros((self.constant - self.linear.size, self.size))
        guesses[:, self.fixed] = np.vstack([term.from_row for term in self.means])
        return self.extended(guesses)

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
        blocks += [sparse.csr_array((0, term.size)) for term in self.words]
        return sparse.csr_array(sparse.block_diag(blocks))

    def extended(self, values: Array) -> Array:
        """Values by feature on the last axis, with those of the stand-ins."""
        extra = [values[..., at] @ term.stand_ins().T for term, at in zip(self.categories, self.levels, strict=True)]
        return np.concatenate([values, *extra], axis=-1) if extra else values

    def rows(self, block: Block, is_new: bool = False) -> Rows:
        """Rows that were not in training have the features of `stand_ins` too."""
        if self.layout is not None and block.numbers.shape[1] < len(self.linear.centre):
            return Rows(block, compact_features(block.numbers, self.linear.centre, self.layout.splines))
        size = self.size + 2 * len(self.categories) * is_new
        is_small = size <= _FEW_FEATURES and len(block) * size <= SMALL
        if block.is_sparse and not is_small and not self.categories:
            return Rows(block, self.linear.sparse_features(block))
        is_complete = not is_new and block.weight is None and not len(self.linear.indicated)
        if not self.categories and not self.words:
            in_place = self.linear.features_in_place(block)
            return Rows(block, self.linear.features(block, is_complete) if in_place is None else in_place)
        dense = self.linear.features(block, is_complete).dense
        slots = np.array([slot[codes] for slot, codes in zip(self.slots(is_new), block.codes, strict=True)], np.int32)
        slots = slots.reshape(block.codes.shape)
        values = np.ones(slots.shape) if block.multipliers is None else block.multipliers
        if self.means:
            dense = np.concatenate([dense[:-1], self._means_of(dense, slots, values), dense[-1:]])
        features = _with_levels(dense, slots, values, size, is_small and not self.words)
        if block.words is not None and features.sparse is not None:
            words = block.words
            shift = sum(term.size for term in self.categories)
            features.sparse += sparse.csr_array(
                (words.data, words.indices + shift, words.indptr), features.sparse.shape
            )
        return Rows(block, features)

    def _means_of(self, dense: Array, slots: Array, values: Array) -> Array:
        """`dense` holds the linear features and the constant."""
        first = self.constant + 1
        parts = []
        for term, at in self.placed_means:
            level = slots[self.schema.category_at.index(term.column)] + first - self.levels_of[term.column].start
            means = term.by_level.take(level, axis=1, mode="clip")
            if len(unseen := np.flatnonzero(level >= term.by_level.shape[1])):
                guesses = self.guesses[at.start - self.linear.size : at.stop - self.linear.size]
                of_levels = (guesses[:, first + slots[:, unseen]] * values[:, unseen]).sum(axis=1)
                means[:, unseen] = guesses[:, np.r_[: self.linear.size, self.constant]] @ dense[:, unseen] + of_levels
            parts.append(means)
        return np.concatenate(parts)

    def slots(self, is_new: bool) -> list[Array]:
        """For each category, the feature (counted from the first level) of each code, UNSEEN and MISSING."""
        return self._slots[is_new]

    def transfer_to(self, new: Design) -> Sparse:
        """The sparse matrix A such that, on rows that this design has seen, new's features = A · ours."""
        entries: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = [(new.constant, [self.constant], 1)]
        entries += self.linear.transfer_entries(self.schema, self.constant, new.linear, new.schema)
        known = {term.column: (term, at) for term, at in zip(self.categories, self.levels, strict=True)}
        for term, at in zip(new.categories, new.levels, strict=True):
            if term.column in known:
                old, old_at = known[term.column]
                moved = old.moves_to(self.schema, term, new.schema)
                kept = np.flatnonzero(moved >= 0)
                entries.append((at.start + moved[kept], old_at.start + kept, 1))
            elif term.size > len(new.schema.levels[term.column]):  # the column was empty, so missing in every row
                entries.append((at.stop - 1, [self.constant], 1))
        for ours, words in zip(self.words, new.words, strict=True):
            moved = positions(ours.vocabulary, words.vocabulary)[:-1]
            kept = np.flatnonzero(moved >= 0)
            entries.append(
                (new.levels_of[words.column].start + moved[kept], self.levels_of[ours.column].start + kept, 1)
            )
        rows, columns, values = map(np.concatenate, zip(*(np.broadcast_arrays(*e) for e in entries), strict=True))
        transfer = sparse.csr_array((values, (rows, columns)), (new.size, self.size), dtype=float)
        if not new.means:
            return transfer
        means = [sparse.csr_array(term.by_level) @ transfer[new.levels_of[term.column]] for term in new.means]
        return sparse.vstack([transfer[: new.linear.size], *means, transfer[new.constant :]], format="csr")

    def has_features_of(self, other: Design) -> bool:
        """Whether the two differ only in their centres and frequencies."""
        return (
            self.intercept.is_fitted == other.intercept.is_fitted
            and np.array_equal(self.column_of, other.column_of)
            and self.schema.levels == other.schema.levels
            and not self.means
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


def _with_levels(dense: Array, slots: Array, values: Array, size: int, is_small: bool) -> Features:
    first, rows = dense.shape
    if is_small:
        levels = np.zeros((size - first, rows))
        levels[slots, np.arange(rows)] = values
        return Features.of(np.concatenate([dense, levels]))
    starts = len(slots) * np.arange(rows + 1, dtype=np.int32)
    cells = sparse.csr_array((values.T.ravel(), slots.T.ravel(), starts), (rows, size - first))
    return Features(size, dense, slice(0, first), cells, slice(first, size))
