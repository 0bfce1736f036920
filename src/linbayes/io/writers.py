"""A writer for each table format, batch by batch, so that users' text stays text in a spreadsheet and a terminal."""

import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import polars as pl

from linbayes.core.errors import InputError, listed
from linbayes.io.stacking import widened

Frames = Iterable[pl.DataFrame]

_FORMULA = r"^\s*[=+\-@＝＋－＠]"
_NUMBER = r"(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?%?"
_HARMLESS = rf"^\s*(?:[+-]+|[+-]{_NUMBER})\s*$"
_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {chr(code): ascii(chr(code))[1:-1] for code in _CONTROLS}


def print_csv(frames: Frames) -> None:
    sys.stdout.flush()
    _stream_csv(frames, _to_standard_output, ",", terminal=sys.stdout.isatty())


def _to_standard_output(text: str) -> None:
    """In UTF-8 whatever the locale, unless the stream takes only text, as a notebook's does."""
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(text.encode())
    else:
        sys.stdout.write(text)
    sys.stdout.flush()


def _write_csv(frames: Frames, path: Path, separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        _stream_csv(frames, file.write, separator, terminal=file.isatty())


def _stream_csv(frames: Frames, write: Callable[[str], object], separator: str, terminal: bool) -> None:
    def emit(frame: pl.DataFrame) -> None:
        texts = [column for column in frame if column.dtype in (pl.String, pl.Categorical, pl.Enum)]
        frame = frame.with_columns(_inert(column, terminal) for column in texts)
        spans = [column for column in frame if column.dtype == pl.Duration]
        frame = frame.with_columns(span.dt.to_string() for span in spans)
        empty = '""' if frame.width == 1 else ""  # an empty line would not count as a row
        write(frame.write_csv(separator=separator, include_header=False, null_value=empty))

    for index, frame in enumerate(frames):
        if nested := [column.name for column in frame if column.dtype.is_nested() or column.dtype == pl.Binary]:
            raise InputError(f"CSV cannot hold the lists, records or bytes in {listed(nested)}. Write Parquet.")
        if index == 0:
            emit(pl.DataFrame([[name] for name in frame.columns], orient="col"))
        emit(frame)


def _inert(column: pl.Series, terminal: bool) -> pl.Series:
    text = column.alias("").cast(pl.String)  # Polars would take a name like ^a$ for a pattern
    if (formula := text.str.contains(_FORMULA)).any():
        text = ("'" + text).zip_with(formula & ~text.str.contains(_HARMLESS), text)
    return (text.str.replace_many(_ESCAPES) if terminal else text).alias(column.name)


def _write_json_lines(frames: Frames, path: Path) -> None:
    with path.open("wb") as file:
        for frame in frames:
            if raw := [column.name for column in frame if "Binary" in str(column.dtype)]:
                raise InputError(f"JSON cannot hold the bytes in {listed(raw)}. Write Parquet.")
            frame.write_ndjson(file)


def _write_parquet(frames: Frames, path: Path) -> None:
    """Parquet needs its types first and a later batch may widen one, so the batches wait on disk."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent if path.is_file() else None) as folder:
        parts = []
        for index, frame in enumerate(frames):
            frame.write_parquet(part := Path(folder, str(index)), compression="lz4")
            parts.append(pl.scan_parquet(part, glob=False))
        with path.open("wb") as file:
            widened(parts or [pl.LazyFrame()]).sink_parquet(file)


WRITERS: dict[str, Callable[[Frames, Path], None]] = {
    ".csv": partial(_write_csv, separator=","),
    ".tsv": partial(_write_csv, separator="\t"),
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
