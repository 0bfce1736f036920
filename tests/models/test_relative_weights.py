"""Relative weights give weighted estimates with sandwich intervals, whatever their scale."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import linbayes as lb

Linear, Logistic, Poisson = lb.BayesianLinearRegression, lb.BayesianLogisticRegression, lb.BayesianPoissonRegression


def rows(count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 2))
    weight = random.lognormal(0, 1, count)
    return X, X @ [2, 0] + random.normal(size=count) / np.sqrt(weight), weight


@pytest.mark.parametrize("scale", [1e-4, 1, 5000])
@pytest.mark.parametrize(("prior", "count", "tolerance"), [(None, 2000, 1e-9), (None, 50, 0.08), ("auto", 50, 0.08)])
def test_weighted_least_squares(prior, count, tolerance, scale):
    """Among 50 rows the heaviest have much leverage, so the model's own variance has a say."""
    X, y, weight = rows(count)
    peer = sm.WLS(y, sm.add_constant(X), weight).fit(cov_type="HC2")
    model = Linear(prior).fit(X, y, relative_weight=scale * weight)
    assert abs((model.coef_ - peer.params[1:]) / peer.bse[1:]).max() < (0.04 if prior else 1e-9)
    assert_allclose([model.intercept_sd_, *model.coef_sd_], peer.bse, rtol=tolerance)
    assert "sandwich" in model.summary()


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize(("model", "family"), [(Logistic, sm.families.Binomial), (Poisson, sm.families.Poisson)])
def test_other_families(model, family):
    X, y, weight = rows(5000)
    y = 1.0 * (y > 1)
    peer = sm.GLM(y, sm.add_constant(X), family(), var_weights=weight).fit(cov_type="HC0")
    fitted = model().fit(X, y, relative_weight=1000 * weight)
    assert abs((fitted.coef_.ravel() - peer.params[1:]) / peer.bse[1:]).max() < 0.2
    assert_allclose(fitted.coef_sd_.ravel(), peer.bse[1:], rtol=0.02)


@pytest.mark.parametrize("model", [Linear, Logistic, Poisson])
def test_a_few_rows_that_agree_prove_little(model):
    """None of five, beside 20%."""
    frame = pd.DataFrame({"g": ["a"] * 195 + ["b"] * 5, "y": [1] * 39 + [0] * 161})
    weighted = model().fit(frame, "y", relative_weight=np.ones(200))
    assert weighted.coef_interval()[1] > 0
    assert weighted.coef_sd_ > 0.8 * model().fit(frame, "y").coef_sd_


def test_softmax_has_the_scatter_of_its_estimates():
    fits = []
    for seed in range(150):
        X, y, _ = rows(400, seed)
        weight = np.random.default_rng([seed, 1]).lognormal(0, 0.7, 400)
        fits.append(Logistic(None).fit(X, np.digitize(y, [-1, 1]), relative_weight=weight))
    scatter = np.std([fit.coef_ for fit in fits], axis=0)
    assert_allclose(np.mean([fit.coef_sd_ for fit in fits], axis=0), scatter, rtol=0.2)


@pytest.mark.parametrize("count", [60, 600])
def test_groups_are_clusters(count):
    """Each group has a slope of its own, which the model does not know."""
    random = np.random.default_rng(0)
    group = np.arange(count).repeat(20)
    x = random.normal(size=len(group))
    y = x * random.normal(size=count)[group] + random.normal(size=count)[group] + random.normal(size=len(group))
    weight = random.lognormal(0, 0.5, len(group))
    model = Linear().fit(pd.DataFrame({"x": x, "g": [f"g{each}" for each in group]}), y, relative_weight=weight)
    within = [each - (np.bincount(group, weight * each) / np.bincount(group, weight))[group] for each in (y, x)]
    peer = sm.WLS(*within, weight).fit(cov_type="cluster", cov_kwds={"groups": group})
    assert model.coef_sd_[0] == pytest.approx(peer.bse[0], rel=0.05)


def test_updates_merges_and_files(tmp_path):
    X, y, weight = rows(1200)
    order = np.argsort(weight)
    X, y, weight = X[order], y[order], weight[order]
    whole = Linear().fit(X, y, relative_weight=weight)
    halves = [Linear().fit(X[at], y[at], relative_weight=weight[at]) for at in (slice(600), slice(600, None))]
    halves[0].save(tmp_path / "m.lbm")
    updated = lb.load(tmp_path / "m.lbm").partial_fit(X[600:], y[600:], relative_weight=weight[600:])
    for model in updated, halves[0].merge(halves[1]):
        assert_allclose(model.coef_, whole.coef_, rtol=1e-8)
        assert_allclose(model.coef_sd_, whole.coef_sd_, rtol=0.02)
    with pytest.raises(lb.InputError, match="relative_weight and some do not"):
        updated.partial_fit(X, y)


def test_more_columns_than_rows_count_as_kish_says():
    random = np.random.default_rng(0)
    X, y, weight = random.normal(size=(40, 400)), random.normal(size=40), random.lognormal(0, 1, 40)
    with pytest.warns(lb.LinbayesWarning):
        counted = Linear().fit(X, y, weight * weight.sum() / (weight @ weight))
    assert_allclose(Linear().fit(X, y, relative_weight=weight).predict_interval(X), counted.predict_interval(X))


@pytest.mark.parametrize(
    ("scale", "warns"), [(lambda w: w, True), (lambda w: (5000 * w).round(), True), (np.ceil, False)]
)
def test_weights_that_can_hardly_be_counts(scale, warns):
    X, y, weight = rows(100)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        Linear().fit(X, y, scale(weight))
    assert any("relative_weight" in str(each.message) for each in caught) == warns
