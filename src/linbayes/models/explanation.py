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
    """One line for each cell (rows[i], columns[i]) and score; `contributions` is (cells, scores).

    Column `len(names)` is the baseline. `classes` names the scores, or is None for a single one.
    """
    import polars as pl

    scores = contributions.shape[1]
    baseline = f"({BASELINE})" if BASELINE in names else BASELINE
    cell, score = np.divmod(np.arange(contributions.size), scores)
    order = np.lexsort((score, rows[cell])) if scores > 1 else np.argsort(rows, kind="stable")
    cell, score = cell[order], score[order]
    frame: dict[str, Any] = {"row": rows[cell]}
    if classes is not None:
        frame["class"] = pl.Series(classes.tolist()).gather(score)
    frame["column"] = pl.Series([*names, baseline]).gather(columns[cell])
    return pl.DataFrame(frame | {"contribution": contributions[cell, score]})
