"""NA as a missing cell or as a label, and numbers that stand for a missing cell."""

import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linbayes as lb
from linbayes.cli import main
from linbayes.core.errors import LinbayesWarning

pytestmark = pytest.mark.filterwarnings("error::linbayes.core.errors.LinbayesWarning")


def lines(labels, last="1"):
    return "label,n\n" + "".join(f"{label},1\n" for label in labels.split() * 20) + f"{labels.split()[0]},{last}\n"


@pytest.mark.parametrize("last", ["1", "NA"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("P S PS NA", ["P", "S", "PS", None]),
        ("A B AB O NA", ["A", "B", "AB", "O", None]),
        ('"EU" "US" NA', ["EU", "US", None]),
        ('"EU" "US" "NA"', ["EU", "US", "NA"]),
        ('"red" "NA" NA', ["red", "NA", None]),
    ],
)
def test_na_among_labels(save, both_ways, labels, expected, last):
    assert both_ways(save(lines(labels, last)))["label"].to_list()[:-1] == expected * 20


def test_na_among_regions_follows_the_other_columns(save, both_ways):
    assert both_ways(save(lines("EU US NA")))["label"][2] == "NA"
    with pytest.warns(LinbayesWarning, match="read as missing, as in other columns.*text='label'"):
        assert both_ways(save(lines("EU US NA", last="NA")))["label"][2] is None


@pytest.mark.parametrize(("later", "first"), [(["NA", "EU", "US"], "NA"), (["red", "NA"], None), (["2", "NA"], None)])
@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_column_that_begins_with_many_na(save, both_ways, later, first, name):
    labels = ["NA"] * 100 + later * 10
    assert both_ways(save({"label": labels, "n": range(len(labels))}, name))["label"][0] == first


def test_a_model_keeps_the_label_na(save, predictions):
    regions = ["NA"] * 60 + ["NA", "EU", "US"] * 20
    y = [{"NA": 0, "EU": 1, "US": 5}[region] for region in regions] + np.random.default_rng(0).normal(0, 0.01, 120)
    assert_allclose(predictions(save({"region": regions, "y": y}), save({"region": ["NA"]}, "new.csv")), 0, atol=0.02)


def with_code(code, values, dtype=float):
    values = values.astype(dtype)
    values[::10] = code
    return {"x": values, "y": np.arange(len(values)) % 7 + 0.5}


DRAW = np.random.default_rng(0)
CODES = [
    (-200, DRAW.normal(10, 3, 200)),
    (-200, DRAW.gamma(1.3, 190, 200)),
    (-9999, DRAW.normal(0, 500, 200)),
    (-99.9, DRAW.normal(10, 3, 200)),
    (999, DRAW.normal(45, 10, 200)),
]


@pytest.mark.parametrize(("code", "values"), CODES)
@pytest.mark.parametrize(("name", "dtype"), [("t.csv", float), ("t.xlsx", float), ("t.parquet", np.float32)])
def test_a_code_gets_a_note_whose_remedy_works(save, code, values, name, dtype):
    path = save(with_code(code, values, dtype), name)
    with pytest.warns(LinbayesWarning, match=f"{code} is repeated far from .* 'x'.*missing='{code}'"):
        lb.read_table(path)
    assert lb.read_table(path, missing=str(code))["x"].null_count() == 20


def test_a_code_is_noted_once_in_a_fit(save, capsys):
    path = save(with_code(*CODES[0]))
    with pytest.warns(LinbayesWarning, match="missing='-200'") as notes:
        lb.BayesianLinearRegression().fit(lb.scan(path), "y")
    assert len(notes) == 1
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        assert main(["fit", str(path), "--target=y", "--folds=2"]) == 0
    assert capsys.readouterr().err.count("--missing='-200'") == 1


def test_a_repeated_lowest_value_is_no_code(save):
    frame = pl.DataFrame({"clipped": DRAW.normal(0, 100, 200).clip(-200, None), "loss": [-10, 15, 40, 300] * 50})
    assert lb.read_table(save(frame)).equals(frame)


def test_a_warning_points_at_the_caller(save):
    with pytest.warns(LinbayesWarning) as notes:
        lb.read_table(save(with_code(*CODES[0])))
    assert notes[0].filename == __file__
