"""PyTorch's tensors, with and without a record of gradients. These run where PyTorch is installed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import r2_score

import linbayes as lb

torch = pytest.importorskip("torch")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 3))
Y = X[:, 0] + RANDOM.logistic(size=3000)
WEIGHT = RANDOM.integers(1, 3, 3000).astype(float)


def tracked(values):
    """As a network's output is: the result of an operation on parameters."""
    return torch.tensor(values, dtype=torch.float64, requires_grad=True) * 1


@pytest.fixture(params=[np.asarray, torch.tensor, tracked], ids=["array", "tensor", "tracked"])
def rows(request):
    return request.param(X)


def test_linear(rows):
    model = lb.BayesianLinearRegression(prior=None).fit(rows, tracked(Y), sample_weight=tracked(WEIGHT))
    expected = LinearRegression().fit(X, Y, WEIGHT).predict(X)
    assert_allclose(np.asarray(model.predict(rows)), expected)
    assert model.score(rows, tracked(Y), tracked(WEIGHT)) == pytest.approx(r2_score(Y, expected, sample_weight=WEIGHT))
    lb.evaluate(model, rows, tracked(Y))


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
@pytest.mark.parametrize("prior", [{}, {"prior": None}], ids=["default", "flat"])
def test_logistic(rows, edges, prior):
    labels = np.digitize(Y, edges)
    model = lb.BayesianLogisticRegression(**prior).fit(rows, tracked(labels), sample_weight=tracked(WEIGHT))
    peer = LogisticRegression(C=1e12, tol=1e-8).fit(X, labels, WEIGHT)
    assert_allclose(np.asarray(model.predict_proba(rows)), peer.predict_proba(X), atol=0.01)


def test_poisson_with_an_offset(rows):
    counts = np.random.default_rng(1).poisson(WEIGHT * np.exp(X[:, 0] / 2))
    offset = tracked(np.log(WEIGHT))
    model = lb.BayesianPoissonRegression(prior=None).fit(rows, tracked(counts), offset=offset)
    peer = PoissonRegressor(alpha=0, tol=1e-10).fit(X, counts / WEIGHT, WEIGHT)
    assert_allclose(np.asarray(model.predict(rows, offset=offset)), WEIGHT * peer.predict(X), rtol=0.01)


@pytest.mark.parametrize("kind", [lb.NaiveBayes, lb.DiscriminantAnalysis])
def test_generative(rows, kind):
    model = kind().fit(rows, tracked(Y > 0), sample_weight=tracked(np.ones(3000)))
    expected = LinearDiscriminantAnalysis().fit(X, Y > 0).predict_proba(X)
    assert abs(np.asarray(model.predict_proba(rows)) - expected).mean() < 0.02


def test_a_filter():
    d = np.convolve(Y, [0.5, -0.3])[:3000]
    assert_allclose(lb.RLS(2).process(tracked(Y), tracked(d))[1][-100:], 0, atol=1e-8)


def test_a_curve():
    def line(x, slope, intercept):
        return slope * x + intercept

    fit = lb.fit_curve(line, tracked(X[:, 0]), tracked(Y), [1, 1])
    assert_allclose(fit.predict(X[:5, 0]), line(X[:5, 0], *curve_fit(line, X[:, 0], Y)[0]), atol=1e-6)
