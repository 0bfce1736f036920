"""Naive Bayes and the discriminants against scikit-learn. Words on the command line select workloads."""

from functools import cache

import numpy as np
from harness import header, race, size, wanted
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB

import linbayes as lb

rng = np.random.default_rng(0)


@cache
def numbers():
    rows = size(1_000_000)
    y, root = (rng.integers(5, size=rows), np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(*[range(50)] * 2))))
    return rng.standard_normal((rows, 50)) @ root.T + rng.normal(0, 0.3, (5, 50))[y], y


def levels():
    y = rng.integers(5, size=size(1_000_000))
    return rng.binomial(9, rng.uniform(0.3, 0.7, (5, 20))[y]), y


def documents():
    rows, words = size(200_000), size(100_000)
    cells = (
        np.ones(100 * rows),
        rng.integers(words, size=100 * rows, dtype=np.int32),
        np.arange(rows + 1, dtype=np.int32) * 100,
    )
    X = sparse.csr_array(cells, (rows, words))
    X.sum_duplicates()
    return X, rng.integers(20, size=rows)


def compare(name, data, ours, peer, fit_bar, predict_bar):
    if not (wanted(f"{name} fit") or wanted(f"{name} predict")):
        return
    (X, y), peer_name = data(), type(peer).__name__
    ours.fit(X, y), peer.fit(X, y)
    race(f"{name} fit", lambda: ours.fit(X, y), peer_name, lambda: peer.fit(X, y), fit_bar)
    race(f"{name} predict", lambda: ours.predict_proba(X), peer_name, lambda: peer.predict_proba(X), predict_bar)


header()
compare("Gaussian naive Bayes", numbers, lb.NaiveBayes(), GaussianNB(), 15, 10)
compare("categorical naive Bayes", levels, lb.NaiveBayes("categorical"), CategoricalNB(), 12, 8)
compare("multinomial naive Bayes", documents, lb.NaiveBayes(), MultinomialNB(), 3, 2)
compare("LDA", numbers, lb.DiscriminantAnalysis(), LinearDiscriminantAnalysis("lsqr"), 7, None)
compare("QDA", numbers, lb.DiscriminantAnalysis("per_class"), QuadraticDiscriminantAnalysis(), 15, 3)
