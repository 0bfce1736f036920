"""No command loses rows, counts them twice or leaks an identifier, and exit codes say which happened."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import linbayes as lb

posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes with names, signals and limits")
LINBAYES = [sys.executable, "-m", "linbayes"]


def write_rows(path, count):
    x = np.random.default_rng(count).normal(size=count)
    emails = [f"person{row}@example.org" for row in range(count)]
    pl.DataFrame({"email": emails, "x": x, "y": np.where(x > 0, "up", "down")}).write_csv(path)


def rows_in(path):
    return lb.load(path).class_count_.sum()


@pytest.fixture
def fitted(command):
    """With a model of 60 rows in m.lbm."""
    write_rows("first.csv", 60)
    assert command("fit first.csv --target y --model naive-bayes --no-calibrate --folds 0 --out m.lbm").code == 0
    return command


@posix
def test_eight_updates_at_once_and_one_killed(fitted):
    counts = [2**power for power in range(4, 11)]  # so that a total shows which were counted
    for count in counts:
        write_rows(f"{count}.csv", count)
    before = set(os.listdir())
    # This one takes the lock and then waits for input that never comes.
    with subprocess.Popen([*LINBAYES, "update", "m.lbm", "-"], stdin=subprocess.PIPE) as victim:
        while victim.poll() is None and not Path(".m.lbm.lock").exists():
            time.sleep(0.01)
        others = [subprocess.Popen([*LINBAYES, "update", "m.lbm", f"{count}.csv"]) for count in counts]
        time.sleep(1)
        assert rows_in("m.lbm") == 60
        victim.kill()
    assert [other.wait(timeout=300) for other in others] == [0] * 7
    assert victim.returncode == -9
    assert rows_in("m.lbm") == 60 + sum(counts)
    assert fitted("update m.lbm first.csv").code == 0
    assert rows_in("m.lbm") == 120 + sum(counts)
    assert set(os.listdir()) == before


@posix
@pytest.mark.parametrize("closed", ["descriptors", "pipe"])
def test_an_update_with_its_output_closed_succeeds(fitted, closed):
    line = [*LINBAYES, "update", "m.lbm", "first.csv"]
    if closed == "descriptors":
        code = subprocess.call(["sh", "-c", '"$@" >&- 2>&-', "sh", *line])
    else:
        with subprocess.Popen(line, stdout=subprocess.PIPE) as child:
            child.stdout.close()
        code = child.returncode
    assert (code, rows_in("m.lbm")) == (0, 120)


@posix
def test_parquet_that_finds_no_room_is_no_fault_of_ours(fitted):
    before = set(os.listdir())
    line = [*LINBAYES, "predict", "m.lbm", "first.csv", "--out", "out.parquet"]
    done = subprocess.run(["sh", "-c", 'ulimit -f 0; "$@"', "sh", *line], capture_output=True, text=True)
    assert done.returncode == 1
    assert "out.parquet: File too large" in done.stderr
    assert set(os.listdir()) == before


def test_addresses_reach_neither_the_model_nor_the_report(fitted):
    assert fitted("update m.lbm first.csv").code == 0
    assert fitted("report m.lbm first.csv --out report.html").code == 0
    assert b"example.org" not in Path("m.lbm").read_bytes() + Path("report.html").read_bytes()


def test_a_far_row_gets_one_warning(fitted):
    Path("new.csv").write_text("x\n0.5\n-9999\n")
    [warning] = fitted("predict m.lbm new.csv").err.splitlines()
    assert "'x' has -9999" in warning


def test_a_column_that_stays_text_gets_one_warning(command):
    pl.DataFrame({"version": ["1.0", "1.1", "2.0.1"] * 20, "y": range(60)}).write_csv("versions.csv")
    [warning] = command("fit versions.csv --target y").err.splitlines()
    assert "versions.csv, line 4: '2.0.1'" in warning
