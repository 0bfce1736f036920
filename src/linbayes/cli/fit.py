"""`linbayes fit`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, validators

import linbayes as lb
from linbayes.cli.options import ALL_COLUMNS, NO_WEIGHTS, Columns, DataPath, Json, ModelName, Reading, Weighing
from linbayes.cli.output import counted, leaving_notes, records, show, show_json, skipping_note, working
from linbayes.core.errors import InputError, LinbayesError, listed
from linbayes.core.locks import holding
from linbayes.core.summary_table import SummaryTable

if TYPE_CHECKING:
    from linbayes.cli.task import Task

MOST_REFINED_WORK = 200_000  # rows × classes³ up to which refining five folds takes a second or two


def fit(
    data: DataPath,
    /,
    *,
    target: str | None = None,
    formula: str | None = None,
    model: ModelName = "auto",
    out: str | None = None,
    prior: str | None = None,
    calibrate: bool | None = None,
    unlabelled: Literal["ignore", "em"] | None = None,
    forgetting: float | None = None,
    folds: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=100))] = 5,
    json: Json = False,
    columns: Columns = ALL_COLUMNS,
    weighing: Weighing = NO_WEIGHTS,
    reading: Reading = None,
) -> None:
    """Fit a model to a table, and say how it read each column and how well it predicts.

    For example:

        linbayes fit examples/penguins.csv --target species --out penguins.lbm
        linbayes fit reviews.csv --target label --model naive-bayes --kind body=text
        linbayes fit 'sales/*.parquet' --target amount --drop note --out sales.lbm
        linbayes fit policies.csv --target claims --offset log_years --weights policies
        linbayes fit trial.csv --formula 'relapse ~ arm * sex + s(age) + (1 | hospital)'

    Parameters
    ----------
    target
        The column to predict.
    formula
        The terms of a regression, such as 'x + s(z) + (1 | g)'. 'y ~ terms' names the target too.
    model
        auto is poisson with --offset, linear for a quantity, naive-bayes for free text, and otherwise logistic.
    out
        Where to save the model.
    prior
        auto, weak, evidence, ard, none for maximum likelihood, or the sd of a normal prior on the slopes.
    calibrate
        Whether naive Bayes calibrates its probabilities. It does by default.
    unlabelled
        em lets naive-bayes, lda and qda learn from rows that have no target.
    forgetting
        The weight that a row keeps for each later row, such as 0.999, in the regressions.
    folds
        The folds of the cross-validated score; 0 skips it.
    """
    from linbayes.cli.files import check_output
    from linbayes.cli.formulas import target_and_terms
    from linbayes.cli.learning import learn
    from linbayes.cli.task import OF_QUANTITIES, Task, check_takes_formula
    from linbayes.report.formula_terms import column_kinds
    from linbayes.report.overview import giveaways

    check_output(out, data)
    target, formulas = target_and_terms(target, [] if formula is None else [formula])
    if formulas:
        check_takes_formula(model)
    task = Task.of(data, target, columns, weighing, reading)
    task = task.with_formula(*formulas) if formulas else task
    name, reason = task.suited_model() if model == "auto" else (model, "")
    given = {"calibrate": calibrate, "unlabelled": unlabelled, "forgetting": forgetting}
    settings = {option: value for option, value in given.items() if value is not None}
    estimator = task.estimator(name, **settings, **_prior(prior))
    features, sample = task.features(name), task.overview.sample
    skipped = learn(estimator, task.data, task.overview, task.target, features, task.companions)
    summary, read = estimator.summary(), _columns(task, estimator)
    kinds = column_kinds(estimator)
    features = [column for column in features if kinds.get(column) != "unused"]
    result = {
        "model": name,
        "rows": task.overview.rows - skipped,
        "skipped_rows": skipped,
        "target": task.target,
        **({} if task.formula is None else {"formula": task.formula}),
        **task.companions.names,
        "classes": getattr(estimator, "classes_", None),
        "features": features,
        "left_out": task.unused(name),
        "giveaways": giveaways(sample[features], sample[task.target], name not in OF_QUANTITIES),
        "cross_validation": _cross_validation(task, name, estimator, folds),
        "out": out,
    }
    if out is not None:
        with holding(out):  # or an update under way would put the old model back
            estimator.save(out)
    if json:
        show_json(result | {"columns": records(read), "summary": {**summary.facts, "table": records(summary)}})
    else:
        _show(result, task, read, reason, summary)


def _show(result: dict[str, Any], task: "Task", read: SummaryTable, reason: str, summary: SummaryTable) -> None:
    leaks, out = result["giveaways"], result["out"]
    show(
        read,
        skipping_note(result["skipped_rows"], result["target"]),
        *leaving_notes(result["left_out"]),
        reason and f"Chose --model {result['model']}, because {reason}.",
        summary,
        _score_note(result["cross_validation"], result["rows"], task),
        leaks
        and f"Check {listed(leaks)}: {'it' if len(leaks) == 1 else 'each'} nearly gives the target away. "
        "If it is not known at the time of a prediction, the score is too good: leave it out with --drop.",
        "The model was not saved: add --out FILE.lbm." if out is None else f"Saved the model to {out}.",
    )


def _prior(text: str | None) -> dict[str, Any]:
    if text is None or text in ("auto", "weak", "evidence", "ard"):
        return {} if text is None else {"prior": text}
    try:
        return {"prior": None if text.lower() == "none" else lb.Normal(float(text))}
    except ValueError:
        raise InputError(f"--prior is auto, weak, evidence, ard, none or a positive number; got {text!r}.") from None


def _cross_validation(task: "Task", name: str, estimator: Any, folds: int) -> dict[str, Any] | None:
    """On the overview's sample, which bounds the cost. A score that cannot be had does not undo the fit."""
    from sklearn.base import clone

    if not folds:
        return None
    sample = task.overview.sample
    is_refined = name == "logistic" and estimator.diagnostics_.method in ("propagation", "sampler")
    is_slow = is_refined and len(sample) * len(estimator.classes_) ** 3 > MOST_REFINED_WORK
    quicker = {"inference": "laplace"} if is_slow else {"inference": "ep"} if is_refined else {}
    try:
        with working("cross-validating"):
            found = task.folds(name, folds).held_out(clone(estimator).set_params(**quicker))
    except LinbayesError as error:
        return {"error": str(error)}
    scores = found.scores() | {"baseline": found.baseline().scores()}
    return {"folds": folds, "rows": found.weights.total, **quicker, **scores}


def _score_note(validation: dict[str, Any] | None, rows: int, task: "Task") -> SummaryTable | str:
    from linbayes.report.evaluation import score_table
    from linbayes.report.weights import rows_text

    if validation is None or "error" in validation:
        return "" if validation is None else f"There is no cross-validated score. {validation['error']}"
    if task.companions.sample_weight is None:
        scored = counted(validation["rows"], "row") + (f" of {rows:,}" if validation["rows"] < rows else "")
    else:
        scored = f"{rows_text(validation['rows'])} rows{task.sampling_note()}"
    caveat = "Laplace, for speed, which tends to overstate log loss; linbayes compare uses the full method"
    facts = {"Method in the folds": caveat} if validation.get("inference") == "laplace" else {}
    return score_table(
        validation, f"Cross-validated score, in {validation['folds']} folds of {scored}", task.companions.facts | facts
    )


def _columns(task: "Task", estimator: Any) -> SummaryTable:
    from linbayes.report.formula_terms import column_kinds
    from linbayes.report.overview import describe

    schema, sample = estimator.schema_, task.overview.sample
    kinds = {column: schema.kind(at) for at, column in enumerate(schema.names)}
    kinds |= {name: "left out" if kind == "unused" else kind for name, kind in column_kinds(estimator).items()}
    kinds |= getattr(estimator, "feature_kinds_", {}) | {task.target: "target"}
    kinds |= {name: label for label, name in task.companions.facts.items()}
    table: dict[str, Any] = {
        "column": sample.columns,
        "kind": [kinds.get(column, "left out") for column in sample.columns],
        "missing": [task.overview.missing[column] for column in sample.columns],
        "values": list(map(describe, sample)),
    }
    sampled = {"values": f"from a sample of {len(sample):,}"} if len(sample) < task.overview.rows else {}
    return SummaryTable(f"Read {counted(task.overview.rows, 'row')}", sampled, table)
