"""Getting at the rows: in batches, by position, and apart from their target."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
from scipy import sparse

from linbayes.core import progress
from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, LinbayesError, LinbayesWarning
from linbayes.core.typing import Array, Data
from linbayes.data.frames import PolarsFrame, as_frame, factorize_objects, is_instance
from linbayes.data.reading import find_columns
from linbayes.data.scan import Scan, cell_types, lazy_frames

Result = TypeVar("Result")


def is_streamed(X: Data) -> bool:
    return isinstance(X, Scan) or is_instance(X, "polars", "LazyFrame")


def map_batches(function: Callable[[Data], Result], X: Data, schema: Any = None) -> Iterator[Result]:
    """`function` of each batch of a scan or a lazy frame, or of any other X as a whole."""
    if not is_streamed(X):
        yield function(X)
        return
    progress.report(done := 0, None)
    for frame, start, origin in X.frames(cell_types(schema)) if isinstance(X, Scan) else lazy_frames(X):
        try:
            with progress.listening(lambda done, total: None):  # passes over one batch are no news
                result = function(frame)
        except LinbayesError as error:
            raise (type(error)(f"In {origin}, counting from row {start:,}: {error}") if start else error) from None
        progress.report(done := done + frame.height, None)
        yield result


def target_of(model: Any, y: Data) -> Data:
    """`y`, or else the name of the column that the model was fitted to."""
    if y is None and (y := getattr(getattr(model, "schema_", None), "target", None)) is None:
        raise InputError("Give y: the true values, or the name of their column.")
    return y


def split_target(X: Data, y: Data) -> tuple[Data, Data]:
    """The features and the target's values, where `y` may name a column."""
    if not isinstance(y, str):
        return X, to_host(y)
    if hasattr(X, "__dask_graph__") and hasattr(X, "columns"):
        name = X.columns[find_columns([y], list(map(str, X.columns)))[0]]
        return X.drop(columns=name), X[name].compute()
    if (table := as_frame(X)) is None:
        raise InputError(f"{y!r} can name a column only when X is a table. Pass the values as y.")
    [at], frame = find_columns([y], table.names), table.frame
    if isinstance(table, PolarsFrame):
        return frame[:, [other for other in range(frame.width) if other != at]], frame[:, at]
    return frame.drop(columns=frame.columns[at]), frame.iloc[:, at]


def labelled_only(X: Data, y: Data) -> tuple[Data, Data]:
    """X and y without the rows that have no target."""

    def labelled(frame: Any) -> Any:
        [at] = find_columns([y], (types := frame.collect_schema()).names())
        target = pl.nth(at).fill_nan(None) if types.dtypes()[at].is_float() else pl.nth(at)
        return frame.filter(target.is_not_null())

    if isinstance(y, str) and isinstance(X, Scan | pl.DataFrame | pl.LazyFrame):
        return _transformed(X, labelled), y
    X, y = split_target(X, y)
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
        return table.frame[rows]
    return sparse.csr_array(X)[rows] if sparse.issparse(X) else np.asarray(to_host(X))[rows]


def spread(rows: int, most: int) -> Array:
    """The positions of at most so many rows, evenly apart."""
    return np.linspace(0, rows - 1, min(rows, most)).astype(int)


def as_table(X: Data, names: list[str] | None = None) -> Any:
    """Rows in memory as a Polars frame; an array's columns get `names`."""
    if is_instance(X, "pandas", "DataFrame"):
        return pl.DataFrame([pl.Series(str(name), _cells(column), strict=False) for name, column in X.items()])
    if (table := as_frame(X)) is not None:
        return table.frame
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


@contextmanager
def warning_once() -> Iterator[None]:
    """Many batches and calls give the same warning with other examples after its colon: keep the first."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LinbayesWarning)
        yield
    firsts = {str(warning.message).partition(":")[0]: warning for warning in reversed(caught)}
    for warning in firsts.values():
        warnings.warn(warning.message, stacklevel=4)
