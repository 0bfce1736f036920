"""`BayesianLinearRegression`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import reduce
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, clone

from linbayes.core.errors import InputError
from linbayes.core.gaussian import check_probability, tail
from linbayes.core.locks import in_turn
from linbayes.core.pool import serial_blas
from linbayes.core.summary import add
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block
from linbayes.data.design import Design
from linbayes.data.moments import Survey, measure
from linbayes.data.source import Source, in_memory
from linbayes.inference import compensated, evidence, roots, wide_linear
from linbayes.inference.conjugate import Conjugate
from linbayes.inference.likelihoods.gaussian import SquaredError
from linbayes.inference.problem import MOST_CORRELATED, Expansion, Problem, is_wide
from linbayes.inference.roots import Root
from linbayes.inference.scales import Prior, resolve, typical_steps
from linbayes.models.deciding import QuantityDecisions
from linbayes.models.regression import Regression, RegressionFit

Earlier = tuple[RegressionFit, float]  # a fit, and the share of their weight that its rows keep


class BayesianLinearRegression(QuantityDecisions, RegressorMixin, Regression):
    """Linear regression with a posterior over the coefficients and the noise.

    Parameters
    ----------
    prior : "auto", "weak", "evidence", "ard", `Normal` or None
        The named priors are free of units. None is least squares.
    noise_sd : float or None
        The sd of the noise, or None to learn it.
    fit_intercept : bool
    forgetting : float
        The weight that a row keeps per later row.
    keep : list of str
        Columns to use as they are, though they look like identifiers or free text.

    Examples
    --------
    >>> model = BayesianLinearRegression(prior=None).fit([[0], [1], [2], [3]], [1.0, 3.1, 4.9, 7.0])
    >>> model.coef_.round(2)
    array([1.98])
    """

    _title = "Bayesian linear regression"

    def __init__(
        self,
        prior: object = "auto",
        noise_sd: float | None = None,
        fit_intercept: bool = True,
        forgetting: float = 1.0,
        *,
        keep: Collection[str] = (),
    ) -> None:
        self.prior = prior
        self.noise_sd = noise_sd
        self.fit_intercept = fit_intercept
        self.forgetting = forgetting
        self.keep = keep

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit anew. With a table, `y` and `sample_weight` may be the names of columns."""
        return self._learn(False, X, y, sample_weight)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add a batch. The result is that of one fit on all the rows so far."""
        return self._learn(True, X, y, sample_weight)

    def merge(self, other: BayesianLinearRegression) -> Self:
        """A new model with this one's settings, fitted to its rows and then the other's."""
        if not isinstance(other, BayesianLinearRegression):
            raise InputError(f"Only another BayesianLinearRegression can be merged; got {type(other).__name__}.")
        merged, ours, theirs = clone(self), self._fitted, other._fitted
        ours.schema.check_target(theirs.schema)
        kept = self._kept_after(theirs.survey.census)
        with serial_blas():
            survey = ours.survey * kept + theirs.survey
            merged._state = self._solve(survey, [(ours, kept), (theirs, 1.0)], None, in_memory([]), 0)
        return merged

    @property
    def noise_sd_(self) -> float:
        """The posterior mean of the noise's sd; with `prior=None`, the residual standard error."""
        return self._fitted.posterior.noise.sd

    def predict(self, X: Data, return_std: bool = False) -> Any:
        """The posterior mean; with `return_std`, also the sd of a new observation, noise included."""
        if not return_std:
            return self._over_rows(X, self._predict_block)
        return self._bounds(X, lambda block: np.array(self._predictive(block)[:2]).T)

    def predict_quantile(self, X: Data, q: float) -> Array:
        """The value that a new observation stays below with probability q."""
        check_probability("q", q)
        return self._over_rows(X, lambda block: self._quantiles(block, [q])[:, 0])

    def predict_interval(self, X: Data, level: float = 0.95) -> tuple[Array, Array]:
        """Central intervals for new observations."""
        levels = [tail(level), 1 - tail(level)]
        return self._bounds(X, lambda block: self._quantiles(block, levels))

    def predict_log_density(self, X: Data, y: Data) -> Array:
        """ln p(y | row) for each row, under the posterior predictive distribution."""
        predictive, truth = self._with_quantities(X, y, lambda block: np.array(self._predictive(block)).T)
        mean, sd, share = predictive.T
        return self._fitted.posterior.noise.log_density((truth - mean) / sd, share) - np.log(sd)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R², the share of the target's variance that the predictions explain."""
        return self._score("r2_score", X, y, sample_weight)

    def _predict_block(self, block: Block) -> Array:
        return self._fitted.predictor.mean(block)[0]

    def _predictive(self, block: Block) -> tuple[Array, Array, Array]:
        """A new observation's mean and sd, and the share of its variance that scales with the noise's."""
        noise = self._fitted.posterior.noise
        mean, variance = self._fitted.predictor.marginal(block)
        total = variance + noise.variance
        return mean, np.sqrt(total), (noise.variance + noise.share * variance) / total

    def _quantiles(self, block: Block, levels: list[float]) -> Array:
        mean, sd, share = self._predictive(block)
        return np.array([mean + sd * self._fitted.posterior.noise.quantile(q, share) for q in levels]).T

    def _facts(self) -> dict[str, str]:
        return {"Noise sd": f"{self.noise_sd_:.4g}"}

    @in_turn
    def _learn(self, is_update: bool, X: Data, y: Data, weight: Data) -> Self:
        last = self._state if is_update else None
        if not (self.noise_sd is None or (isinstance(self.noise_sd, Real) and 0 < self.noise_sd < np.inf)):
            raise InputError(f"noise_sd must be a positive number, or None to learn it; got {self.noise_sd!r}.")
        with serial_blas():
            blocks, census, kept = self._read(is_update, X, y, weight)
            parts, root, careful = [(last, kept)] if last else [], None, False
            if len(census.schema.number_at) + sum(map(len, census.schema.levels.values())) >= MOST_CORRELATED:
                survey = Survey(census, *blocks.fold(measure))
            else:
                strict = not isinstance(self.prior, str)
                survey, design, summary, careful = roots.summarise(blocks, census, self._design, strict)
                root = design, summary
            fit = self._solve(last.survey * kept + survey if last else survey, parts, root, blocks, census.rows)
            if careful and self.prior is None and last is None and (noise := fit.posterior.noise):
                gaussian = compensated.polished(blocks, fit.design, fit.posterior.gaussian, noise.variance)
                fit = replace(fit, posterior=replace(fit.posterior, gaussian=gaussian))
        self._state = fit
        return self

    def _solve(
        self, survey: Survey, earlier: list[Earlier], batch: tuple[Design, Root] | None, blocks: Source, count: int
    ) -> RegressionFit:
        """The posterior from earlier fits and new rows: their root or, in a wide model, their blocks."""
        design = self._design(survey)
        prior, unit = self._prior(survey, design)
        if is_wide(design, 1, self.prior):
            history = Expansion.total([_as_expansion(fit, kept, design) for fit, kept in earlier])
            problem = Problem(blocks, count, survey, design, SquaredError(1.0), history, wide=True)
            parts = [(kept * fit.survey.census.weight, fit.posterior) for fit, kept in earlier]
            posterior, summary, prior = wide_linear.infer(problem, prior, unit, self.noise_sd, parts)
            return RegressionFit(survey, design, np.ones((1, 1)), prior.describe(), summary, posterior)
        origin = roots.origin_of(survey, design)
        root = reduce(
            add, (fit.likelihood.transferred(fit.design, design, origin, kept) for fit, kept in earlier), None
        )
        if batch is not None:
            root = batch[1] if root is None else root + batch[1].transferred(batch[0], design, origin)
        conjugate = Conjugate(root, design, prior, survey.census.weight, unit, self.noise_sd)
        prior = evidence.tuned(prior, design, survey, conjugate.moments)
        return RegressionFit(survey, design, np.ones((1, 1)), prior.describe(), root, conjugate.posterior(prior))

    def _prior(self, survey: Survey, design: Design) -> tuple[Prior, float]:
        """The prior, and the target's own unit."""
        target = survey.target
        assert target is not None
        variance = target.variance[0] * (target.low[0] < target.high[0])
        size = float(np.sqrt(variance + target.mean[0] ** 2))
        unit = (float(np.sqrt(variance)) if design.intercept else size) or size or 1.0
        steps = typical_steps(design, survey, fading=self.forgetting < 1)
        return resolve(self.prior, design, steps, survey.census.weight, unit=unit), unit


def _as_expansion(fit: RegressionFit, kept: float, design: Design) -> Expansion:
    summary = fit.likelihood
    if isinstance(summary, Root):
        summary = summary.diagonal(fit.design, fit.posterior.gaussian.mean)
    return summary.transferred(fit.design, design, True, kept)
