"""Every model through every interface, on shapes that nothing was tuned to, beside scikit-learn.

The peers return a point estimate, behind the preprocessing that they need for a table. Words on the command line
select rows of the result, such as "logistic" or "pandas".
"""

import warnings

import numpy as np
import pandas as pd
import polars as pl
from harness import SMOKE, header, race
from regression import columns, labels
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import linbayes as lb

MODELS = {
    "logistic": (lb.BayesianLogisticRegression, LogisticRegression),
    "Laplace": (lambda: lb.BayesianLogisticRegression("weak", "laplace"), LogisticRegression),
    "linear": (lb.BayesianLinearRegression, Ridge),
    "naive Bayes": (lb.NaiveBayes, GaussianNB),
    "LDA": (lb.DiscriminantAnalysis, lambda: LinearDiscriminantAnalysis(solver="lsqr")),
    "QDA": (
        lambda: lb.DiscriminantAnalysis("per_class"),
        lambda: QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.01),
    ),
}
SHAPES = [
    (100, 3, 2),
    (100, 300, 2),
    (100, 2000, 2),
    (10_000, 3, 2),
    (10_000, 3, 30),
    (10_000, 300, 2),
    (10_000, 300, 30),
    (10_000, 2000, 2),
    (3_000_000, 3, 2),
    (3_000_000, 3, 30),
]


def table(X):
    """Missing cells in the first column, and two columns of text."""
    frame = pd.DataFrame(X).add_prefix("x")
    frame.loc[::17, "x0"] = np.nan
    return frame.assign(
        a=np.array(list("abcdef"))[(X[:, 1] * 7).astype(int) % 6], b=np.array(["no", "yes"])[1 * (X[:, 2] > 0)]
    )


def prepared(peer, frame):
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), list(frame.columns[:-2])
    return make_pipeline(make_column_transformer(numbers, (OneHotEncoder(sparse_output=False), ["a", "b"])), peer)


def compare(name, door, X, y, shape):
    ours, peer = (make() for make in MODELS[name])
    peer = prepared(peer, X) if door in ("pandas", "Polars") else peer
    title, method = f"{name}, {door}, {shape}", "predict" if name == "linear" else "predict_proba"
    if race(f"{title}: fit", lambda: ours.fit(X, y), "scikit-learn", lambda: peer.fit(X, y)):
        for rows, new in (("all", X), ("one", X[:1])):
            calls = [lambda model=model, new=new: getattr(model, method)(new) for model in (ours, peer)]
            race(f"{title}: predict {rows}", calls[0], "scikit-learn", calls[1])


def doors(X, name):
    yield "float32", X.astype(np.float32)
    yield "Fortran", np.asfortranarray(X)
    if name in ("logistic", "Laplace", "linear"):
        yield "sparse", sparse.csr_array(X * (abs(X) > 1.5))
    if "DA" not in name:
        yield "pandas", table(X)
        yield "Polars", pl.from_pandas(table(X))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header()
    for rows, width, classes in SHAPES[:1] if SMOKE else SHAPES:
        X = columns(rows, width)
        y = labels(X * min(1, (30 / width) ** 0.5), classes)
        for name in MODELS:
            if (name == "linear" and classes > 2) or (name == "QDA" and width * classes > 3000):
                continue
            shape = f"{rows:,} × {width:,}" + f", {classes} classes" * (name != "linear")
            compare(name, "array", X, y + X[:, 0] if name == "linear" else y, shape)
    X = columns(500 if SMOKE else 200_000, 30)
    for name in MODELS:
        for door, data in doors(X, name):
            compare(name, door, data, labels(X) + X[:, 0] * (name == "linear"), "200,000 × 30")
