"""Delimited lines by the csv module: slower than Polars, but it bears irregular lines and can name them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from linbayes.io import numbers
from linbayes.io.cells import Origin
from linbayes.io.decoding import LONGEST_LINE, decoded
from linbayes.io.header import Row
from linbayes.io.options import option

_SEPARATORS = "\t;|,"  # in a tie, the comma is the likeliest to be part of a cell
_DECLARATION = re.compile('"?sep=([\t -!#-~])')  # a first line that Excel obeys


def split_lines(block: bytes, first_line: int, origin: Origin) -> list[str]:
    """Only a line feed ends a line, as for Polars; a stray carriage return is a space."""
    lines = decoded(block, first_line, origin).removesuffix("\n").split("\n")
    return [line.rstrip("\r").replace("\r", " ") + "\n" for line in lines]


def first_lines(block: bytes, origin: Origin) -> list[str]:
    """Enough lines to pass any title and see some data."""
    if block.startswith(b"```"):
        raise origin.error("this is a code fence. Delete it, and the one below the table.", 1)
    stream, least = io.BytesIO(block), (origin.options.header_row or 0) + 12
    for count, line in enumerate(islice(stream, least + 1000), 1):
        least += line.startswith(b"#") or line.isspace()
        if count >= least + (200 if stream.tell() < 1 << 15 else 0):
            break
    return split_lines(block[: stream.tell()], 1, origin)


def find_separator(lines: list[str], origin: Origin) -> str:
    """The character that cuts the most rows into the same number of cells."""
    if declared := _DECLARATION.match(lines[0]):
        return declared[1]
    lines = lines[max((origin.options.header_row or 0) - 1, 0) :] or lines
    lines = [line for line in lines if not line.startswith("#") and line.strip()] or lines
    text = "".join(lines)
    scores = {mark: _agreement(lines, mark) for mark in _SEPARATORS if mark in text}
    is_amid = {mark: mark in lines[0].rstrip(f"{mark}\n") for mark in scores}  # else it may only pad the lines
    best = max(scores, key=lambda mark: (scores[mark], is_amid[mark]), default=",")
    if "," not in lines[0] and scores.keys() == {","}:
        with_commas = (line.strip() for line in lines if "," in line)
        if all(map(numbers.is_bare, with_commas)):
            return ";"  # one column, with decimal commas
    if scores.get(best, 0) >= 0.3:
        return best
    words = lines[-1].split()
    mostly_numbers = 2 * len(list(filter(numbers.is_bare, words))) >= len(words)
    return " " if mostly_numbers and _agreement(lines, " ") > 0.9 else best


def find_padding(rows: list[Row], separator: str) -> tuple[str, re.Pattern[bytes]] | None:
    """The name of the marks that end the lines without being the separator, and a pattern for them.

    A spreadsheet that splits a file at the wrong mark saves every line with the same number of that mark.
    """
    table = [row.cells for row in rows if len(row.cells) > 1]
    for mark, name in (",", "commas"), (";", "semicolons"):
        padded = [cells[-1] for cells in table if cells[-1].endswith(mark)] if mark != separator else []
        counts = {"".join(cells).count(mark) for cells in table}
        after_numbers = sum(1 for cell in padded if numbers.is_bare(cell.rstrip(mark)))
        last_numbers = sum(1 for cells in table if numbers.is_bare(cells[-1].rstrip(mark)))
        if padded and (len(counts) == 1 or (after_numbers and 2 * last_numbers > len(table))):
            return name, re.compile(mark.encode() + rb'+(?="?\r*$)', re.M)
    return None


def rows(lines: list[str], separator: str) -> list[Row]:
    """The rows at the top of a file, where any fault is still forgiven."""
    reader, found, line = _reader(iter(lines), separator, strict=False), [], 0
    for cells in reader:
        if line or not _DECLARATION.match(lines[0]):
            found.append(Row(line + 1, [cell.strip() for cell in cells], reader.line_num))
        line = reader.line_num
    return found


def records(lines: list[str], first_line: int, separator: str, origin: Origin) -> Iterator[tuple[int, list]]:
    """Each record with its line. One whose quotes break the rules is taken to end with its line."""
    at, skipped = 0, set(origin.options.skip_lines)
    while (start := at) < len(lines):
        reader = _reader(map(lines.__getitem__, range(start, len(lines))), separator, strict=True)
        try:
            for cells in reader:
                if first_line + at not in skipped:
                    yield first_line + at, cells
                at = start + reader.line_num
        except csv.Error:
            if first_line + at not in skipped:
                yield first_line + at, _misquoted(lines[at], first_line + at, separator, origin)
            at += 1


def _reader(lines: Iterator[str], separator: str, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    lines = map(str.strip, lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _agreement(lines: list[str], separator: str) -> float:
    widths = Counter(map(len, _reader(iter(lines), separator, strict=False)))
    return max((count for width, count in widths.items() if width > 1), default=0) / widths.total()


def _misquoted(text: str, line: int, separator: str, origin: Origin) -> list[str]:
    if separator == "\t":  # where quotes are often just characters
        return text.removesuffix("\n").split("\t")
    if text.count('"') % 2 == 0:
        return next(_reader(iter([text]), separator, strict=False))
    remedy = f"Close it, or leave the line out with {option('skip_lines', line)}."
    raise origin.error(f"a quote is opened and never closed. {remedy}", line)
