import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

import linbayes as lb


def test_the_difference_and_its_error_are_those_of_a_paired_t_test(loans):
    train, test = loans[:200], loans[200:]
    models = {
        "without a": lb.BayesianLogisticRegression().fit(train.drop("a"), "status"),
        "all": lb.BayesianLogisticRegression().fit(train, "status"),
    }
    best, other = lb.compare(models, test, folds=None).to_frame().to_dicts()
    truth = (test["status"] == "good").to_numpy().astype(int)
    densities = [model.predict_log_proba(test)[np.arange(200), truth] for model in models.values()]
    assert (best["model"], best["difference"], best["difference_se"]) == ("all", 0, 0)
    assert other["difference"] / other["difference_se"] == pytest.approx(stats.ttest_rel(*densities).statistic)


def test_leaving_one_out_has_a_closed_form():
    y = np.array([0] * 6 + [1] * 4)
    [row] = lb.compare([DummyClassifier()], np.zeros((10, 1)), y, folds=10).to_frame().to_dicts()
    assert row["log_density"] == pytest.approx(0.6 * np.log(5 / 9) + 0.4 * np.log(3 / 9))


@pytest.mark.parametrize("container", [np.asarray, sparse.coo_array, pl.DataFrame, np.ndarray.tolist])
def test_memorising_the_rows_earns_nothing(container):
    rng = np.random.default_rng(0)
    models = {"memory": KNeighborsClassifier(1), "shares": DummyClassifier()}
    found = lb.compare(models, container(rng.normal(size=(200, 3))), rng.integers(2, size=200)).to_frame()
    assert found["model"].to_list() == ["shares", "memory"]
    assert found["accuracy"].max() < 0.62


def test_a_class_of_one_row_is_never_held_out():
    y = ["a"] * 10 + ["b"] * 2 + ["c"]
    assert "12, in 5 folds" in lb.compare([DummyClassifier()], np.zeros((13, 1)), y)


def test_regressions_compare_and_stay_unfitted(sales):
    models = [lb.BayesianLinearRegression(prior=lb.Normal(0.001)), lb.BayesianLinearRegression()]
    best, other = lb.compare(models, sales.to_pandas(), "amount").to_frame().to_dicts()
    assert best["log_density"] == pytest.approx(-stats.norm.entropy(), abs=0.1)
    assert other["difference"] < -5 * other["difference_se"]
    assert not hasattr(models[0], "schema_")


def test_unlike_models_are_refused(classifier, regression, table):
    with pytest.raises(lb.InputError, match="all classifiers or all regressions"):
        lb.compare([classifier, regression], table)
