"""Formulas mean what R's ?formula, lme4 and mgcv say that they mean."""

import patsy
import pytest

from linbayes.formula.parser import parse
from linbayes.formula.tree import Call, Column, Formula, label_of

COLUMNS = ["a", "b", "c", "g", "x", "z"]


def fixed(text, columns=COLUMNS, dot=None):
    return [label_of(product) for product in parse(text, columns, dot).fixed]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("~ a:b + c + a", "c a a:b"),
        ("a * b * c", "a b c a:b a:c b:c a:b:c"),
        ("(a + b + c)^2 - b:a", "a b c a:c b:c"),
        ("(a + b) ** 9", "a b a:b"),
        ("a / b / c", "a a:b a:b:c"),
        ("(a + b) / c", "a b a:b:c"),
        ("a / (b + c)", "a a:b a:c"),
        ("a * b:c", "a b:c a:b:c"),
        ("a:b + b:a + a:a", "a a:b"),
        ("a - a + b + a - c", "b a"),
        ("a + (b - a)", "a b"),
    ],
)
def test_algebra_follows_r_and_agrees_with_patsy(text, expected):
    assert fixed(text) == expected.split()
    peer = patsy.ModelDesc.from_formula(text.replace("^", "**")).rhs_termlist
    sets = {frozenset(factor.name() for factor in term.factors) for term in peer if term.factors}
    assert {frozenset(label.split(":")) for label in fixed(text)} == sets


def test_the_last_word_on_the_intercept_holds():
    assert parse("1", []) == Formula()
    for text in ["a - 1", "0 + a", "a + 0", "-1 + a", "a + -1", "1 + (a - 1)", "(0 + a) * b"]:
        assert not parse(text, COLUMNS).has_intercept
    for text in ["a", "a - 1 + 1", "a - 0", "(0 + x | g)"]:
        assert parse(text, COLUMNS).has_intercept


def test_the_dot_leaves_out_the_columns_of_other_terms():
    assert fixed(". + s(log(x)) + (1 | g) + offset(log(z)) + text(c)") == ["a", "b"]
    assert fixed(". + s(x) - s(x) - a", dot=["a", "x"]) == ["x"]
    assert fixed(".^2 + z", dot=["a", "b"]) == ["a", "b", "z", "a:b"]
    formula = parse(". - z + log(a)", COLUMNS)
    assert formula.has_dot
    assert formula.named == ("z", "a")


def test_names():
    columns = ["Sepal.Length", "größe_2", "कीमत", " Blood  pressure", "a`b", ".", "s"]
    assert fixed(r"sepal.length + größe_2 + कीमत + `blood pressure` + `a\`b` + `.` + s", columns) == columns
    assert fixed("X", ["x", "X"]) == ["X"]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("I(x**2.0/z)", "I(x^2 / z)"),
        ("log( (`X`+1) )", "log(x + 1)"),
        ("I((-x)^2-(z-a))", "I((-x)^2 - (z - a))"),
        ("sqrt(I(x*(z+.5)))", "sqrt(x * (z + 0.5))"),
        ("poly(x,degree=2)", "poly(x, 2)"),
        ("factor(g)", "g"),
    ],
)
def test_labels_are_canonical(text, label):
    assert fixed(text) == [label]


@pytest.mark.parametrize(("text", "level"), [('"b"', "b"), ("'b c'", "b c"), ("-2", -2.0), ("TRUE", True)])
def test_a_reference_holds_wherever_its_category_is(text, level):
    for product in parse(f"C(g):x + C(g, reference={text})", COLUMNS).fixed:
        assert product[0].is_category
        assert repr(product[0].reference) == repr(level)


@pytest.mark.parametrize("text", [". + C(g)", ". - g + C(g)"])
def test_a_category_replaces_the_dots_column(text):
    assert [factor.is_category for (factor,) in parse(text, ["a", "g"]).fixed] == [False, True]


def test_smooths_texts_and_offsets():
    formula = parse("s(x, k=20, period=24) + s(x, by=g) + s(x, z) + s(z, x) + text(c) + offset(log(z))", COLUMNS)
    assert [smooth.label for smooth in formula.smooths] == ["s(x, period=24)", "s(x, by=g)", "s(x, z)"]
    assert (formula.smooths[0].k, formula.smooths[0].period) == (20, 24)
    assert formula.texts == (Column("c"),)
    assert formula.offsets == (Call("log", (Column("z"),)),)
    terms = "s(x) + text(c) + offset(z) + (x || a/b)"
    assert parse(f"{terms} - ({terms})", COLUMNS) == Formula(named=("x", "c", "z", "a", "b"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(1 | g)", [([""], "g")]),
        ("(x + z | g)", [(["", "x", "z"], "g")]),
        ("(0 + x | g)", [(["x"], "g")]),
        ("(x || g)", [([""], "g"), (["x"], "g")]),
        ("(1 | a/b)", [([""], "a"), ([""], "a:b")]),
        ("(1 | a/b) + (1 | b:a) - (1 | a)", [([""], "a:b")]),
    ],
)
def test_groups_follow_lme4(text, expected):
    groups = parse(text, COLUMNS).groups
    assert [(list(map(label_of, group.effects)), label_of(group.by)) for group in groups] == expected
