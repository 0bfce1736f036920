"""Formulas give R's coefficients, and all that other regressions have."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import linbayes as lb
from linbayes.solvers.choice import Shape

Linear, Logistic, Poisson = lb.BayesianLinearRegression, lb.BayesianLogisticRegression, lb.BayesianPoissonRegression
pytestmark = pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")
EVERYTHING = "a * x + s(z) + s(w, period=1) + (x | id) + (1 | a:b) + poly(w, 2)"


def table(rows=600, ids=30, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"x": 50 + random.normal(size=rows), "z": random.uniform(1, 5, rows), "w": random.random(rows)}
    )
    frame = frame.assign(
        a=random.choice(list("pqr"), rows), b=random.choice(["no", "yes"], rows), id=random.integers(ids, size=rows)
    )
    own = random.normal(size=(ids, 2)) @ [[1, 0.3], [0, 0.4]]
    eta = (frame.x - 50) * (own[frame.id, 1] + (frame.a == "q")) + own[frame.id, 0] + np.sin(2 * frame.z)
    return frame.assign(y=eta + random.normal(size=rows), event=random.random(rows) < expit(eta))


def as_ours(name):
    parts = [part.replace("[T.", "=").replace("[", "=").rstrip("]").replace("np.", "") for part in name.split(":")]
    return frozenset(part.replace("Intercept", "intercept").replace("**", "^").replace(" ^ ", "^") for part in parts)


@pytest.mark.parametrize(("prior", "tolerance"), [(None, 1e-7), ("weak", 0.12)])
@pytest.mark.parametrize(
    "formula",
    ["x * z", "a * x", "a * b", "a * b * x", "a + a:x", "0 + a * b", "(x + z + a)^2", "log(z) + I(w^2) + x:z", "1"],
)
def test_coefficients_are_r_s(formula, prior, tolerance):
    rows = table(3000)
    peer = smf.ols("y ~ " + formula.replace("^", "**").replace("log", "np.log"), rows).fit()
    found = Linear(prior, formula=formula).fit(rows, "y").summary().to_frame()
    ours = {frozenset(row["term"].split(":")): row for row in found.iter_rows(named=True)}
    assert ours.keys() == set(map(as_ours, peer.params.index))
    for name, estimate in peer.params.items():
        row = ours[as_ours(name)]
        assert_allclose([row["mean"], row["sd"]], [estimate, peer.bse[name]], atol=tolerance * peer.bse[name])


def test_an_interaction_depends_on_no_origin_or_reference():
    rows = table(40)
    moved = rows.assign(x=rows.x + 2000)
    first = Linear(formula="a * b * x").fit(rows, "y")
    second = Linear(formula='C(a, reference="r") * b * x').fit(moved, "y")
    assert second.references_["a"] == "a=r"
    assert_allclose(first.predict_interval(rows), second.predict_interval(moved), atol=1e-6)


def test_poly_and_an_offset():
    rows = table()
    peer = smf.ols("I(y - w) ~ z + I(z**2) + I(z**3)", rows).fit()
    model = Linear(None, formula="poly(z, 3) + offset(w)").fit(rows, "y")
    assert_allclose(model.predict(rows), peer.fittedvalues + rows.w, atol=1e-9)
    assert_allclose(model.coef_sd_, model.noise_sd_)  # as they are for orthonormal columns


@pytest.mark.parametrize(("kind", "target"), [(Linear, "y"), (Logistic, "event"), (Logistic, "a")])
def test_every_way_in_and_out(kind, target, tmp_path):
    rows = table()
    rows.loc[:5, ["x", "z", "b", "id"]] = None
    formula = EVERYTHING if target != "a" else "s(z, k=5) + (x | b)"
    model = kind(formula=formula).fit(rows, target)

    def scores(model):
        return model.predict(rows) if kind is Linear else model.predict_proba(rows)

    rows.to_parquet(tmp_path / "t.parquet", row_group_size=200)
    for source in lb.scan(tmp_path / "t.parquet"), dd.from_pandas(rows, 2):
        assert_allclose(scores(kind(formula=formula).fit(source, target)), scores(model), atol=2e-3)
    model.save(tmp_path / "m.lbm")
    loaded = lb.load(tmp_path / "m.lbm")
    assert_allclose(scores(loaded), scores(model))
    assert str(loaded.summary()) == str(model.summary())
    assert len(str(model.summary()).splitlines()) < 35
    parts = model.explain(rows[10:12])
    totals = parts.group_by(parts.columns[:-2], maintain_order=True).agg(pl.sum("contribution"))["contribution"]
    assert_allclose(totals, model.sample_scores(rows[10:12], 4000, 0).mean(axis=0).ravel(), atol=0.06)
    lb.write_report(model, rows, out=tmp_path / "report.html")


def test_a_stream_with_new_levels_equals_the_single_fit():
    rows = table().sort_values(["id", "a"], ascending=False)
    formula = "a * b + (1 | id) + (1 | id:b)"
    whole, model = Linear(formula=formula).fit(rows, "y"), Linear(formula=formula)
    for first, last in (0, 9), (9, 200), (200, None):
        model.partial_fit(rows[first:last], "y")
    merged = Linear(formula=formula).fit(rows[:300], "y").merge(Linear(formula=formula).fit(rows[300:], "y"))
    for each in model, merged:
        assert_allclose(each.predict_interval(rows), whole.predict_interval(rows), atol=1e-6)


@pytest.mark.parametrize(("kind", "target"), [(Linear, "y"), (Logistic, "event")])
def test_a_stream_keeps_its_first_knots(kind, target):
    rows = table(1500)
    whole, model = kind(formula=EVERYTHING).fit(rows, target), kind(formula=EVERYTHING)
    for first in range(0, 1500, 500):
        model.partial_fit(rows[first : first + 500], target)
    ours, single = (each.sample_scores(rows[:100], 2000, 0) for each in (model, whole))
    assert np.mean(abs(ours.mean(axis=0) - single.mean(axis=0)) / single.std(axis=0)) < 0.25


def test_one_row_cannot_place_the_knots():
    with pytest.raises(lb.InputError, match="first batch fixes"):
        Linear(formula="s(z)").partial_fit(table()[:1], "y")


@pytest.mark.parametrize("prior", ["auto", lb.Normal(10)], ids=str)
def test_uncorrelated_slopes_have_no_origin_either(prior):
    rows = table()
    moved = rows.assign(x=rows.x + 2000)
    first, second = (Linear(prior, formula="x + (x || id)").fit(each, "y") for each in (rows, moved))
    assert_allclose(first.predict(rows), second.predict(moved), atol=1e-6)


def test_models_of_other_knots_do_not_merge():
    first, second = (Linear(formula="s(z)").fit(table(seed=seed), "y") for seed in (0, 1))
    with pytest.raises(lb.InputError, match="knots"):
        first.merge(second)


@pytest.mark.parametrize(("kind", "target"), [(Linear, "y"), (Logistic, "event")])
@pytest.mark.parametrize("formula", ["x + (x | id)", "a * x + (x | id) + (1 | a:b)", "x + (0 + x | id) + a"])
def test_block_elimination_equals_the_dense_solver(kind, target, formula, monkeypatch):
    rows = table(2000, 270)
    new = rows[:20].assign(id=[*range(10), *range(1000, 1010)])
    fits = []
    monkeypatch.setattr("linbayes.solvers.choice.SMALL", 0)
    for name in "dense", "block":
        monkeypatch.setattr(Shape, "costs", lambda _, name=name: {name: 0})
        fits.append(kind(None, formula=formula).fit(rows, target))
        assert fits[-1].diagnostics_.solver == name
    dense, block = fits
    assert abs((block.coef_ - dense.coef_) / dense.coef_sd_).max() < 1e-3
    assert_allclose(block.coef_sd_, dense.coef_sd_, rtol=1e-3)
    assert_allclose(block.predict_interval(new), dense.predict_interval(new), atol=1e-3)


def test_a_new_level_has_the_population_s_interval():
    model = Linear(formula="a * x + s(z) + (x | id)").fit(table(4000, 200), "y")
    new = table(4000, 2000, seed=1)
    lower, upper = model.predict_interval(new.assign(id=-1))
    assert_allclose(model.predict_interval(new, groups=False), [lower, upper])
    is_held = (lower < new.y) & (new.y < upper)
    for part in new.x < 49, new.x > 51, new.x > 0:
        assert 0.92 < is_held[part].mean() < 0.98


def test_smooths_by_group_of_two_columns_and_beyond_the_range():
    rows = table(3000)
    noise = np.random.default_rng(1).normal(0, 0.3, 3000)
    for formula, truth in [
        ("s(z, by=b)", np.where(rows.b == "no", np.sin(2 * rows.z), rows.z)),
        ("s(z, w)", np.sin(rows.z + 3 * rows.w)),
        ("s(z) + s(z, period=0.5)", np.sin(4 * np.pi * rows.z) + np.log(rows.z)),
        ("s(z, period=2)", np.sin(np.pi * rows.z) ** 3),
    ]:
        model = Linear(formula=formula).fit(rows, truth + noise)
        assert np.std(model.predict(rows) - truth) < 0.05, formula
    model = Linear(formula="s(z)").fit(rows, np.sin(2 * rows.z) + noise)
    mean, sd = model.predict(pd.DataFrame({"z": [5, 6, 7, 9]}), return_std=True)
    assert abs(mean).max() < 3
    assert (np.diff(sd) > 0).all()


def test_words(reference):
    sms = lb.read_table(next((reference / "tables").glob("sms_spam*")))[:1500]
    label, text = sms.columns
    model = Logistic(formula=f"text({text})").fit(sms[:500], label).partial_fit(sms[500:800], label)
    assert model.score(sms[800:], sms[label][800:]) > 0.96


def test_degenerate_terms():
    rows = table(60).assign(one="same", own=np.arange(60), three=np.arange(60) % 3, two=np.arange(60) % 2)
    plain = Linear(formula="x").fit(rows, "y")
    assert_allclose(Linear(formula="x + (1 | one)").fit(rows, "y").predict(rows), plain.predict(rows), atol=0.01)
    assert_allclose(
        Linear(formula="s(two)").fit(rows, "y").predict(rows), Linear(formula="two").fit(rows, "y").predict(rows)
    )
    peaked = 5 * (rows.three == 1) + rows.w / 10
    assert_allclose(
        Linear(formula="s(three)").fit(rows, peaked).predict(rows),
        peaked.groupby(rows.three).transform("mean"),
        atol=0.01,
    )
    with pytest.raises(lb.IdentifiabilityError, match="only one row"):
        Linear(formula="x + (1 | own)").fit(rows, "y")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("log(x - 50)", "no finite value in row"),
        ("s(a)", "needs numbers"),
        ("log(a)", "is a category"),
        ("(a | id)", r"Write \(1 \| id\) \+ \(1 \| id:a\)"),
        ('C(a, reference="s")', "no level 's'"),
        ("C(x):C(z)", "combinations of levels; the limit"),
        ("s(z, by=C(x))", "numeric columns; the limit"),
        ("xx", "Did you mean x"),
    ],
)
def test_mistakes(formula, message):
    with pytest.raises(lb.InputError, match=message):
        Linear(formula=formula).fit(table(), "y")


@pytest.mark.parametrize(("kind", "target"), [(Linear, "y"), (Logistic, "event"), (Logistic, "a")])
@pytest.mark.parametrize("formula", ["x + s(z, k=8) + s(w)", "s(z, by=b) + (1 | id)"])
def test_a_long_table_s_curves_are_never_made_whole(kind, target, formula, monkeypatch):
    rows = table(1000, 4)
    weight = np.arange(1000) % 3
    whole = kind(None, formula=formula).fit(rows, target, weight)
    monkeypatch.setattr("linbayes.inference.formulas._KEPT", 0)
    model = kind(None, formula=formula).fit(rows, target, weight)
    assert_allclose(model.sample_scores(rows[:50], 2, 0), whole.sample_scores(rows[:50], 2, 0), atol=2e-3)


def test_rows_of_no_weight_are_as_if_absent():
    rows = table().assign(g=lambda rows: "g" + rows.id.astype(str))
    is_kept = (rows.id > 3) & (rows.a != "r")
    formula = "a * x + s(z) + (1 | g) + (1 | id:b)"
    weighted, fewer = (
        Linear(formula=formula).fit(rows, "y", 1 * is_kept),
        Linear(formula=formula).fit(rows[is_kept], "y"),
    )
    assert_allclose(weighted.coef_, fewer.coef_, atol=1e-8)


@pytest.mark.parametrize("prior", ["auto", None])
def test_a_missing_level_is_listed_once(prior):
    rows = table()
    rows.loc[:20, "a"] = None
    model = Linear(prior, formula="a * b + a * x").fit(rows, "y")
    assert [name for name in model.coef_names_ if "missing" in name] == ["a (missing)", "a (missing):x"]
    coef = dict(zip(model.coef_names_, model.coef_, strict=True))
    expected = model.intercept_ + coef["a (missing)"] + 50 * (coef["x"] + coef["a (missing):x"])
    assert model.predict({"a": None, "b": "no", "x": 50}) == pytest.approx(expected)


def test_several_classes_have_no_offset():
    with pytest.raises(lb.InputError, match="offset"):
        Logistic(formula="x + offset(w)").fit(table(), "a")
