"""Naive Bayes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from scipy import sparse
from sklearn.utils import Tags

from linbayes.core.errors import check_choice
from linbayes.core.typing import Array, Data
from linbayes.data.reading import Reader
from linbayes.data.schema import Schema
from linbayes.generative.densities.binned import Bins
from linbayes.generative.densities.categorical import Categorical
from linbayes.generative.densities.smoothing import MEstimate, checked_smoothing
from linbayes.generative.mixture import INDEPENDENT, Recipe
from linbayes.generative.rows import FeatureReader, columns_by_kind
from linbayes.models.generative import ClassPrior, GenerativeClassifier


class NaiveBayes(GenerativeClassifier):
    """Columns are independent within each class, and each has a density of its own kind.

    features
        One kind for all columns, or a mapping by name or position: "gaussian", "categorical", "binned",
        "bernoulli", "multinomial" or "text". By default numbers are Gaussian, free text is text, other strings and
        booleans are categorical, and a sparse matrix of counts is multinomial.
    smoothing
        A pseudo-count for each level or token, or an `MEstimate`.
    class_prior
        Probabilities in the order of `classes_`, or a mapping by class. By default, the classes' shares.
    calibrate
        Whether to temper the probabilities until they are honest on leave-one-out scores.
    unlabelled
        "ignore" rows that have no label, or use them by "em" as far as that helps.
    keep
        Columns to use as they are, though they look like identifiers.

    >>> import polars as pl
    >>> days = pl.DataFrame({"sky": ["sun", "sun", "rain", "rain"], "walk": ["yes", "yes", "yes", "no"]})
    >>> NaiveBayes().fit(days, "walk").predict_proba(pl.DataFrame({"sky": ["rain", None]})).round(3)
    array([[0.357, 0.643],
           [0.25 , 0.75 ]])
    """

    def __init__(
        self,
        features: str | Mapping[Any, str] | None = None,
        smoothing: float | MEstimate = 1.0,
        class_prior: ClassPrior = None,
        calibrate: bool = False,
        unlabelled: str = "ignore",
        *,
        keep: Collection[str] = (),
    ) -> None:
        self.features = features
        self.smoothing = smoothing
        self.class_prior = class_prior
        self.calibrate = calibrate
        self.unlabelled = unlabelled
        self.keep = keep

    @property
    def bin_edges_(self) -> dict[str, Array]:
        """Where each binned column is cut."""
        binned = self.state_.mixture.densities.get("binned")
        levels = binned.levels if isinstance(binned, Categorical) else []
        return {self.schema_.name(bins.column): bins.edges for bins in levels if isinstance(bins, Bins)}

    def _reader(self, known: Schema | None) -> Reader:
        check_choice("calibrate", self.calibrate, (False, True))
        if self.features is not None:
            for kind in self.features.values() if isinstance(self.features, Mapping) else [self.features]:
                check_choice("A kind in features", kind, tuple(INDEPENDENT))
        return FeatureReader(
            type(self).__name__,
            classify=True,
            known=known,
            reads_text=not isinstance(self.features, str),
            features=self.features,
        )

    def _recipe(self, schema: Schema, X: Data, earlier: Recipe | None) -> Recipe:
        is_sparse = sparse.issparse(getattr(X, "_meta", X))  # a Dask array shows its blocks' type there
        are_counts = self.features is None and (is_sparse if earlier is None else earlier.whole_counts)
        columns = columns_by_kind(schema, self.features, "multinomial" if are_counts else "gaussian")
        return Recipe(schema, columns, checked_smoothing(self.smoothing), whole_counts=are_counts)

    def _calibrates(self) -> bool:
        return bool(self.calibrate)

    def _facts(self) -> dict[str, str]:
        state = self.state_
        calibrated = state.held_out and f"on {len(state.held_out.weight):,} leave-one-out scores"
        return {"smoothing": str(state.recipe.smoothing), "calibrated": calibrated or "no"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kind = self.features if isinstance(self.features, str) else None
        tags.input_tags.sparse = self.features is not None  # by default only counts are taken
        tags.input_tags.positive_only = kind == "multinomial"
        tags.input_tags.categorical = kind == "categorical"
        tags.classifier_tags.poor_score = kind in ("multinomial", "bernoulli")
        return tags
