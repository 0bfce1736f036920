"""`BayesianPoissonRegression`."""

from __future__ import annotations

from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import check_probability, tail
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block
from linbayes.data.moments import Survey
from linbayes.data.weighting import Weighting
from linbayes.families import poisson
from linbayes.families.base import Family
from linbayes.inference.fit import RegressionFit
from linbayes.models.generalised import Generalised


class BayesianPoissonRegression(RegressorMixin, Generalised):
    """Counts with mean exp(x · coef + intercept + offset). The parameters are the logistic regression's.

    `offset` is the log of each row's exposure: values, or the name of a column.

    Examples
    --------
    >>> model = BayesianPoissonRegression(prior=None).fit([[0], [0], [1], [1]], [1, 3, 5, 7])
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    predicts_counts = True  # so `predict_log_density` is of a probability, which no density compares with

    _title = "Bayesian Poisson regression"
    _ratio = "rate ratio"

    def fit(
        self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None, relative_weight: Data = None
    ) -> Self:
        return self._learn(False, X, y, Weighting(sample_weight, relative_weight), offset=offset)

    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None, relative_weight: Data = None
    ) -> Self:
        return self._learn(True, X, y, Weighting(sample_weight, relative_weight), offset=offset)

    def predict(self, X: Data, offset: Data = None, groups: bool = True) -> Array:
        """The expected count, averaged over the posterior; with `prior=None`, at the estimate."""
        return self._over_rows(X, self._predict_block, offset, groups=groups)

    def predict_interval(
        self, X: Data, level: float = 0.95, offset: Data = None, groups: bool = True
    ) -> tuple[Array, Array]:
        """Central intervals for the expected count."""
        predictor = self.state_.predictor
        levels = [tail(level), 1 - tail(level)]
        return self._bounds(X, lambda block: poisson.rate(predictor.quantiles(block, levels)).T, offset, groups)

    def predict_quantile(self, X: Data, q: float, offset: Data = None, groups: bool = True) -> Array:
        """The least count that a new one stays within with probability q."""
        check_probability("q", q)
        self.state_.check_offset(offset)
        predictor = self.state_.predictor
        levels = [0.5, poisson.matching_level(q)]
        quantiles = self._over_rows(X, lambda block: predictor.quantiles(block, levels).T, offset, groups=groups)
        median, matched = np.asarray(to_host(quantiles)).T
        return poisson.count_quantile(median, matched, q)

    def predict_log_density(self, X: Data, y: Data, offset: Data = None) -> Array:
        """ln p(y | row) for each row, under the posterior predictive distribution."""
        self.state_.check_offset(offset)
        predictor = self.state_.predictor
        moments, counts = self._with_quantities(X, y, lambda block: np.array(predictor.marginal(block)).T, offset)
        return poisson.count_log_density(moments[:, 0], moments[:, 1], counts)

    def score(self, X: Data, y: Data, sample_weight: Data = None, offset: Data = None) -> float:
        """R², the share of the counts' variance that the predictions explain."""
        self.state_.check_offset(offset)
        return self._score("r2_score", X, y, sample_weight, offset)

    def _predict_block(self, block: Block) -> Array:
        predictor = self.state_.predictor
        if predictor.design.is_flat:
            return poisson.rate(predictor.mean(block)[0])
        return poisson.expected_count(*predictor.marginal(block))

    def _family(self, last: RegressionFit | None, survey: Survey) -> Family:
        poisson.refuse_negative(survey.quantity.low[0])
        return poisson.Poisson()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
