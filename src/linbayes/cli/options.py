"""The arguments that several commands share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from linbayes.core.errors import InputError
from linbayes.io.options import ReadOptions

ModelName = Literal["auto", "logistic", "linear", "poisson", "naive-bayes", "lda", "qda"]

_FORMATS = "A CSV, TSV, xlsx, Parquet or JSON Lines file, a quoted glob, or - for standard input."
DataPath = Annotated[str, Parameter(help=_FORMATS)]
ModelPath = Annotated[str, Parameter(help="A model file that fit wrote.")]
KnownTarget = Annotated[str | None, Parameter(help="The column of true values, if its name has changed.")]
Json = Annotated[bool, Parameter(negative="", help="Print one JSON object in place of text.")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group="Reading the data")]


@Parameter(name="*", group="Columns")
@dataclass(frozen=True, kw_only=True)
class Columns:
    """Which columns a model sees, and as what.

    Parameters
    ----------
    drop
        A column to leave out. Repeat for more.
    keep
        A column to use though it looks like an identifier.
    kind
        COLUMN=KIND: number, date or categorical; for naive Bayes also text, gaussian, binned, bernoulli or
        multinomial.
    """

    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    kind: tuple[str, ...] = ()


@Parameter(name="*", group="Decisions")
@dataclass(frozen=True, kw_only=True)
class Deciding:
    """What it costs to be wrong.

    Parameters
    ----------
    loss
        A CSV or JSON file with a row for each action and a column for each class. For a quantity:
        squared, absolute, or the cost of each unit short and over, as under=3,over=1.
    capacity
        ACTION=SHARE, such as refer=0.1: the most rows that may get one action.
    class_prior
        CLASS=SHARE for each class, where the classes' shares differ from those in training.
    """

    loss: str | None = None
    capacity: tuple[str, ...] = ()
    class_prior: tuple[str, ...] = ()

    def arguments(self) -> dict[str, Any]:
        """As `evaluate` and its kin take them."""
        is_inline = self.loss is not None and self.loss.startswith(("under=", "over="))
        return {
            "loss": _numbers("--loss", str(self.loss).split(",")) if is_inline else self.loss,
            "capacity": _numbers("--capacity", self.capacity) or None,
            "class_prior": _numbers("--class-prior", self.class_prior) or None,
        }


@Parameter(name="*", group="Weights and offsets")
@dataclass(frozen=True, kw_only=True)
class Weighing:
    """The columns that go with the rows and are no features. A saved model's own are the default.

    Parameters
    ----------
    weights
        The column that counts the rows that each line stands for.
    relative_weights
        The column of survey, inverse-probability or inverse-variance weights, whose scale does not matter.
    offset
        The column of each row's log exposure, for a Poisson model.
    """

    weights: str | None = None
    relative_weights: str | None = None
    offset: str | None = None

    def arguments(self) -> dict[str, Any]:
        """As `fit`, `evaluate` and their kin take them."""
        if self.weights is not None and self.relative_weights is not None:
            raise InputError("Give --weights for counts of rows or --relative-weights, not both.")
        by_role = {"sample_weight": self.weights, "relative_weight": self.relative_weights, "offset": self.offset}
        return {role: name for role, name in by_role.items() if name is not None}


ALL_COLUMNS = Columns()
NO_WEIGHTS = Weighing()
NO_COSTS = Deciding()


def pairs(flag: str, items: Iterable[str]) -> dict[str, str]:
    """NAME=VALUE, where the name may hold = as well."""
    found = {}
    for item in items:
        name, sign, value = item.rpartition("=")
        if not sign:
            raise InputError(f"{flag} takes NAME=VALUE; got {item!r}.")
        found[name] = value
    return found


def _numbers(flag: str, items: Iterable[str]) -> dict[str, float]:
    found = {}
    for name, text in pairs(flag, items).items():
        try:
            found[name] = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            raise InputError(f"{flag} takes NAME=NUMBER, and {text!r} is no number.") from None
    return found
