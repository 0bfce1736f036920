"""Times of day and durations, written as text and in a workbook's cells."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import linbayes as lb
from linbayes.core.errors import InputError
from linbayes.data.writing import write_batches

pytestmark = pytest.mark.filterwarnings("error::linbayes.core.errors.LinbayesWarning")

TIMES = [
    {"08:15": (8, 15), "23:59": (23, 59), "00:00": (0, 0), "09:05:30": (9, 5, 30)},
    {"9:05 AM": (9, 5), "12:00 AM": (0, 0), "12:30 PM": (12, 30), "9:05\u202fp.m.": (21, 5), "10pm": (22, 0)},
    {"12:30.5": (0, 12, 30, 500_000), "1:02:10.25": (1, 2, 10, 250_000)},
]
HOURS = {"30:00": 30, "-1:30": -1.5, "24:00": 24}, {"1 days 06:00:00": 30, "-1 days +23:00:00": -1, "PT1H30M": 1.5}


@pytest.mark.parametrize("cells", TIMES)
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.xlsx"])
def test_times_of_day(save, both_ways, cells, name):
    path = save({"at": [*cells, "NA"] * 9, "n": range(9 * len(cells) + 9)}, name)
    assert both_ways(path)["at"].to_list() == [*(dt.time(*parts) for parts in cells.values()), None] * 9


@pytest.mark.parametrize("cells", HOURS)
def test_durations(save, both_ways, cells):
    assert both_ways(save({"spent": list(cells)}))["spent"].to_list() == [dt.timedelta(hours=h) for h in cells.values()]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_written_durations_are_read_back(tmp_path, name):
    frame = pl.DataFrame({"spent": [dt.timedelta(seconds=seconds) for seconds in (108_000, 0, -1.5, 300, 172_800)]})
    write_batches([frame], tmp_path / name)
    assert lb.read_table(tmp_path / name).equals(frame)


@pytest.mark.parametrize("cells", [["59:30", "1:02:10"], ["12:30", "12:31.5"]])
def test_minutes_that_may_be_hours(save, cells):
    with pytest.raises(InputError, match=r"line 2: .* may be hours and minutes, or minutes and seconds"):
        lb.read_table(save({"lap": cells}))


@pytest.mark.parametrize("cells", [["16:9", "4:3"], ["P1D", "P2D"], ["PT", "P"]])
def test_ratios_and_codes_are_no_times(save, cells):
    assert lb.read_table(save({"kind": cells}))["kind"].to_list() == cells


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_model_reads_times_as_seconds(save, predictions, name):
    minutes = np.arange(0, 1440, 24)
    noise = np.random.default_rng(0).normal(0, 0.01, 60)
    training = save({"at": [dt.time(*divmod(at, 60)) for at in minutes], "y": minutes / 60 + noise}, name)
    assert_allclose(predictions(training, save({"at": ["08:15", "9:30 PM"]}, "new.csv")), [8.25, 21.5], atol=0.02)


def workbook(path, days, layout, from_1904):
    with xlsxwriter.Workbook(path, {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B1", ["n", "cell"])
        sheet.write_column("B2", range(len(days)))
        sheet.write_column("C2", days, book.add_format({"num_format": layout}))
    return path


@pytest.mark.parametrize("from_1904", [False, True])
class TestCells:
    @pytest.mark.parametrize("layout", ["hh:mm", "h:mm AM/PM", 21])
    def test_times(self, tmp_path, from_1904, layout):
        path = workbook(tmp_path / "t.xlsx", [0, 8.25 / 24, None, 0.75], layout, from_1904)
        assert lb.read_table(path)["cell"].to_list() == [dt.time(0), dt.time(8, 15), None, dt.time(18)]

    @pytest.mark.parametrize("hours", [[12, 30, 0], [24, 48, 72], [1428, 1440, 1464], [12, 120_006], [-6, 38.5]])
    @pytest.mark.parametrize("layout", ["[h]:mm", 46])
    def test_durations(self, tmp_path, from_1904, hours, layout):
        path = workbook(tmp_path / "t.xlsx", [each / 24 for each in hours], layout, from_1904)
        assert lb.read_table(path)["cell"].to_list() == [dt.timedelta(hours=each) for each in hours]

    def test_early_dates_stay_dates(self, tmp_path, from_1904):
        days = [dt.date(1905, 6, 22), dt.date(1908, 3, 18)]
        assert lb.read_table(workbook(tmp_path / "t.xlsx", days, "yyyy-mm-dd", from_1904))["cell"].to_list() == days
