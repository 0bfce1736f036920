"""The default posterior against long NUTS runs, quadrature and simulation."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, log_softmax, logsumexp

import linbayes as lb

Model = lb.BayesianLogisticRegression


def assert_close_to(model, expected, at=slice(None)):
    sd = np.array(expected["sd"])
    assert abs((model.coef_[0, at] - expected["mean"]) / sd).max() < 0.05
    assert_allclose(model.coef_sd_[0, at], sd, rtol=0.05)
    assert abs((np.array(model.coef_interval())[:, 0, at] - [expected["q025"], expected["q975"]]) / sd).max() < 0.15


@pytest.mark.parametrize("name", ["endometrial", "iris", "pima", "wdbc", "wells"])
def test_against_nuts(reference, name):
    expected, table = (
        json.loads((reference / f"nuts/{name}.json").read_text()),
        pl.read_csv(reference / f"nuts/{name}.csv"),
    )
    model = Model(lb.Normal(2.5)).fit(table, "y")
    proba = model.predict_proba(table[:600])
    assert_allclose(
        proba if name == "iris" else proba[:, 1], expected["probability"], atol=0.03 if name == "iris" else 0.025
    )
    if "mean" in expected:
        assert_close_to(model, expected)


def on_grid(log_density, *axes):
    """The first parameter's marginal, and the log of the integral."""
    logs = log_density(*np.meshgrid(*axes, indexing="ij", sparse=True))
    mass, x = np.exp(logs - logs.max()).reshape(len(axes[0]), -1).sum(axis=1), axes[0]
    mass /= mass.sum()
    low, high = np.interp([0.025, 0.975], np.cumsum(mass) - mass / 2, x)
    marginal = {"mean": mass @ x, "sd": np.sqrt(mass @ x**2 - (mass @ x) ** 2), "q025": low, "q975": high}
    return {key: [value] for key, value in marginal.items()}, logsumexp(logs) + sum(np.log(a[1] - a[0]) for a in axes)


def log_prior(slope):
    return -(slope**2) / 12.5 - np.log(2.5 * np.sqrt(2 * np.pi))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [0.5, 50])
def test_against_quadrature(seed, size):
    random = np.random.default_rng(seed)
    X = random.normal(size=(20, 2))
    y = random.random(20) < expit(size * X[:, 0])

    def log_density(a, b, c):
        return (
            log_prior(a)
            + log_prior(b)
            + sum(log_expit((2 * t - 1) * (a * u + b * v + c)) for (u, v), t in zip(X, y, strict=True))
        )

    expected, log_evidence = on_grid(log_density, np.linspace(-4, 14, 150), *[np.linspace(-9, 9, 60)] * 2)
    model = Model(lb.Normal(2.5)).fit(X, y)
    assert_close_to(model, expected, slice(1))
    assert model.log_evidence_ == pytest.approx(log_evidence, abs=0.1)


def test_softmax_evidence_against_quadrature():
    counts, basis = np.array([2, 5, 9]), np.linalg.svd(np.eye(3) - 1 / 3)[0][:, :2]

    def log_density(a, b):
        return log_softmax(a[..., None] * basis[:, 0] + b[..., None] * basis[:, 1], axis=-1) @ counts

    model = Model().fit(np.zeros((16, 1)), np.repeat([0, 1, 2], counts))
    assert model.log_evidence_ == pytest.approx(on_grid(log_density, *[np.linspace(-8, 8, 200)] * 2)[1], abs=0.05)


def test_probabilities_with_more_columns_than_rows():
    """Orthogonal rows and no intercept leave each score its own one-dimensional posterior."""
    model = Model(lb.Normal(2.5), fit_intercept=False).fit(6 * np.eye(12, 20), np.arange(12) % 2)
    scores = np.linspace(-90, 90, 4001)
    mass = np.exp(log_prior(scores / 6)) * expit(scores)
    assert_allclose(model.predict_proba(6 * np.eye(12, 20)).max(axis=1), mass @ expit(scores) / mass.sum(), atol=0.015)


def test_a_level_seen_eight_times_among_many_rows():
    random = np.random.default_rng(0)
    X = np.column_stack([np.arange(300_000) < 8, random.normal(size=(300_000, 2))])
    y = (random.random(300_000) < expit(X[:, 1])) | (X[:, 0] > 0)
    model = Model(lb.Normal(2.5)).fit(X, y)
    others = X[:8, 1:] @ model.coef_[0, 1:] + model.intercept_  # known to 0.01, so as good as exact
    expected, _ = on_grid(
        lambda a: log_prior(a) + log_expit(a[:, None] + others).sum(axis=1), np.linspace(-3, 16, 2000)
    )
    assert_close_to(model, expected, slice(1))
    assert "on 8 rows" in model.summary().facts["Method"]
    assert model.coef_sd_[0, 0] == pytest.approx(model.posterior_.sd[0])
    assert "Laplace, which is enough" in Model().fit(X[:, 1:], y).summary().facts["Method"]


@pytest.mark.parametrize(("rows", "repeats"), [(30, 120), (200, 200), (5000, 120)])
def test_intervals_cover_slopes_drawn_from_the_prior(rows, repeats):
    covered = []
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        X, slopes = random.normal(size=(rows, 8)), random.normal(0, 0.5, 8)
        lower, upper = Model(lb.Normal(0.5)).fit(X, random.random(rows) < expit(X @ slopes)).coef_interval()
        covered.append((lower < slopes) & (slopes < upper))
    assert 0.93 <= np.mean(covered) <= 0.97
