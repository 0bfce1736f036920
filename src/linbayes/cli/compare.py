"""`linbayes compare`."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from linbayes.cli.options import ALL_COLUMNS, Columns, DataPath, Json, Reading
from linbayes.cli.output import leaving_notes, records, show, show_json, skipping_note, working
from linbayes.core.errors import InputError, LinbayesError

CLASSIFIERS = ("logistic", "naive-bayes", "lda", "qda")
LINEAR_PRIORS = ("weak", "evidence", "ard")


def compare(
    data: DataPath,
    /,
    *,
    target: str,
    model: tuple[Literal["logistic", "linear", "naive-bayes", "lda", "qda"], ...] = (),
    folds: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=100))] = 5,
    json: Json = False,
    columns: Columns = ALL_COLUMNS,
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
    from linbayes.cli.task import Task
    from linbayes.report.comparison import ranking
    from linbayes.report.folds import Folds

    task = Task.of(data, target, columns, reading)
    names = model or (("linear",) if task.suited_model()[0] == "linear" else CLASSIFIERS)
    sample, candidates = task.overview.sample, _candidates(names)
    split = Folds.of(sample, task.target, "linear" not in names, folds)
    forecasts, failures = {}, {}
    for label, (name, settings) in candidates.items():
        try:
            with working(label):
                rows = replace(split, X=sample[task.features(name)])
                forecasts[label] = rows.held_out(task.estimator(name, **settings))
        except LinbayesError as error:
            failures[label] = error
    if not forecasts:
        raise next(iter(failures.values()))
    first, skipped = next(iter(forecasts.values())), task.overview.missing[task.target]
    sampled = f", sampled from {task.overview.rows:,}" if len(sample) < task.overview.rows else ""
    table = ranking(forecasts | {"baseline": first.baseline()}, f"in {folds} folds{sampled}")
    if json:
        facts = {"rows": len(first.truth), "skipped_rows": skipped, "target": task.target, "folds": folds}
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
    if "linear" not in names:
        return {name: (name, {}) for name in names}
    if set(names) != {"linear"}:
        raise InputError("linear predicts a quantity and the others a class, so their scores do not compare.")
    return {f"linear --prior {prior}": ("linear", {"prior": prior}) for prior in LINEAR_PRIORS}
