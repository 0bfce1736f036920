"""What a user would write around scikit-learn to get the results that it lacks."""

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

_MOST_CORRELATED = 2_500  # as in linbayes
_DRAWS = 512  # plain Monte Carlo, so less accurate than linbayes


class Laplace(ClassifierMixin, BaseEstimator):
    """lbfgs, with the inverse Hessian as the covariance. `tuned` chooses C by cross-validation."""

    def __init__(self, tuned=False):
        self.tuned = tuned

    def fit(self, X, y):
        point = LogisticRegressionCV(scoring="neg_log_loss", cv=3) if self.tuned else LogisticRegression()
        point.fit(X, y)
        self.coef_ = np.column_stack([point.coef_, point.intercept_])
        precision = 1 / np.ravel(point.C_)[0] if self.tuned else 1.0
        p, X = point.predict_proba(X)[:, -len(self.coef_) :], _with_ones(X)
        if self.coef_.size > _MOST_CORRELATED:
            self.root_ = ((p * (1 - p)).T @ X**2 + precision).ravel() ** -0.5
            return self
        hessian = linalg.block_diag(*((X.T * each) @ X for each in (p * (1 - p) if p.shape[1] == 1 else p).T))
        for first in range(0, len(X) * (p.shape[1] > 1), 50_000):
            outer = (p[first : first + 50_000, :, None] * X[first : first + 50_000, None]).reshape(-1, len(hessian))
            hessian -= outer.T @ outer
        self.root_ = np.linalg.cholesky(np.linalg.inv(hessian + precision * np.eye(len(hessian))))
        return self

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X):
        if len(self.coef_) > 1:
            return sum(softmax(scores, axis=1) for scores in self._scores(X, _DRAWS)) / _DRAWS
        mean, sd = self._marginal(X)
        p = expit(mean / np.sqrt(1 + np.pi / 8 * sd**2))  # MacKay's approximation, good to about 0.01
        return np.column_stack([1 - p, p])

    def predict_interval(self, X):
        if len(self.coef_) > 1:
            return np.quantile([softmax(scores, axis=1) for scores in self._scores(X, _DRAWS)], [0.025, 0.975], axis=0)
        mean, sd = self._marginal(X)
        return expit(mean - 1.96 * sd), expit(mean + 1.96 * sd)

    def sample_scores(self, X, n):
        return np.array(list(self._scores(X, n)))

    def _marginal(self, X):
        X = _with_ones(X)
        return X @ self.coef_[0], np.linalg.norm(X @ self.root_, axis=1)

    def _scores(self, X, n):
        X, noise = _with_ones(X), np.random.default_rng(0).standard_normal((n, self.coef_.size))
        for draw in noise * self.root_ if self.root_.ndim == 1 else noise @ self.root_.T:
            yield X @ (self.coef_ + draw.reshape(self.coef_.shape)).T


def contributions(X, coef):
    """One line for each row, class and column."""
    frames = [pd.DataFrame((X - X.mean(axis=0)) * each).melt(ignore_index=False) for each in np.atleast_2d(coef)]
    return pd.concat(frames, keys=range(len(frames))).reset_index()


def _with_ones(X):
    X = X.toarray() if sparse.issparse(X) else np.asarray(X)
    return np.column_stack([X, np.ones(len(X))])
