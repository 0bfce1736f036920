import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import digamma, polygamma

import linbayes as lb

Model = lb.BayesianPoissonRegression


def test_flat_prior_with_an_offset_matches_statsmodels():
    random = np.random.default_rng(0)
    X, offset = random.normal(size=(300, 2)), random.uniform(8, 11, 300)
    y = random.poisson(np.exp(X @ [0.5, -0.3] - 9 + offset))
    peer = sm.GLM(y, sm.add_constant(X, prepend=False), sm.families.Poisson(), offset=offset).fit(tol=1e-13)
    frame = pl.DataFrame(X, ["a", "b"]).with_columns(time=offset, y=y)
    for data, target, shift in [(X, y, offset), (frame, "y", "time")]:
        model = Model(prior=None).fit(data, target, offset=shift)
        assert_allclose(model.posterior_.mean, peer.params, rtol=1e-8)
        assert_allclose(model.posterior_.sd, peer.bse, rtol=1e-6)
        assert_allclose(model.predict(data, offset=shift), peer.fittedvalues, rtol=1e-7)
        assert_allclose(
            np.array(model.predict_interval(data, offset=shift)).T,
            peer.get_prediction(peer.model.exog, offset=offset).conf_int(),
            rtol=1e-6,
        )


def test_the_default_posterior_of_a_rate_is_log_gamma():
    y = np.array([0, 1, 0, 2, 0, 0, 1, 0])
    model = Model().fit(np.ones((8, 1)), y)
    assert model.intercept_ == pytest.approx(digamma(4) - np.log(8), abs=0.01)
    assert model.intercept_sd_ == pytest.approx(np.sqrt(polygamma(1, 4)), rel=0.03)


def test_negative_counts_are_refused():
    with pytest.raises(lb.InputError, match="negative"):
        Model().fit([[0], [1]], [1, -1])


def test_no_counts_have_no_estimate():
    with pytest.raises(lb.SeparationError, match="the intercept"):
        Model(prior=None).fit(np.arange(-5, 6)[:, None], np.zeros(11))


def test_a_forgotten_offset_is_refused():
    model = Model().fit([[0], [1], [2]], [1, 3, 2], offset=[5, 6, 5])
    for call in (model.partial_fit, model.score):
        with pytest.raises(lb.InputError, match="offset"):
            call([[0], [1]], [1, 2])


def test_a_wide_posterior_does_not_inflate_predictions():
    model = Model("weak").fit(np.eye(3, 40), [2, 5, 3])
    assert model.predict(np.eye(40)[:3]).max() < 10


@pytest.mark.parametrize("rate", [30, 1e5, 1e9])
def test_new_counts_have_the_quantiles_of_a_poisson_when_rows_are_many(rate):
    X = np.resize([-1.0, 1.0], (2000, 1))
    model = lb.BayesianPoissonRegression(prior=None).fit(X, np.full(2000, rate))
    assert model.predict_quantile(X[:1], 0.9) == pytest.approx(stats.poisson.ppf(0.9, rate), abs=0.01 * rate**0.5)
    near = np.array([round(rate + rate**0.5)])
    assert model.predict_log_density(X[:1], near) == pytest.approx(stats.poisson.logpmf(near, rate), abs=0.01)


def test_a_far_row_gets_finite_answers():
    model = lb.BayesianPoissonRegression().fit([[0], [0], [1], [1]], [1, 3, 15, 17])
    far = [[-2000], [999]]
    results = model.predict_quantile(far, 0.975), model.predict_log_density(far, [3, 3]), *model.predict_interval(far)
    assert np.isfinite(results).all()
