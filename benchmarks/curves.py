"""`fit_curve` against SciPy's `curve_fit`. The NIST rows need LINBAYES_REFERENCE_DATA."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

import harness
import nist_curves
import numpy as np
from scipy.optimize import curve_fit

import linbayes as lb

# The loosest power of ten at which curve_fit solves every run that it can solve at all.
TIGHT = {"ftol": 1e-10, "xtol": 1e-10, "maxfev": 100_000}


def ours(f, x, y, start):
    return lb.fit_curve(f, x, y, start).params


def tight(f, x, y, start):
    return curve_fit(f, x, y, start, **TIGHT)[0]


def default(f, x, y, start):
    return curve_fit(f, x, y, start)[0]


def solved(fit, runs):
    """How many runs reach four digits."""
    count = 0
    for f, problem, start in runs:
        with suppress(RuntimeError, lb.LinbayesError):
            count += nist_curves.digits(fit(f, problem.x, problem.y, start), problem.params) >= 4
    return count


def nist(folder):
    problems = [(f, nist_curves.read(folder, name)) for name, f in nist_curves.MODELS.items()]
    runs = [(f, problem, start) for f, problem in problems for start in problem.starts]
    for name, peer, bar in ("curve_fit, tolerances 1e-10", tight, 1), ("curve_fit, defaults", default, None):
        harness.race(
            f"NIST nonlinear, {solved(ours, runs)} of {len(runs)} runs solved",
            lambda: solved(ours, runs),
            f"{name} ({solved(peer, runs)} solved)",
            lambda peer=peer: solved(peer, runs),
            bar,
        )


def peak(rows):
    def f(t, height, centre, width, base):
        return height * np.exp(-0.5 * ((t - centre) / width) ** 2) + base

    t = np.linspace(0, 10, rows)
    data = f, t, f(t, 2, 4, 0.7, 1) + np.random.default_rng(0).normal(0, 0.1, rows), [1, 4.5, 1, 0.5]
    harness.race(f"curve fit, a peak, {rows:,} points", lambda: ours(*data), "curve_fit", lambda: default(*data))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # curve_fit lets the models' overflows through
    harness.header()
    if (folder := os.environ.get("LINBAYES_REFERENCE_DATA")) and harness.wanted("NIST nonlinear"):
        nist(Path(folder))
    peak(100)
    peak(harness.size(1_000_000))
