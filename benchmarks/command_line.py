"""The whole of `linbayes fit` and `predict`, start-up included, beside a pandas and scikit-learn script."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import SMOKE, header, race, wanted

PEER_FIT = """
import sys, joblib, pandas
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
X = pandas.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
columns = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
    (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
)
model = make_pipeline(columns, LogisticRegression())
print(cross_validate(model, X[:50_000], y[:50_000], scoring=["accuracy", "neg_log_loss"]))
joblib.dump(model.fit(X, y), "model.joblib")
"""
PEER_PREDICT = """
import sys, joblib, pandas
model = joblib.load("model.joblib")
p = pandas.DataFrame(model.predict_proba(pandas.read_csv(sys.argv[1])), columns=model.classes_)
p.assign(prediction=p.idxmax(axis=1)).to_csv(sys.stdout, index=False)
"""


def fit_and_predict(name, path, target, folder, bar=None):
    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return lambda: subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    if wanted(name):
        ours = python("-m", "linbayes", "fit", path, "--target", target, "--out", "model.lbm")
        race(f"{name}, fit", ours, "scikit-learn", python("-c", PEER_FIT, path, target), bar)
        ours = python("-m", "linbayes", "predict", "model.lbm", path)
        race(f"{name}, predict", ours, "scikit-learn", python("-c", PEER_PREDICT, path))


def simulated(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20)).round(4)
    y = X @ rng.normal(0, 0.3, 20) + rng.logistic(size=rows) > 0
    return pl.DataFrame(X).with_columns(group=rng.choice(list("abcde"), rows), y=y.astype(int))


if __name__ == "__main__":
    header()
    with tempfile.TemporaryDirectory() as folder:
        penguins = Path(__file__).resolve().parent.parent / "examples" / "penguins.csv"
        fit_and_predict("command line, penguins", penguins, "species", folder, bar=0.67)
        if not SMOKE:
            simulated(1_000_000).write_csv(large := Path(folder, "large.csv"))
            fit_and_predict("command line, CSV of 1,000,000 × 21", large, "y", folder)
