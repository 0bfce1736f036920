"""The files of a table that is saved in parts, as Spark, Hive, Arrow and Dask write them."""

import glob
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from linbayes.core.errors import InputError
from linbayes.core.typing import FilePath

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    """A file, and the columns that its folders give it: region=north is a Polars series of one value."""

    path: str
    partition: dict[str, Any] = field(default_factory=dict)


def find_parts(patterns: Iterable[FilePath]) -> tuple[Part, ...]:
    """The files that paths, globs and folders of Parquet files stand for."""
    found: list[tuple[str, str]] = []  # each file, and the folder from which its path counts
    for pattern in (os.fspath(each) for each in patterns):
        expanded = os.path.expanduser(pattern)
        if os.path.exists(expanded):
            root = expanded if os.path.isdir(expanded) else os.path.dirname(expanded)
            matches = [expanded]
        else:
            root = str(Path(*takewhile(lambda name: not glob.has_magic(name), Path(expanded).parts)))
            matches = glob.glob(expanded, recursive=True)
        files = {file for match in matches for file in _files(match) if not _is_hidden(file, root)}
        if not files and os.path.isdir(expanded):
            example = os.path.join(pattern, "*.csv")
            raise InputError(f"No file matches {pattern}: it holds no Parquet. Scan others by a glob, as in {example}.")
        if not files:
            raise InputError(f"No file matches {pattern}.")
        found += [(file, root) for file in sorted(files)]
    top = _common_folder([root for _, root in found])
    return _with_partitions({file: _keys(file, top) for file, _ in found}, [file for file, _ in found])


def _files(path: str) -> list[str]:
    """The file itself, or the Parquet files in a folder. Hive gives its files no suffix."""
    if not os.path.isdir(path):
        return [path]
    inside = filter(os.path.isfile, glob.glob(os.path.join(glob.escape(path), "**"), recursive=True))
    return [file for file in inside if file.lower().endswith(PARQUET_SUFFIXES) or _is_bare_parquet(file)]


def _is_bare_parquet(path: str) -> bool:
    if Path(path).suffix:
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"PAR1"


def _is_hidden(file: str, root: str) -> bool:
    """Such as _temporary/, which holds a copy of the rows of an unfinished job, and _metadata."""
    *folders, name = Path(os.path.relpath(file, root or ".")).parts
    is_marker = name.startswith("_") and (name.endswith("metadata") or name == "_SUCCESS")
    return is_marker or any(folder.startswith("_") and "=" not in folder for folder in folders)


def _common_folder(roots: list[str]) -> str:
    with suppress(ValueError):  # on different drives
        return os.path.commonpath(list(map(os.path.abspath, set(roots))))
    return ""


def _keys(file: str, top: str) -> dict[str, str | None]:
    folders = Path(os.path.relpath(file, top)).parts[:-1] if top else ()
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}


def _with_partitions(keys: dict[str, dict[str, str | None]], files: list[str]) -> tuple[Part, ...]:
    names = {name: None for each in keys.values() for name in each}
    columns = {name: _typed([keys[file].get(name) for file in files]) for name in names}
    return tuple(
        Part(file, {name: column[at : at + 1] for name, column in columns.items()}) for at, file in enumerate(files)
    )


def _typed(values: list[str | None]) -> Any:
    """As Polars reads a folder: the first type that fits every value."""
    import polars as pl

    text = pl.Series(values, dtype=pl.String)
    for typed in (
        text.cast(pl.Int64, strict=False),
        text.cast(pl.Float64, strict=False),
        text.str.to_date("%Y-%m-%d", strict=False),
        text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False),
        text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None),
    ):
        if typed.null_count() == text.null_count():
            return typed
    return text
