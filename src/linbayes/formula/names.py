"""Match the names in a formula to columns, and suggest the nearest for one that has no match."""

import difflib
import heapq
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from linbayes.core.errors import listed
from linbayes.formula.mistakes import Mistake, clipped
from linbayes.formula.syntax import Node, is_name
from linbayes.formula.tokens import Token, as_written
from linbayes.formula.tree import Column

_SHORTLIST = 200
_COMPARED_LENGTH = 60


class Names:
    """The columns that a formula may use, and those that it has named so far."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = dict.fromkeys(columns)
        self._places: dict[str, int] = {}

    @property
    def named(self) -> tuple[str, ...]:
        return tuple(sorted(self._places, key=self._places.__getitem__))

    def column(self, node: Node) -> Column:
        if not isinstance(node, Token) or not is_name(node):
            is_string = isinstance(node, Token) and node.kind == "string"
            advice = " Write it without quotes, or in backticks." if is_string else ""
            raise Mistake(f"Expected a column's name.{advice}", node.place)
        name = node.text if node.text in self._columns else self._loose_match(node)
        self._places[name] = min(node.place, self._places.get(name, node.place))
        return Column(name)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for name in self._columns:
            columns.setdefault(_folded(name), []).append(name)
        return columns

    def _loose_match(self, token: Token) -> str:
        folded = _folded(token.text)
        matches = self._by_folded_name.get(folded, [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            advice = f"It could be any of {listed(map(clipped, matches))}: spell it exactly."
        elif (near := nearest(folded, self._by_folded_name)) is not None:
            advice = f"Did you mean {clipped(as_written(self._by_folded_name[near][0]))}?"
        elif self._columns:
            advice = f"Expected one of {listed(map(clipped, self._columns))}."
        else:
            advice = "There are no columns to use."
        raise Mistake(f"There is no column {clipped(token.text)!r}. {advice}", token.place)


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice most like the word, if any is close. difflib is slow, so shared pairs of letters pick a shortlist."""
    word = word[:_COMPARED_LENGTH]
    pairs = {word[start : start + 2] for start in range(len(word) - 1)}

    def likeness(choice: str) -> tuple[int, int]:
        return sum(map(choice.__contains__, pairs)), -abs(len(choice) - len(word))

    shortlist = {choice[:_COMPARED_LENGTH]: choice for choice in heapq.nlargest(_SHORTLIST, choices, key=likeness)}
    matches = difflib.get_close_matches(word, shortlist, n=1)
    return shortlist[matches[0]] if matches else None


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
