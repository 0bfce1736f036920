"""Dates with years of two digits in frames that come one after another, whose century all of them must settle."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from linbayes.io import dates
from linbayes.io.cells import Cells, Origin
from linbayes.io.columns import Column, likely_kind
from linbayes.io.options import ReadOptions

Frames = Callable[[], Iterable[tuple[pl.DataFrame, int, str]]]  # each with its first row's number, and its source


@dataclass
class Centuries:
    """Reads the strings of such columns as dates, and leaves all other columns as they are."""

    origin: Origin
    columns: dict[str, Column]

    @classmethod
    def of(cls, head: pl.DataFrame, frames: Frames, apart_from: Collection[object]) -> "Centuries":
        def again() -> Iterator[Cells]:
            return (_cells(origin, *batch) for batch in frames())

        origin = Origin("", ReadOptions(), unit="row", is_whole=False, is_frame=True, again=again)
        names = [name for name, dtype in head.schema.items() if dtype == pl.String and name not in apart_from]
        return cls(origin, {name: Column() for name in names if has_short_years(head[name].alias(""))})

    def read(self, frame: pl.DataFrame, start: int, source: str) -> pl.DataFrame:
        for name, column in self.columns.items():
            batch = replace(_cells(self.origin, frame, start, source), column=name)
            frame = frame.with_columns(column.read(frame[name].alias(""), batch).alias(name))
        return frame


def has_short_years(text: pl.Series) -> bool:
    return likely_kind(text) == "date" and dates.has_short_years(text.drop_nulls().head(200))


def _cells(origin: Origin, frame: pl.DataFrame, start: int, source: str) -> Cells:
    return Cells(replace(origin, name=source), frame, np.arange(start, start + frame.height))
