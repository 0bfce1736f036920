"""The long frame that every `explain` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from linbayes.core.typing import Array

if TYPE_CHECKING:
    import polars as pl

BASELINE = "baseline"


def long_frame(
    rows: Array, columns: Array, contributions: Array, names: Sequence[str], classes: Array | None
) -> pl.DataFrame:
    """One line for each cell (rows[i], columns[i]) and score, with `rows` sorted; `contributions` is (cells, scores).

    Column `len(names)` is the baseline. `classes` names the scores, or is None for a single one.
    """
    import polars as pl

    scores = contributions.shape[1]
    baseline = f"({BASELINE})" if BASELINE in names else BASELINE
    cell, score = _by_row_and_score(rows, scores) if scores > 1 else (slice(None), 0)
    frame: dict[str, Any] = {"row": rows[cell]}
    if classes is not None:
        frame["class"] = pl.Series(classes.tolist()).gather(np.broadcast_to(score, len(frame["row"])))
    frame["column"] = pl.Series([*names, baseline]).gather(columns[cell])
    return pl.DataFrame(frame | {"contribution": contributions[cell, score]})


def _by_row_and_score(rows: Array, scores: int) -> tuple[Array, Array]:
    """The cell and score of each line: a row's cells, once for each score."""
    counts = np.bincount(rows)
    lengths, first_cells = np.repeat(counts, scores), np.repeat(np.cumsum(counts) - counts, scores)
    cell = np.arange(lengths.sum()) + np.repeat(first_cells - (np.cumsum(lengths) - lengths), lengths)
    return cell, np.repeat(np.tile(np.arange(scores), len(counts)), lengths)
