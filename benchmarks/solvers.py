"""The four solvers: times on large problems, how far they agree, and the time on each side of a change of solver."""

import time
import warnings
from unittest import mock

import numpy as np
import polars as pl
from harness import size, wanted
from regression import columns, labels
from scipy import sparse

import linbayes as lb
from linbayes.solvers.choice import Shape

Logistic, Linear = lb.BayesianLogisticRegression, lb.BayesianLinearRegression


def grouped(rows, *counts):
    """Two columns correlated at 0.99, and crossed categories."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 2)) @ [[1, 0.99], [0, np.sqrt(1 - 0.99**2)]]
    codes = {f"g{at}": random.permutation(np.arange(rows) % count) for at, count in enumerate(counts)}
    y = x[:, 0] / 2 + sum(np.sin(each) for each in codes.values()) + random.logistic(size=rows)
    return pl.DataFrame(x).with_columns(**codes).cast(dict.fromkeys(codes, pl.String)), y


def words(rows, width):
    """Counts of 15 words a row, by Zipf's law."""
    random = np.random.default_rng(0)
    chances = 1 / np.arange(10, 10 + width)
    cells = np.repeat(np.arange(rows), 15), random.choice(width, 15 * rows, p=chances / chances.sum())
    X = sparse.csr_array((np.ones(15 * rows), cells), (rows, width))
    return X, X @ random.normal(0, 0.4, width) + random.logistic(size=rows)


def fitted(model, X, y):
    start = time.perf_counter()
    model.fit(X, y > 0 if isinstance(model, Logistic) and y.dtype == float else y)
    return time.perf_counter() - start


def large():
    print("| Rows, and levels | Linear, s | Logistic, s | Solver |\n|---|---|---|---|")
    for rows, *counts in [
        (50_000, 2510),
        (1_000_000, 100_000),
        (1_000_000, 100_000, 2000),
        (2_000_000, 100_000, 100_000),
    ]:
        X, y = grouped(size(rows, 3000), *(size(count, 300) for count in counts))
        models = Linear(), Logistic()
        times = " | ".join(f"{fitted(model, X, y):.2f}" for model in models)
        print(f"| {rows:,}; {' × '.join(map('{:,}'.format, counts))} | {times} | {models[0].diagnostics_.solver} |")


def agreement():
    print("| Logistic fit | Solver | Means, rms; worst | sds, rms; worst | Stated error |\n|---|---|---|---|---|")
    dense = columns(size(2000, 200), size(50, 15))
    for name, (X, y), solver in [
        ("600 × 300 levels", grouped(size(10_000, 1000), size(600, 200), size(300, 100)), "block"),
        ("600 × 300 levels", grouped(size(10_000, 1000), size(600, 200), size(300, 100)), "iterative"),
        ("1,500 words", words(size(6000, 600), size(1500, 300)), "iterative"),
        ("50 columns, 20 classes", (dense, labels(dense, 20)), "iterative"),
    ]:
        exact, other = Logistic(inference="ep"), Logistic(inference="ep")
        for model, chosen in ((exact, "dense"), (other, solver)):
            turning = -1 if chosen == "iterative" and X is dense else np.inf
            forced = {"costs": lambda _, chosen=chosen: {chosen: 0}, "dual_cost": lambda _, cost=turning: cost}
            with mock.patch.multiple(Shape, ends_dense=False, **forced):
                fitted(model, X, y)
        is_free = exact.coef_sd_ > 1e-50
        means = ((other.coef_ - exact.coef_) / exact.coef_sd_)[is_free]
        sds = (other.coef_sd_ / exact.coef_sd_ - 1)[is_free]
        print(
            f"| {name} | {solver} | {np.sqrt(np.mean(means**2)):.3f}; {abs(means).max():.3f} "
            f"| {np.sqrt(np.mean(sds**2)):.1%}; {abs(sds).max():.1%} | {other.diagnostics_.sd_error or 0:.1%} |"
        )


def sweeps():
    """Sizes a tenth apart, and the greatest ratio between neighbours' times."""
    print("| Sweep | Model | Greatest step in time | At |\n|---|---|---|---|")
    for name, make, first, last in [
        ("levels", lambda k: grouped(20_000, k), 200, 900),
        ("levels crossed with 10,000", lambda k: grouped(100_000, 10_000, k), 1000, 3500),
        ("words", lambda k: words(8000, k), 400, 1500),
        ("words", lambda k: words(8000, k), 5000, 6100),
    ]:
        sizes = (first * 1.1 ** np.arange(size(1 + int(np.log(last / first) / np.log(1.1)), 2))).astype(int)
        for model in (Linear("evidence"), Logistic("evidence")):
            times = np.array([min(fitted(model, *make(size(k, 50))) for _ in range(1 + (k < 1000))) for k in sizes])
            steps = np.exp(abs(np.diff(np.log(times))))
            print(
                f"| {first:,} to {last:,} {name} | {type(model).__name__} "
                f"| {steps.max():.1f}× | {sizes[steps.argmax()]:,} |"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for workload in (agreement, large, sweeps):
        if wanted(workload.__name__):
            workload()
