"""Free text, as a bag of tokens from a vocabulary that grows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from linbayes.core.records import record
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import Schema
from linbayes.generative.densities import base
from linbayes.generative.densities.base import Cells, Density, Description, Evidence, Growth
from linbayes.generative.densities.categorical import add_by_key
from linbayes.generative.densities.multinomial import Tokens, class_sums
from linbayes.generative.densities.smoothing import MEstimate
from linbayes.generative.densities.tally import Tally

# Scripts that put no spaces between words, or join endings onto them.
_SCRIPTS = ("Hangul", "Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
_JOINED = "[ー" + "".join(rf"\p{{{script}}}" for script in _SCRIPTS) + "]"
_TOKEN = rf"{_JOINED}+|[\w--{_JOINED}]+|\S"


@dataclass(frozen=True)
class Documents:
    """A text column as counts of (rows, words). It can stand in a block in place of the text."""

    words: Array
    counts: Any

    @classmethod
    def of(cls, text: Any) -> Documents:
        """Tokens are words and single signs; in the joined scripts, characters and pairs of neighbours."""
        import polars as pl

        if isinstance(text, Documents):
            return text
        token = pl.col("token")
        folded = text.str.normalize("NFKC").str.to_lowercase()
        frame = folded.str.extract_all(_TOKEN).to_frame("token").with_row_index("row")
        frame = frame.explode("token").drop_nulls()
        is_joined = frame["token"].str.contains(f"^{_JOINED}")
        runs = frame.filter(is_joined).with_columns(run=" " + token + " ")
        pairs = runs.select("row", pl.col("run").str.extract_all("..").alias("token"))
        shifted = runs.select("row", pl.col("run").str.slice(1).str.extract_all("..").alias("token"))
        singles = runs.select("row", token.str.extract_all("."))
        frame = pl.concat([frame.filter(~is_joined), *(f.explode("token") for f in (singles, pairs, shifted))])
        words = frame["token"].unique().sort()
        codes = frame["token"].cast(pl.Enum(words)).to_physical().to_numpy().astype(np.int32)
        cells = (np.ones(len(codes)), (frame["row"].to_numpy().astype(np.int32), codes))
        return cls(np.array(words.to_list(), object), sparse.csr_array(cells, (len(text), len(words))))

    def __getitem__(self, rows: Any) -> Documents:
        return Documents(self.words, self.counts[rows])

    gather = __getitem__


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
