import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import rosen, rosen_hess

import linbayes as lb


@pytest.mark.parametrize("given", [(), ("gradient",), ("gradient", "hessian")])
def test_exact_for_a_gaussian_in_any_units(given):
    units = np.array([1e-9, 1.0, 1e9])
    correlation = np.array([[1, 0.9, -0.3], [0.9, 1, 0], [-0.3, 0, 1]])
    mean, precision = units * [3, 0, -2], np.linalg.inv(correlation) / np.outer(units, units)
    derivatives = {"gradient": lambda x: precision @ (mean - x), "hessian": lambda x: -precision}
    fit = lb.laplace(lambda x: 7 - (x - mean) @ precision @ (x - mean) / 2, np.zeros(3), *map(derivatives.get, given))
    assert_allclose(fit.posterior.mean / units, mean / units, atol=1e-10)
    assert_allclose(fit.posterior.cov / np.outer(units, units), correlation, atol=1e-9)
    assert fit.log_evidence == pytest.approx(7 + np.log(np.linalg.det(2 * np.pi * correlation)) / 2, abs=1e-8)
    assert fit.trace[-1].value == pytest.approx(7) and fit.trace[0].value < 0


@pytest.mark.parametrize("n", [0.01, 4, 1e6])
def test_the_gamma_integral_gives_stirlings_formula(n):
    fit = lb.laplace(lambda x: n * math.log(x[0]) - x[0], 1)
    assert_allclose([*fit.posterior.mean, *fit.posterior.sd], [n, n**0.5], rtol=1e-7)
    assert fit.log_evidence == pytest.approx(n * math.log(n) - n + math.log(2 * math.pi * n) / 2, abs=1e-7)


def test_a_beta_density_between_two_edges():
    fit = lb.laplace(lambda x: stats.beta.logpdf(x, 2, 200), 0.5)
    assert_allclose(fit.posterior.mean, 1 / 200, rtol=1e-9)
    assert_allclose(fit.posterior.sd, (199 / 200**3) ** 0.5, rtol=1e-8)


def test_a_curved_ridge():
    fit = lb.laplace(lambda x: -rosen(x), [0, 0])
    assert_allclose(fit.posterior.cov, np.linalg.inv(rosen_hess(np.ones(2))), rtol=1e-8)


@pytest.mark.parametrize("origin", [2015, 1.7e9])
def test_a_line_far_from_its_origin(origin):
    noise = np.random.default_rng(0).normal(size=(2, 50))
    t, y = origin + 3 * noise[0], noise.sum(axis=0)
    centred = t - t.mean()
    fit = lb.laplace(lambda p: -((y - p[0] - p[1] * t) ** 2).sum() / 2, [0, 0])
    assert_allclose(fit.posterior.mean[1], centred @ y / (centred @ centred), rtol=1e-4)
    assert_allclose(fit.posterior.sd[1], (centred @ centred) ** -0.5, rtol=1e-5)


@pytest.mark.parametrize("n", [20, 3000])
def test_a_likelihood_in_single_precision(n):
    y = np.random.default_rng(n).normal(1, 2, n).astype(np.float32)

    def log_density(p):
        mean, sd = p.astype(np.float32)
        return (-(((y - mean) / sd) ** 2) / 2 - np.log(sd)).sum()

    posterior, sd = lb.laplace(log_density, [0, 1]).posterior, y.std() / np.sqrt([n, 2 * n])
    assert_allclose((posterior.mean - [y.mean(), y.std()]) / sd, 0, atol=0.01)
    assert_allclose(posterior.sd, sd, rtol=0.005)


@pytest.mark.parametrize(
    ("log_density", "start", "involved"),
    [
        (lambda p: -((p[0] + p[2] - 1) ** 2) - p[1] ** 2, [3, 1, 1], "index 0, 2:"),
        (lambda p: -((p[0] * p[1] - 1) ** 2) - 3, [3, 1], "index 0, 1:"),
        (lambda p: -(p[0] ** 2), [3, 1], "index 1:"),
        (lambda p: -(p[0] ** 4), [3], "index 0:"),
    ],
)
def test_a_flat_direction_is_named(log_density, start, involved):
    with pytest.raises(lb.IdentifiabilityError, match=involved):
        lb.laplace(log_density, start)


@pytest.mark.parametrize(
    "log_density",
    [
        lambda p: p[0] ** 2,
        lambda p: -np.logaddexp(0, -p[0]),  # a separated logistic likelihood
        lambda p: -abs(p[0] - 3),
        lambda p: -p[0] if p[0] > 0 else -math.inf,
    ],
)
def test_no_smooth_mode_is_an_error(log_density):
    with pytest.raises((lb.ConvergenceError, lb.IdentifiabilityError)):
        lb.laplace(log_density, [1])


def test_a_gradient_of_the_wrong_sign_is_an_error():
    with pytest.raises(lb.ConvergenceError, match="gradient"):
        lb.laplace(lambda p: -p @ p, [1, 2], gradient=lambda p: 2 * p)


def test_a_start_outside_the_support():
    with pytest.raises(lb.InputError, match="log_density is -inf at the start"):
        lb.laplace(lambda p: stats.gamma.logpdf(p, 3), [-1])
