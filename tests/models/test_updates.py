"""Updates from several threads all count, and only models of one target merge."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linbayes as lb

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1010, 2))
Y = (X[:, 0] + RANDOM.logistic(size=1010) > 0).astype(int)
MERGING = [lb.BayesianLinearRegression(prior=None), lb.NaiveBayes(), lb.DiscriminantAnalysis()]
OTHERS = [lb.BayesianLogisticRegression(inference="laplace"), lb.BayesianPoissonRegression(inference="laplace")]


def updated_by_four_threads(model):
    model.fit(X[:10], Y[:10])
    start = threading.Barrier(4)

    def update(batches):
        start.wait()
        for rows in batches:
            model.partial_fit(X[rows], Y[rows])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update, np.arange(10, 1010).reshape(4, 10, 25)))
    return model


@pytest.mark.parametrize("model", MERGING + OTHERS, ids=repr)
def test_four_threads_count_every_row(model):
    facts = updated_by_four_threads(model).summary().facts
    assert facts.get("Rows", facts.get("rows")) == "1,010"


def test_four_threads_give_least_squares():
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), Y)[0]
    assert_allclose(updated_by_four_threads(lb.BayesianLinearRegression(prior=None)).coef_, expected[:2])


@pytest.mark.parametrize("model", [type(model) for model in MERGING])
def test_models_of_different_targets_do_not_merge(model):
    churn, fraud = (model().fit({"x": X[:, 0], name: Y}, name) for name in ("churn", "fraud"))
    unnamed = model().fit({"x": X[:, 0]}, Y)
    for ours in churn, unnamed.merge(churn):
        with pytest.raises(lb.InputError, match="'churn' and the other 'fraud'"):
            ours.merge(fraud)


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root gives files away")
def test_saving_keeps_the_owner(tmp_path):
    path = tmp_path / "m.lbm"
    path.touch(0o640)
    os.chown(path, 1234, 5678)
    lb.NaiveBayes().fit(X, Y).save(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)
