"""From one array or table in memory to a block, with a schema of its own."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse

from linbayes.core.arrays import beside, namespace, on_device
from linbayes.core.errors import InputError, InputTypeError, listed
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block, no_codes
from linbayes.data.frames import PolarsFrame, as_frame, is_instance
from linbayes.data.schema import Schema, in_order, positions, spelling
from linbayes.data.targets import read_labels, read_offsets, read_quantities, read_weights


@dataclass(frozen=True)
class Reader:
    """How a model wants its rows. `known` is its schema, if it has one; `kinds` overrides types by name."""

    model: str
    classify: bool = False
    known: Schema | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    offset: Data = None

    def __call__(self, X: Data, y: Data = None, weight: Data = None, start: int = 0, origin: str = "") -> Block:
        frame = as_frame(X)
        offset = self.offset
        named = [role for role in (y, weight, offset) if isinstance(role, str)]
        if frame is not None:
            block = self._table(frame, named, start, origin)
            y, weight, offset = (_column(frame, r) if isinstance(r, str) else r for r in (y, weight, offset))
        elif named:
            raise InputError(f"{named[0]!r} can name a column only when X is a table. Pass the values.")
        else:
            block = self._array(X, start, origin)
        if offset is not None:
            block = replace(block, offset=beside(read_offsets(offset, len(block)), block.numbers))
        return block if y is None else self._with_target(block, y, weight)

    def _with_target(self, block: Block, y: Data, weight: Data) -> Block:
        classes, target = read_labels(y) if self.classify else (None, read_quantities(y))
        weight = None if weight is None else read_weights(weight, len(block))
        for what, values in (("y", target), ("sample_weight", weight)):
            if values is not None and values.shape[0] != len(block):
                raise InputError(
                    f"Found inconsistent numbers of samples: X has {len(block):,} rows "
                    f"and {what} has {values.shape[0]:,}."
                )
        name = getattr(y, "name", None)
        return replace(
            block,
            schema=replace(block.schema, target=name if isinstance(name, str) and name else None, classes=classes),
            target=beside(target, block.numbers),
            weight=None if weight is None else beside(weight, block.numbers),
        )

    def _array(self, X: Data, start: int, origin: str) -> Block:
        X = _matrix(X)
        self._check_width(X.shape[1])
        known, names = self.known, self.known.names if self.known else None
        is_numeric = on_device(X) or X.dtype.kind in "biuf"
        if self.kinds or not is_numeric or (known and set(known.kinds.values()) - {"empty"}):
            block = self._table(_as_table(X, known), [], start, origin)
            return replace(block, schema=replace(block.schema, names=names))
        return Block(Schema(X.shape[1], names), X, no_codes(X.shape[0]), (), None, None, start, origin)

    def _table(self, frame: Any, reserved: list[str], start: int, origin: str) -> Block:
        names, found = self._select(frame, reserved, origin)
        kinds: dict[int, str] = {}
        levels: dict[int, tuple[Any, ...]] = {}
        typed, parsed, codes, texts = {}, {}, [], []
        for at, there in enumerate(found):
            wanted = self.kinds.get(frame.names[there]) or (self.known.kind(at) if self.known else "empty")
            kind = frame.kind(there)
            if kind != "category" and wanted not in ("category", "text"):
                if {kind, wanted} == {"number", "date"} and not np.isnan(frame.numbers([there])).all():
                    raise InputError(f"Column {frame.names[there]!r} was a {wanted} and is now a {kind}. Convert it.")
                typed[at], kinds[at] = there, kind if wanted == "empty" else wanted
                continue
            values, cells = frame.factorize(there)
            kinds[at] = kind = _kind_of(values, frame.dtypes[there]) if wanted == "empty" else wanted
            if kind == "category":
                values = [_as_level(value) for value in values]
                levels[at] = in_order(set(values))
                codes.append(positions(values, levels[at])[cells])
            elif kind == "text":
                texts.append(_as_text(values, cells))
            elif kind != "empty":
                parsed[at] = _as_numbers(values, cells, kind, frame.names[there], start, origin)
        numbers = frame.numbers(list(typed.values())) if typed else np.empty((frame.rows, 0))
        at_numbers = list(typed)
        if parsed:
            at_numbers = sorted([*typed, *parsed])
            columns = parsed | dict(zip(typed, numbers.T, strict=True))
            numbers = np.array([columns[at] for at in at_numbers], float).T
        numbers = self._without_empty(numbers, at_numbers, kinds)
        schema = Schema(len(found), names, {at: kind for at, kind in kinds.items() if kind != "number"}, levels)
        stacked = np.array(codes) if codes else no_codes(frame.rows)
        return Block(schema, numbers, stacked, tuple(texts), None, None, start, origin)

    def _without_empty(self, numbers: Array, number_at: list[int], kinds: dict[int, str]) -> Array:
        """A column with no value has no type yet, whatever its library calls it."""
        suspects = np.flatnonzero(np.isnan(numbers[:1]).all(axis=0))
        empty = [
            column
            for column in suspects
            if (not self.known or self.known.kind(number_at[column]) == "empty") and np.isnan(numbers[:, column]).all()
        ]
        kinds.update({number_at[column]: "empty" for column in empty})
        return np.delete(numbers, empty, axis=1) if empty else numbers

    def _select(self, frame: Any, reserved: list[str], origin: str) -> tuple[tuple[str, ...] | None, list[int]]:
        """The schema's names, and where in the frame each of its columns is."""
        if self.known is not None and self.known.names is not None:
            return self.known.names, find_columns(self.known.names, frame.names, origin)
        taken = find_columns(reserved, frame.names, origin)
        found = [at for at in range(len(frame.names)) if at not in taken]
        self._check_width(len(found))
        return None if self.known else tuple(frame.names[at] for at in found), found

    def _check_width(self, width: int) -> None:
        if self.known is not None and width != self.known.width:
            raise InputError(
                f"X has {width} features, but {self.model} is expecting {self.known.width} features as input."
            )
        if width == 0:
            raise InputError("Found a table with 0 feature(s) (shape=(rows, 0)) while a minimum of 1 is required.")


def find_columns(wanted: Any, names: list[str], origin: str = "") -> list[int]:
    found = positions(wanted, names, loosely=True)[:-1].tolist()
    if absent := [
        name for name, at in zip(wanted, found, strict=True) if at < 0 or (names[at] != name and names[at] in wanted)
    ]:
        raise InputError(f"{origin or 'The table'} has no column {listed(absent)}. It has {listed(names, 20)}.")
    return found


def _column(frame: Any, name: str) -> Any:
    [at] = find_columns([name], frame.names)
    return frame.frame.to_series(at) if isinstance(frame, PolarsFrame) else frame.frame.iloc[:, at]


def _matrix(X: Data) -> Any:
    """Two dimensions; numbers wherever the cells allow; no copy where none is needed."""
    if is_instance(X, "torch", "Tensor"):
        X = X.detach()
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    if not sparse.issparse(X) and not on_device(X):
        try:
            array = np.asarray(X)
        except ValueError as error:
            raise InputError(f"X must have rows of one length: {error}") from None
        X = np.asarray(X, object) if array.dtype.kind == "U" and isinstance(X, list | tuple) else array
    if X.ndim != 2:
        raise InputError(
            f"Expected a 2D array, got {X.ndim}D. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    if X.shape[1] == 0:
        raise InputError(f"Found array with 0 feature(s) (shape={tuple(X.shape)}) while a minimum of 1 is required.")
    if namespace(X).isdtype(X.dtype, "complex floating") if on_device(X) else X.dtype.kind == "c":
        raise InputTypeError("Complex data not supported: give the real and imaginary parts as columns.")
    if on_device(X):
        return X
    if sparse.issparse(X):
        Schema(X.shape[1])  # refuses too many columns before anything is allocated
        return _without_duplicates(X if isinstance(X, sparse.csr_array) else sparse.csr_array(X))
    if X.dtype == object and not any(isinstance(cell, str | dt.date) for cell in X.flat):
        try:
            return X.astype(float)
        except TypeError as error:
            raise InputTypeError(f"X holds a cell that is no number: {error}") from None
    unusual = X.dtype.kind in "iuf" and (X.dtype in (np.float16, np.longdouble) or not X.dtype.isnative)
    return X.astype(float) if unusual else X


def _without_duplicates(matrix: Any) -> Any:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _as_table(X: Any, known: Schema | None) -> PolarsFrame:
    import polars as pl

    if not isinstance(X, np.ndarray):
        raise InputTypeError("Categorical and text columns need a table or a NumPy array.")
    names = (known or Schema(X.shape[1])).column_names
    dtype = pl.Object if X.dtype == object else None
    return PolarsFrame(
        pl.DataFrame(
            [pl.Series(name, X[:, at].tolist() if dtype else X[:, at], dtype) for at, name in enumerate(names)]
        )
    )


def _kind_of(values: list[Any], dtype: Any) -> str:
    """The kind of a column whose type does not settle it."""
    if not values:
        return "empty"
    if spelling(dtype) != "category":
        if all(isinstance(value, Number) and not isinstance(value, bool) for value in values):
            return "number"
        if all(isinstance(value, dt.timedelta | dt.time) for value in values):
            return "number"
        if all(isinstance(value, dt.date) or hasattr(value, "to_timestamp") for value in values):
            return "date"
    return "category"


def _as_level(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


def _as_text(values: list[Any], cells: Array) -> Any:
    import polars as pl

    return pl.Series([*map(str, values), None], dtype=pl.String).gather(cells)


def _as_numbers(values: list[Any], cells: Array, kind: str, name: str, start: int, origin: str) -> Array:
    numbers = np.full(len(values) + 1, np.nan)
    for code, value in enumerate(values):
        try:
            numbers[code] = _as_days(value) if kind == "date" else _as_number(value)
        except (TypeError, ValueError, AttributeError):
            place = f"row {start + np.argmax(cells == code)}" + (f" of {origin}" if origin else "")
            raise InputError(
                f"Column {name!r} is a {kind}, but {place} holds {value!r}. Correct it, or leave it empty."
            ) from None
    return numbers[cells]


def _as_number(value: Any) -> float:
    if isinstance(value, dt.time):
        value = dt.datetime.combine(dt.date.min, value.replace(tzinfo=None)) - dt.datetime.min
    return value.total_seconds() if isinstance(value, dt.timedelta) else float(value)


def _as_days(value: Any) -> float:
    value = value.to_timestamp() if hasattr(value, "to_timestamp") else value
    moment = dt.datetime.fromisoformat(value if isinstance(value, str) else value.isoformat())
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() / 86_400
