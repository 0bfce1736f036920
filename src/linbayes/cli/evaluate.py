"""`linbayes evaluate`."""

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


def evaluate(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    target: KnownTarget = None,
    level: float = 0.95,
    json: Json = False,
    deciding: Deciding = NO_COSTS,
    weighing: Weighing = NO_WEIGHTS,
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
    from linbayes.report.companions import Companions
    from linbayes.report.evaluation import Evaluation
    from linbayes.report.forecasts import forecast
    from linbayes.report.provenance import was_fitted_on

    estimator = open_model(model, data)
    target = target_name(estimator, target)
    costs = deciding.arguments()
    with working("scoring"):
        rows = open_data_for(estimator, data, reading, target=target, weighing=weighing)
        companions = Companions(**weighing.arguments()).completed(estimator, rows)
        found = forecast(
            estimator, rows, target, companions, level=level, loss=costs["loss"], class_prior=costs["class_prior"]
        )
        result = Evaluation.of(found, companions, costs["loss"], costs["capacity"])
        is_training = was_fitted_on(estimator, rows, target, companions, found)
    if json:
        return show_json(result | {"target": target, "training_rows": is_training})
    return show(result, is_training and "These are the training rows, so expect worse on new ones.")
