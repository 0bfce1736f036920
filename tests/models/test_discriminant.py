import array_api_strict as xp
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import linbayes as lb
from linbayes.core.arrays import to_host

both = pytest.mark.parametrize("covariance", ["shared", "per_class"])
COVARIANCE = 0.8 ** np.abs(np.subtract.outer(range(4), range(4)))


def correlated(rows=240):
    y = np.arange(rows) % 3
    return np.random.default_rng(0).multivariate_normal(np.zeros(4), COVARIANCE, rows) + np.eye(4)[y], y


def test_shared_equals_scikit_learn_and_its_own_linear_form():
    X, y = correlated()
    model = lb.DiscriminantAnalysis(prior=None).fit(X, y)
    expected = LinearDiscriminantAnalysis("lsqr").fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-10)
    assert_allclose(softmax(X @ model.coef_.T + model.intercept_, axis=1), expected, atol=1e-10)


def test_linear_form_with_a_categorical_column():
    X, y = correlated()
    table = pl.DataFrame({"high": X[:, 1] > 0, "x": X[:, 0]})
    model = lb.DiscriminantAnalysis(prior=None).fit(table, y == 0)
    scores = np.c_[X[:, 1] <= 0, X[:, 1] > 0, X[:, 0]] @ model.coef_[0] + model.intercept_
    assert model.coef_names_ == ["high=False", "high=True", "x"]
    assert_allclose(expit(scores), model.predict_proba(table)[:, 1])


@pytest.mark.parametrize("seen", [[0, 1, 2, 3], [0, 2], [3]])
def test_missing_cells_are_marginalised(seen):
    X, y = correlated()
    new = np.full_like(X, np.nan)
    new[:, seen] = X[:, seen] + 60
    parts = (X[y == k][:, seen] for k in range(3))
    logs = [stats.multivariate_normal(x.mean(0), np.cov(x.T, bias=True)).logpdf(new[:, seen]) for x in parts]
    model = lb.DiscriminantAnalysis("per_class", None).fit(X, y)
    assert_allclose(model.score_samples(new), logsumexp(logs, axis=0) - np.log(3))


def test_the_default_predicts_by_student_t():
    X, y = correlated(12)
    model = lb.DiscriminantAnalysis().fit(X, y)
    rows = 12 - 3 + model._gaussians.covariances[0].imagined
    shape = model.covariance_ * rows / (rows + 2) * (1 + 1 / 4)
    logs = [stats.multivariate_t(X[y == k].mean(0), shape, rows + 2).logpdf(X) for k in range(3)]
    assert_allclose(model.score_samples(X), logsumexp(logs, axis=0) - np.log(3))


@both
def test_incomplete_rows_give_the_true_covariance(covariance):
    X, y = correlated(30_000)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    found = lb.DiscriminantAnalysis(covariance).fit(X, y).covariance_
    assert np.abs(found - COVARIANCE).max() < 0.06


@both
def test_fewer_rows_than_columns(covariance):
    y = np.arange(600) % 2
    X = np.random.default_rng(0).normal(size=(600, 40)) + y[:, None]
    assert lb.DiscriminantAnalysis(covariance).fit(X[:12], y[:12]).score(X[12:], y[12:]) > 0.9
    assert np.mean(lb.DiscriminantAnalysis(covariance).fit(X[:100], y[:100]).novelty(X[100:]) > 0.95) < 0.15


def test_maximum_likelihood_names_collinear_columns():
    X, y = correlated()
    with pytest.raises(lb.IdentifiabilityError, match="'x1', 'x4' are constant or collinear"):
        lb.DiscriminantAnalysis(prior=None).fit(np.c_[X, 2 * X[:, 1]], y)


@both
@pytest.mark.parametrize("missing", [False, True])
def test_device_arrays_equal_memory(covariance, missing):
    X, y = correlated()
    X, weight = X.astype(np.float32), np.arange(240.0) % 4
    X[::5, 1] *= np.nan if missing else 1
    there = [xp.asarray(each, device=xp.Device("device1")) for each in (X, y, weight)]
    found = lb.DiscriminantAnalysis(covariance).fit(*there).predict_proba(there[0])
    assert found.device == there[0].device
    assert_allclose(to_host(found), lb.DiscriminantAnalysis(covariance).fit(X, y, weight).predict_proba(X), atol=1e-9)


def test_per_class_on_glass(reference):
    glass = pl.read_csv(reference / "tables/glass.csv").with_columns(fold=pl.int_range(pl.len()) % 5)
    scores = [
        lb.DiscriminantAnalysis("per_class")
        .fit(glass.remove(fold=k).drop("fold"), "Type")
        .score(glass.filter(fold=k), "Type")
        for k in range(5)
    ]
    assert np.mean(scores) > 0.5


@pytest.mark.parametrize("seed", range(5))
def test_units_do_not_matter_to_a_class_of_one_row(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(100, 10)), np.append(2, np.arange(99) % 2)
    new = X[0] + random.normal(size=(200, 10))
    one, ten = (lb.DiscriminantAnalysis("per_class").fit(X * unit, y).predict_proba(new * unit) for unit in (1, 10))
    np.testing.assert_allclose(one, ten, atol=1e-9)
