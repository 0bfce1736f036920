"""What commands print: results on standard output, and progress on standard error."""

import json
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from linbayes.core import progress
from linbayes.core.summary_table import SummaryTable, printable

AS_ASKED = "as asked"
PATIENCE = 0.5  # seconds of work before a bar appears


def show(*parts: Any) -> None:
    """Tables and sentences, a blank line apart. Users' text in a sentence cannot drive the terminal."""
    print("\n\n".join(printable(part) if isinstance(part, str) else repr(part) for part in parts if part))


def show_json(result: dict[str, Any]) -> None:
    print(to_json(result))


@contextmanager
def unless_closed() -> Iterator[None]:
    """For words on work that is done, which is no less done if they cannot be written."""
    try:
        yield
        sys.stdout.flush()
    except OSError:
        discard_output()


def discard_output() -> None:
    """Python flushes standard output as it exits, and would fail on it again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def to_json(value: Any) -> str:
    return json.dumps(_plain(value), default=str)


def records(table: SummaryTable) -> list[dict[str, Any]]:
    return [dict(zip(table.columns, row, strict=True)) for row in zip(*table.columns.values(), strict=True)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def skipping_note(skipped: int, target: str) -> str:
    return f"Skipped {counted(skipped, 'row')} with no {target}." if skipped else ""


def leaving_notes(left_out: dict[str, str]) -> list[str]:
    return [f"Left out {column}: {why}." for column, why in left_out.items() if why != AS_ASKED]


def _plain(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def working(label: str, rows: int | None = None, visible: bool = True) -> Iterator[None]:
    """A bar on a terminal, for each pass over the rows, once the work has proved long."""
    if not (visible and sys.stderr.isatty()):
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(progress.listening(_Bar(label, rows, stack)))
        yield


class _Bar:
    def __init__(self, label: str, rows: int | None, stack: ExitStack) -> None:
        self.label, self.rows, self.stack = label, rows, stack
        self.began, self.passes = time.monotonic(), 0
        self.display: Any = None

    def __call__(self, done: int, total: int | None) -> None:
        self.passes += done == 0
        if self.display is None and time.monotonic() - self.began >= PATIENCE:
            self.display = self.stack.enter_context(self._opened())
        if self.display is not None:
            label = self.label + (f", pass {self.passes}" if self.passes > 1 else "")
            self.display.update(0, description=label, completed=done, total=total or self.rows)

    def _opened(self) -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        columns = ("{task.description}", BarColumn(), "{task.completed:,} rows", TimeElapsedColumn())
        display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        display.add_task(self.label, total=None)
        return display
