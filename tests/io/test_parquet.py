"""Folders of Parquet files, and the columns that pandas stores in its own ways."""

import io
import shutil
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import linbayes as lb
from linbayes.core.errors import InputError, LinbayesError
from linbayes.data.tables import read_batches
from linbayes.data.writing import write_batches

pytestmark = pytest.mark.filterwarnings("error::linbayes.core.errors.LinbayesWarning")


@pytest.fixture
def frame():
    draw = np.random.default_rng(0)
    frame = pd.DataFrame({"x": draw.normal(size=60), "region": ["north", "south east", "a/b"] * 20})
    return frame.assign(y=frame.x + 5 * (frame.region == "north") + draw.normal(0, 0.01, 60))


@pytest.mark.parametrize("values", [[2020, 2021], [0.5, 1.5], ["2024-01-31", "2024-02-01"], [True, False], ["a", None]])
def test_partitions_are_columns(tmp_path, frame, both_ways, values):
    frame.assign(part=values * 30).to_parquet(tmp_path, partition_cols=["region", "part"])
    assert_frame_equal(both_ways(tmp_path), pl.scan_parquet(tmp_path).collect(), check_row_order=False)


def test_a_model_uses_the_partitions(tmp_path, frame, save, predictions):
    frame.to_parquet(tmp_path / "parts", partition_cols=["region"])
    new = save({"x": [1, 1], "region": ["north", "a/b"]})
    assert_allclose(predictions(tmp_path / "parts", new), [6, 1], atol=0.02)


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "*"])
def test_a_job_s_leftovers_are_no_rows(tmp_path, frame, pattern):
    frame.to_parquet(tmp_path, partition_cols=["region"])
    for copy in "_temporary/0/region=north", ".staging/region=north":
        shutil.copytree(tmp_path / "region=north", tmp_path / copy)
    (tmp_path / "_SUCCESS").touch()
    read = pl.concat(part for part, _, _ in lb.scan(tmp_path / pattern).frames())
    assert_frame_equal(read, pl.from_pandas(frame), check_row_order=False, check_column_order=False)


@pytest.mark.parametrize("pattern", ["", "*.parquet", "**/*.parquet"])
def test_a_subfolder_named_like_a_file(tmp_path, frame, pattern):
    (tmp_path / "out.parquet").mkdir()
    frame[:20].to_parquet(tmp_path / "first.parquet")
    frame[20:].to_parquet(tmp_path / "out.parquet" / "part-0.parquet", index=False)
    assert_frame_equal(pl.concat(part for part, _, _ in lb.scan(tmp_path / pattern).frames()), pl.from_pandas(frame))


def test_a_folder_of_other_files(tmp_path, save):
    save({"x": [1, 2]})
    with pytest.raises(InputError, match="holds no Parquet"):
        lb.scan(tmp_path)


def test_the_index_is_no_feature(tmp_path, frame):
    frame = frame.sort_values("y")
    frame.to_parquet(path := tmp_path / "t.parquet")
    assert lb.read_table(path).columns == ["x", "region", "y"]
    for rows in lb.scan(path), pa.Table.from_pandas(frame), pl.scan_parquet(path):
        assert lb.BayesianLinearRegression().fit(rows, "y").feature_names_in_.tolist() == ["x", "region"]


def stored(tmp_path, values):
    pd.DataFrame({"odd": values, "n": range(len(values))}).to_parquet(path := tmp_path / "t.parquet")
    return path


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h", "min"])
def test_periods_are_their_first_moments(tmp_path, frequency):
    periods = pd.period_range("1969-12-20", periods=30, freq=frequency)
    read = lb.read_table(stored(tmp_path, periods.insert(0, pd.NaT)))["odd"]
    assert read.to_list() == [None, *periods.to_timestamp().to_pydatetime()]


@pytest.mark.parametrize("closed", ["left", "right"])
def test_intervals_are_labels(tmp_path, closed):
    intervals = pd.interval_range(0, 3, closed=closed)
    assert lb.read_table(stored(tmp_path, intervals))["odd"].to_list() == list(map(str, intervals))


def test_wide_decimals_of_few_digits(tmp_path):
    values = [Decimal("1.25"), Decimal("-3.50")]
    path = stored(tmp_path, pd.array(values, pd.ArrowDtype(pa.decimal256(20, 2))))
    assert lb.read_table(path)["odd"].to_list() == values


@pytest.mark.parametrize(
    "values",
    [pd.array([Decimal(1)], pd.ArrowDtype(pa.decimal256(50, 2))), pd.period_range("2012", periods=2, freq="Q-MAR")],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, values):
    with pytest.raises(LinbayesError, match="Column 'odd' holds"):
        lb.read_table(stored(tmp_path, values))


GRADES = ["low", "middle", "unused", "high"]


@pytest.fixture
def graded(frame):
    return frame.assign(grade=pd.Categorical(["high", None, "low", "middle"] * 15, GRADES, ordered=True))


@pytest.mark.parametrize("options", [{}, {"row_group_size": 7}, {"partition_cols": ["region"]}])
def test_an_ordered_categorical_keeps_its_order(graded, tmp_path, streamed, options):
    graded.to_parquet(path := tmp_path / "t.parquet", **options)
    assert lb.read_table(path)["grade"].dtype == pl.Enum(GRADES)
    assert lb.read_table(path)["grade"].null_count() == 15
    found, expected = (lb.BayesianLinearRegression().fit(X, "y") for X in (lb.scan(path), graded))
    assert [name for name in found.coef_names_ if "grade" in name] == list(expected.coef_names_[-3:])
    assert found.references_["grade"] == "grade=low"


def test_an_ordered_categorical_from_a_pipe(graded, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(graded.to_parquet())))
    assert lb.read_table("-")["grade"].dtype == pl.Enum(GRADES)


def test_parts_may_order_different_levels(tmp_path):
    for at, levels in enumerate([["low", "high"], ["low", "middle"], []]):
        grade = pd.Categorical(levels, pd.Index(levels, dtype=str), ordered=True)
        pd.DataFrame({"grade": grade}).to_parquet(tmp_path / f"{at}.parquet")
    assert lb.read_table(tmp_path)["grade"].to_list() == ["low", "high", "low", "middle"]
    write_batches(read_batches(tmp_path), out := tmp_path / "out.parquet")
    assert lb.read_table(out)["grade"].to_list() == ["low", "high", "low", "middle"]


def test_without_pyarrow_a_lost_order_gets_a_warning(graded, tmp_path, monkeypatch):
    graded.to_parquet(path := tmp_path / "t.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.warns(lb.LinbayesWarning, match="'grade' lose their order"):
        assert lb.read_table(path)["grade"][0] == "high"


def test_an_ordered_arrow_column_needs_no_name(graded):
    table = pa.Table.from_pandas(graded[["grade", "y"]]).rename_columns(["", "y"])
    assert lb.BayesianLinearRegression().fit(table, "y").schema_.orders == {0: tuple(GRADES)}
