"""A filter's settings, checked whenever they are set."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from linbayes.core.errors import InputError, LimitError

Step = float | Literal["auto"]
Check = Callable[[str, Any], Any]


@dataclass
class _Setting:
    """An attribute that passes through `check`. A fixed one shapes the state, and is set only once.
    After a change to one that `reshapes` it, the filter gains or drops parts of its state.

    With no `__get__`, reading one costs no more than reading any attribute.
    """

    check: Check
    fixed: bool = False
    optional: bool = False
    reshapes: bool = False

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __set__(self, instance: Any, value: Any) -> None:
        if self.fixed and self.name in vars(instance):
            raise InputError(f"{self.name} cannot change once the filter is built; build a new filter.")
        vars(instance)[self.name] = None if value is None and self.optional else self.check(self.name, value)
        if self.reshapes and "_states" in vars(instance):
            instance._reshape()


def count(most: int, remedy: str = "") -> Check:
    def check(name: str, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
            raise InputError(f"{name} must be a whole number, 1 or more; got {value!r}.")
        if int(value) > most:
            raise LimitError(f"{name} is {value:,}, and the limit is {most:,}. {remedy}".rstrip())
        return int(value)

    return check


def number(allowed: Callable[[float], bool], description: str) -> Check:
    def check(name: str, value: Any) -> float:
        if not (isinstance(value, numbers.Real) and math.isfinite(value) and allowed(float(value))):
            raise InputError(f"{name} must be {description}; got {value!r}.")
        return float(value)

    return check


def automatic_or(numeric: Check) -> Check:
    def check(name: str, value: Any) -> Any:
        return "auto" if isinstance(value, str) and value == "auto" else numeric(name, value)

    return check


def choice(*options: str) -> Check:
    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in options:
            raise InputError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
        return value

    return check


setting: Any = _Setting
any_taps = count(1 << 22)
positive = number(lambda value: value > 0, "a positive number")
non_negative = number(lambda value: value >= 0, "a number, 0 or more")
