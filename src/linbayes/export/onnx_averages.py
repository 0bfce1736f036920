"""Class probabilities averaged over Gaussian linear predictors, in ONNX. Each mirrors its namesake in `families`."""

import numpy as np
from scipy.special import erfcx

from linbayes.core.typing import Array
from linbayes.export.onnx_graph import Value, onnx
from linbayes.families import independent_logits, sigmoid, softmax_average
from linbayes.linalg.cubature import sobol


def of_sigmoid(mean: Value, variance: Value) -> Value:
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


def of_softmax(mean: Value, cov: Value, basis: Array) -> Value:
    """Each row is given to the rule for its variance."""
    root, logits, half = cholesky(cov, basis.shape[1]), mean @ basis.T, cov @ basis.T
    variance = (half * basis.T).sum(1)
    pull = (half * (logits.op("Softmax", axis=1) @ basis).new_axis(2)).sum(1)
    proba = (logits + variance * 0.5 - pull).op("Softmax", axis=1)
    widest, floor = variance.op("ReduceMax", [1], keepdims=0), softmax_average.SERIES_LIMIT
    for limit, points in softmax_average.rules(basis.shape[1]):
        rows = widest.op("Greater", floor).op("And", widest.op("LessOrEqual", float(limit))).nonzero()
        average = over_nodes(mean.take(rows, 0), root.take(rows, 0), basis, sobol(basis.shape[1], points)[0])
        proba, floor = proba.op("ScatterND", rows.new_axis(1), average), float(limit)
    return proba


def of_independent_logits(logits: Value, variance: Value) -> Value:
    edges, table = independent_logits.EDGES, logits.graph.op("Identity", independent_logits.log_hazards().ravel())
    total, width = variance + independent_logits.GUMBEL_SD**2, len(independent_logits.PLACES)
    sd = total.op("Sqrt")
    lowest, highest = ((logits + sd * edge).op("ReduceMax", [1]) for edge in edges[[0, -1]])
    bounds = lowest + (highest - lowest) * np.linspace(0, 1, len(edges))
    places = (bounds.new_axis(1) - logits.new_axis(2)) / sd.new_axis(2)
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


def over_nodes(mean: Value, root: Value, basis: Array, nodes: Array) -> Value:
    # Older runtimes cannot broadcast a left factor over no rows, so each row gets its own copy of the basis.
    bases = mean.graph.op("Expand", basis, mean.op("Shape", end=1).op("Concat", [1, 1], axis=0))
    logits = bases @ (root @ nodes + mean.new_axis(2))
    return logits.op("Softmax", axis=1).sum(2) / float(nodes.shape[1])


def cholesky(cov: Value, size: int) -> Value:
    """With the floor of `cubature.cholesky`."""
    trace = (cov * np.eye(size)).sum(2).sum(1)
    rest, columns = cov + (trace * 1e-10 + 1e-12).new_axis(1).new_axis(2) * np.eye(size), []
    for j in range(size):
        column = rest.take([j], 2) * np.tri(size)[:, [j]]
        columns.append(column / column.take([j], 1).op("Sqrt"))
        rest -= columns[-1] * columns[-1].op("Transpose", perm=[0, 2, 1])
    return cov.graph.op("Concat", *columns, axis=2)
