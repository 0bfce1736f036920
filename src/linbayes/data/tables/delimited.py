"""CSV and its relatives. Polars splits regular blocks; the csv module splits the rest, or names the fault."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import numpy as np
import polars as pl

from linbayes.core.typing import Array
from linbayes.data.tables import labels, numbers
from linbayes.data.tables.cells import Cells, Origin, folded, from_rows
from linbayes.data.tables.decoding import LONGEST_LINE, blocks, decoded
from linbayes.data.tables.header import Row, column_names, find_header
from linbayes.data.tables.options import option

_SEPARATORS = "\t;|,"  # in a tie, the comma is the likeliest to be part of a cell


def read(file: BinaryIO, size: int, origin: Origin) -> Iterator[Cells]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    stream = blocks(file, size, origin, quoted=True)
    block = next(stream, b"")
    head = _head(block, origin)
    separator = origin.options.separator or _separator(head, origin)
    rows = _rows(head, separator)
    header = find_header(rows, origin)
    names = column_names(header, origin)
    body = [row for row in rows if row.line > header.line and len(row.cells) == len(names)]
    splitter = _Splitter(origin, separator, header, names, _float_columns(names, body, origin))
    while block:
        yield splitter.split(block).data_rows(header.cells)
        block = next(stream, b"")


def _head(block: bytes, origin: Origin) -> list[str]:
    """The first lines, enough to pass any title and see some data."""
    lines, stream = [], io.BytesIO(block)
    wanted = (origin.options.header_row or 0) + 12
    for line in islice(stream, wanted + 1000):
        lines.append(line)
        wanted += line.startswith(b"#") or not line.strip()
        if len(lines) >= wanted + (200 if stream.tell() < 1 << 16 else 0):
            break
    head = _lines(decoded(b"".join(lines), 1, origin))
    if head and head[0].startswith("```"):
        raise origin.error("this is a code fence. Delete it, and the one below the table.", 1)
    return head


def _lines(text: str) -> list[str]:
    """Only a line feed ends a line, as for Polars; a stray carriage return is a space."""
    return [line.rstrip("\r").replace("\r", " ") + "\n" for line in text.removesuffix("\n").split("\n")]


def _rows(lines: list[str], separator: str) -> list[Row]:
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader, rows, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    for cells in reader:
        if line or not re.match('"?sep=', lines[0]):
            rows.append(Row(line + 1, [cell.strip() for cell in cells], reader.line_num))
        line = reader.line_num
    return rows


def _separator(lines: list[str], origin: Origin) -> str:
    """The character that cuts the most rows into the same number of cells."""
    if declared := re.match('"?sep=([\t -!#-~])', lines[0]):
        return declared[1]
    lines = lines[max((origin.options.header_row or 0) - 1, 0) :]
    lines = [line for line in lines if not line.startswith("#") and line.strip()] or lines
    text = "".join(lines)
    scores = {mark: _agreement(lines, mark) for mark in _SEPARATORS if mark in text}
    best = max(scores, key=scores.__getitem__, default=",")
    if best == "," and lines and numbers.is_bare(lines[-1].strip()) and "," not in lines[0]:
        if not any("," in line and not numbers.is_bare(line.strip()) for line in lines):
            return ";"  # one column with decimal commas
    if scores.get(best, 0) >= 0.3:
        return best
    words = lines[-1].split() if lines else []
    spaced = sum(map(numbers.is_bare, words)) * 2 >= len(words) and _agreement(lines, " ") > 0.9
    return " " if spaced else best


def _agreement(lines: list[str], separator: str) -> float:
    widths = Counter(len(row.cells) for row in _rows(lines, separator))
    return max((count for width, count in widths.items() if width > 1), default=0) / max(widths.total(), 1)


def _float_columns(names: list[str], rows: list[Row], origin: Origin) -> dict[str, str]:
    """The columns that begin as plain floats, each with its spelling of a missing cell."""
    found = {}
    for name, cells in zip(names, zip(*(row.cells for row in rows), strict=True), strict=False):
        if folded(name) not in origin.as_text and any(map(numbers.proves_decimal_point, cells)):
            found[name] = next((cell for cell in cells if cell and cell.lower() in labels.NO_VALUE), "NA")
    return found


@dataclass
class _Splitter:
    """Cuts one block after another into cells."""

    origin: Origin
    separator: str
    header: Row
    names: list[str]
    floats: dict[str, str]
    lines_done: int = 0

    def split(self, block: bytes) -> Cells:
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        if not block.endswith(b"\n"):
            ends = np.append(ends, len(block))
        bounds = np.concatenate([[0], ends + 1])[max(self.header.last_line - self.lines_done, 0) :]
        first_line = max(self.header.last_line, self.lines_done) + 1
        self.lines_done += len(ends)
        cells = self._regular(block, bounds, first_line) if self.separator != " " else None
        return cells or self._irregular(decoded(block[bounds[0] :], first_line, self.origin), first_line)

    def _regular(self, block: bytes, bounds: Array, first_line: int) -> Cells | None:
        """None unless Polars reads the lines between `bounds`, and finds every cell on each."""
        if (frame := self._parsed(block, block.count(b"\n", 0, bounds[0]))) is None:
            return None
        text = pl.col(pl.String)
        quoted = b'"' in block and pl.String in frame.dtypes
        if quoted and frame.select(pl.any_horizontal(text.str.contains('^ +"').any())).item():
            return None
        spans = np.ones(frame.height, int)
        if quoted and frame.height != len(bounds) - 1:
            spans += _count(frame, "\n").to_numpy()
        if spans.sum() != len(bounds) - 1:
            return None
        starts = np.cumsum(spans) - spans
        filler = f" \t\r\n{self.separator}{chr(34) * (frame.width > 1)}".encode()
        raw = {row: block[bounds[starts[row]] : bounds[starts[row] + 1]] for row in _without_values(frame)}
        blank = {row: line for row, line in raw.items() if not line.strip(filler)}
        if frame[:, -1].has_nulls():  # which is how Polars fills a short row
            marks = np.count_nonzero(np.frombuffer(block, np.uint8)[bounds[0] :] == ord(self.separator))
            marks -= b"".join(blank.values()).count(self.separator.encode())
            marks -= int(_count(frame, self.separator).sum()) if quoted else 0
            if marks != (frame.height - len(blank)) * (frame.width - 1):
                return None
        return Cells(self.origin, frame, first_line + starts, self.separator).without(list(blank))

    def _parsed(self, block: bytes, skip: int) -> pl.DataFrame | None:
        """Floats are parsed on the spot until one fails. Integers are not, for their leading zeros."""
        try:
            return pl.read_csv(
                block
                if block.endswith(b"\n") or not block.endswith(self.separator.encode())
                else block + b"\n",
                has_header=False,
                skip_lines=skip,
                separator=self.separator,
                schema={name: pl.Float64 if name in self.floats else pl.String for name in self.names},
                null_values=self.floats or None,
                missing_columns="insert",
            )
        except (pl.exceptions.PolarsError, OSError):
            floats, self.floats = self.floats, {}
            return self._parsed(block, skip) if floats else None

    def _irregular(self, text: str, first_line: int) -> Cells:
        width, texts, rows, lines = len(self.names), _lines(text), [], []
        named = max(index + 1 for index, name in enumerate(self.header.cells) if name)
        skipped = set(self.origin.options.skip_lines)
        for line, cells in self._records(texts, first_line, skipped):
            if not "".join(cells).strip() and (width > 1 or '"' not in texts[line - first_line]):
                continue
            if len(cells) < named or "".join(cells[width:]).strip():
                raise self.origin.error(
                    f"this line has {len(cells)} cell{'s' * (len(cells) > 1)} and the header (line {self.header.line or 1}) has {width}. "
                    f"Correct it, or leave it out with {option('skip_lines', line)}. If the layout was "
                    f"misjudged, give {option('separator', ';')} or {option('header_row', line)}.",
                    line,
                )
            rows.append(cells if len(cells) == width else [*cells, *[None] * width][:width])
            lines.append(line)
        return Cells(self.origin, from_rows(rows, self.names), np.array(lines, int), self.separator)

    def _records(self, lines: list[str], first_line: int, skipped: set[int]) -> Iterator[tuple[int, list]]:
        """Each record with its line. One whose quotes break the rules is taken to end with its line."""
        if self.separator == " ":
            lines = [line.strip() for line in lines]
        at = 0
        while at < len(lines):
            start = at
            rest = map(lines.__getitem__, range(start, len(lines)))
            reader = csv.reader(rest, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    if first_line + at not in skipped:
                        yield first_line + at, cells
                    at = start + reader.line_num
            except csv.Error:
                if first_line + at not in skipped:
                    yield first_line + at, self._misquoted(lines[at], first_line + at)
                at += 1

    def _misquoted(self, text: str, line: int) -> list[str]:
        if self.separator == "\t":  # where quotes are often just characters
            return text.removesuffix("\n").split("\t")
        if text.count('"') % 2 == 0:
            return next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        remedy = f"Close it, or leave the line out with {option('skip_lines', line)}."
        raise self.origin.error(f"a quote is opened and never closed. {remedy}", line)


def _count(frame: pl.DataFrame, character: str) -> pl.Series:
    """How often each row's cells hold the character."""
    counts = pl.col(pl.String).str.count_matches(character, literal=True)
    return frame.select(pl.sum_horizontal(counts)).to_series()


def _without_values(frame: pl.DataFrame) -> list[int]:
    rows = None
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):
        column = column if rows is None else column.gather(rows)
        empty = column.is_null() | (column.str.strip_chars() == "" if column.dtype == pl.String else False)
        if (rows := empty.arg_true() if rows is None else rows.filter(empty)).is_empty():
            break
    return [] if rows is None else rows.to_list()
