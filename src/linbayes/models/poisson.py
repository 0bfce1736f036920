"""`BayesianPoissonRegression`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.special import betaln, gammaincinv, log_expit, ndtri
from sklearn.base import RegressorMixin

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError
from linbayes.core.gaussian import check_probability, tail
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block
from linbayes.data.moments import Survey
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.likelihoods.poisson import Poisson
from linbayes.models.generalised import Generalised
from linbayes.models.regression import RegressionFit

_LARGEST = 700.0  # score; beyond it, a count would overflow
_CONTINUOUS = 1e6  # a mean count from which a gamma distribution serves


class BayesianPoissonRegression(RegressorMixin, Generalised):
    """Counts with mean exp(x · coef + intercept + offset). The parameters are the logistic regression's.

    `offset` is the log of each row's exposure: values, or the name of a column.

    Examples
    --------
    >>> model = BayesianPoissonRegression(prior=None).fit([[0], [0], [1], [1]], [1, 3, 5, 7])
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    _title = "Bayesian Poisson regression"
    _ratio = "rate ratio"

    def fit(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> Self:
        return self._learn(False, X, y, sample_weight, offset=offset)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> Self:
        return self._learn(True, X, y, sample_weight, offset=offset)

    def predict(self, X: Data, offset: Data = None) -> Array:
        """The expected count, averaged over the posterior; with `prior=None`, at the estimate."""
        return self._over_rows(X, self._predict_block, offset)

    def predict_interval(self, X: Data, level: float = 0.95, offset: Data = None) -> tuple[Array, Array]:
        """Central intervals for the expected count."""
        predictor, z = self._fitted.predictor, ndtri([tail(level), 1 - tail(level)])

        def bounds(block: Block) -> Array:
            mean, variance = predictor.marginal(block)
            return np.exp(np.minimum(mean[:, None] + np.outer(np.sqrt(variance), z), _LARGEST))

        return self._bounds(X, bounds, offset)

    def predict_quantile(self, X: Data, q: float, offset: Data = None) -> Array:
        """The least count that a new one stays within with probability q."""
        from scipy.stats import nbinom

        check_probability("q", q)
        self._fitted.check_offset(offset)
        log_mean, shape = _new_counts(np.asarray(to_host(self._over_rows(X, self._log_rate, offset))))
        mean, most = np.exp(log_mean), np.minimum(np.exp(log_mean), _CONTINUOUS)
        relative = 1 / (1 / shape + 1 / np.maximum(mean, _CONTINUOUS))  # the shape of the gamma with the same spread
        return np.where(
            mean < _CONTINUOUS,
            nbinom.ppf(q, shape, shape / (shape + most)),
            np.ceil(mean * (gammaincinv(relative, q) / relative)),
        )

    def predict_log_density(self, X: Data, y: Data, offset: Data = None) -> Array:
        """ln p(y | row) for each row, under the posterior predictive distribution."""
        self._fitted.check_offset(offset)
        rates, counts = self._with_quantities(X, y, self._log_rate, offset)
        log_mean, shape = _new_counts(rates)
        log_odds = log_mean - np.log(shape)
        _refuse_negative(np.nanmin(counts, initial=0))
        return (
            counts * log_expit(log_odds)
            + shape * log_expit(-log_odds)
            - betaln(shape, counts + 1)
            - np.log(shape + counts)
        )

    def score(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> float:
        """R², the share of the counts' variance that the predictions explain."""
        self._fitted.check_offset(offset)
        return self._score("r2_score", X, y, sample_weight, offset)

    def _predict_block(self, block: Block) -> Array:
        return np.exp(self._log_rate(block)[:, 0])

    def _log_rate(self, block: Block) -> Array:
        """The logarithm of each row's expected count, and its variance."""
        mean, variance = self._fitted.predictor.marginal(block)
        # Beyond a variance of 1, the average would be that of the Gaussian's far tail, which counts rule out.
        variance = np.minimum(variance, 1)
        lift = 0 if self._fitted.design.baseline else variance / 2
        return np.array([np.minimum(mean + lift, _LARGEST), variance]).T

    def _likelihood(self, survey: Survey, last: RegressionFit | None) -> Likelihood:
        assert survey.target is not None
        _refuse_negative(survey.target.low[0])
        return Poisson()

    def _events(self, survey: Survey) -> float:
        assert survey.target is not None
        return float(min(survey.target.mean[0], 1) * survey.census.weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


def _new_counts(log_rates: Array) -> tuple[Array, Array]:
    """The log mean and the shape of a negative binomial, whose gamma has the log-normal rate's spread."""
    log_mean, variance = log_rates.T
    return log_mean, 1 / np.expm1(np.maximum(variance, 1e-8 / (1 + np.exp(np.minimum(log_mean, 50)))))


def _refuse_negative(least: float) -> None:
    if least < 0:
        raise InputError(f"Counts cannot be negative, but the target holds {least:g}.")
