"""`linbayes update`."""

from linbayes.cli.options import DataPath, Json, KnownTarget, ModelPath, Reading
from linbayes.cli.output import counted, show, show_json, skipping_note, working


def update(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    out: str | None = None,
    target: KnownTarget = None,
    json: Json = False,
    reading: Reading = None,
) -> None:
    """Add rows to a saved model. The file holds the old model until the new one is whole.

    For example:

        linbayes update risk.lbm march.csv
        linbayes update risk.lbm march.csv --out risk-march.lbm

    Parameters
    ----------
    out
        Where to save the updated model, leaving MODEL as it is.
    """
    from linbayes.cli.files import check_output, open_data_for, open_model, target_name
    from linbayes.cli.learning import learn
    from linbayes.data.reading import find_columns
    from linbayes.report.overview import Overview

    out = model if out is None else out
    estimator = open_model(model, data)
    check_output(out, data)
    target, known = target_name(estimator, target), getattr(estimator, "classes_", ())
    with working("reading"):
        rows = open_data_for(estimator, data, reading, target=target)
        overview = Overview.of(rows)
    names = overview.sample.columns
    target = names.pop(*find_columns([target], names))
    skipped = learn(estimator, rows, overview, target, names)
    estimator.save(out)
    new = [name for name in getattr(estimator, "classes_", ()) if name not in known]
    added = overview.rows - skipped
    if json:
        return show_json({"rows": added, "skipped_rows": skipped, "target": target, "new_classes": new, "out": out})
    return show(
        skipping_note(skipped, target),
        new and f"New classes: {', '.join(map(str, new))}.",
        f"Added {counted(added, 'row')}, and saved the model to {out}.",
    )
