"""`linbayes report`."""

import linbayes as lb
from linbayes.cli.options import (
    NO_COSTS,
    NO_WEIGHTS,
    DataPath,
    Deciding,
    Json,
    KnownTarget,
    ModelPath,
    Reading,
    Weighing,
)
from linbayes.cli.output import show, show_json, working


def report(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    out: str,
    target: KnownTarget = None,
    level: float = 0.95,
    training: bool | None = None,
    json: Json = False,
    deciding: Deciding = NO_COSTS,
    weighing: Weighing = NO_WEIGHTS,
    reading: Reading = None,
) -> None:
    """Write one self-contained web page on a model and how it does on a table, for a non-specialist.

    For example:

        linbayes report penguins.lbm examples/penguins.csv --out penguins.html
        linbayes report risk.lbm last-year.csv --loss loss.csv --out risk.html

    Parameters
    ----------
    out
        The HTML file to write.
    level
        The level of the intervals.
    training
        Whether the model has seen these rows. The whole training table is recognised without it.
    """
    from linbayes.cli.files import check_output, open_data_for, open_model, target_name

    check_output(out, data, model, deciding.loss)
    estimator = open_model(model, data)
    target = target_name(estimator, target)
    with working("scoring"):
        rows = open_data_for(estimator, data, reading, target=target, weighing=weighing, extra=["*"], as_written=True)
        result = lb.write_report(
            estimator,
            rows,
            target,
            out=out,
            level=level,
            training=training,
            **deciding.arguments(),
            **weighing.arguments(),
        )
    return show_json(result | {"target": target, "out": out}) if json else show(f"Wrote the report to {out}.")
