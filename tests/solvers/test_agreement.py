"""Every solver against the dense one, and the dense one against algebra written out, on the same rows."""

import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import linbayes as lb

Linear, Logistic, Poisson = lb.BayesianLinearRegression, lb.BayesianLogisticRegression, lb.BayesianPoissonRegression
pytestmark = pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")


def grouped(rows=2400):
    """Two correlated numbers, one that is constant within a level, and two crossed categories with gaps."""
    random = np.random.default_rng(0)
    shop = random.integers(280, size=rows)
    day = random.integers(30, size=rows)
    x = random.normal(size=rows)
    frame = pl.DataFrame(
        {
            "x": 100 + 5 * x,
            "twin": np.where(random.random(rows) < 0.03, np.nan, 0.95 * x + 0.3 * random.normal(size=rows)),
            "area": np.cos(shop),
            "shop": [None if code == 7 else f"s{code}" for code in shop],
            "day": [f"d{code}" for code in day],
        }
    )
    new = frame[:40].with_columns(
        shop=pl.Series([*frame["shop"][:30], *["new"] * 10]), day=pl.Series([None, "new", *frame["day"][2:40]])
    )
    return frame, 0.5 * x + 0.7 * np.sin(shop) + 0.3 * np.cos(day), new


def short(rows=90):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows + 40, 300)) + random.normal(size=(rows + 40, 1))
    frame = pl.DataFrame(X).with_columns(kind=pl.Series(random.choice(list("abc"), len(X))))
    return frame[:rows], X[:rows, :9].mean(axis=1), frame[rows:].with_columns(kind=pl.Series(["a", "new"] * 20))


def tall(rows=900):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows + 40, 40)) + random.normal(size=(rows + 40, 1))
    return X[:rows], X[:rows, :9].mean(axis=1), X[rows:]


def words(rows=3000):
    random = np.random.default_rng(0)
    X = sparse.random_array((rows + 40, 400), density=0.02, format="csr", rng=random)
    return X[:rows], X[:rows] @ random.normal(0, 0.5, 400), X[rows:]


def target(model, eta, classes=2):
    random = np.random.default_rng(1)
    if isinstance(model, Logistic):
        return np.digitize(eta + random.logistic(size=len(eta)), np.linspace(-2, 2, classes + 1)[1:-1])
    return random.poisson(np.exp(eta)) if isinstance(model, Poisson) else eta + random.normal(size=len(eta))


def predicted(model, X):
    return model.predict_proba(X) if isinstance(model, Logistic) else np.array(model.predict_interval(X))


def assert_agree(model, dense, new, slack):
    """`slack` is in sds, and relative for the sds themselves."""
    assert model.coef_names_ == dense.coef_names_
    assert (abs(model.coef_ - dense.coef_) <= slack * dense.coef_sd_).all()
    assert_allclose(model.coef_sd_, dense.coef_sd_, rtol=slack)
    assert_allclose(model.intercept_sd_, dense.intercept_sd_, rtol=slack)
    sd, exact = (each.sample_scores(new, 20_000, 0).std(axis=0) for each in (model, dense))
    assert_allclose(sd, exact, rtol=0.03 + slack)
    assert_allclose(predicted(model, new), predicted(dense, new), atol=slack / 2, rtol=slack)


MODELS = [Linear(lb.Normal(0.4), 1.0), Logistic(lb.Normal(0.4), "ep"), Poisson(lb.Normal(0.2), "ep")]
CASES = [("block", grouped, 1e-3), ("dual", short, 0.03), ("iterative", grouped, 0.08), ("iterative", words, 0.08)]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("solver", "table", "slack"), CASES)
def test_under_a_fixed_prior(using, model, intercept, solver, table, slack):
    X, eta, new = table()
    model = clone(model).set_params(fit_intercept=intercept)
    weight = np.arange(len(eta)) % 3
    using("dense")
    dense = clone(model).fit(X, target(model, eta), weight)
    using(solver)
    model.fit(X, target(model, eta), weight)
    assert model.diagnostics_.solver == solver
    assert_agree(model, dense, new, slack)
    assert model.log_evidence_ == pytest.approx(dense.log_evidence_, abs=3 if solver == "iterative" else 10 * slack)
    assert_allclose(model.posterior_.sd, dense.posterior_.sd, rtol=slack)
    if solver == "iterative":
        error = np.sqrt(np.mean((model.coef_sd_ / dense.coef_sd_ - 1) ** 2))
        assert error < 2 * model.diagnostics_.sd_error + 0.005
        assert "The sds are estimates, with a typical error of" in model.summary().facts["Solver"]
    else:
        scale = np.outer(dense.posterior_.sd, dense.posterior_.sd)
        assert_allclose(model.posterior_.cov / scale, dense.posterior_.cov / scale, atol=slack)


@pytest.mark.parametrize("model", [Linear("evidence"), Linear("ard"), Logistic("evidence", "ep")], ids=repr)
@pytest.mark.parametrize(("solver", "ends_dense"), [("block", False), ("iterative", True), ("iterative", False)])
def test_with_learned_scales_and_noise(using, model, solver, ends_dense):
    X, eta, new = grouped()
    using("dense")
    dense = clone(model).fit(X, target(model, eta))
    using(solver, ends_dense)
    assert_agree(model := clone(model).fit(X, target(model, eta)), dense, new, 0.15 if model.prior == "ard" else 0.1)
    if isinstance(model, Linear):
        assert model.noise_sd_ == pytest.approx(dense.noise_sd_, rel=0.003)


@pytest.mark.parametrize(
    ("solver", "table", "classes"), [("iterative", grouped, 3), ("turned", tall, 3), ("turned", tall, 12)]
)
def test_with_several_classes(using, solver, table, classes):
    X, eta, new = table()
    model = Logistic(lb.Normal(0.3), "ep")
    using("dense")
    dense = clone(model).fit(X, target(model, eta, classes))
    using(solver)
    model.fit(X, target(model, eta, classes))
    assert abs((model.coef_ - dense.coef_) / dense.coef_sd_).max() < 0.1
    assert np.sqrt(np.mean((model.coef_sd_ / dense.coef_sd_ - 1) ** 2)) < 2 * model.diagnostics_.sd_error + 0.005
    assert_allclose(model.predict_proba(new), dense.predict_proba(new), atol=0.03)
    assert_allclose(model.sample_coef(4000, 0)[0].std(axis=0), model.coef_sd_, rtol=0.06)


@pytest.mark.parametrize(("solver", "table", "slack"), CASES)
def test_linear_batches_and_halves_equal_the_single_fit(using, solver, table, slack):
    X, eta, new = table()
    model = Linear(lb.Normal(0.4), 1.0)
    y = target(model, eta)
    using("dense")
    whole = clone(model).fit(X, y)
    using(solver)
    half = len(y) // 2
    first = clone(model).fit(X[:half], y[:half])
    assert_agree(first.merge(clone(model).fit(X[half:], y[half:])), whole, new, slack)
    assert_agree(first.partial_fit(X[half:], y[half:]), whole, new, slack)
    assert first.diagnostics_.solver == solver


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("solver", "table", "slack"), CASES)
def test_a_classifiers_update(using, classes, solver, table, slack):
    X, eta, _ = table()
    model = Logistic(lb.Normal(0.4), "laplace")
    y = target(model, eta, classes)

    def updated():
        return clone(model).fit(X[: len(y) // 2], y[: len(y) // 2]).partial_fit(X[len(y) // 2 :], y[len(y) // 2 :])

    using("dense")
    dense = updated()
    using("iterative" if solver == "block" and classes > 2 else solver)
    other = updated()
    slack = slack if classes == 2 or solver == "dual" else 0.15  # the classes then share a summary of the features
    assert np.sqrt(np.mean(((other.coef_ - dense.coef_) / dense.coef_sd_) ** 2)) < slack
    assert np.sqrt(np.mean((other.coef_sd_ / dense.coef_sd_ - 1) ** 2)) < slack


def test_an_update_where_no_matrix_can_hold_the_rows(using, monkeypatch):
    X, eta, _ = words()
    model = Linear(lb.Normal(0.4), 1.0)
    y = target(model, eta)
    whole = clone(model).fit(X, y)
    using("iterative")
    monkeypatch.setattr("linbayes.solvers.choice.MOST_ENTRIES", 0)
    model.fit(X[:1500], y[:1500])
    before = model.coef_sd_
    assert_allclose(model.partial_fit(X[1500:1501], y[1500:1501], 1e-6).coef_sd_, before, rtol=0.05)
    model.partial_fit(X[1500:], y[1500:])
    assert np.sqrt(np.mean(((model.coef_ - whole.coef_) / whole.coef_sd_) ** 2)) < 0.3
    assert_allclose(model.coef_sd_, whole.coef_sd_, rtol=0.08)


@pytest.mark.parametrize("model", [Linear(), Logistic(inference="ep")], ids=repr)
@pytest.mark.parametrize(("solver", "table"), [("block", grouped), ("dual", short), ("iterative", grouped)])
def test_files_dask_saving_and_onnx(using, model, solver, table, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, eta, new = table()
    rows = X.with_columns(y=target(model, eta))
    using(solver)
    model = clone(model).fit(rows, "y")
    for at, part in enumerate(rows.iter_slices(len(rows) // 2)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    for source in (lb.scan(tmp_path), dd.read_parquet(tmp_path)):
        assert abs((clone(model).fit(source, "y").coef_ - model.coef_) / model.coef_sd_).max() < 0.01
    inputs = {
        cells.name: (cells.fill_null("") if cells.dtype == pl.String else cells).to_numpy()[:, None] for cells in new
    }
    exported = onnxruntime.InferenceSession(lb.to_onnx(model).SerializeToString()).run(None, inputs)
    if isinstance(model, Linear):
        assert_allclose(exported, model.predict(new, return_std=True), atol=1e-8)
    else:
        assert_allclose(exported[0], model.predict_proba(new), atol=1e-6)
    model.save(tmp_path / "m.lbm")
    copies = [lb.load(tmp_path / "m.lbm"), pickle.loads(pickle.dumps(model))]
    before = predicted(model, new)
    after = predicted(model.partial_fit(rows[:20], "y"), new)
    for copy in copies:
        assert_array_equal(predicted(copy, new), before)
        assert_allclose(predicted(copy.partial_fit(rows[:20], "y"), new), after, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "classes"),
    [(Linear(lb.Normal(0.1), 1.0), 0), (Logistic(lb.Normal(0.1)), 2), (Logistic(lb.Normal(0.1), "ep"), 3)],
    ids=repr,
)
def test_a_few_more_rows_factor_nothing_large(using, model, classes, monkeypatch):
    using("dense")
    random = np.random.default_rng(0)
    X = random.normal(3, 1, size=(1210, 300))
    y = target(model, X[:, 0] - 3, classes)
    model = clone(model).fit(X[:1200], y[:1200])
    refactored = pickle.loads(pickle.dumps(model))
    with monkeypatch.context() as patch:
        patch.setattr("linbayes.inference.fit.RegressionFit.factorisation_for", lambda *_: None)
        refactored.partial_fit(X[1200:1203], y[1200:1203]).partial_fit(X[1203:], y[1203:]).summary()
    for name in ("solvers.dense.DenseSolver.factor", "solvers.dense.DenseSolver.solve", "inference.linear.Conjugate"):
        monkeypatch.setattr(f"linbayes.{name}", None)
    model.partial_fit(X[1200:1203], y[1200:1203]).partial_fit(X[1203:], y[1203:])
    assert (
        abs((model.coef_ - refactored.coef_) / refactored.coef_sd_).max() < 0.02
    )  # twice the tolerance of propagation
    assert_allclose(model.posterior_.cov, refactored.posterior_.cov, atol=1e-4 * model.coef_sd_.max() ** 2, rtol=1e-3)
    assert model.log_evidence_ == pytest.approx(refactored.log_evidence_, abs=0.01)
