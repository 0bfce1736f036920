"""Tables as they are, through the regressions."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import linbayes as lb

Linear, Logistic = lb.BayesianLinearRegression, lb.BayesianLogisticRegression


@pytest.fixture(params=[120, 20_000], ids=["small", "compiled"])
def frame(request):
    rows, random = request.param, np.random.default_rng(0)
    x, days, level = (
        random.normal(size=rows),
        random.integers(18_000, 19_000, rows),
        random.choice(list("abcde"), rows),
    )
    table = pd.DataFrame({"x": x, "day": pd.to_datetime(days, unit="D"), "g": level, "flag": x > 1, "n": days % 7})
    table["y"] = x + (days - 18_000) / 500 + 2 * (level == "b") + random.normal(size=rows)
    table.loc[[3, 9], "x"], table.loc[[5, 7], "g"] = np.nan, None
    return table


def test_a_table_is_its_design_matrix(frame):
    x, level = frame["x"], frame["g"].fillna("~")
    days = (frame["day"] - pd.Timestamp(0)).dt.days
    design = np.column_stack(
        [x.fillna(x.mean()), x.isna(), days, pd.get_dummies(level, drop_first=True), frame["flag"], frame["n"]]
    ).astype(float)
    model, plain = Linear(prior=None).fit(frame, "y"), Linear(prior=None).fit(design, frame["y"])
    assert model.coef_names_ == ["x", "x (missing)", "day", "g=b", "g=c", "g=d", "g=e", "g (missing)", "flag=True", "n"]
    assert_allclose(model.coef_, plain.coef_, rtol=1e-7)
    assert_allclose(model.predict_interval(frame), plain.predict_interval(design), atol=1e-7)


def test_all_libraries_and_types_agree(frame):
    expected, polars = Linear().fit(frame, "y").predict(frame), pl.from_pandas(frame)
    tables = [
        polars,
        polars.cast({"g": pl.Categorical, "day": pl.Date, "n": pl.UInt8}),
        pa.table(frame),
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype(object),
        frame.astype({"g": "category"}).assign(day=frame["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Seoul")),
        frame.assign(day=frame["day"].dt.date),
    ]
    for table, other in zip(tables, [*tables[1:], frame], strict=True):
        assert_allclose(Linear().fit(table, "y").predict(other), expected, atol=1e-9)


def test_columns_are_matched_by_name(frame):
    model = Linear().fit(frame, "y")
    assert_allclose(model.predict(frame[frame.columns[::-1]].assign(extra="?")), model.predict(frame))
    with pytest.raises(lb.InputError, match="no column 'x'"):
        model.predict(frame.drop(columns="x"))


def test_an_unseen_level_is_the_average_with_a_wider_interval(frame):
    frame = frame.dropna()
    model, new = Linear().fit(frame, "y"), frame.iloc[[0] * 8].assign(g=[*"abcde", "new", "newer", None])
    with pytest.warns(lb.LinbayesWarning, match="'g' has 'new', 'newer'") as caught:
        mean, sd = model.predict(new, return_std=True)
    assert len(caught) == 1
    assert_allclose(mean[5:], [mean[:5].mean()] * 2 + [frame["g"].value_counts(normalize=True).sort_index() @ mean[:5]])
    assert sd[5] > sd[:5].max()


def test_a_row_of_nothing_is_the_average_row(frame):
    frame = frame.dropna()
    nothing = pl.DataFrame({name: [None] for name in frame.columns})
    assert Linear().fit(frame, "y").predict(nothing) == pytest.approx(frame["y"].mean())


def test_the_order_of_levels_changes_nothing(frame):
    frame = frame.assign(y=frame["y"] > 1.5)
    renamed = frame.assign(g=frame["g"].map(dict(zip("abcde", "zxywv", strict=True))))
    assert_allclose(
        Logistic().fit(renamed, "y").predict_proba(renamed), Logistic().fit(frame, "y").predict_proba(frame), atol=1e-8
    )


@pytest.mark.parametrize("rows", [50, 30_000])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_equals_dense(rows, form):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 8)) * (random.random((rows, 8)) < 0.3)
    y = X @ np.arange(8) / 4 + random.logistic(size=rows) > 0
    X[:, 0], X[[1, 2], [3, 0]] = 1e9 + random.normal(size=rows), np.nan
    dense, model = Logistic().fit(X, y), Logistic().fit(form(X), y)
    assert abs((model.coef_ - dense.coef_) / dense.coef_sd_).max() < 1e-3
    assert_allclose(dense.predict_proba(form(X)), dense.predict_proba(X), atol=1e-9)
    totals = dense.explain(form(X)).group_by("row", maintain_order=True).agg(pl.sum("contribution"))
    assert_allclose(
        totals, dense.explain(X).group_by("row", maintain_order=True).agg(pl.sum("contribution")), atol=1e-9
    )


@pytest.mark.parametrize("rows", [20, 100_000])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, pd.DataFrame])
def test_infinity_is_located(rows, form):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    y = X[:, 0] > 0.5 + X[::-1, 1]
    model = Logistic().fit(form(X), y)
    X[rows - 3, 2] = -np.inf
    for call in (
        lambda: Logistic().fit(form(X), y),
        lambda: Linear().fit(form(X), y),
        lambda: model.predict_proba(form(X)),
    ):
        with pytest.raises(lb.InputError, match=f"'x?2' holds infinity in row {rows - 3}"):
            call()


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (Linear(), {"y": [1, None, np.nan]}, "missing .* in 2 of 3 rows"),
        (Logistic(), {"y": ["a", None, "b"]}, "missing .* in 1 of 3 rows"),
        (Linear(), {"y": [1, np.inf, 2]}, "infinity in row 1"),
        (Linear(), {"y": ["1", "two", "3"]}, "row 1 holds 'two'"),
        (Logistic(), {"y": [0.5, 1, 2]}, "continuous"),
        (Linear(), {"x": [[1], [2], [3]]}, "'x'.*Unnest"),
        (Linear(), {"x": [1, 1e200, 2]}, "'x' holds numbers too large"),
        (Logistic(), {"x": [1e300] * 3}, "'x' holds numbers too large"),
        (Linear(prior="strong"), {}, "prior must be"),
        (Linear(prior=lb.Normal(-1)), {}, "positive"),
        (Linear(noise_sd=0), {}, "noise_sd"),
        (Logistic(forgetting=0), {}, "forgetting"),
        (Logistic(inference="mcmc"), {}, "inference"),
    ],
)
def test_bad_input_names_its_cause(model, change, message):
    with pytest.raises(lb.InputError, match=message):
        model.fit(pd.DataFrame({"x": [1, 2, 3], "y": [0, 1, 0]} | change), "y")


def test_cells_of_another_type_at_prediction():
    days = [dt.date(2020, 1, day) for day in (1, 2, 4, 9)]
    model = Linear().fit(pl.DataFrame({"x": [1, 5, 3, 4], "day": days, "y": [1, 2, 3, 4]}), "y")
    as_text = pl.DataFrame({"x": ["5"], "day": ["2020-01-02"]})
    assert model.predict(as_text) == model.predict(pl.DataFrame({"x": [5], "day": days[1:2]}))
    with pytest.raises(lb.InputError, match="'x' is a number, but row 0 holds 'five'"):
        model.predict(as_text.with_columns(x=pl.lit("five")))
    with pytest.raises(lb.InputError, match="'day' was a date"):
        model.predict(as_text.with_columns(day=3))
