"""Starts whose amplitude is far off, and curves that shrink to nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import linbayes as lb

T = np.arange(106) * 0.2
U = np.linspace(0, 100, 101)
NOISE = np.random.default_rng(0).normal(0, 0.02, len(U))
NARROW = (0.42, 12.3, 0.22)


def peak(t, height, centre, width):
    return height * np.exp(-(((t - centre) / width) ** 2) / 2)


def peak_jacobian(t, height, centre, width):
    z = (t - centre) / width
    shape = peak(t, 1, centre, width)
    return np.c_[shape, height * shape * z / width, height * shape * z**2 / width]


def peak_on_baseline(t, height, centre, width, base):
    return peak(t, height, centre, width) + base


def two_peaks(t, *params):
    return peak(t, *params[:3]) + peak(t, *params[3:])


def logistic(t, height, centre, width):
    return height / (1 + np.exp((centre - t) / width))


def saturation(t, top, half):
    return top * t / (half + t)


def wave(t, amplitude, frequency, phase):
    return amplitude * np.sin(frequency * t + phase)


OPTIONS = [
    {},
    {"sigma": 0.01},
    {"jacobian": peak_jacobian},
    {"prior": lb.Normal([np.inf, 100, 100])},
    {"prior": lb.Normal([np.inf, 100, 100]), "sigma": 0.01},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("start", [(0.4, 11, 1), (1, 14, 1)])
def test_a_narrow_peak_beside_the_start(start, options):
    fit = lb.fit_curve(peak, T, peak(T, *NARROW), start, **options)
    assert_allclose(np.abs(fit.params), NARROW, rtol=1e-6)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("start", [(1, 1, 1), (1, 20, 0.5)])
def test_a_peak_that_shrinks_to_nothing_is_no_minimum(start, options):
    with pytest.raises((lb.ConvergenceError, lb.IdentifiabilityError), match="start"):
        lb.fit_curve(peak, T, peak(T, *NARROW), start, **options)


def test_noiseless_peaks_are_found_or_refused():
    for truth in np.random.default_rng(0).uniform([0.2, 4, 0.15], [3, 17, 0.6], (15, 3)):
        try:
            fit = lb.fit_curve(peak, T, peak(T, *truth), [1, 1, 1], max_iterations=100)
        except (lb.ConvergenceError, lb.IdentifiabilityError):
            continue
        assert_allclose(np.abs(fit.params), truth, rtol=1e-6)


@pytest.mark.parametrize("prior", [None, lb.Normal(1)])
def test_a_curve_may_truly_be_zero(prior):
    fit = lb.fit_curve(lambda t, level: level, T[:4], [1, -1, 1, -1], [1], sigma=1, prior=prior)
    assert_allclose([*fit.params, *fit.sd], [0, 0.5 if prior is None else 5**-0.5], atol=1e-8)


def test_a_prior_on_the_shape_bounds_an_absent_peak():
    prior = lb.Normal([np.inf, 1, 0.1], mean=[0, 10, 1])
    fit = lb.fit_curve(peak, T, 0 * T, [1, 10, 1], sigma=0.1, prior=prior)
    assert_allclose(fit.sd, [0.1 / np.linalg.norm(peak(T, 1, 10, 1)), 1, 0.1], rtol=1e-4)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_tall_peak_from_a_height_of_one(options):
    fit = lb.fit_curve(peak, U, peak(U, 5e9, 50, 12), [1, 50, 10], **options)
    assert_allclose(fit.params, [5e9, 50, 12], rtol=1e-9)
    assert_allclose(fit.trace[0].x, [1, 50, 10])


@pytest.mark.parametrize("unit", [1e-30, 1e-9, 1e4, 5e9, -5e9, 1e30])
@pytest.mark.parametrize(
    ("f", "truth", "start", "amplitudes"),
    [
        (peak, [1, 50, 12], [1, 42, 10], [0]),
        (peak_on_baseline, [1, 50, 12, 0.3], [1, 42, 10, 0], [0, 3]),
        (two_peaks, [1, 30, 6, 0.5, 65, 9], [1, 33, 5, 1, 60, 10], [0, 3]),
        (logistic, [1, 50, 12], [1, 42, 10], [0]),
        (saturation, [1, 20], [1, 1], [0]),
        (wave, [1, 0.2, 0.5], [1, 0.19, 0.3], [0]),
    ],
)
def test_amplitudes_may_start_at_one_in_any_units(f, truth, start, amplitudes, unit):
    y = f(U, *truth) + NOISE
    best, cov = optimize.curve_fit(f, U, y, truth, ftol=1e-14, xtol=1e-14)
    units = np.ones(len(truth))
    units[amplitudes] = unit
    fit = lb.fit_curve(f, U, y * unit, start)
    assert_allclose(fit.params / units, best, rtol=1e-6)
    assert_allclose(fit.sd / np.abs(units), np.sqrt(np.diag(cov)), rtol=1e-4)


@pytest.mark.parametrize("height", [1e-12, 5e9])
def test_the_logarithm_of_a_height_is_an_amplitude(height):
    fit = lb.fit_curve(lambda t, log, *shape: peak(t, np.exp(log), *shape), U, peak(U, height, 50, 12), [0, 42, 10])
    assert_allclose(fit.params, [np.log(height), 50, 12], rtol=1e-9)


def test_parameters_rounded_to_float32_still_move_the_curve():
    truth = [2, 50, 12]
    fit = lb.fit_curve(lambda t, *params: peak(t, *np.float32(params)), U, peak(U, *truth), [1, 45, 10])
    assert_allclose(fit.params, truth, rtol=1e-6)
