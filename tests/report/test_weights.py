"""Counts equal repeated rows, relative weights have no scale, and neither is dropped in silence."""

import warnings

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

import linbayes as lb

COUNTS = np.random.default_rng(1).integers(0, 5, 400)
UNEVEN = np.random.default_rng(2).lognormal(size=400)
FREQUENCIES = pl.DataFrame({"dose": list("aabb"), "cured": [0, 1, 0, 1], "n": [90, 10, 10, 90]})


def repeated(table, counts=COUNTS):
    return table[np.repeat(np.arange(len(table)), counts)]


def numbers(scores, prefix=""):
    """Every number in the scores, by its path."""
    if not isinstance(scores, dict | list):
        return {prefix: scores}
    items = scores.items() if isinstance(scores, dict) else enumerate(scores)
    return {path: value for key, each in items for path, value in numbers(each, f"{prefix}/{key}").items()}


def drawn(plot, *arguments, **options):
    """The lines and bands of a figure, without its dots."""
    ax = plot(*arguments, ax=Figure().subplots(), **options)
    bands = [path.vertices for each in ax.collections if len(each.get_offsets()) == 1 for path in each.get_paths()]
    return np.concatenate([*(line.get_xydata() for line in ax.lines), *bands])


def test_counts_score_as_repeated_rows(classifier, regression, table, loss):
    counted = table.with_columns(n=COUNTS)
    cases = (classifier, {"loss": loss, "capacity": {"refer": 0.101}}), (regression, {"loss": {"under": 3, "over": 1}})
    for model, options in cases:
        expected = lb.evaluate(model, repeated(table), **options)
        assert numbers(lb.evaluate(model, counted, sample_weight="n", **options)) == pytest.approx(numbers(expected))


def test_relative_weights_equal_scikit_learn_at_any_scale(classifier, loans, loss):
    options = {"loss": loss, "capacity": {"refer": 0.1}}
    result = lb.evaluate(classifier, loans, relative_weight=UNEVEN, **options)
    y = loans["status"].to_numpy()
    p = classifier.predict_proba(loans)[:, 1]
    for key, peer in ("log_loss", metrics.log_loss), ("auc", metrics.roc_auc_score):
        assert result[key] == pytest.approx(peer(y, p, sample_weight=UNEVEN))
    assert result["rows"] == 400
    assert result["effective_rows"] == pytest.approx(UNEVEN.sum() ** 2 / (UNEVEN @ UNEVEN))
    assert sum(result["decisions"]["refer"]) == pytest.approx(40)
    scaled = lb.evaluate(classifier, loans, relative_weight=1e-9 * UNEVEN, **options)
    assert numbers(scaled) == pytest.approx(numbers(result))


def test_the_fits_weights_are_the_default_from_every_source(in_files):
    model = lb.NaiveBayes().fit(FREQUENCIES, "cured", sample_weight="n")
    frame = FREQUENCIES.to_pandas()
    for X in FREQUENCIES, FREQUENCIES.lazy(), in_files(FREQUENCIES), frame, dd.from_pandas(frame, npartitions=2):
        result = lb.evaluate(model, X)
        assert (result["auc"], result["confusion"]) == (pytest.approx(0.9), [[90, 10], [10, 90]])
    assert "counts of rows: n" in repr(result)
    with pytest.warns(lb.LinbayesWarning, match="weights 'n'") as caught:
        assert lb.evaluate(model, FREQUENCIES.drop("n"))["auc"] == 0.5
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        lb.evaluate(model, FREQUENCIES.drop("n"), sample_weight=1)


def test_rows_that_are_not_scored_may_be_odd(classifier, loans):
    odd = loans[:4].with_columns(status=pl.Series(["good", "bad", "ugly", None]), n=pl.Series([2, 1, 0, None]))
    with pytest.warns(lb.LinbayesWarning, match="1 of 4"):
        assert lb.evaluate(classifier, odd, sample_weight="n")["rows"] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": -COUNTS}, "at least 0"),
        ({"sample_weight": 0 * COUNTS}, "weight of zero"),
        ({"relative_weight": UNEVEN[:9]}, "400 rows and relative_weight has 9"),
        ({"sample_weight": "count"}, "no column 'count'"),
        ({"sample_weight": COUNTS, "relative_weight": UNEVEN}, "not both"),
        ({"offset": UNEVEN}, "takes no offset"),
    ],
)
def test_bad_weights_are_named(classifier, loans, options, message):
    with pytest.raises(lb.InputError, match=message):
        lb.evaluate(classifier, loans, **options)


def test_counts_are_cross_validated_as_repeated_rows():
    models = {"dose": lb.NaiveBayes(), "shares": DummyClassifier()}
    expected = lb.compare(models, repeated(FREQUENCIES, FREQUENCIES["n"]).drop("n"), "cured")
    found = lb.compare(models, FREQUENCIES, "cured", sample_weight="n")
    assert numbers(found.columns) == pytest.approx(numbers(expected.columns))
    assert "200, in 5 folds" in found


def test_the_fits_weights_are_no_feature_when_others_replace_them():
    table = pl.DataFrame({"x": [0, 1] * 20, "y": [0, 0, 1, 1] * 10}).with_columns(n=pl.col("y") + 1)
    model = lb.NaiveBayes().fit(table, "y", sample_weight="n")
    assert lb.compare([model], table, sample_weight=1).columns["accuracy"][0] <= 0.5


def test_huge_counts_reach_the_entropy():
    table = FREQUENCIES.with_columns(pl.col("n") * 10**10)
    found = lb.compare([lb.NaiveBayes(), DummyClassifier()], table, "cured", sample_weight="n").columns
    assert found["log_density"] == pytest.approx([-stats.entropy([1, 9]), -np.log(2)], abs=1e-5)
    assert found["difference_se"][1] == pytest.approx(np.sqrt(0.09 / 2e12) * np.log(9), rel=1e-3)


def test_the_error_under_relative_weights_is_the_sandwich(regression, sales):
    models = [regression, lb.BayesianLinearRegression().fit(sales.drop("a"), "amount")]
    best, other = (model.predict_log_density(sales, "amount") for model in models)
    peer = sm.WLS(other - best, np.ones(400), UNEVEN).fit(cov_type="HC1")
    found = lb.compare(models, sales, folds=None, relative_weight=7 * UNEVEN).columns
    assert [found["difference"][1], found["difference_se"][1]] == pytest.approx([*peer.params, *peer.bse])


def test_each_fold_is_fitted_with_the_relative_weights():
    y = np.array([0.0, 1, 3, 4, 9, 2])
    weight = np.array([1.0, 5, 1, 2, 1, 3])
    table = pl.DataFrame({"x": [0.0, 2, 1, 5, 3, 4], "y": y, "w": weight})
    peer = sm.OLS(y * weight**0.5, sm.add_constant(table["x"].to_numpy()) * weight[:, None] ** 0.5).fit()
    left_out = peer.get_influence().resid_press
    model = lb.BayesianLinearRegression(prior=None)
    [rmse] = lb.compare([model], table, "y", folds=6, relative_weight="w").columns["rmse"]
    assert rmse == pytest.approx(np.sqrt(left_out @ left_out / weight.sum()))


@pytest.mark.parametrize(
    ("model", "role"), [(KNeighborsClassifier(), "sample_weight"), (lb.NaiveBayes(), "relative_weight")]
)
def test_a_model_that_cannot_take_the_weights_is_refused(model, role):
    with pytest.raises(lb.InputError, match=f"takes no {role}.*'n'"):
        lb.compare([model], FREQUENCIES, "cured", **{role: "n"})


def test_figures_of_counts_are_those_of_repeated_rows(classifier, regression, loans, sales):
    figures = [
        (lb.plot.calibration, classifier, loans, {}),
        (lb.plot.loss_by_threshold, classifier, loans, {}),
        (lb.plot.prediction_band, regression, sales, {}),
        (lb.plot.learning_curve, lb.NaiveBayes().fit(loans, "status"), loans, {"shares": [0.2, 1], "folds": 2}),
    ]
    for plot, model, rows, options in figures:
        found = drawn(plot, model, rows.with_columns(n=COUNTS), sample_weight="n", **options)
        np.testing.assert_allclose(found, drawn(plot, model, repeated(rows), **options), atol=1e-9)


def test_a_cap_on_written_decisions_is_a_share_of_the_weight(classifier, loans, loss, tmp_path):
    options = {"loss": loss, "capacity": {"refer": 0.1}}
    lb.write_predictions(classifier, loans, tmp_path / "p.csv", sample_weight=COUNTS, **options)
    referred = pl.read_csv(tmp_path / "p.csv")["decision"].to_numpy() == "refer"
    assert 0 <= COUNTS.sum() // 10 - COUNTS[referred].sum() < COUNTS.max()
