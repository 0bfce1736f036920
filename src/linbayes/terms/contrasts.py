"""From the coefficients of a design's features to those that users read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from linbayes.core.typing import Array, Matrix
from linbayes.linalg.features import dense_of
from linbayes.terms.design import Design

_MOST_CELLS = 1 << 21

_Vector = list[tuple[slice, Array | float]]  # its stretches that are not zero


class Zero(NamedTuple):
    """What a category's levels are measured from: one of them, or else their average."""

    levels: slice
    reference: int | None = None  # a feature

    @property
    def vector(self) -> _Vector:
        if self.reference is None:
            return [(self.levels, 1 / (self.levels.stop - self.levels.start))]
        return [(_only(self.reference), 1.0)]


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A linear map of coefficients, which have their features on the last axis.

    It is the identity plus a few shifts, each a linear function of the coefficients that is added to some of them.
    """

    design: Design
    zeros: list[Zero]
    has_means: bool = False  # whether a group's levels include what follows from their means
    is_reported: bool = False

    @classmethod
    def reported(cls, design: Design) -> Contrasts:
        """Slopes in the table's order and units, and last the intercept at zero rather than at the centre.

        Only differences between levels are identified, so they are differences from a reference level, which is left
        out. A group's are from the average of their population. As in R, the first category stands in for an absent
        intercept.
        """
        base = _base(design)
        zeros = [
            Zero(at, at.start + term.reference)
            for term, at in zip(design.categories, design.levels, strict=True)
            if term.is_main and term.reference is not None and at != base
        ]
        return cls(design, zeros, has_means=True, is_reported=True)

    @classmethod
    def centred(cls, design: Design) -> Contrasts:
        """Each feature where it is, with only the categories' averages moved into a fitted intercept."""
        is_balanced = design.intercept.is_fitted and not design.is_flat
        pairs = zip(design.categories, design.levels, strict=True)
        return cls(design, [Zero(levels) for term, levels in pairs if is_balanced and not term.role.slope])

    @cached_property
    def references(self) -> list[int]:
        return [zero.reference for zero in self.zeros if zero.reference is not None]

    @cached_property
    def unlisted(self) -> Array:
        """The cells of interactions that the others are measured from, and those of their missing rows."""
        design = self.design
        if design.layout is None:
            return np.zeros(0, int)
        missing = [
            (term.column, term.size - 1)
            for term in design.categories
            if term.is_crossing and term.size > len(design.schema.levels[term.column])
        ]
        return design.feature_at([*design.layout.unlisted, *missing])

    @cached_property
    def order(self) -> Array:
        """The feature behind each result."""
        design = self.design
        if not self.is_reported:
            return np.arange(design.size)
        is_listed = np.ones(design.size, bool)
        is_listed[self.references] = False
        is_listed[self.unlisted] = False
        is_listed[design.linear.size : design.constant] = False
        order = np.argsort(design.column_of, kind="stable")
        return order[is_listed[order]]

    @cached_property
    def is_free(self) -> Array:
        """Which of the reported results are fitted."""
        return (self.order != self.design.constant) | self.design.intercept.is_fitted

    @cached_property
    def names(self) -> list[str]:
        return [self.design.names[feature] for feature in self.order]

    def __call__(self, coef: Array) -> Array:
        functions, loadings = self._shifts
        return _shifted(coef, functions, loadings)[..., self.order]

    def transposed(self, values: Array) -> Array:
        """The transpose of the map: from weights on the results to weights on the coefficients."""
        functions, loadings = self._shifts
        weights = np.zeros((*values.shape[:-1], self.design.size))
        weights[..., self.order] = values
        return _shifted(weights, loadings, functions)

    def variances(self, diagonal: Array, times: Callable[[Array], Array]) -> Array:
        """The results' variances, from a covariance's diagonal and its products with vectors, one a row."""
        functions, loadings = self._shifts
        variances = diagonal.copy()
        step = max(_MOST_CELLS // len(diagonal), 1)
        for first in range(0, functions.shape[0], step):
            image = times(dense_of(functions[first : first + step]))
            variances += (
                dense_of(loadings[first : first + step]) * (image + _shifted(image, functions, loadings))
            ).sum(0)
        return np.maximum(variances[self.order], 0)

    def of_variances(self, variance: Array) -> Array:
        """The same for independent coefficients, with one row of variances for each predictor."""
        return np.array([self.variances(each, each.__mul__) for each in variance])

    def of_third_cumulants(self, third: Array) -> Array:
        """The same for the reported third cumulants, but for the constant's, which is left as it is."""
        third = third.copy()
        for levels, reference in self.zeros:
            third[levels] -= third[reference]
        return third[self.order]

    @cached_property
    def _shifts(self) -> tuple[Matrix, Matrix]:
        """A row for each shift: its function of the coefficients, and how much of it each one gets."""
        design = self.design
        constant: _Vector = [(_only(design.constant), -1.0)]
        base = _base(design)
        taken_up: _Vector = [(base, 1.0)] if base else []
        shifts: list[tuple[_Vector, _Vector]] = [(zero.vector, [(zero.levels, -1.0), *taken_up]) for zero in self.zeros]
        if self.is_reported:
            origin: _Vector = [(slice(0, len(design.linear.centre)), design.linear.centre)]
            shifts.append((origin if design.intercept.is_fitted else [(_only(design.constant), 1.0)], constant))
        for term, at in design.placed_means if self.has_means else []:
            for feature, means in enumerate(term.by_level, at.start):
                shifts.append(([(_only(feature), 1.0)], [(design.levels_of[term.column], means)]))
        functions, loadings = (_stacked([each[side] for each in shifts], design.size) for side in (0, 1))
        if not (self.is_reported and design.layout and design.layout.rewrites):
            return functions, loadings
        # The references are those of the rewritten coefficients, and each rewritten source is one more shift.
        identity = sparse.eye_array(design.size, format="csr")
        rewritten = identity
        for targets, sources, factors in design.layout.rewrites:
            exists = design.has_places(targets) & design.has_places(sources)
            cells = design.feature_at(targets)[exists], design.feature_at(sources)[exists]
            step = sparse.csr_array((factors[exists], cells), identity.shape)
            rewritten = rewritten + step @ rewritten
        changes = sparse.csr_array((rewritten - identity).T)
        moved = np.flatnonzero(np.diff(changes.indptr))
        functions = sparse.csr_array(functions)
        count = len(self.zeros)
        functions = sparse.vstack([functions[:count] @ rewritten, functions[count:], identity[moved]], format="csr")
        return functions, sparse.vstack([sparse.csr_array(loadings), changes[moved]], format="csr")


def _base(design: Design) -> slice | None:
    """The features that take up what the categories are measured from."""
    if design.intercept.is_fitted:
        return _only(design.constant)
    return next((design.levels_of[term.column] for term in design.categories if term.is_main), None)


def _only(feature: int) -> slice:
    return slice(feature, feature + 1)


def _shifted(values: Array, functions: Matrix, loadings: Matrix) -> Array:
    flat = values.reshape(-1, values.shape[-1])
    return values + (flat @ functions.T @ loadings).reshape(values.shape)


def _stacked(vectors: list[_Vector], size: int) -> Matrix:
    """Sparse if there are many."""
    if len(vectors) > 1 and len(vectors) * size > _MOST_CELLS // 16:
        return sparse.vstack([sparse.csr_array(_stacked([vector], size)) for vector in vectors], format="csr")
    matrix = np.zeros((len(vectors), size))
    for row, vector in zip(matrix, vectors, strict=True):
        for at, values in vector:
            row[at] += values
    return matrix
