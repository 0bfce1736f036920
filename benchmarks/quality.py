"""The default logistic regression's coverage in simulations, and its log loss beside a tuned pipeline.

The tables come from the folder that LINBAYES_REFERENCE_DATA names.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import header, race, size, wanted
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import linbayes as lb

TABLES = {
    "iris": ("Species", []),
    "pima_tr": ("type", []),
    "pima_te": ("type", []),
    "wells": ("switch", []),
    "birthwt": ("low", ["bwt"]),
    "german_credit": ("credit_risk", []),
    "titanic": ("Survived", ["PassengerId"]),
    "penguins": ("species", []),
    "housevotes84": ("Class", []),
    "endometrial": ("HG", []),
    "mushroom": ("class", []),
    "spambase": ("type", []),
    "vehicle": ("Class", []),
    "glass": ("Type", []),
    "adult_train": ("income", []),
}


def pipeline():
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")
    levels = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    return make_pipeline(
        make_column_transformer(numbers, levels), LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    )


def table(name):
    frame, (target, drop) = (
        pd.read_csv(Path(os.environ["LINBAYES_REFERENCE_DATA"], f"tables/{name}.csv")),
        TABLES[name],
    )
    return frame.drop(columns=[target, *drop]), frame[target]


def coverage():
    print("| Prior | sd of the slopes | 30 rows | 200 rows | 5,000 rows |\n|---|---|---|---|---|")
    for prior, sd in [(lb.Normal(1), 1), ("auto", 0.3), ("auto", 1)]:
        covered = np.zeros(3)
        for index, rows in enumerate((30, 200, 5000)):
            for seed in range(repeats := size(400, 2)):
                random = np.random.default_rng(seed)
                X, slopes = random.normal(size=(rows, 5)), random.normal(0, sd, 5)
                lower, upper = (
                    lb.BayesianLogisticRegression(prior).fit(X, random.random(rows) < expit(X @ slopes)).coef_interval()
                )
                covered[index] += np.mean((lower < slopes) & (slopes < upper)) / repeats
        print(f"| {prior} | {sd} |", " | ".join(f"{share:.1%}" for share in covered), "|", flush=True)


def log_loss():
    print("| Table | linbayes | LogisticRegressionCV |\n|---|---|---|")
    folds, gaps = StratifiedKFold(5, shuffle=True, random_state=0), []
    for name in TABLES:
        models = lb.BayesianLogisticRegression(), pipeline()
        ours, peer = (
            -cross_val_score(model, *table(name), cv=folds, scoring="neg_log_loss").mean() for model in models
        )
        gaps.append(ours - peer)
        print(f"| {name} | {ours:.4f} | {peer:.4f} |", flush=True)
    print(f"Mean difference: {np.mean(gaps):+.4f}")


def tuning():
    X, y = table("adult_train")
    header()
    for prior, bar in (("evidence", 10), ("auto", None)):
        model = lb.BayesianLogisticRegression(prior)
        race(
            f"tuning: adult, prior={prior}",
            lambda m=model: m.fit(X, y),
            "LogisticRegressionCV",
            lambda: pipeline().fit(X, y),
            bar,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for word, study in [("coverage", coverage), ("loss", log_loss), ("tuning", tuning)]:
        if wanted(word):
            study()
