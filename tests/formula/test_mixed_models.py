"""Groups and smooths against long runs of NUTS, lme4 and mgcv."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import linbayes as lb

Linear, Logistic, Poisson = lb.BayesianLinearRegression, lb.BayesianLogisticRegression, lb.BayesianPoissonRegression
pytestmark = pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")


def learned(model):
    return {row["name"]: row for row in model.hyperparameters_.iter_rows(named=True)}


def sd_name(key):
    group, _, slope = key.partition(":")
    return f"sd({slope} | {group})" if slope else f"sd({group})"


@pytest.mark.parametrize("case", ["sleepstudy", "dyestuff2", "penicillin", "toenail", "epil"])
def test_against_nuts(case, reference):
    nuts = json.loads((reference / f"mixed/{case}/reference.json").read_text())
    kind = {"gaussian": Linear, "bernoulli": Logistic, "poisson": Poisson}[nuts["family"]]
    model = kind(lb.Normal(nuts["prior_sd"] or 1), formula=nuts["formula"].split("~")[1])
    model.fit(pd.read_csv(reference / f"mixed/{case}/data.csv"), nuts["target"])
    table = {row["term"]: row for row in model.summary().to_frame().iter_rows(named=True)}
    errors = {}
    for name, truth in nuts["coef"].items():
        row = table[name]
        errors[name] = (
            np.array(
                [
                    row["mean"] - truth["mean"],
                    row["sd"] - truth["sd"],
                    row["2.5%"] - truth["q025"],
                    row["97.5%"] - truth["q975"],
                ]
            )
            / truth["sd"]
        )
    truths = {sd_name(key): truth for key, truth in nuts["spread"].items()}
    truths |= {f"cor({key})": truth for key, truth in nuts.get("correlation", {}).items()}
    truths |= {"noise_sd": nuts["noise_sd"]} if kind is Linear else {}
    found = learned(model)
    gaps = {
        name: np.array([found[name]["median"] - truth["q50"], found[name]["sd"] - truth["sd"]]) / truth["sd"]
        for name, truth in truths.items()
    }
    assert (abs(np.array(list(errors.values()))) < [0.1, 0.1, 0.25, 0.25]).all(), errors
    assert abs(np.array(list(gaps.values()))).max() < 0.2, gaps


@pytest.mark.parametrize("case", ["sleepstudy", "dyestuff2", "penicillin"])
def test_a_flat_prior_is_reml(case, reference):
    lmer = json.loads((reference / "mixed/classical.json").read_text())[case]["lmer_reml"]
    target, formula = lmer["formula"].split("~")
    model = Linear(None, formula=formula).fit(pd.read_csv(reference / f"mixed/{case}/data.csv"), target.strip())
    for row in model.summary().to_frame().iter_rows(named=True):
        assert_allclose(
            [row["mean"], row["sd"]], [lmer["coef"][row["term"]][key] for key in ("estimate", "se")], rtol=1e-3
        )
    found = {name: row["median"] for name, row in learned(model).items()}
    expected = {sd_name(key): sd for key, sd in lmer["spread"].items()} | {"noise_sd": lmer["noise_sd"]}
    expected |= {f"cor({key})": value for key, value in lmer.get("correlation", {}).items()}
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_a_smooth_against_mgcv(reference):
    gam = json.loads((reference / "mixed/classical.json").read_text())["mcycle"]["gam_reml"]
    rows = pd.read_csv(reference / "mixed/mcycle/data.csv")
    model = Linear(formula="s(times, k = 20)").fit(rows, "accel")
    assert abs((model.predict(rows) - gam["fitted"]) / gam["se"]).max() < 0.5


@pytest.mark.parametrize("kind", [Linear, Logistic])
@pytest.mark.parametrize("curve", [lambda x: np.sin(6 * x), lambda x: 2 * np.exp(-60 * (x - 0.4) ** 2), lambda x: x])
def test_bands_cover_the_curve(kind, curve):
    random = np.random.default_rng(0)
    covered = []
    for _ in range(25):
        x = random.random((400, 1))
        eta = curve(x[:, 0])
        y = eta + random.normal(0, 0.5, 400) if kind is Linear else random.random(400) < expit(eta)
        draws = kind(formula="s(x0)").fit(x, y).sample_scores(x[:60], 400, 0)
        covered.append(np.mean(abs(draws.mean(axis=0) - eta[:60]) < 1.96 * draws.std(axis=0)))
    assert 0.92 < np.mean(covered) < 0.99


def test_moving_a_slope_s_origin_changes_no_prediction(reference):
    rows = pd.read_csv(reference / "mixed/sleepstudy/data.csv")
    moved = rows.assign(Days=rows.Days + 2015)
    first, second = (Linear(formula="Days + (Days | Subject)").fit(each, "Reaction") for each in (rows, moved))
    assert_allclose(first.predict_interval(rows), second.predict_interval(moved), rtol=1e-6)
    assert learned(first)["sd(Days | Subject)"] == pytest.approx(learned(second)["sd(Days | Subject)"])


@pytest.mark.parametrize("prior", [None, "auto"])
def test_growth_curves_whose_effects_are_nearly_collinear(prior):
    random = np.random.default_rng(0)
    time = np.tile(np.arange(0.0, 24, 2), 50)
    chick = np.arange(50).repeat(12)
    own = random.normal(size=(50, 2)) @ [[5, -3.4, 0.15], [0, 1, -0.17]]
    weight = (np.vander(time, 3, increasing=True) * ([38, 5.6, 0.15] + own[chick])).sum(axis=1)
    rows = pd.DataFrame({"t": time, "chick": chick, "y": weight + random.normal(0, 6.6, 600)})
    found = learned(Linear(prior, formula="t + I(t^2) + (t + I(t^2) | chick)").fit(rows, "y"))
    assert found["noise_sd"]["median"] == pytest.approx(6.6, rel=0.07)
    assert found["sd(t | chick)"]["median"] == pytest.approx(own[:, 1].std(), rel=0.15)


def test_a_flat_prior_integrates_a_classifier_s_groups(reference):
    case = json.loads((reference / "mixed/classical.json").read_text())["toenail"]["glmer_agq25"]
    model = Logistic(None, formula=case["formula"].split("~")[1]).fit(
        pd.read_csv(reference / "mixed/toenail/data.csv"), "severe"
    )
    for row in model.summary().to_frame().iter_rows(named=True):
        truth = case["coef"][row["term"]]
        assert abs(row["mean"] - truth["estimate"]) < 0.35 * truth["se"]
