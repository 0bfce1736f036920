"""What the regressions share: all that follows from a posterior over coefficients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from linbayes.core.arrays import namespace, to_host
from linbayes.core.errors import InputError, check_choice
from linbayes.core.gaussian import Gaussian
from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data, Seed
from linbayes.data.block import Block, blank
from linbayes.data.census import Census
from linbayes.data.inputs import for_training
from linbayes.data.reading import Reader
from linbayes.data.targets import read_quantities
from linbayes.data.weighting import Weighting, WeightSums
from linbayes.inference.diagnostics import Diagnostics
from linbayes.inference.fit import Batch, Earlier, RegressionFit
from linbayes.inference.normal import Normal
from linbayes.inference.prior import check_prior, typical_steps
from linbayes.models import regression_file, wording
from linbayes.models.base import Estimator
from linbayes.models.coefficient_table import coefficient_table
from linbayes.models.explanation import long_frame

if TYPE_CHECKING:
    import polars as pl


class Regression(Estimator[RegressionFit]):
    prior: Normal | str | None
    fit_intercept: bool
    forgetting: float
    formula: str | None

    _title: str
    _ratio: str | None = None  # what e to the power of a coefficient is called

    @property
    def coef_(self) -> Array:
        """The posterior means of the slopes, in the columns' own units. A level's is against `references_`."""
        self._refuse_selectors(lambda: self.coef_names_)
        return self._slopes(self.state_.coefficients.mean)

    @property
    def intercept_(self) -> Array:
        return self._intercepts(self.state_.coefficients.mean)

    @property
    def coef_sd_(self) -> Array:
        return self._slopes(self.state_.coefficients.sd)

    @property
    def intercept_sd_(self) -> Array:
        return self._intercepts(self.state_.coefficients.sd)

    @property
    def coef_names_(self) -> list[str]:
        """The names along the last axis of `coef_`."""
        return self.state_.contrasts.names[:-1]

    @property
    def coef_columns_(self) -> list[str]:
        """The column that each coefficient comes from, or its formula's term."""
        fit = self.state_
        names, owner = fit.design.owners
        return [names[at] for at in owner[fit.design.column_of[fit.contrasts.order[:-1]]]]

    @property
    def terms_(self) -> list[str]:
        """The formula's terms, or without one the columns: the names that `explain` gives."""
        return list(self.state_.design.owners[0])

    @property
    def references_(self) -> dict[str, str]:
        """For each category whose coefficients are differences from one level, that level's name, by column."""
        return wording.references(self.state_)

    @property
    def groups_(self) -> list[str]:
        """The categories that are group effects: all their levels are listed, as deviations from the average."""
        return list(dict.fromkeys(each.name for each in self.state_.design.components if each.kind == "group"))

    @property
    def coef_scale_(self) -> Array:
        """A typical step of what each coefficient multiplies: `coef_ * coef_scale_` compares across columns."""
        fit = self.state_
        return typical_steps(fit.design, fit.survey)[fit.contrasts.order[:-1]]

    @property
    def posterior_(self) -> Gaussian:
        """The Gaussian with the posterior's mean and covariance, over the free parameters in its `names`."""
        return self.state_.free

    @property
    def hyperparameters_(self) -> pl.DataFrame:
        """The learned sds, correlations and noise: each one's name, mean, sd, and lower, median and upper (95%)."""
        import polars as pl

        found = self.state_.hyperparameters
        columns = np.array(list(found.values())).reshape(-1, 5).T
        names = pl.Series("name", list(found), pl.String)
        return pl.DataFrame([names, *map(pl.Series, ("mean", "sd", "lower", "median", "upper"), columns)]).fill_nan(
            None
        )

    @property
    def log_evidence_(self) -> float:
        """ln p(y | X), with a flat prior counted as a density of 1."""
        return self.state_.posterior.log_evidence

    @property
    def diagnostics_(self) -> Diagnostics:
        """How the posterior was reached and how good it is: what `summary()` puts into words."""
        return self.state_.posterior.diagnostics

    def coef_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Central intervals for `coef_`, asymmetric where the posterior is."""
        lower, upper = self.state_.coefficients.interval(level)
        return self._slopes(lower), self._slopes(upper)

    def sample_coef(self, n: int, random_state: Seed = None) -> tuple[Array, Array]:
        """n draws of `coef_` and of `intercept_`."""
        draws = self.state_.coefficients.sample(n, np.random.default_rng(random_state))
        return self._slopes(draws), self._intercepts(draws)

    def sample_scores(self, X: Data, n: int, random_state: Seed = None, groups: bool = True) -> Array:
        """n draws of the linear scores of X: (n, rows), or (n, rows, classes) for softmax."""
        fit = self.state_
        predictor = fit.predictor
        basis = fit.family.basis
        random = np.random.default_rng(random_state)
        coef = (basis @ predictor.extended_draws(fit.coefficients.draws(n, random), random)).reshape(n * len(basis), -1)

        def scores(block: Block) -> Array:
            drawn = to_host(predictor.rows(block).eta(coef)).T
            return drawn if len(basis) == 1 else drawn.reshape(len(block), n, -1)

        draws = self._over_rows(X, scores, groups=groups)
        return draws.swapaxes(0, 1) if hasattr(draws, "swapaxes") else namespace(draws).moveaxis(draws, 0, 1)

    def explain(self, X: Data) -> pl.DataFrame:
        """Each column's contribution to each row's mean score; with the baseline, they add up to it.

        A number counts from its training mean (from zero, if it is mostly zero), and a level from the average level.
        """
        fit = self.state_
        predictor = fit.predictor
        basis = fit.family.basis

        def cells(block: Block) -> Array:
            rows, columns, parts = predictor.contributions(block)
            return np.column_stack([np.diff(rows, prepend=-1), columns, parts @ basis.T])

        table = np.asarray(to_host(self._over_rows(X, cells)))
        rows = np.cumsum(table[:, 0].astype(int)) - 1
        classes = fit.schema.classes if len(basis) > 1 else None
        return long_frame(rows, table[:, 1].astype(int), table[:, 2:], fit.design.owners[0], classes)

    def summary(self, level: float = 0.95) -> SummaryTable:
        """The coefficients with their intervals, the prior, the method and the evidence."""
        fit = self.state_
        census = fit.survey.census
        is_counted = census.weight != census.rows and fit.sandwich is None
        facts = {
            "Rows": f"{census.rows:,}" + (f", weighing {census.weight:,.6g}" if is_counted else ""),
            **({"Formula": fit.encoder.text} if fit.encoder else {}),
            **self._left_out_fact(),
            **self._facts(),
            **wording.of_levels(fit),
            "Prior": wording.of_prior(fit.prior),
            **wording.of_method(fit.posterior),
            "Log evidence": f"{fit.posterior.log_evidence:.2f}",
        }
        title = self._title + (f" of {fit.schema.target}" if fit.schema.target else "")
        return SummaryTable(title, facts, *coefficient_table(fit, level, self._ratio))

    def rare_terms(self, rows: int) -> set[str]:
        """The names of the coefficients of levels and cells that training had in fewer rows than that.

        A regression does not count its words, so all of them are included.
        """
        design = self.state_.design
        census = self.state_.survey.census
        least = rows * max(census.weight / census.rows, 1)
        words = {name for term in design.words for name in term.names(design.schema)}
        return words | {
            design.names[levels.start + level]
            for term, levels in zip(design.categories, design.levels, strict=True)
            for level in np.flatnonzero(census.levels[term.column][:-1] < least)
        }

    def _saved_state(self) -> Any:
        return regression_file.saved(self.state_)

    def _loaded_state(self, content: Any) -> RegressionFit:
        return regression_file.loaded(content)

    def _facts(self) -> dict[str, str]:
        return {}

    def _slopes(self, values: Array) -> Array:
        return values[..., 0, :-1].copy() if self.schema_.classes is None else values[..., :-1].copy()

    def _intercepts(self, values: Array) -> Array:
        return values[..., 0, -1].copy()[()] if self.schema_.classes is None else values[..., -1].copy()

    def _over_rows(
        self,
        X: Data,
        function: Callable[[Block], Array],
        offset: Data = None,
        warns_of_far_rows: bool = True,
        groups: bool = True,
    ) -> Array:
        """`function` gets the design's own columns."""
        fit = self.state_
        encoded = function if fit.encoder is None and groups else lambda block: function(fit.encoded(block, groups))
        return super()._over_rows(X, encoded, offset, warns_of_far_rows)

    def _predict_blank(self) -> None:
        block = blank(self.schema_)
        fit = self.state_
        self._predict_block(
            block if fit.encoder is None else fit.encoded(replace(block, numbers=fit.table.columns.high[None]))
        )

    def _bounds(
        self, X: Data, function: Callable[[Block], Array], offset: Data = None, groups: bool = True
    ) -> tuple[Array, Array]:
        """`function` gives lower and upper on a last axis."""
        both = self._over_rows(X, function, offset, groups=groups)
        return both[..., 0], both[..., 1]

    def _with_quantities(
        self, X: Data, y: Data, function: Callable[[Block], Array], offset: Data = None
    ) -> tuple[Array, Array]:
        result, truth = self._beside_rows(X, function, offset, read_quantities, y=y)
        if np.isinf(truth).any():
            raise InputError(f"The target holds infinity in row {np.isinf(truth).argmax()}. Give it a number.")
        return result, truth

    def _read(
        self, is_update: bool, X: Data, y: Data, weighting: Weighting, classes: Data = None, offset: Data = None
    ) -> tuple[Batch, list[Earlier]]:
        """The new rows, and the fit that they update."""
        last = self._state if is_update else None
        check_prior(self.prior)
        if not (isinstance(self.forgetting, Real) and 0 < self.forgetting <= 1):
            raise InputError(f"forgetting must be above 0 and at most 1; got {self.forgetting!r}.")
        if not isinstance(self.formula, str | None):
            raise InputError(f'formula must be text, such as "x + (1 | g)", or None; got {self.formula!r}.')
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        options = self._reader_options(is_update)
        options |= {"offset": offset, "weight_role": weighting.role, "formula": None if last else self.formula}
        reader = Reader(type(self).__name__, hasattr(self, "predict_proba"), last.schema if last else None, **options)
        blocks, census = for_training(reader, X, y, weighting.values, classes, self.forgetting)
        if weighting.counts is not None and self.forgetting == 1:
            blocks.fold(WeightSums.of).warn_unless_counts()
        if census.unlabelled:
            raise InputError(
                f"The target is missing (NaN) in {census.unlabelled:,} of {census.rows:,} rows. "
                "Remove those rows, or fill them in."
            )
        batch = Batch(blocks, census, offset is not None, is_update, is_relative=weighting.relative is not None)
        return batch, [] if last is None else [(last, self._kept_after(census))]

    def _kept_after(self, batch: Census) -> float:
        """λⁿ, from the batch's faded weight (1 − λⁿ) / (1 − λ)."""
        return max(1 - (1 - self.forgetting) * batch.weight, 0)
