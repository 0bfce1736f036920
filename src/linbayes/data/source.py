"""Sources: re-readable blocks of rows. Memory, files, a cluster and a device differ only here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

from linbayes.core import progress
from linbayes.core.arrays import beside, namespace
from linbayes.core.pool import in_parallel
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block, blank
from linbayes.data.schema import Schema

Function = Callable[[Any], Any]
Run = list[Any]  # blocks that one thread or worker takes in turn; after a `map`, whatever was made of them


class Source(ABC):
    @abstractmethod
    def fold(self, summarise: Function, then: Function | None = None) -> Any:
        """The sum of `summarise(block)`, added in a fixed order; None if there are no blocks.

        `then` is applied to the sum where the rows are, for a sum that should not travel.
        """

    @abstractmethod
    def map(self, function: Function) -> Source:
        """Each block replaced by `function(block)`, or dropped for None. May be computed again on each pass."""

    def keep(self) -> Source:
        """The same blocks, computed only once."""
        return self

    @abstractmethod
    def collect(self, function: Callable[[Block], Array], schema: Schema) -> Array:
        """`function`'s rows for all blocks, joined in the kind of array that the user gave."""


class Local(Source):
    """A source whose blocks pass through this process, shared among its threads."""

    rows: int | None = None

    @abstractmethod
    def runs(self) -> Iterable[Run]: ...

    def results(self, function: Callable[[Run], Any]) -> Iterator[Any]:
        done = 0
        progress.report(done, self.rows)
        for rows, result in in_parallel(lambda run: (sum(map(len, run)), function(run)), self.runs()):
            progress.report(done := done + rows, self.rows)
            yield result

    def fold(self, summarise: Function, then: Function | None = None) -> Any:
        total = reduce(add, self.results(lambda run: fold_run(run, summarise)), None)
        return total if then is None else then(total)

    def collect(self, function: Callable[[Block], Array], schema: Schema) -> Array:
        parts = [part for run in self.results(lambda run: [function(b) for b in run]) for part in run]
        if not parts:
            return function(blank(schema))[:0]
        return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts)


class Memory(Local):
    def __init__(self, blocks: list[Any]) -> None:
        self.blocks, self.rows = blocks, sum(map(len, blocks))

    def runs(self) -> Iterable[Run]:
        length = min(1 + len(self.blocks) // 16, 16)
        return (self.blocks[first : first + length] for first in range(0, len(self.blocks), length))

    def fold(self, summarise: Function, then: Function | None = None) -> Any:
        if len(self.blocks) == 1 and then is None:
            return summarise(self.blocks[0])
        return super().fold(summarise, then)

    def map(self, function: Function) -> Source:
        if len(self.blocks) == 1:
            return Memory(map_run(self.blocks, function))
        return Memory([block for run in self.results(lambda run: map_run(run, function)) for block in run])


class Device(Local):
    """Blocks on a GPU, which has its own threads and little memory to spare: mapped anew on each pass."""

    def __init__(self, blocks: list[Any], functions: tuple[Function, ...] = ()) -> None:
        self.blocks, self.functions = blocks, functions

    def runs(self) -> Iterable[Run]:
        return (reduce(map_run, self.functions, [block]) for block in self.blocks)

    def results(self, function: Callable[[Run], Any]) -> Iterator[Any]:
        return map(function, self.runs())

    def map(self, function: Function) -> Source:
        return Device(self.blocks, (*self.functions, function))

    def keep(self) -> Source:
        return Device([block for run in self.runs() for block in run])

    def collect(self, function: Callable[[Block], Array], schema: Schema) -> Array:
        def on_device(block: Block) -> Array:
            result = function(block)
            is_text = getattr(result.dtype, "kind", "") in ("O", "U", "S")  # labels that a device cannot hold
            return result if is_text else beside(result, block.numbers)

        return super().collect(on_device, schema)


def fold_run(run: Run, summarise: Function) -> Any:
    return reduce(add, map(summarise, run), None)


def map_run(run: Run, function: Function) -> Run:
    return [result for block in run if (result := function(block)) is not None]
