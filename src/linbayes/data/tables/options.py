"""What a user can say about a file where the file itself is ambiguous."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table. Whatever is left out is worked out from the file.

    Parameters
    ----------
    separator
        The character between cells, or "tab", or "space" for runs of spaces.
    decimal
        The decimal mark, "." or ",".
    encoding
        The text encoding, such as cp1252 or cp949.
    header_row
        The line that holds the column names, counted from 1; 0 if there is none.
    skip_lines
        Lines to leave out, counted from 1.
    day_first
        Whether 01/02/2024 is the first of February.
    missing
        More spellings of a missing cell, such as -200.
    text
        Columns to keep as text.
    sheet
        The name of a workbook's sheet, or its number counted from 1.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    skip_lines: Sequence[int] = ()
    day_first: bool | None = None
    missing: Sequence[str] = ()
    text: Sequence[str] = ()
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name, kind in ("skip_lines", int), ("missing", str), ("text", str):
            given = getattr(self, name) or ()
            given = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(kind, given)))
