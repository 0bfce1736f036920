"""What holds for every model, on tables drawn at random."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import linbayes as lb
from linbayes.data import block

MODELS = {
    "logistic": (lb.BayesianLogisticRegression(), 2),
    "softmax": (lb.BayesianLogisticRegression(), 3),
    "linear": (lb.BayesianLinearRegression(), None),
    "poisson": (lb.BayesianPoissonRegression(), 5),
    "naive bayes": (lb.NaiveBayes(), 3),
    "lda": (lb.DiscriminantAnalysis(), 3),
    "qda": (lb.DiscriminantAnalysis(covariance="per_class"), 2),
}
every_model = pytest.mark.parametrize("name", MODELS)
tables = st.tuples(st.integers(0, 1000), st.integers(30, 200), st.integers(1, 4))
quick = settings(max_examples=5)


def draw(name, table, levels=True):
    (model, classes), (seed, rows, columns) = MODELS[name], table
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    y = X[:, 0] + random.logistic(size=rows)
    X[random.random(X.shape) < 0.05] = np.nan
    frame = pl.DataFrame(X, orient="row")
    if levels and not isinstance(model, lb.DiscriminantAnalysis):
        frame = frame.with_columns(g=pl.Series(random.choice(list("abc"), rows)))
    return clone(model), frame, y if classes is None else y.argsort().argsort() * classes // rows


def output(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


@every_model
@quick
@given(tables)
def test_weights_equal_repeats(name, table):
    model, X, y = draw(name, table)
    weight = np.random.default_rng(table[0]).choice([0, 1, 1, 2, 3], len(y))
    rows = np.repeat(np.arange(len(y)), weight)
    assert_allclose(
        output(clone(model).fit(X, y, weight), X[rows]), output(model.fit(X[rows], y[rows]), X[rows]), atol=1e-7
    )


@every_model
@quick
@given(tables, st.sampled_from([1e-9, -3.0, 1e12]), st.sampled_from([0, 1e4]))
def test_units_and_origin_do_not_matter(name, table, unit, origin):
    model, X, y = draw(name, table)
    moved = X.with_columns(column_0=unit * (pl.col("column_0") + origin))
    assert_allclose(output(clone(model).fit(moved, y), moved), output(model.fit(X, y), X), atol=1e-7)


@every_model
@quick
@given(tables, st.integers(7, 50))
def test_block_size_does_not_matter(name, table, size):
    model, X, y = draw(name, table)
    whole = output(clone(model).fit(X, y), X)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            block.Block, "split", lambda b: [b.between(at, min(at + size, len(b))) for at in range(0, len(b), size)]
        )
        assert_allclose(output(model.fit(X, y), X), whole, atol=1e-7)


@pytest.mark.parametrize("name", ["linear", "naive bayes", "lda", "qda"])
@quick
@given(tables, st.integers(15, 25))
def test_merged_equals_whole(name, table, cut):
    model, X, y = draw(name, table)
    merged = clone(model).fit(X[:cut], y[:cut]).merge(clone(model).fit(X[cut:], y[cut:]))
    assert_allclose(output(merged, X), output(model.fit(X, y), X), atol=1e-9)


@every_model
@quick
@given(table=tables)
def test_saved_equals_loaded(name, table, tmp_path_factory):
    model, X, y = draw(name, table)
    model.fit(X, y).save(path := tmp_path_factory.mktemp("models") / "model.lbm")
    copies, before = ([lb.load(path), pickle.loads(pickle.dumps(model))], (output(model, X), str(model.summary())))
    after = output(model.partial_fit(X[:9], y[:9]), X)
    for copy in copies:
        assert_array_equal(output(copy, X), before[0])
        assert (str(copy.summary()), copy.get_params()) == (before[1], model.get_params())
        assert_array_equal(output(copy.partial_fit(X[:9], y[:9]), X), after)


@every_model
def test_a_failed_call_changes_nothing(name):
    model, X, y = draw(name, (0, 60, 2))
    before = output(model.fit(X, y), X)
    for call in (model.fit, model.partial_fit):
        with pytest.raises(lb.InputError, match="'column_1' holds infinity in row 0"):
            call(X.with_columns(column_1=np.inf), y)
    assert_array_equal(output(model, X), before)


@pytest.mark.parametrize("name", ["logistic", "softmax", "linear", "poisson"])
def test_contributions_add_up_to_the_score(name):
    model, X, y = draw(name, (0, 60, 2))
    X = X.fill_nan(0.5)
    parts = model.fit(X, y).explain(X)
    design = np.column_stack([X.drop("g"), X["g"].to_dummies()[:, 1:]])
    assert set(parts["column"]) == {*X.columns, "baseline"}
    totals = parts.group_by(parts.columns[:-2], maintain_order=True).agg(pl.sum("contribution"))["contribution"]
    assert_allclose(totals, (design @ model.coef_.T + model.intercept_).ravel(), atol=1e-10)


@every_model
def test_any_number_of_threads_gives_the_same_bits(name, monkeypatch):
    model, X, y = draw(name, (0, 60_000, 3))
    outputs = []
    for threads in "13":
        monkeypatch.setenv("LINBAYES_THREADS", threads)
        outputs.append(output(model.fit(X, y), X))
    assert_array_equal(*outputs)


def fit_large(_):
    model, X, y = draw("logistic", (0, 50_000, 3))
    return model.fit(X.to_numpy()[:, :3].astype(float), y).coef_


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_several_threads_and_a_fork():
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(fit_large, range(3)))
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60_000, 5)), random.random(60_000) < 0.5
    model, (receiver, sender) = lb.BayesianLogisticRegression().fit(X, y), multiprocessing.Pipe(False)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sender.send(clone(model).fit(X, y).coef_), daemon=True
    )
    child.start()
    assert receiver.poll(60)
    assert_array_equal(receiver.recv(), model.coef_)
    assert_array_equal(results[1:], results[:-1])


def test_pipeline_and_grid_search():
    model, X, y = draw("logistic", (0, 200, 2), levels=False)
    grid = {"bayesianlogisticregression__prior": [lb.Normal(1e-3), lb.Normal(1)]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, scoring="neg_log_loss").fit(X.to_pandas(), y)
    assert search.best_params_ == {"bayesianlogisticregression__prior": lb.Normal(1)}
