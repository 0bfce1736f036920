"""Finding the column names among the first rows of a file or a sheet."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise
from statistics import median_high

from linbayes.core.errors import LimitError
from linbayes.io import blanks, dates, numbers
from linbayes.io.cells import Origin
from linbayes.io.options import option

MOST_COLUMNS = 100_000
UNNAMED = "unnamed_"


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]  # stripped
    last_line: int

    @property
    def filled(self) -> int:
        """An index column has no name, yet counts as named."""
        has_index = len(self.cells) > 1 and not self.cells[0] and bool(self.cells[1])
        return len(self.cells) - self.cells.count("") + has_index

    @property
    def distinct(self) -> int:
        return len(set(self.cells[1:]) - {"", self.cells[0]}) + 1

    @property
    def is_remark(self) -> bool:
        return self.cells[0].endswith(":") or re.match(r"#\s*[^\W\d]|#\s", self.cells[0]) is not None

    def shape(self, column: int) -> str | None:
        cell = self.cells[column] if column < len(self.cells) else ""
        if cell.lower() in blanks.NO_VALUE:
            return None
        return "date" if dates.resembles(cell) else "number" if numbers.is_bare(cell) else "word"


def find_header(rows: list[Row], origin: Origin) -> Row:
    """The row of names. A file that has none gets a row of made-up ones, on line 0."""
    chosen = origin.options.header_row
    rows = [row for row in rows if any(row.cells) and row.line not in origin.options.skip_lines]
    if not rows:
        raise origin.error("the file is empty.")
    if (width := max(len(row.cells) for row in rows)) > MOST_COLUMNS:
        raise LimitError(f"{origin.name}: {width:,} columns are past the limit of {MOST_COLUMNS:,}.")
    if chosen == 0:
        return Row(0, [f"column_{index + 1}" for index in range(len(rows[0].cells))], 0)
    header = _likeliest(rows, origin) if chosen is None else next((row for row in rows if row.line == chosen), None)
    if header is None:
        raise origin.error(f"{option('header_row', chosen)} points at no row of names.")
    return _with_dashes(header, rows[rows.index(header) + 1 :], origin)


def column_names(header: Row, origin: Origin) -> list[str]:
    """A distinct name for each column."""
    names: dict[str, None] = {}
    taken, copies, renamed = set(header.cells), Counter[str](), False
    for index, cell in enumerate(header.cells):
        name = stem = blanks.tidied_name(cell) or f"{UNNAMED}{index + 1}"
        while name in names or (name != stem and name in taken):
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        if name != stem and not renamed:
            renamed = True
            origin.warn(f"two columns are named {stem!r}; the second is now {name!r}.", header.line)
        names[name] = None
    return list(names)


def _likeliest(rows: list[Row], origin: Origin) -> Row:
    usual = median_high(row.filled for row in rows)
    most = max(row.filled for row in rows)

    def is_title(row: Row) -> bool:
        return 2 * row.filled <= usual or row.filled == 1 < usual or (row.is_remark and row.filled < most)

    rows = list(dropwhile(is_title, rows))
    shapes = _shapes(rows[1:][-15:])
    header = _past_preamble(rows, shapes, usual)
    seen = {column: header.shape(column) for column in shapes}
    like_data = any(seen.values()) and all(shape in (None, shapes[column]) for column, shape in seen.items())
    if like_data and not _counts_up([header.cells[column] for column, shape in seen.items() if shape]):
        raise origin.error(
            f"this looks like data, not names. Pass {option('header_row', 0)} if the file has no header, "
            f"or {option('header_row', header.line)} if these are the names.",
            header.line,
        )
    return header


def _with_dashes(header: Row, below: list[Row], origin: Origin) -> Row:
    """Dashes between the names and the numbers are a rule or a row of units. Among labels, they are labels."""
    if not (below and re.fullmatch("[-–—]+", "".join(below[0].cells)) and _shapes(below[1:16])):
        return header
    numeric = _shapes(below[1:16])
    cells = ((column, cell) for row in below[1:] for column, cell in enumerate(row.cells) if column not in numeric)
    is_label = any(cell and below[0].cells[column : column + 1] == [cell] for column, cell in cells)
    if is_label or not set(below[0].cells).isdisjoint(origin.options.missing):
        return header
    remedy = f"If it is a row of missing cells, pass {option('missing', max(below[0].cells))}."
    origin.warn(f"left out the row of dashes under the header. {remedy}", below[0].line)
    return replace(header, last_line=below[0].last_line)


def _shapes(rows: list[Row]) -> dict[int, str]:
    """The columns that hold mostly numbers, or mostly dates."""
    width = min(max((len(row.cells) for row in rows), default=0), 50)
    counts = [Counter(filter(None, (row.shape(column) for row in rows))) for column in range(width)]
    usual = {column: count.most_common(1)[0][0] for column, count in enumerate(counts) if count}
    return {column: shape for column, shape in usual.items() if shape != "word"}


def _past_preamble(rows: list[Row], shapes: dict[int, str], usual: int) -> Row:
    """Export details and group names can be as wide as the table: look for better names before the data."""

    def has_names(row: Row) -> bool:
        named = (column for column in shapes if column or row.cells[0])
        return all(row.shape(column) not in (None, "number", shapes[column]) for column in named)

    header = rows[0]
    for above, row in pairwise(rows if shapes else []):
        has_data = any(above.shape(column) == shape for column, shape in shapes.items())
        set_apart = row.line > above.last_line + 1 and (header.is_remark or not has_names(header))
        if has_data and above.filled >= usual and not above.is_remark:
            break
        if has_names(row) and (row.distinct > header.distinct or (set_apart and row.filled >= usual)):
            header = row
    return header


def _counts_up(cells: list[str]) -> bool:
    """Numbers can be names: positions from zero, years, or the wavelengths of a spectrum."""
    if not all(re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", cell) for cell in cells):
        return False
    values = [float(cell) for cell in cells]
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
    ordered = values in (sorted(set(values)), sorted(set(values), reverse=True))
    positions = cells == [str(index) for index in range(len(cells))]
    return len(cells) > 1 and ordered and (years or positions or len(cells) >= 10)
