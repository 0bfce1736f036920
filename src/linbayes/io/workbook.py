"""Spreadsheets. Their cells are written out as text, and then understood as a CSV file's are."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO, Any, BinaryIO

import numpy as np
import polars as pl

from linbayes.core.errors import InputError, LimitError, listed
from linbayes.io.cells import Cells, Origin
from linbayes.io.header import Row, column_names, find_header
from linbayes.io.options import option

LARGEST_UNPACKED = 1 << 31
MOST_CELLS = 100_000_000
_WIDEST_SHEET = 16_384
_FILLED_CELL = re.compile(rb' r="([A-Za-z]{1,99})([0-9]{1,99})"[^<>/]*>')


def read(file: BinaryIO, size: int, origin: Origin) -> Iterator[Cells]:
    import fastexcel

    data = file.read()
    try:
        if data.startswith(b"PK"):
            _check_size(data, origin)
        book = fastexcel.read_excel(data)
        grid = _grid(book, _sheet(book, origin))
    except InputError:
        raise
    except (fastexcel.FastExcelError, RuntimeError, ValueError) as error:  # the last two from zipfile
        reason = str(error).partition("\n")[0]
        raise origin.error(f"the workbook is damaged, or locked by a password ({reason}).") from None
    lines = np.arange(1, grid.height + 1)
    head = grid.head((origin.options.header_row or 0) + 200).fill_null("").iter_rows()
    rows = [Row(line, [cell.strip() for cell in cells], line) for line, cells in enumerate(head, 1)]
    header = find_header(rows, origin)
    blank = grid.select(pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == "")).to_series()
    grid.columns = column_names(header, origin)
    cells = Cells(origin, grid, lines).without(np.flatnonzero(blank.to_numpy() | (lines <= header.last_line)))
    yield cells.data_rows(header.cells)


def _check_size(data: bytes, origin: Origin) -> None:
    """A sheet is loaded as a full rectangle, however few of its cells are filled."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(name.endswith((".xml", ".rels")) for name in archive.namelist()):
            raise origin.error("this is a saved model or a zip archive. Give a table, such as a CSV file.")
        if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
            raise LimitError(f"{origin.name} unpacks to over {LARGEST_UNPACKED >> 30} GB. Save it as CSV.")
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            height, width = _extent(archive.open(name))
            if width > _WIDEST_SHEET or height * width > MOST_CELLS:
                raise LimitError(
                    f"{origin.name} has a sheet of {height:,} rows by {width:,} columns, past the limit of "
                    f"{MOST_CELLS:,} cells. Delete any stray cell beyond the table, or save it as CSV."
                )


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """The last row and column that hold anything. The size that a sheet declares is often wrong."""
    height = width = 0
    while xml := sheet.read(1 << 22):
        if found := _FILLED_CELL.findall(xml):
            columns, rows = map(set, zip(*found, strict=True))
            height, width = max(height, *map(int, rows)), max(width, *map(_column_number, columns))
    return height, width


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _sheet(book: Any, origin: Origin) -> Any:
    """The sheet asked for, or else the largest that is visible."""
    names, chosen = book.sheet_names, origin.options.sheet
    if chosen is not None:
        numbered = {str(index + 1): name for index, name in enumerate(names)}
        known = numbered | {name.casefold(): name for name in names}
        if (name := known.get(str(chosen).casefold())) is None:
            raise origin.error(f"{option('sheet', chosen)} is none of the sheets {listed(names)}.")
        return _load(book, name)
    sheets = [_load(book, name) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
    if not sheets:
        raise origin.error("the workbook is empty.")
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if others := [sheet.name for sheet in sheets if sheet is not largest]:
        origin.warn(f"read the largest sheet, {largest.name!r}. For another, pass {option('sheet', others[0])}.")
    return largest


def _load(book: Any, name: str, dtype: str = "string") -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _grid(book: Any, sheet: Any) -> pl.DataFrame:
    """fastexcel rounds a number to nine decimals when it writes it as text, so the digits are read apart."""
    texts, values = sheet.to_polars(), _load(book, sheet.name, "float").to_polars()
    columns = []
    for text, value in zip(texts, values, strict=True):
        rounded = (text.cast(pl.Float64, strict=False) != value).fill_null(False)
        text = value.cast(pl.String).zip_with(rounded, text).alias(text.name)
        columns.append(text.str.strip_prefix("1899-12-31 ").str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))
    return pl.DataFrame(columns)
