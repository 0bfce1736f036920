"""`lb.to_onnx`: a regression's columns, scores and uncertainty as a float64 graph.

No Transpose may feed a MatMul. Before 1.32, onnxruntime fuses the two into an operator that it lacks in float64.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erfcx

from linbayes.core.errors import InputError, LimitError
from linbayes.core.products import pair_index
from linbayes.core.typing import Array
from linbayes.data.design import Design
from linbayes.inference import draws, independent_logits, sigmoid, softmax_average
from linbayes.inference.cubature import sobol
from linbayes.inference.predictor import Predictor
from linbayes.inference.probabilities import logits_of
from linbayes.models.linear import BayesianLinearRegression
from linbayes.models.logistic import BayesianLogisticRegression
from linbayes.report.onnx_graph import Graph, Value, onnx
from linbayes.report.onnx_levels import level_codes

_MOST_BYTES = 1 << 30  # a protocol buffer holds 2 GiB


def to_onnx(model: Any) -> Any:
    """An `onnx.ModelProto` that predicts as the model does.

    A model of numbers fitted on an array takes `X`, float64 (rows, columns). Any other takes one (rows, 1) input
    a column: float64 with NaN for missing (dates as days since 1970), or text with "" for missing.
    A classifier gives `probabilities`, `score` and `score_sd`; a linear regression, `mean` and `sd`.
    """
    if not isinstance(model, BayesianLogisticRegression | BayesianLinearRegression):
        raise InputError(f"Only logistic and linear regression export to ONNX; got {type(model).__name__}.")
    fit, graph = model._fitted, Graph()
    if fit.predictor.cov.nbytes > _MOST_BYTES:
        raise LimitError(f"The covariance takes {fit.predictor.cov.nbytes:,} bytes; ONNX holds {_MOST_BYTES:,}.")
    features = _features(graph, fit.design)
    mean, cov = _scores(features, fit.predictor)
    if isinstance(model, BayesianLinearRegression):
        sd = (cov.sum(2).sum(1).op("Max", 0.0) + fit.posterior.noise.variance).op("Sqrt")
        return graph.model({"mean": (mean.sum(1), ["rows"]), "sd": (sd, ["rows"])}, {})
    basis, scores = fit.basis, mean @ fit.basis.T
    variance = ((cov @ basis.T) * basis.T).sum(1).op("Max", 0.0)
    if fit.design.baseline:
        proba = (mean @ logits_of(basis).T).op("Softmax", axis=1)
    elif len(basis) == 1:
        proba = _sigmoid_average(mean, variance)
    elif fit.predictor.is_isotropic:
        proba = _independent_average(scores, variance.take([0], 1) / float(basis[0] @ basis[0]))
    else:
        proba = _softmax_average(mean, cov, basis)
    if fit.predictor.draws is not None:
        proba = _with_draws(proba, features, mean, cov, fit.predictor, logits_of(basis))
    outputs = {
        "probabilities": (proba, ["rows", len(model.classes_)]),
        "score": (scores, ["rows", len(basis)]),
        "score_sd": (variance.op("Sqrt"), ["rows", len(basis)]),
    }
    return graph.model(outputs, {"classes": json.dumps(model.classes_.tolist(), default=str)})


@dataclass
class _Features:
    dense: Value  # (rows, features up to the constant)
    width: int
    levels: list[Value]  # for each category, the feature of each row: (rows,)

    def times(self, matrix: Array, squared: bool = False) -> Value:
        product = (self.dense * self.dense if squared else self.dense) @ matrix[: self.width]
        whole = self.dense.graph.op("Identity", matrix) if self.levels else None
        return sum((whole.take(level, 0) for level in self.levels if whole), product)


def _features(graph: Graph, design: Design) -> _Features:
    schema, types, levels = design.schema, onnx.TensorProto, []
    if schema.names is None and not schema.kinds:
        numbers = first = graph.input("X", types.DOUBLE, ["rows", schema.width])
    else:
        used = sorted([*schema.number_at.tolist(), *schema.category_at])
        kinds = {at: types.STRING if at in schema.levels else types.DOUBLE for at in used}
        columns = {at: graph.input(schema.name(at) or f"x{at}", kind, ["rows", 1]) for at, kind in kinds.items()}
        first = columns[used[0]]
        if len(schema.number_at):
            numbers = graph.op("Concat", *(columns[at] for at in schema.number_at), axis=1)
        for at, slots in zip(schema.category_at, design.slots(extended=True), strict=True):
            codes = level_codes(columns[at].op("Squeeze", [1]), schema.levels[at])
            # The slots end with those of an unseen and a missing level, where the two negative codes point.
            levels.append(graph.op("Gather", (slots + design.constant + 1).astype(np.int64), codes))
    parts = [graph.op("Expand", 1.0, graph.op("Concat", first.op("Shape", end=1), [1], axis=0))]
    if len(schema.number_at):
        gaps = graph.op("Not", numbers.op("Equal", numbers))
        indicators = [gaps.take(design.indicated, 1).op("Cast", to=types.DOUBLE)] if len(design.indicated) else []
        parts = [gaps.op("Where", design.fill, numbers) - design.centre, *indicators, *parts]
    return _Features(graph.op("Concat", *parts, axis=1), design.constant + 1, levels)


def _scores(features: _Features, predictor: Predictor) -> tuple[Value, Value]:
    """Means (rows, scores) and covariances (rows, scores, scores)."""
    mean, cov = features.times(predictor.coef.T), predictor.cov
    if cov.ndim == 2:
        return mean, features.times(cov.T, squared=True).new_axis(2) * np.eye(predictor.scores)
    pairs, size, _ = cov.shape
    halves = features.times(cov.transpose(1, 2, 0).reshape(size, -1)).op("Reshape", [-1, size, pairs])
    forms = (halves.take(np.arange(features.width), 1) * features.dense.new_axis(2)).sum(1)
    for level in features.levels:
        forms += halves.op("GatherND", level.new_axis(1), batch_dims=1)
    return mean, forms.take(pair_index(predictor.scores), 1)


def _sigmoid_average(mean: Value, variance: Value) -> Value:
    """As `inference.sigmoid` does it."""
    graph, near = mean.graph, -mean.op("Abs")
    shifted = near + variance * 0.5
    centre = shifted.op("Less", 0.0).op("Where", -near - variance, near)
    z = centre / (variance + np.array(sigmoid.PROBIT_VARIANCES)).op("Sqrt")
    lesser = (_normal_cdf(z) @ np.array(sigmoid.PROBIT_WEIGHTS)[:, None]) * shifted.op("Min", 0.0).op("Exp")
    pair = [lesser, -lesser + 1.0]
    return mean.op("Less", 0.0).op("Where", graph.op("Concat", *pair[::-1], axis=1), graph.op("Concat", *pair, axis=1))


def _normal_cdf(z: Value) -> Value:
    """Runtimes lack Erf in float64. e^(x²) erfc(x) is smooth in t = 1 / (1 + x/3), so a polynomial has 10 digits."""
    grid = (np.polynomial.chebyshev.chebpts1(64) + 1) / 2
    powers = np.polynomial.polynomial.polyfit(grid, erfcx(3 / grid - 3) / grid, 14)
    x = z.op("Abs") / np.sqrt(2)
    t = (x / 3.0 + 1.0).op("Reciprocal")
    series = t * powers[-1]
    for power in powers[-2::-1]:
        series = (series + power) * t
    tail = series * (-(x * x)).op("Exp") * 0.5
    return z.op("Less", 0.0).op("Where", tail, -tail + 1.0)


def _softmax_average(mean: Value, cov: Value, basis: Array) -> Value:
    """As `inference.softmax_average` does it: each row is given to the rule for its variance."""
    root, logits, half = _cholesky(cov, basis.shape[1]), mean @ basis.T, cov @ basis.T
    variance = (half * basis.T).sum(1)
    pull = (half * (logits.op("Softmax", axis=1) @ basis).new_axis(2)).sum(1)
    proba = (logits + variance * 0.5 - pull).op("Softmax", axis=1)
    widest, floor = variance.op("ReduceMax", [1], keepdims=0), softmax_average.SERIES_LIMIT
    for limit, points in softmax_average.rules(basis.shape[1]):
        rows = widest.op("Greater", floor).op("And", widest.op("LessOrEqual", float(limit))).nonzero()
        average = _average_over(mean.take(rows, 0), root.take(rows, 0), basis, sobol(basis.shape[1], points)[0])
        proba, floor = proba.op("ScatterND", rows.new_axis(1), average), float(limit)
    return proba


def _independent_average(logits: Value, variance: Value) -> Value:
    """As `inference.independent_logits` does it."""
    edges, table = independent_logits.EDGES, logits.graph.op("Identity", independent_logits.log_hazards().ravel())
    total, width = variance + independent_logits.GUMBEL_SD**2, len(independent_logits.PLACES)
    places = ((logits.op("ReduceMax", [1]) - logits) / total.op("Sqrt")).new_axis(2) + edges
    row, up = _cell((variance / total).new_axis(2), independent_logits.SHARES)
    column, along = _cell(places, independent_logits.PLACES)
    corners = [table.take(row * width + column + offset, 0) for offset in (0, 1, width, width + 1)]
    low, high = (start + (end - start) * along for start, end in (corners[:2], corners[2:]))
    hazards, fall = (low + (high - low) * up).op("Exp"), np.eye(len(edges)) - np.eye(len(edges), k=-1)
    totals = hazards.sum(1)
    rates = ((-totals).op("Exp") @ -fall + np.eye(len(edges))[-1]) / (totals @ fall).op("Max", 1e-300)
    chances = (hazards @ fall * rates.new_axis(1)).sum(2)
    return chances / chances.sum(1).new_axis(1)


def _cell(values: Value, grid: Array) -> tuple[Value, Value]:
    position = (values - grid[0]) / (grid[1] - grid[0])
    cell = position.op("Min", len(grid) - 2.0).op("Floor")
    return cell.op("Cast", to=onnx.TensorProto.INT64), position - cell


def _with_draws(
    proba: Value, features: _Features, mean: Value, cov: Value, predictor: Predictor, basis: Array
) -> Value:
    """As `inference.probabilities` does it."""
    assert predictor.draws is not None
    scores, count, _ = predictor.draws.directions.shape
    wide = (cov * np.eye(scores)).sum(2).sum(1).op("Greater", draws.LEAST_VARIANCE)
    rows = wide.op("And", proba.op("ReduceMax", [1], keepdims=0).op("Less", 1 - draws.LEAST_DOUBT)).nonzero()
    flat = features.times(predictor.directions.T).take(rows, 0)
    layout = np.arange(scores * count).reshape(scores, count)
    along = flat.take(layout, 1)
    rest = cov.take(rows, 0) * draws.SLACK - along @ flat.take(layout.T, 1)
    root = along.op("Concat", _cholesky(rest, scores), axis=2)
    drawn = _average_over(mean.take(rows, 0), root, basis, predictor.draws.nodes)
    return proba.op("ScatterND", rows.new_axis(1), drawn + (proba.take(rows, 0) - drawn) * draws.GAUSSIAN_SHARE)


def _average_over(mean: Value, root: Value, basis: Array, nodes: Array) -> Value:
    # Older runtimes cannot broadcast a left factor over no rows, so each row gets its own copy of the basis.
    bases = mean.graph.op("Expand", basis, mean.op("Shape", end=1).op("Concat", [1, 1], axis=0))
    logits = bases @ (root @ nodes + mean.new_axis(2))
    return logits.op("Softmax", axis=1).sum(2) / float(nodes.shape[1])


def _cholesky(cov: Value, size: int) -> Value:
    """With the floor of `cubature.cholesky`."""
    trace = (cov * np.eye(size)).sum(2).sum(1)
    rest, columns = cov + (trace * 1e-10 + 1e-12).new_axis(1).new_axis(2) * np.eye(size), []
    for j in range(size):
        column = rest.take([j], 2) * np.tri(size)[:, [j]]
        columns.append(column / column.take([j], 1).op("Sqrt"))
        rest -= columns[-1] * columns[-1].op("Transpose", perm=[0, 2, 1])
    return cov.graph.op("Concat", *columns, axis=2)
