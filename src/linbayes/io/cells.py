"""Cells on their way to becoming columns, with their place in the file so that a message can name it."""

import operator
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from linbayes.core.errors import InputError, LinbayesWarning, warn
from linbayes.core.typing import Array
from linbayes.io.options import ReadOptions

_TOTAL = re.compile(r"\s*((grand )?totals?|totale|totaal|sum|summe|gesamt|итого|합계|총계|合计|合計)\W*", re.I)
_FRAME_REMEDY = "Correct the cells, or convert the column to numbers, to dates or to a categorical type."


@dataclass(frozen=True)
class Origin:
    """The file or frame being read, and what the user said about it."""

    name: str
    options: ReadOptions
    as_text: frozenset[str] = frozenset()  # folded names of columns that must not be parsed as numbers
    is_file: bool = True  # as opposed to a stream
    unit: str = "line"
    parsed: frozenset[str] | None = None  # folded names of the only columns to make sense of
    is_in_part: bool = False  # some columns only, which the caller may pair with the file's rows by position
    is_whole: bool = True  # one batch holds all the rows
    is_frame: bool = False  # the cells are in memory, so the options of a file are no remedy
    is_quiet: bool = False
    is_survey: bool = False  # a second reading, in which every cell stays text
    again: Callable[[], Iterator["Cells"]] | None = None  # that second reading, of all the table's files
    surveys: dict[Any, Any] = field(default_factory=dict)  # shared by those files

    def is_copied(self, name: str) -> bool:
        return self.parsed is not None and folded_name(name) not in self.parsed

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(self._placed(message, line))

    def warn(self, message: str, line: int | None = None, category: type[Warning] = LinbayesWarning) -> None:
        if not self.is_quiet:
            warn(self._placed(message, line), category)

    def _placed(self, message: str, line: int | None) -> str:
        return f"{self.name}{'' if line is None else f', {self.unit} {line}'}: {message}"


@dataclass(frozen=True)
class Cells:
    """A batch of rows. Its text columns are not yet understood; any other column has its type."""

    origin: Origin
    frame: pl.DataFrame
    lines: Array
    separator: str | None = None
    column: str = ""  # the one being read. Its cells go unnamed, as Polars takes a name like ^a$ for a pattern
    findings: dict[Any, Any] = field(default_factory=dict)  # shared by the batch's columns
    has_quoted_na: bool = False
    written: bytes = b""  # in a survey, the lines themselves

    def error(self, cells: pl.Series, where: pl.Series, problem: str, remedy: str = "") -> InputError:
        return self.origin.error(*self._about(cells, where, problem, remedy))

    def warn(self, cells: pl.Series, where: pl.Series, remark: str, remedy: str = "") -> None:
        self.origin.warn(*self._about(cells, where, remark, remedy))

    def _about(self, cells: pl.Series, where: pl.Series, remark: str, remedy: str) -> tuple[str, int]:
        """A message on the first cell where `where` holds, and its line."""
        row = where.arg_true()[0]
        cell = str(cells[row])
        shown = f"{cell[:40]!r}{'...' * (len(cell) > 40)}"
        remedy = _FRAME_REMEDY if self.origin.is_frame else remedy
        return f"{shown} in column {self.column!r} {remark} {remedy}".rstrip(), int(self.lines[row])

    def throughout(self, probe: Callable[..., Any], *arguments: Hashable) -> Any:
        """The union of what `probe` finds in every batch, so that a table is read one way wherever it is cut.

        That takes a pass over the files. Only this batch is seen of a pipe that is read in batches.
        """
        again = self.origin.again
        found = self.origin.surveys if again else self.findings
        if (key := (probe, *arguments)) not in found:
            found[key] = reduce(operator.or_, (probe(batch, *arguments) for batch in (again() if again else [self])))
        return found[key]

    def once(self, probe: Callable[["Cells"], Any]) -> Any:
        """What `probe` finds in the whole batch, which any number of its columns may need."""
        if probe not in self.findings:
            self.findings[probe] = probe(self)
        return self.findings[probe]

    @property
    def sample(self) -> pl.Series:
        """Text cells from all columns, for what one column cannot tell about the file's conventions."""
        rows = 20 + 20_000 // self.frame.width
        columns = [column.head(rows).alias("") for column in self.frame if column.dtype == pl.String]
        return pl.concat([pl.Series(dtype=pl.String), *columns]).str.strip_chars()

    def without(self, rows: list[int] | Array) -> "Cells":
        if len(rows) == 0:
            return self
        keep = np.ones(len(self.lines), bool)
        keep[rows] = False
        return replace(self, frame=self.frame.filter(pl.Series(keep)), lines=self.lines[keep])

    def data_rows(self, header: list[str]) -> "Cells":
        """Without the lines to skip, repeats of the header, and the notes or totals below the table."""
        cells = self.without(np.flatnonzero(np.isin(self.lines, self.origin.options.skip_lines)))
        return cells._without_headers(header)._without_notes()._without_total()

    def _without_headers(self, header: list[str]) -> "Cells":
        """Joined files repeat the header, perhaps under a title of their own."""
        if any(dtype != pl.String for dtype in self.frame.dtypes):
            return self
        named = [(self.frame.to_series(index).alias(""), name) for index, name in enumerate(header) if name]
        if len(named) < 2:
            return self
        rows = pl.int_range(self.frame.height, eager=True)
        for column, name in named:
            if (rows := rows.filter(column.gather(rows).str.strip_chars("\ufeff ") == name)).is_empty():
                return self
        titles = [row - 1 for row in rows if row and not any(self.frame.row(row - 1)[1:])]
        for row in titles:
            self.origin.warn("left out a title above a repeat of the header.", self.lines[row])
        return self.without([*titles, *rows])

    def _without_notes(self) -> "Cells":
        """Notes fill only a row's first cell, and an empty line sets them apart."""
        for back in range(1, min(self.frame.height - 1, 20) if self.frame.width > 2 else 0):
            first, *rest = self.frame.row(-back)
            if any(cell not in (None, "") for cell in rest) or not re.search(r"\w[\s:].*[^\W\d]", str(first)[:200]):
                break
            above = "".join(map(str, self.frame.row(-back - 1)))
            if self.lines[-back] - self.lines[-back - 1] > 1 + above.count("\n"):
                self.origin.warn("left out the notes from here to the end.", self.lines[-back])
                return self.without(list(range(-back, 0)))
        return self

    def _without_total(self) -> "Cells":
        last = self.frame.row(-1) if self.frame.height > 2 else ()
        filled = [(index, str(cell)) for index, cell in enumerate(last) if cell not in (None, "")]
        if len(filled) < 2 or not _TOTAL.fullmatch(label := filled[0][1]):
            return self
        numbers = all(re.search(r"\d", cell) for _, cell in filled[1:])
        if not numbers or (self.frame.to_series(filled[0][0]).alias("") == label).sum() > 1:
            return self
        self.origin.warn(f"left out the closing row {label!r}, which holds totals.", self.lines[-1])
        return self.without([-1])


def from_rows(rows: list[list[str | None]], names: list[str]) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pl.DataFrame({name: pl.Series(name, cells, pl.String) for name, cells in zip(names, columns, strict=True)})


def folded(text: str) -> str:
    """What is left of a label once letter case and stray spaces are ignored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def folded_name(name: str) -> str:
    return folded(name.replace("_", " "))
