import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess

import linbayes as lb

METHODS = pytest.mark.parametrize("method", ["newton", "steepest"])
CURVATURE, CENTRE = np.array([[3.0, 1.0], [1.0, 2.0]]), np.array([1.0, -2.0])


def bowl(x):
    return (x - CENTRE) @ CURVATURE @ (x - CENTRE) / 2


def bowl_gradient(x):
    return CURVATURE @ (x - CENTRE)


@pytest.mark.parametrize(
    "given", [{}, {"gradient": rosen_der}, {"hessian": rosen_hess}, {"gradient": rosen_der, "hessian": rosen_hess}]
)
def test_newton_solves_rosenbrock_with_any_derivatives(given):
    found = lb.minimize(rosen, [-1.2, 1], **given)
    assert found.converged
    assert_allclose(found.x, 1, rtol=1e-11)
    assert len(found.trace) < 30


@METHODS
def test_the_trace_descends_from_the_start_to_the_answer(method):
    found = lb.minimize(lambda x: 1 + rosen(x), [-1.2, 1], rosen_der, method=method)
    assert found.converged
    assert_allclose(found.x, 1, rtol=1e-5)
    assert_allclose(found.trace[0].x, [-1.2, 1])
    assert found.trace[-1].value == found.value == 1 + rosen(found.x)
    assert (np.diff([point.value for point in found.trace]) <= 1e-15).all()


def test_one_newton_step_is_exact_on_a_parabola():
    found = lb.minimize(bowl, [40, 7], bowl_gradient, lambda x: CURVATURE)
    assert_allclose(found.trace[1].x, CENTRE, rtol=1e-13)


def test_a_fixed_rate_follows_the_closed_form():
    found = lb.minimize(bowl, [0, 0], method="steepest", step=0.1)
    for k in (1, 2, 20):
        shrink = np.linalg.matrix_power(np.eye(2) - 0.1 * CURVATURE, k)
        assert_allclose(found.trace[k].x, CENTRE - shrink @ CENTRE, atol=1e-11)
    assert found.converged
    assert_allclose(found.x, CENTRE, rtol=1e-7)


def test_a_fixed_rate_diverges_past_two_over_the_largest_curvature():
    limit = 2 / np.linalg.eigvalsh(CURVATURE)[-1]
    below, above = (lb.minimize(bowl, [0, 0], method="steepest", step=limit * k) for k in (0.98, 1.02))
    assert below.converged
    assert not above.converged and "diverges" in above.message


@pytest.mark.parametrize("units", [(1e-9, 1e9), (1e20, 1e20), (1e-20, 1)])
@pytest.mark.parametrize("height", [1e-30, 1e30])
def test_units_do_not_matter_even_from_zero(units, height):
    found = lb.minimize(lambda x: height * rosen(x / units), [0, 0])
    assert found.converged
    assert_allclose(found.x, units, rtol=1e-9)


def test_origins_do_not_matter():
    assert_allclose(lb.minimize(lambda x: rosen(x - 1.7e9), [1.7e9, 1.7e9]).x - 1.7e9, 1, rtol=1e-5)
    assert_allclose(lb.minimize(lambda x: rosen(x) + 1e8, [-1.2, 1]).x, 1, rtol=1e-6)


@pytest.mark.parametrize("offset", [0, 1])
def test_single_precision_hidden_in_the_function(offset):
    for start in np.random.default_rng(0).normal(size=(8, 2)):
        found = lb.minimize(lambda x: 1.1 * float(offset + rosen(x.astype(np.float32))), start)
        assert found.converged
        assert_allclose(found.x, 1, rtol=2e-3)


@METHODS
@pytest.mark.parametrize(
    ("fun", "start", "answer"),
    [
        (lambda x: math.exp(x[0]) - 2 * x[0], 100, math.log(2)),
        (lambda x: 1e20 * x[0] - math.log(x[0]), 1, 1e-20),  # raises left of zero
        (lambda x: np.logaddexp(x - 2, 2 - x), 50, 2),  # no curvature at the start
        (lambda x: np.abs(x - 3) ** 2.5 + 2.5 * x, 0, 2),
        (lambda x: np.cosh(x - 1) - 1, 4, 1),
        (lambda x: (x - 1) ** 4, -3, 1),
        (lambda x: (x[0] - 2) ** 2 if x[0] >= 0 else math.inf, 0, 2),  # starts on the edge
    ],
)
def test_awkward_functions(method, fun, start, answer):
    found = lb.minimize(fun, start, method=method)
    assert found.converged
    assert_allclose(found.x, [answer], rtol=1e-6)


@pytest.mark.parametrize("start", [(0, 0), (1, 0), (0.3, 0.01)])
def test_newton_leaves_a_saddle(start):
    found = lb.minimize(lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2, start)
    assert found.converged
    assert_allclose(np.abs(found.x), [0, 1], atol=1e-10)


def test_a_minimum_without_curvature_is_still_one():
    assert lb.minimize(lambda x: (x**4).sum(), [0, 0]).converged
    found = lb.minimize(lambda x: 1 + (x.sum() - 1) ** 2, [3, 1])
    assert found.converged and found.x.sum() == pytest.approx(1)


@METHODS
@pytest.mark.parametrize(
    ("fun", "start", "reason"),
    [
        (lambda x: x[0], [1], "without bound"),
        (lambda x: -x @ x, [1, 2], "without bound"),
        (lambda x: 1.0, [1, 2], "level"),
        (lambda x: x[0] ** 3, [0], "level"),
        (lambda x: -np.exp(-x @ x), [100], ""),
        (lambda x: 1 + x[0] if x[0] >= 0 else math.nan, [1], ""),
    ],
)
def test_a_failure_says_so(method, fun, start, reason):
    found = lb.minimize(fun, start, method=method)
    assert not found.converged and reason in found.message


def test_steepest_descent_does_not_mistake_bad_scaling_for_a_minimum():
    assert not lb.minimize(lambda x: rosen(x * [1e9, 1e-9]), [0, 0], method="steepest").converged


def test_a_wrong_gradient_is_named():
    found = lb.minimize(bowl, [0, 0], lambda x: bowl_gradient(x) + np.array([0, 0.01]))
    assert not found.converged and "index 1" in found.message


def test_the_limit_on_iterations():
    found = lb.minimize(rosen, [-1.2, 1], max_iterations=3)
    assert not found.converged and len(found.trace) == 4 and "3 iterations" in found.message


def test_a_function_may_write_on_its_argument():
    def fun(x):
        x -= CENTRE
        return x @ x

    start = np.zeros(2)
    assert_allclose(lb.minimize(fun, start).x, CENTRE)
    assert not start.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": [0, math.nan]}, "position 1"),
        ({"start": []}, "one a parameter"),
        ({"start": ["a", "b"]}, "real numbers"),
        ({"start": np.zeros(10_001)}, "limit"),
        ({"fun": None}, "must be a function"),
        ({"fun": lambda x: x}, "one number"),
        ({"fun": lambda x: None}, "real numbers"),
        ({"fun": lambda x: np.log(x[0])}, "at the start"),
        ({"gradient": lambda x: np.ones(3)}, "shape"),
        ({"hessian": lambda x: x}, "shape"),
        ({"method": "bfgs"}, "'newton' or 'steepest'"),
        ({"step": -1}, "positive"),
        ({"max_iterations": 2.5}, "whole number"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(lb.InputError, match=message):
        lb.minimize(**{"fun": bowl, "start": [0, 0], **change})


def test_steepest_descent_does_not_call_a_saddle_a_minimum():
    found = lb.minimize(lambda x: x[0] ** 2 + x[1] ** 4 - x[1] ** 2, [1, 0], method="steepest")
    assert found.value < -0.2 if found.converged else "saddle" in found.message
