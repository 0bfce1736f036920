"""Years of two digits, and months."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linbayes as lb
from linbayes.core.errors import LinbayesWarning
from linbayes.data import scan

quietly = pytest.mark.filterwarnings("ignore::linbayes.core.errors.LinbayesWarning")
strictly = pytest.mark.filterwarnings("error::linbayes.core.errors.LinbayesWarning")

NOW = dt.date.today().year
NOISE = np.random.default_rng(0).normal(0, 0.01, 60)


@pytest.mark.parametrize(
    ("years", "layout"),
    [
        (range(1940, 2000), "%d-%b-%y"),
        (range(1940, 2000), "%m/%d/%y"),
        (range(1940, 2000), "%d.%m.%y"),
        (range(1925, 2006), "%d %B %y"),
        (range(1895, 1946), "%d-%b-%y"),
        (range(NOW - 5, NOW + 11), "%d-%b-%y"),
        (range(NOW - 105, NOW - 88), "%d-%b-%y"),
        ([1940, 1945, 1999], "%d-%b-%y"),
    ],
)
def test_short_years_are_kept_together(save, both_ways, years, layout):
    days = [dt.date(year, 9, 26) for year in years]
    path = save({"born": [day.strftime(layout) for day in days], "n": range(len(days))})
    with pytest.warns(LinbayesWarning, match=f"read as {years[0]} to {years[-1]}"):
        assert both_ways(path)["born"].to_list() == days


@quietly
def test_files_of_one_table_share_a_century(save, tmp_path):
    for first in 1920, 1960:
        save({"born": [f"26-Sep-{year % 100}" for year in range(first, first + 10)]}, f"{first}.csv")
    years = [year for frame, _, _ in lb.scan(tmp_path / "*.csv").frames() for year in frame["born"].dt.year()]
    assert years == [*range(1920, 1930), *range(1960, 1970)]


@quietly
def test_new_short_years_are_nearest_to_the_training_range(save, predictions):
    years = np.arange(1940, 2000)
    training = save({"born": [f"26-Sep-{year % 100}" for year in years], "y": years - 1940 + NOISE})
    new = save({"born": ["26-Sep-45", "26-Sep-05", "26-Sep-25"]}, "new.csv")
    assert_allclose(predictions(training, new), [5, 65, -15], atol=0.05)


@pytest.mark.parametrize("opened", [lb.scan, pl.scan_parquet])
def test_batches_of_stored_strings_share_a_century(save, streamed, monkeypatch, opened):
    monkeypatch.setattr(scan, "_LAZY_BATCH_CELLS", 10)
    years = np.arange(1925, 1985)
    path = save({"born": [f"26-Sep-{year % 100}" for year in years], "y": years + NOISE}, "t.parquet")
    with pytest.warns(LinbayesWarning, match="read as 1925 to 1984") as notes:
        model = lb.BayesianLinearRegression().fit(opened(path), "y")
    assert len(notes) == 1
    assert_allclose(model.predict(opened(path)), years, atol=0.05)


@strictly
def test_recent_short_years_need_no_warning(save):
    path = save({"day": ["31/01/24", "15/02/23", "20/03/24"]})
    assert lb.read_table(path)["day"].dt.year().to_list() == [2024, 2023, 2024]


def test_a_short_year_that_may_come_first(save):
    with pytest.warns(LinbayesWarning, match="'24-01-15' in column 'day' may have the year first"):
        lb.read_table(save({"day": ["24-01-15", "24-02-20", "23-03-02"]}))


@pytest.mark.parametrize(("last", "month"), [("25/02/2024", 2), ("02/25/2024", 1)])
def test_a_late_row_settles_the_order_of_day_and_month(save, both_ways, last, month):
    assert both_ways(save({"day": ["01/02/2024"] * 60 + [last], "n": range(61)}))["day"][0].month == month


@strictly
@pytest.mark.parametrize("layout", ["%Y-%m", "%b-%Y", "%B %Y", "%m/%Y", "%Y/%m", "%YM%m", "%Y %b"])
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.xlsx"])
def test_months_are_their_first_days(save, both_ways, layout, name):
    months = [dt.date(year, month, 1) for year in (2011, 2012) for month in range(1, 13)]
    path = save({"month": [month.strftime(layout) for month in months], "n": range(24)}, name)
    assert both_ways(path)["month"].to_list() == months


@strictly
def test_quarters_are_dates_and_seasons_are_labels(save):
    table = lb.read_table(save({"quarter": ["2013-Q1", "2013-Q4"], "season": ["2010-11", "2011-12"]}))
    assert table.rows() == [(dt.date(2013, 1, 1), "2010-11"), (dt.date(2013, 10, 1), "2011-12")]


def test_a_month_and_two_digits_may_be_a_day(save):
    path = save({"month": ["Nov-12", "Jan-13"]})
    with pytest.warns(LinbayesWarning, match="may end in a day or a year"):
        assert lb.read_table(path)["month"].to_list() == ["Nov-12", "Jan-13"]
    assert lb.read_table(path, types={"month": "date"})["month"][0] == dt.date(2012, 11, 1)


def test_a_trend_in_months(save, predictions):
    months = np.arange(60)
    training = save({"month": [f"{2010 + at // 12}-{at % 12 + 1:02}" for at in months], "y": months + NOISE})
    new = save({"month": ["2010-11", "2011-12", "Nov-12"]}, "new.csv")
    assert_allclose(predictions(training, new), [10, 23, 34], atol=0.1)
