"""Every error derives from `LinbayesError` and from the built-in that users would catch."""

import importlib
import sys
import warnings
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class LinbayesError(Exception):
    """The base of all errors that linbayes raises on purpose."""


class InputError(LinbayesError, ValueError):
    """The data or an argument cannot be used as given."""


class InputTypeError(InputError, TypeError):
    """The data or an argument is of a type that cannot be used."""


class LimitError(InputError):
    """The input is past a stated limit."""


class IdentifiabilityError(InputError):
    """The data cannot tell some parameters apart."""


class SeparationError(IdentifiabilityError):
    """Columns predict some rows perfectly, so the maximum-likelihood estimate is infinite."""


class ConvergenceError(LinbayesError, RuntimeError):
    """An iteration stopped short of its answer."""


class DivergenceError(LinbayesError, ArithmeticError):
    """A recursion grew without bound."""


class ModelFileError(LinbayesError, ValueError, OSError):
    """A model file is damaged, truncated, foreign or from a newer release."""


class MissingExtraError(LinbayesError, ImportError):
    """An optional dependency is not installed."""


class LinbayesWarning(UserWarning):
    """The call succeeded, and something about it deserves a look."""


def warn(message: str | Warning, category: type[Warning] = LinbayesWarning) -> None:
    """A warning that points at the first caller outside the package, however deep it arose."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("linbayes", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def warning_once() -> Iterator[None]:
    """Many batches and calls give the same warning with other examples after its colon: keep the first."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LinbayesWarning)
        yield
    firsts = {str(warning.message).partition(":")[0]: warning for warning in reversed(caught)}
    for warning in firsts.values():
        warn(warning.message)


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message: 'a', 'b' and 3 more."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module.partition(".")[0]}. In a clone of linbayes, run: pip install ".[{extra}]"'
        ) from error
