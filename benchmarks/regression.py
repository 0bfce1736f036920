"""Logistic, softmax and linear regression beside their peers. Words on the command line select workloads."""

import warnings

import numpy as np
import statsmodels.api as sm
from harness import header, race, size, wanted
from scipy import sparse
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge

import linbayes as lb

Logistic, Linear = lb.BayesianLogisticRegression, lb.BayesianLinearRegression


def columns(rows, count, seed=0):
    """Normal, with correlation 0.5^|i − j|."""
    X = np.random.default_rng(seed).standard_normal((rows, count))
    return X @ np.linalg.cholesky(0.5 ** abs(np.subtract.outer(range(count), range(count)))).T


def labels(X, classes=2, intercept=0.0):
    random = np.random.default_rng(1)
    if classes == 2:
        return 1 * (X @ random.normal(0, 0.3, X.shape[1]) + intercept + random.logistic(size=X.shape[0]) > 0)
    return (X @ random.normal(0, 0.3, (X.shape[1], classes)) + random.gumbel(size=(X.shape[0], classes))).argmax(axis=1)


def fits(name, X, y, bar=None):
    race(name, lambda: Logistic().fit(X, y), "lbfgs", lambda: LogisticRegression().fit(X, y), bar)


def logistic():
    X = columns(size(1_000_000, 20_000), 50)
    y = labels(X)
    fits("logistic fit, 1,000,000 × 50", X, y, 6)
    fits("logistic fit, sorted by class", X[np.argsort(y)], np.sort(y), 1)
    fits("logistic fit, 0.1% positives", X, labels(X, intercept=-8.7), 1)
    fits("logistic fit, float32", X.astype(np.float32), y, 1)
    fits("logistic fit, Fortran order", np.asfortranarray(X), y, 1)
    ours, peer, row = Logistic().fit(X, y), LogisticRegression().fit(X, y), X[:1]
    race(
        "logistic predict_proba, one row",
        lambda: ours.predict_proba(row),
        "scikit-learn",
        lambda: peer.predict_proba(row),
        8,
    )
    race(
        "logistic predict_proba, 1,000,000 × 50",
        lambda: ours.predict_proba(X),
        "scikit-learn",
        lambda: peer.predict_proba(X),
        0.3,
    )


def small():
    X = columns(1000, 10)
    y, ones = labels(X), sm.add_constant(X)
    race(
        "small logistic fit, 1,000 × 10, Laplace",
        lambda: Logistic(inference="laplace").fit(X, y),
        "statsmodels",
        lambda: sm.Logit(y, ones).fit(disp=0),
        1.2,
    )


def softmax():
    X = columns(size(200_000, 2000), 50)
    fits("softmax fit, 200,000 × 50, 7 classes", X, labels(X, 7), 2)


def wide():
    """The peer is the quickest of scikit-learn's solvers and tolerances that comes within 0.001 posterior sd."""
    rows, width, random = size(200_000, 2000), size(100_000, 3000), np.random.default_rng(0)
    cells = (random.standard_normal(100 * rows), random.integers(width, size=100 * rows, dtype=np.int32))
    X = sparse.csr_array((*cells, np.arange(rows + 1, dtype=np.int32) * 100), (rows, width))
    X.sum_duplicates()
    y = labels(X)
    model = Logistic(lb.Normal(1), "laplace").fit(X, y)
    exact = LogisticRegression(solver="newton-cg", tol=1e-13).fit(X, y).coef_

    def error(fitted):
        return abs((fitted.coef_ - exact) / model.coef_sd_).max()

    for solver in ("lbfgs", "newton-cg"):
        peers = (LogisticRegression(solver=solver, tol=10.0**-digits, max_iter=5000) for digits in range(5, 13))
        peer = next(peer for peer in peers if error(peer.fit(X, y)) < 1e-3)
        name = f"sparse logistic fit, 200,000 × 100,000 (ours {error(model):.1g} sd off)"
        race(name, lambda: model.fit(X, y), f"{solver}, tol {peer.tol:g}", lambda peer=peer: peer.fit(X, y))


def linear():
    X = columns(size(1_000_000), 100)
    random = np.random.default_rng(1)
    y = X @ random.normal(size=100) + random.normal(size=len(X))
    race("linear fit, 1,000,000 × 100", lambda: Linear().fit(X, y), "Ridge", lambda: Ridge().fit(X, y), 2.5)
    ours, peer = Linear().fit(X, y), BayesianRidge().fit(X[:20_000], y[:20_000])
    race(
        "linear predict with sd, 1,000,000 × 100",
        lambda: ours.predict(X, return_std=True),
        "BayesianRidge",
        lambda: peer.predict(X, return_std=True),
        2,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header()
    for words, workload in [
        ("logistic", logistic),
        ("small", small),
        ("softmax", softmax),
        ("sparse", wide),
        ("linear", linear),
    ]:
        if wanted(words):
            workload()
