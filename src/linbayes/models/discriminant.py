"""Linear and quadratic discriminant analysis."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from linbayes.core.errors import check_choice
from linbayes.core.typing import Array, Data
from linbayes.data.reading import Reader
from linbayes.data.schema import Schema
from linbayes.generative.densities.multivariate import Multivariate
from linbayes.generative.mixture import CORRELATED, Recipe
from linbayes.generative.rows import FeatureReader, columns_by_kind
from linbayes.models.generative import ClassPrior, GenerativeClassifier


class DiscriminantAnalysis(GenerativeClassifier):
    """The numbers are jointly Gaussian within each class. Categorical columns are independent of the rest.

    covariance
        "shared" by the classes (linear boundaries), or "per_class" (quadratic ones).
    prior
        "auto" shrinks the means and covariances as far as the rows call for, whatever the columns' units, and
        predicts by Student's t. None is maximum likelihood.
    class_prior
        Probabilities in the order of `classes_`, or a mapping by class. By default, the classes' shares.
    unlabelled
        "ignore" rows that have no label, or use them by "em" as far as that helps.
    keep
        Columns to use as they are, though they look like identifiers or free text.

    >>> model = DiscriminantAnalysis(prior=None).fit([[0.0], [2.0], [4.0], [6.0]], ["a", "a", "b", "b"])
    >>> model.coef_.round(6), model.intercept_.round(6)
    (array([[4.]]), array([-12.]))
    """

    def __init__(
        self,
        covariance: str = "shared",
        prior: str | None = "auto",
        class_prior: ClassPrior = None,
        unlabelled: str = "ignore",
        *,
        keep: Collection[str] = (),
    ) -> None:
        self.covariance = covariance
        self.prior = prior
        self.class_prior = class_prior
        self.unlabelled = unlabelled
        self.keep = keep

    @property
    def means_(self) -> Array:
        """(classes, numeric columns): the posterior means, or with no prior the sample means."""
        return self._gaussians.mean

    @property
    def covariance_(self) -> Array:
        """Of the numeric columns: one matrix if it is shared, else one for each class."""
        matrices = np.array([metric.matrix for metric in self._gaussians.metrics])
        return matrices[0] if self._gaussians.pooled else matrices

    @property
    def coef_(self) -> Array:
        """The slopes of the linear form: the log odds for two classes, else contrasts that sum to zero."""
        self._refuse_selectors(lambda: self.coef_names_)
        return self._linear_form()[1]

    @property
    def intercept_(self) -> Array:
        return self._linear_form()[2]

    @property
    def coef_names_(self) -> list[str]:
        """The numeric columns, and `column=level` for the indicators of the categorical ones."""
        return self._linear_form()[0]

    @property
    def _gaussians(self) -> Multivariate:
        densities = self.state_.mixture.densities
        if densities.keys().isdisjoint(CORRELATED):
            raise AttributeError("The model has no numeric columns.")
        gaussians = densities.get("shared") or densities["per_class"]
        assert isinstance(gaussians, Multivariate)
        return gaussians

    def _linear_form(self) -> tuple[list[str], Array, Array]:
        mixture, schema = self.state_.mixture, self.schema_
        if "per_class" in mixture.densities:
            raise AttributeError('Only a model with covariance="shared" has a linear form.')
        terms, intercepts = [], np.log(np.maximum(mixture.prior, 1e-300))
        if gaussians := mixture.densities.get("shared"):
            assert isinstance(gaussians, Multivariate)
            slopes, offsets = gaussians.linear_form()
            terms += [(at, schema.name(at), slope) for at, slope in zip(gaussians.columns, slopes.T, strict=True)]
            intercepts = intercepts + offsets
        for levels in getattr(mixture.densities.get("categorical"), "levels", []):
            at, logs = levels.column, levels.table[:, :-2]
            slopes = logs - (middle := logs.mean(axis=1))[:, None]
            terms += [
                (at, f"{schema.name(at)}={name}", each)
                for name, each in zip(levels.names(schema), slopes.T, strict=True)
            ]
            intercepts = intercepts + middle
        terms.sort(key=lambda term: term[0])
        form = np.column_stack([*(term[2] for term in terms), intercepts])
        form = form[1:] - form[:1] if len(form) == 2 else form - form.mean(axis=0)
        return [term[1] for term in terms], form[:, :-1], form[:, -1]

    def _reader(self, known: Schema | None) -> Reader:
        check_choice("covariance", self.covariance, tuple(CORRELATED))
        check_choice("prior", self.prior, ("auto", None))
        return FeatureReader(type(self).__name__, classify=True, known=known)

    def _recipe(self, schema: Schema, X: Data, earlier: Recipe | None) -> Recipe:
        return Recipe(schema, columns_by_kind(schema, None, self.covariance), float(self.prior is not None))

    def _with_prior(self, recipe: Recipe) -> Recipe:
        """A model from an older file takes the present prior when it is merged, as it does when it is updated."""
        return super()._with_prior(replace(recipe, smoothing=float(bool(recipe.smoothing))))

    def _facts(self) -> dict[str, str]:
        prior = "learned shrinkage, with a Student-t predictive" if self.state_.recipe.smoothing else "none"
        return {"covariance": self.covariance.replace("_", " "), "prior": prior}
