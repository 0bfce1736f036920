"""Columns that pandas and Arrow store in types of their own."""

import json
import re
from collections.abc import Iterable
from typing import Any

from linbayes.core.errors import InputTypeError

_PERIOD_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}

is_index = re.compile(r"__index_level_\d+__|__null_dask_index__").fullmatch


def plain(column: Any) -> Any:
    """A Polars series of periods as their first moments, and one of intervals as text. Any other as it is."""
    import polars as pl

    if not isinstance(column.dtype, pl.Extension):
        return column
    stored = column.alias("").ext.storage()
    details = column.dtype.ext_metadata() or "{}"
    match column.dtype.ext_name():
        case "pandas.period":
            stored = _starts(stored, json.loads(details)["freq"], column.name)
        case "pandas.interval":
            closed = json.loads(details)["closed"]
            left, right = stored.struct.unnest().cast(pl.String).get_columns()
            opening = "[" if closed in ("left", "both") else "("
            closing = "]" if closed in ("right", "both") else ")"
            stored = opening + left + ", " + right + closing
    return stored.alias(column.name)


def from_arrow(table: Any) -> Any:
    """An Arrow table as a Polars frame, without a copy. Polars has no wide decimals, and forgets a level's rank."""
    import polars as pl

    if not hasattr(table, "set_column"):
        return pl.DataFrame(table)
    orders = {}
    for at, column in enumerate(table.schema):
        if str(column.type).startswith("decimal256"):
            table = table.set_column(at, column.name, table.column(at).cast("float64"))
        elif getattr(column.type, "ordered", False) and "string" in str(column.type.value_type):
            chunks = getattr(table.column(at), "chunks", [table.column(at)])
            orders[at] = as_enum(chunks)
    frame = pl.DataFrame(table)
    for at, order in orders.items():  # by position, since Polars renames a column that has no name
        frame.replace_column(at, frame.to_series(at).alias("").cast(order).alias(frame.columns[at]))
    return frame


def as_enum(chunks: Iterable[Any]) -> Any:
    """The Polars type that has the levels of some Arrow dictionary arrays, in their order."""
    import polars as pl

    return pl.Enum(list({level: None for chunk in chunks for level in chunk.dictionary.to_pylist()}))


def refusal(name: str, dtype: object) -> InputTypeError:
    return InputTypeError(
        f"Column {name!r} holds {dtype}, which cannot be read. Convert it, or remove it from the data."
    )


def _starts(ordinals: Any, frequency: str, name: str) -> Any:
    """pandas counts periods from the one that holds the start of 1970."""
    import polars as pl

    counts = ordinals.fill_null(0).to_numpy()
    if frequency == "Q-DEC":
        starts = (3 * counts).astype("datetime64[M]")
    elif frequency == "W-SUN":  # week 1 began on Monday, 29 December 1969
        starts = (7 * counts - 10).astype("datetime64[D]")
    elif unit := _PERIOD_UNITS.get(frequency.removesuffix("-DEC")):
        starts = counts.astype(f"datetime64[{unit}]")
    else:
        raise refusal(name, f"periods of the frequency {frequency}")
    moments = pl.Series(starts.astype("datetime64[us]"))
    return moments.scatter(ordinals.is_null().arg_true(), None)
