"""With far fewer rows than columns, the fit is made in the span of the rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import linbayes as lb
from linbayes.inference import generalised

Logistic = lb.BayesianLogisticRegression


def short_table(classes, rows=30, width=210):
    random = np.random.default_rng(classes)
    X = random.standard_normal((rows + 10, width)) * random.uniform(0.1, 3, width) + random.normal(0, 2, width)
    X[:, 3], X[5] = 7.0, X[4]
    X[::7, 0] = np.nan
    frame = pl.DataFrame(X).with_columns(kind=pl.Series(random.choice(list("abc"), len(X))))
    return frame[:rows], np.arange(rows) % classes, frame[rows:]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("largest", [1, 1e6])
def test_laplace_is_the_inverse_hessian_at_the_peers_mode(intercept, largest):
    random = np.random.default_rng(0)
    X, y, weight = random.standard_normal((40, 250)), np.arange(40) % 2, random.integers(0, 4, 40)
    units = np.append(largest, np.ones(249))
    model = Logistic(lb.Normal(0.3 / units), "laplace", intercept).fit(X * units, y, weight)
    peer = LogisticRegression(C=0.09, fit_intercept=intercept, solver="newton-cholesky", tol=1e-12).fit(X, y, weight)
    assert_allclose(model.coef_ * units, peer.coef_, atol=1e-6)
    features = np.column_stack([X, np.ones((40, int(intercept)))])
    hessian = features.T * (weight * peer.predict_proba(X).prod(axis=1)) @ features
    hessian[range(250), range(250)] += 1 / 0.09
    units = np.append(units, np.ones(int(intercept)))
    assert_allclose(model.posterior_.cov * np.outer(units, units), np.linalg.inv(hessian), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("prior", ["auto", "ard", "weak", lb.Normal(0.05, mean=0.01)], ids=str)
def test_the_route_does_not_show(classes, prior, monkeypatch):
    train, y, new = short_table(classes)
    narrow = Logistic(prior).fit(train, y)
    monkeypatch.setattr(generalised, "can_turn", lambda *_: False)
    whole = Logistic(prior).fit(train, y)
    slack = 3 if prior == "ard" else 1  # its scales settle on average, not one by one
    assert_allclose(narrow.coef_sd_, whole.coef_sd_, rtol=0.03 * slack)
    assert (abs(narrow.coef_ - whole.coef_) <= 0.05 * slack * whole.coef_sd_).all()
    assert (abs(np.subtract(narrow.coef_interval(), whole.coef_interval())) <= 0.1 * slack * whole.coef_sd_).all()
    for rows in (train, new):
        assert_allclose(narrow.predict_proba(rows), whole.predict_proba(rows), atol=0.02)
    assert narrow.log_evidence_ == pytest.approx(whole.log_evidence_, abs=0.1)


def test_an_update_goes_on_from_a_narrow_fit(monkeypatch):
    train, y, new = short_table(2)

    def updated():
        return Logistic(lb.Normal(0.1, mean=0.02), "laplace").fit(train, y).partial_fit(new, y[:10])

    narrow = updated()
    monkeypatch.setattr(generalised, "can_turn", lambda *_: False)
    assert_allclose(narrow.coef_, updated().coef_, atol=1e-4)
    assert_allclose(narrow.coef_sd_, updated().coef_sd_, rtol=1e-3)


def test_counts_with_an_offset_are_at_the_mode():
    random = np.random.default_rng(1)
    X, offset, y = random.standard_normal((25, 220)), random.normal(2, 1, 25), random.poisson(8, 25)
    model = lb.BayesianPoissonRegression(lb.Normal(0.1), "laplace").fit(X, y, offset=offset)
    errors = y - np.exp(X @ model.coef_ + model.intercept_ + offset)
    assert_allclose(errors @ X, model.coef_ / 0.01, atol=1e-4)
    assert errors.sum() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(("rows", "noise"), [(30, 0.5), (30, 1e-5), (400, 0.5), (400, 1e-5)])
def test_many_columns_of_linear_regression_match_the_closed_form(rows, noise):
    random = np.random.default_rng(2)
    X = random.standard_normal((rows, 150)) * (random.random((rows, 150)) < 0.3)  # so that they are not centred
    y = X[:, 0] + 3 + noise * random.standard_normal(rows)
    model = lb.BayesianLinearRegression(lb.Normal(2.0), noise).fit(X, y)
    stacked = np.vstack([np.column_stack([X, np.ones(rows)]) / noise, np.eye(150, 151) / 2])
    inverse = np.linalg.pinv(stacked)
    assert_allclose(model.posterior_.mean, inverse[:, :rows] @ y / noise, atol=1e-8)
    assert_allclose(model.posterior_.cov, inverse @ inverse.T, atol=1e-8 * (inverse**2).sum(axis=1).max())
    at_rows = np.sqrt(((stacked[:rows] @ inverse) ** 2).sum(axis=1) + 1) * noise
    assert_allclose(model.predict(X, return_std=True)[1], at_rows, rtol=1e-6)
