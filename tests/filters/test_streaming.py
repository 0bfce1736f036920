"""What every filter promises about blocks, channels, dtypes, files and bad input."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linbayes as lb
from linbayes.storage import archive


@pytest.mark.parametrize("dtype", [float, complex])
def test_any_split_gives_the_same_bits(make, system, rng, dtype):
    x, d, _ = system(40_000, 19, pole=0.5, dtype=dtype)
    whole, split = make(19), make(19)
    cuts = np.sort(np.r_[0, 1, 2, 2, rng.integers(0, 3000, 200), np.arange(3000, 40_000, 128)])
    parts = [split.process(*part) for part in zip(np.split(x, cuts), np.split(d, cuts), strict=True)]
    assert_array_equal(np.hstack(parts), whole.process(x, d))
    assert_array_equal(split.weights, whole.weights)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("block", [16, 100])
def test_a_split_inside_a_long_block_gives_the_same_bits(system, rng, dtype, block):
    x, d, _ = system(3000, 250, dtype=dtype)
    whole, split = lb.FrequencyDomainLMS(250, block), lb.FrequencyDomainLMS(250, block)
    cuts = np.sort(rng.integers(0, 3000, 200))
    parts = [split.process(*part) for part in zip(np.split(x, cuts), np.split(d, cuts), strict=True)]
    assert_array_equal(np.hstack(parts), whole.process(x, d))


def test_each_output_comes_from_the_weights_before_its_sample(make, system, regressors):
    x, d, _ = system(300, 14)
    output, error, history = make(14).process(x, d, history=True)
    assert not history[0].any()
    assert_allclose(output, (history * regressors(x, 14)).sum(axis=1), atol=1e-12)
    assert_allclose(error, d - output, atol=1e-15)
    assert_array_equal(make(14).process(x, d, history=50)[2], history[::50])


def test_rows_are_the_same_as_the_delay_line(make, system, regressors):
    x, d, _ = system(5000, 9)
    adaptive, rows = make(9), regressors(x, 9)
    if isinstance(adaptive, lb.FrequencyDomainLMS):
        with pytest.raises(lb.InputError, match="not rows"):
            adaptive.process(rows, d)
        return
    mixed = np.r_[adaptive.process(rows[:4000], d[:4000])[0], adaptive.process(x[4000:], d[4000:])[0]]
    assert_allclose(mixed, make(9).process(x, d)[0], atol=1e-9)


@pytest.mark.parametrize("n", [100, 20_000])
def test_channels_are_independent_filters(make, system, monkeypatch, n):
    monkeypatch.setenv("LINBAYES_THREADS", "2")
    x, d = (np.column_stack(part) for part in zip(*[system(n, 16)[:2] for _ in range(3)], strict=True))
    many = make(16, channels=3)
    output, _ = many.process(x, d)
    for channel in range(3):
        one = make(16)
        assert_array_equal(one.process(x[:, channel], d[:, channel])[0], output[:, channel])
        assert_array_equal(one.weights, many.weights[channel])
    assert many.process(x[:10], d[:10], history=5)[2].shape == (2, 3, 16)


def test_channels_of_rows(rng):
    rows, weights = rng.standard_normal((200, 2, 3)), rng.standard_normal((2, 3))
    adaptive = lb.RLS(3, channels=2)
    adaptive.process(rows, (rows * weights).sum(axis=2))
    assert_allclose(adaptive.weights, weights, atol=1e-10)


@pytest.mark.parametrize("wrap", [np.float32, np.float16, np.int16, np.int32, list, pd.Series, pl.Series])
def test_any_container_or_dtype_gives_the_float64_answer(system, wrap):
    x, d = ((1000 * signal).round().clip(-2048, 2048) for signal in system(200, 4)[:2])
    assert_array_equal(lb.NLMS(4).process(wrap(x), wrap(d)), lb.NLMS(4).process(x, d))


def test_a_real_stream_may_turn_complex(make, system):
    x, d, _ = system(400, 14, dtype=complex)
    x[:203], d[:203] = x[:203].real, d[:203].real
    adaptive = make(14)
    adaptive.process(x[:203].real, d[:203].real)
    assert_allclose(adaptive.process(x[203:], d[203:])[0], make(14).process(x, d)[0][203:], atol=1e-9)


def test_filtering_without_adapting_is_a_convolution(make, system):
    x, d, response = system(6000, 14)
    adaptive = make(14)
    adaptive.process(x[:101], d[:101])
    weights = adaptive.weights
    output = np.r_[adaptive.filter(x[101:150]), adaptive.process(x[150:200], d[150:200], adapt=False)[0]]
    assert_allclose(output, np.convolve(x, weights)[101:200], atol=1e-12)
    assert_allclose(adaptive.weights, weights, atol=1e-15)
    adaptive.process(x[200:], d[200:])
    assert_allclose(adaptive.weights, response, atol=0.02)


def test_reset_and_warm_start(make, system):
    x, d, response = system(300, 14, noise=0)
    adaptive = make(14)
    first = adaptive.process(x, d)
    adaptive.reset()
    assert_array_equal(adaptive.process(x, d), first)
    adaptive.reset(response)
    assert_allclose(adaptive.process(x, d)[1], 0, atol=1e-9)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_saved_or_pickled_filter_carries_on(make, system, tmp_path, dtype):
    x, d = (signal.reshape(-1, 2) for signal in system(600, 14, dtype=dtype)[:2])
    adaptive = make(14, channels=2)
    adaptive.process(x[:101], d[:101])
    adaptive.save(tmp_path / "f.lbm")
    twins = lb.load(tmp_path / "f.lbm"), pickle.loads(pickle.dumps(adaptive)), copy.copy(adaptive)
    expected = adaptive.process(x[101:], d[101:])
    for twin in twins:
        assert repr(twin) == repr(adaptive)
        assert_array_equal(twin.process(x[101:], d[101:]), expected)


@pytest.mark.parametrize("damage", [lambda w: w[:-1], np.float32, lambda w: w * np.nan])
def test_a_file_whose_state_does_not_fit_is_refused(make, tmp_path, damage):
    path = tmp_path / "f.lbm"
    make(14).save(path)
    kind, content = archive.read(path, lambda *parts: parts)
    content["states"][0]["weights"] = damage(content["states"][0]["weights"])
    archive.write(path, kind, content)
    with pytest.raises(lb.ModelFileError):
        lb.load(path)


@pytest.mark.parametrize(
    ("x", "d", "message"),
    [
        (np.ones(5), np.ones(6), "5 samples and d has 6"),
        (np.ones((5, 3)), np.ones(5), r"\(n, 4\)"),
        (np.ones(5), np.ones((5, 1)), "d has shape"),
        (1.0, 1.0, "x has shape"),
        (["a"], [1], "numbers"),
        ([1, None], [1, 1], r"x\[1\] is nan"),
        ([[1, 2], [3]], [1, 1], "array of"),
        (np.ma.masked_equal([1, 2], 2), [1, 1], "masked"),
        ([1, 1e200], [1, 1], "limit"),
    ],
)
def test_bad_input_is_explained(x, d, message):
    with pytest.raises(lb.InputError, match=message):
        lb.NLMS(4).process(x, d)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lb.NLMS(0), "taps"),
        (lambda: lb.NLMS(2.5), "taps"),
        (lambda: lb.NLMS(10**12), "limit"),
        (lambda: lb.NLMS(1 << 20, channels=5000), "limit"),
        (lambda: lb.NLMS(4, 2), "step"),
        (lambda: lb.LMS(4, np.nan), "step"),
        (lambda: lb.LMS(4, 0.1, sign="yes"), "sign"),
        (lambda: lb.RLS(4, 1.1), "forgetting"),
        (lambda: lb.RLS(5000), "FrequencyDomainLMS"),
        (lambda: lb.Kalman(4, -1, 1), "drift"),
        (lambda: lb.Kalman(4, 0, 0), "noise_sd"),
        (lambda: lb.FrequencyDomainLMS(4, 0), "block"),
        (lambda: lb.NLMS(4).reset([1, 2]), "weights"),
        (lambda: lb.NLMS(4).process([1], [1], history=-1), "history"),
        (lambda: setattr(lb.NLMS(4), "taps", 8), "cannot change"),
        (lambda: setattr(lb.NLMS(4), "step", -1), "step"),
        (lambda: setattr(lb.NLMS(4), "weights", [1, 2, 3, 4]), "reset"),
    ],
)
def test_bad_settings_are_explained(build, message):
    with pytest.raises(lb.InputError, match=message):
        build()
