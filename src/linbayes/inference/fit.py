"""A fitted regression, and what goes into one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy import sparse

from linbayes.core.errors import IdentifiabilityError, InputError
from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.moments import Survey, measure
from linbayes.data.ranges import Ranges
from linbayes.data.schema import UNSEEN, Schema
from linbayes.data.source import Source
from linbayes.families.base import Family
from linbayes.formula.evaluation import columns_of
from linbayes.inference.class_moments import ClassMoments
from linbayes.inference.coefficients import Coefficients
from linbayes.inference.components import Components
from linbayes.inference.expansion import Expansion
from linbayes.inference.normal import Normal
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.predictor import Predictor
from linbayes.inference.prior import HELD, LEARNED, Prior, resolve
from linbayes.inference.roots import Root
from linbayes.inference.sandwich import Sandwich
from linbayes.inference.variances import described
from linbayes.solvers import choice
from linbayes.solvers.curvature import Curvature, Local, RowSum
from linbayes.solvers.dense import DenseCovariance, DenseFactorisation
from linbayes.solvers.weights import WorkingWeights
from linbayes.terms.contrasts import Contrasts
from linbayes.terms.design import Design, Rows
from linbayes.terms.encoder import Encoder
from linbayes.terms.layout import Layout
from linbayes.terms.products import Products


@dataclass(frozen=True)
class Settings:
    prior: Normal | str | None
    fit_intercept: bool
    forgetting: float
    inference: str = "auto"
    noise_sd: float | None = None
    references: Mapping[int, object] = field(default_factory=dict)  # levels by column, which updates keep
    formula: str | None = None
    is_gaussian: bool = False
    layout: Layout | None = None

    def design(self, survey: Survey) -> Design:
        has_groups = isinstance(self.prior, str) and self.prior in LEARNED
        return Design.of(survey, self.fit_intercept, self.prior is None, has_groups, self.references, self.layout)

    def after(self, earlier: list[Earlier]) -> Settings:
        references = {at: level for fit, _ in reversed(earlier) for at, level in fit.design.references.items()}
        return replace(self, references=references) if references else self

    def resolved(self, design: Design, survey: Survey, family: Family, products: Products | None) -> Prior:
        choice.check_size(design.size * family.dimension, False)
        if self.prior is None:
            choice.check_size(len(design.fixed) * family.dimension, True)
        return resolve(self.prior, design, survey, family, products, is_fading=self.forgetting < 1)


@dataclass(frozen=True, eq=False)
class Batch:
    blocks: Source
    census: Census
    has_offset: bool = False
    is_update: bool = False  # whether more may follow
    is_relative: bool = False  # of its weights
    known: Survey | None = None
    is_compact: bool = False  # whether its splines stand as their own numbers

    def survey(self) -> Survey:
        return self.known or Survey(self.census, *self.blocks.fold(measure))

    def may_wait(self, earlier: list[Earlier]) -> bool:
        """For enough rows to settle an estimate. A stream that has had them refuses a batch that spoils it."""
        return self.is_update and not any(fit.is_solved for fit, _ in earlier)


Solution = tuple[Prior, Posterior]  # the prior once it is learned


@dataclass(frozen=True, eq=False)
class RegressionFit:
    survey: Survey
    design: Design
    family: Family
    summary: Expansion | Root  # of the rows so far, kept apart from the prior for `partial_fit`
    solution: Solution | Callable[[], Solution]  # which a stream may put off until it is read
    has_offset: bool = False
    class_moments: ClassMoments | None = None
    products: Array | None = None  # of the fixed features with all, if there are groups and the summary lacks them
    sandwich: Sandwich | None = None  # of relative weights
    encoder: Encoder | None = None  # of a formula

    @cached_property
    def _solved(self) -> Solution:
        return self.solution() if callable(self.solution) else self.solution

    @property
    def is_solved(self) -> bool:
        return not callable(self.solution) or "_solved" in vars(self)

    @property
    def has_estimate(self) -> bool:
        """False while a stream under a flat prior waits for more rows."""
        try:
            return bool(self._solved)
        except IdentifiabilityError:
            return False

    @property
    def prior(self) -> Prior:
        return self._solved[0]

    @property
    def posterior(self) -> Posterior:
        return self._solved[1]

    @property
    def schema(self) -> Schema:
        """The table's own. The design's is that of the columns that a formula derives."""
        return self.table.census.schema

    @property
    def table(self) -> Survey:
        return self.survey if self.encoder is None else self.encoder.table

    def encoded(self, block: Block, groups: bool = True) -> Block:
        """Without `groups`, every group's level is a new one."""
        block = block if self.encoder is None else self.encoder(block)
        if groups:
            return block
        is_group = np.array([term.is_group for term in self.design.categories], bool)
        return replace(block, codes=np.where(is_group[:, None], UNSEEN, block.codes))

    @cached_property
    def hyperparameters(self) -> dict[str, Array]:
        return described(self.design, self.components, self.posterior.variances, self.posterior.noise)

    @cached_property
    def components(self) -> Components:
        unit = self.family.unit(self.survey, self.design.intercept.is_fitted)
        return Components(self.design.components, unit, self.design.is_flat)

    @property
    def expansion(self) -> Expansion:
        return self.summary.expansion(self.design) if isinstance(self.summary, Root) else self.summary

    @cached_property
    def ranges(self) -> Ranges:
        columns = self.table.columns
        is_free = np.zeros(len(columns.low), bool)  # of a number that a formula takes only as a category, or not at all
        if self.encoder is not None:
            used = {name for factor in self.encoder.plan.numbers.values() for name in columns_of(factor.expression)}
            is_free = np.array([self.schema.name(at) not in used for at in self.schema.number_at], bool)
        return Ranges(
            np.where(is_free, -1e300, columns.low), np.where(is_free, 1e300, columns.high), self.survey.census.rows
        )

    @cached_property
    def contrasts(self) -> Contrasts:
        return Contrasts.reported(self.design)

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.posterior, Reporting(self.contrasts, self.family.basis))

    @cached_property
    def free(self) -> Gaussian:
        return self.coefficients.free(self.schema.classes)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.design, self.posterior, self.components)

    def check_offset(self, offset: Data) -> None:
        if self.has_offset and offset is None:
            raise InputError(
                "The model was fitted with an offset, so it needs one here too: use a method with offset=."
            )

    def factorisation_for(self, design: Design, prior: Prior, rows: int) -> DenseFactorisation | None:
        """This posterior's, in a later design, if a few more rows can update it: that is, if nothing else changes."""
        is_few = rows * prior.dimension <= min(design.size * prior.dimension // 4, 256)
        if (
            design.size * prior.dimension <= choice.SMALL
            or not is_few
            or prior.is_learned
            or design.layout
            or self.sandwich
        ):
            return None
        is_same = (
            design.has_features_of(self.design)
            and not len(design.linear.indicated)  # whose coefficients change their meaning with the means
            and prior.sd[design.constant] in (HELD, np.inf)
            and np.array_equal(prior.sd, self.prior.sd)
            and np.array_equal(prior.mean, self.prior.mean)
        )
        covariance = self.posterior.covariance
        if not is_same or not isinstance(covariance, DenseCovariance):
            return None
        recentring = sparse.kron(sparse.eye_array(prior.dimension), design.transfer_to(self.design).T, "csr")
        return DenseFactorisation(DenseCovariance(recentring @ covariance.factor, covariance.basis))


Earlier = tuple[RegressionFit, float]  # a fit, and the fraction of their weight that its rows keep


def products_of(design: Design, batch: Batch | None, earlier: list[Earlier]) -> Products:
    def find() -> Array:
        sums = [kept * _earlier_products(fit, design) for fit, kept in earlier]
        if batch is not None:
            rows = RowSum(batch.blocks.map(design.rows).map(_with_own_weights), 1)
            sums.append(_fixed_rows(Curvature((rows,)), design))
        return reduce(add, sums)

    return Products(design, find)


def _earlier_products(fit: RegressionFit, design: Design) -> Array:
    """From the best that the fit has kept. A curvature is exact for a Gaussian target, and otherwise weights the rows
    by their predictions.
    """
    transfer = fit.design.transfer_to(design)
    if fit.products is not None:
        return transfer[design.fixed][:, fit.design.fixed] @ (fit.products @ transfer.T)
    moments = fit.class_moments
    has_all_rows = moments is not None and moments.shares[0] >= 0.999 * fit.survey.census.weight
    curvature = Curvature(moments.grams) if moments and has_all_rows else fit.expansion.curvature.averaged()
    total = max(curvature.of_constant(fit.design.constant).item(), 1e-100)
    return _fixed_rows(curvature.moved(transfer), design) * (fit.survey.census.weight / total)


def _fixed_rows(curvature: Curvature, design: Design) -> Array:
    if len(design.fixed) == design.size:
        return curvature.explicit("dense")
    units = np.zeros((len(design.fixed), design.size))
    units[np.arange(len(units)), design.fixed] = 1
    return curvature.times(units)


def _with_own_weights(rows: Rows) -> Local:
    weights = rows.block.weights()[None]
    return Local(rows.features, weights, weights, WorkingWeights(weights, np.ones((1, 1))))
