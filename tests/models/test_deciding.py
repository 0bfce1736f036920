import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.model_selection import StratifiedKFold

import linbayes as lb

COSTS = {"approve": {"bad": 5, "good": 0}, "decline": {"bad": 0, "good": 1}}


def test_german_credit_under_its_published_costs(reference):
    table, costs = lb.read_table(reference / "tables" / "german_credit.csv"), []
    for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(table, table["credit_risk"]):
        decided = lb.BayesianLogisticRegression().fit(table[train], "credit_risk").decide(table[test], COSTS)
        costs += [COSTS[action][truth] for action, truth in zip(decided, table[test]["credit_risk"], strict=True)]
    assert np.mean(costs) <= 0.56


@pytest.mark.parametrize("estimator", ["BayesianLogisticRegression", "NaiveBayes", "DiscriminantAnalysis"])
def test_a_class_prior_corrects_a_balanced_sample(estimator):
    rng = np.random.default_rng(0)
    good = np.arange(20_000) % 2 == 0
    model = getattr(lb, estimator)().fit(rng.normal(good * 1.0)[:, None], np.where(good, "good", "bad"))
    x, prior = np.linspace(-2, 2, 9), {"bad": 0.05, "good": 0.95}
    bad = 1 / (1 + 19 * np.exp(x - 0.5))
    found = model.expected_loss(x[:, None], COSTS, class_prior=prior)
    np.testing.assert_allclose(found, np.column_stack([5 * bad, 1 - bad]), rtol=0.1)
    assert model.decide([[-1.5], [0]], COSTS, class_prior=prior).tolist() == ["decline", "approve"]


@pytest.mark.parametrize(
    ("loss", "cost"),
    [
        ("squared", np.square),
        ("absolute", abs),
        ({"under": 4, "over": 1}, lambda short: np.where(short > 0, 4 * short, -short)),
    ],
)
def test_a_quantity_equals_a_search_over_actions(loss, cost):
    x = np.arange(9.0)
    y = 2 * x + np.random.default_rng(0).normal(size=9)
    peer = sm.OLS(y, sm.add_constant(x)).fit().get_prediction([1, 12]).summary_frame()
    sd = (peer["obs_ci_upper"] - peer["mean"])[0] / stats.t.ppf(0.975, 7)
    outcomes = stats.t.ppf((np.arange(2000) + 0.5) / 2000, 7, peer["mean"][0], sd)
    actions = peer["mean"][0] + np.linspace(-2, 2, 801)
    best = actions[cost(outcomes - actions[:, None]).mean(axis=1).argmin()]
    decided = lb.BayesianLinearRegression(prior=None).fit(x[:, None], y).decide([[12]], loss)
    assert decided == pytest.approx([best], abs=0.01)


@pytest.mark.parametrize("loss", ["cubic", {"under": 1}, {"under": 0, "over": 1}, COSTS])
def test_a_bad_loss_for_a_quantity_is_refused(loss):
    with pytest.raises(lb.InputError, match="under"):
        lb.BayesianLinearRegression().fit([[0], [1], [2]], [0, 1, 3]).decide([[1]], loss)
