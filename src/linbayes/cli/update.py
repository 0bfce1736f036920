"""`linbayes update`."""

from typing import Any

from linbayes.cli.options import NO_WEIGHTS, DataPath, Json, KnownTarget, ModelPath, Reading, Weighing
from linbayes.cli.output import counted, show, show_json, skipping_note, unless_closed, working
from linbayes.core.locks import holding


def update(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    out: str | None = None,
    target: KnownTarget = None,
    json: Json = False,
    weighing: Weighing = NO_WEIGHTS,
    reading: Reading = None,
) -> None:
    """Add rows to a saved model. The file holds the old model until the new one is whole.

    Several updates of one file take turns.

    For example:

        linbayes update risk.lbm march.csv
        linbayes update risk.lbm march.csv --out risk-march.lbm

    Parameters
    ----------
    out
        Where to save the updated model, leaving MODEL as it is.
    """
    from linbayes.cli.files import check_output

    out = model if out is None else out
    check_output(out, data)
    with holding(out):
        result = _updated(model, data, out, target, weighing, reading)
    with unless_closed():  # the rows are in the model, and a caller that saw a failure would add them again
        if json:
            show_json(result)
        else:
            _show(result)


def _updated(
    model: str, data: str, out: str, target: str | None, weighing: Weighing, reading: Reading
) -> dict[str, Any]:
    from linbayes.cli.files import open_data_for, open_model, target_name
    from linbayes.cli.learning import learn
    from linbayes.data.reading import find_columns
    from linbayes.report.companions import Companions
    from linbayes.report.overview import Overview

    estimator = open_model(model, data)
    target = target_name(estimator, target)
    known = getattr(estimator, "classes_", ())
    with working("reading"):
        rows = open_data_for(estimator, data, reading, target=target, weighing=weighing)
        companions = Companions(**weighing.arguments()).completed(estimator, rows)
        overview = Overview.of(rows)
    names = overview.sample.columns
    target, *others = (names[at] for at in find_columns([target, *companions.names.values()], names))
    features = estimator.schema_.names or [name for name in names if name not in (target, *others)]
    skipped = learn(estimator, rows, overview, target, list(features), companions)
    new = [name for name in getattr(estimator, "classes_", ()) if name not in known]
    estimator.save(out)
    return {
        "rows": overview.rows - skipped,
        "skipped_rows": skipped,
        "target": target,
        "new_classes": new,
        "out": out,
    } | companions.names


def _show(result: dict[str, Any]) -> None:
    show(
        skipping_note(result["skipped_rows"], result["target"]),
        result["new_classes"] and f"New classes: {', '.join(map(str, result['new_classes']))}.",
        f"Added {counted(result['rows'], 'row')}, and saved the model to {result['out']}.",
    )
