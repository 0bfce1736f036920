import numpy as np
import pytest

from linbayes.optimize.jacobian import Jacobian

T = np.linspace(0, 5, 30)


def single(p):
    return (np.float32(p[0]) * np.exp(-np.float32(p[1]) * T.astype(np.float32))).astype(float)


@pytest.mark.parametrize(
    ("function", "x", "rows", "tolerance"),
    [
        (lambda p: np.tanh(1 + p[0] * 1e15 * T), [0], [1e15 * T / np.cosh(1) ** 2], 1e-8),
        (lambda p: np.exp(p[0] * 1e-15 * T), [0], [1e-15 * T], 1e-7),
        (lambda p: np.exp(p[0] * T), [1e-18], [T], 1e-8),
        (lambda p: np.sin(p[0] - 1.7e9 + T), [1.7e9], [np.cos(T)], 1e-8),
        (lambda p: 1e9 + np.sin(p[0] + T), [1], [np.cos(1 + T)], 1e-3),
        (lambda p: np.abs(p[0] * T), [-2], [-T], 1e-8),
        (lambda p: np.exp(p[0] * T) + 0 * np.sqrt(-p[0]), [0], [T], 1e-8),
        (single, [3, 0.7], [np.exp(-0.7 * T), -3 * T * np.exp(-0.7 * T)], 5e-4),
    ],
)
def test_slopes_match_the_closed_form_and_know_their_error(function, x, rows, tolerance):
    x = np.array(x, float)
    with np.errstate(all="ignore"):
        jacobian = Jacobian(function, x, 2.0**-52)
        quick, precise = jacobian.quick(x, function(x)), jacobian.precise(x, function(x))
    errors = [np.linalg.norm(s.rows - rows, axis=1) / np.linalg.norm(rows, axis=1) for s in (quick, precise)]
    assert (errors[0] < tolerance**0.5).all()
    assert (errors[1] < tolerance).all()
    assert (errors[1] < 10 * precise.errors).all()
