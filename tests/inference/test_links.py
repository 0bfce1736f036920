import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from linbayes.inference import sigmoid, softmax_average
from linbayes.inference.likelihoods.bernoulli import Bernoulli
from linbayes.inference.likelihoods.gaussian import SquaredError
from linbayes.inference.likelihoods.poisson import Poisson
from linbayes.inference.likelihoods.softmax import Softmax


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
    random, basis = np.random.default_rng(classes), Softmax(classes).basis
    noise = random.normal(size=(classes - 1, 250_000))
    for variance in (0.099, 0.99, 3.9, 15.9, 1e4):
        root = random.normal(size=(classes - 1, classes - 1)) * random.random(classes - 1) ** 3
        root *= np.sqrt(variance / ((basis @ root) ** 2).sum(axis=1).max())
        mean = random.normal(size=classes - 1) * np.sqrt(variance) / 2
        exact = softmax(basis @ (mean[:, None] + root @ np.hstack([noise, -noise])), axis=0).mean(axis=1)
        logs = softmax_average.log_average(mean[None], (root @ root.T)[None], basis)
        assert_allclose(np.exp(logs[0]), exact, atol=5e-3)


@pytest.mark.parametrize("likelihood", [Bernoulli(), Softmax(4), Poisson(), SquaredError(0.7)])
def test_derivatives_match_finite_differences(likelihood):
    count = likelihood.scores
    scores, target = np.random.default_rng(0).normal(size=(count, 6)), np.arange(6) % (count + 1)
    for k, step in enumerate(1e-5 * np.eye(count)[..., None]):
        above, below = (likelihood.loss_and_slope(scores + sign * step, target) for sign in (1, -1))
        assert_allclose(likelihood.loss_and_slope(scores, target)[1][k], (above[0] - below[0]) / 2e-5, atol=1e-8)
        assert_allclose(
            likelihood.curvature(scores, np.full(count, k), np.arange(count)), (above[1] - below[1]) / 2e-5, atol=1e-8
        )
