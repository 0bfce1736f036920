"""What the regressions share: their fitted state, and all that follows from a posterior over coefficients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from linbayes.core.arrays import namespace, to_host
from linbayes.core.errors import InputError, check_choice
from linbayes.core.gaussian import Gaussian
from linbayes.core.records import check_shapes, record
from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data, Seed
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.contrasts import Contrasts
from linbayes.data.design import Design
from linbayes.data.inputs import for_training
from linbayes.data.moments import Survey
from linbayes.data.ranges import Ranges
from linbayes.data.reading import Reader
from linbayes.data.schema import Schema
from linbayes.data.source import Source
from linbayes.data.targets import read_quantities
from linbayes.inference.posterior import Coefficients, Posterior
from linbayes.inference.predictor import Predictor
from linbayes.inference.scales import check_prior, typical_steps
from linbayes.models.base import Estimator
from linbayes.models.explanation import long_frame

if TYPE_CHECKING:
    import polars as pl


@record
class RegressionFit:
    survey: Survey
    design: Design
    basis: Array  # (reported scores, free scores)
    prior: str  # in words
    likelihood: Any  # the summary of the rows so far, kept apart from the prior for `partial_fit`
    posterior: Posterior
    has_offset: bool = False

    def __post_init__(self) -> None:
        check_shapes(posterior=(self.posterior.gaussian.mean, (self.basis.shape[1] * self.design.size,)))

    @property
    def schema(self) -> Schema:
        return self.design.schema

    def check_offset(self, offset: Data) -> None:
        if self.has_offset and offset is None:
            raise InputError(
                "The model was fitted with an offset, so it needs one here too: use a method with offset=."
            )

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.survey.columns.low, self.survey.columns.high, self.survey.census.rows)

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.posterior, Contrasts(self.design), self.basis)

    @cached_property
    def free(self) -> Gaussian:
        return self.coefficients.free(self.schema.classes)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(
            self.design, self.posterior.predictive or self.posterior.gaussian, self.basis.shape[1], self.posterior.draws
        )


class Regression(Estimator):
    prior: Any
    fit_intercept: bool
    forgetting: float

    _title: str
    _ratio: str | None = None  # what e to the power of a coefficient is called

    @property
    def coef_(self) -> Array:
        """The posterior means of the slopes, in the columns' own units."""
        self._refuse_selectors(lambda: self.coef_names_)
        return self._slopes(self._fitted.coefficients.mean)

    @property
    def intercept_(self) -> Array:
        return self._intercepts(self._fitted.coefficients.mean)

    @property
    def coef_sd_(self) -> Array:
        return self._slopes(self._fitted.coefficients.sd)

    @property
    def intercept_sd_(self) -> Array:
        return self._intercepts(self._fitted.coefficients.sd)

    @property
    def coef_names_(self) -> list[str]:
        """The names along the last axis of `coef_`."""
        return self._fitted.coefficients.contrasts.names[:-1]

    @property
    def coef_columns_(self) -> list[str]:
        """The column that each coefficient comes from."""
        fit = self._fitted
        return [fit.schema.name(at) for at in fit.design.column_of[fit.coefficients.contrasts.order[:-1]]]

    @property
    def coef_scale_(self) -> Array:
        """A typical step of what each coefficient multiplies: `coef_ * coef_scale_` compares across columns."""
        fit = self._fitted
        return typical_steps(fit.design, fit.survey)[fit.coefficients.contrasts.order[:-1]]

    @property
    def posterior_(self) -> Gaussian:
        """The Gaussian with the posterior's mean and covariance, over the free parameters in its `names`."""
        return self._fitted.free

    @property
    def log_evidence_(self) -> float:
        """ln p(y | X), with a flat prior counted as a density of 1."""
        return self._fitted.posterior.log_evidence

    def coef_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Central intervals for `coef_`, asymmetric where the posterior is."""
        lower, upper = self._fitted.coefficients.interval(level)
        return self._slopes(lower), self._slopes(upper)

    def sample_coef(self, n: int, random_state: Seed = None) -> tuple[Array, Array]:
        """n draws of `coef_` and of `intercept_`."""
        draws = self._fitted.coefficients.sample(n, random_state)
        return self._slopes(draws), self._intercepts(draws)

    def sample_scores(self, X: Data, n: int, random_state: Seed = None) -> Array:
        """n draws of the linear scores of X: (n, rows), or (n, rows, classes) for softmax."""
        fit, random = self._fitted, np.random.default_rng(random_state)
        predictor, basis = fit.predictor, fit.basis
        coef = (basis @ predictor.extended_draws(fit.coefficients.draws(n, random), random)).reshape(n * len(basis), -1)

        def scores(block: Block) -> Array:
            drawn = to_host(predictor.rows(block).predictor(coef)).T
            return drawn if len(basis) == 1 else drawn.reshape(len(block), n, -1)

        draws = self._over_rows(X, scores)
        return draws.swapaxes(0, 1) if hasattr(draws, "swapaxes") else namespace(draws).moveaxis(draws, 0, 1)

    def explain(self, X: Data) -> pl.DataFrame:
        """Each column's contribution to each row's mean score; with the baseline, they add up to it.

        A number counts from its training mean (from zero, if it is mostly zero), and a level from the average level.
        """
        fit = self._fitted
        predictor, basis = replace(fit.predictor, gaussian=fit.posterior.gaussian), fit.basis

        def cells(block: Block) -> Array:
            rows, columns, parts = predictor.contributions(block)
            return np.column_stack([np.diff(rows, prepend=-1), columns, parts @ basis.T])

        table = np.asarray(to_host(self._over_rows(X, cells)))
        rows, columns = np.cumsum(table[:, 0].astype(int)) - 1, table[:, 1].astype(int)
        classes = fit.schema.classes if len(basis) > 1 else None
        return long_frame(rows, columns, table[:, 2:], fit.schema.column_names, classes)

    def summary(self, level: float = 0.95) -> SummaryTable:
        """The coefficients with their intervals, the prior, the method and the evidence."""
        fit = self._fitted
        coefficients, census = fit.coefficients, fit.survey.census
        shown = slice(None if fit.design.intercept else -1)
        names = coefficients.contrasts.names[shown]
        mean, sd, lower, upper = (
            a[:, shown].ravel() for a in (coefficients.mean, coefficients.sd, *coefficients.interval(level))
        )
        table: dict[str, Any] = {"term": names * len(fit.basis), "mean": mean, "sd": sd}
        if len(fit.basis) > 1:
            table = {"class": [str(label) for label in fit.schema.classes for _ in names]} | table
        table |= {f"{50 * (1 - level):g}%": lower, f"{50 * (1 + level):g}%": upper}
        if self._ratio:
            is_slope = np.tile(np.arange(len(names)) < len(self.coef_names_), len(fit.basis))
            with np.errstate(over="ignore"):
                ratios = np.where(is_slope, np.exp([mean, lower, upper]), np.nan)
            table |= dict(zip((self._ratio, "from", "to"), ratios, strict=True))
        facts = {
            "Rows": f"{census.rows:,}" + (f", weighing {census.weight:,.6g}" if census.weight != census.rows else ""),
            **self._left_out_fact(),
            **self._facts(),
            "Prior": fit.prior,
            "Method": fit.posterior.method,
            "Log evidence": f"{fit.posterior.log_evidence:.2f}",
        }
        return SummaryTable(self._title + (f" of {fit.schema.target}" if fit.schema.target else ""), facts, table)

    def _rare_terms(self, rows: int) -> set[str]:
        """The names of the coefficients of levels that training had in fewer rows than that."""
        design, census = self._fitted.design, self._fitted.survey.census
        least = rows * max(census.weight / census.rows, 1)
        return {
            design.names[factor.start + level]
            for at, factor in zip(design.schema.category_at, design.factors, strict=True)
            for level in np.flatnonzero(census.levels[at][:-1] < least)
        }

    def _facts(self) -> dict[str, str]:
        return {}

    def _slopes(self, values: Array) -> Array:
        return values[..., 0, :-1].copy() if self.schema_.classes is None else values[..., :-1].copy()

    def _intercepts(self, values: Array) -> Array:
        return values[..., 0, -1].copy()[()] if self.schema_.classes is None else values[..., -1].copy()

    def _bounds(self, X: Data, function: Callable[[Block], Array], offset: Data = None) -> tuple[Array, Array]:
        """`function` gives lower and upper on a last axis."""
        both = self._over_rows(X, function, offset)
        return both[..., 0], both[..., 1]

    def _with_quantities(
        self, X: Data, y: Data, function: Callable[[Block], Array], offset: Data = None
    ) -> tuple[Array, Array]:
        result, truth = self._beside_rows(X, function, offset, read_quantities, y=y)
        if np.isinf(truth).any():
            raise InputError(f"The target holds infinity in row {np.isinf(truth).argmax()}. Give it a number.")
        return result, truth

    def _read(
        self, is_update: bool, X: Data, y: Data, weight: Data, classes: Data = None, offset: Data = None
    ) -> tuple[Source, Census, float]:
        """A batch's blocks and census, and the share of their weight that earlier rows keep."""
        last = self._state if is_update else None
        check_prior(self.prior)
        if not (isinstance(self.forgetting, Real) and 0 < self.forgetting <= 1):
            raise InputError(f"forgetting must be above 0 and at most 1; got {self.forgetting!r}.")
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        options = self._reader_options(is_update)
        reader = Reader(
            type(self).__name__, hasattr(self, "predict_proba"), last and last.schema, offset=offset, **options
        )
        blocks, census = for_training(reader, X, y, weight, classes, self.forgetting)
        if census.unlabelled:
            raise InputError(
                f"The target is missing (NaN) in {census.unlabelled:,} of {census.rows:,} rows. "
                "Remove those rows, or fill them in."
            )
        return blocks, census, self._kept_after(census)

    def _kept_after(self, batch: Census) -> float:
        """λⁿ, from the batch's faded weight (1 − λⁿ) / (1 − λ)."""
        return max(1 - (1 - self.forgetting) * batch.weight, 0)

    def _design(self, survey: Survey) -> Design:
        return Design.of(survey, bool(self.fit_intercept), baseline=self.prior is None)
