"""Every source gives the result of the rows in memory."""

import os
import signal

import array_api_strict as strict
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import linbayes as lb
from linbayes.core import progress
from linbayes.core.arrays import to_host
from linbayes.data import scan

MODELS = [lb.BayesianLogisticRegression(), lb.BayesianLinearRegression(), lb.NaiveBayes(), lb.DiscriminantAnalysis()]


def table(model, rows=3000):
    """Sorted by class, with missing cells, and a level that only the last rows have."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3))
    y = X @ [1, -1, 0.5] + random.logistic(size=rows)
    X[random.random(rows) < 0.05, 1] = np.nan
    frame = pl.DataFrame(X, ["a", "b", "c"]).fill_nan(None).with_columns(y=y).sort("y")
    if hasattr(model, "predict_proba"):
        frame = frame.with_columns(y=pl.Series(np.where(frame["y"] > 0, "yes", "no")))
    levels = [*random.choice(["p", "q", None], rows - 8), *["late"] * 8]
    return frame if isinstance(model, lb.DiscriminantAnalysis) else frame.with_columns(g=pl.Series(levels))


def output(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def assert_same(model, whole, X):
    if isinstance(model, lb.BayesianLogisticRegression):
        assert abs((model.coef_ - whole.coef_) / whole.coef_sd_).max() < 0.002
        assert_allclose(model.coef_sd_, whole.coef_sd_, rtol=0.002)
    else:
        assert_allclose(output(model, X), output(whole, X), atol=1e-9)


def write_parts(frame, folder, suffix):
    for index, (first, last) in enumerate([(0, 1000), (1000, 1000), (1000, 2500), (2500, len(frame))]):
        getattr(frame[first:last], f"write_{suffix}")(folder / f"{index}.{suffix}")
    return str(folder / f"*.{suffix}")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("kind", ["parquet", "csv", "lazy", "reread"])
def test_files(model, kind, tmp_path, monkeypatch):
    frame = table(model)
    if kind == "reread":
        monkeypatch.setattr(scan, "_PARQUET_IN_MEMORY", 0)
    pattern = write_parts(frame, tmp_path, "csv" if kind == "csv" else "parquet")
    source = pl.scan_parquet(pattern) if kind == "lazy" else lb.scan(pattern)
    fitted, whole = clone(model).fit(source, "y"), clone(model).fit(frame, "y")
    assert_same(fitted, whole, frame)
    assert_allclose(output(whole, source), output(whole, frame), atol=1e-12)
    assert whole.score(source, "y") == pytest.approx(whole.score(frame, "y"))


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_dask_frames(model, client, tmp_path):
    frame = table(model)
    source = dd.read_parquet(write_parts(frame, tmp_path, "parquet"))
    fitted, whole = clone(model).fit(source, "y"), clone(model).fit(frame, "y")
    assert_same(fitted, whole, frame)
    lazy = output(whole, source)
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), output(whole, frame), atol=1e-12)


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("width", [220, 2600])
def test_a_short_wide_table_on_a_cluster_and_on_a_device(client, width):
    X, y = np.random.default_rng(0).normal(size=(40, width)), np.arange(40) % 2
    X += X[:, :1] + y[:, None]
    whole = lb.BayesianLogisticRegression().fit(X, y)
    for rows, target in ((da.from_array(X, (15, -1)), da.from_array(y)), (strict.asarray(X), strict.asarray(y))):
        assert_allclose(clone(whole).fit(rows, target).predict_proba(X), whole.predict_proba(X), atol=1e-4)


@pytest.mark.xdist_group("cluster")
def test_a_killed_worker_changes_nothing(client, monkeypatch):
    from linbayes.data.cluster import Cluster

    X = da.random.default_rng(0).normal(size=(60_000, 5), chunks=(10_000, 3))
    y = X[:, 0] + da.random.default_rng(1).logistic(size=60_000, chunks=7000) > 0
    calm = lb.BayesianLogisticRegression().fit(X, y)
    assert_same(calm, lb.BayesianLogisticRegression().fit(X.compute(), y.compute()), None)
    victims, fold, folds = list(client.run(os.getpid).values()), Cluster.fold, []

    def fold_and_kill(self, *arguments):
        folds.append(fold(self, *arguments))
        if len(folds) == 4:
            os.kill(victims[0], signal.SIGKILL)
        return folds[-1]

    monkeypatch.setattr(Cluster, "fold", fold_and_kill)
    assert np.array_equal(lb.BayesianLogisticRegression().fit(X, y).coef_, calm.coef_)
    assert len(folds) > 4


@pytest.mark.parametrize(
    ("model", "classes", "rows"),
    [
        (lb.BayesianLogisticRegression(), 2, 60),
        (lb.BayesianLogisticRegression(), 2, 40_000),
        (lb.BayesianLogisticRegression(), 3, 300),
        (lb.BayesianLinearRegression(), None, 300),
        (lb.BayesianLinearRegression(prior=None), None, 300),
        (lb.BayesianLinearRegression(), None, 200_000),
        (lb.DiscriminantAnalysis(), 3, 300),
    ],
    ids=repr,
)
def test_arrays_on_a_device(model, classes, rows):
    random, device = np.random.default_rng(0), strict.Device("device1")
    X = random.normal(size=(rows, 4)).astype(np.float32)
    y = X[:, 0] + random.normal(size=rows)
    y, weight = (y if classes is None else np.digitize(y, [0, 1][: classes - 1]), random.integers(3, size=rows) * 1.0)
    X[3, 2], weight[3] = np.nan, 1
    there = [strict.asarray(array, device=device) for array in (X, y, weight)]
    fitted, whole = clone(model).fit(*there), clone(model).fit(X, y, weight)
    assert_same(fitted, whole, X)
    predicted = output(whole, there[0])
    assert predicted.device == device
    assert_allclose(to_host(predicted), output(whole, X), atol=1e-10)


def test_bad_files_are_named(tmp_path):
    model = lb.BayesianLinearRegression()
    frame = table(model)
    pattern, last = write_parts(frame, tmp_path, "parquet"), tmp_path / "3.parquet"
    for other in (frame.drop("a"), frame.with_columns(a=pl.lit("text")), frame.with_columns(extra=1)):
        other.write_parquet(last)
        with pytest.raises(lb.InputError, match=r"3\.parquet"):
            model.fit(lb.scan(pattern), "y")
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(lb.InputError, match=r"3\.parquet"):
        model.fit(lb.scan(pattern), "y")
    with pytest.raises(lb.InputError, match="No file matches"):
        lb.scan(tmp_path / "*.csv")


def test_a_file_that_changes_between_passes_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_PARQUET_IN_MEMORY", 0)
    model, passes = lb.BayesianLogisticRegression(), []
    frame = table(model)
    pattern = write_parts(frame, tmp_path, "parquet")

    def meddle(done, total):
        passes.append(done)
        if passes.count(0) == 2 and not done:
            frame[:10].write_parquet(tmp_path / "2.parquet")

    with progress.listening(meddle), pytest.raises(lb.InputError, match=r"2\.parquet changed"):
        model.fit(lb.scan(pattern), "y")
