"""Checks on what users hand to an optimiser: numbers, and functions that return them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, InputTypeError, LimitError
from linbayes.core.typing import Array

MOST_PARAMETERS = 10_000  # each iteration may factor a square matrix of this size


def real(values: Any, name: str) -> Array:
    """`values` as float64."""
    try:
        if values is not None and (array := np.asarray(to_host(values))).dtype.kind in "biufO":
            return np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else array.astype(float)
    except (TypeError, ValueError):
        pass
    raise InputTypeError(f"{name} must be real numbers; got {values!r:.80}.")


def finite(values: Any, name: str, remedy: str = "Remove or replace it.") -> Array:
    """`values` as float64, or an error that says where one is missing or infinite."""
    array = real(values, name)
    if not (good := np.isfinite(array)).all():
        index = np.argwhere(~good)[0].tolist()
        where = f" at position {', '.join(map(str, index))}" if index else ""
        raise InputError(f"{name} is {array[tuple(index)]}{where}. {remedy}")
    return array


def starting_point(start: Any) -> Array:
    """A new vector."""
    point = np.atleast_1d(finite(start, "start", "Give a finite first guess."))
    if point.ndim != 1 or not point.size:
        raise InputError(f"start must be a list of numbers, one a parameter; got shape {point.shape}.")
    if point.size > MOST_PARAMETERS:
        raise LimitError(f"start has {point.size:,} parameters, and the limit is {MOST_PARAMETERS:,}.")
    return point


def check_start(function: Callable[[Array], Any], start: Array, name: str) -> None:
    """Whatever the function raises here reaches the user; later, it only marks the edge of the domain."""
    first = shaped(function(start.copy()), (), f"What {name} returns")
    if not np.isfinite(first):
        raise InputError(f"{name} is {first} at the start. Start where it is finite.")


def shaped(values: Any, shape: tuple[int, ...], name: str) -> Array:
    array = real(values, name)
    if array.size != math.prod(shape):
        wanted = f"have shape {shape}" if shape else "be one number"
        raise InputError(f"{name} must {wanted}; got shape {array.shape}.")
    return array.reshape(shape)


def check_functions(**functions: Any) -> None:
    """The first is required; the rest may be None."""
    for position, (name, function) in enumerate(functions.items()):
        if not callable(function) and (function is not None or position == 0):
            raise InputTypeError(f"{name} must be a function; got {function!r:.80}.")


def check_iterations(max_iterations: Any) -> int:
    if not isinstance(max_iterations, int | np.integer) or max_iterations < 0:
        raise InputError(f"max_iterations must be a whole number, zero or more; got {max_iterations!r}.")
    return int(max_iterations)
