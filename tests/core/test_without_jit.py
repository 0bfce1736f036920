"""Under NUMBA_DISABLE_JIT=1 every kernel runs as plain Python. Numba reads the variable once, so each is a process."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import numpy as np, scipy.sparse as sp, linbayes as lb
from numpy.testing import assert_allclose
random = np.random.default_rng(0)
"""

MODELS = """
from sklearn import linear_model
for rows in (300, 12_000):
    X = random.normal(size=(rows, 12))
    y = X[:, 0] + random.logistic(size=rows)
    for given in (X, sp.csr_array(X * (X > 1.5))):
        dense = given.toarray() if sp.issparse(given) else given
        expected = linear_model.LinearRegression().fit(dense, y).predict(dense)
        mean, _ = lb.BayesianLinearRegression(prior=None).fit(given, y).predict(given, return_std=True)
        assert_allclose(mean, expected, atol=1e-8)
    for labels in (y > 0, np.digitize(y, [-1, 1])):
        model = lb.BayesianLogisticRegression(prior=None).fit(X, labels)
        peer = linear_model.LogisticRegression(C=1e12, tol=1e-8).fit(X, labels)
        # Averaging over the posterior moves a probability by the order of columns / rows.
        assert_allclose(model.predict_proba(X[:500]), peer.predict_proba(X[:500]), atol=30 / rows)
        assert_allclose(lb.BayesianLogisticRegression().fit(X, labels).predict_proba(X).sum(axis=1), 1)
    counts = random.poisson(np.exp(X[:, 0] / 2))
    peer = linear_model.PoissonRegressor(alpha=0, tol=1e-10).fit(X, counts)
    assert_allclose(lb.BayesianPoissonRegression(prior=None).fit(X, counts).predict(X), peer.predict(X), 60 / rows)
    classes = np.arange(rows) % 3
    apart = X + 10 * np.eye(12)[classes]
    for model in (lb.NaiveBayes(), lb.DiscriminantAnalysis()):
        assert (model.fit(apart, classes).predict(apart) == classes).all()
"""

FILTERS = """
response = np.array([0.5, -0.3, 0.2, 0.1])
for unit in (1, 1 + 1j):
    x = np.r_[np.zeros(20), random.normal(size=1500) * unit + random.normal(size=1500)]
    d = np.convolve(x, unit * response)[: len(x)]
    for adaptive in (
        lb.LMS(4, 0.02), lb.NLMS(4), lb.AffineProjection(4, 2), lb.RLS(4), lb.Kalman(4, 0, 1e-3),
        lb.FrequencyDomainLMS(8, 4),
    ):
        assert_allclose(adaptive.process(x, d)[1][-100:], 0, atol=1e-4, err_msg=repr(adaptive))
try:
    lb.LMS(4, 100).process(x, d)
except lb.DivergenceError:
    pass
else:
    raise AssertionError("no divergence")
"""

INTRINSICS = """
from linbayes.linalg import tiles
x = random.normal(size=(150, 11))
weights = random.uniform(size=(1, 150))
lower = np.tril(random.normal(size=(11, 11)))
assert_allclose(tiles.grams(x, weights)[0], weights * x.T @ x)
assert_allclose(tiles.norms(x, np.zeros((1, 11)), lower[None])[0], ((x @ lower) ** 2).sum(axis=1))
"""


@pytest.mark.parametrize("script", [MODELS, FILTERS, INTRINSICS], ids=["models", "filters", "intrinsics"])
def test_the_answers_are_the_same(script):
    done = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", PRELUDE + script],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
