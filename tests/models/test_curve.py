import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.integrate import solve_ivp

import linbayes as lb

nist = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "nist_curves.py")))

T = np.linspace(0, 5, 40)
EXACT = 3 * np.exp(-0.7 * T)
Y = EXACT + np.random.default_rng(0).normal(0, 0.02, len(T))
DESIGN = np.c_[np.ones(len(T)), T]


def decay(t, a, k):
    return a * np.exp(-k * t)


def decay_jacobian(t, a, k):
    return np.c_[np.exp(-k * t), -a * t * np.exp(-k * t)]


def single_decay(t, a, k):
    return np.float32(a) * np.exp(-np.float32(k) * t.astype(np.float32))


def line(t, a, b):
    return a + b * t


def product(t, a, b, k):
    return a * b * np.exp(-k * t)


BEST, COV = optimize.curve_fit(decay, T, Y, [3, 0.7], jac=decay_jacobian, ftol=1e-15, xtol=1e-15)
SD = np.sqrt(np.diag(COV))


@pytest.mark.parametrize("name", nist.MODELS)
def test_nist_from_both_starts(reference, name):
    problem = nist.read(reference, name)
    for start in problem.starts:
        fit = lb.fit_curve(nist.MODELS[name], problem.x, problem.y, start)
        assert nist.digits(fit.params, problem.params) >= 5
        # Lanczos1's residuals are 1e-13, so double precision holds three digits of them.
        assert nist.digits(fit.sd, problem.sd) >= (2.5 if name == "Lanczos1" else 4.5)


def test_nist_takes_few_evaluations(reference):
    calls = []
    for name, f in nist.MODELS.items():
        problem = nist.read(reference, name)
        for start in problem.starts:
            lb.fit_curve(lambda *arguments, f=f: calls.append(1) or f(*arguments), problem.x, problem.y, start)
    assert len(calls) < 6000  # curve_fit needs more than twice that


@pytest.mark.parametrize("start", [(1, 1), (0, 0), (100, 50), (-1, 3), (1, -5), (1e10, 1), (1e-20, 1e-20)])
@pytest.mark.parametrize("jacobian", [None, decay_jacobian])
def test_the_optimum_and_its_covariance(start, jacobian):
    fit = lb.fit_curve(decay, T, Y, start, jacobian=jacobian)
    assert_allclose(fit.params, BEST, rtol=1e-8)
    assert_allclose(fit.posterior.cov, COV, rtol=1e-5)
    assert_allclose(fit.residuals, Y - decay(T, *BEST), atol=1e-8)
    assert fit.trace[-1].value == pytest.approx(fit.residuals @ fit.residuals)


@pytest.mark.parametrize("start", [(1, 1), (0, 0)])
@pytest.mark.parametrize("returned", [np.float32, np.float64])
def test_data_and_model_in_float32(start, returned):
    def f(t, a, k):
        return single_decay(t, a, k).astype(returned)

    fit = lb.fit_curve(f, T.astype(np.float32), Y.astype(np.float32), start)
    assert_allclose(fit.params, BEST, rtol=1e-5)
    assert_allclose(fit.sd, SD, rtol=1e-3)
    assert_allclose(lb.fit_curve(f, T, EXACT.astype(np.float32), start).params, [3, 0.7], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("start", ["scaled", (0, 0), (1, 1)])
def test_nanoamps_and_nanoseconds(unit, start):
    units = np.array([unit, 1 / unit])
    fit = lb.fit_curve(decay, T * unit, Y * unit, units if start == "scaled" else start)
    assert_allclose(fit.params / units, BEST, rtol=1e-8)
    assert_allclose(fit.sd / units, SD, rtol=1e-5)


def test_no_noise():
    fit = lb.fit_curve(decay, T, EXACT, [1, 1])
    assert_allclose(fit.params, [3, 0.7], rtol=1e-14)
    assert (fit.sd > 0).all() and (fit.sd < 1e-14).all()
    assert np.isfinite(fit.predict_interval(T)).all()


@pytest.mark.parametrize("y", [Y, EXACT])
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (product, "cannot tell 'a', 'b' apart"),
        (lambda t, a, b, k: decay(t, a + b, k), "cannot tell 'a', 'b' apart"),
        (lambda t, a, k, shift: decay(t - shift, a, k), "cannot tell 'a', 'shift' apart"),
        (lambda t, a, b, k: single_decay(t, a, k) * np.float32(b), "cannot tell 'a', 'b' apart"),
        (lambda t, a, k, unused: decay(t, a, k), "do not determine 'unused':"),
    ],
)
def test_parameters_that_the_data_cannot_tell_apart_are_named(f, message, y):
    with pytest.raises(lb.IdentifiabilityError, match=message):
        lb.fit_curve(f, T, y, [1, 2, 1])


@pytest.mark.parametrize(("y", "amplitude"), [(Y, BEST[0]), (EXACT, 3)])
def test_a_prior_tells_them_apart(y, amplitude):
    fit = lb.fit_curve(product, T, y, [1, 1, 1], prior=lb.Normal({"a": np.inf, "b": 0.1, "k": np.inf}, {"b": 2}))
    assert_allclose([*fit.params[:2], fit.sd[1]], [amplitude / 2, 2, 0.1], rtol=1e-4)


@pytest.mark.parametrize(
    ("f", "y", "start"),
    [
        (lambda t, a, k: a * (1 - np.exp(-k * t)), T + T**2, [1, 1]),  # the optimum is at infinity
        (
            lambda t, a, c: a * np.exp(-((t - c) ** 2)),
            decay((T - 4.5) ** 2, 1, 1) + Y - EXACT,
            [1, 200],
        ),  # zero on the data
        (lambda t, a, k: a + np.sqrt(k) * t, Y, [1, 1]),  # the optimum is outside the domain
        (lambda t, a, c: a * (t < c), Y, [1, 1]),
    ],
)
def test_a_failed_fit_is_never_returned(f, y, start):
    with pytest.raises((lb.ConvergenceError, lb.IdentifiabilityError), match="start"):
        lb.fit_curve(f, T, y, start)


def test_running_out_of_iterations_is_an_error():
    with pytest.raises(lb.ConvergenceError, match="2 iterations"):
        lb.fit_curve(decay, T, Y, [100, 5], max_iterations=2)


@pytest.mark.parametrize(
    ("f", "tolerance"),
    [
        (lambda t, a, k: decay(t, abs(a), abs(k)), 1e-8),
        (lambda t, a, k: [float(a) * math.exp(-(math.sqrt(k) ** 2) * u) for u in t], 1e-8),
        (lambda t, a, k: decay(t, a, k).round(6), 1e-5),
        (lambda t, a, k: solve_ivp(lambda _, u: -k * u, (0, 5), [a], t_eval=t, rtol=1e-6).y[0], 1e-5),
    ],
)
def test_models_that_are_not_analytic(f, tolerance):
    fit = lb.fit_curve(f, T, Y, [1, 4])
    assert_allclose(np.abs(fit.params), BEST, rtol=tolerance)
    assert_allclose(fit.sd, SD, rtol=1e-3)


def test_a_minimum_on_a_corner():
    def cusp(t, height, centre):
        return height * np.exp(-np.abs(t - centre))

    y = cusp(T, 2, T[20])
    y[20] += 0.5  # pulls the cusp onto this point
    fit, shape = lb.fit_curve(cusp, T, y, [1, 2]), cusp(T, 1, T[20])
    assert_allclose(fit.params, [shape @ y / (shape @ shape), T[20]], rtol=1e-6)


def test_a_symmetric_start():
    fit = lb.fit_curve(lambda t, a, k, b, m: decay(t, a, k) + decay(t, b, m), T, EXACT + decay(T, 2, 5), [1] * 4)
    assert_allclose(np.sort(fit.params), [0.7, 2, 3, 5], rtol=1e-10)


def test_a_peak_on_a_timestamp_and_a_large_baseline():
    def peak(t, height, centre, width, base):
        return height * np.exp(-(((t - centre) / width) ** 2)) + base

    y, shift = peak(T, 2, 2.5, 0.7, 0) + Y - EXACT, np.array([0, 1.7e9, 0, 1e8])
    near, cov = optimize.curve_fit(peak, T, y, [2, 2.5, 0.7, 0.1])
    fit = lb.fit_curve(peak, T + shift[1], y + shift[3], shift + np.array([1, 2, 1, 0]))
    assert_allclose(fit.params - shift, near, atol=1e-5)
    assert_allclose(fit.sd, np.sqrt(np.diag(cov)), rtol=1e-3)


def test_an_ill_conditioned_polynomial():
    fit = lb.fit_curve(lambda t, *b: np.polyval(b, t), T + 3, Y, np.zeros(9))
    assert_allclose(fit.params, np.polyfit(T + 3, Y, 8), rtol=1e-5)
    assert fit.names[:2] == ("b[0]", "b[1]")


def test_bands_of_a_line_are_the_exact_student_t_ones():
    fit, peer = lb.fit_curve(line, T[:6], Y[:6], [0, 0]), sm.OLS(Y[:6], DESIGN[:6]).fit()
    new = peer.get_prediction(DESIGN)
    assert_allclose(fit.predict(T), new.predicted_mean, atol=1e-8)
    assert_allclose(fit.interval(0.8), peer.conf_int(0.2).T, rtol=1e-8)
    assert_allclose(fit.curve_interval(T, 0.9), new.conf_int(alpha=0.1).T, atol=1e-8)
    assert_allclose(fit.predict_interval(T, 0.9), new.conf_int(obs=True, alpha=0.1).T, atol=1e-8)
    assert_allclose(fit.predict_interval(T[7], 0.9), new.conf_int(obs=True, alpha=0.1)[7], atol=1e-8)


def test_bands_cover_at_their_level():
    random, t, hits = np.random.default_rng(1), T[::5], []
    for _ in range(600):
        y, new = decay(t, 3, 0.7) + random.normal(0, 0.1, (2, len(t)))
        fit = lb.fit_curve(decay, t, y, [1, 1])
        bands = np.array([fit.predict_interval(t, 0.9), fit.curve_interval(t, 0.9)])
        truth = np.array([new, decay(t, 3, 0.7)])
        hits.append(((bands[:, 0] < truth) & (truth < bands[:, 1])).mean(axis=1))
    assert_allclose(np.mean(hits, axis=0), 0.9, atol=0.02)


def test_a_band_is_missing_only_where_the_curve_is():
    lower, _ = lb.fit_curve(decay, T, Y, [1, 1]).curve_interval([1, np.nan, 2])
    assert np.isnan(lower).tolist() == [False, True, False]


def test_known_noise_is_absolute_and_may_vary():
    sigma = 0.1 + T
    fit, cov = lb.fit_curve(line, T, Y, [0, 0], sigma), np.linalg.inv(DESIGN.T / sigma**2 @ DESIGN)
    mean = cov @ (DESIGN.T / sigma**2 @ Y)
    assert_allclose(fit.params, mean, rtol=1e-9)
    assert_allclose(fit.posterior.cov, cov, rtol=1e-8)
    for given, noise in (None, 1.1), (0.5, 0.5):
        expected = stats.norm.interval(0.9, mean.sum(), np.sqrt(cov.sum() + noise**2))
        assert_allclose(fit.predict_interval(1.0, 0.9, sigma=given), expected, rtol=1e-8)


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize(
    ("prior", "cov"),
    [
        (lb.Normal([2, 0.1], mean=[1, -1]), [[4, 0], [0, 0.01]]),
        (lb.Normal({"b": 0.1, "a": 2}, mean={"b": -1, "a": 1}), [[4, 0], [0, 0.01]]),
        (lb.Gaussian.from_cov([1, -1], [4, 0.01]), [[4, 0], [0, 0.01]]),
        (lb.Gaussian.from_cov([-1, 1], [[0.01, 0.1], [0.1, 4]], ("b", "a")), [[4, 0.1], [0.1, 0.01]]),
    ],
)
def test_a_prior_on_a_line_is_conjugate(prior, cov, rows):
    x, y = DESIGN[-rows:], Y[-rows:]
    precision = x.T @ x / 0.25 + np.linalg.inv(cov)
    fit = lb.fit_curve(line, x[:, 1], y, [0, 0], sigma=0.5, prior=prior)
    assert_allclose(fit.params, np.linalg.solve(precision, x.T @ y / 0.25 + np.linalg.solve(cov, [1, -1])), rtol=1e-8)
    assert_allclose(fit.posterior.cov, np.linalg.inv(precision), rtol=1e-8)


def test_with_a_prior_the_learned_noise_has_the_greatest_evidence():
    def surprise(sd):
        return -stats.multivariate_normal.logpdf(Y, cov=0.3**2 * DESIGN @ DESIGN.T + sd**2 * np.eye(len(T)))

    best = optimize.minimize_scalar(surprise, bounds=(0.1, 2), options={"xatol": 1e-9}).x
    assert lb.fit_curve(line, T, Y, [0, 0], prior=lb.Normal(0.3)).noise_sd == pytest.approx(best, rel=1e-6)


def test_a_wide_prior_is_no_prior():
    fit = lb.fit_curve(decay, T, Y, [1, 1], prior=lb.Normal(1e6))
    assert_allclose([fit.params, fit.sd], [BEST, SD], rtol=1e-6)
    assert fit.dof == pytest.approx(38)


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame])
def test_a_table_goes_to_f_as_it_is(table):
    data = table({"t": T, "y": Y})
    fit = lb.fit_curve(lambda data, a, k: np.exp(data["t"] * -k) * a, data, data["y"], {"k": 1, "a": 1})
    assert_allclose(fit.params, BEST, rtol=1e-8)
    assert_allclose(np.mean(fit.predict_interval(data), axis=0), decay(T, *BEST), rtol=1e-7)


def test_several_inputs_on_a_grid():
    u, v = np.meshgrid(np.arange(4), np.arange(1, 6))
    fit = lb.fit_curve(lambda x, a, k: decay(x[0], a, k) * x[1] ** -1, (u, v), decay(u, 3, 0.7) / v, [1, 1])
    assert_allclose(fit.params, [3, 0.7])
    assert fit.predict_interval((u, v))[0].shape == u.shape


def test_summary():
    summary = lb.fit_curve(decay, T, Y, [1, 1]).summary()
    table = summary.to_frame()
    assert table["parameter"].to_list() == ["a", "k"] and "38 degrees" in summary
    assert_allclose(table["97.5%"], BEST + stats.t.ppf(0.975, 38) * SD, rtol=1e-7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.where(T[3] == T, np.nan, Y)}, "y is nan at position 3"),
        ({"y": np.ma.masked_where(T[3] == T, Y)}, "y is nan at position 3"),
        ({"x": np.where(T[5] == T, np.nan, T)}, "nan at position 5"),
        ({"y": Y[:-1]}, "shape"),
        ({"y": Y[:, None]}, "shape"),
        ({"y": Y + 1j}, "real numbers"),
        ({"x": T[:2], "y": Y[:2]}, "2 observations"),
        ({"start": [1]}, "f takes 'a', 'k'"),
        ({"start": {"a": 1, "rate": 1}}, "f takes 'a', 'k'"),
        ({"start": [1, -200]}, "At the start"),
        ({"sigma": T}, "positive, and is 0.0 at position 0"),
        ({"sigma": [1, 2]}, "shape"),
        ({"prior": "weak"}, "lb.Normal"),
        ({"prior": lb.Gaussian([0], [1])}, "1 parameters"),
        ({"prior": lb.Gaussian([0, 0], [1, 0])}, "sd of zero"),
        ({"jacobian": lambda *arguments: decay_jacobian(*arguments).T}, "one column a parameter"),
        ({"jacobian": lambda t, a, k: decay_jacobian(t, 1, k)}, "with respect to 'k'"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(lb.InputError, match=message):
        lb.fit_curve(**{"f": decay, "x": T, "y": Y, "start": [1, 1], **change})


@pytest.mark.parametrize("origin", [0, 1e5])  # the second is too ill-conditioned for the Gram matrix
def test_many_observations(origin):
    t = origin + np.linspace(0, 5, 5000)
    y = t - origin + np.random.default_rng(0).normal(size=len(t))
    fit, peer = lb.fit_curve(line, t, y, [1, 1]), stats.linregress(t, y)
    assert_allclose(fit.params, [peer.intercept, peer.slope], rtol=1e-6)
    assert_allclose(fit.sd, [peer.intercept_stderr, peer.stderr], rtol=1e-6)


def test_many_observations_and_a_prior_that_decides_one_parameter():
    t = np.linspace(0, 5, 5000)
    y = decay(t, 3, 0.7) + np.random.default_rng(0).normal(0, 0.1, len(t))
    fit = lb.fit_curve(decay, t, y, [1, 1], prior=lb.Normal([np.inf, 1e-7], mean=[0, 0.7]))
    peer = sm.OLS(y, np.exp(-0.7 * t)).fit()
    assert_allclose([fit.params[0], fit.sd[0], fit.dof], [peer.params[0], peer.bse[0], peer.df_resid], rtol=1e-7)


@pytest.mark.parametrize("permuted", ["y", "sigma"])
def test_a_series_in_another_order_is_refused(permuted):
    given = {"y": pd.Series(Y), "sigma": pd.Series(0.02 + T / 100)}
    given[permuted] = given[permuted][::-1]
    with pytest.raises(lb.InputError, match=f"{permuted} has the index of X in another order"):
        lb.fit_curve(lambda t, a, k: a * np.exp(-k * t), pd.Series(T), start=[1, 1], **given)
