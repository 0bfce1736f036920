import json
import runpy

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression

import linbayes as lb

Model = lb.BayesianLogisticRegression


def simulate(rows=300, columns=4, classes=2, seed=0, size=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    scores = X @ random.normal(0, size / np.sqrt(2), (columns, classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def distance_from_mode(model, X, y, sd):
    """Newton's next step under N(0, sd²) slopes, in posterior sds, computed plainly."""
    X = np.column_stack([np.asarray(X, float), np.ones(len(y))])
    coef, precision = (np.append(model.coef_, model.intercept_), np.append(np.full(X.shape[1] - 1, sd**-2.0), 0))
    p = expit(X @ coef)
    cov = np.linalg.inv(X.T @ (X * (p * (1 - p))[:, None]) + np.diag(precision))
    assert_allclose(model.posterior_.sd, np.sqrt(np.diag(cov)), rtol=2e-3)
    return abs(cov @ (X.T @ (p - y) + precision * coef) / np.sqrt(np.diag(cov))).max()


@pytest.mark.parametrize(
    ("name", "table", "target", "drop"),
    [("pima", "pima_tr", "type", []), ("wells", "wells", "switch", []), ("birthwt", "birthwt", "low", ["bwt"])],
)
def test_flat_prior_matches_r(reference, name, table, target, drop):
    expected = json.loads((reference / f"expected/glm_{name}.json").read_text())
    model = Model(prior=None).fit(pd.read_csv(reference / f"tables/{table}.csv").drop(columns=drop), target)
    assert [name.replace("=", "") for name in model.coef_names_] == expected["terms"][1:]
    assert_allclose(np.append(model.intercept_, model.coef_), expected["coef"], rtol=1e-6)
    assert_allclose(np.append(model.intercept_sd_, model.coef_sd_), expected["se"], rtol=1e-6)


def test_flat_softmax_matches_multinom(reference):
    expected = json.loads((reference / "expected/multinom_vehicle.json").read_text())
    table = pl.read_csv(reference / "tables/vehicle.csv")
    assert_allclose(
        Model(prior=None).fit(table, "Class").predict_proba(table[:20]), expected["prob_first20"], atol=1e-4
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_flat_prior_matches_statsmodels(intercept):
    X, y = simulate()
    peer = sm.Logit(y, sm.add_constant(X, prepend=False) if intercept else X).fit(disp=0, tol=1e-12)
    model = Model(prior=None, fit_intercept=intercept).fit(X, y)
    assert_allclose(model.posterior_.mean, peer.params, rtol=1e-7)
    assert_allclose(model.posterior_.cov, peer.cov_params(), rtol=1e-5)
    assert_allclose(np.vstack(model.coef_interval(0.9)).T, peer.conf_int(0.1)[:4], rtol=1e-6)
    assert_allclose(model.predict_proba(X)[:, 1], peer.predict(), rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("intercept", [True, False])
def test_normal_prior_has_scikit_learns_mode(classes, intercept):
    X, y = simulate(classes=classes)
    peer = LogisticRegression(C=0.25, solver="newton-cg", tol=1e-12, fit_intercept=intercept).fit(X + 1, y)
    model = Model(lb.Normal(0.5), "laplace", intercept).fit(X + 1, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-7)


def test_normal_prior_by_column():
    X, y = simulate(columns=2)
    frame = pl.DataFrame(X, ["a", "b"])
    model = Model(lb.Normal({"a": 1e-6, "b": 1}, mean={"a": 3})).fit(frame, y)
    assert model.coef_[0, 0] == pytest.approx(3, abs=1e-6)
    with pytest.raises(lb.InputError, match="no sd for 'b'"):
        Model(lb.Normal({"a": 1})).fit(frame, y)
    with pytest.raises(lb.InputError, match="'c'"):
        Model(lb.Normal(1, mean={"c": 1})).fit(frame, y)


def test_weak_prior_is_per_sd_step_and_nonzero():
    X, y = simulate(columns=3)
    X[:, 1], X[:, 2] = 3 + 4 * (X[:, 1] > 0), X[:, 2] * (X[:, 2] > 1)
    steps = np.array([X[:, 0].std(), 4, np.sqrt(np.mean(X[X[:, 2] != 0, 2] ** 2))])
    assert_allclose(Model("weak").fit(X, y).coef_, Model(lb.Normal(2.5 / steps)).fit(X, y).coef_, rtol=1e-8)


@pytest.mark.parametrize("variant", ["plain", "sorted", "rare class", "rare flag", "float32", "fortran"])
def test_large_fits_reach_the_mode(variant):
    X, y = simulate(120_000, 12, size=0.3)
    if variant == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif variant == "rare class":
        y = y * (np.arange(len(y)) % 500 == 0)
    elif variant == "rare flag":
        X[:, 0], X[5:13, 0], y[5:13] = 0, 1, 1
    X = X.astype(np.float32) if variant == "float32" else np.asfortranarray(X) if variant == "fortran" else X
    assert distance_from_mode(Model(lb.Normal(2), "laplace").fit(X, y), X, y, 2) < 1e-3


def test_large_softmax_reaches_the_mode():
    X, y = simulate(60_000, 8, classes=5, size=0.4)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    model = Model(lb.Normal(1), "laplace").fit(X, y)
    assert abs((model.coef_ - peer.coef_) / model.coef_sd_).max() < 1e-3


def test_classes_sum_to_zero_and_shrink():
    X, y = simulate(20_000, classes=3)
    frame = pl.DataFrame({"x": X[:, 0], "g": np.array(list("abcd"))[np.digitize(X[:, 1], [-1, 0, 1])]})
    model = Model().fit(frame, y)
    coef, intercept = model.sample_coef(4000, 0)
    assert abs(coef.sum(axis=1)).max() + abs(intercept.sum(axis=1)).max() < 1e-12
    assert model.coef_sd_.max() < 0.05 * 2**0.5  # of a difference of two levels
    assert_allclose(coef.std(axis=0), model.coef_sd_, rtol=0.05)
    assert len(model.posterior_.names) == 2 * 5
    assert model.sample_scores(frame[:7], 3, 0).shape == (3, 7, 3)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_and_their_intervals_follow_the_posterior(classes):
    X, y = simulate(40, 2, classes)
    model, new = Model("weak", "laplace").fit(X, y), X[:6] * [[1], [1], [3], [3], [30], [300]]
    scores = model.sample_scores(new, 400_000, 0)
    draws = softmax(scores if classes > 2 else np.stack([0 * scores, scores], axis=2), axis=2)
    assert_allclose(model.predict_proba(new), draws.mean(axis=0), atol=5e-3)
    assert_allclose(model.predict_interval(new[:4], 0.9), np.quantile(draws[:, :4], [0.05, 0.95], axis=0), atol=0.01)


def separated():
    X, _ = simulate(60, 2)
    return pd.DataFrame({"x1": X[:, 0], "x2": X[:, 1]}), X[:, 1] > 0, "x2"


def flagged():
    X, y = simulate(308, 2)
    y[:8] = 1
    return pd.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "flag": 1 * (np.arange(308) < 8)}), y, "flag"


def far_class():
    X, y = simulate(150, 2)
    y[:50], X[:50, 1] = 2, X[:50, 1] + 20
    return pd.DataFrame({"x1": X[:, 0], "far": X[:, 1]}), y, "far"


@pytest.mark.parametrize("case", [separated, flagged, far_class])
def test_separation(case):
    X, y, culprit = case()
    model = Model().fit(X, y)
    assert np.isfinite(model.coef_interval()).all()
    assert model.coef_sd_[:, -1].max() * model.coef_scale_[-1] > 0.5
    with pytest.raises(lb.SeparationError, match=f"by '{culprit}'"):
        Model(prior=None).fit(X, y)


def test_all_dummies_beside_the_intercept():
    X, y = simulate()
    frame = pd.get_dummies(pd.Series(list("abc") * 100), dtype=int).assign(x=X[:, 0])
    assert Model().fit(frame, y).coef_sd_.max() < 2.5
    with pytest.raises(lb.IdentifiabilityError, match=r"'a', 'b', 'c', 'intercept' are aliased"):
        Model(prior=None).fit(frame, y)


@pytest.mark.parametrize("prior", ["auto", None])
@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 86400), (1.7e12, 8.64e7), (0, 1e-8)])
def test_units_and_origin_change_no_probability(prior, origin, unit):
    X, y = simulate()
    moved = X * [unit, 1, 1, 1] + [origin, 0, 0, 0]
    assert_allclose(Model(prior).fit(moved, y).predict_proba(moved), Model(prior).fit(X, y).predict_proba(X), atol=1e-8)


def test_float32_gives_the_float64_answer():
    X, y = simulate(columns=2)
    X = (X * [3, 5e4] + [2015, 3e5]).astype(np.float32)
    assert_allclose(Model().fit(X, y).predict_proba(X), Model().fit(X.astype(float), y).predict_proba(X), atol=1e-12)


def test_heavy_tails_reach_the_mode():
    for seed in range(60):
        random = np.random.default_rng(seed)
        X = random.standard_t(3, (25, 2)) ** 3
        y = random.random(25) < expit(X @ [1, -1])
        assert distance_from_mode(Model(lb.Normal(2.5), "laplace").fit(X, y), X, y, 2.5) < 1e-6


def test_rare_positives_reach_the_mode():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 1))
    y = random.random(4000) < expit(0.6 * X[:, 0] - 6)
    assert distance_from_mode(Model(lb.Normal(2.5), "laplace").fit(X, y), X, y, 2.5) < 1e-6


@pytest.mark.parametrize("classes", [2, 3])
def test_far_rows_have_finite_logs(classes):
    X, y = simulate(5000, 1, classes)
    far = np.array([[2000.0], [-2000.0]])
    logs = Model().fit(X, y).predict_log_proba(far)
    assert np.isfinite(logs).all()
    assert logs.min() < -20
    assert_allclose(np.exp(logs).sum(axis=1), 1)
    flat = Model(prior=None).fit(X, y)
    scores = far @ flat.coef_.T + flat.intercept_
    assert_allclose(flat.predict_log_proba(far), log_softmax(scores if classes > 2 else scores * [0, 1], axis=1))


def test_wide_sparse_input_has_the_peers_mode_and_the_inverse_hessian():
    random = np.random.default_rng(0)
    X = sparse.random_array((6000, 3000), density=0.01, format="csr", rng=random, data_sampler=random.standard_normal)
    y = random.random(6000) < expit(X @ random.normal(0, 0.3, 3000))
    model = Model(lb.Normal(0.5), "laplace").fit(X, y)
    peer = LogisticRegression(C=0.25, solver="newton-cg", tol=1e-10).fit(X, y)
    assert abs((model.coef_ - peer.coef_) / model.coef_sd_).max() < 1e-3
    p, full = peer.predict_proba(X)[:, 1], sparse.hstack([X, np.ones((6000, 1))]).tocsr()
    hessian = (full.T @ (full * (p * (1 - p))[:, None])).toarray() + np.diag([4.0] * 3000 + [0])
    assert_allclose(model.coef_sd_[0], lb.Gaussian.from_precision(np.zeros(3001), hessian).sd[:-1], rtol=1e-3)
    with pytest.raises(lb.LimitError, match="prior=None"):
        Model(prior=None).fit(X, y)


def test_wide_softmax_ignores_the_order_of_classes():
    X = sparse.random_array((2000, 1500), density=0.01, format="csr", rng=0)
    y = np.random.default_rng(0).choice(3, 2000, p=[0.6, 0.3, 0.1])
    one, other = (Model(lb.Normal(1)).fit(X, labels) for labels in (y, 2 - y))
    assert_allclose(one.coef_sd_, other.coef_sd_[::-1], rtol=1e-3)
    assert_allclose(one.predict_proba(X), other.predict_proba(X)[:, ::-1], atol=5e-3)


def test_thousands_of_levels():
    random = np.random.default_rng(0)
    effects, codes = random.normal(size=5000), random.integers(5000, size=60_000)
    frame = pl.DataFrame({"shop": codes.astype(str), "y": random.random(60_000) < expit(effects[codes])})
    model = Model().fit(frame, "y")
    truth = effects[[int(name.removeprefix("shop=")) for name in model.coef_names_]]
    lower, upper = model.coef_interval(0.9)
    assert 0.85 < np.mean((lower < truth) & (truth < upper)) < 0.95


@pytest.mark.parametrize(
    ("table", "target", "least"), [("titanic", "Survived", 0.8), ("german_credit", "credit_risk", 0.75)]
)
def test_real_tables_fit_as_they_are(reference, table, target, least):
    frame = pd.read_csv(reference / f"tables/{table}.csv")
    assert Model().fit(frame, target).score(frame, target) > least


def test_adult(reference):
    train, test = (pl.read_csv(reference / f"tables/adult_{part}.csv") for part in ("train", "test"))
    assert Model().fit(train, "income").score(test, "income") >= 0.85


def test_summary_reads_well_and_keeps_text_as_text():
    X, y = simulate(columns=2)
    model = Model().fit(pd.DataFrame(X, columns=["<script>", "[bold]\x1b[2J"]), y)
    summary = model.summary()
    assert "[bold]\\x1b[2J" in str(summary)
    assert "&lt;script&gt;" in summary._repr_html_()
    assert_allclose(summary.to_frame()["odds ratio"][:2], np.exp(model.coef_[0]))


@pytest.mark.parametrize(("columns", "tolerance"), [(10, 0.25), (50, 0.5)])
def test_batches_end_near_the_single_fit(columns, tolerance):
    X, y = simulate(10_000, columns, size=0.3)
    model, whole = Model(), Model().fit(X, y)
    for first in range(0, 10_000, 500):
        model.partial_fit(X[first : first + 500], y[first : first + 500])
    assert abs((model.coef_ - whole.coef_) / whole.coef_sd_).max() < tolerance


@pytest.mark.parametrize("classes", [2, 3])
def test_one_row_at_a_time_with_a_late_level(classes):
    X, y = simulate(200, 2, classes)
    frame = pl.DataFrame(X, ["a", "b"]).with_columns(g=pl.Series(["u"] * 120 + ["t", "u"] * 40))
    model, whole = Model("weak"), Model("weak").fit(frame, y)
    for row in range(200):
        model.partial_fit(frame[row], y[row : row + 1], classes=range(classes))
    assert (model.references_, whole.references_) == ({"g": "g=u"}, {"g": "g=t"})
    assert abs((model.coef_ * [1, 1, -1] - whole.coef_) / whole.coef_sd_).max() < 1
    assert_allclose(model.coef_sd_, whole.coef_sd_, rtol=0.25)


def test_first_batch_with_one_class():
    X, y = simulate()
    with pytest.raises(lb.InputError, match="classes="):
        Model().partial_fit(X[y == 1], y[y == 1])
    with pytest.raises(lb.InputError, match="does not list"):
        Model().partial_fit(X, y + 1, classes=[0, 1])
    model = Model().partial_fit(X[y == 1], y[y == 1], classes={0, 1})
    assert 0.9 < model.predict_proba(X)[:, 1].mean() < 1
    with pytest.raises(lb.InputError, match="no class '7'"):
        model.partial_fit(X[:1], [7])


def test_forgetting_follows_drift_and_survives_a_still_stretch():
    X, y = simulate(3000, 1, size=2, seed=3)
    model = Model(forgetting=0.99)
    for labels in (y, 1 - y):
        for first in range(0, 3000, 100):
            model.partial_fit(X[first : first + 100], labels[first : first + 100])
    truth = Model().fit(X, 1 - y).coef_
    assert abs(model.coef_ - truth) < 3 * model.coef_sd_
    for _ in range(100):
        model.partial_fit(np.ones((1000, 1)), np.zeros(1000, int))
    assert model.coef_sd_ < 10
    model.partial_fit(X[:1000], y[:1000])
    assert abs(model.coef_ + truth) < 3 * model.coef_sd_


def test_evidence_prior_maximises_the_evidence():
    X, y = simulate(400, 10, size=0.4)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def loss(u):
        return u**2 / 2 - Model(lb.Normal(np.exp(u)), "laplace").fit(X, y).log_evidence_

    best = Model(lb.Normal(np.exp(optimize.minimize_scalar(loss, (-2, 0)).x))).fit(X, y)
    assert_allclose(Model("evidence").fit(X, y).coef_, best.coef_, atol=0.01)


def test_ard_shrinks_idle_columns():
    X, y = simulate(300, 2, size=2)
    X = np.column_stack([X, np.random.default_rng(1).normal(size=(300, 20))])
    ard, shared = Model("ard").fit(X, y).coef_[0], Model("evidence").fit(X, y).coef_[0]
    assert np.median(abs(ard[2:])) < 0.6 * np.median(abs(shared[2:]))
    assert abs(ard[:2]).max() > 0.8 * abs(shared[:2]).max()


def test_the_bandit_example_learns(examples):
    result = runpy.run_path(str(examples / "bandit.py"))
    assert result["late"] < min(0.03, result["early"] / 2)
