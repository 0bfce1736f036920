"""The limits on a formula, and errors that point at a place in its text."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from linbayes.core.errors import InputError, LimitError

MOST_CHARACTERS = 100_000
MOST_DEPTH = 50
MOST_TERMS = 20_000
_CONTEXT = 40  # characters shown on each side of the place


class Mistake(Exception):
    """What is wrong at an index of the text. It becomes an `InputError` in `pointing_into`."""

    def __init__(self, message: str, place: int) -> None:
        super().__init__(message)
        self.place = place


class PastLimit(Mistake):
    """A mistake that becomes a `LimitError`."""


@contextmanager
def pointing_into(text: str) -> Iterator[None]:
    """Raise each `Mistake` as a public error, which shows the text with a caret under the place."""
    try:
        yield
    except Mistake as mistake:
        kind = LimitError if isinstance(mistake, PastLimit) else InputError
        raise kind(f"{_spelt_out(str(mistake))}\n{_excerpt(text, mistake.place)}") from None


def check_depth(depth: int, place: int) -> None:
    if depth > MOST_DEPTH:
        raise PastLimit(f"The formula is nested more than {MOST_DEPTH} deep. Write it more flatly.", place)


def clipped(text: str) -> str:
    """A part of the formula, short enough for a message."""
    return text if len(text) <= 2 * _CONTEXT else text[: 2 * _CONTEXT] + "..."


def _excerpt(text: str, place: int) -> str:
    start = max(place - _CONTEXT, 0)
    end = start + 2 * _CONTEXT
    before = ("..." if start else "") + _spelt_out(text[start:place])
    after = _spelt_out(text[place:end]) + ("..." if end < len(text) else "")
    indent = " " * sum(map(_width, before))
    return f"    {before}{after}\n    {indent}^"


def _spelt_out(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _width(character: str) -> int:
    """The cells that a terminal gives to a character."""
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
