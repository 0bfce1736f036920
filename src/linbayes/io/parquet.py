"""Parquet, whose columns come with their types."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from linbayes.io.cells import Cells, Origin


def read(file: BinaryIO, size: int, origin: Origin, select: Callable[[list[str]], list[str]]) -> Iterator[Cells]:
    """Each batch is a query of its own, so that the pages it mapped are let go before the next."""
    table = pl.scan_parquet(file if origin.is_file else file.read(), hive_partitioning=False)
    table = table.select(pl.selectors.by_name(select(table.collect_schema().names())))
    height = table.select(pl.len()).collect().item()
    step = max(height, 1)
    if size > 0 and height:
        sample = table.head(1000).collect()
        step = max(int(size / max(sample.estimated_size() / sample.height, 8 * sample.width)), 1)
    for start in range(0, max(height, 1), step):
        frame = table.slice(start, step).collect()
        yield Cells(origin, frame, np.arange(start + 1, start + frame.height + 1))
