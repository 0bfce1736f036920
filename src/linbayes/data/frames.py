"""The two table libraries behind one small interface. Arrow tables come in through Polars, without a copy."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from linbayes.core.errors import InputError, InputTypeError, listed
from linbayes.core.typing import Array, Data
from linbayes.data.schema import check_levels

_DAY = 86_400e6  # in microseconds


def as_frame(data: Data) -> PandasFrame | PolarsFrame | None:
    if is_instance(data, "pandas", "DataFrame"):
        return PandasFrame(data)
    if is_instance(data, "polars", "DataFrame"):
        return PolarsFrame(data)
    if hasattr(data, "column_names") and hasattr(data, "__arrow_c_stream__"):
        import polars as pl

        return PolarsFrame(pl.DataFrame(data))
    return None


def as_column(data: Data) -> PandasFrame | PolarsFrame | None:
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


class PolarsFrame:
    def __init__(self, frame: Any) -> None:
        self.frame, self.names, self.rows, self.dtypes = frame, frame.columns, frame.height, frame.dtypes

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


def factorize_objects(cells: list[Any]) -> tuple[list[Any], Array]:
    index: dict[Any, int] = {}
    codes = [-1 if _is_missing(cell) else index.setdefault(cell, len(index)) for cell in cells]
    return list(index), np.array(codes, np.int32)


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or cell != cell
