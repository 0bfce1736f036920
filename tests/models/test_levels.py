"""Levels are differences from a reference, or else the effects of a group."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import linbayes as lb

Linear, Logistic = lb.BayesianLinearRegression, lb.BayesianLogisticRegression
pytestmark = pytest.mark.filterwarnings("ignore")


def table(rows=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=rows), "g": random.choice(list("abc"), rows)})
    frame["h"] = random.choice(["no", "yes"], rows)
    return frame.assign(y=frame.x + (frame.g == "b") - 2 * (frame.h == "yes") + random.normal(size=rows))


def schools(count=40, size=15, seed=0):
    """x is idle, but goes with the schools' effects. z is the same throughout a school."""
    random = np.random.default_rng(seed)
    school = np.repeat(np.arange(count), size)
    effect, z = random.normal(size=(2, count))[:, school]
    frame = pd.DataFrame({"x": effect + random.normal(size=len(school)), "z": z, "school": [f"s{s}" for s in school]})
    return frame.assign(y=effect + z + random.normal(size=len(school)))


@pytest.mark.parametrize("prior", ["auto", "weak", "evidence", "ard", lb.Normal(5), None], ids=str)
@pytest.mark.parametrize("intercept", [True, False])
def test_levels_are_as_in_r(prior, intercept):
    peer = smf.ols("y ~ x + g + h" + " - 1" * (not intercept), table()).fit()
    model = Linear(prior, fit_intercept=intercept).fit(table(), "y")
    names = [name.replace("[T.", "=").replace("[", "=").rstrip("]") for name in peer.params.index]
    assert sorted(model.coef_names_) == sorted(set(names) - {"Intercept"})
    assert model.references_ == {"h": "h=no"} | ({"g": "g=a"} if intercept else {})
    order = [names.index(name) for name in model.coef_names_]
    assert abs((model.coef_ - peer.params.iloc[order]) / peer.bse.iloc[order]).max() < 0.3
    assert_allclose(model.coef_sd_, peer.bse.iloc[order], rtol=0.03)
    assert model.intercept_ == pytest.approx(peer.params.get("Intercept", 0), abs=0.03)


@pytest.mark.parametrize("spelling", [{0: "no", 1: "yes"}, {0: False, 1: True}])
def test_a_flag_has_one_odds_ratio_however_it_is_written(spelling, reference):
    births = pd.read_csv(reference / "tables/birthwt.csv")
    counts = pd.crosstab(births.smoke, births.low).to_numpy()
    summary = Logistic().fit(births[["smoke"]].map(spelling.get), births.low).summary().to_frame()
    assert summary["odds ratio"][0] == pytest.approx(
        counts[0, 0] * counts[1, 1] / counts[0, 1] / counts[1, 0], rel=0.03
    )


def test_predictions_do_not_depend_on_the_reference():
    frame = table(40)
    turned = frame.assign(g=pd.Categorical(frame.g, list("cba"), ordered=True))
    first, second = Linear().fit(frame, "y"), Linear().fit(turned, "y")
    assert second.references_["g"] == "g=c"
    assert_allclose(first.predict_interval(frame), second.predict_interval(frame), atol=1e-8)


@pytest.mark.parametrize(
    "prior",
    [
        lb.Normal([1, 0.1, 0.2, 0.3], [0, 1, -1, 2]),
        lb.Normal({"x": 1, "g=b": 0.1, "g": 0.2, "h": 0.3}, {"g=b": 1, "g=c": -1, "h=yes": 2}),
    ],
)
def test_a_named_prior_is_that_of_the_reported_difference(prior):
    model = Linear(prior, noise_sd=1e6).fit(table(), "y")
    assert_allclose(model.coef_, [0, 1, -1, 2], atol=1e-6)
    assert_allclose(model.coef_sd_, [1, 0.1, 0.2, 0.3], rtol=1e-6)


def test_a_whole_category_has_no_mean():
    with pytest.raises(lb.InputError, match=r"category 'g' a mean.*'g=b'"):
        Linear(lb.Normal(1, {"g": 1})).fit(table(), "y")


@pytest.mark.parametrize("count", [40, 400])
def test_a_group_matches_a_mixed_model_with_the_means(count):
    frame = schools(count, 6)
    frame["mean_x"] = frame.groupby("school").x.transform("mean")  # which must not be mistaken for a second one
    frame["y"] += np.random.default_rng(1).normal(size=count).repeat(6)
    peer = smf.mixedlm("y ~ x + z + mean_x", frame, groups="school").fit()
    model = Linear().fit(frame[["x", "z", "mean_x", "school", "y"]], "y")
    assert model.groups_ == ["school"]
    assert len(model.coef_) == 3 + count
    ours = np.array([[model.intercept_, *model.coef_[:3]], [model.intercept_sd_, *model.coef_sd_[:3]]])
    assert abs((ours[0] - peer.fe_params) / peer.bse_fe).max() < 0.1
    assert_allclose(ours[1], peer.bse_fe, rtol=0.06)


@pytest.mark.parametrize("model", [Linear, Logistic])
def test_a_group_biases_no_other_slope(model):
    scores = []
    for seed in range(40):
        frame = schools(seed=seed)
        is_over = np.random.default_rng(seed).random(len(frame)) < expit(frame.y)
        fitted = model().fit(frame.drop(columns="y"), frame.y if model is Linear else is_over)
        scores.append(fitted.coef_.ravel()[0] / fitted.coef_sd_.ravel()[0])
    assert abs(np.mean(scores)) < 0.4
    assert np.mean(np.abs(scores) < 1.96) >= 0.88


def test_listed_levels_add_up_and_a_new_one_predicts_as_the_population(tmp_path):
    frame = schools(200, 10)
    Linear().fit(frame, "y").save(tmp_path / "m.lbm")
    model = lb.load(tmp_path / "m.lbm")
    design = np.column_stack([frame[["x", "z"]], pd.get_dummies(frame.school)])
    assert_allclose(model.predict(frame), design @ model.coef_ + model.intercept_, atol=1e-9)
    new = schools(1000, 2, seed=1).assign(school="new")
    assert_allclose(model.predict(new), smf.ols("y ~ x + z", frame).fit().predict(new), atol=0.03)
    lower, upper = model.predict_interval(new)
    assert 0.93 < np.mean((lower < new.y) & (new.y < upper)) < 0.985


@pytest.mark.parametrize("count", [30, 300])
def test_a_category_that_grows_becomes_the_same_group(count):
    frame = schools(count, 8)
    whole, model = Linear().fit(frame, "y"), Linear()
    for first, last in (0, 40), (40, 100), (100, None):
        model.partial_fit(frame[first:last], "y")
    assert model.coef_names_ == whole.coef_names_
    assert_allclose(model.coef_interval(), whole.coef_interval(), atol=1e-5)


def test_a_classifier_s_group_survives_a_stream():
    random = np.random.default_rng(0)
    frame = schools(60, 50).assign(x=random.normal(size=3000))
    frame["y"] = frame.y + 2 * frame.x > 0
    whole, model = Logistic().fit(frame, "y"), Logistic()
    for first in range(0, 3000, 300):
        model.partial_fit(frame[first : first + 300], "y")
    assert_allclose(model.coef_sd_[0, :2], whole.coef_sd_[0, :2], rtol=0.1)


@pytest.mark.parametrize("rows", [7500, 9000])
def test_levels_of_little_effect_cost_nothing(rows):
    random = np.random.default_rng(0)
    code = random.integers(400, size=30_000)
    frame = pd.DataFrame({"x": random.normal(size=30_000), "zip": [f"z{each}" for each in code]})
    y = frame.x + random.normal(0, 0.05, 400)[code] + random.normal(size=30_000)
    with_it, without = (Linear().fit(X[:rows], y[:rows]).score(X[rows:], y[rows:]) for X in (frame, frame[["x"]]))
    assert with_it > without - 0.0005


def test_a_summary_of_thousands_of_levels_is_short():
    frame = schools(2000, 3)[["school", "x", "z", "y"]]
    summary = Logistic().fit(frame.drop(columns="y"), frame.y > 0).summary()
    lines = str(summary).splitlines()
    assert len(lines) < 25
    assert [line.split()[0] for line in lines[-10:-7]] == ["x", "z", "intercept"]
    assert summary.to_frame()["odds ratio"].is_nan().sum() == 2001
