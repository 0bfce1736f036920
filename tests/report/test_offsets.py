"""Counts are scored at their exposure."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy import stats

import linbayes as lb

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=2000)
OFFSET = RANDOM.uniform(0, 3, 2000)
CLAIMS = RANDOM.poisson(np.exp(0.5 * X + OFFSET))
POLICIES = pl.DataFrame({"x": X, "log_years": OFFSET, "claims": CLAIMS})


@pytest.fixture(scope="module")
def model():
    return lb.BayesianPoissonRegression(prior=None).fit(POLICIES, "claims", offset="log_years")


@pytest.fixture(scope="module")
def peer():
    return sm.GLM(CLAIMS, sm.add_constant(X), sm.families.Poisson(), offset=OFFSET).fit()


def test_scores_equal_statsmodels(model, peer):
    result = lb.evaluate(model, POLICIES.lazy(), level=0.8, loss="absolute")
    lower, upper = stats.poisson(peer.mu).interval(0.8)
    assert result["log_density"] == pytest.approx(peer.llf / 2000, abs=1e-3)
    assert result["mae"] == pytest.approx(abs(CLAIMS - peer.mu).mean())
    assert result["coverage"] == pytest.approx(np.mean((lower <= CLAIMS) & (upper >= CLAIMS)), abs=0.005)
    assert result["realised_loss"] == pytest.approx(abs(CLAIMS - stats.poisson(peer.mu).median()).mean(), abs=0.005)
    assert result["baseline"]["mae"] == pytest.approx(abs(CLAIMS - peer.null).mean())


def test_an_absent_offset_is_an_error(model):
    for score in lb.evaluate, lb.write_predictions, lb.plot.prediction_band, lambda m, rows: lb.compare([m], rows):
        with pytest.raises(lb.InputError, match="offset, 'log_years'"):
            score(model, POLICIES.drop("log_years"))


@pytest.mark.parametrize("folds", [None, 2])
def test_only_a_model_that_had_the_offset_is_compared_with_it(model, peer, folds):
    plain = lb.BayesianPoissonRegression(prior=None).fit(POLICIES.drop("log_years"), "claims")
    plain_peer = sm.GLM(CLAIMS, sm.add_constant(X), sm.families.Poisson()).fit()
    found = lb.compare([plain, model], POLICIES, folds=folds).columns["log_density"]
    assert found == pytest.approx([peer.llf / 2000, plain_peer.llf / 2000], rel=0.01)


def test_counts_are_not_ranked_against_densities(model):
    with pytest.raises(lb.InputError, match="Probabilities of counts"):
        lb.compare([model, lb.BayesianLinearRegression()], POLICIES)


def test_a_band_is_at_the_median_offset(model, peer):
    x, middle = lb.plot.prediction_band(model, POLICIES, ax=Figure().subplots()).lines[0].get_data()
    np.testing.assert_allclose(middle, peer.predict(sm.add_constant(x), offset=np.median(OFFSET)), rtol=0.005)
