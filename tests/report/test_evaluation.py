import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import linbayes as lb


def test_two_classes_equal_scikit_learn(classifier, loans):
    result, p, y = lb.evaluate(classifier, loans), classifier.predict_proba(loans), loans["status"].to_numpy()
    assert result["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    assert result["brier"] == pytest.approx(np.mean((p[:, 1] - (y == "good")) ** 2))
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(y, p[:, 1]))
    assert result["confusion"] == metrics.confusion_matrix(y, classifier.predict(loans)).tolist()
    observed, predicted = calibration_curve(y == "good", p[:, 1], n_bins=10)
    assert result["calibration"]["observed"] == pytest.approx(observed)
    assert result["calibration"]["predicted"] == pytest.approx(predicted)
    assert result["baseline"]["accuracy"] == max(np.mean(y == "good"), np.mean(y == "bad"))
    assert json.loads(json.dumps(result)) == result
    assert "Brier score" in repr(result)


def test_any_classifier_with_several_classes():
    X, y = load_iris(return_X_y=True)
    model = LogisticRegression().fit(X[:, :2], y)
    result, p = lb.evaluate(model, X[:, :2], y), model.predict_proba(X[:, :2])
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    assert result["baseline"]["log_loss"] == pytest.approx(np.log(3))
    assert lb.evaluate(model, X[:5, :2], y[:5])["auc"] is None


def test_realised_loss_is_that_of_the_decisions(classifier, loans, loss):
    decided = classifier.decide(loans, loss, {"refer": 0.1})
    costs = [0.35 if a == "refer" else loss[a][y] for a, y in zip(decided, loans["status"], strict=True)]
    result = lb.evaluate(classifier, loans, loss=loss, capacity={"refer": 0.1})
    assert result["realised_loss"] == pytest.approx(np.mean(costs))
    assert sum(result["decisions"]["refer"]) == 40
    assert result["baseline"]["realised_loss"] == pytest.approx((loans["status"] == "good").mean())


def test_a_regression_equals_least_squares(sales):
    X, y = sales["a", "b"].to_numpy(), sales["amount"].to_numpy()
    peer = sm.OLS(y, sm.add_constant(X)).fit()
    lower, upper = peer.get_prediction().conf_int(obs=True, alpha=0.2).T
    model = lb.BayesianLinearRegression(prior=None).fit(X, y)
    result = lb.evaluate(model, X, y, level=0.8, loss={"under": 9, "over": 1})
    assert result["r2"] == pytest.approx(peer.rsquared)
    assert result["rmse"] == pytest.approx(np.sqrt(peer.ssr / len(y)))
    assert result["coverage"] == np.mean((lower <= y) & (y <= upper))
    assert result["realised_loss"] == pytest.approx(10 * metrics.mean_pinball_loss(y, upper, alpha=0.9))


def test_counts_are_scored_as_new_counts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 2))
    y = rng.poisson(np.exp(1.5 + X @ [0.5, -0.2]))
    peer = stats.poisson(sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit().mu)
    lower, upper = peer.interval(0.8)
    result = lb.evaluate(lb.BayesianPoissonRegression().fit(X, y), X, y, level=0.8)
    assert result["log_density"] == pytest.approx(peer.logpmf(y).mean(), abs=1e-3)
    assert result["coverage"] == pytest.approx(np.mean((lower <= y) & (y <= upper)), abs=0.005)
    with pytest.raises(lb.InputError, match="fitted with an offset"):
        lb.evaluate(lb.BayesianPoissonRegression().fit(X, y, offset=X[:, 0]), X, y)


def test_files_frames_and_arrow_agree(classifier, loans, loss, in_files):
    expected = lb.evaluate(classifier, loans, loss=loss, capacity={"refer": 0.1})
    for X in (in_files(loans), loans.lazy(), loans.to_pandas(), loans.to_arrow()):
        result = lb.evaluate(classifier, X, loss=loss, capacity={"refer": 0.1})
        assert (result["log_loss"], result["decisions"]) == (pytest.approx(expected["log_loss"]), expected["decisions"])


def test_rows_without_a_target_are_counted_aloud(regression, sales):
    gaps = sales.with_columns(sales["amount"].clone().scatter([0, 1], None))
    with pytest.warns(lb.LinbayesWarning, match="2 of 400"):
        assert lb.evaluate(regression, gaps)["mae"] == pytest.approx(lb.evaluate(regression, sales[2:])["mae"])


def test_bad_input_is_named(classifier, regression, table):
    with pytest.raises(lb.InputError, match="'ugly'"):
        lb.evaluate(classifier, table.with_columns(status=pl.lit("ugly")))
    with pytest.raises(lb.InputError, match="400 rows and y has 1"):
        lb.evaluate(classifier, table, ["good"])
    with pytest.raises(lb.InputError, match="needs a loss table"):
        lb.evaluate(classifier, table, capacity={"refer": 0.1})
    with pytest.raises(lb.InputError, match="applies to classes"):
        lb.evaluate(regression, table, capacity={"refer": 0.1})
