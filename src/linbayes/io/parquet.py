"""Parquet, whose columns come with their types."""

import io
import json
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from linbayes.core.errors import listed
from linbayes.io.arrow_types import as_enum, plain, refusal
from linbayes.io.cells import Cells, Origin

_MOST_DIGITS = 38  # of a decimal that Polars can hold


def read(file: BinaryIO, size: int, origin: Origin, select: Callable[[list[str]], list[str]]) -> Iterator[Cells]:
    """Each batch is a query of its own, so that the pages it mapped are let go before the next."""
    file = file if origin.is_file else io.BytesIO(file.read())
    table = pl.scan_parquet(file, hive_partitioning=False)
    height = table.select(pl.len()).collect().item()
    dtypes = table.collect_schema()
    names = [name for name in select(dtypes.names()) if name in dtypes]
    for name in names:
        if isinstance(dtype := dtypes[name], pl.Decimal) and (dtype.precision or 0) > _MOST_DIGITS:
            raise origin.error(str(refusal(name, f"decimals of {dtype.precision} digits")))
    table = table.select(pl.selectors.by_name(names or dtypes.names()[:1]))
    if categorical := [name for name in names if dtypes[name] == pl.Categorical]:
        orders = _orders(file, _ordered_by_pandas(file, categorical), origin)
        table = table.with_columns(pl.selectors.by_name(name).cast(order) for name, order in orders.items())
    step = max(height, 1)
    if size > 0 and height:
        sample = table.head(1000).collect()
        step = max(int(size / max(sample.estimated_size() / sample.height, 8 * sample.width)), 1)
    for start in range(0, max(height, 1), step):
        frame = table.slice(start, step).collect()
        frame = frame.with_columns(plain(column) for column in frame if isinstance(column.dtype, pl.Extension))
        yield Cells(origin, frame, np.arange(start + 1, start + frame.height + 1))


def _ordered_by_pandas(file: BinaryIO, names: list[str]) -> list[str]:
    columns = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("columns", [])
    ordered = {column.get("field_name") for column in columns if (column.get("metadata") or {}).get("ordered")}
    return [name for name in names if name in ordered]


def _orders(file: BinaryIO, names: list[str], origin: Origin) -> dict[str, pl.Enum]:
    """The order of a column's levels is that of each row group's dictionary, which only PyArrow shows."""
    if not names:
        return {}
    try:
        from pyarrow.parquet import ParquetFile
    except ImportError:
        origin.warn(f"the levels of {listed(names)} lose their order. To keep it, install pyarrow.")
        return {}
    stored = ParquetFile(file)
    groups = range(stored.num_row_groups)
    return {
        name: as_enum(chunk for group in groups for chunk in stored.read_row_group(group, [name])[name].chunks)
        for name in names
    }
