"""`BayesianLogisticRegression`."""

from __future__ import annotations

from functools import partial
from typing import Self

import numpy as np

from linbayes.core.arrays import first_greatest
from linbayes.core.errors import InputError, listed
from linbayes.core.gaussian import tail
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block
from linbayes.data.moments import Survey
from linbayes.data.weighting import Weighting
from linbayes.families.base import Family
from linbayes.families.bernoulli import Bernoulli
from linbayes.families.categorical import Categorical
from linbayes.inference.fit import RegressionFit
from linbayes.inference.probabilities import logits_of, probabilities, quantiles, rule_of
from linbayes.models.base import Classifier
from linbayes.models.generalised import Generalised

_FEW_PRODUCTS = 1 << 18  # about rows × columns², up to which a plain loop beats reading X into blocks


class BayesianLogisticRegression(Generalised, Classifier[RegressionFit]):
    """Logistic regression for two classes and softmax for more, with a posterior over the coefficients.

    Parameters
    ----------
    prior : "auto", "weak", "evidence", "ard", `Normal` or None
        The named priors are free of units. None is maximum likelihood.
    inference : "auto", "ep" or "laplace"
        "auto" refines Laplace's approximation wherever a test finds it wanting. "ep" stops short of the skew.
    fit_intercept : bool
    forgetting : float
        The weight that a row keeps per later row.
    formula : str or None
        The terms, as in R and lme4: `"x * g + s(age) + (1 | clinic)"`. None is every column, linearly.
    keep : list of str
        Columns to use as they are, though they look like identifiers or free text.

    Examples
    --------
    >>> model = BayesianLogisticRegression().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[2.5]]).round(2)
    array([[0.5, 0.5]])
    """

    _title = "Bayesian logistic regression"
    _ratio = "odds ratio"

    def fit(self, X: Data, y: Data, sample_weight: Data = None, relative_weight: Data = None) -> Self:
        """Fit anew. With a table, `y` and the weights may be the names of columns.

        `sample_weight` counts rows. `relative_weight` is for survey, inverse-probability and inverse-variance weights:
        their scale does not matter, and intervals come from a sandwich.
        """
        return self._learn(False, X, y, Weighting(sample_weight, relative_weight))

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None, relative_weight: Data = None
    ) -> Self:
        """Add a batch to a Gaussian summary of the rows so far. The first needs `classes` unless it shows all."""
        return self._learn(True, X, y, Weighting(sample_weight, relative_weight), classes)

    @property
    def class_prior_(self) -> Array:
        """The classes' shares of the training rows, which the probabilities assume."""
        counts = self.state_.survey.class_counts
        return counts / counts.sum()

    def predict(self, X: Data, groups: bool = True) -> Array:
        """The most probable class. With `groups=False`, here and below, each row is of a new level of every group."""
        return self._over_rows(X, self._predict_block, groups=groups)

    def predict_proba(self, X: Data, groups: bool = True) -> Array:
        """p(class | row), averaged over the posterior; with `prior=None`, at the estimate."""
        fit = self.state_
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and 0 < X.size * (X.shape[1] + 256) <= _FEW_PRODUCTS
            and X.dtype.char in "df"
        ):
            quick = fit.predictor.quick
            if quick and X.shape[1] == len(fit.design.linear.centre) and len(proba := quick(*fit.ranges.fences, X)):
                return proba
        return self._over_rows(X, self._proba, groups=groups)

    def predict_interval(self, X: Data, level: float = 0.95, groups: bool = True) -> tuple[Array, Array]:
        """Central intervals for the probabilities, each shaped like `predict_proba`."""
        return self._bounds(X, partial(quantiles, self.state_.predictor, [tail(level), 1 - tail(level)]), groups=groups)

    def _log_proba(self, block: Block) -> Array:
        return probabilities(self.state_.predictor, block, logs=True)

    def _proba(self, block: Block) -> Array:
        return probabilities(self.state_.predictor, block, logs=False)

    def _most_probable(self, block: Block) -> Array:
        predictor = self.state_.predictor
        if rule_of(predictor) in ("estimate", "sigmoid") and not predictor.uses_cloud:  # the spread favours no class
            return first_greatest(np.dot(logits_of(predictor.basis), predictor.mean(block)))
        return super()._most_probable(block)

    def _family(self, last: RegressionFit | None, survey: Survey) -> Family:
        classes = survey.census.schema.classes
        assert classes is not None
        if len(classes) < 2:
            raise InputError(
                f"The target has only one class, {listed(classes)}. Give rows of another, "
                "or name them all with partial_fit(..., classes=[...])."
            )
        if last is not None and (new := set(classes.tolist()) - set(self.classes_.tolist())):
            raise InputError(
                f"The model has no class {listed(new)}. Fit again, or name every class in the first "
                "partial_fit(..., classes=[...])."
            )
        return Bernoulli() if len(classes) == 2 else Categorical(len(classes))

    def _facts(self) -> dict[str, str]:
        first, second, *others = self.classes_
        return {"Odds": "of each class against the average class" if others else f"of {second} against {first}"}
