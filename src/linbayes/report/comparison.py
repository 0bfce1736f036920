"""`lb.compare`: models on the same rows, by held-out predictive density."""

from collections.abc import Iterable, Mapping
from typing import Any

from scipy.stats import sem

from linbayes.core.errors import InputError, warning_once
from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data, Seed
from linbayes.report.folds import Folds
from linbayes.report.forecasts import Forecast, classifies, forecast, warn_of_unlabelled
from linbayes.report.rows import target_of


def compare(
    models: Mapping[str, Any] | Iterable[Any], X: Data, y: Data = None, *, folds: int | None = 5, random_state: Seed = 0
) -> SummaryTable:
    """Rank models by the mean log density that they give to rows held out from their fit, best first.

    Copies of the models are cross-validated on the same `folds`. With `folds=None` the models are already
    fitted and X is held out. `difference` is from the best model, and `difference_se` its standard error from
    the row-by-row differences: a gap of under two of them may be chance.
    """
    named = dict(models) if isinstance(models, Mapping) else _named(list(models))
    if len(kinds := {classifies(model) for model in named.values()}) != 1:
        raise InputError("compare needs one or more models, either all classifiers or all regressions.")
    y = target_of(next(iter(named.values())), y)
    if folds is None:
        with warning_once():
            return ranking({name: forecast(model, X, y) for name, model in named.items()}, "held out")
    split = Folds.of(X, y, kinds.pop(), folds, random_state)
    warn_of_unlabelled(split.labelled)
    return ranking({name: split.held_out(model) for name, model in named.items()}, f"in {folds} folds")


def ranking(forecasts: Mapping[str, Forecast], how: str) -> SummaryTable:
    ranked = sorted(forecasts.items(), key=lambda item: -item[1].log_density.mean())
    best = ranked[0][1].log_density
    rows = [{"model": str(name)} | _against(best, found) for name, found in ranked]
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    return SummaryTable("Models by held-out log density, best first", {"rows": f"{len(best):,}, {how}"}, columns)


def _against(best: Array, found: Forecast) -> dict[str, Any]:
    gaps = found.log_density - best
    return {
        "log_density": float(found.log_density.mean()),
        "difference": float(gaps.mean()),
        "difference_se": float(sem(gaps)) if len(gaps) > 1 else None,
    } | {key: score for key, score in found.scores().items() if key != "log_loss"}


def _named(models: list[Any]) -> dict[str, Any]:
    names = [" ".join(repr(model).split()) for model in models]
    return {
        name if names.count(name) == 1 else f"{name} #{at + 1}": model
        for at, (name, model) in enumerate(zip(names, models, strict=True))
    }
