"""Immutable plain data, which is all that a model file may hold."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

from linbayes.core.errors import InputError

Class = TypeVar("Class", bound=type)

RECORDS: dict[str, Any] = {}  # by tag


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record(tag: str) -> Callable[[Class], Class]:
    """A frozen dataclass that model files can hold. The tag and the fields' names are part of the format."""

    def register(cls: Class) -> Class:
        if tag in RECORDS and RECORDS[tag].__module__ != cls.__module__:
            raise TypeError(f"Two records are tagged {tag}.")
        RECORDS[tag] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return register


class Deferred:
    """The default, None, of a field that may be given a function of the record, to be called on first use."""

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, _: type) -> Any:
        if instance is not None and callable(value := vars(instance)[self.name]):
            vars(instance)[self.name] = value(instance)
        return instance and vars(instance)[self.name]

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value


def check_shapes(**expected: tuple[Any, tuple[int, ...]]) -> None:
    """Compiled loops check no bounds, so a record that feeds one checks its arrays when it is built."""
    for name, (array, shape) in expected.items():
        if array.shape != shape:
            raise InputError(f"{name} has shape {array.shape}, not {shape}.")
