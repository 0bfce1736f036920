"""A user's curve f(x, *params): its inputs, the names of its parameters, and its misfit to data."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Array, Data
from linbayes.optimize.arguments import finite, real, starting_point
from linbayes.optimize.jacobian import Jacobian, Parameters, norm
from linbayes.optimize.probing import EPSILON, OUTSIDE_DOMAIN
from linbayes.optimize.sum_of_squares import SumOfSquares

Curve = Callable[..., Any]


def sum_of_squares(f: Curve, jacobian: Curve | None, x: Data, y: Array, weights: Array, start: Array) -> SumOfSquares:
    """‖weights (f − y)‖², once f has proved usable at the start."""
    first = np.asarray(f(x, *start))  # whatever f raises at the start reaches the user
    if first.shape not in (y.shape, ()):
        raise InputError(f"f returns shape {first.shape}, and y has shape {y.shape}. Make them the same.")
    values = finite(first, "At the start, f", "Start where f is finite for every x, and remove missing x.")
    if not math.isfinite(norm(((values - y) * weights).ravel())):
        raise InputError("At the start, f is so far from y that its square overflows. Start nearer.")

    def rows(params: Array) -> Array:
        assert jacobian is not None
        given = real(jacobian(x, *params), "What jacobian returns")
        if given.shape not in ((*y.shape, len(params)), (y.size, len(params)), y.shape * len(params)):
            raise InputError(
                f"jacobian returns shape {given.shape}, not {(y.size, len(params))}: one column a parameter."
            )
        return given.reshape(y.size, -1).T * weights.ravel()

    return SumOfSquares(_weighted(f, x, weights), (y * weights).ravel(), jacobian and rows, _epsilon(first))


def curve_and_slopes(f: Curve, x: Data, params: Array) -> tuple[Array, Array]:
    """The curve, and its derivatives along one more axis. They are NaN where the curve is not finite."""
    first = np.asarray(f(x, *params))
    curve = real(first, "What f returns")
    inside = np.isfinite(curve)
    function = _weighted(lambda *arguments: np.asarray(f(*arguments))[inside], x, np.ones(inside.sum()))
    slopes = np.full((*curve.shape, len(params)), math.nan)
    with np.errstate(all="ignore"):
        slopes[inside] = Jacobian(function, params, _epsilon(first)).precise(params, curve[inside]).rows.T
    return curve, slopes


def _weighted(f: Curve, x: Data, weights: Array) -> Callable[[Parameters], Array]:
    def function(params: Parameters) -> Array:
        try:
            values = weights * np.asarray(f(x, *params))
        except OUTSIDE_DOMAIN:
            values = weights * math.nan
        # A complex value, such as the root of a negative number, is outside the domain too.
        return np.asarray(weights * math.nan if values.dtype.kind == "c" else values, float).ravel()

    return function


def _epsilon(values: Array) -> float:
    return max(float(np.finfo(values.dtype).eps), EPSILON) if values.dtype.kind == "f" else EPSILON


def inputs(x: Data) -> Data:
    """Numbers become a float64 array. Anything else, such as a frame or a mapping, goes to f as it is."""
    if isinstance(x, Mapping) or hasattr(x, "columns"):
        return x
    try:
        array = np.asarray(to_host(x))
    except ValueError:  # arrays of unequal lengths
        return x
    return real(x, "x") if array.dtype.kind in "iuf" else x


def named_start(f: Curve, start: Any) -> tuple[tuple[str, ...], Array]:
    """The parameters' names, from f's signature, and their first values."""
    named, required, rest = _signature(f)
    if isinstance(start, Mapping):
        names = list(start) if rest and not named else named[: max(len(start), required)]
        if set(start) != set(names):
            raise InputError(f"start names {listed(start)}, and f takes {listed(names)}.")
        return tuple(map(str, names)), starting_point([start[name] for name in names])
    values = starting_point(start)
    if len(values) < required or (len(values) > len(named) and not rest):
        raise InputError(
            f"start has {len(values)} values, and after x, f takes {listed(named) or 'none'}."
            " It is called as f(x, *params)."
        )
    return (*named[: len(values)], *(f"{rest}[{i}]" for i in range(len(values) - len(named)))), values


def _signature(f: Curve) -> tuple[list[str], int, str | None]:
    """The positional names after x, how many of them have no default, and the name of `*rest`."""
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # a compiled function need not have one
        return [], 0, "params"
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][1:]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
    return [p.name for p in positional], sum(p.default is p.empty for p in positional), rest
