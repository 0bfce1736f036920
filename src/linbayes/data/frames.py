"""The two table libraries behind one small interface. Arrow tables and dicts come in through Polars."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from linbayes.core.errors import InputError, InputTypeError, listed
from linbayes.core.typing import Array, Data
from linbayes.data.schema import check_levels, spelling
from linbayes.io.arrow_types import from_arrow, plain

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_DAY = 86_400e6  # in microseconds


def as_frame(data: Data) -> Frame | None:
    if is_instance(data, "pandas", "DataFrame"):
        return PandasFrame(data)
    if is_instance(data, "polars", "DataFrame"):
        return PolarsFrame(data)
    if hasattr(data, "column_names") and hasattr(data, "__arrow_c_stream__"):
        return PolarsFrame(from_arrow(data))
    if type(data) is dict or (isinstance(data, Mapping) and not hasattr(data, "shape")):
        return _of_columns(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _of_rows(data)
    return None


def as_column(data: Data) -> Frame | None:
    """A series of either library, or of Arrow, as a frame of one column."""
    if is_instance(data, "pandas", "Series") or is_instance(data, "polars", "Series"):
        return as_frame(data.to_frame())
    if is_instance(data, "pyarrow", "Array") or is_instance(data, "pyarrow", "ChunkedArray"):
        import polars as pl

        return PolarsFrame(pl.Series(data).to_frame())
    return None


def is_instance(data: Data, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: an object's library is already loaded."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name, ()))


def is_dask(data: Data) -> bool:
    return hasattr(data, "__dask_graph__")


def rows_of(values: Data, rows: slice) -> Data:
    return values.iloc[rows] if hasattr(values, "iloc") else values[rows]


def check_aligned(X: Data, values: Data, what: str, is_part: bool = False) -> None:
    """Rows are paired by position, which pandas's labels may contradict. A partition holds only some of the labels."""
    if not (_has_labels(values) and _has_labels(X)):
        return
    ours, theirs = X.index, values.index.compute() if is_dask(values) else values.index
    if len(ours) != len(theirs) or ours.equals(theirs):
        return
    shared = ours.isin(theirs)
    if shared.any() if is_part else shared.all() and theirs.isin(ours).all():
        raise InputError(
            f"{what} has the index of X in another order, so its values would be paired with the wrong rows. "
            f"Pass {what}.loc[X.index] to pair them by label, or {what}.to_numpy() to pair them by position."
        )


def _has_labels(data: Data) -> bool:
    return hasattr(data, "index") and hasattr(data, "loc")


class PolarsFrame:
    def __init__(self, frame: Any) -> None:
        self.dtypes = frame.dtypes
        if sys.modules["polars"].Extension in map(type, self.dtypes):
            frame = frame.with_columns(map(plain, frame))
            self.dtypes = frame.dtypes
        self.frame = frame
        self.names = frame.columns
        self.rows = frame.height

    def column(self, at: int) -> Any:
        return self.frame.to_series(at)

    def is_categorical(self, at: int) -> bool:
        return self.dtypes[at].base_type().__name__ in ("Categorical", "Enum")

    def order(self, at: int) -> list[Any]:
        """The levels of a column whose type orders them."""
        dtype = self.dtypes[at]
        return dtype.categories.to_list() if isinstance(dtype, sys.modules["polars"].Enum) else []

    def sample(self, at: int, count: int) -> list[Any]:
        """At most so many of the cells that are not missing, evenly apart."""
        column = self.column(at)
        if self.rows > count:
            column = column.alias("").drop_nulls() if column.has_nulls() else column.alias("")
            column = column.gather_every(len(column) // count + 1)
        return [cell for cell in column.to_list() if not _is_missing(cell)]

    def hashes(self, at: int) -> pl.Series:
        """Of the cells that are not missing."""
        column = self.column(at).alias("")
        return (column.cast(float).fill_nan(None) if self.kind(at) == "number" else self.text(at)).drop_nulls().hash()

    def text(self, at: int) -> Any:
        """The column as a Polars series of strings."""
        import polars as pl

        column = self.column(at).alias("")
        return _as_strings(column.to_list()) if column.dtype in (pl.Object, pl.Binary) else column.cast(pl.String)

    def kind(self, at: int) -> str:
        """number, date or category, by type alone."""
        dtype = self.dtypes[at]
        if dtype.is_nested():
            raise InputTypeError(f"Column {self.names[at]!r} holds {dtype}. Unnest it, or leave it out.")
        if not dtype.is_temporal():
            return "number" if dtype.is_numeric() else "category"
        return "date" if dtype.base_type().__name__.startswith("Date") else "number"

    def numbers(self, columns: list[int]) -> Array:
        import polars as pl

        def as_number(column: Any) -> Any:
            if column.dtype == pl.Date:
                return column.to_physical()
            if column.dtype == pl.Datetime:
                return column.dt.epoch("us") / _DAY
            if column.dtype in (pl.Duration, pl.Time):
                return column.cast(pl.Duration("us")).to_physical() / 1e6
            return column.cast(pl.Float64) if column.dtype in (pl.Decimal, pl.Int128) else column

        if self.rows <= 16 and all(self.dtypes[at].is_float() or self.dtypes[at].is_integer() for at in columns):
            return np.array([self.frame.to_series(at).to_list() for at in columns], float).T  # quicker than Polars
        frame = self.frame if columns == list(range(len(self.names))) else self.frame[:, columns]
        if not all(self.dtypes[at].is_float() or self.dtypes[at] == pl.Int64 for at in columns):
            frame = pl.DataFrame([as_number(column) for column in frame.get_columns()])
        if any(dtype.is_integer() for dtype in frame.dtypes):  # or nulls could turn int32 into float32
            frame = frame.cast(pl.Float64)
        return frame.to_numpy()

    def factorize(self, at: int) -> tuple[list[Any], Array]:
        """The distinct values, and each cell's position among them or -1."""
        import polars as pl

        column = self.frame.to_series(at)
        if column.dtype == pl.Object or self.rows <= 256:
            return factorize_objects(column.to_list())
        if column.dtype.is_float():
            column = column.fill_nan(None)
        values = column.unique().drop_nulls()
        check_levels(self.names[at], len(values))
        if column.dtype == pl.String:
            codes = column.cast(pl.Enum(values)).to_physical().cast(pl.Int32)
        else:
            codes = column.replace_strict(values, np.arange(len(values), dtype=np.int32), default=None)
        return values.to_list(), codes.fill_null(-1).to_numpy()

    def array(self, at: int) -> Array:
        return self.frame.to_series(at).to_numpy()


class PandasFrame:
    def __init__(self, frame: Any) -> None:
        self.frame, self.rows = frame, len(frame)
        self.names, self.dtypes = [str(name) for name in frame.columns.tolist()], frame.dtypes.tolist()
        if len(set(self.names)) < len(self.names):
            twice = {name for name in self.names if self.names.count(name) > 1}
            raise InputError(f"Several columns are named {listed(twice)}. Rename or drop the others.")

    def column(self, at: int) -> Any:
        return self.frame.iloc[:, at]

    def is_categorical(self, at: int) -> bool:
        return spelling(self.dtypes[at]).startswith(("category", "dictionary"))

    def order(self, at: int) -> list[Any]:
        dtype = self.dtypes[at]
        if getattr(getattr(dtype, "pyarrow_dtype", None), "ordered", False):
            return _through_arrow(self.column(at)).order(0)
        return dtype.categories.tolist() if getattr(dtype, "ordered", False) else []

    def sample(self, at: int, count: int) -> list[Any]:
        cells = self.column(at).array
        spread = cells[:: len(cells) // count + 1]
        if spread.isna().any():
            cells = cells[~np.asarray(cells.isna())]
            spread = cells[:: len(cells) // count + 1]
        return spread.tolist()

    def hashes(self, at: int) -> pd.Series:
        column = self.column(at).dropna()
        cells = column.astype(float if self.kind(at) == "number" else str)
        return sys.modules["pandas"].util.hash_pandas_object(cells, index=False, categorize=False)

    def text(self, at: int) -> Any:
        column = self.column(at)
        if getattr(column.dtype, "storage", None) == "pyarrow" and column.dtype.kind in "OU":
            return _through_arrow(column).text(0)
        return _as_strings(column.tolist())

    def kind(self, at: int) -> str:
        code = self.dtypes[at].kind
        if code == "c":
            raise InputTypeError(f"Complex data not supported: split column {self.names[at]!r} in two.")
        return "date" if code == "M" else "number" if code in "iufm" else "category"

    def numbers(self, columns: list[int]) -> Array:
        if all(isinstance(self.dtypes[at], np.dtype) and self.dtypes[at].kind in "iuf" for at in columns):
            whole = columns == list(range(len(self.names)))
            return (self.frame if whole else self.frame.iloc[:, columns]).to_numpy()
        return np.array([self._as_number(at) for at in columns]).T

    def _as_number(self, at: int) -> Array:
        column, code = self.frame.iloc[:, at], self.dtypes[at].kind
        if code not in "Mm":
            return column.to_numpy(float, na_value=np.nan)
        pd = sys.modules["pandas"]
        if code == "m":
            return pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan)
        moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
        return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "us") / _DAY

    def factorize(self, at: int) -> tuple[list[Any], Array]:
        try:
            codes, values = self.frame.iloc[:, at].array.factorize()
        except TypeError as error:
            raise InputTypeError(f"Column {self.names[at]!r}: {error}. Unnest it, or leave it out.") from None
        check_levels(self.names[at], len(values))
        return values.tolist(), codes

    def array(self, at: int) -> Array:
        column = self.frame.iloc[:, at]
        return self._as_number(at) if column.hasnans else column.to_numpy()


Frame: TypeAlias = PandasFrame | PolarsFrame


def factorize_objects(cells: list[Any]) -> tuple[list[Any], Array]:
    index: dict[Any, int] = {}
    codes = [-1 if _is_missing(cell) else index.setdefault(cell, len(index)) for cell in cells]
    return list(index), np.array(codes, np.int32)


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or (cell != cell) is True or (cell != cell) is np.True_


def _through_arrow(column: Any) -> PolarsFrame:
    return PolarsFrame(from_arrow(sys.modules["pyarrow"].table({"cells": column})))


def _as_strings(cells: list[Any]) -> Any:
    import polars as pl

    return pl.Series([None if _is_missing(cell) else str(cell) for cell in cells], dtype=pl.String)


def _of_columns(columns: Mapping[Any, Any]) -> Frame:
    """A dict of columns, or of the cells of one row. As in pandas, a single cell beside columns is repeated."""
    import polars as pl

    lengths = {name: len(cells) for name, cells in columns.items() if _is_column(cells)}
    rows = max(lengths.values(), default=1)
    if short := [name for name, length in lengths.items() if length < rows]:
        raise InputError(f"The columns {listed(short)} have fewer than the {rows:,} rows of the longest.")
    if any(map(_needs_pandas, columns.values())):
        return PandasFrame(sys.modules["pandas"].DataFrame(columns))
    series = [_series(str(name), cells if name in lengths else [cells] * rows) for name, cells in columns.items()]
    return PolarsFrame(pl.DataFrame(series))


def _of_rows(rows: Any) -> Frame:
    """A key that a row lacks is a missing cell."""
    for at, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputTypeError(f"Row {at} is a {type(row).__name__}, where the first is a dict. Give every row so.")
    names = {name: None for row in rows for name in row}
    return _of_columns({name: [row.get(name) for row in rows] for name in names})


def _needs_pandas(cells: Any) -> bool:
    """Series pair by their labels, and categoricals have levels of their own."""
    return is_instance(cells, "pandas", "Series") or is_instance(
        getattr(cells, "dtype", None), "pandas", "CategoricalDtype"
    )


def _is_column(cells: Any) -> bool:
    if isinstance(cells, Mapping):
        raise InputTypeError("X holds a dict within a dict. Give a list of cells for each column, or a list of rows.")
    return hasattr(cells, "__len__") and not isinstance(cells, str | bytes) and getattr(cells, "ndim", 1) > 0


def _series(name: str, cells: Any) -> Any:
    """Cells of several types stay Python's objects, since Polars would turn numbers beside a string into text."""
    import polars as pl

    if isinstance(cells, pl.Series) or (isinstance(cells, np.ndarray) and cells.dtype.kind in "biufU"):
        return pl.Series(name, cells)
    if hasattr(cells, "to_pylist"):  # an Arrow array
        return _through_arrow(cells).column(0).alias(name)
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "Mm":
        return pl.Series(name, cells.astype(f"{cells.dtype.char}8[us]"))
    cells = [None if _is_missing(cell) else _as_python(cell) for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types <= {int, float}:
        return pl.Series(name, cells, pl.Float64)
    if types & {list, tuple, dict, set, np.ndarray}:
        raise InputTypeError(f"Column {name!r} holds lists or records. Unnest it, or leave it out.")
    return pl.Series(name, cells, pl.String if types == {str} else pl.Boolean if types == {bool} else pl.Object)


def _as_python(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):  # whose nanoseconds would become a plain number
        cell = cell.astype(f"{cell.dtype.char}8[us]")
    return cell.item() if isinstance(cell, np.generic) else cell
