"""The curves of terms, their figure, and what the report says of a formula."""

import base64
import re

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import linbayes as lb
from linbayes.inference.term_curves import term_curves
from linbayes.inference.term_sets import term_sets
from linbayes.report.effects import main_reasons, strongest_effects

Linear, Logistic = lb.BayesianLinearRegression, lb.BayesianLogisticRegression
pytestmark = pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x, z, w = random.uniform(1, 5, (3, 300))
    a = random.choice(list("pqr"), 300)
    g = random.integers(25, size=300)
    eta = np.sin(2 * x) + z * (a == "q") / 2 + random.normal(size=25)[g]
    kind = np.array(list("klm"))[np.digitize(eta + 2 * random.logistic(size=300), [-1, 2])]
    y = eta + random.normal(size=300) / 3
    return pl.DataFrame({"x": x, "z": z, "w": w, "a": a, "g": g, "y": y, "kind": kind})


def curves(model):
    return {curve.label: curve for curve in term_curves(model.state_, term_sets(model.state_), 0.95)}


def report_text(model, table, tmp_path):
    scores = lb.write_report(model, table, out=tmp_path / "report.html")
    assert scores["training_rows"]
    page = (tmp_path / "report.html").read_text("utf-8")
    images = [base64.b64decode(image).decode() for image in re.findall('base64,([^"]+)', page)]
    return re.sub('base64,[^"]+', "", page) + " ".join(re.findall(r">([^<]+)</text>", "".join(images)))


@pytest.mark.parametrize(
    ("formula", "label", "functions"),
    [
        (None, "x", {"x": lambda x: x}),
        ("log(x) + z", "log(x)", {"np.log(x)": np.log}),
        ("poly(x, 2) + z", "poly(x, 2)", {"x": lambda x: x, "I(x ** 2)": np.square}),
        ("x + I(x^2) + z", "x + I(x^2)", {"x": lambda x: x, "I(x ** 2)": np.square}),
    ],
)
def test_a_curve_is_the_contrast_of_least_squares(formula, label, functions, rows):
    curve = curves(Linear(prior=None, formula=formula).fit(rows["x", "z", "y"], "y"))[label]
    peer = smf.ols(f"y ~ z + {' + '.join(functions)}", {column.name: column.to_numpy() for column in rows}).fit()
    grid = np.array(curve.axes["x"])
    assert_allclose(grid[[0, -1]], [rows["x"].min(), rows["x"].max()])
    contrasts = np.zeros((len(grid), len(peer.params)))
    for name, function in functions.items():
        contrasts[:, peer.params.index.get_loc(name)] = function(grid) - function(rows["x"].to_numpy()).mean()
    test = peer.t_test(contrasts)
    assert_allclose(curve.values[:, 0, 0], [test.effect, test.sd, *test.conf_int().T], atol=1e-8)


@pytest.mark.parametrize("line", ["", "x + "])
def test_a_smooth_is_whole_and_centred(line, rows):
    curve = curves(Linear(formula=f"{line}s(x) + a * z + (1 | g)").fit(rows, "y"))[f"{line}s(x)"]
    mean, sd, _, _ = curve.values[:, 0, 0]
    truth = np.sin(2 * np.array(curve.axes["x"])) - np.sin(2 * rows["x"].to_numpy()).mean()
    assert (abs(mean - truth) < 3.5 * sd).all()
    assert sd.max() < 0.2


@pytest.mark.parametrize(
    ("kind", "target", "formula"),
    [(Linear, "y", "s(x, by=a) + (x | g)"), (Linear, "y", "s(x, z) + a"), (Logistic, "kind", "a * x + z")],
)
def test_a_panel_of_several_columns_matches_draws(kind, target, formula, rows):
    model = kind(formula=formula).fit(rows, target)
    [curve] = [each for each in curves(model).values() if "x" in each.axes]
    points = [axis.ravel() for axis in np.meshgrid(*curve.axes.values(), indexing="ij")]
    along = rows[np.zeros(len(points[0]), int)].with_columns(map(pl.Series, curve.axes, points))
    grid = pl.concat(along.with_columns(**{name: pl.lit(at) for name, at in each.items()}) for each in curve.series)
    grid = grid.with_columns(g=0)
    draws = model.sample_scores(grid, 3000, random_state=0).reshape(3000, len(grid), -1)
    if "| g" in formula:  # the level's own slope is no part of the panel
        slopes = model.sample_coef(3000, random_state=0)[0][:, model.coef_names_.index("g=0:x")]
        draws -= np.outer(slopes, grid["x"])[..., None]
    draws -= draws.mean(axis=1, keepdims=True)
    expected = [draws.mean(axis=0), draws.std(axis=0), *np.quantile(draws, [0.025, 0.975], axis=0)]
    found = curve.values.reshape(4, -1, len(grid)).swapaxes(1, 2)
    assert (abs(found - expected) / found[1]).max() < 0.25


def test_a_transform_may_lack_values_on_the_grid(rows):
    table = rows.with_columns(z=pl.col("x") + pl.col("w") / 10)
    found = curves(Linear(formula="sqrt(z - x) + log(w)").fit(table, "y"))
    assert 0 < np.isnan(found["sqrt(z - x)"].values).mean() < 1
    assert np.isfinite(found["log(w)"].values).all()


def test_panels(rows):
    model = Linear(formula="w + s(x) + a * z + (1 | g)").fit(rows, "y")
    figure = lb.plot.terms(model, figure=Figure())
    assert [ax.get_title() for ax in figure.axes] == ["w", "a:z", "s(x)", "(1 | g)"]
    assert figure.axes[-1].get_xlabel() == "25 levels, lowest first"
    assert [ax.get_title() for ax in lb.plot.terms(model, most=2, figure=Figure()).axes] == ["a:z", "s(x)"]
    with pytest.raises(lb.InputError, match="only an intercept"):
        lb.plot.terms(Linear(formula="1").fit(rows, "y"))
    with pytest.raises(lb.InputError, match="Use a regression"):
        lb.plot.terms(lb.NaiveBayes().fit(rows, "kind"))


def test_effects_and_reasons(rows, tmp_path):
    model = Linear(formula="log(w) + x + s(x) + a * z + (1 | g)").fit(rows, "y")
    conditions = {effect.term: effect.condition for effect in strongest_effects(model, 0.95, 100)}
    interaction = dict.fromkeys(["a=q:z", "a=r:z"], "interaction")
    assert conditions == {"log(w)": "", "z": "where a=p", "a=q": "where z=0", "a=r": "where z=0", **interaction}
    text = report_text(model, rows, tmp_path)
    assert re.findall(r'"row">([^<]*(?:rises by|against))', text) == ["log(w) rises by"]
    assert "the effect of one depends on the other" in text
    reasons = main_reasons(model, rows, rows["y"], 10)
    assert reasons.width == 2 * len(model.terms_)
    assert {"s(x)", "(1 | g)"} <= set(reasons["reason_1"])
    total = reasons.select(pl.selectors.numeric()).to_numpy().sum(axis=1)
    assert np.ptp(model.predict(rows) - total) < 1e-9
    lb.plot.prediction_band(model, rows, ax=Figure().subplots())
    with pytest.raises(lb.InputError, match=r"Use lb\.plot\.terms"):
        lb.plot.coefficients(Linear(formula="s(x)").fit(rows, "y"))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("formula", ["town", "town * x", "s(x, by=town)", "(x | town)", "a * town", "(1 | town:a)"])
def test_rare_levels_and_words_are_not_named(formula, is_weighted, rows, tmp_path):
    table = rows.with_columns(
        town=np.array(["Atiny"] * 9 + ["Bigtown"] * 191 + ["Midtown"] * 100),
        note=np.array(["secret " * 20] * 9 + ["usual"] * 191 + ["plain"] * 100),
        n=np.array([50] * 9 + [1] * 291),
    )
    model = Linear(formula=f"{formula} + text(note)").fit(table, "y", sample_weight="n" if is_weighted else None)
    text = report_text(model, table, tmp_path)
    assert [word for word in ("Atiny", "secret") if word in text] == []
    assert text.count("Bigtown") > 1
    assert text.count("usual") > 1


def test_a_dot_leaves_out_weights_and_offsets(rows):
    table = rows["x", "w"].with_columns(n=rows["g"] + 1, count=(rows["z"] * rows["w"]).round())
    model = lb.BayesianPoissonRegression(formula=".").fit(table, "count", sample_weight="n", offset="w")
    assert model.terms_ == ["x"]
    ranked = lb.compare({"dot": model, "x": lb.BayesianPoissonRegression(formula="x")}, table, folds=2)
    assert_allclose(ranked.columns["difference"], 0, atol=1e-9)


def test_the_report_of_an_intercept(rows, tmp_path):
    assert "no effect that can be shown" in report_text(Linear(formula="1").fit(rows, "y"), rows, tmp_path)
