"""Rows beside their targets, weights and offsets, from one reading. A second may put them in another order."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from linbayes.core import progress
from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, LinbayesError, warning_once
from linbayes.core.typing import Data
from linbayes.data.frames import PolarsFrame, as_frame, check_aligned, is_dask, is_instance, rows_of
from linbayes.data.reading import find_columns
from linbayes.data.scan import Scan, cell_types, lazy_frames
from linbayes.data.schema import Schema

Result = TypeVar("Result")


def is_streamed(X: Data) -> bool:
    return isinstance(X, Scan) or is_instance(X, "polars", "LazyFrame")


def in_step(function: Callable[..., Result], X: Data, schema: Schema | None, **columns: Data) -> list[Result]:
    """`function(rows, *values)` of each batch or partition of X. A column is values, a name, or None."""

    def paired(rows: Data, *given: Data) -> Result:
        rows, values = split_columns(rows, dict(zip(columns, given, strict=True)))
        return function(rows, *values)

    if is_dask(X):
        from linbayes.data.cluster import over_partitions

        with warning_once():
            return over_partitions(paired, X, columns)
    if not is_streamed(X):
        return [paired(X, *columns.values())]
    with warning_once():
        return _over_batches(paired, X, schema, columns)


def _over_batches(function: Callable[..., Result], X: Data, schema: Schema | None, columns: Data) -> list[Result]:
    results = []
    done = 0
    for frame, place in batches(X, schema):
        rows = slice(done, done := done + frame.height)
        with place:
            results.append(function(frame, *(_part(values, rows) for values in columns.values())))
    for what, values in columns.items():
        if not (values is None or isinstance(values, str)) and len(values) != done:
            raise InputError(f"X has {done:,} rows and {what} has {len(values):,}.")
    return results


def batches(X: Data, schema: Schema | None) -> Iterator[tuple[Any, AbstractContextManager[None]]]:
    """The frames of a scan or a lazy frame, each with a context in which errors say where it began."""
    progress.report(done := 0, None)
    for frame, start, origin in X.frames(cell_types(schema)) if isinstance(X, Scan) else lazy_frames(X):
        yield frame, _within(origin, start)
        progress.report(done := done + frame.height, None)


@contextmanager
def _within(origin: str, start: int) -> Iterator[None]:
    try:
        with progress.listening(lambda done, total: None):  # passes over one batch are no news
            yield
    except LinbayesError as error:
        raise (type(error)(f"In {origin}, counting from row {start:,}: {error}") if start else error) from None


def split_columns(X: Data, columns: dict[str, Data]) -> tuple[Data, list[Any]]:
    """Rows in memory without the columns that are named, and the values of all those given."""
    names = [values for values in columns.values() if isinstance(values, str)]
    table = as_frame(X)
    if table is None:
        if names:
            raise InputError(f"{names[0]!r} can name a column only when X is a table. Pass the values.")
        return X, list(map(to_host, columns.values()))
    for what, values in columns.items():
        check_aligned(table.frame, values, what)
    found = dict(zip(names, find_columns(names, table.names), strict=True))
    rest = [at for at in range(len(table.names)) if at not in found.values()]
    rows = table.frame if not names else (table.frame if isinstance(table, PolarsFrame) else table.frame.iloc)[:, rest]
    return rows, [table.column(found[each]) if isinstance(each, str) else to_host(each) for each in columns.values()]


def _part(values: Data, rows: slice) -> Data:
    return values if values is None or isinstance(values, str) else rows_of(values, rows)
