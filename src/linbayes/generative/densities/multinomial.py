"""Columns that count the tokens of a document."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from linbayes.core.errors import InputError
from linbayes.core.pool import in_parallel
from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array, Matrix, Sparse
from linbayes.data.block import Block
from linbayes.data.schema import Schema
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Cells, Density, Description, Evidence, Growth
from linbayes.generative.densities.smoothing import MEstimate, Shares, less

_MOST_DESCRIBED = 10  # tokens a class


@record("token_counts")
class TokenCounts:
    columns: Array
    counts: Array  # (classes, columns)

    def __post_init__(self) -> None:
        check_shapes(counts=(self.counts, (len(self.counts), len(self.columns))))

    @classmethod
    def of(cls, block: Block, columns: Array) -> TokenCounts:
        return cls(columns, class_sums(block, counts_of(block, columns)))

    def __add__(self, other: TokenCounts) -> TokenCounts:
        return TokenCounts(self.columns, self.counts + other.counts)

    def grown(self, growth: Growth, columns: Array) -> TokenCounts:
        return TokenCounts(columns, growth.table(self.counts, self.columns, columns))

    def density(self, schema: Schema, smoothing: float | MEstimate) -> Multinomial:
        return Multinomial(self.columns, Tokens(self.counts, smoothing))


class Tokens:
    """Independent draws from a vocabulary: the probability of a document's tokens, in their order."""

    def __init__(self, counts: Array, smoothing: float | MEstimate, skips_unseen: bool = False) -> None:
        self.shares = Shares(counts, smoothing)
        self.charges_unseen = not (skips_unseen or isinstance(smoothing, MEstimate) or smoothing == 0)
        # What a token that no class has costs, beyond what the table charges for it.
        self.unseen_surprise = 1.0 if self.charges_unseen else float(self.shares.unseen_surprise)

    @cached_property
    def table(self) -> Array:
        """(tokens, classes), so that a token's entries are neighbours."""
        return np.ascontiguousarray(self.shares.log_table().T)

    def evidence(self, x: Matrix, own: Array | None, held: Array | None) -> Evidence:
        length = x.sum(axis=1, dtype=float)
        if held is None:
            unseen = x @ (self.shares.overall == 0).astype(float)
            return Evidence(product(x, self.table), unseen=unseen * self.unseen_surprise, length=length)
        assert own is not None
        log, unseen = self._left_out(sparse.csr_array(x), own, held, length)
        return Evidence(log, unseen=unseen * self.unseen_surprise, length=length)

    def _left_out(self, x: Sparse, own: Array, held: Array, length: Array) -> tuple[Array, Array]:
        rows = np.repeat(np.arange(len(own)), np.diff(x.indptr))
        lost = held[rows] * x.data
        seen = less(self.shares.overall[x.indices], lost) > 0
        counted = x.data * (seen | self.charges_unseen)
        removal = (x.indices, own[rows], lost, (held * length)[rows])
        if isinstance(self.shares.smoothing, MEstimate):  # the row is also in every class's imagined rows
            logs, _ = self.shares.log_without(*removal)
            log = np.array([np.bincount(rows, counted * each, len(own)) for each in logs], float)
        else:
            log = product(sparse.csr_array((counted, x.indices, x.indptr), x.shape), self.table)
            logs = self.shares.log_in_own_class(*removal)
            log[own, np.arange(len(own))] = np.bincount(rows, counted * logs, len(own))
        return log, np.bincount(rows, x.data * ~seen, len(own))

    def telling(self) -> Array:
        """The tokens that most mark out each class: those that add most to its divergence from the whole."""
        shares = np.exp(self.table)
        mixed = np.maximum(shares.mean(axis=1, keepdims=True), 1e-300)
        scores = shares * (self.table - np.log(mixed)) * (self.shares.overall > 0)[:, None]
        order = np.argsort(-scores, axis=0, kind="stable")[:_MOST_DESCRIBED].T.ravel()
        return np.array(list(dict.fromkeys(order)), int)


class Multinomial(Density):
    def __init__(self, columns: Array, tokens: Tokens) -> None:
        self.columns, self.tokens = columns, tokens

    def log_density(self, block: Block) -> Array:
        return product(counts_of(block, self.columns), self.tokens.table)

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        return self.tokens.evidence(counts_of(block, self.columns), block.target, held)

    def cells(self, block: Block) -> Iterator[Cells]:
        rows, at, counts = stored_cells(counts_of(block, self.columns))
        unseen = counts * (self.tokens.shares.overall[at] == 0) * self.tokens.unseen_surprise
        yield rows, self.columns[at], Evidence(counts * self.tokens.table[at].T, unseen=unseen, length=counts)

    def describe(self, schema: Schema) -> Iterator[Description]:
        for at in np.arange(len(self.columns)) if len(self.columns) <= 100 else self.tokens.telling():
            yield self.columns[at], "share", np.exp(self.tokens.table[at])


def counts_of(block: Block, columns: Array) -> Matrix:
    """The columns, with a missing cell as no tokens."""
    x = base.numbers_of(block, columns)
    if are_counts(x.data if isinstance(x, sparse.csr_array) else x, whole=False):
        return x
    block.refuse_infinities()
    rows, at, cells = stored_cells(x)
    if len(negative := np.flatnonzero(cells < 0)):
        first = negative[0]
        raise InputError(
            f"Negative values in data: column {block.schema.name(columns[at[first]])!r} holds "
            f"{cells[first]:g} in {block.where(rows[first])}, which is no count. "
            'Give it another kind in features, such as "gaussian".'
        )
    return sparse.csr_array((np.nan_to_num(cells), (rows, at)), x.shape) if block.is_sparse else np.nan_to_num(x)


def are_counts(cells: Array, whole: bool) -> bool:
    if cells.dtype.kind != "f":
        return bool(cells.min(initial=0) >= 0)
    if cells.ndim == 1 and base.is_large(cells):
        parts = np.array_split(cells, 1 + len(cells) // (1 << 21))
        return all(in_parallel(lambda part: base.kernels().are_counts(part, whole), parts))
    return bool(((cells >= 0) & (cells < np.inf)).all() and not (whole and (np.floor(cells) != cells).any()))


def stored_cells(x: Matrix) -> tuple[Array, Array, Array]:
    """Rows, columns and values: of every cell of a dense array, and of the stored ones of a sparse one."""
    if isinstance(x, sparse.sparray):
        cells = x.tocoo()
        return *cells.coords, cells.data.astype(float)
    return *np.divmod(np.arange(x.size), x.shape[1]), x.astype(float).ravel()


def class_sums(block: Block, x: Matrix) -> Array:
    """Σ w x over each class's rows. Taking one class at a time keeps its sums in the cache."""
    sums, weight = np.zeros((base.class_count(block), x.shape[1])), block.weights()
    if isinstance(x, sparse.csr_array) and base.is_large(x.data):
        add_rows = partial(base.kernels().add_sparse_rows, x.data, x.indices, x.indptr)
        list(in_parallel(lambda member: add_rows(member[1], weight, sums[member[0]]), base.members(block)))
    else:
        for k, rows in base.members(block):
            sums[k] = weight[rows] @ x[rows]
    return sums


def product(x: Matrix, table: Array) -> Array:
    """(x @ table)ᵀ."""
    if not (isinstance(x, sparse.csr_array) and base.is_large(x.data)):
        return np.ascontiguousarray((x @ table).T)
    scores = np.empty((table.shape[1], x.shape[0]))
    base.kernels().sparse_scores(x.data, x.indices, x.indptr, table, scores)
    return scores


def refuse_fractions(block: Block) -> None:
    if block.is_sparse and not are_counts(block.csr.data, whole=True):
        block.refuse_infinities()
        rows, at, cells = stored_cells(block.numbers)
        if len(odd := np.flatnonzero((cells < 0) | (np.floor(cells) < cells))):
            raise InputError(
                f"A sparse matrix is read as counts, but {block.where(rows[odd[0]])} holds {cells[odd[0]]:g} "
                f"in column {at[odd[0]]}. "
                'Pass features="multinomial" (as for tf-idf), "bernoulli" or "gaussian".'
            )
