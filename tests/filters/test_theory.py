import numpy as np
import pytest
from numpy.testing import assert_allclose

import linbayes as lb


def weighted_least_squares(rows, d, forgetting):
    root = np.sqrt(forgetting) ** np.arange(len(d))[::-1]
    return np.linalg.lstsq(rows * root[:, None], d * root)[0]


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("n", "taps"), [(500, 12), (500, 1), (5, 9)])
def test_wiener_is_least_squares(system, regressors, dtype, n, taps):
    x, d, _ = system(n, taps, noise=0.5, pole=0.9 if n > taps else 0, dtype=dtype)
    x[0] = 3
    rows = regressors(x, taps)
    assert_allclose(lb.wiener(x, d, taps), np.linalg.lstsq(rows, d)[0], atol=1e-10)
    assert_allclose(lb.wiener(rows, d, taps), np.linalg.lstsq(rows, d)[0], atol=1e-10)


def test_wiener_of_channels_silence_and_columns_in_different_units(system, rng):
    x, d, response = system(300, 4, noise=0)
    assert_allclose(lb.wiener(np.c_[x, 0 * x], np.c_[d, d], 4), [response, np.zeros(4)], atol=1e-12)
    rows = rng.standard_normal((50, 2)) * [1e-12, 1e12]
    assert_allclose(lb.wiener(rows, rows @ [1e12, 1e-12], 2), [1e12, 1e-12])
    with pytest.raises(lb.InputError, match="empty"):
        lb.wiener([], [], 4)


def test_the_mean_weights_reach_the_wiener_solution(make, system):
    adaptive = make(5)
    # Normalising by frequency reweights the part of a longer system that the taps cannot reach.
    x, d, _ = system(60_000, 5 if isinstance(adaptive, lb.FrequencyDomainLMS) else 7, noise=0.3, pole=0.5)
    if isinstance(adaptive, lb.NLMS | lb.AffineProjection | lb.FrequencyDomainLMS):
        adaptive.step = 0.02
    weights = adaptive.process(x, d, history=200)[2][50:].mean(axis=0)
    assert_allclose(weights, lb.wiener(x, d, 5), atol=0.03)


@pytest.mark.parametrize(("step", "pole"), [(0.002, 0), (0.005, 0.7)])
def test_lms_misadjustment_is_half_the_step_times_the_trace(system, regressors, step, pole):
    x, d, response = system(400_000, 16, noise=0.1, pole=pole)
    output, _ = lb.LMS(16, step).process(x, d)
    excess = np.mean((output - regressors(x, 16) @ response)[20_000:] ** 2)
    assert excess / 0.1**2 == pytest.approx(step * 16 / 2, rel=0.15)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("forgetting", [0.9, 0.99, 1])
@pytest.mark.parametrize("noise", [0.01, 1])
def test_rls_is_exponentially_weighted_least_squares(system, regressors, dtype, forgetting, noise):
    x, d, _ = system(400, 8, noise=noise, pole=0.7, dtype=dtype)
    adaptive = lb.RLS(8, forgetting)
    adaptive.process(x, d)
    assert_allclose(adaptive.weights, weighted_least_squares(regressors(x, 8), d, forgetting), atol=1e-9)


def test_rls_takes_columns_in_any_units(rng):
    rows, units = rng.standard_normal((300, 3)), np.array([1e-9, 1, 1e9])
    d = rows @ [1, 2, 3] + rng.standard_normal(300)
    adaptive = lb.RLS(3, 0.99)
    adaptive.process(rows * units, d)
    assert_allclose(adaptive.weights * units, weighted_least_squares(rows, d, 0.99), rtol=1e-9)


@pytest.mark.parametrize("prior_sd", [None, 0.05, 3])
def test_kalman_without_drift_is_bayesian_linear_regression(system, regressors, prior_sd):
    x, d, _ = system(300, 6, noise=0.3, pole=0.7)
    rows = regressors(x, 6)
    cov = np.linalg.inv(rows.T @ rows / 0.3**2 + np.eye(6) / (prior_sd or np.inf) ** 2)
    adaptive = lb.Kalman(6, 0, 0.3, prior_sd=prior_sd)
    adaptive.process(x, d)
    assert_allclose(adaptive.posterior.mean, cov @ rows.T @ d / 0.3**2, atol=1e-10)
    assert_allclose(adaptive.posterior.cov, cov, atol=1e-12)


def test_kalman_intervals_cover_a_drifting_system(rng):
    rows = rng.standard_normal((20_000, 3))
    weights = 0.02 * rng.standard_normal(rows.shape).cumsum(axis=0)
    d = (rows * weights).sum(axis=1) + 0.1 * rng.standard_normal(len(rows))
    _, error, variance = lb.Kalman(3, 0.02, 0.1).process(rows, d, return_variance=True)
    assert variance[0] == np.inf
    assert np.mean(np.abs(error) < 1.645 * np.sqrt(variance)) == pytest.approx(0.9, abs=0.01)


def test_a_flat_prior_has_no_posterior_before_data():
    with pytest.raises(lb.IdentifiabilityError, match="prior_sd"):
        _ = lb.Kalman(3, 0, 1).posterior


@pytest.mark.parametrize("taps", [1, 4, 64])
@pytest.mark.parametrize("pole", [0, 0.95])
def test_lms_converges_at_the_stable_step_despite_pauses(system, taps, pole):
    x, _, response = system(20_000, taps, pole=pole)
    x[2000:18_000] = 0
    d = np.convolve(x, response)[: len(x)]
    step = lb.stable_step(x, taps)
    assert 0.05 < step * taps < 0.8
    _, error = lb.LMS(taps, step).process(x, d)
    assert error[-500:].std() < 0.2 * d[-500:].std()
