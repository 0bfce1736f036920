"""Free text, as a bag of tokens from a vocabulary that grows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from linbayes.core.records import record
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import Schema
from linbayes.data.words import Documents
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Cells, Density, Description, Evidence, Growth
from linbayes.generative.densities.categorical import add_by_key
from linbayes.generative.densities.multinomial import Tokens, class_sums
from linbayes.generative.densities.smoothing import MEstimate
from linbayes.generative.densities.tally import Tally


def tokenised(block: Block) -> Block:
    """The block with its text cut up once and for all."""
    return replace(block, texts=tuple(map(Documents.of, block.texts)))


@record("word_counts")
class WordCounts:
    tallies: dict[int, Tally]

    @classmethod
    def of(cls, block: Block, columns: Array) -> WordCounts:
        texts = ((at, _documents(block, at)) for at in columns.tolist())
        return cls({at: Tally.of_table(text.words, class_sums(block, text.counts)) for at, text in texts})

    def __add__(self, other: WordCounts) -> WordCounts:
        return WordCounts(add_by_key(self.tallies, other.tallies))

    def grown(self, growth: Growth, columns: Array) -> WordCounts:
        return WordCounts({at: Tally(t.keys, growth.classes(t.counts)) for at, t in self.tallies.items()})

    def density(self, schema: Schema, smoothing: float | MEstimate) -> Text:
        return Text([Vocabulary(at, tally, smoothing) for at, tally in self.tallies.items()])


class Vocabulary:
    """One text column. A word that training never showed is skipped."""

    def __init__(self, column: int, tally: Tally, smoothing: float | MEstimate) -> None:
        self.column, self.words = column, tally.keys
        self.tokens = Tokens(tally.counts, smoothing, skips_unseen=True)

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.words.tolist(), range(len(self.words)), strict=True))

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        text, index = _documents(block, self.column), self._index
        codes = np.array([index.get(word, -1) for word in text.words.tolist()], int)
        known = text.counts[:, np.flatnonzero(codes >= 0)]
        cells = (known.data, codes[codes >= 0][known.indices], known.indptr)
        evidence = self.tokens.evidence(sparse.csr_array(cells, (len(block), len(index))), block.target, held)
        new = text.counts @ (codes < 0).astype(float)
        return evidence + Evidence(np.zeros(()), unseen=new * self.tokens.unseen_surprise, length=new)


class Text(Density):
    def __init__(self, vocabularies: list[Vocabulary]) -> None:
        self.vocabularies = vocabularies

    def evidence(self, block: Block, held: Array | None = None) -> Evidence:
        return reduce(add, (each.evidence(block, held) for each in self.vocabularies))

    def cells(self, block: Block) -> Iterator[Cells]:
        for each in self.vocabularies:
            yield *base.grid(block, np.array([each.column])), each.evidence(block)

    def describe(self, schema: Schema) -> Iterator[Description]:
        for each in self.vocabularies:
            for at in each.tokens.telling():
                yield each.column, f"P({each.words[at]})", np.exp(each.tokens.table[at])


def _documents(block: Block, at: int) -> Documents:
    return Documents.of(block.texts[block.schema.text_at.index(at)])
