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

from linbayes import __version__
from linbayes.core.errors import require, warning_once
from linbayes.core.files import refuse_overwriting, replacing
from linbayes.core.summary_table import SummaryTable, printable
from linbayes.core.typing import Data, FilePath
from linbayes.data.frames import as_frame
from linbayes.data.pairing import is_streamed
from linbayes.data.scan import Scan
from linbayes.data.schema import positions
from linbayes.decision.losses import LossTable, QuantityLoss
from linbayes.decision.risk import Capacity
from linbayes.report import drawing
from linbayes.report.effects import influences, strongest_effects
from linbayes.report.evaluation import SCORE_NAMES, Evaluation
from linbayes.report.forecasts import ClassForecast, QuantityForecast, forecast
from linbayes.report.overview import Overview, describe, giveaways, short
from linbayes.report.provenance import was_fitted_on
from linbayes.report.rows import some_rows, split_target, target_of

MOST_EFFECTS = 20
MOST_COLUMNS = 200
LEAST_ROWS = 10  # of a level that the page names: a rarer one could point to a person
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
    with warning_once():
        found = forecast(model, X, y, level=level, loss=loss, class_prior=class_prior)
        scores = Evaluation.of(found, loss, capacity)
        scores["training_rows"] = was_fitted_on(model, X, y, scores["rows"]) if training is None else training
        overview = Overview.of(X, model.schema_) if is_streamed(X) or as_frame(X) else None
        content = _of_classes(found, loss) if "classes" in scores else _of_quantity(found, target, loss)
        content |= _effects(model, overview.sample if overview else split_target(X, y)[0], target, level)
        content |= _columns(model, overview, target)
    content |= {"target": target, "scores": scores, "level": level, "capacity": capacity}
    page = _rendered(model, content | {"class_prior": None if class_prior is None else str(class_prior)})
    with replacing(out) as draft:
        draft.write_text(page, "utf-8")
    return scores


def _rendered(model: Any, content: dict[str, Any]) -> str:
    from jinja2 import Environment

    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_as_text)
    environment.filters |= {"short": short, "share": _share, "thousands": "{:,}".format, "odds": _odds}
    environment.globals |= {"score_names": SCORE_NAMES, "version": __version__}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    summary = model.summary()
    parameters = "" if "effects" in content else _parameters(model)._repr_html_()  # which escapes its cells
    return template.render(content, kind=type(model).__name__, summary=summary, parameters=parameters)


def _parameters(model: Any) -> SummaryTable:
    """A generative model's, but for those of rare levels and words."""
    table = model.summary().columns
    rare = model.rare_terms(LEAST_ROWS)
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
    return {"calibration": _figure(drawing.predictions, found, target), "cost": cost}


def _effects(model: Any, rows: Data, target: str, level: float) -> dict[str, Any]:
    if not hasattr(model, "coef_interval"):
        sizes = influences(model, some_rows(rows, 300), MOST_EFFECTS)
        chart = _figure(drawing.bars, sizes, "typical pull on the log odds", height=_height(sizes))
        return {"influences": sizes, "chart": chart}
    found = strongest_effects(model, level, MOST_EFFECTS, hidden=model.rare_terms(LEAST_ROWS))
    chart = _figure(drawing.effects, found, f"change in {drawing.score_name(model, target)}", height=_height(found))
    return {"effects": found, "chart": chart, "effect_count": np.size(model.coef_), "is_flat": model.prior is None}


def _columns(model: Any, overview: Overview | None, target: str) -> dict[str, Any]:
    schema = model.schema_
    names = [schema.name(at) for at in range(min(schema.width, MOST_COLUMNS))]
    used = [
        {"name": name, "kind": schema.kind(at), "levels": len(schema.levels.get(at, ()))}
        for at, name in enumerate(names)
    ]
    content = {"columns": used, "column_count": schema.width}
    if overview is None or schema.names is None:
        return content
    sample = overview.sample
    *features, at_target = positions([*schema.names, target], sample.columns, loosely=True)[:-1].tolist()
    for column, at in zip(used, features, strict=False):
        column |= {"values_seen": describe(sample[:, at], LEAST_ROWS), "missing": overview.missing[sample.columns[at]]}
    others = [sample.columns[at] for at in sorted(set(range(sample.width)) - {*features, at_target})][:MOST_COLUMNS]
    roles = overview.roles([name for at, name in enumerate(sample.columns) if at != at_target])
    unused = {name: roles.get(name, "") for name in others}
    leaks = [] if at_target < 0 else giveaways(sample[:, features], sample[:, at_target], schema.classes is not None)
    return content | {"unused": unused, "giveaways": leaks, "rows_given": overview.rows}


def _figure(draw: Callable[..., Any], *arguments: Any, height: float = 4.2) -> str:
    """An SVG image as a data address. A browser runs nothing inside an image."""
    import matplotlib.style
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(7.4, height), layout="constrained")
        draw(figure.subplots(), *arguments)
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
