"""`linbayes evaluate`."""

import linbayes as lb
from linbayes.cli.options import NO_COSTS, DataPath, Deciding, Json, KnownTarget, ModelPath, Reading
from linbayes.cli.output import show, show_json, working


def evaluate(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    target: KnownTarget = None,
    level: float = 0.95,
    json: Json = False,
    deciding: Deciding = NO_COSTS,
    reading: Reading = None,
) -> None:
    """Score a saved model, and with --loss its decisions, on rows whose truth is known.

    For example:

        linbayes evaluate risk.lbm last-year.csv
        linbayes evaluate risk.lbm last-year.csv --loss loss.csv --json

    Parameters
    ----------
    level
        The level of a regression's intervals.
    """
    from linbayes.cli.files import open_data_for, open_model, target_name
    from linbayes.report.provenance import was_fitted_on

    estimator = open_model(model, data)
    target = target_name(estimator, target)
    with working("scoring"):
        rows = open_data_for(estimator, data, reading, target=target)
        result = lb.evaluate(estimator, rows, target, level=level, **deciding.arguments())
        is_training = was_fitted_on(estimator, rows, target, result["rows"])
    if json:
        return show_json(result | {"target": target, "training_rows": is_training})
    return show(result, is_training and "These are the training rows, so expect worse on new ones.")
