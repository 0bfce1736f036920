"""A row far outside the training range gets one warning, which names the column and points at the caller."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import linbayes as lb

pytestmark = pytest.mark.filterwarnings("error::linbayes.LinbayesWarning")

RANDOM = np.random.default_rng(0)
MIDNIGHT = pd.Timestamp("2024-03-01")
TABLE = pd.DataFrame({"at": pd.date_range(MIDNIGHT, periods=96, freq="15min"), "x": RANDOM.normal(size=96)})
COUNTS = RANDOM.poisson(np.exp(TABLE.x))
TARGETS = {
    lb.BayesianLinearRegression: COUNTS,
    lb.BayesianPoissonRegression: COUNTS,
    lb.BayesianLogisticRegression: COUNTS > 0,
    lb.NaiveBayes: COUNTS > 0,
    lb.DiscriminantAnalysis: COUNTS > 0,
}


def only_warning(call, *arguments):
    with pytest.warns(lb.LinbayesWarning, match="far outside") as caught:
        call(*arguments)
    [warning] = caught
    assert warning.filename == __file__
    return str(warning.message)


@pytest.mark.parametrize("model", TARGETS)
def test_a_far_cell_is_named(model, tmp_path):
    y = TARGETS[model]
    model().fit(TABLE[:48], y[:48]).partial_fit(TABLE[48:], y[48:]).save(tmp_path / "m.lbm")
    fitted = lb.load(tmp_path / "m.lbm")
    fitted.predict(TABLE.assign(x=1.2 * TABLE.x))
    assert "'x' has -9999" in only_warning(fitted.predict, TABLE.assign(x=-9999))
    assert "'at' has 2024-03-03 12:00" in only_warning(fitted.predict, {"at": "2024-03-03 12:00", "x": 0})


def test_many_partitions_and_calls_warn_once():
    model = lb.BayesianLinearRegression().fit(TABLE, COUNTS)
    far = TABLE.assign(x=-9999 - np.arange(96), y=COUNTS)
    for rows in far, dd.from_pandas(far, npartitions=3):
        only_warning(model.score, rows, "y")
        only_warning(lb.evaluate, model, rows, "y")


@pytest.mark.parametrize("rows", [2, 3, 5, 10])
def test_few_training_rows_raise_few_false_alarms(rows):
    random = np.random.default_rng(rows)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(100):
            x = random.normal(size=(rows + 1, 1))
            model = lb.BayesianLinearRegression(noise_sd=1).fit(x[1:], x[1:, 0])
            model.predict(x[:1])
    assert len(caught) <= 2
    only_warning(model.predict, [[-9999]])


def test_novelty_is_meant_for_far_rows():
    assert lb.NaiveBayes().fit(TABLE, COUNTS > 0).novelty(TABLE[:1].assign(x=-9999)) > 0.98
