"""The command line: one file a command, each importing the heavy libraries only when it runs."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from linbayes import __version__
from linbayes.cli.output import discard_output, unless_closed
from linbayes.core.errors import LinbayesError
from linbayes.core.summary_table import printable
from linbayes.core.terminal import use_stand_ins

COMMANDS = ("fit", "predict", "update", "evaluate", "compare", "report", "filter", "export")

_HELP = """Bayesian linear models: the prediction, how sure it is, and what to do.

For example:

    linbayes fit examples/penguins.csv --target species --out penguins.lbm
    linbayes predict penguins.lbm examples/penguins.csv
    linbayes fit --help
"""

app = App(name="linbayes", help=_HELP, version=__version__, default_parameter=Parameter(negative_iterable=()))
for _at, _name in enumerate(COMMANDS):
    app.command(f"linbayes.cli.{_name}:{_name}", name=_name, sort_key=_at)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. A failure is one line on standard error and a non-zero exit code."""
    _stand_in_for_closed_streams()
    use_stand_ins()  # a name that the terminal cannot spell is no failure
    if arguments is None:
        arguments = sys.argv[1:]
        _collect_garbage_seldom()
    try:
        if not set(arguments[:1]).intersection(COMMANDS):
            for name in COMMANDS:
                app[name]  # imports it, so that the list of commands has its description
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(f"{error} See --help.", 2)
    except BrokenPipeError:  # the reader of a pipe, such as head, has seen enough
        discard_output()
        return 141
    except LinbayesError as error:
        return _fail(str(error), 1)
    except OSError as error:
        with unless_closed():
            sys.stdout.flush()
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        return _fail("there is not enough memory. Leave out columns that have very many levels.", 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except Exception as error:
        if os.environ.get("LINBAYES_TRACEBACK"):
            raise
        return _fail(f"unexpected {type(error).__name__}: {error} (LINBAYES_TRACEBACK=1 shows where)", 70)
    return 0


def _stand_in_for_closed_streams() -> None:
    """Python gives None for a closed stream. Results must still fail to be written, and messages may go nowhere."""
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")


def _collect_garbage_seldom() -> None:
    """Most of a short command is imports, which make many objects and little garbage."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _fail(message: str, code: int) -> int:
    """One line, and then any excerpt of a formula with the mark beneath it."""
    lines = message.split("\n")
    excerpt = lines[-2:] if len(lines) > 2 and lines[-1].strip() == "^" else []
    words = " ".join(lines[: len(lines) - len(excerpt)]).split()
    print(*map(printable, [" ".join(["linbayes: error:", *words]), *excerpt]), sep="\n", file=sys.stderr)
    return code


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    with suppress(OSError):
        print("linbayes: warning:", printable(str(message)), file=sys.stderr)
