"""What a formula learns from the rows: levels and words, which grow in a stream, and bases, which are fixed at once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from linbayes.core.errors import InputError, LimitError, listed
from linbayes.core.records import record
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.moments import ColumnMoments
from linbayes.data.schema import check_levels, positions
from linbayes.data.source import Source
from linbayes.data.words import Documents
from linbayes.formula.tree import Column, Product, Smooth, label_of
from linbayes.terms.factors import Factors, Lookup
from linbayes.terms.plan import Plan
from linbayes.terms.splines import BINS, Spline

KNOTS = 20


@dataclass(frozen=True)
class _Distinct:
    """Arrays of values, which are only gathered until they grow long."""

    parts: tuple[Array, ...]

    def __add__(self, other: _Distinct) -> _Distinct:
        parts = (*self.parts, *other.parts)
        return _Distinct(parts if sum(map(len, parts[1:])) < max(len(parts[0]), 1 << 20) else (_union(parts),))

    def values(self) -> Array:
        return _union(self.parts)


def _union(parts: tuple[Array, ...]) -> Array:
    values = np.concatenate(parts)
    if values.dtype != object and len(values) and abs(values).max() < 4 * len(values):
        whole = values.astype(int)
        if (whole == values).all():  # which need no sort
            return (np.flatnonzero(np.bincount(whole - whole.min())) + whole.min()).astype(values.dtype)
    values.sort()
    return values[np.append(True, values[1:] != values[:-1])[: len(values)]]


@record("bases")
class Bases:
    """All by label."""

    prior: str  # "named", "normal" or "flat", which says what is centred
    moments: dict[str, Array]  # the mean, sd, least and greatest value of each number that needs them
    polynomials: dict[str, Array]  # Legendre's coefficients of each degree
    splines: dict[str, Spline | None]
    curves: dict[str, tuple[Any, ...]]  # the levels that have a smooth of their own
    references: dict[str, Any]
    levels: dict[str, tuple[Any, ...]]
    cells: dict[str, tuple[tuple[Any, ...], ...]]  # of crossed groups: those that occur
    vocabularies: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, plan: Plan, blocks: Source, prior: str) -> Bases:
        bases = cls(prior, _moments(plan, blocks), {}, {}, {}, {}, {}, {}, {}).grown(plan, blocks)
        polynomials, splines = _shapes(plan, blocks, bases.moments)
        by = [smooth.by.label for smooth in plan.formula.smooths if smooth.by and plan.is_category(smooth.by)]
        references = {
            label: _reference(label, plan.categories[label].reference, levels) for label, levels in bases.levels.items()
        }
        curves = {label: bases.levels[label] for label in by}
        return replace(bases, polynomials=polynomials, splines=splines, curves=curves, references=references)

    def grown(self, plan: Plan, blocks: Source) -> Bases:
        """With the levels and words of more rows."""
        numeric = [factor for factor in plan.categories.values() if not _is_coded(plan, factor.expression)]
        texts = [plan.schema.text_at.index(plan.position[column.name]) for column in plan.formula.texts]

        def of_block(block: Block) -> tuple[_Distinct, ...]:
            factors = Factors(plan, block)
            words = (Documents.of(block.texts[at]).words for at in texts)
            return tuple(_Distinct((each,)) for each in (*map(factors.present, numeric), *words))

        found = blocks.fold(of_block) if numeric or texts else ()
        levels = {factor.label: _plain(new.values()) for factor, new in zip(numeric, found, strict=False)}
        vocabularies = {
            column.name: tuple(new.values())
            for column, new in zip(plan.formula.texts, found[len(numeric) :], strict=True)
        }
        grown = self.joined(plan, replace(self, levels=levels, vocabularies=vocabularies))
        crossed = {
            label_of(monomial.categories): monomial.categories
            for monomial in plan.varying
            if len(monomial.categories) > 1
        }
        cells = {label: grown._cells_in(plan, blocks, factors) for label, factors in crossed.items()}
        return grown.joined(plan, replace(grown, cells=cells)) if cells else grown

    def joined(self, plan: Plan, other: Bases) -> Bases:
        """With the other's levels and words too."""
        levels = {}
        for label, factor in plan.categories.items():
            if _is_coded(plan, factor.expression):
                levels[label] = plan.schema.levels[plan.position[factor.expression.name]]  # type: ignore[union-attr]
            else:
                ours = self.levels.get(label)
                levels[label] = tuple(sorted({*ours, *other.levels[label]})) if ours else other.levels[label]
            check_levels(label, len(levels[label]))
        cells = {label: tuple({*self.cells.get(label, ()), *new}) for label, new in other.cells.items()}
        words = {
            name: tuple(sorted({*self.vocabularies.get(name, ()), *new})) for name, new in other.vocabularies.items()
        }
        return replace(self, levels=levels, cells=cells, vocabularies=words)

    def is_like(self, other: Bases) -> bool:
        """Whether all that is fixed at the first fit agrees, but for the references."""
        shapes = (
            (each.moments, each.polynomials, {k: v and v.knots for k, v in each.splines.items()})
            for each in (self, other)
        )
        pairs = zip(*shapes, strict=True)
        is_same = all(np.array_equal(ours[label], theirs.get(label)) for ours, theirs in pairs for label in ours)
        return is_same and self.curves == other.curves and self.prior == other.prior

    def values(self, plan: Plan, label: str) -> Array | None:
        """The levels of a number that is taken as a category."""
        return None if _is_coded(plan, plan.categories[label].expression) else np.array(self.levels[label], float)

    def lookup(self, plan: Plan, label: str) -> Lookup | None:
        return None if (values := self.values(plan, label)) is None else Lookup(values)

    def shape(self, factors: Product) -> tuple[int, ...]:
        """Of the grid of their cells."""
        return tuple(max(len(self.levels[factor.label]), 1) for factor in factors)

    def _cells_in(self, plan: Plan, blocks: Source, crossed: Product) -> tuple[tuple[Any, ...], ...]:
        shape = self.shape(crossed)
        if np.prod(shape, dtype=float) > 2.0**62:
            raise LimitError(f"{label_of(crossed)} has too many combinations of levels. Make one column of them.")
        values = [self.lookup(plan, factor.label) for factor in crossed]

        def of_block(block: Block) -> _Distinct:
            codes = np.array(list(map(Factors(plan, block).codes, crossed, values)))
            is_seen = (codes >= 0).all(axis=0) & (block.weights() > 0)
            return _Distinct((np.ravel_multi_index(tuple(codes[:, is_seen]), shape),))

        keys = blocks.fold(of_block).values()
        check_levels(label_of(crossed), len(keys))
        codes = np.unravel_index(keys, shape)
        levels = (
            [self.levels[factor.label][code] for code in each] for factor, each in zip(crossed, codes, strict=True)
        )
        return tuple(zip(*levels, strict=True))


def spline_key(smooth: Smooth, label: str) -> str:
    return f"{label}, k={smooth.k or KNOTS // len(smooth.factors)}"


def legendre(x: Array, moments: Array, degree: int) -> Array:
    _, _, low, high = moments
    return legvander(2 * (x - low) / (high - low or 1) - 1, degree)


def _is_coded(plan: Plan, expression: Any) -> bool:
    return isinstance(expression, Column) and plan.kind(expression.name) == "category"


def _plain(values: Array) -> tuple[Any, ...]:
    """Whole numbers lose their point."""
    is_whole = (values == values.round()) & (abs(values) < 2**53)
    return tuple(np.where(is_whole, np.where(is_whole, values, 0).astype(int).astype(object), values).tolist())


def _reference(label: str, wanted: Any, levels: tuple[Any, ...]) -> Any:
    if not levels:
        raise InputError(f"The formula needs levels in {label!r}, which has no values.")
    code = 0 if wanted is None else positions([wanted], levels, loosely=True)[0]
    if code < 0:
        raise InputError(f"{label} has no level {wanted!r} to be its reference. It has {listed(levels)}.")
    return levels[code]


def _moments(plan: Plan, blocks: Source) -> dict[str, Array]:
    """A number that stands alone needs none, so that fits of such terms can always be merged."""
    labels = {factor.label for smooth in plan.formula.smooths if not smooth.period for factor in smooth.factors}
    for monomial in plan.monomials:
        labels |= {power.factor.label for power in monomial.numbers if power.degree or len(monomial.key) > 1}
    factors = [plan.numbers[label] for label in sorted(labels)]
    if not factors:
        return {}

    def of_block(block: Block) -> ColumnMoments:
        own = Factors(plan, block)
        return ColumnMoments.of_array(
            np.array([own.number(each.expression, each.label) for each in factors]).T, block.weights()
        )

    found = blocks.fold(of_block)
    table = np.column_stack([found.average, np.sqrt(found.variance), found.low, found.high])
    return {factor.label: np.where(np.isfinite(row), row, 0) for factor, row in zip(factors, table, strict=True)}


def _shapes(plan: Plan, blocks: Source, moments: dict[str, Array]) -> tuple[dict[str, Array], dict[str, Spline | None]]:
    """Polynomials and splines."""
    polynomials = [factor for factor in plan.numbers.values() if factor.degree]
    smooths = [smooth for smooth in plan.formula.smooths if not smooth.period]
    curved = {factor.label: factor for smooth in smooths for factor in smooth.factors}

    def present(factors: Factors, factor: Any) -> tuple[Array, Array]:
        x = factors.number(factor.expression, factor.label)
        weight = factors.block.weights()
        is_counted = ~np.isnan(x) & (weight > 0)
        return (x, weight) if is_counted.all() else (x[is_counted], weight[is_counted])

    def of_block(block: Block) -> tuple[Array, ...]:
        values = partial(present, Factors(plan, block))
        grams = (_gram(*values(factor), moments[factor.label], factor.degree) for factor in polynomials)
        return (*grams, *(_histogram(*values(factor), moments[label]) for label, factor in curved.items()))

    sums = blocks.fold(of_block) if polynomials or curved else ()
    histograms = dict(zip(curved, sums[len(polynomials) :], strict=True))
    splines = {
        spline_key(smooth, factor.label): Spline.of(
            histograms[factor.label], moments[factor.label][2:], smooth.k or KNOTS // len(smooth.factors)
        )
        for smooth in smooths
        for factor in smooth.factors
    }
    return {
        factor.label: _orthonormal(factor.label, gram) for factor, gram in zip(polynomials, sums, strict=False)
    }, splines


def _gram(x: Array, weight: Array, moments: Array, degree: int) -> Array:
    basis = legendre(x, moments, degree)
    return basis.T * weight @ basis


def _histogram(x: Array, weight: Array, moments: Array) -> Array:
    _, _, low, high = moments
    place = (x - low) / (high - low or 1)
    bins = np.minimum(place * BINS, BINS - 1).astype(np.intp)
    return np.array([np.bincount(bins, weight, BINS), np.bincount(bins, weight * place, BINS)])


def _orthonormal(label: str, gram: Array) -> Array:
    """As R's `poly`: each degree is orthogonal to the lower ones, and its squares sum to 1."""
    if np.linalg.eigvalsh(gram)[0] <= 1e-14 * gram[0, 0]:
        raise InputError(
            f"{label} needs more distinct values than its degree, and not too skewed. Use a lower degree, or s()."
        )
    return np.linalg.inv(np.linalg.cholesky(gram)).T
