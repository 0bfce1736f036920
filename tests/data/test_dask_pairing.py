"""Each row of a Dask collection meets its own target, or the call is refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import linbayes as lb

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=600)
TABLE = pd.DataFrame({"k": RANDOM.integers(0, 50, 600), "x": X, "y": 2 * X + 0.05 * RANDOM.normal(size=600)})
LOOKUP = pd.DataFrame({"k": range(50), "z": 1.0})
REORDERINGS = {
    "shuffle": lambda table: table.shuffle("k"),
    "merge": lambda table: table.merge(dd.from_pandas(LOOKUP, npartitions=3), on="k", broadcast=False),
    "sort": lambda table: table.sort_values("k"),
}


@pytest.fixture(params=REORDERINGS)
def reordered(request):
    return REORDERINGS[request.param](dd.from_pandas(TABLE, npartitions=4))


def test_a_reordered_frame_keeps_each_target(reordered):
    rows, y = reordered[["x"]], reordered.y
    model = lb.BayesianLinearRegression().fit(rows, y)
    assert_allclose(model.coef_, [2], rtol=0.01)
    assert model.score(rows, y) > 0.99
    assert lb.evaluate(model, rows, y)["r2"] > 0.99
    assert lb.NaiveBayes().fit(rows, y > 0).score(rows, y > 0) > 0.95


def test_a_figure_shows_each_row_at_its_own_target(reordered):
    model = lb.BayesianLinearRegression().fit(TABLE[["x"]], TABLE.y)
    for rows, y in (reordered[["x"]], reordered.y), (reordered, "y"):
        axes = lb.plot.prediction_band(model, rows, y, ax=Figure().subplots())
        x, y = max((each.get_offsets() for each in axes.collections), key=len).T
        assert len(x) == len(TABLE)
        assert_allclose(y, 2 * x, atol=0.25)


def test_arrays_from_two_runs_of_a_shuffle_are_refused(reordered):
    with pytest.raises(lb.InputError, match="separate runs of a Dask shuffle"):
        lb.BayesianLinearRegression().fit(reordered[["x"]].to_dask_array(), reordered.y.to_dask_array())
    kept = reordered.persist()
    model = lb.BayesianLinearRegression().fit(kept[["x"]].to_dask_array(), kept.y.to_dask_array())
    assert_allclose(model.coef_, [2], rtol=0.01)


def test_columns_of_one_array_share_its_shuffle(reordered):
    both = reordered[["x", "y"]].to_dask_array()
    assert_allclose(lb.BayesianLinearRegression().fit(both[:, :1], both[:, 1]).coef_, [2], rtol=0.01)


def test_labels_in_another_order_are_refused():
    rows, y = dd.from_pandas(TABLE[["x"]], npartitions=4), TABLE.y.sample(frac=1, random_state=0)
    lazy_y = dd.from_pandas(y, npartitions=4, sort=False)
    model = lb.BayesianLinearRegression().fit(TABLE[["x"]], TABLE.y)
    for call, *arguments in (model.fit, rows, lazy_y), (model.fit, TABLE[["x"]], lazy_y), (model.score, rows, y):
        with pytest.raises(lb.InputError, match="index of X in another order"):
            call(*arguments)


def test_columns_of_parquet_files(tmp_path):
    dd.from_pandas(TABLE, npartitions=6).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    model = lb.BayesianLinearRegression().fit(table.drop(columns="y"), table.y)
    assert_allclose(model.coef_, [0, 2], atol=0.02)


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, lambda labels: da.from_array(labels, chunks=100)])
def test_text_labels_beside_an_array(hold):
    rows, labels = da.from_array(X[:, None], chunks=150), np.where(X > 0, "up", "down")
    model = lb.DiscriminantAnalysis().fit(rows, hold(labels))
    assert model.predict([[-2], [2]]).tolist() == ["down", "up"]
    assert model.score(rows, hold(labels)) > 0.95


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_a_column_vector_beside_an_array():
    rows, y = da.from_array(X[:, None], chunks=150), TABLE[["y"]].to_numpy()
    for target in y, da.from_array(y, chunks=100):
        assert_allclose(lb.BayesianLinearRegression().fit(rows, target).coef_, [2], rtol=0.01)


@pytest.mark.parametrize("layout", ["%d-%b-%y", "%d/%m/%y"])
@pytest.mark.parametrize("model", [lb.BayesianLinearRegression, lb.NaiveBayes])
def test_all_partitions_settle_one_century(layout, model):
    born = pd.date_range("1925-01-01", "1999-12-01", freq="MS")
    born += pd.to_timedelta(20 * (born.year > 1990), "D")  # only the last partition shows that the day is first
    table = pd.DataFrame({"born": born.strftime(layout), "y": born.year // 10})
    with pytest.warns(lb.LinbayesWarning, match="1925 to 1999") as notes:
        found = model().fit(dd.from_pandas(table, npartitions=9), "y")
    assert len(notes) == 1
    assert found.schema_.date_span(0) == (born[0].date(), born[-1].date())
    expected = model().fit(table.assign(born=born), "y").predict({"born": born[:3]})
    assert_allclose(found.predict(table[:3]), expected, rtol=1e-6)
