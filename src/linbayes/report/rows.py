"""Getting at the rows: in batches, by position, and apart from their target."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
from scipy import sparse

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Data
from linbayes.data.frames import as_frame, factorize_objects, is_dask, is_instance
from linbayes.data.pairing import batches, is_streamed, split_columns
from linbayes.data.reading import find_columns
from linbayes.data.scan import Scan
from linbayes.data.schema import positions
from linbayes.data.tables import stacked

Result = TypeVar("Result")


def map_batches(function: Callable[[Data], Result], X: Data, schema: Any = None) -> Iterator[Result]:
    """`function` of each batch of a scan or a lazy frame, or of any other X as a whole."""
    if not is_streamed(X):
        yield function(X)
        return
    for frame, place in batches(X, schema):
        with place:
            result = function(frame)
        yield result


def has_column(X: Data, name: str) -> bool:
    """A pipe cannot be looked at without being used up, so it is taken to have the column."""
    if isinstance(X, Scan):
        if not all(os.path.isfile(os.path.expanduser(path)) for path in X.paths):
            return True
        unparsed = X if X.prepare else replace(X, options=X.options | {"parse": ()})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they come again when the rows are read
            names: list[str] = next((frame.columns for frame, _, _ in unparsed.frames()), [])
    elif isinstance(X, pl.LazyFrame):
        names = X.collect_schema().names()
    elif is_dask(X):
        names = list(map(str, getattr(X, "columns", ())))
    else:
        names = [] if (table := as_frame(X)) is None else table.names
    return bool(positions([name], names, loosely=True)[0] >= 0)


def row_count(X: Data) -> int:
    if (table := as_frame(X)) is not None:
        return table.rows
    return X.shape[0] if hasattr(X, "shape") and not is_dask(X) else len(X)


def target_of(model: Any, y: Data) -> Data:
    """`y`, or else the name of the column that the model was fitted to."""
    if y is None and (y := getattr(getattr(model, "schema_", None), "target", None)) is None:
        raise InputError("Give y: the true values, or the name of their column.")
    return y


def split_target(X: Data, y: Data) -> tuple[Data, Data]:
    """The features and the target's values, where `y` may name a column."""
    if isinstance(y, str) and is_dask(X) and hasattr(X, "columns"):
        name = X.columns[find_columns([y], list(map(str, X.columns)))[0]]
        return X.drop(columns=name), X[name]
    rows, [values] = split_columns(X, {"y": y})
    return rows, values


def labelled_only(X: Data, y: Data) -> tuple[Data, Data]:
    """X and y without the rows that have no target."""

    def labelled(frame: Any) -> Any:
        [at] = find_columns([y], (types := frame.collect_schema()).names())
        target = pl.nth(at).fill_nan(None) if types.dtypes()[at].is_float() else pl.nth(at)
        return frame.filter(target.is_not_null())

    if isinstance(y, str) and isinstance(X, Scan | pl.DataFrame | pl.LazyFrame):
        return _transformed(X, labelled), y
    X, y = split_target(X, y)
    if is_dask(X) and is_dask(y):
        return (X[y.notnull()], y[y.notnull()]) if hasattr(X, "columns") else (X, y)
    rows = np.flatnonzero(factorize_objects(np.ravel(y).tolist())[1] >= 0)
    return (X, y) if len(rows) == len(y) else (take(X, rows), take(y, rows))


def only_columns(X: Data, names: list[str]) -> Data:
    """These columns of a table or a scan, in this order."""

    def chosen(frame: Any) -> Any:
        if isinstance(frame, pl.LazyFrame):
            return frame.select(pl.nth(find_columns(names, frame.collect_schema().names())))
        if (table := as_frame(frame)) is None:
            return frame
        return getattr(table.frame, "iloc", table.frame)[:, find_columns(names, table.names)]

    return _transformed(X, chosen)


def without_columns(X: Data, names: list[str]) -> Data:
    """A table or a scan without these columns."""

    def others(frame: Any) -> Any:
        if isinstance(frame, pl.LazyFrame):
            return frame.drop(names)
        if is_dask(frame):
            return frame.drop(columns=names)
        return split_columns(frame, dict(zip(names, names, strict=True)))[0]

    return _transformed(X, others) if names else X


def _transformed(X: Data, function: Callable[[Any], Any]) -> Data:
    if not isinstance(X, Scan):
        return function(X)
    before = X.prepare or (lambda frame: frame)
    return replace(X, prepare=lambda frame: function(before(frame)))


def take(X: Data, rows: Array) -> Data:
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if is_instance(X, "polars", "Series"):
        return X.gather(rows)
    if (table := as_frame(X)) is not None:
        return take(table.frame, rows) if hasattr(table.frame, "iloc") else table.frame[rows]
    return sparse.csr_array(X)[rows] if sparse.issparse(X) else np.asarray(to_host(X))[rows]


def some_rows(X: Data, most: int) -> Data:
    """At most so many rows in memory: evenly apart, or the first of each partition of a Dask collection."""
    if is_dask(X):
        is_table = hasattr(X, "columns")
        each = -(-most // X.npartitions)
        heads = X.map_partitions(lambda part: part.head(each)) if is_table else X.map_blocks(lambda part: part[:each])
        X = heads.compute()
    return take(X, spread(np.shape(X)[0], most))


def spread(rows: int, most: int) -> Array:
    """The positions of at most so many rows, evenly apart."""
    return np.linspace(0, rows - 1, min(rows, most)).astype(int)


def spread_by_weight(weight: Array, count: int) -> Array:
    """The positions of so many rows, evenly apart along the running total of the weights."""
    return np.searchsorted(np.cumsum(weight), (np.arange(count) + 0.5) / count * weight.sum())


def concatenated(parts: Sequence[Data]) -> Data:
    """Batches of rows or of values as one. None and a single number stand for every batch."""
    first = parts[0]
    if len(parts) == 1 or first is None or np.isscalar(first):
        return first
    if isinstance(first, pl.DataFrame):
        return stacked(parts)
    return sys.modules["pandas"].concat(parts) if hasattr(first, "columns") else np.concatenate(parts)


def as_table(X: Data, names: list[str] | None = None) -> Any:
    """Rows in memory as a Polars frame; an array's columns get `names`."""
    X = X.compute() if is_dask(X) else X
    if is_instance(X, "pandas", "DataFrame"):
        return pl.DataFrame([pl.Series(str(name), _cells(column), strict=False) for name, column in X.items()])
    if (table := as_frame(X)) is not None:
        return as_table(table.frame) if hasattr(table.frame, "iloc") else table.frame
    array = X.toarray() if sparse.issparse(X) else np.asarray(to_host(X))
    if array.ndim != 2 or (names is not None and len(names) != array.shape[1]):
        raise InputError(f"X must be a table, or an array with the model's columns; got shape {array.shape}.")
    names = names or [f"x{at}" for at in range(array.shape[1])]
    cells = array.T.tolist() if array.dtype == object else array.T
    return pl.DataFrame([pl.Series(name, c, strict=False) for name, c in zip(names, cells, strict=True)])


def _cells(column: Any) -> Any:
    """A pandas column in a form that Polars takes without Arrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy()
    return column.astype(object).where(column.notna(), None).tolist()
