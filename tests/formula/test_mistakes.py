"""A formula that cannot be used gets a quick error that points at the place."""

import contextlib
import pickle

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from linbayes.core.errors import InputError, InputTypeError, LimitError
from linbayes.formula.parser import parse
from linbayes.formula.tree import Formula

COLUMNS = ["a", "b", "g", "x", "z", "blood pressure", "Age", "AGE", "log(z)", "年齢"]
MANY = [f"x{index}" for index in range(100_000)]


@pytest.mark.parametrize(
    ("marked", "advice"),
    [
        ("@", "Expected a column"),
        ("y @~ x", "pass the target as y"),
        ("(a + b@", "closing parenthesis"),
        ("blood @pressure", "backticks"),
        ("a + @bloodpressure", "Did you mean `blood pressure`?"),
        ("@age", "'Age', 'AGE'"),
        ("a + @`b", "second `"),
        ("x / @2", "inside I()"),
        ("(a + b)^@1.5", "whole number"),
        ("@sqr(x)", "Did you mean sqrt()?"),
        ("@te(x, z)", "s(x, z)"),
        ("s(x, @bs='cr')", "s(x, period=24)"),
        ("s(x, @perod=2)", "Did you mean period=?"),
        ("s(x, k=@2)", "from 3 to 200"),
        ("s(x, period=@0)", "above 0"),
        ("s(x, z, period=@2)", "one column"),
        ("s(x) + @s(x, k=5)", "other settings"),
        ("poly(x, @11)", "from 1 to 10"),
        ("log(x, @2)", "too many"),
        ("log(@s(x))", "inside another function"),
        ("offset(@2)", "Expected a column"),
        ("g + @C(g)", "not both"),
        ("C(g, reference=1) + C(g, reference=@2):x", "one reference"),
        ("g * @s(x)", "s(x, by=g)"),
        ("a:@offset(x)", "on its own"),
        ("a:(@1 | g)", "(x | g)"),
        ("x + 1 @| g", "parentheses"),
        ("(1 | a @+ b)", "(1 | a) + (1 | b)"),
        ("(@0 | g)", "intercept or a slope"),
        ("log(z) + @`log(z)`", "both called"),
    ],
)
def test_the_caret_is_under_the_mistake(marked, advice):
    text = marked.replace("@", "")
    with pytest.raises(InputError) as caught:
        parse(text, COLUMNS)
    message, shown, caret = str(caught.value).split("\n")
    assert advice in message
    assert shown == "    " + text
    assert caret == " " * (4 + marked.index("@")) + "^"


def test_the_formula_is_shown_clipped_and_spelt_out():
    with pytest.raises(InputError) as caught:
        parse("a + " * 500 + "年齢 +\n\x1b" + " + a" * 500, COLUMNS)
    _, shown, caret = str(caught.value).split("\n")
    assert len(shown) < 100
    assert caret.index("^") == shown.index(r"\x1b") + len("年齢")


def test_a_formula_is_a_string():
    with pytest.raises(InputTypeError):
        parse(["a"], COLUMNS)


def test_the_nearest_of_very_many_columns_is_suggested():
    with pytest.raises(InputError, match="Did you mean x54321"):
        parse("x_54321", MANY)


@pytest.mark.parametrize(
    "text",
    [".^5", "*".join(MANY[:40]), "x1" + " " * 100_000, "(" * 51 + "x1" + ")" * 51, "-" * 999 + "1", "x1^" * 999 + "2"],
    ids=["power", "product", "length", "parentheses", "signs", "exponents"],
)
def test_limits(text):
    with pytest.raises(LimitError):
        parse(text, MANY[:200])


def test_large_formulas_within_the_limits():
    long_sum = " + ".join(MANY[:5000])
    assert len(parse(".", MANY[:10_000]).fixed) == 10_000
    assert len(parse(long_sum, MANY[:5000]).fixed) == 5000
    assert len(parse("(x1 + x2 * x3:" * 50 + "x1" + ")" * 50, MANY[:4]).fixed) == 5  # all but x3, x1:x2
    formula = parse(f"I({long_sum})", MANY[:5000])
    assert pickle.loads(pickle.dumps(formula)) == formula


PIECES = [*"abx.012+-*/:^|~(),=`' ", "||", "s(", "I(", "C(", "log(", "poly(", "offset(", "k=", "by=", "reference="]
FORMS = [
    "{} + {}",
    "{} - {}",
    "{}:{}",
    "{} * {}",
    "{} / {}",
    "({} | {})",
    "({} || {})",
    "s({}, by={})",
    "({})^2 + I({})",
]
NEARLY_RIGHT = st.recursive(
    st.sampled_from(["a", "b", "x", ".", "0", "1", "C(a)", "log(x)", "s(x)"]),
    lambda parts: st.builds(str.format, st.sampled_from(FORMS), parts, parts),
    max_leaves=6,
)


@seed(0)
@settings(max_examples=200, deadline=None, database=None)
@given(st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | NEARLY_RIGHT)
def test_any_text_gives_a_formula_or_an_input_error(text):
    with contextlib.suppress(InputError):
        assert isinstance(parse(text, COLUMNS), Formula)
