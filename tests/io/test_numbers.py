"""Cells that only look like numbers, and numbers with stray marks after them."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linbayes as lb
from linbayes.core.errors import InputError, LinbayesWarning
from linbayes.data.tables import read_batches

pytestmark = pytest.mark.filterwarnings("error::linbayes.core.errors.LinbayesWarning")

FORMATS = ["t.csv", "t.jsonl", "t.xlsx"]


@pytest.mark.parametrize("cells", [["1", "1,3", "2,3"], ["10,20", "20,30", "10"], ["1,3", "2", "1,2,3"]])
@pytest.mark.parametrize("name", FORMATS)
def test_lists_beside_decimal_points(save, both_ways, cells, name):
    path = save({"ticked": cells * 20, "size": [2.5, 3.5] * 30}, name)
    with pytest.warns(LinbayesWarning, match="may be a list.*decimal=','"):
        assert both_ways(path)["ticked"].to_list() == cells * 20


def test_a_list_of_three_needs_no_other_column(save):
    cells = ["1,3", "2,3"] * 30 + ["1,2,3"]
    with pytest.warns(LinbayesWarning, match="may be a list"):
        assert lb.read_table(save({"ticked": cells, "n": range(61)}))["ticked"].to_list() == cells


def test_decimal_commas_are_still_numbers(save):
    assert lb.read_table(save("a;b\n1;2,5\n1,3;3,5\n"))["a"].to_list() == [1, 1.3]
    assert lb.read_table(save('a,b\n1,2.5\n"1,3",3.5\n'), decimal=",")["a"].to_list() == [1, 1.3]


def test_a_list_after_batches_of_numbers(save, streamed):
    path = save({"ticked": ["1"] * 90 + ["1,3"] * 2, "size": [2.5] * 92})
    with pytest.raises(InputError, match=r"line 92: '1,3' .* may be a list, but earlier cells were read as numbers"):
        list(read_batches(path))


@pytest.mark.parametrize("cells", [["4758E590003", "1234E567890"], ["4758", "4758E590003", "123"], ["12E3", "15E4"]])
@pytest.mark.parametrize("name", FORMATS)
def test_codes_with_an_e(save, both_ways, cells, name):
    assert both_ways(save({"code": cells * 20, "n": range(20 * len(cells))}, name))["code"].to_list() == cells * 20


def test_an_overflow_far_down_a_column_of_decimals(save):
    with pytest.raises(InputError, match="line 502: '4758E590003' in column 'x' is not a number"):
        lb.read_table(save({"x": ["2.5"] * 500 + ["4758E590003"], "n": range(501)}))


@pytest.mark.parametrize("levels", [["1", "1,3", "2,3"], ["77", "12E3", "4758E590003"]])
def test_a_model_takes_them_as_levels(save, predictions, levels):
    y = [0, 5, 1] * 20 + np.random.default_rng(0).normal(0, 0.01, 60)
    new = save({"kind": levels[:2], "n": [1, 2]}, "new.csv")
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        assert_allclose(predictions(save({"kind": levels * 20, "y": y}), new), [0, 5], atol=0.02)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("a;b", "1,5;4,1,,\n2;3,,\n7;2,5,,\n"),
        ("a;b,,,", "1,5;4,1,\r\n2;3,,,\r\n7;2,5,,\r\n"),
        ("a;b", "1,5;4,1,,\n2;3\n7;2,5\n"),
        ("a;b", '1,5;"4,1,,"\n2;"3,,"\n7;"2,5,,"\n'),
        ("a,b;;", "1.5,4.1;;\n2,3;;\n7,2.5;;\n"),
    ],
)
def test_trailing_marks(save, both_ways, header, rows):
    with pytest.warns(LinbayesWarning, match="left out the trailing"):
        table = both_ways(save(f"{header}\n{rows * 20}"))
    assert table.to_dict(as_series=False) == {"a": [1.5, 2, 7] * 20, "b": [4.1, 3, 2.5] * 20}
