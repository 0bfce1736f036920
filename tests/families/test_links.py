from itertools import product

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

import linbayes as lb
from linbayes.families import independent_logits, sigmoid, softmax_average
from linbayes.families.bernoulli import Bernoulli
from linbayes.families.categorical import Categorical
from linbayes.families.gaussian import Gaussian
from linbayes.families.poisson import Poisson
from linbayes.linalg.products import pairs, unpacked
from linbayes.solvers.weights import WorkingWeights


@pytest.mark.parametrize("variance", [1e-6, 0.019, 0.021, 1, 30, 2500, 1e8])
@pytest.mark.parametrize("mean", [-0.3, -4, -25, -2000])
def test_sigmoid_average_against_mpmath(mean, variance):
    sd = mpmath.sqrt(variance)
    peak = min(mean + variance, 0)
    points = sorted({*(peak + k * sd for k in (-40, -8, -2, 0, 2, 8, 40)), -200, -40, -5, 0, 5, 40, 200})
    scale = mpmath.npdf(peak, mean, sd) * mpmath.exp(peak)
    exact = scale * mpmath.quad(lambda s: mpmath.npdf(s, mean, sd) / (1 + mpmath.exp(-s)) / scale, points)
    means, variances = np.array([mean, -mean], float), np.full(2, float(variance))
    assert_allclose(sigmoid.average(means, variances, False)[[0, 1], [1, 0]], float(exact), atol=5e-7)
    assert_allclose(sigmoid.average(means, variances, True)[[0, 1], [1, 0]], float(mpmath.log(exact)), atol=1e-3)


@pytest.mark.parametrize("classes", [3, 4, 7, 15])
def test_softmax_average_against_monte_carlo(classes):
    random, basis = np.random.default_rng(classes), Categorical(classes).basis
    noise = random.normal(size=(classes - 1, 250_000))
    for variance in (0.099, 0.99, 3.9, 15.9, 1e4):
        root = random.normal(size=(classes - 1, classes - 1)) * random.random(classes - 1) ** 3
        root *= np.sqrt(variance / ((basis @ root) ** 2).sum(axis=1).max())
        mean = random.normal(size=classes - 1) * np.sqrt(variance) / 2
        exact = softmax(basis @ (mean[:, None] + root @ np.hstack([noise, -noise])), axis=0).mean(axis=1)
        logs = softmax_average.log_average(mean[:, None], (root @ root.T)[pairs(classes - 1)][:, None], basis)
        assert_allclose(np.exp(logs[0]), exact, atol=5e-3)


@pytest.mark.parametrize("classes", [3, 30, 300])
def test_independent_logits_against_monte_carlo(classes):
    random = np.random.default_rng(classes)
    noise = random.normal(size=(classes, 250_000 if classes == 3 else 1_500_000 // classes))
    for variance in (0.05, 1.0, 9.0, 1e4):
        logits = random.normal(size=classes) * np.sqrt(variance + 1) / 2
        logits[0] += 2 * np.sqrt(variance + 1)
        draws = softmax(logits[:, None] + np.sqrt(variance) * np.hstack([noise, -noise]), axis=0)
        logs = independent_logits.log_average(logits[None], np.full((1, classes), variance))
        assert_allclose(np.exp(logs[0]), draws.mean(axis=1), atol=2e-3 + 1 / np.sqrt(noise.shape[1]))


def test_independent_logits_with_no_variance_give_the_softmax_however_far_apart():
    logits = np.array([[0.3, -1.0, -30.0, -2000.0]])
    assert_allclose(independent_logits.log_average(logits, np.zeros((1, 4))), log_softmax(logits, axis=1), rtol=1e-6)


@pytest.mark.parametrize("family", [Bernoulli(), Categorical(4), Poisson()])
@pytest.mark.parametrize("rows", [1, 5])
def test_a_small_variance_moves_the_slope_as_quadrature_says(family, rows):
    random, count = np.random.default_rng(0), family.dimension
    scores, root, target = random.normal(size=(count, rows)), 0.02 * random.normal(size=(count, count)), np.ones(rows)
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    grid = np.array(list(product(range(5), repeat=count)))
    slopes = [family.loss_and_slope(scores + root @ nodes[at, None], target)[1] for at in grid]
    exact = np.average(slopes, 0, weights[grid].prod(axis=1)) - family.loss_and_slope(scores, target)[1]
    shared = (root @ root.T)[pairs(count)][:, None]
    for cov in (shared, np.repeat(shared, rows, axis=1)):
        weights = WorkingWeights(family.working_weights(scores, target), family.basis)
        variance = weights.from_covariances(cov)
        assert_allclose(family.slope_change(scores, variance, target), exact, atol=0.01 * abs(exact).max())


@pytest.mark.parametrize("width", [2, 20])
def test_the_hessian_of_many_classes_is_the_textbook_one(width):
    random = np.random.default_rng(0)
    X, y, weight = random.normal(size=(700, width)), np.arange(700) % 9, random.integers(3, size=700)
    model = lb.BayesianLogisticRegression(lb.Normal(1.0), "laplace", fit_intercept=False).fit(X, y, weight)
    p = softmax(X @ model.coef_.T, axis=1)
    hessian = sum(
        w * np.kron(np.diag(q) - np.outer(q, q), np.outer(x, x)) for w, q, x in zip(weight, p, X, strict=True)
    )
    contrast = np.kron(np.eye(9) - 1 / 9, np.eye(width))
    cov = contrast @ np.linalg.inv(hessian + np.eye(9 * width)) @ contrast
    assert_allclose(model.coef_sd_.ravel(), np.sqrt(np.diag(cov)), rtol=1e-3)


@pytest.mark.parametrize("family", [Bernoulli(), Categorical(4), Poisson(), Gaussian()])
def test_derivatives_match_finite_differences(family):
    count = family.dimension
    scores, target = np.random.default_rng(0).normal(size=(count, 6)), np.arange(6) % (count + 1)
    for k, step in enumerate(1e-5 * np.eye(count)[..., None]):
        above, below = (family.loss_and_slope(scores + sign * step, target) for sign in (1, -1))
        assert_allclose(family.loss_and_slope(scores, target)[1][k], (above[0] - below[0]) / 2e-5, atol=1e-8)
        curvature = unpacked(WorkingWeights(family.working_weights(scores, target), family.basis).packed())
        assert_allclose(curvature[:, k].T, (above[1] - below[1]) / 2e-5, atol=1e-8)
