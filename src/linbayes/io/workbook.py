"""Spreadsheets. Their cells are written out as text, and then understood as a CSV file's are."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from linbayes.core.errors import InputError, listed
from linbayes.io.blanks import blanked
from linbayes.io.cells import Cells, Origin
from linbayes.io.header import Row, column_names, find_header
from linbayes.io.options import option
from linbayes.io.xlsx import Area, Layout, read_layouts

_DAY = 86_400_000  # in milliseconds
_LONGEST_DURATION = 3660 * _DAY


def read(file: BinaryIO, size: int, origin: Origin) -> Iterator[Cells]:
    import fastexcel

    data = file.read()
    try:
        layouts = read_layouts(data, origin) if data.startswith(b"PK") else {}
        book = fastexcel.read_excel(data)
        sheet = _sheet(book, origin)
        layout = layouts.get(sheet.name, Layout())
        first_column = sheet.selected_columns[0].absolute_index if sheet.width else 0
        grid = _grid(book, sheet, {column - first_column for column in layout.durations})
    except InputError:
        raise
    except (fastexcel.FastExcelError, RuntimeError, ValueError, SyntaxError) as error:  # some from zipfile and XML
        reason = str(error).partition("\n")[0]
        raise origin.error(f"the workbook is damaged, or locked by a password ({reason}).") from None
    if layout.uncomputed:
        origin.warn(
            f"formulas have no stored value ({layout.uncomputed:,}, from cell {layout.first_formula} on). "
            "They were read as missing, or as the 0 that stands in. Open the workbook in a spreadsheet and save it."
        )
    merged = [area.shifted(-first_column) for area in layout.merged]
    grid = _filled(grid, [replace(area, right=area.left) for area in merged])
    lines = np.arange(1, grid.height + 1)
    head = grid.head((origin.options.header_row or 0) + 200).fill_null("").iter_rows()
    rows = [Row(line, [cell.strip() for cell in cells], line) for line, cells in enumerate(head, 1)]
    header = find_header(rows, origin)
    # Across columns, only the table's own cells are filled: not a title, and not a note from the first column on.
    grid = _filled(grid, [area for area in merged if area.top >= header.last_line and 0 < area.left < area.right])
    blank = grid.select(pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == "")).to_series()
    grid.columns = column_names(header, origin)
    cells = Cells(origin, grid, lines).without(np.flatnonzero(blank.to_numpy() | (lines <= header.last_line)))
    yield cells.data_rows(header.cells)


def _filled(grid: pl.DataFrame, areas: list[Area]) -> pl.DataFrame:
    """With the value of each area's first cell in all its cells."""
    sources: dict[tuple[int, int], list[Area]] = {}
    for area in areas:
        if area.left >= 0 and area.top < grid.height:
            for column in range(area.left, min(area.right + 1, grid.width)):
                sources.setdefault((area.left, column), []).append(area)
    columns = grid.get_columns()
    for (source, column), found in sources.items():
        top = np.full(grid.height, -1)
        for area in found:
            top[area.top : area.bottom + 1] = area.top
        rows = np.flatnonzero(top >= 0)
        columns[column] = columns[column].clone().scatter(rows, grid.to_series(source).gather(top[rows]))
    return pl.DataFrame(columns)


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


def _grid(book: Any, sheet: Any, durations: set[int]) -> pl.DataFrame:
    """fastexcel rounds a number to nine decimals when it writes it as text, so the digits are read apart."""
    texts = sheet.to_polars()
    values = _load(book, sheet.name, "float").to_polars()
    has_early_dates = any(text.str.contains(r"^(18\d|190|191)\d-\d\d-\d\d ").any() for text in texts)
    serials = _load(book, sheet.name, "duration").to_polars() if has_early_dates or durations else None
    columns = []
    for at, (text, value) in enumerate(zip(texts, values, strict=True)):
        rounded = (text.cast(pl.Float64, strict=False) != value).fill_null(False)
        text = value.cast(pl.String).zip_with(rounded, text).alias(text.name)
        if serials is not None:
            text = _with_times(text, serials[text.name].dt.total_milliseconds(), at in durations)
        columns.append(text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))
    return pl.DataFrame(columns)


def _with_times(text: pl.Series, serial: pl.Series, is_duration: bool) -> pl.Series:
    """A time or a duration is stored as a date just after the workbook's epoch, which is in 1899 or 1904."""
    are_days = ((serial % _DAY == 0) & (serial > 0)).all()
    if not is_duration and (are_days or (serial.abs() > _LONGEST_DURATION).any()):
        serial = blanked(serial, serial >= _DAY)  # which leaves only what can be no date
    span = serial.abs()
    sign = pl.Series(["-"]).new_from_index(0, len(text)).zip_with(serial < 0, pl.Series([""]))
    hours = (span // 3_600_000).cast(pl.String)
    rest = (span % 3_600_000 * 1_000_000).cast(pl.Time).dt.to_string(":%M:%S%.f")
    return (sign + hours + rest).fill_null(text).alias(text.name)
