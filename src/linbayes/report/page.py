"""`lb.write_report`: one self-contained page on a model, for a reader who is no statistician."""

import base64
import io
import math
import warnings
from collections.abc import Callable
from importlib.resources import files
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from linbayes import __version__
from linbayes.core.errors import require, warning_once
from linbayes.core.files import refuse_overwriting, replacing
from linbayes.core.summary_table import SummaryTable, printable
from linbayes.core.typing import Data, FilePath
from linbayes.data.frames import as_frame
from linbayes.data.pairing import is_streamed
from linbayes.data.reading import find_columns
from linbayes.data.scan import Scan
from linbayes.data.schema import positions
from linbayes.decision.losses import LossTable, QuantityLoss
from linbayes.decision.risk import Capacity
from linbayes.report import drawing
from linbayes.report.companions import Companions
from linbayes.report.effects import influences, strongest_effects
from linbayes.report.evaluation import SCORE_NAMES, Evaluation
from linbayes.report.forecasts import ClassForecast, QuantityForecast, forecast
from linbayes.report.formula_terms import column_kinds, encoder_of, entangled
from linbayes.report.overview import Overview, describe, giveaways, short
from linbayes.report.privacy import LEAST_ROWS, hidden_parameters, hidden_terms, public_facts
from linbayes.report.provenance import was_fitted_on
from linbayes.report.rows import (
    concatenated,
    row_count,
    some_rows,
    split_target,
    spread_by_weight,
    take,
    target_of,
)
from linbayes.report.term_panels import PANEL_HEIGHT, TermFigure
from linbayes.report.weights import rows_text

MOST_EFFECTS = 20
MOST_PANELS = 12
MOST_COLUMNS = 200
TYPICAL_ROWS = 300  # in which a generative model's columns are weighed up
_STYLE = {
    "svg.fonttype": "none",  # text stays text, so the browser's fonts show any script
    "svg.hashsalt": "linbayes",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def write_report(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    out: FilePath,
    loss: Any = None,
    capacity: Capacity = None,
    class_prior: Any = None,
    level: float = 0.95,
    training: bool | None = None,
    sample_weight: Data = None,
    relative_weight: Data = None,
    offset: Data = None,
) -> Evaluation:
    """Write an HTML page on a fitted linbayes estimator and how it does on these rows; return the scores.

    The other arguments are those of `evaluate`. The page warns when the rows are the training table;
    `training=True` says so of rows that are only part of it.
    """
    for module in "jinja2", "matplotlib":
        require(module, "report")
    refuse_overwriting(out, X.paths if isinstance(X, Scan) else ())
    y = target_of(model, y)
    target = y if isinstance(y, str) else model.schema_.target or "y"
    companions = Companions(sample_weight, relative_weight, offset).completed(model, X)
    with warning_once():
        found = forecast(model, X, y, companions, level=level, loss=loss, class_prior=class_prior)
        scores = Evaluation.of(found, companions, loss, capacity)
        scores["training_rows"] = was_fitted_on(model, X, y, companions, found) if training is None else training
        overview = Overview.of(X, model.schema_) if is_streamed(X) or as_frame(X) else None
        sample = None if overview is None else overview.sample.filter(overview.weights(companions) > 0)
        content = _of_classes(found, loss) if "classes" in scores else _of_quantity(found, target, loss)
        if hasattr(model, "coef_interval"):
            content |= _effects(model, sample, target, level)
        else:
            content |= _influences(model, _typical_rows(X, y, overview, companions), sample)
        content |= _columns(model, overview, sample, target, companions)
    content |= {"companions": companions.given.keys(), "names": companions.names, "labelled_rows": found.labelled_rows}
    content |= {"target": target, "scores": scores, "level": level, "capacity": capacity}
    page = _rendered(model, content | {"class_prior": None if class_prior is None else str(class_prior)})
    with replacing(out) as draft:
        draft.write_text(page, "utf-8")
    return scores


def _rendered(model: Any, content: dict[str, Any]) -> str:
    from jinja2 import Environment

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_as_text)
    environment.filters |= {"short": short, "share": _share, "thousands": rows_text, "odds": _odds}
    environment.globals |= {"score_names": SCORE_NAMES, "version": __version__}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(content, kind=type(model).__name__, summary=model.summary())


def _parameters(model: Any, sample: pl.DataFrame | None) -> SummaryTable:
    """A generative model's, but for those of rare levels and words."""
    table = model.summary().columns
    rare = hidden_parameters(model, sample)
    shown = [line not in rare for line in zip(table["column"], table["parameter"], strict=True)]
    return SummaryTable("", {}, {name: list(compress(cells, shown)) for name, cells in table.items()})


def _of_classes(found: ClassForecast, loss: Any) -> dict[str, Any]:
    content: dict[str, Any] = {"calibration": _figure(drawing.calibration, found)}
    if loss is not None:
        table = LossTable.of(loss, list(found.classes))
        content["losses"] = dict(zip(table.actions.tolist(), table.matrix.tolist(), strict=True))
        if table.matrix.shape == (2, 2) and len(set(table.matrix.argmin(axis=0))) == 2:
            content["thresholds"] = _figure(drawing.loss_by_threshold, found, table, height=3.4)
    return content


def _of_quantity(found: QuantityForecast, target: str, loss: Any) -> dict[str, Any]:
    cost = None if loss is None else QuantityLoss.of(loss)
    return {"calibration": _figure(drawing.predictions, found, target), "cost": cost, "is_count": found.is_count}


def _typical_rows(X: Data, y: Data, overview: Overview | None, companions: Companions) -> Data:
    """A few rows in memory, each as often as its weight calls for."""
    if companions.weighting.values is None:
        return some_rows(overview.sample if overview else split_target(X, y)[0], TYPICAL_ROWS)
    if overview is not None:
        return take(overview.sample, spread_by_weight(overview.weights(companions), TYPICAL_ROWS))

    def of_batch(rows: Data, _: Data, values: Companions) -> tuple[Data, float]:
        weight = values.weights(np.zeros(row_count(rows), bool))
        return take(rows, spread_by_weight(weight, TYPICAL_ROWS)), weight.sum()

    parts, weights = zip(*companions.over_batches(of_batch, X, None, y), strict=True)
    return take(concatenated(parts), spread_by_weight(np.repeat(weights, TYPICAL_ROWS), TYPICAL_ROWS))


def _influences(model: Any, rows: Data, sample: pl.DataFrame | None) -> dict[str, Any]:
    sizes = influences(model, rows, MOST_EFFECTS)
    chart = _figure(drawing.bars, sizes, "typical pull on the log odds", height=_height(sizes))
    parameters = _parameters(model, sample)._repr_html_()  # which escapes its cells
    return {"influences": sizes, "chart": chart, "parameters": parameters, "facts": model.summary().facts}


def _effects(model: Any, sample: pl.DataFrame | None, target: str, level: float) -> dict[str, Any]:
    groups = set(model.groups_)  # whose levels are deviations, and have no odds ratios
    of_groups = {name for name, column in zip(model.coef_names_, model.coef_columns_, strict=True) if column in groups}
    hidden = hidden_terms(model, sample)
    in_panels = entangled(model)
    found = strongest_effects(model, level, MOST_EFFECTS, hidden=hidden | of_groups | in_panels)
    chart = _figure(drawing.effects, found, f"change in {drawing.score_name(model, target)}", height=_height(found))
    count = len(np.atleast_2d(model.coef_)) * (len(model.coef_names_) - len(in_panels))
    content = {"effects": found, "chart": chart, "effect_count": count, "facts": public_facts(model, hidden)}
    return content | _terms(model, level, hidden)


def _terms(model: Any, level: float, hidden: set[str]) -> dict[str, Any]:
    if encoder_of(model) is None:
        return {}
    terms = TermFigure.of(model, level, MOST_PANELS, hidden)
    if not terms.panels:
        return {"has_formula": True}
    image = _image(lambda figure: terms.draw(figure, 2), 0.8 + PANEL_HEIGHT * terms.shape(2)[0])
    kinds: set[str] = {panel.curve.kind for panel in terms.panels}
    kinds |= {"interaction" for panel in terms.panels if any(panel.curve.series)}
    return {"has_formula": True, "terms": terms, "terms_chart": image, "panel_kinds": kinds}


def _columns(
    model: Any, overview: Overview | None, sample: pl.DataFrame | None, target: str, companions: Companions
) -> dict[str, Any]:
    schema = model.schema_
    names = [schema.name(at) for at in range(min(schema.width, MOST_COLUMNS))]
    kinds = column_kinds(model)
    used = [
        {"name": name, "kind": kinds.get(name, schema.kind(at)), "levels": len(schema.levels.get(at, ()))}
        for at, name in enumerate(names)
    ]
    content: dict[str, Any] = {"columns": used, "column_count": schema.width}
    content["used_count"] = schema.width - list(kinds.values()).count("unused")
    if overview is None or sample is None or schema.names is None:
        return content
    *features, at_target = positions([*schema.names, target], sample.columns, loosely=True)[:-1].tolist()
    for column, at in zip(used, features, strict=False):
        is_code = column["kind"] in ("category", "group", "unused") and sample[:, at].dtype.is_numeric()
        values = sample[:, at].cast(pl.String) if is_code else sample[:, at]  # or its range would name two levels
        column |= {"values_seen": describe(values, LEAST_ROWS), "missing": overview.missing[sample.columns[at]]}
    at_companions = find_columns(list(companions.names.values()), sample.columns)
    others = [sample.columns[at] for at in sorted(set(range(sample.width)) - {*features, at_target, *at_companions})][
        :MOST_COLUMNS
    ]
    roles = overview.roles([name for at, name in enumerate(sample.columns) if at != at_target])
    unused = {name: roles.get(name, "") for name in others}
    features = [at for at, name in zip(features, schema.names, strict=True) if kinds.get(name) != "unused"]
    leaks = [] if at_target < 0 else giveaways(sample[:, features], sample[:, at_target], schema.classes is not None)
    return content | {"unused": unused, "giveaways": leaks, "rows_given": overview.rows}


def _figure(draw: Callable[..., Any], *arguments: Any, height: float = 4.2) -> str:
    return _image(lambda figure: draw(figure.subplots(), *arguments), height)


def _image(draw: Callable[[Any], Any], height: float) -> str:
    """An SVG image as a data address. A browser runs nothing inside an image."""
    import matplotlib.style
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(7.4, height), layout="constrained")
        draw(figure)
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _height(lines: Any) -> float:
    return 0.9 + 0.26 * len(lines)


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _share(value: float) -> str:
    return f"{100 * value:.1f}".removesuffix(".0") + "%"


def _odds(log_odds: float) -> str:
    factor = math.exp(min(max(log_odds, -700), 700))
    return f"{factor:,.0f}" if 100 <= factor < 1e9 else f"{factor:.3g}"
