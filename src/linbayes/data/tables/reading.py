"""A table from a file, whole or in batches."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from linbayes.core.errors import InputError
from linbayes.core.typing import FilePath
from linbayes.data.tables.options import ReadOptions


def read_table(path: FilePath, *, types: Mapping[str, Any] | None = None, **options: Any) -> pl.DataFrame:
    """Read a CSV, TSV, Parquet or JSON Lines file; "-" is standard input."""
    given = ReadOptions(**options)
    suffix = Path(path).suffix.lower()
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        if suffix == ".parquet":
            frame = pl.read_parquet(data)
        elif suffix in (".jsonl", ".ndjson"):
            frame = pl.read_ndjson(data)
        else:
            separator = given.separator or ("\t" if suffix == ".tsv" else ",")
            missing = ["NA", *given.missing]
            frame = pl.read_csv(
                data, separator=separator, null_values=missing, infer_schema_length=None, try_parse_dates=True
            )
        kinds = {"number": pl.Float64, "text": pl.String, "date": pl.Datetime}
        return frame.cast(
            {name: kinds.get(kind, kind) for name, kind in (types or {}).items() if name in frame}
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error}") from error


def read_batches(
    path: FilePath, *, columns: Sequence[str] | None = None, **options: Any
) -> Iterator[pl.DataFrame]:
    frame = read_table(path, **options)
    yield from (frame if columns is None else frame[list(columns)]).iter_slices(200_000)
