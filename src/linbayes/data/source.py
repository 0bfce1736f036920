"""Sources: re-readable blocks of rows. Memory, files, a cluster and a device differ only here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from typing import Any

from linbayes.core import progress
from linbayes.core.arrays import beside, namespace, on_device
from linbayes.core.pool import in_parallel
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block, blank
from linbayes.data.schema import Schema

Function = Callable[[Any], Any]
Run = list[Any]  # blocks, or what a `map` made of them, that one thread or worker takes in turn


class Source(ABC):
    @abstractmethod
    def fold(self, summarise: Function, then: Function | None = None) -> Any:
        """The sum of `summarise(block)`, added in a fixed order; None if there are no blocks.

        `then` is applied to the sum where the rows are, for a sum that should not travel.
        """

    @abstractmethod
    def map(self, function: Function) -> Source:
        """Each block replaced by `function(block)`, or dropped for None; computed again on each pass."""

    @abstractmethod
    def keep(self, regroup: Callable[[Run], Run] = list) -> Source:
        """The same blocks, computed only once. `regroup` may join those of one run."""

    @abstractmethod
    def head(self) -> Source:
        """Some first blocks."""

    @abstractmethod
    def collect(self, function: Callable[[Block], Array], schema: Schema) -> Array:
        """`function`'s rows for all blocks, joined in the kind of array that the user gave."""


@dataclass(frozen=True)
class Local(Source):
    """A source whose blocks pass through this process, shared among its threads."""

    runs: Callable[[], Iterable[Run]]
    rows: int | None = None
    functions: tuple[Function, ...] = ()

    def results(self, function: Function) -> Iterator[Any]:
        def work(run: Run) -> tuple[int, Any]:
            return sum(map(len, run)), function(mapped(run, self.functions))

        done = 0
        progress.report(done, self.rows)
        for rows, result in self._each(work, self.runs()):
            progress.report(done := done + rows, self.rows)
            yield result

    def _each(self, work: Function, runs: Iterable[Run]) -> Iterator[Any]:
        return in_parallel(work, runs)

    def fold(self, summarise: Function, then: Function | None = None) -> Any:
        total = reduce(add, self.results(lambda run: fold_run(run, summarise)), None)
        return total if then is None else then(total)

    def map(self, function: Function) -> Source:
        return replace(self, functions=(*self.functions, function))

    def head(self) -> Source:
        return replace(self, runs=lambda: [run[:1] for run in islice(self.runs(), 1)], rows=None)

    def collect(self, function: Callable[[Block], Array], schema: Schema) -> Array:
        parts = [part for run in self.results(lambda run: [function(b) for b in run]) for part in run]
        if not parts:
            return function(blank(schema))[:0]
        return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts)


class Memory(Local):
    @classmethod
    def of(cls, blocks: list[Any]) -> Source:
        if len(blocks) == 1 and cls is Memory:
            return Single(blocks[0])
        length = min(1 + len(blocks) // 16, 16)
        runs = [blocks[first : first + length] for first in range(0, len(blocks), length)]
        return cls(lambda: runs, sum(map(len, blocks)))

    def keep(self, regroup: Callable[[Run], Run] = list) -> Source:
        return self.of([block for run in self.results(lambda run: regroup(list(run))) for block in run])


class Device(Memory):
    """Blocks on a GPU, which has threads of its own."""

    def _each(self, work: Function, runs: Iterable[Run]) -> Iterator[Any]:
        return map(work, runs)

    def collect(self, function: Callable[[Block], Array], schema: Schema) -> Array:
        def placed(block: Block) -> Array:
            result = function(block)
            is_text = getattr(result.dtype, "kind", "") in ("O", "U", "S")  # labels that no device holds
            return result if is_text else beside(result, block.numbers)

        return super().collect(placed, schema)


@dataclass(frozen=True)
class Single(Source):
    """One block, with none of the machinery: a small fit takes less time than a hand-over to a thread."""

    block: Any

    def fold(self, summarise: Function, then: Function | None = None) -> Any:
        return summarise(self.block) if then is None else then(summarise(self.block))

    def map(self, function: Function) -> Source:
        return Memory.of(list(mapped([self.block], [function])))

    def keep(self, regroup: Callable[[Run], Run] = list) -> Source:
        return self

    def head(self) -> Source:
        return self

    def collect(self, function: Callable[[Block], Array], schema: Schema) -> Array:
        return function(self.block)


def in_memory(blocks: list[Block]) -> Source:
    return (Device if blocks and on_device(blocks[0].numbers) else Memory).of(blocks)


def fold_run(run: Iterable[Any], summarise: Function) -> Any:
    return reduce(add, map(summarise, run), None)


def mapped(run: Iterable[Any], functions: Iterable[Function]) -> Iterable[Any]:
    """Lazily, so that each block is used while it is still in the cache."""
    for function in functions:
        run = (result for result in map(function, run) if result is not None)
    return run
