"""Logistic regression beyond memory: from Parquet, and on a Dask cluster of two local processes."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import header, race, size, wanted
from regression import columns, labels
from sklearn.linear_model import LogisticRegression

import linbayes as lb

MEASURED_FIT = """
import sys, time, linbayes as lb
from linbayes.core import progress
model, passes, start = lb.BayesianLogisticRegression(), [], time.perf_counter()
with progress.listening(lambda done, total: passes.append(done)):
    model.fit(lb.scan(sys.argv[1:]), "y")
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{time.perf_counter() - start:.1f} s, {peak / 1e3:.0f} MB at the peak, {passes.count(max(passes))} passes")
"""


def write(path, rows, width, seed=0):
    X = columns(rows, width, seed)
    pl.DataFrame(X).with_columns(y=labels(X)).write_parquet(path, compression="snappy")
    return str(path)


def growth(folder):
    paths = [write(folder / f"{index}.parquet", size(1_000_000), 20, index) for index in range(size(50, 10))]
    for some in (paths[: len(paths) // 10], paths):
        print(f"{len(some)} files of {size(1_000_000):,} × 20: ", end="", flush=True)
        subprocess.run([sys.executable, "-c", MEASURED_FIT, *some], check=True)


def parquet(folder):
    def peer():
        frame = pd.read_parquet(path)
        LogisticRegression().fit(frame.drop(columns="y"), frame["y"])

    for rows, width in [(1_000_000, 50), (5_000_000, 20)]:
        path = write(folder / "rows.parquet", size(rows), width)
        race(
            f"parquet fit, {rows:,} × {width}",
            lambda p=path: lb.BayesianLogisticRegression().fit(lb.scan(p), "y"),
            "pandas and lbfgs",
            peer,
            3,
        )


def cluster(_):
    """dask-glm gets the loosest tolerance that comes within 0.002 posterior sd, if any does."""
    import dask.array as da
    from dask_glm import algorithms
    from distributed import Client, LocalCluster, wait

    X = columns(size(4_000_000), 20)
    y = labels(X)
    exact = lb.BayesianLogisticRegression(prior=None).fit(X, y).posterior_
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers,
        Client(workers),
    ):
        X, ones, y = (
            da.from_array(a, (len(y) // 8, -1)[: a.ndim]).persist() for a in (X, np.column_stack([X, y * 0 + 1]), y)
        )
        wait([X, ones, y])
        for solver in (algorithms.lbfgs, algorithms.newton):
            for tol in 10.0 ** -np.arange(1, 7):
                if (error := abs((solver(ones, y, tol=tol) - exact.mean) / exact.sd).max()) < 0.002:
                    break
            peer = f"dask-glm {solver.__name__} ({error:.1g} sd off)"
            race(
                "dask fit, 4,000,000 × 20",
                lambda: lb.BayesianLogisticRegression().fit(X, y),
                peer,
                lambda s=solver, t=tol: s(ones, y, tol=t),
                3,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header()
    for word, workload in [("parquet", parquet), ("dask", cluster), ("growth", growth)]:
        if wanted(word):
            with tempfile.TemporaryDirectory() as folder:
                workload(Path(folder))
