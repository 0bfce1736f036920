"""One small model for each way in which release 0.2.0 reached a posterior.

Run as a script under that release, this saves the models and what they answered, as `routes/NAME.lbm` and `.json`.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import linbayes as lb

FOLDER = Path(__file__).with_suffix("")
Logistic, Linear, Poisson = lb.BayesianLogisticRegression, lb.BayesianLinearRegression, lb.BayesianPoissonRegression


def waves(rows, width, seed=0):
    """Irregular numbers of sd about 1 that no change to a random generator can alter."""
    return np.sqrt(2) * np.sin((seed + 1 + np.arange(rows * width).reshape(rows, width)) ** 2 * 0.61)


def table(rows, levels):
    X = waves(rows, 3)
    codes = np.arange(rows) % levels
    frame = pl.DataFrame({"a": 50 + 10 * X[:, 0], "b": np.where(X[:, 2] > 1.3, np.nan, X[:, 1])})
    return frame.with_columns(g=pl.Series([f"g{code}" for code in codes])), X[:, 0] + np.sin(codes) + waves(rows, 1, 9)[
        :, 0
    ]


def array(rows, width, stored=np.asarray):
    X = waves(rows, width) + waves(rows, 1, 5)
    return stored(X * (abs(X) > 2)) if stored is not np.asarray else X, X[:, 0] + X[:, 1]


def two(eta):
    return 1 * (eta > 0)


def three(eta):
    return np.digitize(eta, [-0.6, 0.6])


def counts(eta):
    return np.floor(np.exp(eta / 2))


# The model, its rows, its target, and the number of batches.
ROUTES = {
    "laplace": (Logistic(inference="laplace"), table(200, 3), two, 1),
    "flat": (Logistic(None), table(200, 3), three, 1),
    "skewed": (Logistic("weak"), table(400, 3), two, 1),
    "sampled": (Logistic("weak"), table(50, 3), two, 1),
    "draws": (Logistic(lb.Normal(10)), array(12, 4), two, 1),
    "softmax-updated": (Logistic(inference="ep"), table(120, 3), three, 3),
    "dual": (Logistic(inference="ep"), array(12, 200), two, 1),
    "diagonal": (Logistic(), array(40, 2510, sparse.csr_array), two, 1),
    "diagonal-softmax-updated": (Logistic(), array(60, 1260, sparse.csr_array), three, 2),
    "poisson": (Poisson(), table(60, 3), counts, 1),
    "poisson-updated": (Poisson(lb.Normal(1)), table(90, 3), counts, 3),
    "least-squares": (Linear(None), table(40, 3), np.asarray, 1),
    "linear-updated": (Linear("ard", forgetting=0.99), table(60, 3), np.asarray, 3),
    "linear-diagonal-updated": (Linear(), table(6000, 2510), np.asarray, 2),
}


def rows_of(name):
    _, (X, eta), target, _ = ROUTES[name]
    return X, target(eta)


def fitted(name):
    model, _, _, batches = ROUTES[name]
    X, y = rows_of(name)
    model = type(model)(**model.get_params())
    step = len(y) // batches
    for first in range(0, len(y), step):
        model.partial_fit(X[first : first + step], y[first : first + step])
    return model


def answers(model, X):
    predicted = model.predict_proba(X[:8]) if hasattr(model, "predict_proba") else model.predict(X[:8])
    return {
        "predicted": predicted,
        "coef": model.coef_[..., :8],
        "sd": model.coef_sd_[..., :8],
        "interval": np.array(model.coef_interval())[..., :8],
        "intercept": model.intercept_,
        "log_evidence": model.log_evidence_,
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in ROUTES:
        model = fitted(name)
        model.save(FOLDER / f"{name}.lbm")
        found = {key: np.asarray(value).tolist() for key, value in answers(model, rows_of(name)[0]).items()}
        (FOLDER / f"{name}.json").write_text(json.dumps(found | {"method": model.summary().facts["Method"]}))
