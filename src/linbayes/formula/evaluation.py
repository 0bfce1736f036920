"""Compute an expression from columns of numbers."""

from collections.abc import Callable

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.formula.tree import Call, Column, Expression


def _power(base: Array, exponent: Array) -> Array:
    """IEEE 754 makes NaN^0 and 1^NaN equal to 1, which would hide a missing cell."""
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.power(base, exponent))


_FUNCTIONS: dict[tuple[str, int], Callable[..., Array]] = {
    ("log", 1): np.log,
    ("log1p", 1): np.log1p,
    ("sqrt", 1): np.sqrt,
    ("-", 1): np.negative,
    ("+", 2): np.add,
    ("-", 2): np.subtract,
    ("*", 2): np.multiply,
    ("/", 2): np.divide,
    ("^", 2): _power,
}


def evaluate(expression: Expression, column: Callable[[str], Array]) -> Array:
    """The expression in float64, where `column` gives a column's values by its name.

    NaN passes through. Results that are not finite, such as log(0), raise no warning: the caller reports them.
    The result for a bare column may be that column's own array.
    """
    if isinstance(expression, Column):
        return np.asarray(column(expression.name), dtype=np.float64)
    if not isinstance(expression, Call):
        return np.asarray(expression, dtype=np.float64)
    function = _FUNCTIONS.get((expression.function, len(expression.arguments)))
    if function is None:
        raise InputError(f"Formulas have no function {expression.function!r} of {len(expression.arguments)} arguments.")
    arguments = [evaluate(argument, column) for argument in expression.arguments]
    with np.errstate(all="ignore"):
        return np.asarray(function(*arguments))


def columns_of(expression: Expression) -> list[str]:
    """The columns that an expression reads, each once, from left to right."""
    names = []
    unvisited = [expression]
    while unvisited:
        part = unvisited.pop()
        if isinstance(part, Column):
            names.append(part.name)
        elif isinstance(part, Call):
            unvisited.extend(reversed(part.arguments))
    return list(dict.fromkeys(names))
