"""The rows of several frames as one."""

from collections.abc import Sequence
from typing import TypeVar

import polars as pl

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def widened(frames: Sequence[Frame]) -> Frame:
    """Each column takes the widest of its types. Polars knows none for two orders of levels, so they lose them."""
    schemas = [frame.collect_schema() for frame in frames]
    ordered = {name for schema in schemas for name, dtype in schema.items() if isinstance(dtype, pl.Enum)}
    if mixed := [name for name in ordered if len({schema[name] for schema in schemas} - {pl.Null()}) > 1]:
        unordered = pl.selectors.by_name(mixed).cast(pl.String).cast(pl.Categorical)
        frames = [frame.with_columns(unordered) for frame in frames]
    return pl.concat(frames, how="vertical_relaxed", parallel=False)
