"""A kept column comes out as the file had it, whatever the model makes of it."""

import datetime as dt
from pathlib import Path

import polars as pl
import pytest

import linbayes as lb
from linbayes.cli import files

SHIFTS = "start,share,day,n,y\n" + "".join(
    f"{14 + row % 5}:15,{row % 7}%,{13 + row % 9}/01/2024,{row % 4},{row / 3:.2f}\n" for row in range(30)
)


@pytest.fixture
def shifts(command):
    Path("shifts.csv").write_text(SHIFTS)
    assert command("fit shifts.csv --target y --folds 0 --out m.lbm").code == 0
    return command


@pytest.mark.parametrize("stream_bytes", [0, 1 << 26])
@pytest.mark.parametrize(("keep", "width"), [("*", 5), ("start", 1)])
def test_text_is_copied_as_written(shifts, monkeypatch, stream_bytes, keep, width):
    monkeypatch.setattr(files, "STREAM_BYTES", stream_bytes)
    lines = shifts("predict m.lbm shifts.csv --keep", keep).out.splitlines()
    assert [line.split(",")[:-4] for line in lines] == [line.split(",")[:width] for line in SHIFTS.splitlines()]
    assert [line.split(",")[-4:] for line in lines] == [
        line.split(",") for line in shifts("predict m.lbm shifts.csv").out.splitlines()
    ]


@pytest.mark.parametrize("name", ["shifts.csv", "shifts.parquet", "shifts.xlsx"])
def test_a_time_stays_a_time(shifts, name):
    table = lb.read_table("shifts.csv")
    table.write_parquet("shifts.parquet")
    table.write_excel("shifts.xlsx")
    assert shifts(f"predict m.lbm {name} --keep start --out out.parquet").code == 0
    assert pl.read_parquet("out.parquet")["start"][0] == dt.time(14, 15)
    assert shifts(f"predict m.lbm {name} --keep start").frame["start"][0].startswith("14:15")
    assert shifts(f"predict m.lbm {name} --keep start --json").json["predictions"][0]["start"] == "14:15:00"


def test_a_scan_keeps_times_too(shifts):
    lb.write_predictions(lb.load("m.lbm"), lb.scan("shifts.csv"), "out.parquet", keep="start")
    assert pl.read_parquet("out.parquet")["start"][0] == dt.timedelta(hours=14, minutes=15)
