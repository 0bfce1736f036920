"""`lb.compare`: models on the same rows, by held-out predictive density."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from linbayes.core.errors import InputError, listed, warning_once
from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data, Seed
from linbayes.report.companions import Companions, fitted_with
from linbayes.report.folds import Folds
from linbayes.report.forecasts import Forecast, classifies, forecast, predicts_counts, warn_of_unlabelled
from linbayes.report.rows import target_of
from linbayes.report.weights import rows_text


def compare(
    models: Mapping[str, Any] | Iterable[Any],
    X: Data,
    y: Data = None,
    *,
    folds: int | None = 5,
    random_state: Seed = 0,
    sample_weight: Data = None,
    relative_weight: Data = None,
    offset: Data = None,
) -> SummaryTable:
    """Rank models by the mean log density that they give to rows held out from their fit, best first.

    Copies of the models are cross-validated on the same `folds`. With `folds=None` the models are already
    fitted and X is held out. `difference` is from the best model, and `difference_se` its standard error from
    the row-by-row differences: a gap of under two of them may be chance.

    The weights and the offset are those of `evaluate`, and each fold's fit gets them too. Where only some of the
    fitted models had an offset, the others go without.
    """
    named = dict(models) if isinstance(models, Mapping) else _named(list(models))
    _check_comparable(named)
    first = next(iter(named.values()))
    y = target_of(first, y)
    companions = Companions(sample_weight, relative_weight, offset).with_weights_of(list(named.values()), X)
    plain = _without_offset(named)
    forecasts = {}
    if folds is None:
        with warning_once():
            for name, model in named.items():
                own = replace(companions, offset=None) if name in plain else companions.with_offset_of([model], X)
                forecasts[name] = forecast(model, X, y, own)
        return ranking(forecasts, "held out", companions)
    companions = companions.with_offset_of([model for name, model in named.items() if name not in plain], X)
    X = companions.without_replaced(list(named.values()), X)
    split = Folds.of(X, y, classifies(first), folds, random_state, companions)
    warn_of_unlabelled(split.labelled)
    for name, model in named.items():
        forecasts[name] = (split.without_offset() if name in plain else split).held_out(model)
    return ranking(forecasts, f"in {folds} folds", companions)


def ranking(forecasts: Mapping[str, Forecast], how: str, companions: Companions) -> SummaryTable:
    ranked = sorted(forecasts.items(), key=lambda item: -item[1].weights.mean(item[1].log_density))
    best = ranked[0][1]
    rows = [{"model": str(name)} | _against(best.log_density, found) for name, found in ranked]
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    facts = {"rows": f"{rows_text(best.weights.total)}, {how}"} | companions.facts
    return SummaryTable("Models by held-out log density, best first", facts, columns)


def _check_comparable(named: Mapping[str, Any]) -> None:
    if len({classifies(model) for model in named.values()}) != 1:
        raise InputError("compare needs one or more models, either all classifiers or all regressions.")
    of_counts = [name for name, model in named.items() if predicts_counts(model)]
    if 0 < len(of_counts) < len(named):
        raise InputError(
            f"Probabilities of counts, from {listed(of_counts)}, cannot be ranked against the other models' densities. "
            "Compare each kind apart, or set their errors side by side with evaluate."
        )


def _without_offset(named: Mapping[str, Any]) -> set[str]:
    """The models that were fitted without an offset, if any other was fitted with one."""
    fitted = {name for name, model in named.items() if hasattr(model, "schema_")}
    with_offset = {name for name in fitted if "offset" in fitted_with(named[name])}
    return fitted - with_offset if with_offset else set()


def _against(best: Array, found: Forecast) -> dict[str, Any]:
    gaps = found.log_density - best
    return {
        "log_density": found.weights.mean(found.log_density),
        "difference": found.weights.mean(gaps),
        "difference_se": found.weights.standard_error(gaps),
    } | {key: score for key, score in found.scores().items() if key != "log_loss"}


def _named(models: list[Any]) -> dict[str, Any]:
    names = [" ".join(repr(model).split()) for model in models]
    return {
        name if names.count(name) == 1 else f"{name} #{at + 1}": model
        for at, (name, model) in enumerate(zip(names, models, strict=True))
    }
