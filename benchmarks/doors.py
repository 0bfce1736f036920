"""Every method of every model through every interface, on shapes that nothing was tuned to.

The peer is what a user would run for the same result: scikit-learn, behind the preprocessing that it needs for a
table, and `by_hand` for what it lacks. Where scikit-learn has only a point estimate, fit and prediction race that too.
Words on the command line select rows of the result, such as "logistic" or "pandas".
"""

import tempfile
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
from by_hand import Laplace, contributions
from harness import SMOKE, header, race, wanted
from regression import columns, labels
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression, PoissonRegressor, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import linbayes as lb

MODELS = {  # ours, the peer for the same result, and the point estimate
    "logistic": (lb.BayesianLogisticRegression(), Laplace(), LogisticRegression()),
    "Laplace": (lb.BayesianLogisticRegression("weak", "laplace"), Laplace(), LogisticRegression()),
    "linear": (lb.BayesianLinearRegression(), BayesianRidge(), Ridge()),
    "Poisson": (lb.BayesianPoissonRegression(), None, PoissonRegressor(alpha=1e-3)),
    "naive Bayes": (lb.NaiveBayes(), GaussianNB(), None),
    "LDA": (lb.DiscriminantAnalysis(), None, LinearDiscriminantAnalysis("lsqr", "auto")),
    "LDA with no prior": (lb.DiscriminantAnalysis(prior=None), LinearDiscriminantAnalysis("lsqr"), None),
    "QDA": (lb.DiscriminantAnalysis("per_class"), QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.01), None),
}
SHAPES = [*product((100, 10_000), (3, 300, 2000), (2, 30)), (3_000_000, 3, 2), (3_000_000, 3, 30)]
MOST_CELLS = 3_000_000  # in the result of a method that gives many numbers a row


def table(X):
    """Missing cells in the first column, and two columns of text."""
    frame = pd.DataFrame(X).add_prefix("x")
    frame.loc[::17, "x0"] = np.nan
    return frame.assign(
        a=np.array(list("abcdef"))[(X[:, 1] * 7).astype(int) % 6], b=np.array(["no", "yes"])[1 * (X[:, 2] > 0)]
    )


def prepared(peer, X):
    if isinstance(peer, BayesianRidge) and sparse.issparse(X):
        return make_pipeline(FunctionTransformer(lambda X: X.toarray()), clone(peer))
    if not hasattr(X, "columns"):
        return clone(peer)
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), list(X.columns[:-2])
    return make_pipeline(
        make_column_transformer(numbers, (OneHotEncoder(sparse_output=False), ["a", "b"])), clone(peer)
    )


def target(name, X, classes):
    X = X * min(1, (30 / X.shape[1]) ** 0.5)
    if name == "Poisson":
        return np.random.default_rng(2).poisson(np.exp(X[:, 0] / 2))
    y = labels(X, classes)
    y[: 3 * classes] = np.arange(3 * classes) % classes  # so that three folds see every class
    return y + X[:, 0] if name == "linear" else y


def most_rows(ours, label):
    """Monte Carlo by hand takes minutes on more."""
    is_drawn = label == "same result" and isinstance(ours, lb.BayesianLogisticRegression) and len(ours.classes_) > 2
    return 2000 if is_drawn else None


def fit_and_predict(title, ours, peer, label, X, y):
    race(f"{title}: fit", lambda: ours.fit(X, y), label, lambda: peer.fit(X, y))
    method = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    options = {"return_std": True} if method == "predict" and label == "same result" else {}
    for rows, new in (("all", X[: most_rows(ours, label)]), ("one", X[:1])):
        mine, theirs = (partial(getattr(model, method), new, **options) for model in (ours, peer))
        race(f"{title}: {method}{' with sd' * bool(options)}, {rows}", mine, label, theirs)


def other_methods(ours, peer, X, y, path):
    """Each method's name, our call and the peer's."""
    classes, rows = len(getattr(ours, "classes_", [0])), slice(most_rows(ours, "same result"))
    X, y = X[rows], y[rows]
    some, few = X[: MOST_CELLS // (X.shape[1] * classes)], X[: MOST_CELLS // (100 * classes)]
    yield "score", lambda: ours.score(X, y), lambda: peer.score(X, y)
    yield "save", lambda: ours.save(path), lambda: joblib.dump(peer, path.with_suffix(".joblib"))
    yield "load", lambda: lb.load(path), lambda: joblib.load(path.with_suffix(".joblib"))
    if classes > 1:
        loss = 1 - np.eye(classes)
        by_name = {f"say {k}": dict(enumerate(row)) for k, row in enumerate(loss)}
        yield "predict", lambda: ours.predict(X), lambda: peer.predict(X)
        yield "decide", lambda: ours.decide(X, by_name), lambda: (peer.predict_proba(X) @ loss).argmin(axis=1)
    if hasattr(peer, "coef_"):
        yield "explain", lambda: ours.explain(some), lambda: contributions(some, peer.coef_[..., : X.shape[1]])
    if isinstance(peer, Laplace):
        yield "predict_interval", lambda: ours.predict_interval(few), lambda: peer.predict_interval(few)
        yield "sample_scores", lambda: ours.sample_scores(few, 100), lambda: peer.sample_scores(few, 100)
    if isinstance(peer, BayesianRidge):
        yield "predict_interval", lambda: ours.predict_interval(X), lambda: peer.predict(X, return_std=True)
    if isinstance(peer, GaussianNB):
        log_density = lambda: logsumexp(peer.predict_joint_log_proba(X), axis=1)  # noqa: E731
        yield "score_samples", lambda: ours.score_samples(X), log_density
        yield "novelty", lambda: ours.novelty(X), log_density
        yield "partial_fit", lambda: ours.partial_fit(X, y), lambda: peer.partial_fit(X, y)


def compare(name, door, X, y, shape):
    title, (ours, same, point) = f"{name}, {door}, {shape}", MODELS[name]
    if not wanted(title) or ("no prior" in name and X.shape[0] < X.shape[1]):
        return
    ours = clone(ours).fit(X, y)
    if point is not None:
        fit_and_predict(title, ours, prepared(point, X), "point estimate", X, y)
    if isinstance(same, Laplace):
        same = Laplace(tuned=ours.state_.prior.is_learned)
    if same is not None:
        fit_and_predict(title, ours, peer := prepared(same, X), "same result", X, y)
    if door == "array" and same is not None and name != "Laplace":
        with tempfile.TemporaryDirectory() as folder:
            for method, mine, theirs in other_methods(ours, peer, X, y, Path(folder, "model.lbm")):
                race(f"{title}: {method}", mine, "same result", theirs)


def doors(X, name):
    yield "float32", X.astype(np.float32)
    yield "Fortran", np.asfortranarray(X)
    if hasattr(MODELS[name][0], "coef_interval"):
        yield "sparse", sparse.csr_array(X * (abs(X) > 1.5))
    yield "pandas", table(X)
    yield "Polars", pl.from_pandas(table(X))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header()
    for rows, width, classes in SHAPES[:1] if SMOKE else SHAPES:
        X = columns(rows, width)
        for name, (ours, *_) in MODELS.items():
            if name == "QDA" and classes > 2 and (width > 300 or rows < 1000):
                continue  # past our limit on entries, or scikit-learn's on rows a class
            if hasattr(ours, "predict_proba"):
                compare(name, "array", X, target(name, X, classes), f"{rows:,} × {width:,}, {classes} classes")
            elif classes == 2:
                compare(name, "array", X, target(name, X, classes), f"{rows:,} × {width:,}")
    X = columns(500 if SMOKE else 200_000, 30)
    for name in MODELS:
        for door, data in doors(X, name):
            compare(name, door, data, target(name, X, 2), "200,000 × 30")
