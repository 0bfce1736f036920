"""CSV and its relatives. Polars splits each block, unless its lines turn out to be irregular."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.io import blanks, na, numbers, records
from linbayes.io.cells import Cells, Origin, folded_name, from_rows
from linbayes.io.decoding import blocks
from linbayes.io.header import Row, column_names, find_header
from linbayes.io.options import option

BLOCK_BYTES = 1 << 23
_STRETCH = 1 << 17  # bytes searched at a time, so that the masks stay in the cache
_all_integers = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,17})\n)+").fullmatch
_all_floats = re.compile(r"(?:-?[0-9]*+\.?[0-9]*+(?:[eE][+-]?[0-9]+)?\n)+").fullmatch


def read(file: BinaryIO, size: int, origin: Origin) -> Iterator[Cells]:
    """A whole file too is split block by block, which reuses the memory that holds its bytes."""
    if size > 0:
        yield from _batches(file, size, origin)
        return
    parts = list(_batches(file, BLOCK_BYTES, origin))
    unsettled = {name for part in parts for name, dtype in part.frame.schema.items() if dtype == pl.String}
    frame = pl.concat([_with_text(part.frame, unsettled) for part in parts])
    lines = np.concatenate([part.lines for part in parts])
    yield replace(parts[0], frame=frame, lines=lines, has_quoted_na=any(part.has_quoted_na for part in parts))


def _with_text(frame: pl.DataFrame, names: set[str]) -> pl.DataFrame:
    """A relaxed concat would do, but it takes a name like ^a$ for a pattern."""
    return frame.with_columns(frame[name].cast(pl.String) for name in names if frame[name].dtype != pl.String)


def _batches(file: BinaryIO, size: int, origin: Origin) -> Iterator[Cells]:
    stream = blocks(file, size, origin, quoted=True)
    block = next(stream, b"")
    lines = records.first_lines(block, origin)
    separator = origin.options.separator or records.find_separator(lines, origin)
    rows = records.rows(lines, separator)
    if padding := records.find_padding(rows, separator):
        origin.warn(f"left out the trailing {padding[0]} that a spreadsheet has put at the ends of the lines.")
        stream = map(partial(padding[1].sub, b""), stream)
        block = padding[1].sub(b"", block)
        rows = records.rows(records.first_lines(block, origin), separator)
    header = find_header(rows, origin)
    names = column_names(header, origin)
    body = [row.cells for row in rows if row.line > header.last_line and len(row.cells) == len(names)]
    splitter = _Splitter(origin, separator, header, names, dict(_plain_numbers(names, body, origin)))
    while block:
        yield _noting_quotes(splitter, block).data_rows(header.cells)
        block = next(stream, b"")


def _noting_quotes(splitter: "_Splitter", block: bytes) -> Cells:
    """Quotes can tell the label NA from a missing cell, and splitting takes them away."""
    if splitter.origin.is_survey:
        return replace(splitter.split(block.replace(b'"NA"', f'"{na.QUOTED_NA}"'.encode())), written=block)
    cells = splitter.split(block)
    texts = (column.alias("") for column in cells.frame if column.dtype == pl.String)
    has_quoted_na = b'"' in block and any((text == "NA").any() for text in texts) and b'"NA"' in block
    return replace(cells, has_quoted_na=has_quoted_na)


def _plain_numbers(names: list[str], rows: list[list[str]], origin: Origin) -> Iterator[tuple[str, Any]]:
    """The columns that begin as plain numbers, each with its dtype and its spelling of a missing cell."""
    for name, column in zip(names, zip(*rows, strict=True), strict=False):
        if origin.is_survey or origin.is_copied(name) or (origin.as_text and folded_name(name) in origin.as_text):
            continue
        cells = set(column) - {""}
        missing = min(cells & blanks.MISSING_NUMBER, default="NA")
        text = "\n".join([*(cells - {missing}), ""])
        if _all_integers(text):
            yield name, (pl.Int64, missing)
        elif _all_floats(text) and any(map(numbers.proves_decimal_point, cells)):
            yield name, (pl.Float64, missing)


@dataclass
class _Splitter:
    """Cuts one block after another into cells."""

    origin: Origin
    separator: str
    header: Row
    names: list[str]
    plain: dict[str, tuple[Any, str]]
    lines_done: int = 0

    def split(self, block: bytes) -> Cells:
        bounds = _line_bounds(block)
        skip = min(max(self.header.last_line - self.lines_done, 0), len(bounds) - 1)
        first_line = self.lines_done + skip + 1
        self.lines_done += len(bounds) - 1
        unpaired_quote = b'"' in block and _occurrences(block, '"', bounds[skip]) % 2
        frame = None if self.separator == " " or unpaired_quote else self._parsed(block, skip)
        cells = None if frame is None else self._regular(frame, block, bounds[skip:], first_line)
        return cells or self._irregular(block[bounds[skip] :], first_line)

    def _parsed(self, block: bytes, skip: int) -> pl.DataFrame | None:
        """Plain numbers are parsed on the spot. Once that fails, the integers wait as text; then all do."""
        floats = {name: plan for name, plan in self.plain.items() if plan[0] is pl.Float64}
        if len(floats) < len(self.plain) and _has_leading_zero(block, self.separator):
            self.plain = floats
        try:
            frame = pl.read_csv(
                block + b"\n" if block.endswith(self.separator.encode()) else block,
                has_header=False,
                skip_lines=skip,
                separator=self.separator,
                schema={name: self.plain.get(name, [pl.String])[0] for name in self.names},
                null_values={name: missing for name, (_, missing) in self.plain.items()} or None,
                missing_columns="insert",
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            if not self.plain:
                return None
        else:  # a code such as 4758E590003 overflows
            if not (
                overflowed := [cells.name for cells in frame if cells.name in floats and numbers.has_infinity(cells)]
            ):
                return frame
            self.plain = {name: plan for name, plan in self.plain.items() if name not in overflowed}
            return self._parsed(block, skip)
        self.plain = floats if len(floats) < len(self.plain) else {}
        return self._parsed(block, skip)

    def _regular(self, frame: pl.DataFrame, block: bytes, bounds: Array, first_line: int) -> Cells | None:
        """None unless the frame accounts for every line between `bounds`, and each line for every cell."""
        quoted = pl.String in frame.dtypes and b'"' in block
        spaced_quote = pl.any_horizontal(pl.col(pl.String).str.contains('^ +"').any())
        if quoted and _has_spaced_quote(block) and frame.select(spaced_quote).item():
            return None
        spans = np.ones(frame.height, int)
        if quoted and frame.height != len(bounds) - 1:
            spans += _count(frame, "\n").to_numpy()
        if spans.sum() != len(bounds) - 1:
            return None
        starts, mark = np.cumsum(spans) - spans, self.separator.encode()
        filler = b" \t\r\n" + mark + b'"' * (frame.width > 1)
        raw = {row: block[bounds[starts[row]] : bounds[starts[row] + 1]] for row in _without_values(frame)}
        blank = {row: line for row, line in raw.items() if not line.strip(filler)}
        if frame.to_series(-1).has_nulls():  # which is how Polars fills a short row
            marks = _occurrences(block, self.separator, bounds[0])
            marks -= b"".join(blank.values()).count(mark)
            marks -= int(_count(frame, self.separator).sum()) if quoted else 0
            if marks != (frame.height - len(blank)) * (frame.width - 1):
                return None
        cells = Cells(self.origin, frame, first_line + starts, self.separator).without(list(blank))
        return self._noting(cells, [first_line + starts[row] for row, line in blank.items() if mark in line])

    def _irregular(self, block: bytes, first_line: int) -> Cells:
        texts = records.split_lines(block, first_line, self.origin)
        width, rows, lines, empty = len(self.names), [], [], []
        named = max(index + 1 for index, name in enumerate(self.header.cells) if name)
        for line, cells in records.records(texts, first_line, self.separator, self.origin):
            if not "".join(cells).strip() and (width > 1 or '"' not in texts[line - first_line]):
                empty += [line] * (len(cells) > 1)
                continue
            if len(cells) < named or "".join(cells[width:]).strip():
                raise self._ragged(len(cells), line)
            rows.append(cells if len(cells) == width else [*cells, *[None] * width][:width])
            lines.append(line)
        kept = Cells(self.origin, from_rows(rows, self.names), np.array(lines, int), self.separator)
        return self._noting(kept, empty)

    def _noting(self, cells: Cells, empty: list[int]) -> Cells:
        """A line of bare separators amid the rows may be a row of missing cells, and the rest move up."""
        last = cells.lines[-1] if self.origin.is_in_part and len(cells.lines) else 0
        if amid := [line for line in empty if line < last]:
            more = f", and {len(amid) - 1:,} more like it" * (len(amid) > 1)
            self.origin.warn(f"left out a row whose cells are all empty{more}.", amid[0])
        return cells

    def _ragged(self, count: int, line: int) -> InputError:
        message = (
            f"this line has {count} cell{'s' * (count > 1)} where the table has {len(self.names)}. "
            f"Correct it, or leave it out with {option('skip_lines', line)}."
        )
        if line < self.header.last_line + 10:
            other = "," if self.separator == ";" else ";"
            message += f" If the layout was misjudged, try {option('separator', other)}"
            message += f" or {option('header_row', line)}."
        return self.origin.error(message, line)


def _stretches(block: bytes, start: int = 0, overlap: int = 0) -> Iterator[Array]:
    data = np.frombuffer(block, np.uint8)
    return (data[at : at + _STRETCH + overlap] for at in range(start, len(block), _STRETCH))


def _occurrences(block: bytes, character: str, start: int) -> int:
    return sum(int(np.count_nonzero(part == ord(character))) for part in _stretches(block, start))


def _line_bounds(block: bytes) -> Array:
    """Where each line starts, and where the last one ends."""
    ends = (np.flatnonzero(part == ord("\n")) + (at * _STRETCH + 1) for at, part in enumerate(_stretches(block)))
    return np.concatenate([[0], *ends, *([] if block.endswith(b"\n") else [[len(block)]])])


def _has_leading_zero(block: bytes, separator: str) -> bool:
    """Whether any cell may start like 007. Quotes, spaces and line feeds all come before '-' in ASCII."""
    for part in _stretches(block, overlap=2):
        opens = (part[:-2] < ord("-")) | (part[:-2] == ord(separator))
        if (opens & (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10)).any():
            return True
    return re.match(rb"0[0-9]", block) is not None


def _has_spaced_quote(block: bytes) -> bool:
    return any(((part[:-1] == ord(" ")) & (part[1:] == ord('"'))).any() for part in _stretches(block, overlap=1))


def _count(frame: pl.DataFrame, character: str) -> pl.Series:
    """How often each row's cells hold the character."""
    counts = pl.col(pl.String).str.count_matches(character, literal=True)
    return frame.select(pl.sum_horizontal(counts)).to_series()


def _without_values(frame: pl.DataFrame) -> list[int]:
    if any(column.dtype != pl.String and not column.has_nulls() for column in frame):
        return []
    rows = None
    for column in frame:
        column = column.alias("") if rows is None else column.alias("").gather(rows)
        empty = column.is_null() | (column.str.strip_chars() == "" if column.dtype == pl.String else False)
        if (rows := empty.arg_true() if rows is None else rows.filter(empty)).is_empty():
            break
    return [] if rows is None else rows.to_list()
