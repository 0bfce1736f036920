"""From one array or table in memory to a block, with a schema of its own."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from linbayes.core.arrays import beside, namespace, on_device
from linbayes.core.errors import InputError, InputTypeError, listed
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block, no_codes
from linbayes.data.columns import Columns
from linbayes.data.frames import Frame, PolarsFrame, as_frame, check_aligned, is_instance
from linbayes.data.roles import FREE_TEXT, IDENTIFIER, Distinct, Suspect, assign_roles, find_suspects, roles_in
from linbayes.data.schema import Schema, check_levels, positions
from linbayes.data.strings import Strings
from linbayes.data.targets import read_labels, read_offsets, read_quantities, read_weights
from linbayes.formula.parser import parse
from linbayes.formula.tree import Formula
from linbayes.io.arrow_types import is_index


@dataclass(frozen=True)
class FirstLook:
    suspects: dict[str, Suspect]
    width: int
    kinds: dict[str, str] = field(default_factory=dict)  # of the columns of strings
    conventions: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Reader:
    """How a model wants its rows. `known` is its schema, if it has one; `kinds` overrides types by name."""

    model: str
    classify: bool = False
    known: Schema | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    offset: Data = None
    weight_role: str = "sample_weight"  # the argument that the weights came by
    formula: str | None = None  # whose columns are the only ones read
    keep: Collection[str] = ()  # columns that are never left out
    keeps_identifiers: bool = False  # as in a stream, where they may yet repeat
    reads_text: bool = False
    roles: Mapping[str, str] | None = None  # of a table that comes in parts; otherwise found in the table itself
    conventions: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    spans: Mapping[str, tuple[dt.date, dt.date] | None] = field(default_factory=dict)  # which settle the century

    def __call__(self, X: Data, y: Data = None, weight: Data = None, start: int = 0, origin: str = "") -> Block:
        frame = as_frame(X)
        offset = self.offset
        given = {self.weight_role: weight, "offset": offset}
        companions = {role: each if isinstance(each, str) else "" for role, each in given.items() if each is not None}
        named = [role for role in (y, weight, offset) if isinstance(role, str)]
        if frame is not None:
            for what, values in ("y", y), (self.weight_role, weight), ("offset", offset):
                check_aligned(frame.frame, values, what)
            block = self._table(frame, named, start, origin)
            y, weight, offset = (_column(frame, r) if isinstance(r, str) else r for r in (y, weight, offset))
        elif named:
            raise InputError(f"{named[0]!r} can name a column only when X is a table. Pass the values.")
        else:
            block = self._array(X, start, origin)
        if offset is not None:
            block = replace(block, offset=beside(read_offsets(offset, len(block)), block.numbers))
        return block if y is None else self._with_target(block, y, weight, companions)

    def first_look(self, head: Frame, y: Data, weight: Data) -> FirstLook:
        """What the first part of a table says of its columns, so that every part can be read one way."""
        columns = self._candidates(head, [role for role in (y, weight, self.offset) if isinstance(role, str)], "")
        look = FirstLook(find_suspects(head, columns, self._kept(head, columns)), len(columns))
        for at in columns:
            name = head.names[at]
            if name in self._texts(head, columns):
                look.kinds[name] = "text"
            elif name not in self.kinds and head.kind(at) == "category" and not head.is_categorical(at):
                if found := Strings(head, at, 0, "", *self._hints(at, name)).discovered():
                    look.kinds[name] = found.kind
                    look.conventions[name] = found.convention
                elif any(isinstance(cell, str) and not cell.lstrip("+-").isdigit() for cell in head.sample(at, 200)):
                    look.kinds[name] = "category"
        return look

    def settled(self, look: FirstLook, counts: Collection[Distinct]) -> Reader:
        """`counts` are those of the look's suspects, over the whole table."""
        roles = assign_roles(look.suspects, counts, look.width)
        kinds = {name: kind for name, kind in look.kinds.items() if roles.get(name) != FREE_TEXT}
        return replace(self, kinds=kinds, roles=roles, conventions=look.conventions)

    def _with_target(self, block: Block, y: Data, weight: Data, companions: dict[str, str]) -> Block:
        classes, target = read_labels(y) if self.classify else (None, read_quantities(y))
        weight = None if weight is None else read_weights(weight, len(block), self.weight_role)
        for what, values in (("y", target), (self.weight_role, weight)):
            if values is not None and values.shape[0] != len(block):
                raise InputError(
                    f"Found inconsistent numbers of samples: X has {len(block):,} rows "
                    f"and {what} has {values.shape[0]:,}."
                )
        spans = _date_spans(block)
        return replace(
            block,
            schema=replace(block.schema, target=_name_of(y), classes=classes, spans=spans, companions=companions),
            target=beside(target, block.numbers),
            weight=None if weight is None else beside(weight, block.numbers),
        )

    def _array(self, X: Data, start: int, origin: str) -> Block:
        X = _matrix(X)
        self._check_width(X.shape[1])
        known, names = self.known, self.known.names if self.known else None
        is_numeric = on_device(X) or X.dtype.kind in "biuf"
        if not is_numeric or (known and set(known.kinds.values()) - {"empty"}):
            block = self._table(_as_table(X, known), [], start, origin, by_position=True)
            return replace(block, schema=replace(block.schema, names=names))
        schema = known if known and not known.kinds else Schema(X.shape[1], names)
        return Block(schema, X, no_codes(X.shape[0]), (), None, None, start, origin)

    def _table(self, frame: Frame, reserved: list[str], start: int, origin: str, by_position: bool = False) -> Block:
        """Where columns go `by_position`, one that is left out keeps its place, as if it were empty."""
        found = self._candidates(frame, reserved, origin)
        left_out, prose = self._special_columns(frame, found)
        if left_out and not by_position:
            found = [there for there in found if frame.names[there] not in left_out]
        unread = self.known.left_out if self.known else left_out
        columns = Columns(frame, start, origin)
        for at, there in enumerate(found):
            name = frame.names[there]
            if name in unread:
                columns.kinds[at] = "empty"
                continue
            wanted = self.known.kind(at) if self.known else "text" if name in prose else "empty"
            columns.read(at, there, self.kinds.get(name, wanted), *self._hints(at, name))
        numbers, at_numbers = columns.numbers()
        numbers = self._without_empty(numbers, at_numbers, columns.kinds)
        schema = Schema(
            len(found),
            self.known.names if self.known else tuple(frame.names[there] for there in found),
            {at: kind for at, kind in columns.kinds.items() if kind != "number"},
            columns.levels,
            orders=columns.orders,
            conventions=columns.conventions,
            left_out=left_out,
        )
        codes = np.array(columns.codes) if columns.codes else no_codes(frame.rows)
        return Block(schema, numbers, codes, tuple(columns.texts), None, None, start, origin)

    def _hints(self, at: int, name: str) -> tuple[dict[str, Any], Any]:
        """How earlier rows wrote a column, and the span of their dates."""
        if self.known is None:
            return self.conventions.get(name, {}), self.spans.get(name)
        return self.known.conventions.get(at, {}), self.known.date_span(at)

    def _special_columns(self, frame: Frame, columns: list[int]) -> tuple[dict[str, str], set[str]]:
        """Those to leave out, each with its role, and those to read as words."""
        if self.known is not None:
            return {}, set()
        roles = roles_in(frame, columns, self._kept(frame, columns)) if self.roles is None else self.roles
        prose = {name for name, role in roles.items() if role == FREE_TEXT and self.reads_text}
        prose |= self._texts(frame, columns)
        left_out = {
            name: role
            for name, role in roles.items()
            if name not in prose and not (role == IDENTIFIER and self.keeps_identifiers)
        }
        if len(left_out) == len(columns):
            for there in columns:  # past the limit, `keep` would be no remedy
                check_levels(frame.names[there], len(np.unique(frame.hashes(there).to_numpy())))
            raise InputError(f"There is no column to predict from. {leaving_note(left_out)}")
        return left_out, prose

    def _without_empty(self, numbers: Array, number_at: list[int], kinds: dict[int, str]) -> Array:
        """A column with no value has no type yet, whatever its library calls it."""
        suspects = np.flatnonzero(np.isnan(numbers[:1]).all(axis=0))
        empty = [
            column
            for column in suspects
            if (not self.known or self.known.kind(number_at[column]) == "empty") and np.isnan(numbers[:, column]).all()
        ]
        kinds.update({number_at[column]: "empty" for column in empty})
        return np.delete(numbers, empty, axis=1) if empty else numbers

    def _candidates(self, frame: Frame, reserved: list[str], origin: str) -> list[int]:
        """Where in the frame the model's columns are, or all that might become its columns."""
        if self.known is not None and self.known.names is not None:
            return find_columns(self.known.names, frame.names, origin)
        taken = find_columns(reserved, frame.names, origin)
        found = [at for at, name in enumerate(frame.names) if at not in taken and not is_index(name)]
        if (formula := self._parsed(frame, found)) and not formula.has_dot:
            found = [at for at in found if frame.names[at] in formula.named] or found[:1]
        self._check_width(len(found))
        return found

    def _parsed(self, frame: Frame, columns: list[int]) -> Formula | None:
        return None if self.formula is None else parse(self.formula, [frame.names[at] for at in columns], dot=())

    def _kept(self, frame: Frame, columns: list[int]) -> Collection[str]:
        """A column that a formula names is never left out."""
        if (formula := self._parsed(frame, columns)) is None:
            return self.keep
        return {*self.keep, *(formula.named if formula.has_dot else (frame.names[at] for at in columns))}

    def _texts(self, frame: Frame, columns: list[int]) -> set[str]:
        formula = self._parsed(frame, columns)
        return {column.name for column in formula.texts} if formula else set()

    def _check_width(self, width: int) -> None:
        if self.known is not None and width != self.known.width:
            raise InputError(
                f"X has {width} features, but {self.model} is expecting {self.known.width} features as input."
            )
        if width == 0:
            raise InputError("Found a table with 0 feature(s) (shape=(rows, 0)) while a minimum of 1 is required.")


def find_columns(wanted: Any, names: list[str], origin: str = "") -> list[int]:
    found = positions(wanted, names, loosely=True)[:-1].tolist()
    if absent := [
        name for name, at in zip(wanted, found, strict=True) if at < 0 or (names[at] != name and names[at] in wanted)
    ]:
        raise InputError(f"{origin or 'The table'} has no column {listed(absent)}. It has {listed(names, 20)}.")
    return found


def leaving_note(left_out: Mapping[str, str]) -> str:
    shown = "; ".join(f"{name!r}, which looks like {role}" for name, role in list(left_out.items())[:8])
    reading = " Only NaiveBayes reads words." * (FREE_TEXT in left_out.values())
    return f"Left out {shown}.{reading} To use a column as it is, pass keep=[{next(iter(left_out))!r}]."


def _column(frame: Frame, name: str) -> Any:
    return frame.column(*find_columns([name], frame.names))


def _name_of(column: Data) -> str | None:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else None


def _date_spans(block: Block) -> dict[int, tuple[float, float]]:
    schema = block.schema
    spans = {}
    for at in (at for at, kind in schema.kinds.items() if kind == "date"):
        days = block.numbers[:, np.searchsorted(schema.number_at, at)]
        if len(days := days[np.isfinite(days)]):
            spans[at] = (float(days.min()), float(days.max()))
    return spans


def _matrix(X: Data) -> Any:
    """Two dimensions; numbers wherever the cells allow; no copy where none is needed."""
    if is_instance(X, "torch", "Tensor"):
        X = X.detach()
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    if not sparse.issparse(X) and not on_device(X):
        try:
            array = np.asarray(X)
        except ValueError as error:
            raise InputError(f"X must have rows of one length: {error}") from None
        X = np.asarray(X, object) if array.dtype.kind == "U" and isinstance(X, list | tuple) else array
    if X.ndim != 2:
        raise InputError(
            f"Expected a 2D array, got {X.ndim}D. Reshape your data: "
            "X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    if X.shape[1] == 0:
        raise InputError(f"Found array with 0 feature(s) (shape={tuple(X.shape)}) while a minimum of 1 is required.")
    if namespace(X).isdtype(X.dtype, "complex floating") if on_device(X) else X.dtype.kind == "c":
        raise InputTypeError("Complex data not supported: give the real and imaginary parts as columns.")
    if on_device(X):
        return X
    if sparse.issparse(X):
        Schema(X.shape[1])  # refuses too many columns before anything is allocated
        return _without_duplicates(X if isinstance(X, sparse.csr_array) else sparse.csr_array(X))
    if X.dtype == object and not any(isinstance(cell, str | dt.date) for cell in X.flat):
        try:
            return X.astype(float)
        except TypeError as error:
            raise InputTypeError(f"X holds a cell that is no number: {error}") from None
    unusual = X.dtype.kind in "iuf" and (X.dtype in (np.float16, np.longdouble) or not X.dtype.isnative)
    return X.astype(float) if unusual else X


def _without_duplicates(matrix: Any) -> Any:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _as_table(X: Any, known: Schema | None) -> PolarsFrame:
    import polars as pl

    if not isinstance(X, np.ndarray):
        raise InputTypeError("Categorical and text columns need a table or a NumPy array.")
    names = (known or Schema(X.shape[1])).column_names
    dtype = pl.Object if X.dtype == object else None
    return PolarsFrame(
        pl.DataFrame(
            [pl.Series(name, X[:, at].tolist() if dtype else X[:, at], dtype) for at, name in enumerate(names)]
        )
    )
