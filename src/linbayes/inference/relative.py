"""A fit under relative weights: as if they were counts of the right size, and then with a sandwich."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from linbayes.core.errors import InputError
from linbayes.data.weighting import WeightSums, reweighted
from linbayes.inference.fit import Batch, Earlier, RegressionFit, Settings
from linbayes.inference.roots import size_of
from linbayes.inference.sandwich import Sandwich, Scores
from linbayes.solvers.choice import MOST_FLAT
from linbayes.terms.category import FEW_LEVELS

Fitter = Callable[[Settings, Batch | None, list[Earlier]], RegressionFit]


def fit_weighted(fitter: Fitter, settings: Settings, batch: Batch | None, earlier: list[Earlier]) -> RegressionFit:
    """`fitter`, for rows with weights of either kind or none."""
    kinds = {fit.sandwich is not None for fit, _ in earlier} | ({batch.is_relative} if batch else set())
    if len(kinds) > 1:
        raise InputError("Some of the rows have relative_weight and some do not. Give it to all of them, or to none.")
    if not kinds.pop():
        return fitter(settings, batch, earlier)
    if settings.forgetting < 1:
        raise InputError("forgetting counts rows, so it cannot go with relative_weight. Fade the weights yourself.")
    units = [fit.sandwich.unit for fit, _ in earlier if fit.sandwich]
    rows = sum(fit.survey.census.weight for fit, _ in earlier)
    total = sum(fit.survey.census.weight * unit for (fit, _), unit in zip(earlier, units, strict=True))
    if batch is not None:
        rows += _rows_worth(batch)
        total += batch.census.weight
    unit = total / rows
    earlier = [(fit, old / unit) for (fit, _), old in zip(earlier, units, strict=True)]
    if batch is not None:
        batch = replace(
            batch,
            blocks=batch.blocks.map(partial(reweighted, 1 / unit)),
            census=batch.census * (1 / unit),
            known=batch.known and batch.known * (1 / unit),
        )
    # The skew of made-up counts is not the estimate's.
    fit = fitter(replace(settings, inference=settings.inference.replace("auto", "ep")), batch, earlier)
    return _with_sandwich(fit, batch, earlier, unit)


def _rows_worth(batch: Batch) -> float:
    """Its rows; or Kish's effective number, where there are too many coefficients for a sandwich to follow."""
    sums: WeightSums = batch.blocks.fold(WeightSums.of)
    in_groups = sum(len(counts) for counts in batch.census.levels.values() if len(counts) > FEW_LEVELS + 1)
    is_wide = size_of(batch.census) - in_groups > min(sums.rows, MOST_FLAT)
    return max(sums.total / sums.squares * sums.total, 1) if is_wide and sums.rows else sums.rows


def _with_sandwich(fit: RegressionFit, batch: Batch | None, earlier: list[Earlier], unit: float) -> RegressionFit:
    if not fit.has_estimate:
        return replace(fit, sandwich=Sandwich(unit, fit.design.fixed, None))
    scores = Scores(fit.design, fit.family, fit.prior, fit.posterior)
    features = scores.features
    if not 0 < len(features) * fit.family.dimension <= MOST_FLAT:
        posterior = replace(fit.posterior, diagnostics=replace(fit.posterior.diagnostics, sandwich="none"))
        return replace(fit, solution=(fit.prior, posterior), sandwich=Sandwich(unit, features, None))
    meat = np.zeros((2, 1, 1)) if batch is None else scores.meat(batch.blocks)
    for last, kept in earlier:
        assert last.sandwich is not None
        moved = last.sandwich.moved(last.design, fit.design, features, kept)
        meat = meat + (
            scores.expected(last.expansion.transferred(last.design, fit.design) * kept) if moved is None else moved
        )
    is_clustered = batch is not None and not earlier and fit.design.groups
    posterior = (
        scores.clustered(meat, batch.blocks)
        if batch and is_clustered
        else scores.applied(meat, "batches" if earlier else "rows")
    )
    return replace(fit, solution=(fit.prior, posterior), sandwich=Sandwich(unit, features, meat))
