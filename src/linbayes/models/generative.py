"""What the generative classifiers share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from linbayes.core.arrays import first_greatest, to_host
from linbayes.core.errors import InputError, InputTypeError, check_choice, listed, warn
from linbayes.core.locks import in_turn
from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block
from linbayes.data.inputs import for_training
from linbayes.data.reading import Reader
from linbayes.data.schema import Schema
from linbayes.generative.densities.categorical import LevelCounts, level_names
from linbayes.generative.densities.text import WordCounts
from linbayes.generative.fit import GenerativeFit, learn
from linbayes.generative.mixture import CORRELATED, Recipe, log_total, softmax
from linbayes.generative.novelty import surprises
from linbayes.models.base import Classifier
from linbayes.models.explanation import long_frame

if TYPE_CHECKING:
    import polars as pl

ClassPrior = ArrayLike | Mapping[Any, float] | None


class GenerativeClassifier(Classifier[GenerativeFit]):
    """A class prior times a density for each class. A subclass says which density each column has."""

    class_prior: ClassPrior
    unlabelled: str

    @in_turn
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from these rows alone. A row whose label is missing is unlabelled."""
        state = self._learn(False, X, y, sample_weight, None)
        _ = state.mixture, state.calibration  # whatever is wrong shows now, and not at the first prediction
        self._state = state
        return self

    @in_turn
    def partial_fit(self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None) -> Self:
        """Add rows. Classes, levels and words may first appear in any batch, so `classes` is optional."""
        self._state = self._learn(True, X, y, sample_weight, classes)
        return self

    def merge(self, other: Self) -> Self:
        """A new model, with this one's parameters, of the rows of both. Neither is changed."""
        if type(other) is not type(self):
            raise InputTypeError(f"A {type(self).__name__} cannot merge with a {type(other).__name__}.")
        ours, theirs = self.state_, other.state_
        ours.schema.check_target(theirs.schema)
        schema = ours.schema + theirs.schema
        recipe = self._with_prior(replace(ours.recipe, schema=schema, columns=_all_columns(ours.recipe, theirs.recipe)))
        merged = type(self)(**self.get_params())
        merged._state = ours.grown(recipe) + replace(theirs.grown(recipe), **self._unwanted())
        return merged

    def score_samples(self, X: Data) -> Array:
        """ln p(x), with missing cells and unseen levels marginalised."""
        mixture = self.state_.mixture
        return self._over_any_rows(X, lambda block: log_total(mixture.log_joint(block)))

    def novelty(self, X: Data) -> Array:
        """The share of typical rows, of a like length and with the same cells, that are more probable."""
        mixture, rank = self.state_.mixture, self.state_.novelty

        def novelty(block: Block) -> Array:
            return rank(np.hstack([surprises(mixture.evidence(each), mixture.prior) for each in mixture.pieces(block)]))

        return self._over_any_rows(X, novelty)

    def explain(self, X: Data, of: Literal["class", "novelty"] = "class") -> pl.DataFrame:
        """Each column's contribution, in long form: row, class, column, contribution.

        With the baseline, they add up to the class's score, ln p(x, class), whose softmax is `predict_proba`.
        With `of="novelty"` there is no class, and they are nats of surprise beyond the typical.
        """
        check_choice("of", of, ("class", "novelty"))
        find = self.state_.score_terms if of == "class" else self.state_.surprise_terms

        def lines(block: Block) -> Array:
            parts = self.state_.mixture.pieces(block)
            return np.hstack([np.vstack(find(part)[1:]) for part in parts]).T

        table = self._over_rows(X, lines) if of == "class" else self._over_any_rows(X, lines)
        table = table.compute() if hasattr(table, "compute") else to_host(table)
        is_last, names = table[:, 0] < 0, self.schema_.column_names
        columns = np.where(is_last, len(names), table[:, 0]).astype(int)
        classes = self.classes_ if of == "class" else None
        return long_frame(np.cumsum(is_last) - is_last, columns, table[:, 1:], names, classes)

    def summary(self) -> SummaryTable:
        """The class prior, and each column's parameters in each class."""
        state, schema, kinds = self.state_, self.schema_, self.feature_kinds_
        found = (line for density in state.mixture.densities.values() for line in density.describe(schema))
        lines = [("(class)", "", "prior", *self.class_prior_.tolist())] + [
            (schema.name(at), kinds[schema.name(at)], parameter, *values.tolist())
            for at, parameter, values in sorted(found, key=lambda line: line[0])
        ]
        heads = ["column", "kind", "parameter"]
        labels = [str(label) for label in self.classes_]
        heads += labels if set(labels).isdisjoint(heads) else [f"class {label}" for label in labels]
        facts = {"target": schema.target, "rows": f"{state.rows:,}", "classes": str(len(labels))}
        if state.unlabelled:
            facts["unlabelled rows"] = f"{state.unlabelled:,}, at weight {state.unlabelled_weight:g}"
        shown = {name: fact for name, fact in facts.items() if fact} | self._left_out_fact() | self._facts()
        return SummaryTable(
            type(self).__name__, shown, dict(zip(heads, map(list, zip(*lines, strict=True)), strict=True))
        )

    @property
    def class_prior_(self) -> Array:
        state = self.state_
        shares = state.totals.weight / state.totals.weight.sum()
        return shares if state.recipe.class_prior is None else state.recipe.class_prior

    @property
    def class_count_(self) -> Array:
        """Each class's weight, with its share of the unlabelled rows."""
        return self.state_.totals.weight

    @property
    def unlabelled_weight_(self) -> float:
        """What an unlabelled row counted for, against a labelled one."""
        return self.state_.unlabelled_weight

    @property
    def feature_kinds_(self) -> dict[str, str]:
        """How each column is modelled. One that has had no value yet is "empty"."""
        names = self.schema_.column_names
        kinds = dict.fromkeys(names, "empty")
        for kind, columns in self.state_.recipe.columns.items():
            kinds.update(dict.fromkeys((names[at] for at in columns), "gaussian" if kind in CORRELATED else kind))
        return kinds

    def _learn(self, is_update: bool, X: Data, y: Data, weight: Data, classes: Data) -> GenerativeFit:
        earlier = self._state if is_update else None
        check_choice("unlabelled", self.unlabelled, ("ignore", "em"))
        reader = replace(self._reader(earlier.schema if earlier else None), **self._reader_options(is_update))
        source, census = for_training(reader, X, y, weight, classes)
        if not len(census.schema.classes):  # type: ignore[arg-type]
            raise InputError("No row has both a label and a weight above zero; at least one must.")
        recipe = self._with_prior(self._recipe(census.schema, X, earlier.recipe if earlier else None))
        if earlier is not None:
            recipe = replace(recipe, columns=_all_columns(earlier.recipe, recipe))
            earlier = replace(earlier.grown(recipe), **self._unwanted())
        return learn(source, census, recipe, earlier, self.unlabelled == "em", self._calibrates())

    def _reader(self, known: Schema | None) -> Reader:
        """Also checks the parameters."""
        raise NotImplementedError

    def _recipe(self, schema: Schema, X: Data, earlier: Recipe | None) -> Recipe:
        raise NotImplementedError

    def _facts(self) -> dict[str, str]:
        raise NotImplementedError

    def rare_terms(self, rows: int) -> set[tuple[str, str]]:
        """The column and parameter, as in `summary`, of levels and words that training had fewer times than that."""
        state = self.state_
        least = rows * max(state.totals.weight.sum() / state.rows, 1)
        rare = set()
        for part in state.totals.parts.values():
            for at, tally in part.tallies.items() if isinstance(part, LevelCounts | WordCounts) else ():
                keys = tally.keys[tally.counts.sum(axis=0) < least]
                names = keys if isinstance(part, WordCounts) else level_names(state.schema, at, keys)
                rare |= {(state.schema.name(at), f"P({name})") for name in names}
        return rare

    def _calibrates(self) -> bool:
        return False

    def _unwanted(self) -> dict[str, Any]:
        return {} if self._calibrates() else {"held_out": None}

    def _with_prior(self, recipe: Recipe) -> Recipe:
        assert recipe.schema.classes is not None
        return replace(recipe, class_prior=_class_prior(self.class_prior, recipe.schema.classes))

    def _log_proba(self, block: Block) -> Array:
        return log_softmax(self.state_.odds(block), axis=0).T

    def _proba(self, block: Block) -> Array:
        return softmax(self.state_.odds(block)).T

    def _most_probable(self, block: Block) -> Array:
        return first_greatest(self.state_.odds(block))

    def _over_any_rows(self, X: Data, function: Callable[[Block], Array]) -> Array:
        """For the methods whose job is rows far from the training rows, and which need not warn of them."""
        return self._over_rows(X, function, warns_of_far_rows=False)

    def _over_rows(
        self, X: Data, function: Callable[[Block], Array], offset: Data = None, warns_of_far_rows: bool = True
    ) -> Array:
        """The reader warns of new levels in a table. In an array of numbers, only the model knows them."""
        density = self.state_.mixture.densities.get("categorical")
        unseen: set[int] = set()

        def watched(block: Block) -> Array:
            assert density is not None
            unseen.update(density.unseen_columns(block))
            return function(block)

        result = super()._over_rows(X, function if density is None else watched, offset, warns_of_far_rows)
        if unseen:
            names = listed(map(self.schema_.name, sorted(unseen)))
            warn(f"Levels unseen in training count as unknown, in {names}.")
        return result


def _all_columns(left: Recipe, right: Recipe) -> dict[str, Array]:
    none = np.empty(0, int)
    columns = {
        kind: np.union1d(left.columns.get(kind, none), right.columns.get(kind, none))
        for kind in sorted(left.columns.keys() | right.columns.keys())
    }
    if len(twice := np.flatnonzero(np.bincount(np.concatenate([none, *columns.values()])) > 1)):
        kinds = [kind for kind, at in columns.items() if twice[0] in at]
        raise InputError(
            f"Column {left.schema.name(twice[0])!r} is modelled in two ways, {listed(kinds)}. "
            "Keep the parameters the same for all rows, or fit again."
        )
    return columns


def _class_prior(given: ClassPrior, classes: Array) -> Array | None:
    if given is None:
        return None
    every: object = given
    if isinstance(given, Mapping):
        if absent := [label for label in classes.tolist() if label not in given]:
            raise InputError(f"class_prior gives no probability for {listed(absent)}.")
        every, given = list(given.values()), [given[label] for label in classes.tolist()]
    try:
        prior, every = np.array(given, float), np.array(every, float)
    except (TypeError, ValueError):
        raise InputError(f"class_prior must hold probabilities; got {given!r}.") from None
    if prior.shape != classes.shape:
        raise InputError(
            f"class_prior has {prior.size} numbers for the {len(classes)} classes {listed(classes)}. "
            "Give one for each, or a mapping by class."
        )
    if not ((every >= 0).all() and abs(every.sum() - 1) < 1e-4 and prior.any()):
        raise InputError(f"class_prior must hold probabilities that sum to 1; got {every.tolist()}.")
    return prior / prior.sum()
