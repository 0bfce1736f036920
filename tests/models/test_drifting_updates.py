"""Updates stay right when the fit moves far from where the earlier rows were summarised."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss

import linbayes as lb

Linear, Logistic, Poisson = lb.BayesianLinearRegression, lb.BayesianLogisticRegression, lb.BayesianPoissonRegression
pytestmark = pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")


def rows(kind, classes=2):
    random = np.random.default_rng(0)
    if kind == "sparse":
        X = sparse.random_array((5000, 400), density=0.03, rng=random, data_sampler=lambda size: np.ones(size)).tocsr()
    else:
        X = getattr(random, kind)(size=(5000, 5))
    logits = X @ random.normal(size=(X.shape[1], classes))
    return X, (logits - logits.mean(axis=0) + random.gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("batches", [0, 25])
@pytest.mark.parametrize(("kind", "classes"), [("normal", 2), ("lognormal", 2), ("normal", 4), ("sparse", 2)])
def test_rows_sorted_by_class(kind, classes, batches):
    X, y = rows(kind, classes)
    order = np.argsort(y[:1000], kind="stable")
    model, whole = Logistic(), Logistic().fit(X[:1000], y[:1000])
    for at in np.array_split(order, batches or np.cumsum(np.bincount(y[:1000]))[:-1]):
        model.partial_fit(X[at], y[at], classes=range(classes))
    assert model.score(X[1000:], y[1000:]) > whole.score(X[1000:], y[1000:]) - 0.03
    ours, single = (log_loss(y[1000:], each.predict_proba(X[1000:])) for each in (model, whole))
    assert ours < (1.25 if kind == "sparse" else 1.12) * single  # so few rows a column are summarised less well
    if kind == "normal":
        assert abs((model.intercept_ - whole.intercept_) / whole.intercept_sd_).max() < 1.5
        assert_allclose(model.coef_sd_, whole.coef_sd_, rtol=0.25)


def test_a_saved_fit_of_nearly_one_class(tmp_path):
    X, y = rows("normal")
    first, rest = np.split(np.argsort(y[:1000], kind="stable"), [(y[:1000] == 0).sum() + 3])
    Logistic().fit(X[first], y[first]).save(tmp_path / "m.lbm")
    model, whole = lb.load(tmp_path / "m.lbm").partial_fit(X[rest], y[rest]), Logistic().fit(X[:1000], y[:1000])
    assert abs((model.coef_ - whole.coef_) / whole.coef_sd_).max() < 1.5


@pytest.mark.parametrize("at", [5, 500, 990])
def test_one_count_of_a_million(at):
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 2))
    y = random.poisson(np.exp(0.5 + 0.3 * X[:, 0]))
    y[at] = 1e6
    model = Poisson()
    for first in range(0, 1000, 100):
        model.partial_fit(X[first : first + 100], y[first : first + 100])
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.1)
    assert_allclose(model.coef_, Poisson().fit(X, y).coef_, atol=0.15)


def test_counts_in_rising_order():
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 3))
    exposure = random.uniform(0.5, 2, 900)
    y = random.poisson(exposure * np.exp(X @ [0.4, -0.2, 0]))
    model, whole = Poisson(), Poisson().fit(X, y, offset=np.log(exposure))
    for at in np.split(np.argsort(y), 15):
        model.partial_fit(X[at], y[at], offset=np.log(exposure[at]))
    assert abs((model.coef_ - whole.coef_) / whole.coef_sd_).max() < 1
    assert model.predict(X, offset=np.log(exposure)).sum() == pytest.approx(y.sum(), rel=0.05)


@pytest.mark.parametrize("is_expected", [True, False])
def test_one_row_far_from_the_others(is_expected):
    X, y = rows("normal")
    X, y = X[:1000], y[:1000]
    X[500] *= 30
    y[500] = y[500] if is_expected else 1 - y[500]
    model, whole = Logistic(), Logistic().fit(X, y)
    for first in range(0, 1000, 50):
        model.partial_fit(X[first : first + 50], y[first : first + 50])
    assert abs(model.predict_proba(X) - whole.predict_proba(X)).mean() < (0.005 if is_expected else 0.05)


@pytest.mark.parametrize("model", [Linear, Logistic, Poisson])
def test_a_flat_prior_waits_for_more_rows(model):
    X, y = rows("normal")
    frame, y = pd.DataFrame(X[:300, :2]).add_prefix("x"), y[:300]
    options = {"classes": [0, 1]} if model is Logistic else {}
    stream = model(None).partial_fit(frame[:1], y[:1], **options)
    with pytest.raises(lb.IdentifiabilityError):
        stream.predict(frame)
    for first, last in (1, 2), (2, 30), (30, 300):
        stream.partial_fit(frame[first:last], y[first:last])
    family = {Linear: sm.families.Gaussian, Logistic: sm.families.Binomial, Poisson: sm.families.Poisson}[model]
    peer = sm.GLM(y, sm.add_constant(frame), family()).fit()
    assert abs((stream.coef_.ravel() - peer.params[1:]) / peer.bse[1:]).max() < (1e-8 if model is Linear else 0.5)
