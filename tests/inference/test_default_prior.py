"""Under the default prior, one coefficient's interval can be trusted, and few rows of many columns still predict."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegressionCV, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import linbayes as lb

Linear, Logistic = lb.BayesianLinearRegression, lb.BayesianLogisticRegression
pytestmark = pytest.mark.filterwarnings("ignore")


def holds(model, truth, at=0):
    lower, upper = (end.ravel()[at] for end in model.coef_interval())
    return lower < truth < upper


@pytest.mark.parametrize("idle", [3, 12, 30])
@pytest.mark.parametrize("exposure", ["arm", "dose"])
def test_a_trial_among_idle_columns(exposure, idle):
    random = np.random.default_rng(idle)
    held = []
    for _ in range(100):
        X = random.normal(size=(200, 1 + idle))
        if exposure == "arm":
            X[:, 0] = np.arange(200) % 2
        held.append(holds(Logistic().fit(X, random.random(200) < expit(np.log(3) * X[:, 0] - 0.8)), np.log(3)))
    assert np.mean(held) >= 0.88


def test_a_column_beside_its_square():
    random = np.random.default_rng(0)
    held = []
    for _ in range(100):
        age = random.uniform(18, 65, 100)
        X = np.column_stack([age**2, age, random.normal(size=(100, 10))])
        held.append(holds(Linear().fit(X, 0.2 * age - 0.0022 * age**2 + random.normal(0, 0.5, 100)), -0.0022))
    assert np.mean(held) >= 0.88


@pytest.mark.parametrize("model", [Linear, Logistic])
def test_the_prior_changes_smoothly_with_the_rows(model):
    """The same rows, counted for a little more each time, from two a coefficient to two hundred."""
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 10))
    y = X[:, 0] + 2 * random.normal(size=400) > 0
    scales = [model().fit(X, y, weight).state_.prior.scale for weight in np.geomspace(0.06, 5, 48)]
    assert abs(np.diff(np.log(scales))).max() < 0.2
    assert scales[-1] == pytest.approx(2.5)


@pytest.mark.parametrize("values", ["uniform", "lognormal"])
def test_a_sparse_matrix_shares_a_unit(values):
    random = np.random.default_rng(1)
    draw = getattr(random, values)
    X = sparse.random_array((3300, 500), density=0.005, rng=random, data_sampler=lambda size: draw(0, 2, size)).tocsr()
    y = X @ random.normal(size=500) + random.normal(0, 0.3, 3300)
    ours, ridge = (
        root_mean_squared_error(y[300:], m.fit(X[:300], y[:300]).predict(X[300:])) for m in (Linear(), Ridge())
    )
    assert ours < min(1.1 * ridge, y[300:].std())


@pytest.mark.parametrize("columns", [300, 1000])
def test_noise_is_not_small_for_want_of_rows(columns):
    random = np.random.default_rng(0)
    covered, noises, slopes = [], [], []
    for _ in range(6):
        X = random.normal(size=(100, columns))
        model = Linear().fit(X, X[:, 0] + random.normal(size=100))
        lower, upper = model.predict_interval(X)
        again = X[:, 0] + random.normal(size=100)
        covered.append(np.mean((lower < again) & (again < upper)))
        noises.append(model.noise_sd_)
        slopes.append(model.coef_[0])
    assert np.mean(covered) > 0.9
    assert np.mean(noises) == pytest.approx(1, abs=0.15)
    assert np.median(slopes) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("value", [0, 1])
def test_a_target_that_has_not_varied_may_yet(value):
    """After ten equal rewards of 0 or 1, the rule of succession gives the other a chance of 1 in 12."""
    model = Linear().fit(np.arange(10.0)[:, None], np.full(10, value))
    assert model.predict([[3]]) == pytest.approx(value)
    assert model.noise_sd_ == pytest.approx((1 / 12 * 11 / 12) ** 0.5, rel=0.3)


@pytest.mark.parametrize(("classes", "rows"), [([3, 8], 8), ([4, 9], 20), (range(5), 8), (range(5), 20)])
def test_few_rows_of_many_columns_are_not_timid(classes, rows):
    pixels, y = load_digits(return_X_y=True)
    random = np.random.default_rng(0)
    X = np.tanh((pixels - pixels.mean(axis=0)) @ random.normal(size=(64, 384)) / 32)
    train = np.concatenate([random.permutation(np.flatnonzero(y == each))[:rows] for each in classes])
    test = np.setdiff1d(np.flatnonzero(np.isin(y, classes)), train)
    peer = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=500))
    ours, theirs = (log_loss(y[test], m.fit(X[train], y[train]).predict_proba(X[test])) for m in (Logistic(), peer))
    assert ours < 1.25 * theirs


@pytest.mark.parametrize("copies", [1, 3])
def test_nor_rash_on_noise_even_if_its_rows_are_repeated(copies):
    random = np.random.default_rng(0)
    X = random.normal(size=(1060, 300))
    y = random.random(1060) < 0.5
    model = Logistic().fit(np.tile(X[:60], (copies, 1)), np.tile(y[:60], copies))
    assert model.diagnostics_.stretch < 1.3
    assert log_loss(y[60:], model.predict_proba(X[60:])) < 1.1 * np.log(2)
