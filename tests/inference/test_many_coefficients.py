"""Tuned priors and predictions where coefficients are many for the rows, and the mode says little."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

import linbayes as lb

Logistic = lb.BayesianLogisticRegression


def factors(rows, width, seed=0):
    """Columns that share ten factors, and a score of those."""
    random = np.random.default_rng(seed)
    hidden = random.normal(size=(rows, 10))
    return scale(hidden @ random.normal(size=(10, width)) + 2 * random.normal(size=(rows, width))), hidden.sum(axis=1)


def test_intervals_cover_where_the_mode_is_far_from_the_mean():
    random = np.random.default_rng(0)
    X, slopes = random.normal(size=(1000, 300)), random.normal(0, 0.25, 300)
    lower, upper = Logistic().fit(X, random.random(1000) < expit(X @ slopes)).coef_interval(0.9)
    assert np.mean((lower < slopes) & (slopes < upper)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 10])
def test_a_wide_posterior_predicts_nearly_as_well_as_cross_validation(classes):
    X, y = load_digits(return_X_y=True)
    random, y = np.random.default_rng(0), y % classes
    X = scale(np.tanh(scale(X) @ random.normal(size=(64, 300 if classes == 10 else 2600)) / 8))
    train, test = np.split(random.permutation(len(y)), [400])
    model = Logistic().fit(X[train], y[train])
    peer = LogisticRegressionCV(cv=3, scoring="neg_log_loss").fit(X[train], y[train])
    limit = 1.35 * log_loss(y[test], peer.predict_proba(X[test]))
    assert log_loss(y[test], model.predict_proba(X[test])) < limit
    assert log_loss(y[test[1:]], model.partial_fit(X[test[:1]], y[test[:1]]).predict_proba(X[test[1:]])) < 1.1 * limit


def test_a_wide_posterior_survives_a_file_and_an_update(tmp_path):
    X, score = factors(400, 2600)
    model = Logistic(lb.Normal(0.1)).fit(X[:200], score[:200] > 0)
    before = model.predict_proba(X[201:])
    model.save(tmp_path / "m.lbm")
    model = lb.load(tmp_path / "m.lbm").partial_fit(X[200:201], score[200:201] > 0, sample_weight=1e-6)
    assert_allclose(model.predict_proba(X[201:]), before, atol=0.01)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_a_wide_posterior_allows_for_correlated_columns(stored):
    X, score = factors(500, 2600)
    X *= abs(X) > 1
    mean, sd = (
        lb.BayesianLinearRegression(lb.Normal(0.1), 1.0, False).fit(stored(X[:200]), score[:200]).predict(X[200:], True)
    )
    kernel = 0.01 * X @ X.T
    pull = np.linalg.solve(kernel[:200, :200] + np.eye(200), kernel[:200, 200:])
    exact = 1 + np.diag(kernel)[200:] - (pull * kernel[:200, 200:]).sum(axis=0)
    assert_allclose(mean, score[:200] @ pull, atol=0.01)
    assert np.mean(sd**2) == pytest.approx(exact.mean(), rel=0.1)


def test_units_and_the_order_of_columns_do_not_matter_to_a_wide_posterior():
    X, score = factors(160, 300)
    y, units = np.digitize(score, np.linspace(-4, 4, 9)), np.geomspace(1e-3, 1e3, 300)
    changed = (X * units + 5 * units)[:, ::-1]
    assert_allclose(Logistic().fit(changed, y).predict_proba(changed), Logistic().fit(X, y).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("copies", ["weights", "rows", "none"])
def test_precise_or_repeated_rows_make_a_wide_posterior_no_surer_of_new_ones(copies):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 2600))
    score, rows = X @ random.normal(size=2600) / 51, np.arange(200 if copies == "rows" else 100) % 100
    weight = 2 if copies == "weights" else None
    lower, upper = (
        lb.BayesianLinearRegression(noise_sd=0.01).fit(X[rows], score[rows], weight).predict_interval(X[100:])
    )
    assert np.mean((lower < score[100:]) & (score[100:] < upper)) > 0.85
    assert log_loss(score[100:] > 0, Logistic().fit(X[rows], score[rows] > 0, weight).predict_proba(X[100:])) < 0.72


@pytest.mark.parametrize("rows", [40, 140])
def test_weights_equal_repeats_in_a_short_table(rows):
    X, score = factors(rows, 300)
    weighted, repeated = Logistic().fit(X, score > 0, 2), Logistic().fit(np.tile(X, (2, 1)), np.tile(score > 0, 2))
    assert_allclose(weighted.coef_sd_, repeated.coef_sd_, rtol=0.03)


def test_a_merge_of_wide_posteriors_predicts_from_correlated_columns():
    random = np.random.default_rng(6)
    X = random.normal(size=(900, 2600)) + random.normal(size=(900, 1))
    y = X[:, :5].sum(axis=1) + random.normal(size=900)
    first, second = (lb.BayesianLinearRegression().fit(X[rows], y[rows]) for rows in (slice(200), slice(200, 400)))
    assert first.merge(second).score(X[400:], y[400:]) > 0.7  # the shared factor explains 25 / 31


def test_huge_units_leave_separable_classes_separated():
    X, y = np.random.default_rng(0).normal(size=(20, 50)) * 1e9, np.arange(20) % 3
    model = Logistic(lb.Normal(1.0), "laplace").fit(X, y)
    assert ((X @ model.coef_.T + model.intercept_).argmax(axis=1) == y).all()
    assert Logistic().fit(X * 1e-6, y).score(X * 1e-6, y) == 1
