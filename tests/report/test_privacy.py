"""A report names no identifier, and no level or word of fewer than ten rows."""

import base64
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import linbayes as lb

pytestmark = pytest.mark.filterwarnings("ignore:Left out")

RANDOM = np.random.default_rng(0)
TOWNS = ["Bigtown"] * 41 + ["Tenrows"] * 10 + ["Ninerows"] * 9
PEOPLE = pd.DataFrame({"email": [f"person{row}@example.org" for row in range(60)], "town": TOWNS})
PEOPLE = PEOPLE.assign(x=RANDOM.normal(size=60), y=(np.arange(60) > 45).astype(int))


@pytest.fixture
def text_of_report(tmp_path):
    """The page, and the words inside its figures."""

    def text(model, table, **weights):
        lb.write_report(model.fit(table, "y", **weights), table, out=tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        return page + "".join(base64.b64decode(image).decode() for image in re.findall('base64,([^"]+)', page))

    return text


@pytest.mark.parametrize("keep", [[], ["email"]])
@pytest.mark.parametrize("model", [lb.BayesianLinearRegression, lb.NaiveBayes])
def test_rare_levels_are_not_named(model, keep, text_of_report):
    text = text_of_report(model(keep=keep), PEOPLE)
    assert [word for word in ("Tenrows", "Ninerows", "example.org") if word in text] == ["Tenrows"]


@pytest.mark.parametrize(("first", "shown"), [("Bigtown", "Bigtown"), ("Aninerows", "the reference level")])
def test_a_reference_level_is_named_unless_it_is_rare(first, shown, text_of_report):
    table = PEOPLE.drop(columns="email").replace({"Ninerows": "Aninerows" if first != "Bigtown" else "Ninerows"})
    text = text_of_report(lb.BayesianLinearRegression(), table)
    assert f"town=Tenrows, against {shown}" in text
    assert "inerows" not in text


@pytest.mark.parametrize(
    ("model", "role"), [(lb.BayesianLinearRegression, "relative_weight"), (lb.NaiveBayes, "sample_weight")]
)
def test_heavy_weights_do_not_name_a_rare_level(model, role, text_of_report):
    table = PEOPLE.drop(columns="email").assign(w=[1] * 41 + [20] * 19)
    text = text_of_report(model(), table, **{role: "w"})
    assert "Ninerows" not in text
    assert ("town=Tenrows" if role == "relative_weight" else "P(Tenrows)") in text


def test_rare_words_are_not_named(text_of_report):
    notes = PEOPLE.assign(note=["routine visit"] * 59 + ["saw zebedee"])[["note", "y"]]
    text = text_of_report(lb.NaiveBayes(features="text"), notes)
    assert "routine" in text
    assert "zebedee" not in text


def test_a_generative_model_reports_on_a_dask_frame(text_of_report):
    text = text_of_report(lb.DiscriminantAnalysis(), dd.from_pandas(PEOPLE, npartitions=2))
    assert [word for word in ("Tenrows", "Ninerows", "example.org") if word in text] == ["Tenrows"]
