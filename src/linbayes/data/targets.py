"""Targets and weights, from whatever holds them."""

import datetime as dt
from numbers import Number
from typing import Any

import numpy as np

from linbayes.core.arrays import as_float, beside, detached, namespace, on_device, to_host
from linbayes.core.errors import InputError, InputTypeError, warn
from linbayes.core.typing import Array, Data
from linbayes.data.frames import as_column, as_frame, factorize_objects
from linbayes.data.schema import MISSING, MOST_CLASSES, Schema

_PLAIN = str | bytes | Number | np.generic | dt.date | dt.time


def read_labels(y: Data) -> tuple[Array, Array]:
    """The sorted classes, and each row's code."""
    column = _as_table_column(y)
    if column is not None and column.kind(0) != "number":
        return _sorted_classes(*column.factorize(0))
    labels = _vector(y if column is None else column.array(0), "y")
    if on_device(labels):
        return _device_labels(labels)
    if labels.dtype == object:
        return _sorted_classes(*factorize_objects(labels.tolist()))
    if labels.dtype.kind in "biuf" and len(labels) and (found := _whole_labels(labels)):
        return found
    classes = np.unique(labels[:: max(1, len(labels) // 2000)])  # a sample usually shows every class
    codes = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    if not (classes[codes] == labels).all():
        classes, codes = np.unique(labels, return_inverse=True)
    return _checked(classes, codes)


def read_quantities(y: Data, what: str = "y") -> Array:
    """float64, with NaN where missing."""
    column = _as_table_column(y)
    if column is not None and column.kind(0) != "category":
        return as_float(column.numbers([0])[:, 0])
    values = None if column is not None else _vector(y, what)
    if values is not None and (on_device(values) or values.dtype.kind in "biuf"):
        return as_float(values)
    if column is not None:
        cells, codes = column.factorize(0)
    else:
        assert values is not None
        cells, codes = factorize_objects(np.ravel(values).tolist())
    numbers = np.full(len(cells) + 1, np.nan)
    for code, cell in enumerate(cells):
        try:
            numbers[code] = float(cell)
        except (TypeError, ValueError):
            row = np.argmax(codes == code)
            remedy = " For classes, use a classifier." if what == "y" else ""
            raise InputTypeError(f"{what} must hold numbers, but row {row} holds {cell!r}.{remedy}") from None
    return numbers[codes]


def read_weights(weights: Data, rows: int, what: str) -> Array:
    values = np.full(rows, weights, float) if np.isscalar(weights) else read_quantities(weights, what)
    xp = namespace(values)
    if xp.any(bad := ~((values >= 0) & (values < np.inf))):
        row = int(xp.nonzero(bad)[0][0])
        raise InputError(f"{what} is {float(values[row])} in row {row}; it must be finite and at least 0.")
    return values


def read_offsets(offsets: Data, rows: int) -> Array:
    values = to_host(read_quantities(offsets, "offset"))
    if len(values) != rows:
        raise InputError(f"X has {rows:,} rows and offset has {len(values):,}. With files, name a column.")
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise InputError(f"offset is {values[bad[0]]} in row {bad[0]}; it must be finite.")
    return values


def _as_table_column(y: Data) -> Any:
    frame = as_frame(y)
    return frame if frame is not None and len(frame.names) == 1 else as_column(y)


def _vector(values: Data, what: str) -> Array:
    if np.ma.is_masked(values):
        values = np.where(values.mask, None, values.data)
    values = detached(values) if on_device(values) else np.asarray(values, object if _mixes_text(values) else None)
    if values.ndim == 2 and values.shape[1] == 1 and what == "y":
        from sklearn.exceptions import DataConversionWarning

        warn("A column-vector y was passed when a 1d array was expected. Pass y.ravel().", DataConversionWarning)
        return values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{what} should be a 1d array, with one value a row; got shape {tuple(values.shape)}.")
    if not on_device(values) and values.dtype.kind == "c":
        raise InputTypeError(f"Complex data not supported in {what}.")
    return values


def _mixes_text(values: Data) -> bool:
    """NumPy would turn a NaN among strings into the text 'nan'."""
    return isinstance(values, list | tuple) and {str} < set(map(type, values))


def _whole_labels(labels: Array) -> tuple[Array, Array] | None:
    """Small whole numbers need no sort."""
    low, high = float(labels.min()), float(labels.max())
    if not (-(2**30) < low <= high < 2**30 and high - low < 4 * MOST_CLASSES):
        return None
    codes = labels.astype(np.int32)
    if labels.dtype.kind == "f" and not (codes == labels).all():
        return None
    if low:
        codes -= int(low)
    present = np.bincount(codes[:: 1 + len(codes) // 4000], minlength=int(high - low) + 1) > 0
    present = present if present.all() else np.bincount(codes) > 0  # a sample usually shows every class
    classes = (np.flatnonzero(present) + int(low)).astype(labels.dtype)
    return classes, codes if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[codes]


def _device_labels(labels: Array) -> tuple[Array, Array]:
    xp = namespace(labels)
    values = as_float(labels)
    distinct = to_host(xp.unique_values(labels[~xp.isnan(values)]))
    classes, _ = _checked(np.sort(distinct), np.zeros(0, np.int32))
    codes = xp.searchsorted(beside(classes.astype(float), labels), values)
    return classes, xp.where(xp.isnan(values), xp.full_like(codes, MISSING), codes)


def _sorted_classes(values: list[Any], codes: Array) -> tuple[Array, Array]:
    if len({isinstance(value, str) for value in values}) > 1:
        raise InputError("The target mixes text and numbers. Give it one type.")
    values = [value if isinstance(value, _PLAIN) else str(value) for value in values]  # such as intervals
    classes = np.array(values, object if values and isinstance(values[0], str) else None)
    order = np.argsort(classes)
    return _checked(classes[order], np.append(np.argsort(order), MISSING)[codes])


def _checked(classes: Array, codes: Array) -> tuple[Array, Array]:
    if classes.dtype.kind == "f":
        classes = classes[~np.isnan(classes)]
        codes = np.where(codes < len(classes), codes, MISSING)
        if len(odd := classes[np.isinf(classes) | (classes != np.round(classes))]):
            raise InputError(
                f"Unknown label type: continuous. The target holds {odd[0]}, which is no class. "
                "Use linear regression, or write the labels as text."
            )
    Schema(0, classes=classes)  # refuses too many
    return classes, codes.astype(np.int32, copy=False)
