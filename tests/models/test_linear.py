import json
import re
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, sparse, stats
from sklearn.linear_model import Ridge

import linbayes as lb

Model = lb.BayesianLinearRegression


def simulate(rows=100, columns=3, seed=0, noise=0.5):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    return X, 2 + X @ random.normal(size=columns) + noise * random.normal(size=rows)


@pytest.mark.parametrize(
    "name", ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]
)
def test_nist(reference, name):
    lines = (reference / f"nist/linear/{name}.dat").read_text().splitlines()
    coef, sd = np.array([line.split()[1:] for line in lines[:60] if re.match(r"\s+B\d+\s", line)], float).T
    y, *columns = np.loadtxt(lines[60:]).T
    intercept = not name.startswith("NoInt")
    X = np.array(columns).T if len(columns) > 1 else columns[0][:, None] ** np.arange(1, len(coef) + 1 - intercept)
    model = Model(prior=None, fit_intercept=intercept).fit(X, y)
    assert_allclose(
        np.append(model.intercept_, model.coef_)[-len(coef) :], coef, rtol=1e-7 if name == "Filip" else 1e-9
    )
    if sd.all():
        assert_allclose(
            np.append(model.intercept_sd_, model.coef_sd_)[-len(sd) :], sd, rtol=1e-6 if name == "Filip" else 1e-7
        )


@pytest.mark.parametrize(
    "name",
    [
        "earnings-logearn_interaction",
        "kidiq-kidscore_interaction",
        "kilpisjarvi_mod-kilpisjarvi",
        "mesquite-logmesquite",
        "nes2000-nes",
        "sblrc-blr",
    ],
)
def test_posteriordb(reference, name):
    expected = json.loads((reference / f"posteriordb/{name}.json").read_text())
    table = pd.read_csv(reference / "posteriordb" / expected["data"])
    X = np.column_stack([table.eval(term) for term in expected["terms"] if term != "1"]).astype(float)
    y, intercept = table.eval(expected["response"]), "1" in expected["terms"]
    prior = lb.Normal(10 if name == "sblrc-blr" else 1e6)
    if name.startswith("kilpisjarvi"):  # its intercept has a normal prior, so it goes in as a column of ones
        X, intercept = np.column_stack([np.ones(len(X)), X]), False
        prior = lb.Normal([100, 1 / 30], [9.31290322580645, 0])
    model, count = Model(prior, fit_intercept=intercept).fit(X, y), len(expected["terms"])
    mean = np.append(model.intercept_, model.coef_)[-count:]
    sds = np.append(model.intercept_sd_, model.coef_sd_)[-count:]
    assert abs((mean - expected["mean"][:-1]) / expected["sd"][:-1]).max() < 0.1
    assert_allclose(sds, expected["sd"][:-1], rtol=0.05)


@pytest.mark.parametrize("rows", [6, 100, 40_000])
def test_flat_prior_is_least_squares_with_students_t(rows):
    X, y = simulate(rows, 3 if rows < 1000 else 12)
    peer, model = sm.OLS(y, sm.add_constant(X, prepend=False)).fit(), Model(prior=None).fit(X, y)
    assert_allclose(model.posterior_.mean, peer.params, rtol=1e-10)
    assert_allclose(model.posterior_.sd, peer.bse, rtol=1e-10)
    assert_allclose(np.array(model.coef_interval()).T, peer.conf_int()[:-1], rtol=1e-9)
    assert_allclose(
        np.array(model.predict_interval(X, 0.9)).T, peer.get_prediction().conf_int(obs=True, alpha=0.1), atol=1e-9
    )
    assert model.noise_sd_ == pytest.approx(np.sqrt(peer.scale))
    mean, sd = model.predict(X, return_std=True)
    assert_allclose(model.predict_log_density(X, y), stats.t.logpdf(y, peer.df_resid, mean, sd))


@pytest.mark.parametrize(("rows", "columns"), [(50, 4), (12, 30)])
def test_known_noise_is_ridge_with_the_closed_form_evidence(rows, columns):
    X, y = simulate(rows, columns)
    model, ridge = Model(lb.Normal(2), noise_sd=0.5).fit(X, y), Ridge(alpha=0.5**2 / 2**2).fit(X, y)
    assert_allclose(np.append(model.coef_, model.intercept_), np.append(ridge.coef_, ridge.intercept_), rtol=1e-8)
    model = Model(lb.Normal(2, mean=0.3), noise_sd=0.5, fit_intercept=False).fit(X, y)
    marginal = stats.multivariate_normal(0.3 * X.sum(axis=1), 4 * X @ X.T + 0.25 * np.eye(rows))
    assert model.log_evidence_ == pytest.approx(marginal.logpdf(y), abs=1e-8)
    assert_allclose(model.posterior_.cov, np.linalg.inv(X.T @ X / 0.25 + np.eye(columns) / 4), atol=1e-10)


def test_a_widening_prior_tends_to_least_squares():
    X, y = simulate()
    assert_allclose(Model(lb.Normal(1e7), noise_sd=1).fit(X, y).coef_, Model(prior=None).fit(X, y).coef_, rtol=1e-11)


def test_learned_noise_matches_quadrature():
    X, y = simulate(8, 2)
    model, unit = Model(lb.Normal(1), fit_intercept=False).fit(X, y - 2), np.sqrt(np.mean((y - 2) ** 2))

    def terms(u):
        sd = np.exp(u)
        density = (
            stats.multivariate_normal(cov=X @ X.T + sd**2 * np.eye(8)).pdf(y - 2)
            * stats.gamma.pdf(sd, [0.1, 1.5], scale=[4 * unit, unit / 0.75]).mean()
            * sd
        )
        cov = np.linalg.inv(X.T @ X / sd**2 + np.eye(2))
        mean = cov @ X.T @ (y - 2) / sd**2
        return density * np.array([1, sd, *mean, *(np.diag(cov) + mean**2)])

    total = integrate.quad_vec(terms, -6, 4, epsrel=1e-10)[0]
    assert model.log_evidence_ == pytest.approx(np.log(total[0]))
    assert_allclose(
        [model.noise_sd_, *model.coef_, *(model.coef_sd_**2 + model.coef_**2)], total[1:] / total[0], rtol=1e-6
    )


@pytest.mark.parametrize(("rows", "repeats"), [(8, 700), (50, 150), (5000, 10)])
def test_prediction_intervals_cover(rows, repeats):
    covered = []
    for seed in range(repeats):
        X, y = simulate(rows + 500, 2, seed, noise=1)
        lower, upper = Model().fit(X[:rows], y[:rows]).predict_interval(X[rows:], 0.9)
        covered.append(np.mean((lower < y[rows:]) & (y[rows:] < upper)))
    assert 0.88 <= np.mean(covered) <= 0.92


def test_intervals_follow_a_drifting_stream():
    random = np.random.default_rng(0)
    X, slopes = random.normal(size=(6000, 3)), np.cumsum(random.normal(0, 0.02, (6000, 3)), axis=0)
    y = (X * slopes).sum(axis=1) + np.linspace(0.3, 2, 6000) * random.normal(size=6000)
    model, covered = Model(forgetting=0.99).fit(X[:100], y[:100]), []
    for first in range(100, 6000, 20):
        batch = slice(first, first + 20)
        lower, upper = model.predict_interval(X[batch], 0.9)
        covered.append((lower < y[batch]) & (y[batch] < upper))
        model.partial_fit(X[batch], y[batch])
    assert 0.85 <= np.mean(covered) <= 0.95
    assert model.noise_sd_ == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("settings", [{}, {"prior": "ard"}, {"fit_intercept": False}, {"forgetting": 0.98}])
def test_batches_and_halves_equal_the_single_fit(settings):
    X, y = simulate(90)
    X[[40, 70], 0], X[:30, 1] = np.nan, np.nan
    frame = pd.DataFrame(X + 5, columns=list("abc")).assign(g=[None] * 10 + ["q"] * 30 + ["p", "r"] * 25, y=y)
    whole, model = Model(**settings).fit(frame, "y"), Model(**settings)
    for first, last in [(0, 1), (1, 2), (2, 9), (9, 41), (41, 90)]:
        model.partial_fit(frame[first:last], "y")
    models = (
        [model]
        if "forgetting" in settings
        else [model, Model(**settings).fit(frame[:25], "y").merge(Model(**settings).fit(frame[25:], "y"))]
    )
    for each in models:
        found = dict.fromkeys(each.references_.values(), 0) | dict(zip(each.coef_names_, each.coef_, strict=True))
        assert found.keys() == {*whole.coef_names_, *whole.references_.values()}
        zero = found[whole.references_["g"]] if whole.references_ else 0  # a stream keeps its first reference
        assert_allclose(
            [found[name] - zero * name.startswith("g") for name in whole.coef_names_], whole.coef_, atol=1e-9
        )
        assert_allclose(each.predict_interval(frame), whole.predict_interval(frame), atol=1e-9)
        assert each.log_evidence_ == pytest.approx(whole.log_evidence_, abs=1e-8)


@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_the_target_has_no_units(unit):
    X, y = simulate(20)
    plain, scaled = Model().fit(X, y), Model().fit(X, unit * y)
    assert_allclose([*scaled.coef_, scaled.noise_sd_], unit * np.array([*plain.coef_, plain.noise_sd_]), rtol=1e-9)


@pytest.mark.parametrize("prior", ["auto", None])
def test_a_timestamp_column(prior):
    X, y = simulate()
    moved = X * [8.64e7, 1, 1] + [1.7e12, 0, 0]
    assert_allclose(Model(prior).fit(moved, y).predict(moved), Model(prior).fit(X, y).predict(X), atol=1e-9)


def test_many_float32_rows_far_from_zero():
    X, y = simulate(500_000, 2)
    X = (X * [1, 1e3] + [1000, 3e5]).astype(np.float32)
    centred = X.astype(float) - X.astype(float).mean(axis=0)
    assert_allclose(Model().fit(X, y).coef_, np.linalg.lstsq(centred, y - y.mean())[0], rtol=1e-6)


def test_many_ill_conditioned_rows_take_the_careful_route():
    x = np.random.default_rng(0).integers(1000, 1100, 200_000).astype(float)
    X = np.column_stack([x, x**2, x**3, x**4])
    assert_allclose(Model(prior=None).fit(X, 7 + X @ [5, -3, 2, 1]).coef_, [5, -3, 2, 1], rtol=1e-6)


def test_missing_cells_that_come_late():
    X, y = simulate(60_000, 8)
    X[-50:, 2] = np.nan
    filled = np.insert(np.where(np.isnan(X), np.nanmean(X, axis=0), X), 3, np.isnan(X[:, 2]), axis=1)
    assert_allclose(Model(prior=None).fit(X, y).coef_, sm.OLS(y, sm.add_constant(filled)).fit().params[1:], rtol=1e-8)


def test_fits_without_noise():
    X = np.repeat(simulate(20, 1)[0], 3, axis=1)
    y = 1 + 2 * X[:, 0]
    mean, sd = Model().fit(X, y).predict(X, return_std=True)
    assert_allclose(mean, y, atol=1e-9)
    assert ((sd > 0) & (sd < 1e-6)).all()


def test_aliased_columns_are_named():
    X, y = simulate()
    with pytest.raises(lb.IdentifiabilityError, match="'x0', 'x2', 'x3' are aliased"):
        Model(prior=None).fit(np.column_stack([X, X[:, 0] - X[:, 2]]), y)


def test_wide_sparse_input():
    random = np.random.default_rng(0)
    X = sparse.random_array((9000, 3000), density=0.005, format="csr", rng=random, data_sampler=random.standard_normal)
    y = 5 + X @ random.normal(0, 0.3, 3000) + random.normal(size=9000)
    model = Model().fit(X[:6000], y[:6000])
    assert model.noise_sd_ == pytest.approx(1, rel=0.05)
    for each in (model, Model().fit(X[:3000], y[:3000]).partial_fit(X[3000:6000], y[3000:6000])):
        lower, upper = each.predict_interval(X[6000:], 0.9)
        assert 0.86 < np.mean((lower < y[6000:]) & (y[6000:] < upper)) < 0.94
    known, ridge = Model(lb.Normal(0.3), noise_sd=1).fit(X, y), Ridge(alpha=1 / 0.09, tol=1e-12).fit(X, y)
    assert abs((known.coef_ - ridge.coef_) / known.coef_sd_).max() < 1e-3


def test_wide_halves_with_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(100, 2600))
    y = X[:, :5].sum(axis=1) + np.random.default_rng(1).normal(size=100)
    first = Model().fit(X[:50], y[:50])
    for model in (Model().fit(X, y), first.merge(Model().fit(X[50:], y[50:])), first.partial_fit(X[50:], y[50:])):
        assert model.score(X, y) > 0.7
        assert 0.2 < model.noise_sd_ < y.std()


def test_merge_forgets_as_one_fit_does():
    (X, y), model = simulate(), partial(Model, forgetting=0.9)
    assert_allclose(model().fit(X[:80], y[:80]).merge(model().fit(X[80:], y[80:])).coef_, model().fit(X, y).coef_)


def test_a_masked_target_is_missing():
    X, y = simulate()
    with pytest.raises(lb.InputError, match="in 1 of 100 rows"):
        Model().fit(X, np.ma.masked_array(y, np.arange(100) < 1))


def test_new_levels_can_make_a_model_wide():
    random = np.random.default_rng(0)
    codes = np.append(random.integers(20, size=500), random.integers(3000, size=30_000))
    frame = pl.DataFrame({"g": codes.astype(str), "y": 100 + np.sin(codes) + random.normal(0, 0.3, len(codes))})
    model = Model().fit(frame[:500], "y").partial_fit(frame[500:], "y")
    assert np.sqrt(np.mean((model.predict(frame) - 100 - np.sin(codes)) ** 2)) < 0.12
