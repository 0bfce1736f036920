"""`linbayes compare`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

from linbayes.cli.options import ALL_COLUMNS, NO_WEIGHTS, Columns, DataPath, Json, Reading, Weighing
from linbayes.cli.output import leaving_notes, records, show, show_json, skipping_note, working
from linbayes.core.errors import InputError, LinbayesError

if TYPE_CHECKING:
    from linbayes.cli.task import Task

CLASSIFIERS = ("logistic", "naive-bayes", "lda", "qda")
PRIORS = ("weak", "evidence", "ard")


def compare(
    data: DataPath,
    /,
    *,
    target: str | None = None,
    formula: tuple[str, ...] = (),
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
        linbayes compare trial.csv --target relapse --formula 'arm + age' --formula 'arm + s(age)'

    Parameters
    ----------
    target
        The column to predict.
    formula
        The terms of a regression, to rank beside the one with no formula. Repeat for more. 'y ~ terms' names the
        target too.
    model
        A model to include. Repeat for more; by default, all that suit the target.
    folds
        The folds of the cross-validation.
    """
    from linbayes.cli.formulas import target_and_terms
    from linbayes.cli.task import Task, check_takes_formula
    from linbayes.report.comparison import ranking

    target, formulas = target_and_terms(target, formula)
    for asked in model if formulas else ():
        check_takes_formula(asked)
    task = Task.of(data, target, columns, weighing, reading)
    entrants = _of_formulas(task, model, formulas) if formulas else _of_models(task, model)
    forecasts, failures = {}, {}
    for label, (own, name, settings) in entrants.items():
        try:
            with working(label):
                forecasts[label] = own.folds(name, folds).held_out(own.estimator(name, **settings))
        except LinbayesError as error:
            failures[label] = error
    if not forecasts or (formulas and failures.keys() >= set(formulas)):
        raise next(iter(failures.values()))
    first, skipped = next(iter(forecasts.values())), task.overview.missing[task.target]
    table = ranking(
        forecasts | {"baseline": first.baseline()}, f"in {folds} folds{task.sampling_note()}", task.companions
    )
    left_out = {
        column: reason
        for column, reason in task.left_out.items()
        if all(column in own.left_out for own, _, _ in entrants.values())
    }
    if json:
        facts = {"rows": first.weights.total, "skipped_rows": skipped, "target": task.target, "folds": folds}
        facts |= task.companions.names
        return show_json(facts | {"models": records(table), "left_out": left_out, "failed": failures})
    return show(
        table,
        "A difference under twice its standard error (se) may be chance. The baseline sees no columns.",
        skipping_note(skipped, task.target),
        *leaving_notes(left_out),
        *(f"No score for {label}. {error}" for label, error in failures.items()),
    )


Entrant = tuple["Task", str, dict[str, Any]]  # with the model's name and settings


def _of_models(task: "Task", asked: tuple[str, ...]) -> dict[str, Entrant]:
    from linbayes.cli.task import OF_QUANTITIES

    names = asked or ((suited,) if (suited := task.suited_model()[0]) in OF_QUANTITIES else CLASSIFIERS)
    return {label: (task, name, settings) for label, (name, settings) in _candidates(names).items()}


def _of_formulas(task: "Task", asked: tuple[str, ...], formulas: list[str]) -> dict[str, Entrant]:
    if len(set(asked)) > 1:
        raise InputError("Formulas are compared within one kind of regression. Give --model once.")
    tasks = {text: task.with_formula(text) for text in formulas}
    name = asked[0] if asked else tasks[formulas[0]].suited_model()[0]
    return {label: (own, name, {}) for label, own in (tasks | {f"{name}, with no formula": task}).items()}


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
