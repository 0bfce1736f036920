"""What every `summary()` returns: a few facts and a table, for a terminal or a notebook."""

from __future__ import annotations

import html
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from linbayes.core.terminal import encodable

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS = 120
# Rich's eight rows of a box, with only a rule under the header. Hyphens can be written to a file in any encoding.
_BOX = "    \n    \n -- \n    \n    \n    \n    \n    \n"


@dataclass(frozen=True, repr=False)
class SummaryTable:
    """Prints as text, displays as HTML, and gives all its rows through `to_frame()`."""

    title: str
    facts: Mapping[str, str]
    columns: Mapping[str, Sequence[Any]]
    shown: Sequence[int] | None = None  # the rows to print, if not all

    def __post_init__(self) -> None:
        if len({len(cells) for cells in self.columns.values()}) > 1:
            raise ValueError("The columns of a summary differ in length.")

    def to_frame(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(dict(self.columns), strict=False)

    def __repr__(self) -> str:
        return self._text(encodable)

    def _text(self, spell: Callable[[str], str]) -> str:
        """Cells pass through `spell` before they are laid out, so that the columns stay straight."""
        from rich.box import Box
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=Box(_BOX, ascii=True), show_edge=False, pad_edge=False, collapse_padding=True)
        for name, cells in self.columns.items():
            is_text = len(cells) > 0 and isinstance(cells[0], str)
            table.add_column(Text(spell(printable(name))), justify="left" if is_text else "right")
        for row in self._rows():
            table.add_row(*(Text(spell(cell)) for cell in row))
        text = io.StringIO()
        Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(table)
        facts = [printable(f"{name}: {fact}") for name, fact in self.facts.items()]
        lines = [printable(self.title), *facts, "", *text.getvalue().splitlines(), self._omitted()]
        return "\n".join(spell(line).rstrip() for line in lines).rstrip()

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Any) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        facts = "".join(f"<br>{html.escape(f'{name}: {fact}')}" for name, fact in self.facts.items())
        body = "".join(line("td", row) for row in self._rows())
        return (
            f"<p><strong>{html.escape(self.title)}</strong>{facts}</p>"
            f"<table><thead>{line('th', self.columns)}</thead><tbody>{body}</tbody></table>{self._omitted()}"
        )

    def __contains__(self, text: str) -> bool:
        return text in self._text(str)

    def _rows(self) -> list[list[str]]:
        return [[_cell(cells[row]) for cells in self.columns.values()] for row in self._printed]

    @property
    def _length(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    @property
    def _printed(self) -> Sequence[int]:
        return (range(self._length) if self.shown is None else self.shown)[:_MOST_ROWS]

    def _omitted(self) -> str:
        omitted = self._length - len(self._printed)
        return f"... and {omitted:,} more rows, in .to_frame()" if omitted > 0 else ""


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that it cannot drive a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _cell(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    return f"{cell:.4g}" if isinstance(cell, float) else printable(str(cell))
