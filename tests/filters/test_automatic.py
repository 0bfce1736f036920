"""The automatic step, against the truth of simulated scenes."""

import pickle

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import fftconvolve, lfilter, resample_poly

import linbayes as lb
from linbayes.storage import archive

KINDS = [lb.NLMS, lb.AffineProjection, lb.FrequencyDomainLMS]
each_kind = pytest.mark.parametrize("kind", KINDS)
RATE = 8000
LENGTH = 12 * RATE
TIME = np.arange(LENGTH) / RATE


def talker(rng):
    """Coloured noise in syllables and pauses, of unit power."""
    syllables = np.repeat(rng.uniform(size=LENGTH // 1200) * (rng.uniform(size=LENGTH // 1200) < 0.7), 1200)
    signal = lfilter([1], [1, -1.3, 0.6], (syllables + 1e-3) * rng.standard_normal(LENGTH))
    return signal / signal.std()


def heard(x, rng):
    """`x` through a random room, at unit power."""
    echo = fftconvolve(x, rng.standard_normal(200) * np.exp(-np.arange(200) / 50))[:LENGTH]
    return echo / echo.std()


def gain(adaptive, x, unwanted, wanted, scored):
    """By how many dB the unwanted signal falls, counting any damage to the wanted one."""
    left = adaptive.process(x, unwanted + wanted)[1] - wanted
    return 10 * np.log10(np.mean(unwanted[scored] ** 2) / np.mean(left[scored] ** 2))


@each_kind
def test_double_talk_does_not_undo_the_learning(kind, rng):
    far = talker(rng)
    wanted = talker(rng) * (TIME > 6) + 0.01 * rng.standard_normal(LENGTH)
    assert gain(kind(256), far, heard(far, rng), wanted, TIME > 6) > 20


@each_kind
def test_a_changed_room_is_learnt(kind, rng):
    far = talker(rng)
    echo = np.where(TIME < 6, heard(far, rng), heard(far, rng))
    assert gain(kind(256), far, echo, 0.01 * rng.standard_normal(LENGTH), TIME > 9) > 25


@each_kind
@pytest.mark.parametrize("hertz", [50, 120, 1000])
def test_hum_is_taken_from_under_a_louder_signal(kind, rng, hertz):
    phase = 2 * np.pi * hertz * TIME
    assert gain(kind(256), np.sin(phase), 0.45 * np.sin(phase + 1), talker(rng), TIME > 6) > 20


@each_kind
def test_steady_noise_is_averaged_nearly_as_well_as_by_least_squares(kind, rng):
    """Least squares on n samples leaves taps / n of the noise's power."""
    x, noise = rng.standard_normal((2, LENGTH))
    optimum = 10 * np.log10(9 * RATE / 256)
    assert gain(kind(256), x, heard(x, rng), noise, TIME > 6) > optimum - 7


@each_kind
@pytest.mark.parametrize("taps", [8, 512])
def test_an_unrelated_input_does_no_damage(kind, rng, taps):
    for x in talker(rng), rng.standard_normal(LENGTH), np.sin(0.05 * np.arange(LENGTH)):
        for d in talker(rng), rng.standard_normal(LENGTH):
            assert np.mean(kind(taps).process(x, d)[0] ** 2) < 0.01


@each_kind
def test_a_microphone_that_is_muted_for_a_while(kind, rng):
    far = talker(rng)
    live = ((TIME > 1) & (TIME < 4)) | (TIME > 6)
    assert gain(kind(256), far, heard(far, rng) * live, 0.01 * rng.standard_normal(LENGTH) * live, TIME > 9) > 25


@pytest.mark.parametrize("kind", [*KINDS, lb.RLS])
@pytest.mark.parametrize("start", [1e-4, 1e-3, 1e-2, -0.05])
def test_an_input_that_opens_near_zero_makes_no_click(kind, start):
    phase = start + 2 * np.pi * 50 * TIME[:2000]
    assert np.abs(kind(32).process(np.sin(phase), np.sin(phase + 1))[1]).max() < 1.75


@each_kind
def test_the_step_may_change_between_automatic_and_fixed(kind, system, tmp_path):
    x, d, response = system(30_000, 16)
    adaptive = kind(16)
    for part, step in enumerate(["auto", 0.1, "auto"]):
        adaptive.step = step
        adaptive.save(tmp_path / "f.lbm")
        adaptive = lb.load(tmp_path / "f.lbm")
        error = adaptive.process(*(signal[10_000 * part :][:10_000] for signal in (x, d)))[1]
        assert error[0 if part else 8000 :].std() < 0.015
    assert_allclose(adaptive.weights, response, atol=0.01)


@each_kind
def test_a_bad_step_is_refused_and_changes_nothing(kind):
    adaptive = kind(4)
    before = pickle.dumps(adaptive)
    with pytest.raises(lb.InputError, match="'auto', or"):
        adaptive.step = "fast"
    assert pickle.dumps(adaptive) == before


def test_rls_from_an_older_file_mutes_nothing(tmp_path):
    lb.RLS(1).save(path := tmp_path / "f.lbm")
    kind, content = archive.read(path, lambda *parts: parts)
    del content["states"][0]["peak"]
    archive.write(path, kind, content)
    assert lb.load(path).process([1, 3.9], [1, 0])[0][1] == pytest.approx(3.9, rel=0.02)
    assert_array_equal(lb.RLS(1).process([1, 3.9], [1, 0])[0], 0)


def test_real_speech_through_a_real_room_during_double_talk(reference, rng):
    """Speex's canceller holds about 25 dB in such a scene."""
    sentence, room = (
        resample_poly(soundfile.read(reference / "audio" / name)[0], 80, 441)
        for name in ("librivox_flatland.wav", "rir_seminar_room.wav")
    )
    far, near = (
        np.concatenate([resample_poly(sentence, speed, 20) for speed in rng.integers(*speeds, 10)])[:LENGTH]
        for speeds in ((16, 24), (25, 30))
    )
    echo = fftconvolve(far, room[:900])[:LENGTH]
    wanted = echo.std() * (near / near.std() * (TIME > 8) + 0.01 * rng.standard_normal(LENGTH))
    for kind, least in zip(KINDS, (10, 20, 31), strict=True):
        assert gain(kind(1024), far, echo, wanted, TIME > 8) > least
