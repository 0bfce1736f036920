"""Signals on which adaptive filters are known to fail."""

import pickle
import re

import numpy as np
import padasip
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve, lfilter

import linbayes as lb

TAPS = np.array([0.8, -0.4, 0.3, 0.1])


def echo(x, rng, noise):
    return lfilter(TAPS, 1, x) + noise * rng.standard_normal(len(x))


def reduction(d, error):
    return 10 * np.log10((d @ d) / (error @ error))


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("zeros", [15_000, 200_000])
def test_rls_survives_silence(rng, noise, zeros):
    x = np.r_[rng.standard_normal(300), np.zeros(zeros), rng.standard_normal(300)]
    adaptive = lb.RLS(4, 0.95)
    _, error = adaptive.process(x, echo(x, rng, noise))
    assert_allclose(adaptive.weights, TAPS, atol=0.01)
    assert np.abs(error[100:]).max() < 0.5


def test_rls_resumes_quietly_after_digital_silence_in_both_signals(system):
    x, d, _ = system(2000, 32, pole=0.9)
    x[968:1000] = 0
    d = lfilter(TAPS, 1, x) + 0.01 * np.cos(np.arange(2000) ** 2)
    adaptive = lb.RLS(32, 0.98)
    adaptive.process(np.r_[x[:1000], np.zeros(50_000)], np.r_[d[:1000], np.zeros(50_000)])
    assert np.abs(adaptive.process(x[1000:], d[1000:])[1]).max() < 0.5


@pytest.mark.parametrize("digits", [4, 16])
def test_rls_survives_a_tone_and_still_tracks(rng, digits):
    x = np.r_[rng.standard_normal(200), np.sin(0.3 * np.arange(7000)).round(digits)]
    d, adaptive = echo(x, rng, 0.01), lb.RLS(4, 0.98)
    _, error, history = adaptive.process(x[:6200], d[:6200], history=20)
    assert np.abs(history[2:] - TAPS).max() < 0.2
    assert error[200:].std() < 0.012
    assert adaptive.process(x[6200:], -d[6200:])[1][-300:].std() < 0.012


def test_rls_is_still_least_squares_after_a_million_samples(system, regressors):
    x, d, _ = system(1_000_000, 4, pole=0.9)
    adaptive = lb.RLS(4, 0.98)
    adaptive.process(x, d)
    root = 0.98 ** (np.arange(3000)[::-1] / 2)
    expected = np.linalg.lstsq(regressors(x, 4)[-3000:] * root[:, None], d[-3000:] * root)[0]
    assert_allclose(adaptive.weights, expected, atol=1e-10)


def test_complex_signals_through_complex_taps(make, system):
    x, d, response = system(4000, 4, noise=0, dtype=complex)
    adaptive = make(4)
    adaptive.process(x, d)
    assert_allclose(adaptive.weights, response, atol=1e-8)


@pytest.mark.parametrize("n", [300, 20_000])
def test_divergence_names_a_step_that_works_and_changes_nothing(rng, n):
    x = rng.standard_normal(n)
    d, adaptive = echo(x, rng, 0), lb.LMS(4, 1.0)
    adaptive.process(x[:2], d[:2])
    before = pickle.dumps(adaptive)
    with pytest.raises(lb.DivergenceError, match="stable step") as raised:
        adaptive.process(x, d)
    assert pickle.dumps(adaptive) == before
    adaptive.step = float(re.search(r"input is (\S+)\. ", str(raised.value))[1])
    adaptive.process(x, d)
    assert_allclose(adaptive.weights, TAPS, atol=1e-3)


def test_pcm_and_faint_signals_give_the_true_taps(unit_free, rng):
    pcm, faint = np.int16(3000 * rng.standard_normal(3000)), 1e-4 * rng.standard_normal(3000)
    adaptive = unit_free(4)
    adaptive.process(pcm, np.int16(echo(pcm, rng, 0).round()))
    assert_allclose(adaptive.weights, TAPS, atol=1e-3)
    faint = np.r_[np.zeros(100), faint]
    adaptive.process(faint, -echo(faint, rng, 0) * (np.arange(3100) >= 100))
    fresh = unit_free(4)
    fresh.process(faint, echo(faint, rng, 0))
    assert_allclose(fresh.weights, TAPS, atol=1e-6)
    if not isinstance(adaptive, lb.RLS):  # least squares rightly lets the loud past outweigh the present
        assert_allclose(adaptive.weights, -TAPS, atol=1e-3)


@pytest.mark.parametrize(("x_unit", "d_unit"), [(1e-30, 1e-30), (1e30, 1e30), (1e-9, 1e9)])
def test_units_change_nothing(unit_free, system, x_unit, d_unit):
    x, d, _ = system(1000, 8, pole=0.8)
    output, _ = unit_free(8).process(x * x_unit, d * d_unit)
    assert_allclose(output / d_unit, unit_free(8).process(x, d)[0], atol=1e-8)


@pytest.mark.parametrize("level", [0, 1e-8, 1e-4, 1e-3])
@pytest.mark.parametrize("before", [0, 3000])
def test_a_pause_in_the_input_while_noise_goes_on(unit_free, rng, level, before):
    x = rng.standard_normal(before + 23_000) * np.repeat([1, level, 1], [before, 20_000, 3000])
    _, error = unit_free(4).process(x, d := echo(x, rng, 0.01))
    assert np.abs(error[-3000:]).max() < (0.5 if before else 5 * np.abs(d).max())
    assert error[-500:].std() < 0.02


def test_a_slow_sweep_does_not_blow_up(unit_free, rng):
    x = np.sin(2e-5 * np.arange(20_000) ** 2)
    _, error = unit_free(32).process(x, echo(x, rng, 0.01))
    assert np.abs(error).max() < 2


@pytest.mark.parametrize("name", ["x", "d"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("index", [0, 39_999])
def test_a_bad_sample_is_named_and_changes_nothing(make, system, name, value, index):
    signals = dict(zip("xd", system(40_000, 4), strict=False))
    adaptive = make(4)
    adaptive.process(signals["x"][:50], signals["d"][:50])
    before, signals[name][index] = pickle.dumps(adaptive), value
    with pytest.raises(lb.InputError, match=rf"{name}\[{index}\] is {value}"):
        adaptive.process(**signals)
    assert pickle.dumps(adaptive) == before


def test_a_bad_sample_in_one_channel_changes_none():
    x, adaptive = np.ones((10, 3)), lb.NLMS(4, channels=3)
    x[7, 2] = np.nan
    with pytest.raises(lb.InputError, match=r"x\[7, 2\]"):
        adaptive.process(x, np.ones((10, 3)))
    assert not adaptive.weights.any()


def test_echo_of_speech_is_suppressed_at_least_as_well_as_by_padasip(reference, regressors, rng):
    x, _ = soundfile.read(reference / "audio" / "librivox_flatland.wav")
    room, _ = soundfile.read(reference / "audio" / "rir_seminar_room.wav")
    d = fftconvolve(x, room[:512])[: len(x)]
    d += 0.01 * d.std() * rng.standard_normal(len(d))
    peer, theirs = padasip.filters.FilterNLMS(512, w="zeros"), d.copy()
    for n, row in enumerate(regressors(x, 512)):
        theirs[n] -= peer.predict(row)
        peer.adapt(d[n], row)
    for adaptive in lb.NLMS(512), lb.AffineProjection(512), lb.FrequencyDomainLMS(512):
        _, error = adaptive.process(x, d)
        for part in slice(None), slice(len(d) // 2, None):
            assert reduction(d[part], error[part]) > reduction(d[part], theirs[part])
