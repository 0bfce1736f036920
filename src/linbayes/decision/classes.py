"""Checking what users give class by class: probabilities, losses and shares."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Array, Data
from linbayes.data.frames import is_instance
from linbayes.data.schema import positions


def read_probabilities(probabilities: Data, classes: Data = None) -> tuple[Array, list[Any]]:
    """A (rows, classes) array and the classes. A 1-D input is the probability of the second of two."""
    if classes is None and hasattr(probabilities, "columns"):
        classes = probabilities.columns
    p = as_numbers(to_host(probabilities), "The probabilities")
    p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    if p.ndim != 2:
        raise InputError(f"The probabilities need a row a case and a column a class; got shape {p.shape}.")
    classes = list(range(p.shape[1])) if classes is None else np.asarray(classes, object).tolist()
    if len(classes) != p.shape[1]:
        raise InputError(f"There are {p.shape[1]} columns of probabilities for {len(classes)} classes.")
    add_up = abs(p @ np.ones(p.shape[1]) - 1) < 1e-2
    if not (add_up.all() and p.min(initial=0) >= 0):
        row = int(np.argmin(add_up & (p >= 0).all(axis=1)))
        raise InputError(f"Row {row} holds {p[row, :8].tolist()}. Probabilities are at least 0 and add to 1.")
    return p, classes


def by_class(given: Any, classes: list[Any], what: str) -> Array:
    """One finite number a class, from a mapping by class, a sequence in their order, or one for all."""
    if isinstance(given, Mapping) or is_instance(given, "pandas", "Series"):
        given = _in_class_order(dict(given), classes, what)
    values = as_numbers(given, what)
    if values.shape not in ((), (len(classes),)):
        raise InputError(f"{what} needs one number for each of {listed(classes)}; got {values.size}.")
    if not np.isfinite(values).all():
        raise InputError(f"{what} must be a finite number for every class; got {values.tolist()}.")
    return np.broadcast_to(values, len(classes))


def as_numbers(given: Any, what: str) -> Array:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must hold only numbers: {error}.") from None


def _in_class_order(given: dict[Any, Any], classes: list[Any], what: str) -> list[Any]:
    if list(given) == classes:
        return list(given.values())
    codes = positions(list(given), classes, loosely=True)[:-1].tolist()
    if unknown := [name for name, code in zip(given, codes, strict=True) if code < 0]:
        raise InputError(f"{what} names {listed(unknown)}, but the classes are {listed(classes)}.")
    by_code = dict(zip(codes, given.values(), strict=True))
    if absent := [name for code, name in enumerate(classes) if code not in by_code]:
        raise InputError(f"{what} leaves out {listed(absent)}. Give a number for every class.")
    if len(by_code) < len(given):
        raise InputError(f"{what} names a class twice: {listed(given)}.")
    return [by_code[code] for code in range(len(classes))]
