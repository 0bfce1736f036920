"""JSON Lines: one object a line."""

import json
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from linbayes.io.cells import Cells, Origin, from_rows
from linbayes.io.decoding import blocks, decoded
from linbayes.io.options import option

_MOST_KEYS_IN_ORDER = 32  # Polars shuffles the keys of a larger object


def read(file: BinaryIO, size: int, origin: Origin) -> Iterator[Cells]:
    first_line, skipped = 1, set(origin.options.skip_lines)
    for block in blocks(file, size, origin):
        texts = decoded(block, first_line, origin).removesuffix("\n").split("\n")
        kept = {line: text for line, text in enumerate(texts, first_line) if text.strip() and line not in skipped}
        first_line += len(texts)
        if kept:
            frame = None if skipped else _regular(block, len(kept))
            frame = _irregular(kept, origin) if frame is None else _in_order(frame, next(iter(kept.values())))
            yield Cells(origin, frame, np.array(list(kept)))


def _regular(block: bytes, height: int) -> pl.DataFrame | None:
    try:
        frame = pl.read_ndjson(block, infer_schema_length=None)
    except (pl.exceptions.PolarsError, OSError):
        return None
    return frame if frame.height == height and frame.width else None


def _in_order(frame: pl.DataFrame, first_line: str) -> pl.DataFrame:
    """The first object's keys as it has them, and then the others by name."""
    if frame.width <= _MOST_KEYS_IN_ORDER:
        return frame
    rank = {name: at for at, name in enumerate(json.loads(first_line))}
    names = sorted(frame.columns, key=lambda name: (rank.get(name, len(rank)), name))
    return frame.select(pl.selectors.by_name(names))


def _irregular(texts: dict[int, str], origin: Origin) -> pl.DataFrame:
    """Mixed types, and the NaN that Python writes, become text to be understood as in a CSV file."""
    records = [_record(text, line, origin) for line, text in texts.items()]
    if not (names := list({name: None for record in records for name in record})):
        raise origin.error("its objects have no keys.")
    rows = [[_text(record.get(name)) for name in names] for record in records]
    return from_rows(rows, [str(_text(name)) for name in names])


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can hold half of an emoji
    return None if value is None else json.dumps(value)


def _record(text: str, line: int, origin: Origin) -> dict:
    try:
        if isinstance(record := json.loads(text), dict):
            return record
    except (ValueError, RecursionError):
        pass
    remedy = f"Write one object on each line, or leave this one out with {option('skip_lines', line)}."
    raise origin.error(f"this line is not a JSON object. {remedy}", line)
