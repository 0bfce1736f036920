"""Opening a command's model and data, and checking its output before the work begins."""

import os
import zipfile
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import polars as pl

import linbayes as lb
from linbayes.cli.options import NO_WEIGHTS, Weighing
from linbayes.core.files import refuse_overwriting
from linbayes.core.typing import Data
from linbayes.data.scan import Scan, cell_types
from linbayes.data.tables import stacked
from linbayes.io.folders import PARQUET_SUFFIXES, Part
from linbayes.io.options import ReadOptions
from linbayes.report.companions import WEIGHT_ROLES, fitted_with

STREAM_BYTES = 1 << 26  # files larger than this are never held in memory


def open_model(path: str, data: str) -> Any:
    try:
        model = lb.load(path)
    except OSError:
        if os.path.isfile(data) and zipfile.is_zipfile(data):
            with suppress(lb.ModelFileError):
                lb.load(data)
                raise lb.InputError(f"The model comes before the data. Give {data} first, and then {path}.") from None
        raise
    if not hasattr(model, "schema_"):
        raise lb.InputError(f"{path} holds a filter ({type(model).__name__}), not a model of a table.")
    return model


def open_data(path: str, reading: ReadOptions | None, *, once: bool = False, **options: Any) -> Data:
    """A frame, or a scan of large files. A pipe streams only if reading it `once` will do."""
    files = Scan(data_parts(path), asdict(reading or ReadOptions()) | options)
    if not all(name != "-" and os.path.isfile(name) for name in files.paths):
        return files if once else _in_memory(files)
    first, *others = files.paths
    packing = 4 if first.lower().endswith((".gz", *PARQUET_SUFFIXES)) else 1
    return files if others or packing * os.path.getsize(first) > STREAM_BYTES else _in_memory(files)


def open_data_for(
    model: Any,
    path: str,
    reading: ReadOptions | None,
    *,
    target: str | None = None,
    weighing: Weighing = NO_WEIGHTS,
    needs_weights: bool = True,
    extra: Any = (),
    as_written: bool = False,
    **options: Any,
) -> Data:
    """The model's columns, its target, weights and offset, and `extra`, with the types and spellings that training had.

    With `as_written`, the extra columns are not parsed, so their cells neither change nor fail.
    """
    schema = model.schema_
    types = cell_types(schema)
    for at, levels in schema.levels.items():
        types |= _label_type(schema.name(at), levels)
    if target is not None:
        types |= {target: "number"} if schema.classes is None else _label_type(target, schema.classes.tolist())
    given = weighing.arguments()
    own = _own_columns(model, given, needs_weights)
    types = dict.fromkeys([*given.values(), *own], "number") | types
    if schema.names is None:
        return open_data(path, reading, types=types, **options)
    used = [*schema.names, *([] if target is None else [target]), *given.values()]
    typed = [*used, *own, *(() if as_written else extra)]
    if (own or (as_written and extra)) and "*" not in typed:
        options |= {"parse": typed}
    reads_all = own or "*" in extra  # the file may lack the fit's own columns, so they cannot be demanded
    columns = None if reads_all else list(dict.fromkeys([*used, *extra]))
    copied = extra if target is None else ()  # to the predictions
    return open_data(path, reading, types=types, columns=columns, originals=copied, **options)


def _own_columns(model: Any, given: dict[str, str], needs_weights: bool) -> list[str]:
    """The fit's columns of weights and offsets that no flag replaces."""
    replaced = {*given, *(WEIGHT_ROLES if not needs_weights or given.keys() & WEIGHT_ROLES else ())}
    return [name for role, name in fitted_with(model).items() if name and role not in replaced]


def target_name(model: Any, given: str | None) -> str:
    if (name := given or model.schema_.target) is None:
        raise lb.InputError("This model does not know its target's name. Name the column with --target.")
    return name


def data_parts(path: str) -> tuple[Part, ...]:
    return (Part("-"),) if path == "-" else lb.scan(path).parts


def check_output(out: str | None, data: str, *inputs: str | None) -> None:
    if out is None:
        return
    refuse_overwriting(out, [*(part.path for part in data_parts(data)), *inputs])
    if not out or os.path.isdir(out):
        raise lb.InputError(f"--out needs the name of a file, and {out!r} is a folder.")
    if not os.path.isdir(folder := os.path.dirname(out) or "."):
        raise lb.InputError(f"Cannot write {out}: there is no folder {folder}.")


def _in_memory(files: Scan) -> pl.DataFrame:
    """Read whole, so that each column's type is settled from all its cells."""
    return stacked([frame for frame, _, _ in files.frames(whole=True)])


def _label_type(name: str, levels: Any) -> dict[str, Any]:
    kinds = set(map(type, levels))
    return {name: list(levels)} if kinds == {str} else {name: pl.Boolean} if kinds == {bool} else {}
