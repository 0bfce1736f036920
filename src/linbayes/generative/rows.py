"""How the generative models read rows: in long blocks, by the kinds asked for, and with a bounded sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from linbayes.core.arrays import on_device
from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block, joined
from linbayes.data.frames import Frame
from linbayes.data.reading import FirstLook, Reader
from linbayes.data.schema import Schema, spelling

_LONG_CELLS = 1 << 21
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class LongBlock(Block):
    """A block that splits into longer runs than fit the cache. Counts and moments read each cell once,
    so what is worth saving is the cost of each summary, which for a vocabulary is large.
    """

    def split(self) -> list[Block]:
        rows, width = len(self), self.schema.width
        if on_device(self.numbers):
            return super().split()
        if self.is_sparse:
            classes = 1 if self.schema.classes is None else len(self.schema.classes)
            size = max(_LONG_CELLS, 10 * classes * width) * rows // max(self.csr.nnz, 1)
        else:
            size = _LONG_CELLS // max(width, 128 if self.texts else 32)
        return self.runs_of(max(size, 16))


@dataclass(frozen=True)
class FeatureReader(Reader):
    """Reads each column as its kind needs. `features` is one kind, or a mapping by name or position."""

    features: Any = None

    def __call__(self, *arguments: Data) -> Block:
        return LongBlock(**vars(super().__call__(*arguments)))

    def first_look(self, head: Frame, y: Data, weight: Data) -> FirstLook:
        reserved = [role for role in (y, weight) if isinstance(role, str)]
        return Reader.first_look(self._as_asked(head, reserved, ""), head, y, weight)

    def _table(self, frame: Frame, reserved: list[str], start: int, origin: str, by_position: bool = False) -> Block:
        by_position |= isinstance(self.features, Mapping) and any(isinstance(key, Integral) for key in self.features)
        return Reader._table(self._as_asked(frame, reserved, origin), frame, reserved, start, origin, by_position)

    def _as_asked(self, frame: Frame, reserved: list[str], origin: str) -> Reader:
        if self.features is None:
            return self
        found = self._candidates(frame, reserved, origin)
        names = [frame.names[there] for there in found]
        asked = asked_kinds(self.features, names)
        kinds = {
            names[at]: wanted
            for at, kind in asked.items()
            if self.known is None or self.known.kind(at) == "empty"
            if (wanted := _cell_type(kind, frame, found[at]))
        }
        named = [names[at] for at in asked] if isinstance(self.features, Mapping) or self.features == "text" else []
        return replace(self, kinds={**self.kinds, **kinds}, keep=(*self.keep, *named))


def _cell_type(kind: str, frame: Any, at: int) -> str | None:
    if kind in ("categorical", "text"):
        return "text" if kind == "text" else "category" if frame.kind(at) != "date" else None
    is_flag = spelling(frame.dtypes[at]).startswith("bool")
    return "number" if frame.kind(at) == "category" and (is_flag or kind != "bernoulli") else None


def asked_kinds(features: Any, names: list[str]) -> dict[int, str]:
    if not isinstance(features, Mapping):
        return {} if features is None else dict.fromkeys(range(len(names)), features)
    index = {name: at for at, name in enumerate(names)}
    index = {spelling(name): at for name, at in index.items()} | index

    def find(key: Any) -> int | None:
        is_position = isinstance(key, Integral) and 0 <= int(key) < len(names)
        return index.get(str(key), index.get(spelling(key), int(key) if is_position else None))

    if absent := [key for key in features if find(key) is None]:
        raise InputError(f"features names {listed(absent)}, but the columns are {listed(names, 20)}.")
    return {find(key): kind for key, kind in features.items()}  # type: ignore[misc]


def columns_by_kind(schema: Schema, features: Any, numbers: str) -> dict[str, Array]:
    """The columns of each kind. Numbers that `features` does not mention are of the kind `numbers`."""
    asked = asked_kinds(features, schema.column_names) if isinstance(features, Mapping) else {}
    default = features if isinstance(features, str) else numbers
    kinds = {at: kind for at, kind in asked.items() if schema.kind(at) in ("number", "date")}
    rest = np.setdiff1d(schema.number_at, list(kinds)) if kinds else schema.number_at
    columns = {kind: [at for at in kinds if kinds[at] == kind] for kind in set(kinds.values())}
    if odd := columns.get("text") or (default == "text" and rest[:1].tolist()):
        raise InputError(f'Column {schema.name(odd[0])!r} holds numbers, so it cannot be "text".')
    columns["categorical"] = columns.get("categorical", []) + schema.category_at
    columns["text"] = schema.text_at
    groups = {kind: np.array(sorted(at), int) for kind, at in columns.items() if at}
    if len(rest):
        groups[default] = np.union1d(groups[default], rest) if default in groups else rest
    return groups


def sampled(block: Block, stride: int) -> Array:
    """One row from each `stride` rows of the file, at an offset that follows no period of the data."""
    if stride == 1:
        return np.arange(len(block))
    runs = np.arange(block.start // stride, (block.start + len(block)) // stride + 1)
    rows = runs * stride + (runs * _GOLDEN % 1 * stride).astype(int) - block.start
    return rows[(rows >= 0) & (rows < len(block))]


def one_block(blocks: list[Block]) -> Block:
    import polars as pl

    texts = tuple(pl.concat(column) for column in zip(*(block.texts for block in blocks), strict=True))
    return replace(joined(blocks)[0], texts=texts)
