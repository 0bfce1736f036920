"""`lb.plot`: each function draws on `ax`, or on a new figure, and returns the matplotlib Axes.

`y` is the true values or their column's name, and defaults to the column that the model was fitted to.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError, require
from linbayes.core.typing import Array, Data, Seed
from linbayes.decision.losses import LossTable
from linbayes.decision.risk import risks
from linbayes.report import drawing
from linbayes.report.drawing import GUIDE, MAIN, PALETTE, Axes, literal
from linbayes.report.effects import strongest_effects
from linbayes.report.folds import Folds
from linbayes.report.forecasts import classifies, forecast
from linbayes.report.rows import target_of
from linbayes.report.sections import Section

__all__ = [
    "calibration",
    "coefficients",
    "decision_regions",
    "error_curve",
    "learning_curve",
    "loss_by_threshold",
    "prediction_band",
]


def coefficients(
    model: Any, level: float = 0.95, *, most: int = 20, scaled: bool = True, ax: Axes = None
) -> Axes:
    """The `most` clearest coefficients and their intervals, per typical step in each column or per unit."""
    found = strongest_effects(model, level, most, scaled)
    score = "log odds" if classifies(model) else literal(model.schema_.target or "y")
    step = "typical step" if scaled else "unit"
    return drawing.effects(_axes(ax), found, f"change in {score} per {step}, with {100 * level:g}% intervals")


def calibration(model: Any, X: Data, y: Data = None, *, level: float = 0.95, ax: Axes = None) -> Axes:
    """Stated probabilities against observed shares; for a regression, intervals against the truth."""
    found = forecast(model, X, y, level=level)
    if classifies(model):
        return drawing.calibration(_axes(ax), found)
    return drawing.predictions(_axes(ax), found, model.schema_.target or "y")


def loss_by_threshold(model: Any, X: Data, y: Data = None, loss: Any = None, *, ax: Axes = None) -> Axes:
    """For two classes, the realised loss at every threshold, and the threshold that theory gives.

    Without a loss table, every mistake costs 1.
    """
    if not classifies(model):
        raise InputError("A threshold divides two classes, and this model predicts a quantity.")
    found = forecast(model, X, y)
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
) -> Axes:
    """The best class, or action under `loss`, over two numeric columns, with the others at typical values.

    Colour fades where the class is in doubt. For logistic regression, hatching marks where the posterior
    leaves the decision itself open at this `level`.
    """
    if not classifies(model):
        raise InputError("Decision regions need a classifier. For a regression, use prediction_band.")
    section, ax = Section.of(model, X, y, columns, 2), _axes(ax)
    across, up = np.meshgrid(*section.ranges(150))
    grid, classes = section.rows_at(across.ravel(), up.ravel()), model.classes_.tolist()
    p, table = model.predict_proba(grid), _table(loss, classes)
    chosen = risks(p, table).argmin(axis=1)
    extent = (across.min(), across.max(), up.min(), up.max())
    ax.imshow(_tints(chosen, p).reshape(*up.shape, 4), extent=extent, origin="lower", aspect="auto")
    patch = require("matplotlib.patches", "plot").Patch
    keys = []
    for action in np.unique(chosen):
        if (chosen != action).any():
            ax.contour(across, up, (chosen == action).reshape(up.shape), [0.5], colors="0.2", linewidths=0.8)
        if loss is not None or section.truth is None:
            keys.append(patch(color=_colour(action), alpha=0.4, label=literal(table.actions[action])))
    if hasattr(model, "sample_scores") and (unsettled := _unsettled(model, grid, table, chosen, level)).any():
        hatching = ax.contourf(
            across, up, unsettled.reshape(up.shape), [0.5, 1], colors="none", hatches=["//"]
        )
        hatching.set_edgecolor((0, 0, 0, 0.25))
        keys.append(patch(fill=False, hatch="//", color=GUIDE, label=f"open at {100 * level:g}%"))
    for code, name in enumerate(classes if section.truth is not None else []):
        points = (values[section.codes(classes) == code] for values in section.values)
        style = {"c": _colour(code)} if loss is None else {"c": str(0.1 + 0.9 * (code % 2))}
        marker = "o^sDvP*X"[code % 8]
        keys.append(
            ax.scatter(
                *points, s=16, marker=marker, edgecolors="k", linewidths=0.3, label=literal(name), **style
            )
        )
    ax.legend(keys, [key.get_label() for key in keys])
    ax.set(xlabel=literal(section.names[0]), ylabel=literal(section.names[1]))
    return ax


def prediction_band(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    column: str | int | None = None,
    level: float = 0.95,
    ax: Axes = None,
) -> Axes:
    """Predictions and their intervals along one numeric column, with the others at typical values.

    For a regression or a fitted curve the band is for a new observation, and for logistic regression it is
    for the probabilities.
    """
    if not hasattr(model, "predict_interval"):
        raise InputError(f"{type(model).__name__} gives no intervals. Use a regression or a fitted curve.")
    section, ax = Section.of(model, X, y, None if column is None else [column], 1), _axes(ax)
    [along] = section.ranges(200)
    grid = section.rows_at(along)
    lower, upper = model.predict_interval(grid, level)
    if hasattr(model, "predict_proba"):
        p, classes = model.predict_proba(grid), model.classes_.tolist()
        shown = [1] if len(classes) == 2 else range(len(classes))
        keys = [
            _band(ax, along, p[:, k], lower[:, k], upper[:, k], _colour(at), literal(classes[k]))
            for at, k in enumerate(shown)
        ]
        ax.set_ylabel(f"probability, with a {100 * level:g}% interval")
    else:
        keys = [
            _band(
                ax,
                along,
                model.predict(grid),
                lower,
                upper,
                MAIN,
                f"prediction and {100 * level:g}% interval",
            )
        ]
        if section.truth is not None:
            keys.append(ax.scatter(section.values[0], section.truth, s=9, c=GUIDE, label="observed"))
        ax.set_ylabel(literal(section.target))
    ax.legend(keys, [key.get_label() for key in keys])
    ax.set_xlabel(literal(section.names[0]))
    return ax


def learning_curve(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    shares: Sequence[float] = (0.05, 0.1, 0.2, 0.4, 0.7, 1),
    folds: int = 5,
    random_state: Seed = 0,
    ax: Axes = None,
) -> Axes:
    """Held-out log density, within two standard errors, against training rows. Call again to add a model."""
    split = Folds.of(X, target_of(model, y), classifies(model), folds, random_state)
    densities = np.array([split.held_out(model, share).log_density for share in shares])
    rows = [np.count_nonzero(split.labelled & (split.turn < share)) * (1 - 1 / folds) for share in shares]
    mean, margin = densities.mean(axis=1), 2 * densities.std(axis=1, ddof=1) / np.sqrt(densities.shape[1])
    ax = _axes(ax)
    line = _band(ax, rows, mean, mean - margin, mean + margin, _colour(len(ax.lines)), type(model).__name__)
    line.set_marker("o")
    ax.set(xscale="log", xlabel="training rows", ylabel="held-out log density")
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
    ax.plot(
        (np.arange(count) + 0.5) * window,
        decibels,
        color=_colour(len(ax.lines)),
        label=label and literal(label),
    )
    ax.set(xlabel="sample", ylabel="error power, dB")
    if label:
        ax.legend()
    return ax


def _axes(ax: Axes) -> Axes:
    return require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1] if ax is None else ax


def _colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def _table(loss: Any, classes: list[Any]) -> LossTable:
    mistakes = dict(zip(classes, 1 - np.eye(len(classes)), strict=True))
    return LossTable.of(mistakes if loss is None else loss, classes)


def _band(ax: Axes, x: Any, middle: Array, lower: Array, upper: Array, colour: str, label: str) -> Any:
    ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    return ax.plot(x, middle, color=colour, label=label)[0]


def _tints(chosen: Array, p: Array) -> Array:
    tints = require("matplotlib.colors", "plot").to_rgba_array(PALETTE)[chosen % len(PALETTE)]
    tints[:, 3] = np.interp(p.max(axis=1), [1 / p.shape[1], 1], [0.06, 0.45])
    return tints


def _unsettled(model: Any, grid: pl.DataFrame, table: LossTable, chosen: Array, level: float) -> Array:
    """Where the posterior's draws give another decision more often than one tail of the interval allows."""
    from scipy.special import softmax

    agreeing, draws = np.zeros(len(chosen)), 400
    for seed in range(draws // 100):
        for scores in model.sample_scores(grid, 100, random_state=seed):
            scores = scores.reshape(len(chosen), -1)
            scores = np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores
            agreeing += risks(softmax(scores, axis=1), table).argmin(axis=1) == chosen
    return agreeing / draws < (1 + level) / 2
