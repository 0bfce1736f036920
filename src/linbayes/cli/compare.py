"""`linbayes compare`."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from linbayes.cli.options import ALL_COLUMNS, NO_WEIGHTS, Columns, DataPath, Json, Reading, Weighing
from linbayes.cli.output import leaving_notes, records, show, show_json, skipping_note, working
from linbayes.core.errors import InputError, LinbayesError

CLASSIFIERS = ("logistic", "naive-bayes", "lda", "qda")
PRIORS = ("weak", "evidence", "ard")


def compare(
    data: DataPath,
    /,
    *,
    target: str,
    model: tuple[Literal["logistic", "linear", "poisson", "naive-bayes", "lda", "qda"], ...] = (),
    folds: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=100))] = 5,
    json: Json = False,
    columns: Columns = ALL_COLUMNS,
    weighing: Weighing = NO_WEIGHTS,
    reading: Reading = None,
) -> None:
    """Rank the models that suit a table by cross-validation, with the standard error of each difference.

    For example:

        linbayes compare examples/penguins.csv --target species
        linbayes compare loans.csv --target status --model logistic --model lda

    Parameters
    ----------
    target
        The column to predict.
    model
        A model to include. Repeat for more; by default, all that suit the target.
    folds
        The folds of the cross-validation.
    """
    from linbayes.cli.task import OF_QUANTITIES, Task
    from linbayes.report.comparison import ranking

    task = Task.of(data, target, columns, weighing, reading)
    names = model or ((suited,) if (suited := task.suited_model()[0]) in OF_QUANTITIES else CLASSIFIERS)
    forecasts, failures = {}, {}
    for label, (name, settings) in _candidates(names).items():
        try:
            with working(label):
                forecasts[label] = task.folds(name, folds).held_out(task.estimator(name, **settings))
        except LinbayesError as error:
            failures[label] = error
    if not forecasts:
        raise next(iter(failures.values()))
    first, skipped = next(iter(forecasts.values())), task.overview.missing[task.target]
    table = ranking(
        forecasts | {"baseline": first.baseline()}, f"in {folds} folds{task.sampling_note()}", task.companions
    )
    if json:
        facts = {"rows": first.weights.total, "skipped_rows": skipped, "target": task.target, "folds": folds}
        facts |= task.companions.names
        return show_json(facts | {"models": records(table), "left_out": task.left_out, "failed": failures})
    return show(
        table,
        "A difference under twice its standard error (se) may be chance. The baseline sees no columns.",
        skipping_note(skipped, task.target),
        *leaving_notes(task.left_out),
        *(f"No score for {label}. {error}" for label, error in failures.items()),
    )


def _candidates(names: tuple[str, ...]) -> dict[str, tuple[str, dict[str, Any]]]:
    """By label, each model's name and settings."""
    if set(names) <= set(CLASSIFIERS):
        return {name: (name, {}) for name in names}
    if set(names) == {"linear", "poisson"}:
        raise InputError(
            "poisson gives probabilities of counts and linear gives densities, so their scores do not compare. "
            "Run compare once for each."
        )
    name = next(name for name in names if name not in CLASSIFIERS)
    if set(names) != {name}:
        raise InputError(f"{name} predicts a quantity and the others a class, so their scores do not compare.")
    return {f"{name} --prior {prior}": (name, {"prior": prior}) for prior in PRIORS}
