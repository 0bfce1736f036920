"""`BayesianLinearRegression`."""

from __future__ import annotations

from collections.abc import Collection
from numbers import Real
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin, clone

from linbayes.core.errors import InputError
from linbayes.core.gaussian import check_probability, tail
from linbayes.core.locks import in_turn
from linbayes.core.pool import serial_blas
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block
from linbayes.data.weighting import Weighting
from linbayes.families.noise import Noise
from linbayes.inference.fit import Settings
from linbayes.inference.formulas import fit_formula
from linbayes.inference.linear import fit_linear
from linbayes.inference.normal import Normal
from linbayes.models.deciding import QuantityDecisions
from linbayes.models.regression import Regression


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
    formula : str or None
        The terms, as in R and lme4: `"x * g + s(age) + (1 | clinic)"`. None is every column, linearly.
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
        prior: Normal | str | None = "auto",
        noise_sd: float | None = None,
        fit_intercept: bool = True,
        forgetting: float = 1.0,
        formula: str | None = None,
        *,
        keep: Collection[str] = (),
    ) -> None:
        self.prior = prior
        self.noise_sd = noise_sd
        self.fit_intercept = fit_intercept
        self.forgetting = forgetting
        self.formula = formula
        self.keep = keep

    def fit(self, X: Data, y: Data, sample_weight: Data = None, relative_weight: Data = None) -> Self:
        """Fit anew. With a table, `y` and the weights may be the names of columns.

        `sample_weight` counts rows. `relative_weight` is for survey, inverse-probability and inverse-variance weights:
        their scale does not matter, and intervals come from a sandwich. The noise is then that of a row of average
        weight, so under inverse-variance weights a light row's `predict_interval` is too narrow.
        """
        return self._learn(False, X, y, Weighting(sample_weight, relative_weight))

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None, relative_weight: Data = None) -> Self:
        """Add a batch. The result is that of one fit on all the rows so far."""
        return self._learn(True, X, y, Weighting(sample_weight, relative_weight))

    def merge(self, other: BayesianLinearRegression) -> Self:
        """A new model with this one's settings, fitted to its rows and then the other's."""
        if not isinstance(other, BayesianLinearRegression):
            raise InputError(f"Only another BayesianLinearRegression can be merged; got {type(other).__name__}.")
        ours = self.state_
        theirs = other.state_
        ours.schema.check_target(theirs.schema)
        merged = clone(self)
        earlier = [(ours, self._kept_after(theirs.survey.census)), (theirs, 1.0)]
        with serial_blas():
            merged._state = fit_formula(fit_linear, self._settings(), None, earlier)
        return merged

    @property
    def noise_sd_(self) -> float:
        """The posterior mean of the noise's sd; with `prior=None`, the residual standard error."""
        return self._noise.sd

    def predict(self, X: Data, return_std: bool = False, groups: bool = True) -> Array | tuple[Array, Array]:
        """The posterior mean; with `return_std`, also the sd of a new observation, noise included.

        With `groups=False`, here and in the other predictions, each row is of a new level of every group.
        """
        if not return_std:
            return self._over_rows(X, self._predict_block, groups=groups)
        return self._bounds(X, lambda block: np.array(self._predictive(block)[:2]).T, groups=groups)

    def predict_quantile(self, X: Data, q: float, groups: bool = True) -> Array:
        """The value that a new observation stays below with probability q."""
        check_probability("q", q)
        return self._over_rows(X, lambda block: self._quantiles(block, [q])[:, 0], groups=groups)

    def predict_interval(self, X: Data, level: float = 0.95, groups: bool = True) -> tuple[Array, Array]:
        """Central intervals for new observations."""
        levels = [tail(level), 1 - tail(level)]
        return self._bounds(X, lambda block: self._quantiles(block, levels), groups=groups)

    def predict_log_density(self, X: Data, y: Data) -> Array:
        """ln p(y | row) for each row, under the posterior predictive distribution."""
        predictive, truth = self._with_quantities(X, y, lambda block: np.array(self._predictive(block)).T)
        mean, sd, dependence = predictive.T
        return self._noise.log_density((truth - mean) / sd, dependence) - np.log(sd)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """R², the share of the target's variance that the predictions explain."""
        return self._score("r2_score", X, y, sample_weight)

    def _predict_block(self, block: Block) -> Array:
        return self.state_.predictor.mean(block)[0]

    @property
    def _noise(self) -> Noise:
        noise = self.state_.posterior.noise
        assert noise is not None
        return noise

    def _predictive(self, block: Block) -> tuple[Array, Array, Array]:
        """A new observation's mean and sd, and its dependence on the noise."""
        mean, variance = self.state_.predictor.marginal(block)
        return mean, *self._noise.observation(variance)

    def _quantiles(self, block: Block, levels: list[float]) -> Array:
        mean, sd, dependence = self._predictive(block)
        return np.array([mean + sd * self._noise.quantile(q, dependence) for q in levels]).T

    def _facts(self) -> dict[str, str]:
        return {"Noise sd": f"{self.noise_sd_:.4g}"}

    def _settings(self) -> Settings:
        if not (self.noise_sd is None or (isinstance(self.noise_sd, Real) and 0 < self.noise_sd < np.inf)):
            raise InputError(f"noise_sd must be a positive number, or None to learn it; got {self.noise_sd!r}.")
        return Settings(
            self.prior,
            bool(self.fit_intercept),
            self.forgetting,
            noise_sd=self.noise_sd,
            formula=self.formula,
            is_gaussian=True,
        )

    @in_turn
    def _learn(self, is_update: bool, X: Data, y: Data, weighting: Weighting) -> Self:
        with serial_blas():
            batch, earlier = self._read(is_update, X, y, weighting)
            self._state = fit_formula(fit_linear, self._settings(), batch, earlier)
        return self
