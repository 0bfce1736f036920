"""The default prior's coverage in simulations, and its log loss beside a tuned pipeline.

The tables come from the folder that LINBAYES_REFERENCE_DATA names.
"""

import os
import warnings
from functools import partial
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


def single_effects():
    """The coverage of the first column's 95% interval alone. A standard error is that of a fit with no effects."""
    cases = {f"{z} se among {idle} idle": partial(_plain, z, idle) for idle in (3, 12, 30) for z in (1, 2, 3.5)}
    cases |= {
        "13 effects of 1 se": partial(_plain, 1, 12, others=1),
        "13 effects of 0.7 a step": partial(_plain, None, 12),
        "3.5 se among 12 idle, correlated at 0.5": partial(_plain, 3.5, 12, correlation=0.5),
        "3.5 se among 12 idle, correlated at 0.9": partial(_plain, 3.5, 12, correlation=0.9),
        "idle, correlated with 20 groups' effects": partial(_grouped, 20),
    }
    sizes = (100, 500, 5000)
    print("| Case |", " | ".join(f"{name}, {rows:,}" for name in ("logistic", "linear") for rows in sizes), "|")
    print("|---" * 7 + "|")
    for name, case in cases.items():
        shares = [_coverage(case, is_logistic, rows) for is_logistic in (True, False) for rows in sizes]
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)


def _coverage(case, is_logistic, rows):
    held = []
    for seed in range(size(400, 2)):
        random = np.random.default_rng([seed, rows])
        X, eta, truth = case(random, rows, (2 if is_logistic else 1) / np.sqrt(rows))
        if is_logistic:
            model = lb.BayesianLogisticRegression().fit(X, random.random(rows) < expit(eta))
        else:
            model = lb.BayesianLinearRegression().fit(X, eta + random.normal(size=rows))
        lower, upper = model.coef_interval()
        held.append(lower.ravel()[0] < truth < upper.ravel()[0])
    return np.mean(held)


def _plain(z, idle, random, rows, error, others=0, correlation=0.0):
    cov = correlation ** abs(np.subtract.outer(range(idle + 1), range(idle + 1)))
    X = random.normal(size=(rows, idle + 1)) @ np.linalg.cholesky(cov).T
    slopes = random.choice([-1, 1], idle + 1) * (0.7 if z is None else others * error)
    if z is not None:
        slopes[0] = z * error / np.sqrt(1 - correlation**2)
    return X, X @ slopes, slopes[0]


def _grouped(count, random, rows, error):
    group = np.arange(rows) % count
    effects = random.normal(size=count)[group]
    return pd.DataFrame({"x": effects + random.normal(size=rows), "group": [f"g{each}" for each in group]}), effects, 0


def log_loss():
    print("| Table | linbayes | evidence | LogisticRegressionCV |\n|---|---|---|---|")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    gaps = []
    for name in TABLES:
        models = lb.BayesianLogisticRegression(), lb.BayesianLogisticRegression("evidence"), pipeline()
        losses = [-cross_val_score(model, *table(name), cv=folds, scoring="neg_log_loss").mean() for model in models]
        gaps.append(np.subtract(losses, losses[-1]))
        print(f"| {name} |", " | ".join(f"{loss:.4f}" for loss in losses), "|", flush=True)
    print("| mean difference |", " | ".join(f"{gap:+.4f}" for gap in np.mean(gaps, axis=0)), "|")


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
    for word, study in [("coverage", coverage), ("effects", single_effects), ("loss", log_loss), ("tuning", tuning)]:
        if wanted(word):
            study()
