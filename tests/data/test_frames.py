"""A column is read one way, whatever holds it. Expected values are those of the simulation."""

import datetime as dt

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import linbayes as lb

pytestmark = pytest.mark.filterwarnings("error::linbayes.LinbayesWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=300).round(3)
Y = 2 * X + 0.05 * RANDOM.normal(size=300)
DAYS = RANDOM.integers(0, 3000, 300)
DATES = [dt.date(2000, 1, 1) + dt.timedelta(int(days)) for days in DAYS]
HOLDERS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "dict": dict,
    "dicts": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "dask": lambda columns: dd.from_pandas(pd.DataFrame(columns), npartitions=2),
}
TARGETS = {
    lb.BayesianLinearRegression: Y,
    lb.BayesianLogisticRegression: Y > 0,
    lb.BayesianPoissonRegression: RANDOM.poisson(np.exp(X)),
    lb.NaiveBayes: Y > 0,
    lb.DiscriminantAnalysis: Y > 0,
}
every_holder = pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
every_model = pytest.mark.parametrize("model", TARGETS)


@every_holder
def test_strings_of_decimals_and_dates_have_their_slopes(hold):
    columns = {"x": ["?", *map(str, X[1:])], "day": list(map(str, DATES)), "y": Y + DAYS / 1000}
    model = lb.BayesianLinearRegression().fit(hold(columns), "y")
    slopes = dict(zip(model.coef_names_, model.coef_, strict=True))
    assert_allclose([slopes["x"], slopes["day"]], [2, 0.001], rtol=0.02)
    assert_allclose(model.predict({"x": "1.5", "day": "2000-01-01"}), [3], atol=0.05)


@every_model
def test_strings_fit_as_the_numbers_do(model):
    as_numbers = model().fit({"x": X}, TARGETS[model])
    as_strings = model().fit(pd.DataFrame({"x": X.astype(str)}), TARGETS[model])
    assert_allclose(as_strings.predict({"x": X.astype(str)}), as_numbers.predict({"x": X}))


def test_later_rows_are_read_as_training_wrote_its_dates():
    model = lb.BayesianLinearRegression().fit({"day": [f"{day:%d/%m/%Y}" for day in DATES]}, DAYS)
    assert_allclose(model.predict({"day": "01/02/2000"}), [31], atol=1)


@every_holder
def test_whole_numbers_as_text_stay_levels(hold):
    model = lb.BayesianLinearRegression().fit(hold({"code": (DAYS % 3).astype(str).tolist(), "y": Y}), "y")
    assert model.coef_names_ == ["code=1", "code=2"]


def test_a_categorical_of_decimals_stays_levels():
    doses = pd.Categorical(["0.5", "1.5"] * 150)
    for table in pd.DataFrame({"dose": doses}), {"dose": doses}:
        assert lb.BayesianLinearRegression().fit(table, Y).coef_names_ == ["dose=1.5"]


def test_a_word_among_decimals_is_named():
    with pytest.raises(lb.InputError, match="row 299: 'oops' in column 'x'"):
        lb.BayesianLinearRegression().fit(pd.DataFrame({"x": [*map(str, X[1:]), "oops"]}), Y)


def test_decimals_that_begin_in_a_later_partition_are_not_taken_for_levels():
    cells = [*map(str, X[:150].astype(int)), *map(str, X[150:])]
    with pytest.raises(lb.InputError, match="'x' is a category in some rows and a number in others"):
        lb.BayesianLinearRegression().fit(HOLDERS["dask"]({"x": cells, "y": Y}), "y")


def sentences():
    """The two classes share a third of their words."""
    words = np.array([first + second for first in "abcdefghij" for second in "klmnopqrst"])
    random, labels = np.random.default_rng(0), DAYS % 2
    return [" ".join(random.choice(words[:60] if label else words[40:], 9)) for label in labels], labels


@every_holder
def test_naive_bayes_reads_free_text_as_words(hold):
    texts, labels = sentences()
    model = lb.NaiveBayes().fit(hold({"body": texts[:200], "y": labels[:200]}), "y")
    assert model.score({"body": texts[200:]}, labels[200:]) > 0.95


def test_a_stray_number_does_not_hide_free_text():
    texts, labels = sentences()
    assert lb.NaiveBayes().fit(pd.DataFrame({"body": [645, *texts[1:]]}), labels).feature_kinds_ == {"body": "text"}


def test_other_models_leave_free_text_out():
    texts, labels = sentences()
    with pytest.warns(lb.LinbayesWarning, match="'body', which looks like free text"):
        assert lb.BayesianLogisticRegression().fit({"body": texts, "x": X}, labels).coef_names_ == ["x"]


def test_sms_spam_in_naive_bayes(reference):
    messages = pd.read_csv(reference / "tables/sms_spam.csv")
    assert lb.NaiveBayes().fit(messages[::2], "label").score(messages[1::2], "label") > 0.975


MONTHS = [str(month) for month in range(1, 13)]
ORDERED = pd.DataFrame({"month": pd.Categorical.from_codes(DAYS % 12, MONTHS, ordered=True), "y": DAYS % 12 > 5})
ORDERED_IN = {
    "pandas": lambda: ORDERED,
    "arrow": lambda: pa.table(ORDERED),
    "pandas on arrow": lambda: pa.table(ORDERED).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.from_pandas(ORDERED).cast({"month": pl.String}).cast({"month": pl.Enum(MONTHS)}),
    "dict": lambda: {name: column.array for name, column in ORDERED.items()},
    "dask": lambda: dd.from_pandas(ORDERED, npartitions=2),
}


@pytest.mark.parametrize("table", ORDERED_IN.values(), ids=ORDERED_IN)
def test_an_ordered_categorical_keeps_its_order(table):
    assert lb.DiscriminantAnalysis().fit(table(), "y").coef_names_ == [f"month={month}" for month in MONTHS]


def test_a_level_that_comes_later_takes_its_place_in_the_order(tmp_path):
    is_late = ORDERED.month == "2"
    lb.BayesianLinearRegression().fit(ORDERED[~is_late], "y").save(tmp_path / "m.lbm")
    model = lb.load(tmp_path / "m.lbm").partial_fit(ORDERED[is_late], "y")
    assert model.coef_names_ == [f"month={month}" for month in MONTHS]


@every_model
def test_a_series_in_another_order_is_refused(model):
    table, y = pd.DataFrame({"x": X}), pd.Series(TARGETS[model])
    fitted, shuffled = model().fit(table, y), y.sample(frac=1, random_state=0)
    calls = [
        lambda: model().fit(table, shuffled),
        lambda: model().partial_fit(table, shuffled),
        lambda: model().fit(table, y, sample_weight=shuffled.abs() + 1),
        lambda: fitted.score(table, shuffled),
        lambda: lb.evaluate(fitted, table, shuffled),
        lambda: lb.compare([fitted], table, shuffled),
    ]
    for call in calls:
        with pytest.raises(lb.InputError, match="index of X in another order"):
            call()


def test_an_unrelated_index_pairs_by_position():
    model = lb.BayesianLinearRegression().fit(pd.DataFrame({"x": X}, index=DAYS), pd.Series(Y))
    assert_allclose(model.coef_, [2], rtol=0.01)


def test_dicts_are_rows():
    model = lb.BayesianLinearRegression().fit({"x": pa.array(X), "side": tuple("lr" * 150)}, Y)
    assert_allclose(model.predict({"x": 1, "side": "l"}), [2], atol=0.02)
    assert_allclose(model.predict({"x": [1, -1], "side": "l"}), [2, -2], atol=0.02)
    assert_allclose(model.predict([{"side": "r", "x": 1}, {"x": -1}]), [2, -2], atol=0.02)
    with pytest.raises(lb.InputError, match="'side' have fewer than the 2 rows"):
        model.predict({"x": [1, -1], "side": ["l"]})
