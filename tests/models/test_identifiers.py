"""Columns that only name rows stay out of a fit, and so out of its file."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import linbayes as lb

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=60)
Y = RANDOM.poisson(np.exp(X)).clip(0, 1)
EMAILS = [f"person{row}@example.org" for row in range(60)]
PEOPLE = pd.DataFrame({"email": EMAILS, "x": X, "y": Y})
MODELS = [
    lb.BayesianLinearRegression,
    lb.BayesianLogisticRegression,
    lb.BayesianPoissonRegression,
    lb.NaiveBayes,
    lb.DiscriminantAnalysis,
]
HOLDERS = {
    "polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.table,
    "dicts": lambda table: table.to_dict("records"),
    "dask": lambda table: dd.from_pandas(table, npartitions=3),
    "categorical": lambda table: table.astype({"email": "category"}),
    "some twice": lambda table: table.assign(email=EMAILS[:45] + EMAILS[:15]),
    "some missing": lambda table: table.assign(email=EMAILS[:45] + [None] * 15),
    "one a number": lambda table: table.assign(email=[0, *EMAILS[1:]]),
}


def holds_an_address(model, path):
    model.save(path)
    content = path.read_bytes() + pickle.dumps(model)
    return any("example.org".encode(encoding) in content for encoding in ("utf-8", "utf-32-le"))


def fitted_without(name, model, *arguments):
    with pytest.warns(lb.LinbayesWarning, match=f"Left out '{name}'") as caught:
        model.fit(*arguments)
    assert [warning.filename for warning in caught] == [__file__]
    return model


@pytest.mark.parametrize("model", MODELS)
def test_addresses_are_in_no_model(model, tmp_path):
    fitted = fitted_without("email", model(), PEOPLE, "y")
    assert_allclose(fitted.predict(PEOPLE), model().fit(PEOPLE[["x"]], Y).predict(PEOPLE))
    assert not holds_an_address(fitted.partial_fit(PEOPLE, "y"), tmp_path / "m.lbm")
    assert holds_an_address(model(keep=["email"]).fit(PEOPLE, "y"), tmp_path / "m.lbm")


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_addresses_are_found_in_every_table(hold, tmp_path):
    assert not holds_an_address(fitted_without("email", lb.NaiveBayes(), hold(PEOPLE), "y"), tmp_path / "m.lbm")


def test_addresses_are_found_in_files(tmp_path):
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    model = fitted_without("email", lb.NaiveBayes(), lb.scan(tmp_path / "people.csv"), "y")
    assert not holds_an_address(model, tmp_path / "m.lbm")


def test_an_update_does_not_bring_back_a_column_of_an_array(tmp_path):
    cells = PEOPLE[["email", "x"]].to_numpy()
    model = fitted_without("x0", lb.BayesianLinearRegression(), cells, Y)
    assert not holds_an_address(model.partial_fit(cells, Y), tmp_path / "m.lbm")


@pytest.mark.parametrize("name", ["id", "PassengerId", "Unnamed: 0", "row_number"])
def test_a_counter_is_known_by_its_name(name):
    assert fitted_without(name, lb.BayesianLinearRegression(), {name: range(60), "x": X}, Y).coef_names_ == ["x"]


@pytest.mark.parametrize("name", ["year", "dose", "paid"])
def test_a_quantity_may_count_up(name):
    assert lb.BayesianLinearRegression().fit({name: range(60), "x": X}, Y).coef_names_ == [name, "x"]


def test_a_table_of_identifiers_alone_is_refused():
    with pytest.raises(lb.InputError, match=r"no column to predict from.*keep=\['email'\]"):
        lb.BayesianLinearRegression().fit(PEOPLE[["email"]], Y)


@pytest.mark.parametrize("model", MODELS)
def test_an_id_stays_in_a_stream(model):
    assert model().partial_fit(PEOPLE, "y").feature_names_in_.tolist() == ["email", "x"]


def test_a_stream_learns_from_ids_that_return():
    model = lb.BayesianLinearRegression()
    for _ in range(20):
        model.partial_fit({"customer_id": EMAILS}, X + 0.1 * RANDOM.normal(size=60))
    assert_allclose(model.predict({"customer_id": EMAILS}), X, atol=0.1)


def test_a_merge_names_the_column_that_one_model_left_out():
    with pytest.raises(lb.InputError, match="Only one left out 'email'"):
        fitted_without("email", lb.NaiveBayes(), PEOPLE, "y").merge(lb.NaiveBayes().partial_fit(PEOPLE, "y"))
