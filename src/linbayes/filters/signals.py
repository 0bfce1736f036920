"""Turning what users pass into samples, and saying what is wrong with it."""

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, InputTypeError, LimitError
from linbayes.core.typing import Array, Data
from linbayes.filters.recursions.common import LARGEST


def as_samples(values: Data, name: str) -> Array:
    """An array of numbers in its own dtype, so that a long recording is not copied whole."""
    if type(values) is np.ndarray and values.dtype.kind in "fciub":
        return values
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked samples. Fill them in, as with {name}.filled(0).")
    try:
        array = np.asarray(to_host(values))
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"{name} must be an array of real or complex numbers ({error}).") from None
    if array.dtype.kind not in "fciub":
        raise InputTypeError(f"{name} must hold real or complex numbers, not {array.dtype}.")
    return array


def check_shapes(x: Array, d: Array, taps: int, channels: int | None) -> None:
    if channels is None and x.ndim == d.ndim == 1 and len(x) == len(d):
        return
    each = () if channels is None else (channels,)
    if x.ndim == 0 or x.shape[1:] not in (each, (*each, taps)):
        signal, rows = _shape(*each), _shape(*each, taps)
        hint = " For several signals, build the filter with channels=." if channels is None else ""
        raise InputError(f"x has shape {x.shape}; it must be a signal, {signal}, or one regressor a row, {rows}.{hint}")
    if d.ndim == 0 or d.shape[1:] != each:
        raise InputError(f"d has shape {d.shape}; it must be {_shape(*each)}.")
    if len(x) != len(d):
        raise InputError(f"x has {len(x):,} samples and d has {len(d):,}. Trim them to the same length.")


def usable(values: Array) -> Array:
    """Which samples a recursion can use."""
    return np.abs(values) <= np.float64(LARGEST)


def check_values(**signals: Array) -> None:
    """Name the first sample that is not usable."""
    for name, values in signals.items():
        if not (good := usable(values)).all():
            index = np.unravel_index(good.argmin(), good.shape)
            sample = f"{name}[{', '.join(map(str, index))}] is {values[index]}"
            if np.isfinite(values[index]):
                raise LimitError(f"{sample}, and the limit is {LARGEST:g}. Rescale the signal.")
            raise InputError(f"{sample}, and samples must be finite (no NaN). Replace or remove it.")


def _shape(*sizes: int) -> str:
    return f"(n, {', '.join(map(str, sizes))})" if sizes else "(n,)"
