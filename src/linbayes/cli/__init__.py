"""The command line: one file a command, each importing the heavy libraries only when it runs."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError

from linbayes.core.errors import LinbayesError
from linbayes.core.summary_table import printable

COMMANDS = ("filter",)

app = App(name="linbayes", help="Bayesian linear models: the prediction, how sure it is, and what to do.")
for _name in COMMANDS:
    app.command(f"linbayes.cli.{_name}:{_name}", name=_name)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. A failure is one line on standard error and a non-zero exit code."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(f"{error} See --help.", 2)
    except BrokenPipeError:  # the reader of a pipe, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except LinbayesError as error:
        return _fail(str(error), 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def _fail(message: str, code: int) -> int:
    print("linbayes: error:", printable(" ".join(message.split())), file=sys.stderr)
    return code


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print("linbayes: warning:", printable(str(message)), file=sys.stderr)
