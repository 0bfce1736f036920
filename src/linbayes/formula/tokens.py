"""Cut a formula into names, numbers, strings and signs."""

import math
import re
from typing import Literal, NamedTuple

from linbayes.formula.mistakes import Mistake

BACKTICK_ADVICE = "A column's name with spaces or signs, or with a digit first, goes in backticks: `odd name`."

_SIGN = re.compile(r"\*\*|\|\||[-+*/:^|~(),=]")
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class Token(NamedTuple):
    """A backticked token is a name that is never a function, a boolean or the dot."""

    kind: Literal["name", "backticked", "number", "string", "sign", "end"]
    text: str
    place: int


def tokenize(text: str) -> list[Token]:
    """The tokens of the text, and then one of the kind "end"."""
    tokens = []
    place = 0
    while place < len(text):
        if text[place].isspace():
            place += 1
        else:
            token, place = _token_at(text, place)
            tokens.append(token)
    return [*tokens, Token("end", "", len(text))]


def as_written(name: str) -> str:
    """A column's name as a formula must spell it."""
    if name not in ("", ".") and all(map(_is_in_names, name)) and not _NUMBER.match(name):
        return name
    escaped = name.replace("\\", "\\\\").replace("`", "\\`")
    return f"`{escaped}`"


def _token_at(text: str, place: int) -> tuple[Token, int]:
    """The token that starts at a place, and where it ends."""
    if text[place] in "`'\"":
        return _quoted_at(text, place)
    if sign := _SIGN.match(text, place):
        return Token("sign", "^" if sign[0] == "**" else sign[0], place), sign.end()
    if number := _NUMBER.match(text, place):
        if _end_of_name(text, number.end()) > number.end():
            raise Mistake(f"Expected a number or a name. {BACKTICK_ADVICE}", place)
        if not math.isfinite(float(number[0])):
            raise Mistake("Expected a number below 1e308.", place)
        return Token("number", number[0], place), number.end()
    end = _end_of_name(text, place)
    if end > place:
        return Token("name", text[place:end], place), end
    if text.startswith("%in%", place):
        raise Mistake("Expected an operator. For b %in% a, write a:b; for a + b %in% a, write a / b.", place)
    raise Mistake(f"Expected a name, a number or an operator; got {text[place]!r}. {BACKTICK_ADVICE}", place)


def _quoted_at(text: str, place: int) -> tuple[Token, int]:
    """A backslash escapes the quote or another backslash, and is otherwise itself."""
    quote = text[place]
    characters: list[str] = []
    index = place + 1
    while index < len(text):
        if text[index] == quote:
            return Token("backticked" if quote == "`" else "string", "".join(characters), place), index + 1
        if text.startswith(("\\" + quote, "\\\\"), index):
            index += 1
        characters.append(text[index])
        index += 1
    raise Mistake(f"Expected a second {quote} to close this one.", place)


def _end_of_name(text: str, place: int) -> int:
    while place < len(text) and _is_in_names(text[place]):
        place += 1
    return place


def _is_in_names(character: str) -> bool:
    """Identifiers also hold the combining marks that many scripts need."""
    return character == "." or character.isalnum() or f"_{character}".isidentifier()
