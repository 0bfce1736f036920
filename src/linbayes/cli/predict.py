"""`linbayes predict`."""

import sys
from collections.abc import Iterable
from typing import Annotated, Any

from cyclopts import Parameter

import linbayes as lb
from linbayes.cli.options import NO_COSTS, NO_WEIGHTS, DataPath, Deciding, Json, ModelPath, Reading, Weighing
from linbayes.cli.output import counted, show, show_json, to_json, working


def predict(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    out: str | None = None,
    keep: tuple[str, ...] = (),
    level: float | None = None,
    reasons: int = 0,
    novelty: Annotated[bool, Parameter(negative="")] = False,
    json: Json = False,
    deciding: Deciding = NO_COSTS,
    weighing: Weighing = NO_WEIGHTS,
    reading: Reading = None,
) -> None:
    """Write a prediction for each row, in order, and with --loss a decision.

    For example:

        linbayes predict penguins.lbm examples/penguins.csv
        linbayes predict risk.lbm new.xlsx --loss loss.csv --capacity refer=0.1 --keep id
        cat new.csv | linbayes predict risk.lbm - --out scored.parquet

    Parameters
    ----------
    out
        A .csv, .tsv, .parquet or .jsonl file. Without it, CSV goes to standard output.
    keep
        A column to copy to the output, or '*' for all. Repeat for more.
    level
        The level of the intervals: 0.95 for a quantity unless given, and none for probabilities.
    reasons
        Add this many of the columns, or a formula's terms, that move each prediction most, with their effects.
    novelty
        Add how unusual each row is, from 0 to 1 (naive-bayes, lda and qda).
    """
    from linbayes.cli.files import check_output, open_data_for, open_model

    out = None if out == "-" else out
    check_output(out, data, model, deciding.loss)
    estimator = open_model(model, data)
    options: dict[str, Any] = {"keep": keep, "level": level, "reasons": reasons, "novelty": novelty}
    options |= deciding.arguments() | weighing.arguments()
    is_typed = json if out is None else out.lower().endswith((".parquet", ".jsonl", ".ndjson"))
    is_capped = bool(deciding.capacity)
    rows = open_data_for(
        estimator,
        data,
        reading,
        weighing=weighing,
        needs_weights=is_capped,
        extra=keep,
        as_written=not is_typed,
        once=not is_capped,
    )
    options |= {"write": _print_json} if json and out is None else {}
    with working("predicting", visible=out is not None or not sys.stdout.isatty()):
        count = lb.write_predictions(estimator, rows, out, **options)
    if out is not None and json:
        show_json({"rows": count, "out": out})
    elif out is not None and sys.stdout.isatty():
        show(f"Wrote {counted(count, 'prediction')} to {out}.")


def _print_json(frames: Iterable[Any], _: None) -> None:
    """One object, written as the batches come."""
    rows, opening = 0, '{"predictions": ['
    for frame in filter(len, frames):
        print(", " if rows else opening, to_json(frame.to_dicts())[1:-1], sep="", end="")
        rows += len(frame)
    print("" if rows else opening, f'], "rows": {rows}}}', sep="")
