"""Plain data and records, to and from JSON with the arrays set aside."""

import dataclasses
import datetime as dt
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from linbayes.core.errors import InputTypeError
from linbayes.core.records import RECORDS
from linbayes.core.typing import Array

Builder = Callable[[str, dict[str, Any]], Any]  # of a record, from its tag and its fields

_FIELD_TYPES: dict[str, Any] = {"Array": np.ndarray, "float": int | float, "None": type(None)}
_FIELD_TYPES |= {kind.__name__: kind for kind in (bool, int, str, tuple, dict)}
_MOMENTS: dict[str, Any] = {"datetime": dt.datetime, "date": dt.date, "time": dt.time}


def flatten(value: Any, arrays: list[Array]) -> Any:
    """JSON for `value`. Anything but a scalar or a list is an object whose one key names its type."""
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": flatten(value.tolist(), arrays)}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [flatten(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": flatten(list(value), arrays)}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"fields": {key: flatten(item, arrays) for key, item in value.items()}}
    if isinstance(value, Mapping):
        return {"mapping": [flatten([key, item], arrays) for key, item in value.items()]}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    for name, kind in _MOMENTS.items():
        if isinstance(value, kind):
            return {name: value.isoformat()}
    for tag, kind in RECORDS.items():
        if type(value) is kind:
            return {
                tag: {field.name: flatten(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
            }
    if hasattr(value, "__array__"):
        return flatten(np.asarray(value), arrays)
    raise InputTypeError(f"A model file cannot hold a {type(value).__name__}; use numbers, text or arrays.")


def rebuild(node: Any, arrays: list[Array], build: Builder) -> Any:
    """The inverse of `flatten`. It builds nothing but the types named here, and records through `build`."""
    inner = partial(rebuild, arrays=arrays, build=build)
    if isinstance(node, list):
        return list(map(inner, node))
    if not isinstance(node, dict):
        return node
    [(kind, content)] = node.items()
    match kind:
        case "array":
            return arrays[content]
        case "objects":
            return np.array(inner(content), dtype=object)
        case "float":
            return float(content)
        case "decimal":
            return Decimal(content)
        case "tuple":
            return tuple(inner(content))
        case "fields":
            return {key: inner(item) for key, item in content.items()}
        case "mapping":
            return dict(inner(content))
        case _ if kind in _MOMENTS:
            return _MOMENTS[kind].fromisoformat(content)
    return build(kind, {name: inner(item) for name, item in content.items()})


def build_record(tag: str, values: dict[str, Any]) -> Any:
    """A field whose annotation names only types that we know must hold one of them."""
    kind = RECORDS[tag]
    known = _FIELD_TYPES | {each.__name__: each for each in RECORDS.values()}
    for field in dataclasses.fields(kind):
        names = [name.strip() for name in re.sub(r"\[.*]", "", str(field.type)).split("|")]
        if known.keys() >= set(names) and not isinstance(values[field.name], tuple(known[name] for name in names)):
            raise TypeError(f"{tag}.{field.name} is no {field.type}")
    return kind(**values)
