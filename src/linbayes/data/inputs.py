"""The door for all data: whatever a user passes becomes a source of blocks in one schema."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from linbayes.core.arrays import beside
from linbayes.core.errors import InputError, listed, warn
from linbayes.core.pool import serial_blas
from linbayes.core.typing import Array, Data
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.frames import is_dask, is_instance
from linbayes.data.ranges import Ranges
from linbayes.data.reading import Reader, leaving_note
from linbayes.data.scan import Scan, read_lazy_frame
from linbayes.data.schema import UNSEEN, Schema, positions
from linbayes.data.source import Source, in_memory
from linbayes.data.targets import read_labels
from linbayes.io.missing_codes import MissingCodeWarning, note_on_codes

_SAMPLE_ROWS = 2000


def for_training(
    reader: Reader, X: Data, y: Data, weight: Data = None, classes: Data = None, forgetting: float = 1.0
) -> tuple[Source, Census]:
    """The rows and their census, in the union of their own schema, the reader's and `classes`."""
    if y is None:
        raise InputError(f"{reader.model} requires y to be passed, but the target y is None.")
    source = _elsewhere(reader, X, y, weight)
    if source is None:
        block = reader(X, y, weight)
        if reader.known is None and block.schema.names is not None:
            _note_codes(block)
        source = in_memory((block if forgetting == 1 else _faded(block, forgetting)).split())
    elif forgetting != 1:
        raise InputError("forgetting needs rows in memory and in order. Pass them to partial_fit in batches.")
    census = source.fold(Census.of)
    if census is None:
        raise InputError("Found 0 sample(s): X has no rows, while a minimum of 1 is required.")
    if census.weight == 0 and reader.known is None:
        raise InputError(f"Every {reader.weight_role.replace('_', ' ')} is zero; at least one row must count.")
    if reader.known is None and census.schema.left_out:
        warn(leaving_note(census.schema.left_out))
    census = census.pruned()
    schema = census.schema if reader.known is None else reader.known + census.schema
    if classes is not None:
        declared = replace(schema, classes=read_labels(classes if hasattr(classes, "shape") else list(classes))[0])
        if odd := set(np.asarray(census.schema.classes).tolist()) - set(np.asarray(declared.classes).tolist()):
            raise InputError(f"The target holds {listed(sorted(odd))}, which classes= does not list.")
        schema += declared
    return source.map(lambda block: block.aligned(schema)), census.aligned(schema)


def over_rows(
    model: str, schema: Schema, ranges: Ranges | None, X: Data, function: Callable[[Block], Array], offset: Data = None
) -> Array:
    """`function` of each block of X, read as `schema` says, with one warning each for new levels and far numbers."""
    surprises = _Surprises(schema, ranges, is_lazy=is_dask(X))
    reader = Reader(model, known=schema, offset=offset)
    source = _elsewhere(reader, X, None, None)
    source = in_memory(surprises.aligned(reader(X)).split()) if source is None else source.map(surprises.aligned)
    with serial_blas():
        result = source.collect(lambda block: surprises.watching(function, block), schema)
    surprises.report()
    return result


@dataclass
class _Surprises:
    """What new rows hold that the training rows did not."""

    schema: Schema
    ranges: Ranges | None
    is_lazy: bool  # the rows are read only after the call has returned, so each block speaks for itself
    unseen: dict[str, set[object]] = field(default_factory=dict)
    far: dict[int, float] = field(default_factory=dict)

    def aligned(self, block: Block) -> Block:
        schema = self.schema
        aligned = block.aligned(schema, loosely=True)
        if aligned.codes.size and aligned.codes.min() == UNSEEN:
            for at, levels in block.schema.levels.items():
                codes = positions(levels, schema.levels.get(at, levels), loosely=True)
                if new := {level for level, code in zip(levels, codes, strict=False) if code == UNSEEN}:
                    self.unseen.setdefault(schema.name(at), set()).update(list(new)[:4])
        return aligned

    def watching(self, function: Callable[[Block], Array], block: Block) -> Array:
        result = function(block)
        if self.ranges is not None and len(block):
            self.far.update(self.ranges.far_cells(block))
        if self.is_lazy:
            self.report()
        return result

    def report(self) -> None:
        unseen, self.unseen = self.unseen, {}
        if unseen:
            found = "; ".join(f"{name!r} has {listed(sorted(map(str, new))[:4])}" for name, new in unseen.items())
            warn(f"Levels unseen in training count as unknown: {found}.")
        far, self.far = self.far, {}
        if far and self.ranges is not None:
            found = "; ".join(self.ranges.describe(self.schema, at, far[at]) for at in sorted(far)[:8])
            warn(f"Rows far outside the training range may get wild predictions: {found}.")


def _note_codes(block: Block) -> None:
    schema = block.schema
    sample = block.numbers[:: len(block) // _SAMPLE_ROWS + 1]
    ends = Ranges.of(sample)
    if note := note_on_codes(
        ends.low, ends.high, lambda at: sample[:, at], lambda at: schema.name(schema.number_at[at])
    ):
        warn(note, MissingCodeWarning)


def _elsewhere(reader: Reader, X: Data, y: Data, weight: Data) -> Source | None:
    """The source for rows that are not in this process's memory."""
    if isinstance(X, np.ndarray):
        return None
    if isinstance(X, Scan):
        return X.read(reader, y, weight)
    if is_instance(X, "polars", "LazyFrame"):
        return read_lazy_frame(X, reader, y, weight)
    if is_dask(X):
        from linbayes.data.cluster import read_collection

        return read_collection(X, reader, y, weight)
    return None


def _faded(block: Block, forgetting: float) -> Block:
    """A row keeps λ of its weight per later row, and a weight of k is k rows: λ^later (1 − λ^k) / (1 − λ)."""
    weight = block.weights()
    later = np.cumsum(weight[::-1])[::-1] - weight
    faded = forgetting**later * -np.expm1(weight * np.log(forgetting)) / (1 - forgetting)
    # A row that has faded beyond float64 still shows its levels and its class.
    faded = np.where(weight > 0, np.maximum(faded, 1e-200), 0)
    return replace(block, weight=beside(faded, block.numbers))
