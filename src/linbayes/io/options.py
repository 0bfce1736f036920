"""What a user can say about a file where the file itself is ambiguous."""

from collections.abc import Sequence
from dataclasses import dataclass

from linbayes.core.errors import InputError

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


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
        Columns to keep as text, spelled as they are.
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
            given = getattr(self, name)
            given = [given] if isinstance(given, str | int | float) else () if given is None else given
            object.__setattr__(self, name, tuple(map(kind, given)))
        if self.separator is not None:
            object.__setattr__(self, "separator", mark := _SEPARATORS.get(self.separator, self.separator))
            self._require("separator", len(mark.encode()) == 1 and mark not in '"\r\n', "one ASCII character")
        self._require("decimal", self.decimal in (None, ".", ","), "'.' or ','")
        self._require("header_row", (self.header_row or 0) >= 0, "a line's number, or 0 for none")
        self._require("encoding", _is_encoding(self.encoding or "utf-8"), "a text encoding, such as cp1252")

    def _require(self, name: str, valid: bool, what: str) -> None:
        if not valid:
            raise InputError(f"{option(name, getattr(self, name))} must be {what}.")


def option(name: str, value: object) -> str:
    """An option in both its spellings, for a message: decimal=',' (--decimal ',')."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    return f"{name}={value!r} (--{flag}{'=' if str(value).startswith('-') else ' '}{value!r})"


def _is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True
