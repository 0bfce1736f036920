"""Marks on an Axes, from numbers already worked out. `lb.plot` and the report page share them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv

from linbayes.core.errors import InputError
from linbayes.core.summary_table import printable
from linbayes.core.typing import Array
from linbayes.decision.losses import LossTable
from linbayes.report.effects import Effect
from linbayes.report.evaluation import calibration_bins, event_name
from linbayes.report.forecasts import ClassForecast, QuantityForecast
from linbayes.report.overview import clipped
from linbayes.report.rows import spread

Axes = Any

MAIN, ACCENT, GUIDE = "#0072B2", "#D55E00", "#767676"
PALETTE = (MAIN, ACCENT, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A5195", "#8C6D31", "#444444", "#B5BD00")
MOST_POINTS = 2000


def literal(text: Any, length: int = 48) -> str:
    """Users' text as a label: a dollar sign would start a formula."""
    return clipped(printable(str(text)), length).replace("$", r"\$")


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def dot_areas(weight: Array) -> Array:
    """In proportion to the rows' weights, short of dots that vanish or hide the figure. The average row has 1."""
    return np.clip(weight / weight.mean(), 0.1, 25)


def score_name(model: Any, target: str) -> str:
    """What a regression's coefficients add up to."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        return literal(target, 24) if hasattr(model, "noise_sd_") else f"log {literal(target, 24)}"
    return f"log odds of {literal(classes[1], 20)}" if len(classes) == 2 else "log odds"


def effects(ax: Axes, found: Sequence[Effect], axis: str) -> Axes:
    rows = np.arange(len(found))
    colours = [MAIN if effect.lower > 0 or effect.upper < 0 else GUIDE for effect in found]
    ax.axvline(0, color=GUIDE, linewidth=0.8)
    ax.hlines(rows, [effect.lower for effect in found], [effect.upper for effect in found], colours, linewidth=2)
    ax.scatter([effect.estimate for effect in found], rows, c=colours or None, zorder=3)
    classes = ["" if effect.of_class is None else f" → {literal(effect.of_class, 20)}" for effect in found]
    terms = [literal(effect.term) + f" vs {literal(effect.against, 24)}" * bool(effect.against) for effect in found]
    terms = [
        term + f" ({literal(effect.condition)})" * bool(effect.condition)
        for term, effect in zip(terms, found, strict=True)
    ]
    ax.set_yticks(rows, [term + suffix for term, suffix in zip(terms, classes, strict=True)])
    ax.set(xlabel=axis, ylim=(len(found) - 0.4, -0.6))
    ax.locator_params("x", nbins=5)
    return ax


def bars(ax: Axes, lengths: Mapping[str, float], axis: str) -> Axes:
    ax.barh(range(len(lengths)), list(lengths.values()), color=MAIN, height=0.6)
    ax.set_yticks(range(len(lengths)), list(map(literal, lengths)))
    ax.set(xlabel=axis, ylim=(len(lengths) - 0.4, -0.6))
    return ax


def calibration(ax: Axes, found: ClassForecast) -> Axes:
    bins = calibration_bins(found)
    predicted = np.array(bins["predicted"])
    observed = np.array(bins["observed"])
    rows = np.array(bins.get("effective_rows", bins["rows"]))
    hits = observed * rows
    lower, upper = (betaincinv(hits + 0.5, rows - hits + 0.5, end) for end in (0.025, 0.975))  # Jeffreys
    top = min(1, 1.5 * max(predicted.max(), observed.max())) or 1
    ax.plot([0, top], [0, top], "--", color=GUIDE, linewidth=1, label="perfect calibration")
    ax.vlines(predicted, np.minimum(lower, observed), np.maximum(upper, observed), MAIN, alpha=0.5)
    ax.plot(predicted, observed, "o", color=MAIN, label="observed, with a 95% interval")
    limits = (-0.03 * top, 1.03 * top)
    ax.set(xlabel=f"stated probability of {literal(event_name(found.classes))}", ylabel="share that came true")
    ax.set(xlim=limits, ylim=limits)
    ax.legend(loc="upper left")
    return ax


def predictions(ax: Axes, found: QuantityForecast, target: str) -> Axes:
    shown = spread(len(found.truth), MOST_POINTS)
    shown = shown[np.argsort(found.mean[shown])]
    mean, truth, lower, upper = (part[shown] for part in (found.mean, found.truth, found.lower, found.upper))
    inside = (lower <= truth) & (truth <= upper)
    areas = dot_areas(found.weight[shown])
    ax.vlines(mean, lower, upper, "#CFE3F1", label=f"{100 * found.level:g}% interval")
    ax.plot(mean[[0, -1]], mean[[0, -1]], color=GUIDE, linewidth=1)
    ax.scatter(mean[inside], truth[inside], s=9 * areas[inside], c=MAIN, zorder=3, label="inside it")
    ax.scatter(mean[~inside], truth[~inside], s=16 * areas[~inside], c=ACCENT, marker="x", zorder=3, label="outside it")
    ax.set(xlabel=f"predicted {literal(target)}", ylabel=f"observed {literal(target)}")
    ax.legend(loc="upper left")
    return ax


def loss_by_threshold(ax: Axes, found: ClassForecast, table: LossTable) -> Axes:
    """Between the best action for the first class and the best for the second."""
    if len(found.classes) != 2:
        raise InputError(f"A threshold divides two classes, and this model has {len(found.classes)}.")
    below, above = table.matrix.argmin(axis=0)
    if below == above:
        raise InputError(f"{table.actions[below]!r} is best for both classes, so no threshold matters.")
    order = np.argsort(found.probabilities[:, 1])
    p, truth = found.probabilities[order, 1], found.truth[order]
    weight = found.weights.values[order] / found.weights.total
    extra = table.matrix[below] - table.matrix[above]
    means = weight @ table.matrix[above, truth] + np.concatenate([[0], np.cumsum(weight * extra[truth])])
    best = extra[0] / (extra[0] - extra[1])
    thresholds = np.union1d(np.linspace(0, 1, 401), [best])
    ax.plot(thresholds, means[np.searchsorted(p, thresholds, "right")], color=MAIN)
    ax.axvline(best, color=ACCENT, linestyle="--", label=f"least expected loss, at {best:.3g}")
    action, event = literal(table.actions[above], 20), literal(found.classes[1], 20)
    ax.set(xlabel=f"{action} when the probability of {event} is above", ylabel="mean realised loss")
    ax.legend()
    return ax


def band(ax: Axes, x: Any, middle: Array, lower: Array, upper: Array, label: str) -> Any:
    tint = colour(len(ax.lines))
    ax.fill_between(x, lower, upper, color=tint, alpha=0.2, linewidth=0)
    return ax.plot(x, middle, color=tint, label=label)[0]


def regions(ax: Axes, across: Array, up: Array, chosen: Array, p: Array, actions: Array) -> list[Any]:
    """A colour for each action on a grid, paler where no class is likely. Returns the legend's keys."""
    from matplotlib.colors import to_rgba_array
    from matplotlib.patches import Patch

    tints = to_rgba_array(PALETTE)[chosen % len(PALETTE)]
    tints[:, 3] = np.interp(p.max(axis=1), [1 / p.shape[1], 1], [0.06, 0.45])
    extent = (across.min(), across.max(), up.min(), up.max())
    ax.imshow(tints.reshape(*up.shape, 4), extent=extent, origin="lower", aspect="auto")
    present = np.unique(chosen)
    for action in present[1:]:
        ax.contour(across, up, (chosen == action).reshape(up.shape), [0.5], colors="0.2", linewidths=0.8)
    return [Patch(color=colour(action), alpha=0.4, label=literal(actions[action])) for action in present]


def hatching(ax: Axes, across: Array, up: Array, in_doubt: Array, level: float) -> list[Any]:
    from matplotlib.patches import Patch

    if not in_doubt.any():
        return []
    lines = ax.contourf(across, up, in_doubt.reshape(up.shape), [0.5, 1], colors="none", hatches=["//"])
    lines.set(edgecolor=(0, 0, 0, 0.25), linewidth=0)
    return [Patch(fill=False, hatch="//", color=GUIDE, label=f"in doubt at {100 * level:g}%")]


def class_points(
    ax: Axes, values: list[Array], codes: Array, weight: Array, classes: list[Any], coloured: bool
) -> list[Any]:
    """In the regions' colours where those stand for classes, and otherwise in black and white."""
    shown, keys = spread(len(codes), MOST_POINTS), []
    areas = 16 * dot_areas(weight)
    for code, name in enumerate(classes):
        rows, fill = shown[codes[shown] == code], colour(code) if coloured else "kw"[code % 2]
        style = {"marker": "o^sDvP*X"[code % 8], "s": areas[rows], "c": fill, "edgecolors": "k", "linewidths": 0.3}
        keys.append(ax.scatter(values[0][rows], values[1][rows], label=literal(name), **style))
    return keys


def finished(ax: Axes, keys: list[Any], across: str, up: str) -> Axes:
    ax.legend(keys, [key.get_label() for key in keys])  # by hand, or names that start with _ would be left out
    ax.set(xlabel=across, ylabel=up)
    return ax
