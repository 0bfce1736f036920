"""Which solver a problem gets: the one with the least estimated time, among those that fit in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from linbayes.core.errors import LimitError
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.moments import Survey
from linbayes.data.source import Source
from linbayes.solvers.base import Solver
from linbayes.solvers.block import BlockSolver
from linbayes.solvers.curvature import Curvature, Form
from linbayes.solvers.dense import FEW_CLASSES, DenseSolver
from linbayes.solvers.estimated import Effort
from linbayes.solvers.iterative import IterativeSolver
from linbayes.terms.design import Design

MOST_COEFFICIENTS = 20_000_000
MOST_FLAT = 2_500  # coefficients under a flat prior, whose aliasing only a dense matrix shows
SMALL = 256  # coefficients, up to which nothing beats the dense solver
MOST_DENSE = 8_000  # coefficients: 512 MB a matrix
MOST_ENTRIES = 1 << 24  # of a sparse matrix, or of the axes of sparse rows

# The unit of time is one operation of a matrix product. An operation that waits for memory takes this many.
_SLOW = 100
_STEPS = 12  # of conjugate gradients, in a typical solve
_CALLS = 5e7  # what Python and SciPy add to a sparse factorisation
_MOST_SOLVES = 512  # for probes, and again for the core


def check_size(coefficients: int, is_flat: bool) -> None:
    """From sizes alone, before anything is allocated."""
    if coefficients > (MOST_FLAT if is_flat else MOST_COEFFICIENTS):
        limit = f"{MOST_FLAT:,} with prior=None" if is_flat else f"{MOST_COEFFICIENTS:,}"
        raise LimitError(
            f"The model would have {coefficients:,} coefficients; the limit is {limit}. "
            "Use a prior, or fewer columns, levels or classes."
        )


@dataclass(frozen=True)
class Shape:
    """What the costs depend on."""

    rows: int
    size: int  # features
    dimension: int
    width: int  # dense features
    cells: float = 0  # non-zeros of the sparse ones
    pairs: float = 0  # the sum over rows of the square of their number
    levels: int = 0  # of the largest category
    earlier_rank: int = 0  # of the history
    earlier_entries: int = 0  # of its plain matrices
    directions: int = 0  # of its parts that have a basis...
    spanned_entries: int = 0  # ...and their entries, were they multiplied out
    sweeps: int = 1  # factorisations that the fit is expected to need
    is_quadratic: bool = False  # whether they all have one curvature
    is_turned: bool = False  # to the principal axes

    @classmethod
    def of(cls, blocks: Source, rows: int, design: Design, dimension: int, history: Curvature | None) -> Shape:
        count = len(design.categories)
        shape = cls(rows, design.size, dimension, design.constant + 1, rows * count, rows * count**2)
        if design.words:
            cells, pairs = blocks.fold(_word_lengths) if rows else (0, 0)
            shape = replace(shape, cells=cells, pairs=pairs)
        elif count:
            shape = replace(shape, levels=sum(at.stop - at.start for at in design.largest_factor))
        elif design.size > SMALL // dimension and (lengths := blocks.fold(_row_lengths)) is not None:
            shape = replace(shape, width=len(design.linear.centred) + 1, cells=lengths[0], pairs=lengths[1])
        return shape if history is None else shape.with_history(history)

    def with_history(self, history: Curvature) -> Shape:
        shape = self
        for part in history.grams:
            shape = shape.after(
                self.size if part.basis is None else part.directions, part.entries, part.basis is not None
            )
        return shape

    def after(self, rank: int, entries: int, has_basis: bool) -> Shape:
        """With one more part of a history."""
        shape = replace(self, earlier_rank=self.earlier_rank + rank)
        if has_basis:
            return replace(shape, spanned_entries=self.spanned_entries + entries, directions=self.directions + rank)
        return replace(shape, earlier_entries=self.earlier_entries + entries)

    @property
    def coefficients(self) -> int:
        return self.size * self.dimension

    @property
    def rank(self) -> int:
        return min(self.rows + self.earlier_rank, self.size)

    @property
    def entries(self) -> float:
        """At least the non-zeros of one predictor's curvature."""
        own = self.pairs + self.width * min(2 * self.size, self.width + 2 * self.cells)
        return min(own + self.earlier_entries, self.size**2)

    @property
    def narrow(self) -> Shape:
        """On the principal axes."""
        size = min(self.rank + 1, self.size)
        entries = size**2 * (self.earlier_rank > 0)
        return replace(self, size=size, width=size, cells=0, pairs=0, levels=0, earlier_entries=entries, is_turned=True)

    @property
    def needs_axes(self) -> bool:
        """Dense columns are seldom independent enough for the iterative solver as they stand."""
        return 2 * self.width > self.size and not self.is_turned

    @property
    def row_length(self) -> float:
        return self.width + self.cells / max(self.rows, 1)

    @property
    def ends_dense(self) -> bool:
        return self.coefficients <= self._affordable

    @property
    def spare(self) -> float:
        """What an estimated last factorisation may spend: half as much as the largest dense one."""
        return _factoring(self._affordable) / 2

    @property
    def _affordable(self) -> int:
        """The coefficients of one dense factorisation. With many classes, it is its predictions that cost."""
        return 5_500 if self.dimension < FEW_CLASSES else 2_500

    @property
    def summary_form(self) -> Form:
        if 3 * self.entries < self.size**2:
            return "sparse" if self.entries <= MOST_ENTRIES else "rows"
        return "dense" if self.size**2 <= MOST_ENTRIES else "rows"

    @property
    def iterative_form(self) -> Form:
        """A matrix is better than the rows if it is no larger, or if it is needed in any case."""
        is_smaller = self.dimension == 1 and self.entries <= 2 * (self.cells + self.rows * self.width)
        return self.summary_form if self.is_quadratic or is_smaller else "rows"

    def costs(self) -> dict[str, float]:
        """Of the solvers that can do the job."""
        if self.coefficients <= SMALL:
            return {"dense": self._forming() * self._passes + _factoring(self.coefficients) * self.sweeps}
        costs = {"iterative": np.inf if self.needs_axes else self._iterative()}
        if self.coefficients <= MOST_DENSE:
            costs["dense"] = self._forming() * self._passes + _factoring(self.coefficients) * self.sweeps
        core = self.size - self.levels
        entries = self.entries + self.spanned_entries
        if self.levels and self.dimension == 1 and core <= MOST_DENSE and entries <= MOST_ENTRIES:
            neighbours = min((self.cells - self.rows) / self.levels + self.earlier_entries / self.size / 2, core)
            schur = self.levels * (2 * self.width**2 + _SLOW * neighbours * (neighbours + self.width))
            each = schur + _factoring(core) + _SLOW * 20 * entries + _CALLS
            costs["block"] = (self._forming() + 50 * _SLOW * self.cells) * self._passes + each * self.sweeps
        return costs

    def dual_cost(self) -> float:
        """Of turning to the principal axes, and of the solver there."""
        rank = self.rank
        if rank > MOST_DENSE or (not self.needs_axes and rank * self.size > MOST_ENTRIES):
            return np.inf
        return 6 * self.rows * rank * self.size + 12 * rank**3 + min(self.narrow.costs().values())

    def solve_cost(self, vectors: int) -> float:
        """Of conjugate gradients on several vectors at once."""
        if self.iterative_form == "rows":
            reading = _SLOW * (self.rows * self.width / 2 + self.cells)
            each = 4 * self.rows * self.width + _SLOW * (self.cells / 2 + 2 * self.rows)
        elif self.iterative_form == "dense":
            reading = _SLOW * self.size**2 / 4
            each = 2 * self.size**2
        else:
            reading = _SLOW * self.entries / 2
            each = reading / 2
        reading += _SLOW * self.directions * self.size / 2
        each += 4 * self.directions * self.size
        return _STEPS * (_CALLS / 10 + reading + vectors * self.dimension * (each + 3 * _SLOW * self.size))

    @property
    def probes(self) -> int:
        """Enough for the effective number of coefficients to 1%, whose error falls with their number."""
        return int(np.clip(20_000 / (self.rank * self.dimension), 2, 16))

    @property
    def _passes(self) -> int:
        return 1 if self.is_quadratic else self.sweeps

    def _forming(self) -> float:
        """The curvature from the rows, and the rows' variances from the covariance."""
        sparse = _SLOW * (self.pairs + self.cells * self.width)
        return self.dimension * (self.dimension + 1) / 2 * (2 * self.rows * self.width**2 + sparse)

    def _iterative(self) -> float:
        search = self.sweeps * (self.solve_cost(1) + self.solve_cost(self.probes) / 2)
        end = self._forming() + _factoring(self.coefficients) if self.ends_dense else self.spare
        return 2 * (search + end)  # an exact solver is worth twice the time


def cheapest(shape: Shape) -> str:
    """The name of a solver, or "dual"."""
    if shape.coefficients <= SMALL:
        return "dense"
    costs = shape.costs()
    name = min(costs, key=costs.__getitem__)
    return "dual" if shape.dual_cost() < costs[name] else name


def solver_for(shape: Shape, design: Design, survey: Survey, basis: Array) -> Solver:
    """The cheapest of those that work in the design's own features."""
    costs = shape.costs()
    name = min(costs, key=costs.__getitem__)
    if name == "dense":
        return DenseSolver(basis)
    if name == "block":
        return BlockSolver(basis, design.largest_factor, shape.width)
    effort = _effort(shape, design, design.counts(survey))
    return IterativeSolver(basis, shape.iterative_form, shape.summary_form, shape.ends_dense, effort, design.constant)


def _effort(shape: Shape, design: Design, counts: Array) -> Effort:
    """Half of the spare time goes to probes, and half to the core: the features that most rows have."""
    solves = int(min(shape.spare / 2 / (shape.solve_cost(16) / 8), (1 << 22) / shape.coefficients))
    probes = int(np.clip(solves, 2, _MOST_SOLVES))
    needed = shape.width + len(design.categories)
    count = max(min(solves, _MOST_SOLVES), 64 if needed * shape.dimension <= 64 else 0) // shape.dimension
    if shape.dimension >= FEW_CLASSES or count < needed:
        return Effort(shape.probes, probes, np.zeros(0, int), [])
    count = max(min(solves, _MOST_SOLVES) // shape.dimension, needed) - len(design.categories)
    is_dense = np.arange(design.size) <= design.constant if shape.width > design.constant else ~design.is_slope
    is_dense[design.linear.centred] = True
    core = np.sort(np.lexsort((-counts, ~is_dense))[:count])
    averages = [levels for levels in design.levels if not np.isin(range(levels.start, levels.stop), core).all()]
    return Effort(shape.probes, probes, core, averages)


def _factoring(size: int) -> float:
    return size**3 + 8 * _SLOW * size**2


def _word_lengths(block: Block) -> Array:
    assert block.words is not None
    lengths = np.diff(block.words.indptr) + float(len(block.codes))
    return np.array([lengths.sum(), lengths @ lengths])


def _row_lengths(block: Block) -> Array | None:
    """The sum of the lengths of sparse rows, and of their squares."""
    if not block.is_sparse:
        return None
    lengths = np.diff(block.csr.indptr).astype(float)
    return np.array([lengths.sum(), lengths @ lengths])
