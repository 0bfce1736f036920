"""Free text as counts of words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from linbayes.core.typing import Array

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
