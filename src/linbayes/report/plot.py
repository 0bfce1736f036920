"""`lb.plot`: each function draws on `ax`, or on a new figure, and returns the matplotlib Axes. `terms` has
several, so it returns the Figure.

`y` is the true values or their column's name, and defaults to the column that the model was fitted to.
`sample_weight`, `relative_weight` and `offset` are those of `lb.evaluate`. A dot's area shows its row's weight.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from scipy.special import softmax

from linbayes.core.errors import InputError, require
from linbayes.core.typing import Array, Data, Seed
from linbayes.decision.losses import LossTable
from linbayes.decision.risk import risks
from linbayes.report import drawing
from linbayes.report.companions import Companions
from linbayes.report.drawing import Axes, literal
from linbayes.report.effects import strongest_effects
from linbayes.report.folds import Folds
from linbayes.report.forecasts import classifies, forecast
from linbayes.report.formula_terms import encoder_of
from linbayes.report.rows import target_of
from linbayes.report.sections import Section
from linbayes.report.term_panels import PANEL_HEIGHT, PANEL_WIDTH, TermFigure

__all__ = [
    "calibration",
    "coefficients",
    "decision_regions",
    "error_curve",
    "learning_curve",
    "loss_by_threshold",
    "prediction_band",
    "terms",
]


def coefficients(model: Any, level: float = 0.95, *, most: int = 20, scaled: bool = True, ax: Axes = None) -> Axes:
    """The `most` clearest coefficients and their intervals, per typical step in each column or per unit."""
    found = strongest_effects(model, level, most, scaled)
    if not found and most > 0 and encoder_of(model):
        raise InputError("No coefficient of this formula can be read on its own. Use lb.plot.terms.")
    score = drawing.score_name(model, model.schema_.target or "y")
    step = "typical step" if scaled else "unit"
    return drawing.effects(_axes(ax), found, f"change in {score} per {step}, with {100 * level:g}% intervals")


def terms(model: Any, level: float = 0.95, *, most: int = 12, figure: Any = None) -> Any:
    """What each term of a regression adds to its linear predictor, with pointwise intervals.

    Terms of the same columns share a panel, such as `x + s(x)` or `a * x`. Curves are centred, levels are measured from
    their reference, and a group's from its average. Other columns stay at their means or references.

    Parameters
    ----------
    model : a fitted regression, with or without a formula
    level : float
        Of the intervals.
    most : int
        The greatest number of panels. The clearest terms are kept.
    figure : matplotlib Figure or SubFigure, optional
        An empty one to draw on.

    Returns
    -------
    matplotlib Figure
    """
    if not hasattr(model, "coef_interval"):
        raise InputError(f"{type(model).__name__} has no terms with intervals. Use a regression.")
    if not isinstance(most, Integral) or most < 1:
        raise InputError(f"most must be a whole number above 0; got {most!r}.")
    found = TermFigure.of(model, level, most)
    if not found.panels:
        raise InputError("This model has only an intercept, so there is no term to draw.")
    if figure is None:
        rows, columns = found.shape(3)
        size = (0.4 + PANEL_WIDTH * columns, 0.8 + PANEL_HEIGHT * rows)
        figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    return found.draw(figure, 3)


def calibration(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    level: float = 0.95,
    ax: Axes = None,
    sample_weight: Data = None,
    relative_weight: Data = None,
    offset: Data = None,
) -> Axes:
    """Stated probabilities against observed shares; for a regression, intervals against the truth."""
    companions = Companions(sample_weight, relative_weight, offset).completed(model, X)
    found = forecast(model, X, y, companions, level=level)
    if classifies(model):
        return drawing.calibration(_axes(ax), found)
    return drawing.predictions(_axes(ax), found, model.schema_.target or "y")


def loss_by_threshold(
    model: Any,
    X: Data,
    y: Data = None,
    loss: Any = None,
    *,
    ax: Axes = None,
    sample_weight: Data = None,
    relative_weight: Data = None,
) -> Axes:
    """For two classes, the realised loss at every threshold, and the threshold that theory gives.

    Without a loss table, every mistake costs 1.
    """
    if not classifies(model):
        raise InputError("A threshold divides two classes, and this model predicts a quantity.")
    found = forecast(model, X, y, Companions(sample_weight, relative_weight).completed(model, X))
    return drawing.loss_by_threshold(_axes(ax), found, _table(loss, list(found.classes)))


def decision_regions(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    columns: Sequence[str | int] | None = None,
    loss: Any = None,
    level: float = 0.95,
    ax: Axes = None,
    sample_weight: Data = None,
    relative_weight: Data = None,
) -> Axes:
    """The best class, or action under `loss`, over two numeric columns, with the others at typical values.

    Colour fades where the class is in doubt. For logistic regression, hatching marks where the posterior
    leaves the decision itself in doubt at this `level`.
    """
    if not classifies(model):
        raise InputError("Decision regions need a classifier. For a regression, use prediction_band.")
    section = Section.of(model, X, y, Companions(sample_weight, relative_weight), columns, 2)
    ax = _axes(ax)
    across, up = np.meshgrid(*section.ranges(150))
    grid, classes = section.rows_at(across.ravel(), up.ravel()), model.classes_.tolist()
    p, table = model.predict_proba(grid), _table(loss, classes)
    chosen = risks(p, table).argmin(axis=1)
    keys = drawing.regions(ax, across, up, chosen, p, table.actions)
    if loss is None and section.truth is not None:
        keys = []  # the points' legend names the colours
    if hasattr(model, "sample_scores"):
        keys += drawing.hatching(ax, across, up, _in_doubt(model, grid, table, chosen, level), level)
    if section.truth is not None:
        codes = section.codes(classes)
        keys += drawing.class_points(ax, section.values, codes, section.weight, classes, coloured=loss is None)
    return drawing.finished(ax, keys, *map(literal, section.names))


def prediction_band(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    column: str | int | None = None,
    level: float = 0.95,
    ax: Axes = None,
    sample_weight: Data = None,
    relative_weight: Data = None,
    offset: Data = None,
) -> Axes:
    """Predictions and their intervals along one numeric column, with the others at typical values.

    For a regression or a fitted curve the band is for a new observation, and for logistic regression it is
    for the probabilities. For counts it is for the expected count, at the median offset.
    """
    if not hasattr(model, "predict_interval"):
        raise InputError(f"{type(model).__name__} gives no intervals. Use a regression or a fitted curve.")
    companions = Companions(sample_weight, relative_weight, offset)
    section = Section.of(model, X, y, companions, None if column is None else [column], 1)
    ax = _axes(ax)
    [along] = section.ranges(200)
    grid = section.rows_at(along)
    typical = section.at_typical_offset(model, len(along))
    lower, upper = typical.predict_interval(grid, level)
    interval, across = f"{100 * level:g}% interval", literal(section.names[0])
    if hasattr(model, "predict_proba"):
        p, classes = typical.predict_proba(grid), model.classes_
        shown = [1] if len(classes) == 2 else range(len(classes))
        keys = [drawing.band(ax, along, p[:, k], lower[:, k], upper[:, k], literal(classes[k])) for k in shown]
        return drawing.finished(ax, keys, across, f"probability, with a {interval}")
    keys = [drawing.band(ax, along, typical.predict(grid), lower, upper, f"prediction and {interval}")]
    if section.truth is not None:
        label = "observed" if section.varies_alone else "observed, less the other columns' effects"
        areas = 9 * drawing.dot_areas(section.weight)
        keys.append(ax.scatter(*section.values, section.adjusted_truth(model), s=areas, c=drawing.GUIDE, label=label))
    return drawing.finished(ax, keys, across, literal(section.target))


def learning_curve(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    shares: Sequence[float] = (0.05, 0.1, 0.2, 0.4, 0.7, 1),
    folds: int = 5,
    random_state: Seed = 0,
    ax: Axes = None,
    sample_weight: Data = None,
    relative_weight: Data = None,
    offset: Data = None,
) -> Axes:
    """Held-out log density, within two standard errors, against training rows. Call again to add a model."""
    companions = Companions(sample_weight, relative_weight, offset).completed(model, X)
    X = companions.without_replaced([model], X)
    split = Folds.of(X, target_of(model, y), classifies(model), folds, random_state, companions)
    forecasts = [split.held_out(model, share) for share in shares]
    rows = [split.training_rows(share) for share in shares]
    mean = np.array([found.weights.mean(found.log_density) for found in forecasts])
    margin = 2 * np.array([found.weights.standard_error(found.log_density) for found in forecasts], float)
    ax = _axes(ax)
    drawing.band(ax, rows, mean, mean - margin, mean + margin, type(model).__name__).set_marker("o")
    ax.set(xscale="log", xlabel="training rows", ylabel="held-out log density")
    ax.set_xticks(rows, [f"{count:,.0f}" for count in rows])
    ax.set_xticks([], minor=True)
    ax.legend()
    return ax


def error_curve(error: Data, window: int = 100, *, label: str | None = None, ax: Axes = None) -> Axes:
    """An adaptive filter's learning curve: the power of its error in dB, over each `window` of samples."""
    power = abs(np.asarray(error) * 1.0) ** 2
    if power.ndim not in (1, 2) or not 1 <= window <= len(power):
        raise InputError(f"error needs at least window={window} samples, one a row; got shape {power.shape}.")
    count = len(power) // window
    mean = power[: count * window].reshape(count, -1).mean(axis=1)
    ax = _axes(ax)
    decibels = 10 * np.log10(np.where(mean > 0, mean, np.nan))
    middles = (np.arange(count) + 0.5) * window
    ax.plot(middles, decibels, color=drawing.colour(len(ax.lines)), label=label and literal(label))
    ax.set(xlabel="sample", ylabel="error power, dB")
    if label:
        ax.legend()
    return ax


def _axes(ax: Axes) -> Axes:
    return require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1] if ax is None else ax


def _table(loss: Any, classes: list[Any]) -> LossTable:
    mistakes = dict(zip(classes, 1 - np.eye(len(classes)), strict=True))
    return LossTable.of(mistakes if loss is None else loss, classes)


def _in_doubt(model: Any, grid: pl.DataFrame, table: LossTable, chosen: Array, level: float) -> Array:
    """Where the posterior's draws give another decision more often than one tail of the interval allows."""
    agreeing, draws = np.zeros(len(chosen)), 400
    for seed in range(draws // 100):  # a hundred at a time bounds the memory
        for scores in model.sample_scores(grid, 100, random_state=seed):
            scores = scores.reshape(len(chosen), -1)
            scores = np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores
            agreeing += risks(softmax(scores, axis=1), table).argmin(axis=1) == chosen
    return agreeing / draws < (1 + level) / 2
