"""Arithmetic has R's precedence, and is computed quietly in float64."""

import numpy as np
import pytest

from linbayes.formula.evaluation import columns_of, evaluate
from linbayes.formula.parser import parse

DATA = {"x": np.array([2, 3], dtype=np.int8), "z": np.array([0, np.nan])}


def expression_of(text):
    return parse(f"I({text})", list(DATA)).fixed[0][0].expression


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", [-4, -9]),
        ("x^3^2", [512, 19683]),
        ("x^-1 * 6", [3, 2]),
        ("12 / x / 2 - 1 - x", [0, -2]),
        ("sqrt(x * x) + log1p(z)", [2, np.nan]),
        ("log(z)", [-np.inf, np.nan]),
        ("sqrt(-x)", [np.nan, np.nan]),
        ("z^0", [1, np.nan]),
        ("x" + " - x - x + 1" * 100, [-298, -497]),
        ("x" + " / x / 2 * x * 2" * 100, [2, 3]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_values(text, expected):
    values = evaluate(expression_of(text), DATA.__getitem__)
    assert values.dtype == np.float64
    np.testing.assert_allclose(values, expected)


def test_columns_are_listed_once_as_written():
    assert columns_of(expression_of("log(z) / x + z")) == ["z", "x"]
