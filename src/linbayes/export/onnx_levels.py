"""A column of text matched to its levels inside a graph, as `schema.positions(..., loosely=True)` does it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from linbayes.data.schema import MISSING, UNSEEN, positions, spelling
from linbayes.export.onnx_graph import Value

_MOST_WORDS = 16  # each word costs a few nodes; a longer level must be spelt exactly


def level_codes(cells: Value, levels: Sequence[object]) -> Value:
    """Each cell's position among the levels, or UNSEEN, or MISSING for "". Both are (rows,)."""
    exact = {"": MISSING} | {str(level): code for code, level in enumerate(levels)}
    codes = _look_up(cells, exact)
    loose = {text: code for text, code in _loose_spellings(levels).items() if 0 < len(text.split()) <= _MOST_WORDS}
    if not loose:
        return codes
    words = max(len(text.split()) for text in loose)
    rows = codes.op("Equal", UNSEEN).nonzero()
    # The text operators refuse an empty tensor, so a spare cell goes through with the rest.
    unmatched = cells.take(rows, 0).op("Concat", _text(["spare"]), axis=0)
    keys = {_tidy_key(text, words): code for text, code in loose.items()}
    found = _look_up(_tidy(unmatched, words), keys).op("Slice", [0], [-1])
    return codes.op("ScatterND", rows.new_axis(1), found)


def _loose_spellings(levels: Sequence[object]) -> dict[str, int]:
    """Texts that stand for one level alone, with their codes."""
    codes: dict[str, int] = {}
    for code, level in enumerate(levels):
        codes[spelling(level)] = UNSEEN if spelling(level) in codes else code
    codes = _spelt_values(levels) | codes
    texts = {text: code for text, code in codes.items() if code != UNSEEN}
    # The graph lowers A to Z only, so other letters are listed in the cases that people type.
    for level in levels:
        if not (text := str(level)).isascii():
            for variant in (text, text.lower(), text.upper(), text.title(), text.capitalize()):
                if spelling(variant) in texts:
                    texts[variant] = texts[spelling(variant)]
    return texts


def _spelt_values(levels: Sequence[object]) -> dict[str, int]:
    """A graph gets numbers and booleans as text. In Python 1, 1.0 and True are equal, and 1.0 finds the level "1"."""
    values: dict[str, float] = {"false": False, "true": True, "0": 0, "1": 1, "0.0": 0.0, "1.0": 1.0}
    for text in map(spelling, levels):
        if re.fullmatch("-?[0-9]{1,15}", text):  # a float holds 15 digits exactly
            values[str(float(text))] = float(text)
    codes = positions(list(values.values()), levels, loosely=True)[:-1].tolist()
    return dict(zip(values, codes, strict=True))


def _tidy(cells: Value, words: int) -> Value:
    """In lower case, as `words` + 1 words with one space between each. The last is empty unless there are more."""
    # The default locale, en_US.UTF-8, is missing from most containers, and the model would not load there.
    lower = cells.op("StringNormalizer", case_change_action="LOWER", is_case_sensitive=1, locale="C")
    split = lower.op("StringSplit", maxsplit=words, outputs=2)
    shape = cells.op("Shape").op("Concat", [words + 1], axis=0)
    padded = split.op("Concat", cells.graph.op("Expand", _text(""), shape), axis=1)
    joined = padded.take(0, 1)
    for word in range(1, words + 1):
        joined = joined.op("StringConcat", _text(" ")).op("StringConcat", padded.take(word, 1))
    return joined


def _tidy_key(text: str, words: int) -> str:
    """What `_tidy` makes of a text."""
    parts = re.sub("[A-Z]+", lambda capitals: capitals[0].lower(), text).split()
    return " ".join(parts + [""] * (words + 1 - len(parts)))


def _look_up(cells: Value, codes: Mapping[str, int]) -> Value:
    return cells.op(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=UNSEEN,
    )


def _text(value: str | list[str]) -> Any:
    return np.array(value, object)
