"""What a term adds to the linear predictor, with its posterior sd and a pointwise interval.

On a grid with features F, the curve is (F − 1cᵀ)β. For a term of one column, c is the features' training mean, as in
mgcv. For several columns it is their mean over the grid. So the curve does not depend on how terms are parameterised.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from linbayes.core.gaussian import tail
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.inference.fit import RegressionFit
from linbayes.inference.term_grids import Grid
from linbayes.inference.term_sets import TermSet

_MOST_CELLS = 1 << 23


@dataclass(frozen=True)
class TermCurve:
    """`values` is (mean, sd, lower and upper; reported predictors; series; each axis), with NaN for gaps."""

    label: str
    kind: Literal["curve", "surface", "levels", "group", "words"]
    axes: dict[str, list[Any]]  # a level that may not be named is None
    values: Array
    series: list[dict[str, Any]] = field(default_factory=lambda: [{}])
    is_whole: bool = True


def term_curves(fit: RegressionFit, sets: list[TermSet], level: float, hidden: Collection[str] = ()) -> list[TermCurve]:
    """`hidden` are the names of the coefficients whose levels may not be named."""
    coefficients = fit.coefficients
    reported = np.array([coefficients.mean, coefficients.sd, *coefficients.interval(level)])
    found = []
    for terms in sets:
        if terms.kind in ("curve", "surface"):
            found.append(_on_grid(fit, terms, level, hidden))
        elif terms.kind == "line":
            found.append(_line(fit, terms, reported))
        else:
            found.append(_by_level(fit, terms, reported, hidden))
    return found


def _line(fit: RegressionFit, terms: TermSet, reported: Array) -> TermCurve:
    [column] = terms.derived
    feature = np.searchsorted(fit.design.schema.number_at, column)
    moments = fit.survey.columns
    x = np.array([moments.low[feature], moments.average[feature], moments.high[feature]])
    slope = reported[..., np.flatnonzero(fit.contrasts.order == feature)]
    mean, sd, first, second = slope * (x - x[1])
    values = np.array([mean, abs(sd), np.minimum(first, second), np.maximum(first, second)])
    return TermCurve(terms.label, "curve", {terms.columns[0]: x.tolist()}, values[:, :, None])


def _by_level(fit: RegressionFit, terms: TermSet, reported: Array, hidden: Collection[str]) -> TermCurve:
    """The reported coefficients, with a reference level at zero."""
    design = fit.design
    [column] = terms.derived
    at = design.levels_of[column]
    is_own = (fit.contrasts.order >= at.start) & (fit.contrasts.order < at.stop)
    values = np.zeros((*reported.shape[:2], 1, at.stop - at.start))
    values[:, :, 0, fit.contrasts.order[is_own] - at.start] = reported[..., is_own]
    words = {term.column: term.vocabulary for term in design.words}
    levels = words[column] if column in words else [*design.schema.levels[column], "(missing)"]
    named = [None if name in hidden else level for name, level in zip(design.names[at], levels, strict=False)]
    assert terms.kind in ("levels", "group", "words")
    return TermCurve(terms.label, terms.kind, {terms.columns[0]: named}, values)


def _on_grid(fit: RegressionFit, terms: TermSet, level: float, hidden: Collection[str]) -> TermCurve:
    assert fit.encoder is not None
    grid = Grid.of(fit.encoder, terms)
    block, places = grid.rows(fit.encoder)
    values = np.full((4, len(fit.family.basis), np.prod(grid.shape)), np.nan)
    is_whole = grid.is_whole
    if len(block):
        block = fit.encoded(block)
        is_shown = _may_be_named(fit, terms, block, hidden)
        features, loadings = _centred_features(fit, terms, block)
        values[..., places[is_shown]] = _posterior_of(fit, features, loadings, level)[..., is_shown]
        is_whole &= bool(is_shown.all())
    values = values.reshape(*values.shape[:2], *grid.shape)
    has_values = ~np.isnan(values[0, 0]).reshape(len(grid.series), -1)
    series = np.flatnonzero(has_values.any(axis=1))
    axes = grid.axes
    if grid.has_levels:
        [(name, levels)] = axes.items()
        axes = {name: [each if has else None for each, has in zip(levels, has_values.any(axis=0), strict=True)]}
    kind: Any = "levels" if grid.has_levels else "surface" if len(axes) == 2 else "curve"
    return TermCurve(terms.label, kind, axes, values[:, :, series], [grid.series[at] for at in series], is_whole)


def _may_be_named(fit: RegressionFit, terms: TermSet, block: Block, hidden: Collection[str]) -> Array:
    design = fit.design
    is_shown = np.ones(len(block), bool)
    for column, codes in zip(design.schema.category_at, block.codes, strict=True):
        if column in terms.derived:
            is_shown &= [design.names[design.levels_of[column].start + code] not in hidden for code in codes]
    return is_shown


def _centred_features(fit: RegressionFit, terms: TermSet, block: Block) -> tuple[Array, Array]:
    """The fixed terms' and smooths' features that vary along the rows, and their values: (rows, features)."""
    design = fit.design
    assert fit.encoder is not None
    plan = fit.encoder.plan
    row, feature, value = fit.predictor.rows(block).features.cells()
    is_used = np.zeros(design.size + 2 * len(design.categories), bool)
    is_used[: design.size] = ~np.isin(design.column_of, np.arange(len(plan.fixed), len(plan.monomials)))
    kept = is_used[feature] & (value != 0)
    features, place = np.unique(feature[kept], return_inverse=True)
    matrix = sparse.coo_array((value[kept], (row[kept], place)), (len(block), len(features))).toarray()
    varies = np.ptp(matrix, axis=0) > 0
    features = features[varies]
    matrix = matrix[:, varies]
    linear = design.linear
    if len(terms.columns) == 1 and (features < len(linear.fill)).all():
        return features, matrix - (linear.fill - linear.centre)[features]
    return features, matrix - matrix.mean(axis=0)


def _posterior_of(fit: RegressionFit, features: Array, loadings: Array, level: float) -> Array:
    """Of `loadings` times these features' coefficients: (4, reported predictors, rows)."""
    posterior = fit.posterior
    basis = fit.family.basis
    flat = (fit.design.size * np.arange(basis.shape[1])[:, None] + features).ravel()
    weights = np.kron(basis, loadings)
    mean = weights @ posterior.expected[flat]
    variance = np.maximum((weights @ _covariance_of(fit, flat) * weights).sum(axis=1), 1e-300)
    levels = [tail(level), 1 - tail(level)]
    noise = posterior.noise
    if (cloud := posterior.cloud) is not None:
        along = posterior.directions[:, flat] @ weights.T
        bounds = weights @ posterior.mean[flat] + np.array(cloud.quantiles(along, variance, levels))
        variance = cloud.variances(along, variance)
    else:
        scores = [ndtri(q) if noise is None else noise.quantile(q, noise.dependence) for q in levels]
        bounds = mean + np.outer(scores, np.sqrt(variance))
    return np.array([mean, np.sqrt(variance), *bounds]).reshape(4, len(basis), -1)


def _covariance_of(fit: RegressionFit, flat: Array) -> Array:
    size = len(fit.posterior.mean)
    step = max(_MOST_CELLS // size, 1)
    matrix = np.zeros((len(flat), len(flat)))
    for first in range(0, len(flat), step):
        some = flat[first : first + step]
        units = np.zeros((len(some), size))
        units[np.arange(len(some)), some] = 1
        matrix[first : first + step] = fit.posterior.covariance.times(units)[:, flat]
    return matrix
