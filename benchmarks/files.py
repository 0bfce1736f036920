"""Reading and writing tables, beside Polars and pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import header, race, size

from linbayes.data.tables import read_batches, read_table
from linbayes.data.writing import write_batches


def tables(rng):
    rows = size(1_000_000)
    floats = pl.DataFrame(rng.normal(size=(rows, 10)))
    integers = pl.DataFrame({f"n{index}": rng.integers(0, 1000, rows) for index in range(10)})
    labels = pl.DataFrame({f"c{index}": rng.choice(["north", "south", "east"], rows) for index in range(3)})
    words = rng.choice(["the", "film", "was", "long", "café", "story"], (8, rows))
    times = pl.Series(rng.integers(10**15, 17 * 10**14, rows)).cast(pl.Datetime("us"))
    layouts = {"plain": "%F %T", "zoned": "%FT%T+02:00", "day_first": "%d/%m/%Y %H:%M"}
    return {
        "floats": floats,
        "integers": integers,
        "mixed": pl.concat([floats.select(pl.all().round(4)), integers[:, :4], labels], how="horizontal"),
        "wide": pl.DataFrame(rng.normal(size=(size(2000), size(2000))).round(4)),
        "wide labels": pl.DataFrame(rng.choice(["north", "south", "east"], (size(2000), size(2000)))),
        "text": labels.with_columns(pl.DataFrame(list(words)).select(review=pl.concat_str(pl.all(), separator=" "))),
        "timestamps": pl.DataFrame({name: times.dt.to_string(layout) for name, layout in layouts.items()}),
    }


def with_pandas(path):
    frame = pd.read_csv(path)
    for name in frame.columns.intersection(["plain", "zoned", "day_first"]):
        frame[name] = pd.to_datetime(frame[name], dayfirst=name == "day_first", utc=True)
    return frame


def count_rows(path):
    return sum(map(len, read_batches(path)))


def main(folder):
    header()
    for name, frame in tables(np.random.default_rng(0)).items():
        frame.write_csv(path := folder / f"{name}.csv")
        label = f"{name}, {frame.height:,} × {frame.width:,}"
        race(f"read_table, {label}", partial(read_table, path), "Polars", partial(pl.read_csv, path))
        race(f"read_table, {label}", partial(read_table, path), "pandas", partial(with_pandas, path))
        race(f"read_batches, {label}", partial(count_rows, path), "Polars", partial(pl.read_csv, path))
        ours, peer = partial(write_batches, [frame], path), partial(frame.write_csv, path)
        race(f"write_batches, {label}", ours, "Polars", peer)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
