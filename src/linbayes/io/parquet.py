"""Parquet, whose columns come with their types."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from linbayes.io.arrow_types import plain, refusal
from linbayes.io.cells import Cells, Origin

_MOST_DIGITS = 38  # of a decimal that Polars can hold


def read(file: BinaryIO, size: int, origin: Origin, select: Callable[[list[str]], list[str]]) -> Iterator[Cells]:
    """Each batch is a query of its own, so that the pages it mapped are let go before the next."""
    table = pl.scan_parquet(file if origin.is_file else file.read(), hive_partitioning=False)
    height = table.select(pl.len()).collect().item()
    dtypes = table.collect_schema()
    names = [name for name in select(dtypes.names()) if name in dtypes]
    for name in names:
        if isinstance(dtype := dtypes[name], pl.Decimal) and (dtype.precision or 0) > _MOST_DIGITS:
            raise origin.error(str(refusal(name, f"decimals of {dtype.precision} digits")))
    table = table.select(pl.selectors.by_name(names or dtypes.names()[:1]))
    step = max(height, 1)
    if size > 0 and height:
        sample = table.head(1000).collect()
        step = max(int(size / max(sample.estimated_size() / sample.height, 8 * sample.width)), 1)
    for start in range(0, max(height, 1), step):
        frame = table.slice(start, step).collect()
        frame = frame.with_columns(plain(column) for column in frame if isinstance(column.dtype, pl.Extension))
        yield Cells(origin, frame, np.arange(start + 1, start + frame.height + 1))
