"""A formula with its bases: what turns a table's rows into the columns that a design is made of."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from functools import cached_property, reduce
from itertools import product
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, LimitError
from linbayes.core.typing import Array, Sparse
from linbayes.data.block import Block, no_codes
from linbayes.data.census import Census
from linbayes.data.moments import ColumnMoments, Survey, measure
from linbayes.data.schema import MISSING, UNSEEN, Schema, positions
from linbayes.data.source import Source
from linbayes.data.words import Documents
from linbayes.formula.parser import parse
from linbayes.formula.tree import Column, Product, Smooth, label_of
from linbayes.terms.bases import KNOTS, Bases, legendre, spline_key
from linbayes.terms.factors import Factors, Lookup
from linbayes.terms.plan import Monomial, Plan, Power
from linbayes.terms.splines import Spline, harmonics

MOST_NUMBERS = 5_000  # derived from a formula, beyond the table's own
MOST_CELLS = 100_000  # of an interaction
_TENSOR_BENDS = 7  # of each column, in a smooth of two


class Crossing(NamedTuple):
    """The cells of some categories, as the levels of one."""

    labels: tuple[Any, ...]
    keys: Array  # the cells' flat positions in the grid, sorted
    codes: Array  # the level of each key


class Curve(NamedTuple):
    """A smooth's features that share one variance."""

    name: str
    smooth: Smooth
    level: int | None  # of its `by`, if that is a category
    factor: int | None  # the one that bends; None for both together
    size: int


def plan_of(text: str, schema: Schema) -> Plan:
    columns = [*schema.column_names, *schema.left_out]
    dot = [name for at, name in enumerate(schema.column_names) if schema.kind(at) not in ("empty", "text")]
    return Plan(parse(text, columns, dot), schema)


@dataclass(frozen=True, eq=False)
class Encoder:
    """The derived columns are the monomials, each curve's features, and then one for each text."""

    text: str
    table: Survey  # of the table's own columns
    bases: Bases

    @cached_property
    def plan(self) -> Plan:
        return plan_of(self.text, self.table.census.schema)

    @cached_property
    def curves(self) -> list[Curve]:
        found = []
        for smooth in self.plan.formula.smooths:
            is_by_level = smooth.by is not None and self.plan.is_category(smooth.by)
            levels = self.bases.curves[smooth.by.label] if smooth.by and is_by_level else [None]
            for level, (factor, size) in product(levels, self._sizes(smooth)):
                bend = smooth.factors if factor is None else [smooth.factors[factor]]
                name = smooth.label + (f" in {label_of(tuple(bend))}" if len(smooth.factors) > 1 else "")
                if smooth.by is None or level is None:
                    found.append(Curve(name, smooth, None, factor, size))
                else:
                    code = self.bases.levels[smooth.by.label].index(level)
                    found.append(Curve(f"{name} for {level}", smooth, code, factor, size))
        return found

    @cached_property
    def schema(self) -> Schema:
        monomials = self.plan.monomials
        numbers = sum(not monomial.categories for monomial in monomials) + sum(curve.size for curve in self.curves)
        if numbers > MOST_NUMBERS + self.plan.schema.width:
            raise LimitError(
                f"The formula makes {numbers:,} numeric columns; the limit is {MOST_NUMBERS:,} more than the table's. "
                "Use fewer interactions, smooths or knots."
            )
        names = [monomial.label if monomial.group is None else monomial.owner for monomial in monomials]
        names += [f"{curve.name}[{at + 1}]" for curve in self.curves for at in range(curve.size)]
        levels = {at: self.crossing(monomial).labels for at, monomial in enumerate(monomials) if monomial.categories}
        texts = {len(names) + at: f"text({column.name})" for at, column in enumerate(self.plan.formula.texts)}
        table = self.plan.schema
        orders = {
            at: table.orders[there] for at in levels if (there := self._own_column(monomials[at])) in table.orders
        }
        kinds = dict.fromkeys(levels, "category") | dict.fromkeys(texts, "text")
        return Schema(
            len(names) + len(texts), (*names, *texts.values()), kinds, levels, table.target, table.classes, orders
        )

    def crossing(self, monomial: Monomial) -> Crossing:
        """Every cell for a fixed term, and for a group those that occur."""
        factors = monomial.categories
        levels = [self.bases.levels[factor.label] for factor in factors]
        if len(factors) == 1:
            return Crossing(levels[0], np.arange(len(levels[0])), np.arange(len(levels[0])))
        key = (label_of(factors), monomial.group is None)
        if key not in self._crossings:
            self._crossings[key] = _crossing(
                factors, levels, None if monomial.group is None else self.bases.cells[key[0]]
            )
        return self._crossings[key]

    def margin_size(self, smooth: Smooth, label: str) -> int:
        """In a smooth of two columns, how many of one's features meet the other's: its line and its smoothest bends."""
        spline = self.bases.splines[spline_key(smooth, label)]
        return 1 + (min(spline.size - 2, _TENSOR_BENDS) if spline else 0)

    def centres(self, monomial: Monomial) -> dict[str, float]:
        """What is subtracted from its numbers, by label. It changes the prior, but not the lines that can be fitted.

        An explicit prior is of an interaction as it is written, and with none, `(x || g)` is lme4's.
        """
        means = {power.label: self.moments(power)[0] for power in monomial.numbers if len(monomial.key) > 1}
        if monomial.group is None:
            return {
                label: means[label]
                for label in self.plan.reducible(monomial, list(means))
                if self.bases.prior == "named"
            }
        intercepts = [each for each in self.plan.varying if not each.numbers and each.categories == monomial.categories]
        is_centred = any(self.bases.prior != "flat" or each.group == monomial.group for each in intercepts)
        return means if is_centred and len(means) == 1 else {}

    def moments(self, power: Power) -> Array:
        """Its mean, sd, least and greatest value at the first fit."""
        if not power.degree:
            return self.bases.moments[power.factor.label]
        coefficients = self.bases.polynomials[power.factor.label]
        most = abs(coefficients[:, power.degree]).sum()
        return np.array([0, coefficients[0, 0], -most, most])

    def survey(self, blocks: Source) -> Survey:
        """Of the derived columns. The curves' features are about zero and of a known size, so they are not made."""

        def of_block(block: Block) -> tuple[Census, ColumnMoments, ColumnMoments | None]:
            narrow = self._encoded(block, [])
            return Census.of(narrow), *measure(narrow)

        census, columns, target = blocks.fold(of_block)
        spans = np.concatenate([np.zeros(0), *map(self._spans, self.curves)])
        weight = np.full(len(spans), census.weight)
        of_curves = (weight, 0 * spans, weight, 0 * spans, weight * spans**2 / 4, -spans, spans)
        return Survey(census, ColumnMoments(*map(np.append, astuple(columns), of_curves)), target)

    def __call__(self, block: Block) -> Block:
        return self._encoded(block, self.curves)

    @cached_property
    def plain_splines(self) -> tuple[Spline, ...]:
        """Each curve's, if the formula has only numbers and such curves; else none."""
        smooths = [curve.smooth for curve in self.curves]
        if self.schema.kinds or any(smooth.period or smooth.by or len(smooth.factors) > 1 for smooth in smooths):
            return ()
        return tuple(
            spline for smooth in smooths if (spline := self.bases.splines[spline_key(smooth, smooth.factors[0].label)])
        )

    def compact(self, block: Block) -> Block:
        """With each of `plain_splines` standing as its own number."""
        narrow = self._encoded(block, [])
        factors = Factors(self.plan, block)
        own = [
            factors.number(factor.expression, factor.label) for curve in self.curves for factor in curve.smooth.factors
        ]
        return replace(narrow, numbers=np.vstack([narrow.numbers.T, *own]).T)

    def _spans(self, curve: Curve) -> Array:
        smooth = curve.smooth
        if smooth.period or curve.factor is None:
            return np.ones(curve.size)
        spline = self.bases.splines[spline_key(smooth, smooth.factors[curve.factor].label)]
        assert spline is not None
        return np.append(abs(spline.pieces[:, 0]).max(axis=0), [1e-3, 1e-3])

    def _encoded(self, block: Block, curves: list[Curve]) -> Block:
        factors = Factors(self.plan, block)
        width = sum(not monomial.categories for monomial in self.plan.monomials) + sum(curve.size for curve in curves)
        numbers = np.empty((len(block), width), order="C" if curves else "F")
        codes, multipliers = [], []
        at = 0
        for monomial, centres in zip(self.plan.monomials, self._centres, strict=True):
            values = [self._power(factors, power) - centres.get(power.label, 0) for power in monomial.numbers]
            if monomial.categories:
                codes.append(self._cells(factors, monomial))
                multipliers.append(np.nan_to_num(reduce(mul, values)) if values else None)
            else:
                numbers[:, at] = reduce(mul, values)
                at += 1
        for curve in curves:
            self._fill(factors, curve, numbers[:, at : at + curve.size])
            at += curve.size
        has_slopes = any(each is not None for each in multipliers)
        return replace(
            block,
            schema=self.schema,
            numbers=numbers,
            codes=np.array(codes, np.int32) if codes else no_codes(len(block)),
            texts=(),
            target=None if block.target is None else to_host(block.target),
            weight=None if block.weight is None else block.weights(),
            offset=self._offset(factors),
            multipliers=np.array([np.ones(len(block)) if each is None else each for each in multipliers])
            if has_slopes
            else None,
            words=self._words(block),
        )

    @cached_property
    def _crossings(self) -> dict[tuple[str, bool], Crossing]:
        return {}

    @cached_property
    def _centres(self) -> list[dict[str, float]]:
        return list(map(self.centres, self.plan.monomials))

    @cached_property
    def _values(self) -> dict[str, Lookup | None]:
        return {label: self.bases.lookup(self.plan, label) for label in self.plan.categories}

    @cached_property
    def _word_positions(self) -> list[dict[str, int]]:
        vocabularies = (self.bases.vocabularies[column.name] for column in self.plan.formula.texts)
        return [{word: at for at, word in enumerate(words)} for words in vocabularies]

    def _own_column(self, monomial: Monomial) -> int | None:
        [first, *others] = monomial.categories
        return (
            self.plan.position[first.expression.name] if isinstance(first.expression, Column) and not others else None
        )

    def _sizes(self, smooth: Smooth) -> list[tuple[int | None, int]]:
        """Which factor each of a smooth's curves bends in, and its number of features."""
        if smooth.period:
            return [(0, (smooth.k or KNOTS) // 2 * 2)]
        splines = [self.bases.splines[spline_key(smooth, factor.label)] for factor in smooth.factors]
        sizes: list[tuple[int | None, int]] = [(at, spline.size) for at, spline in enumerate(splines) if spline]
        if len(sizes) and len(splines) == 2:
            first, second = (1 + (min(spline.size - 2, _TENSOR_BENDS) if spline else 0) for spline in splines)
            sizes.append((None, first * second - 1))
        return sizes

    def _power(self, factors: Factors, power: Power) -> Array:
        factor = power.factor
        values = factors.number(factor.expression, factor.label)
        if not power.degree:
            return values
        basis = legendre(values, self.bases.moments[factor.label], factor.degree)
        return basis @ self.bases.polynomials[factor.label][:, power.degree]

    def _cells(self, factors: Factors, monomial: Monomial) -> Array:
        codes = [factors.codes(factor, self._values[factor.label]) for factor in monomial.categories]
        if len(codes) == 1:
            return codes[0]
        crossing = self.crossing(monomial)
        keys = np.ravel_multi_index(tuple(codes), self.bases.shape(monomial.categories), mode="clip")
        cells = np.append(crossing.codes, [UNSEEN, MISSING])[Lookup(crossing.keys)(keys)]
        least = np.min(codes, axis=0)
        return np.where(least < 0, least, cells)

    def _fill(self, factors: Factors, curve: Curve, out: Array) -> None:
        smooth = curve.smooth
        values = [factors.number(factor.expression, factor.label) for factor in smooth.factors]
        if smooth.period:
            out[:] = harmonics(values[0], smooth.period, smooth.k or KNOTS)
        elif curve.factor is not None:
            spline = self.bases.splines[spline_key(smooth, smooth.factors[curve.factor].label)]
            assert spline is not None
            spline.fill(values[curve.factor], out)
        else:
            first, second = (
                self._margin(smooth, factor.label, x) for factor, x in zip(smooth.factors, values, strict=True)
            )
            out[:] = (first[:, :, None] * second[:, None]).reshape(len(out), -1)[:, 1:]
        if smooth.by is not None and curve.level is not None:
            out[factors.codes(smooth.by, self._values[smooth.by.label]) != curve.level] = 0
        elif smooth.by is not None:
            mean, sd = self.bases.moments.get(smooth.by.label, np.array([0, 1]))[:2]
            out *= np.nan_to_num(factors.number(smooth.by.expression, smooth.by.label), nan=mean)[:, None] / (sd or 1)

    def _margin(self, smooth: Smooth, label: str, x: Array) -> Array:
        """A column's line and its smoothest bends, all held beyond its range."""
        mean, sd, low, high = self.bases.moments[label]
        x = x.clip(low, high)
        spline = self.bases.splines[spline_key(smooth, label)]
        margin = np.zeros((len(x), 1 + (spline.size if spline else 2)))
        margin[:, 0] = (
            np.nan_to_num(x - mean) / (sd or 1) / 3
        )  # as small beside the first bend as that is beside the next
        if spline:
            spline.fill(x, margin[:, 1:])
        return margin[:, :-2][:, : 1 + _TENSOR_BENDS]

    def _offset(self, factors: Factors) -> Array | None:
        block = factors.block
        parts = [factors.number(expression, "The offset") for expression in self.plan.formula.offsets]
        if parts and np.isnan(sum(parts)).any():
            raise InputError(f"The offset is missing in {block.where(int(np.isnan(sum(parts)).argmax()))}. Fill it in.")
        parts += [] if block.offset is None else [to_host(block.offset)]
        return np.sum(parts, axis=0) if parts else None

    def _words(self, block: Block) -> Sparse | None:
        """1 + ln(count) of each known word."""
        parts = []
        for column, known in zip(self.plan.formula.texts, self._word_positions, strict=True):
            documents = Documents.of(block.texts[self.plan.schema.text_at.index(self.plan.position[column.name])])
            cells = documents.counts.tocoo()
            at = np.array([known.get(word, -1) for word in documents.words], int)[cells.col]
            values = (1 + np.log(cells.data[at >= 0]), (cells.row[at >= 0], at[at >= 0].astype(np.int32)))
            parts.append(sparse.csr_array(values, (len(block), len(known))))
        return sparse.hstack(parts, format="csr") if parts else None


def _crossing(factors: Product, levels: list[tuple[Any, ...]], cells: tuple[tuple[Any, ...], ...] | None) -> Crossing:
    """A label reads `p:b=q`, so that a coefficient's name, which begins with the first factor's, reads `a=p:b=q`."""
    shape = tuple(map(len, levels))
    if cells is None and (count := np.prod(shape, dtype=float)) > MOST_CELLS:
        raise LimitError(
            f"{label_of(factors)} has {count:,.0f} combinations of levels; the limit is {MOST_CELLS:,}. "
            f"Write (1 | {label_of(factors)}), which needs only those that occur."
        )
    cells = tuple(product(*levels)) if cells is None else cells
    codes = [positions([cell[at] for cell in cells], each)[:-1] for at, each in enumerate(levels)]
    keys = np.ravel_multi_index(tuple(codes), shape)
    labels = [
        str(cell[0]) + "".join(f":{f.label}={level}" for f, level in zip(factors[1:], cell[1:], strict=True))
        for cell in cells
    ]
    ordered = tuple(sorted(labels))
    order = np.argsort(keys)
    return Crossing(ordered, keys[order], positions(labels, ordered)[order])
