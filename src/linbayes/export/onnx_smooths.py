"""The features of a formula's smooths in ONNX. Each basis mirrors its namesake in `terms`."""

from __future__ import annotations

import numpy as np

from linbayes.export.onnx_columns import side_by_side
from linbayes.export.onnx_factors import Factors, count_up_to
from linbayes.export.onnx_graph import Value
from linbayes.formula.tree import Factor, Smooth
from linbayes.terms.bases import spline_key
from linbayes.terms.encoder import Curve
from linbayes.terms.splines import Spline, harmonics


def curves(factors: Factors) -> list[Value]:
    """(rows, size) for each of the encoder's curves."""
    bases: dict[tuple[Smooth, int | None], Value] = {}  # the levels of a `by` share one
    found = []
    for curve in factors.encoder.curves:
        key = (curve.smooth, curve.factor)
        if key not in bases:
            bases[key] = _basis(factors, curve)
        found.append(_times_by(factors, curve, bases[key]))
    return found


def _basis(factors: Factors, curve: Curve) -> Value:
    smooth = curve.smooth
    if curve.factor is None:
        return _tensor(factors, smooth)
    factor = smooth.factors[curve.factor]
    x = factors.number(factor.expression)
    if smooth.period:
        return _harmonics(x, smooth.period, curve.size)
    spline = factors.encoder.bases.splines[spline_key(smooth, factor.label)]
    assert spline is not None
    return _spline(x, spline)


def _times_by(factors: Factors, curve: Curve, basis: Value) -> Value:
    by = curve.smooth.by
    if by is None:
        return basis
    if curve.level is not None:
        return factors.codes(by).new_axis(1).op("Equal", curve.level).op("Where", basis, 0.0)
    mean, sd = factors.encoder.bases.moments.get(by.label, np.array([0.0, 1.0]))[:2]
    return basis * (factors.number(by.expression).filled(mean) / (sd or 1.0))


def _spline(x: Value, spline: Spline) -> Value:
    knots = spline.place(spline.knots)
    place = ((x - spline.knots[0]) / (spline.knots[-1] - spline.knots[0])).filled(0.0)
    inside = place.op("Clip", 0.0, 1.0)
    interval = count_up_to(inside.op("Squeeze", [1]), knots[1:-1])
    gap = inside - x.graph.op("Gather", knots[:, None], interval)
    pieces = x.graph.op("Gather", spline.pieces, interval)
    constant, linear, square, cube = (pieces.take(power, 1) for power in range(4))
    values = constant + gap * (linear + gap * (square + gap * cube))
    slopes = linear + gap * (square * 2.0 + gap * cube * 3.0)
    beyond = place - inside
    bends = values + slopes * ((beyond / spline.fading).op("Tanh") * spline.fading)
    outside = (beyond * np.array([-1.0, 1.0])).op("Max", 0.0)  # below the range, and above it
    tails = outside * outside / (outside + spline.fading)
    return x.is_nan().op("Where", 0.0, side_by_side([bends, tails]))


def _harmonics(x: Value, period: float, size: int) -> Value:
    """Older runtimes lack Cos in float64, so a cosine is a sine a quarter of a turn ahead."""
    count = size // 2
    [at_zero] = harmonics(np.zeros(1), period, size)
    sd = np.tile(at_zero[count:], 2)
    order = np.tile(np.arange(1.0, count + 1), 2)
    turns = x / float(period)
    angles = (turns - turns.op("Floor")) * (2 * np.pi * order) + np.repeat([0, np.pi / 2], count)
    return (angles.op("Sin") * sd).filled(0.0)


def _tensor(factors: Factors, smooth: Smooth) -> Value:
    """The products of two margins' features, but for that of their lines, which is a term of its own."""
    first, second = (_margin(factors, smooth, factor) for factor in smooth.factors)
    sizes = [factors.encoder.margin_size(smooth, factor.label) for factor in smooth.factors]
    of_first, of_second = np.indices(sizes, np.int64).reshape(2, -1)[:, 1:]
    return first.take(of_first, 1) * second.take(of_second, 1)


def _margin(factors: Factors, smooth: Smooth, factor: Factor) -> Value:
    """A column's line and then its spline, all held beyond its range."""
    bases = factors.encoder.bases
    mean, sd, low, high = bases.moments[factor.label]
    x = factors.number(factor.expression)
    held = x.is_nan().op("Where", x, x.op("Clip", low, high))
    line = (held - mean).filled(0.0) / (3 * (sd or 1.0))
    spline = bases.splines[spline_key(smooth, factor.label)]
    return line if spline is None else side_by_side([line, _spline(held, spline)])
