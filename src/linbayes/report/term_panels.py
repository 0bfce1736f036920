"""The figure of a regression's terms. `lb.plot.terms` and the report page share it."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from linbayes.core.typing import Array
from linbayes.inference.term_curves import TermCurve, term_curves
from linbayes.inference.term_sets import term_sets
from linbayes.report import drawing
from linbayes.report.drawing import GUIDE, Axes, colour, literal
from linbayes.report.overview import short
from linbayes.report.rows import spread

MOST_NAMED_LEVELS = 20
MOST_WORDS = 14
PANEL_WIDTH = 3.7
PANEL_HEIGHT = 2.9
_MOST_CLASSES = len(drawing.PALETTE)


@dataclass(frozen=True)
class Panel:
    curve: TermCurve
    title: str
    labels: list[str]  # of its lines
    values: Array  # (mean, sd, lower and upper; lines; each axis)


@dataclass(frozen=True)
class TermFigure:
    panels: list[Panel]
    dates: set[str]  # the columns that count days
    score: str
    level: float
    is_whole: bool  # whether every term has its panels

    @classmethod
    def of(cls, model: Any, level: float, most: int, hidden: Collection[str] = ()) -> "TermFigure":
        fit = model.state_
        schema = model.schema_
        dates = {schema.name(at) for at, kind in schema.kinds.items() if kind == "date"}
        classes = [literal(each, 20) for each in model.classes_] if len(fit.family.basis) > 1 else [""]
        sets = term_sets(fit, most)
        by_term = [_panels(curve, classes[:_MOST_CLASSES], dates) for curve in term_curves(fit, sets, level, hidden)]
        # Every term gets its first panel before any gets a second.
        places = sorted((turn, term) for term, panels in enumerate(by_term) for turn in range(len(panels)))
        panels = [by_term[term][turn] for turn, term in sorted(places[:most], key=lambda place: place[::-1])]
        is_whole = len(places) <= most and len(term_sets(fit, most + 1)) <= most
        return cls(panels, dates, drawing.score_name(model, schema.target or "y"), level, is_whole)

    def shape(self, across: int) -> tuple[int, int]:
        """Its rows and columns of panels, with at most so many across."""
        rows = math.ceil(len(self.panels) / across)
        return rows, math.ceil(len(self.panels) / rows)

    def draw(self, figure: Any, across: int) -> Any:
        for place, panel in enumerate(self.panels, 1):
            ax = figure.add_subplot(*self.shape(across), place)
            ax.set_title(panel.title, fontsize="medium")
            ax.tick_params(labelsize="small")
            keys = self._marks(ax, panel)
            if any(panel.labels) and keys:
                ax.legend(keys, panel.labels, fontsize="x-small", ncols=1 + len(keys) // 6)
        figure.supylabel(f"change in {self.score}, with {100 * self.level:g}% intervals", fontsize="medium")
        return figure

    def _marks(self, ax: Axes, panel: Panel) -> list[Any]:
        curve = panel.curve
        name, *others = curve.axes
        if name != curve.label:
            ax.set_xlabel(literal(name, 32))
        if curve.kind in ("levels", "group", "words"):
            return _points(ax, panel)
        x, *y = (_in_units(values, column in self.dates) for column, values in curve.axes.items())
        if name in self.dates:
            _tick_dates(ax.xaxis)
        else:
            ax.locator_params("x", nbins=5)
        if others:
            ax.set_ylabel(literal(others[0], 32))
            _surface(ax, x, y[0], panel.values[:, 0])
            return []
        keys = [drawing.band(ax, x, mean, lower, upper, "") for mean, _, lower, upper in panel.values.swapaxes(0, 1)]
        ax.axhline(0, color=GUIDE, linewidth=0.8, zorder=0)
        return keys


def _panels(curve: TermCurve, classes: list[str], dates: set[str]) -> list[Panel]:
    """Classes are lines, unless the term has several of its own. A surface has a panel to itself."""
    title = literal(curve.label, 36) + " (in part)" * (not curve.is_whole)
    series = [
        ", ".join(f"{literal(name, 20)} = {_value(value, name in dates)}" for name, value in each.items())
        for each in curve.series
    ]
    values = curve.values[:, : len(classes)]
    [levels, *_] = curve.axes.values()
    if not series or (curve.kind != "group" and all(level is None for level in levels)):
        return []
    if curve.kind == "surface":
        return [
            Panel(curve, _lines(title, name, setting), [""], values[:, k, [at]])
            for k, name in enumerate(classes)
            for at, setting in enumerate(series)
        ]
    if curve.series == [{}] and curve.kind != "words":
        return [Panel(curve, title, classes, values[:, :, 0])]
    return [Panel(curve, _lines(title, name), series, values[:, k]) for k, name in enumerate(classes)]


def _points(ax: Axes, panel: Panel) -> list[Any]:
    """A point and an interval for each level: ranked if they are a group's or many, and unnamed if many."""
    [levels] = panel.curve.axes.values()
    kind = panel.curve.kind
    mean = panel.values[0, 0]
    at = np.flatnonzero([level is not None or kind == "group" for level in levels])
    if kind == "words":
        at = at[np.argsort(-abs(mean[at]), kind="stable")[:MOST_WORDS]]
        ax.set_xlabel("its strongest words")
    is_named = len(at) <= MOST_NAMED_LEVELS or len(panel.curve.series) > 1
    if kind != "levels" or not is_named:
        at = at[np.argsort(mean[at], kind="stable")]
    if is_named:
        names = ["" if levels[each] is None else literal(levels[each], 16) for each in at]
        is_crowded = len(names) * (max(map(len, names), default=0) + 1) > 36
        ax.set_xticks(range(len(at)), names, rotation=90 * is_crowded)
        ax.set_xlim(-0.6, len(at) - 0.4)
    else:
        ax.set(xticks=[], xlabel=f"{len(at):,} levels, lowest first")
        at = at[spread(len(at), 200)]
    ax.axhline(0, color=GUIDE, linewidth=0.8, zorder=0)
    keys = []
    for index, (mean, _, lower, upper) in enumerate(panel.values[..., at].swapaxes(0, 1)):
        x = np.arange(len(at)) + 0.6 * ((index + 0.5) / len(panel.labels) - 0.5)
        ax.vlines(x, lower, upper, colour(index), linewidth=1.5 if is_named else 0.8, alpha=1 if is_named else 0.4)
        keys.append(ax.scatter(x, mean, s=16 if is_named else 4, c=colour(index), zorder=3))
    return keys


def _surface(ax: Axes, x: Array, y: Array, values: Array) -> None:
    """Hatched where the interval includes zero."""
    mean, _, lower, upper = values.swapaxes(1, 2)
    top = np.nanmax(abs(mean)) or 1
    filled = ax.contourf(x, y, mean, 12, cmap="RdBu_r", vmin=-top, vmax=top)
    ax.figure.colorbar(filled, ax=ax).ax.tick_params(labelsize="small")
    drawing.hatching(ax, *np.meshgrid(x, y), (lower < 0) & (upper > 0), 0)


def _tick_dates(axis: Any) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=2, maxticks=6)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))


def _in_units(values: list[Any], is_date: bool) -> Array:
    numbers = np.array(values, float)
    return (86_400 * numbers).astype("datetime64[s]") if is_date else numbers


def _value(value: Any, is_date: bool) -> str:
    return str(np.datetime64(int(value), "D")) if is_date else literal(short(value), 20)


def _lines(title: str, *notes: str) -> str:
    return "\n".join(filter(None, [title, ", ".join(filter(None, notes))]))
