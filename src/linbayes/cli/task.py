"""From a file and a target to a modelling task: which columns to use, as what, and with which model."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

import linbayes as lb
from linbayes.cli.files import open_data
from linbayes.cli.options import Columns, Weighing, pairs
from linbayes.cli.output import AS_ASKED, working
from linbayes.core.errors import listed
from linbayes.core.typing import Data
from linbayes.data.reading import find_columns
from linbayes.data.roles import FREE_TEXT, IDENTIFIER
from linbayes.formula.parser import parse
from linbayes.formula.tree import Formula
from linbayes.io.options import ReadOptions
from linbayes.report.companions import FLAGS, Companions
from linbayes.report.folds import Folds
from linbayes.report.overview import Overview, is_whole

MOST_NUMBERED_CLASSES = 10
OF_QUANTITIES = ("linear", "poisson")
_REGRESSIONS = {
    "linear": "BayesianLinearRegression",
    "poisson": "BayesianPoissonRegression",
    "logistic": "BayesianLogisticRegression",
}
_READ_AS = dict.fromkeys(["categorical", "text"], "text")
_READ_AS |= dict.fromkeys(["number", "gaussian", "binned", "multinomial"], "number")
_READ_AS |= {"date": "date"}
_PLAIN_KINDS = {"number", "date", "categorical"}
_KINDS = (*_READ_AS, "bernoulli")


@dataclass(frozen=True)
class Task:
    data: Data
    overview: Overview
    target: str
    companions: Companions
    kinds: dict[str, str]  # as the user set them, and "text" for prose
    left_out: dict[str, str]  # with the reason
    dropped: tuple[str, ...] = ()
    formula: str | None = None  # its right-hand side

    @classmethod
    def of(cls, path: str, target: str, columns: Columns, weighing: Weighing, reading: ReadOptions | None) -> Task:
        asked = {name: _kind(kind) for name, kind in pairs("--kind", columns.kind).items()}
        types = {name: _READ_AS[kind] for name, kind in asked.items() if kind in _READ_AS}
        given = weighing.arguments()
        types |= dict.fromkeys(given.values(), "number")
        with working("reading"):
            data = open_data(path, reading, types=types | _unparsed(path, columns.drop))
            overview = Overview.of(data)
        sample = overview.sample

        def found(names: Any) -> list[str]:
            origin = "Standard input" if path == "-" else path
            return [sample.columns[at] for at in find_columns(list(names), sample.columns, origin)]

        [target], dropped = found([target]), found(columns.drop)
        companions = Companions(**dict(zip(given, found(given.values()), strict=True)))
        _check_apart(companions, target, [*dropped, *found(columns.keep), *found(asked)])
        if target in dropped:
            raise lb.InputError(f"{target!r} is the target, so it cannot be dropped.")
        if overview.missing[target] == overview.rows:
            raise lb.InputError(f"The target {target!r} is empty in every row.")
        if sample[target].dtype.is_nested():
            raise lb.InputError(f"The target {target!r} holds {sample[target].dtype}. Give one value a row.")
        kinds = {name: kind for name, kind in zip(found(asked), asked.values(), strict=True) if name != target}
        kept = {*found(columns.keep), *kinds}
        roles = overview.roles(
            [name for name in sample.columns if name not in (target, *dropped, *companions.names.values())]
        )
        prose = [name for name, role in roles.items() if role == FREE_TEXT and name not in kept]
        identifiers = [name for name, role in roles.items() if role == IDENTIFIER and name not in kept]
        reasons = dict.fromkeys(identifiers, "it looks like an identifier (--keep uses it)")
        kinds |= dict.fromkeys(prose, "text")
        return cls(
            data, overview, target, companions, kinds, reasons | dict.fromkeys(dropped, AS_ASKED), tuple(dropped)
        )

    def with_formula(self, text: str) -> Task:
        """The columns that it names are used, whatever they look like. Without a dot, no others are."""
        columns = self.overview.sample.columns
        formula = parse(text, columns, dot=())
        self._check_named(formula)
        kinds = {name: kind for name, kind in self.kinds.items() if kind != "text" or name not in formula.named}
        left_out = {name: reason for name, reason in self.left_out.items() if name not in formula.named}
        if not formula.has_dot:
            offered = [name for name in columns if name not in (self.target, *self.companions.names.values())]
            read = formula.named or offered[:1]  # a model of an intercept alone still needs a column to count rows by
            left_out = {name: AS_ASKED for name in offered if name not in read}
            kinds = {name: kind for name, kind in kinds.items() if name in formula.named}
        return replace(self, kinds=kinds, left_out=left_out, formula=text)

    def suited_model(self) -> tuple[str, str]:
        """The model that `auto` stands for, and why."""
        values = self.overview.sample[self.target].drop_nulls()
        distinct = values.n_unique()
        if values.dtype.is_temporal():
            raise lb.InputError(
                f"The target {self.target!r} holds dates or times. Give a number, such as days from a start."
            )
        if self.companions.offset is not None:
            return "poisson", "only it takes --offset"
        is_count = values.dtype.is_numeric() and is_whole(values.cast(float)) and (values >= 0).all()
        if is_count and distinct > 2 and self._has_offset_term():
            return "poisson", f"{self.target} is a count, and the formula has an offset"
        is_few = distinct <= max(2, min(MOST_NUMBERED_CLASSES, self._labelled_rows() / 2))
        if values.dtype.is_numeric() and not (is_few and is_whole(values.cast(float))):
            return "linear", f"{self.target} is a continuous quantity"
        if self.formula is not None:
            return "logistic", f"{self.target} has {distinct:,} classes"
        if prose := [name for name, kind in self.kinds.items() if kind == "text" and name not in self.left_out]:
            return "naive-bayes", f"{listed(prose)} holds free text"
        if set(self.kinds.values()) - _PLAIN_KINDS - {"text"}:
            return "naive-bayes", "--kind names one of its kinds"
        return "logistic", f"{self.target} has {distinct:,} classes"

    def unused(self, model: str) -> dict[str, str]:
        """The columns that this model will not see, each with the reason."""
        prose = [name for name, kind in self.kinds.items() if kind == "text" and model != "naive-bayes"]
        reader = "naive-bayes" if self.formula is None else "a text() term"
        return dict.fromkeys(prose, f"it is free text, which only {reader} reads") | self.left_out

    def features(self, model: str) -> list[str]:
        unused = self.unused(model)
        others = {self.target, *self.companions.names.values(), *unused}
        if features := [name for name in self.overview.sample.columns if name not in others]:
            return features
        reasons = "".join(f" {name!r} is left out: {reason}." for name, reason in list(unused.items())[:5])
        raise lb.InputError(f"There is no column to predict {self.target!r} from.{reasons}")

    def estimator(self, model: str, **settings: Any) -> Any:
        """An unfitted model. `settings` are its parameters."""
        if self.formula is not None:
            check_takes_formula(model)
            settings["formula"] = self.formula
        if model not in OF_QUANTITIES:
            self._check_classes()
        kinds = {name: kind for name, kind in self.kinds.items() if name in self.features(model)}
        if model == "naive-bayes":
            features = {name: kind for name, kind in kinds.items() if kind not in ("number", "date")}
            estimator = lb.NaiveBayes(features=features or None, calibrate=True)
        elif special := set(kinds.values()) - _PLAIN_KINDS:
            raise lb.InputError(f"The kind {listed(special)} needs --model naive-bayes.")
        elif model in ("lda", "qda"):
            estimator = lb.DiscriminantAnalysis(covariance="shared" if model == "lda" else "per_class")
        else:
            estimator = getattr(lb, _REGRESSIONS[model])()
        if unknown := [name for name in settings if name not in estimator.get_params()]:
            raise lb.InputError(f"--{unknown[0]} does not apply to the model {model}.")
        return estimator.set_params(**settings, keep=self.features(model))  # as decided on all the rows

    def folds(self, model: str, count: int) -> Folds:
        """Of the sample, with the columns that this model sees."""
        rows = self.overview.sample[[*self.features(model), self.target, *self.companions.names.values()]]
        return Folds.of(rows, self.target, model not in OF_QUANTITIES, count, companions=self.companions)

    def sampling_note(self) -> str:
        """To follow the number of rows that were scored."""
        sampled = len(self.overview.sample)
        if sampled == self.overview.rows:
            return ""
        if self.companions.sample_weight is None:
            return f", sampled from {self.overview.rows:,}"
        return f", counted in a sample of {sampled:,} of the {self.overview.rows:,} lines"

    def _has_offset_term(self) -> bool:
        return self.formula is not None and bool(parse(self.formula, self.overview.sample.columns, dot=()).offsets)

    def _check_named(self, formula: Formula) -> None:
        taken = dict.fromkeys(self.dropped, "--drop leaves it out")
        taken |= {name: f"{FLAGS[role]} makes it no feature" for role, name in self.companions.names.items()}
        taken[self.target] = "it is the target"
        for name in formula.named:
            if name in taken:
                raise lb.InputError(f"The formula names {name!r}, but {taken[name]}. Take it out of the formula.")

    def _labelled_rows(self) -> float:
        """Of the sample, where a count is so many rows."""
        labelled = self.overview.sample[self.target].is_not_null().to_numpy()
        if self.companions.sample_weight is None:
            return labelled.sum()
        return max(self.overview.weights(self.companions)[labelled].sum(), labelled.sum())

    def _check_classes(self) -> None:
        values = self.overview.sample[self.target].drop_nulls()
        if len(values) >= 10 and values.n_unique() > 0.8 * self._labelled_rows():
            raise lb.InputError(
                f"The target {self.target!r} has {values.n_unique():,} values in {len(values):,} rows, "
                "too many to be classes. Name another column, or for a quantity use --model linear."
            )
        if values.n_unique() == 1 and len(self.overview.sample) == self.overview.rows:
            raise lb.InputError(f"The target {self.target!r} is always {values[0]!r}. Two classes are needed.")


def check_takes_formula(model: str) -> None:
    if model != "auto" and model not in _REGRESSIONS:
        raise lb.InputError(f"--formula is for the models linear, logistic and poisson, and not for {model}.")


def _check_apart(companions: Companions, target: str, of_features: list[str]) -> None:
    """`of_features` are the columns that --drop, --keep and --kind name."""
    names = list(companions.names.values())
    for role, name in companions.names.items():
        if name == target:
            raise lb.InputError(f"{name!r} is the target, so {FLAGS[role]} cannot name it. Name another column.")
        if names.count(name) > 1:
            raise lb.InputError(f"{name!r} cannot be both the weights and the offset. Name a column for each.")
        if name in of_features:
            raise lb.InputError(f"{FLAGS[role]} makes {name!r} no feature. Leave it out of --drop, --keep and --kind.")


def _kind(name: str) -> str:
    kind = {"category": "categorical", "numeric": "number"}.get(name, name)
    if kind not in _KINDS:
        raise lb.InputError(f"--kind takes one of {listed(_KINDS)}; got {name!r}.")
    return kind


def _unparsed(path: str, dropped: tuple[str, ...]) -> dict[str, Any]:
    """An odd cell in a dropped column must not stop the command. Typed formats have nothing to parse."""
    is_typed = path.lower().removesuffix(".gz").endswith((".parquet", ".pq", ".json", ".jsonl", ".ndjson"))
    return {} if is_typed or os.path.isdir(path) else dict.fromkeys(dropped, "text")
