import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve, lfilter, resample_poly

import linbayes as lb
from linbayes.cli import main


@pytest.fixture(autouse=True)
def signals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = np.float32(0.1 * rng.standard_normal(6000)).astype(float)
    d = np.float32(np.convolve(x, [0, 0.5, -0.3])[:6000] + 1e-4 * rng.standard_normal(6000)).astype(float)
    soundfile.write("x.wav", x, 8000, "FLOAT")
    soundfile.write("d.wav", d, 8000, "FLOAT")
    pl.DataFrame({"far": x, "mic": d}).write_csv("both.csv")
    return x, d


def run(line):
    return main(["filter", *line.split()])


@pytest.mark.parametrize(
    ("options", "adaptive"),
    [
        ("", lambda: lb.FrequencyDomainLMS(3200)),
        ("--method nlms --step auto", lambda: lb.NLMS(1024)),
        ("--method nlms --step 0.5", lambda: lb.NLMS(1024, 0.5)),
        ("--method lms --taps 8 --step 2", lambda: lb.LMS(8, 2)),
        ("--method affine --taps 8 --order 2", lambda: lb.AffineProjection(8, 2)),
        ("--method rls --forgetting 0.99", lambda: lb.RLS(32, 0.99)),
        ("--method kalman --drift 0 --noise-sd 0.01", lambda: lb.Kalman(32, 0, 0.01)),
        ("--method frequency --taps 64 --block 16", lambda: lb.FrequencyDomainLMS(64, 16)),
    ],
)
def test_audio_gets_the_library_s_error(signals, capsys, options, adaptive):
    assert run(f"x.wav d.wav --out e.wav --json {options}") == 0
    (x, d), report = signals, json.loads(capsys.readouterr().out)
    error = adaptive().process(x, d)[1]
    written, rate = soundfile.read("e.wav")
    assert rate == 8000
    assert_allclose(written, error, atol=1e-7)
    assert report["reduction_db"] == pytest.approx(10 * np.log10((d @ d) / (error @ error)))
    last = 10 * np.log10((d[4500:] @ d[4500:]) / (error[4500:] @ error[4500:]))
    assert report["final_reduction_db"] == pytest.approx(last)


def test_table_columns_in_several_blocks(signals, capsys, monkeypatch):
    monkeypatch.setattr("linbayes.cli.filter._VALUES", 700)
    assert run("both.csv both.csv --input-column far --desired-column mic --out e.csv") == 0
    assert "dB overall" in capsys.readouterr().out
    assert_allclose(pl.read_csv("e.csv")["output", "error"].to_numpy().T, lb.NLMS(32).process(*signals))


def test_one_input_serves_two_microphones(signals):
    _, d = signals
    soundfile.write("stereo.flac", np.c_[d, -d], 8000, "PCM_24")
    assert run("x.wav stereo.flac --taps 8 --signal output --out y.flac") == 0
    assert_allclose(soundfile.read("y.flac")[0][-500:], np.c_[d, -d][-500:], atol=1e-3)
    assert run("x.wav stereo.flac --out y.parquet") == 0
    assert pl.read_parquet("y.parquet").columns == ["output_1", "output_2", "error_1", "error_2"]


def test_silence_has_no_reduction(capsys):
    soundfile.write("quiet.wav", np.zeros(100), 8000)
    assert run("quiet.wav quiet.wav --out e.wav --json") == 0
    assert json.loads(capsys.readouterr().out)["reduction_db"] is None


def test_memory_does_not_grow_with_the_file():
    soundfile.write("long.wav", np.random.default_rng(0).integers(-999, 999, 4_000_000, np.int16), 8000)
    run("x.wav d.wav --taps 4 --out e.wav")
    tracemalloc.start()
    code = run("long.wav long.wav --taps 4 --out e.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert code == 0
    assert peak < 16e6  # one signal alone is 32 MB


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x.wav fast.wav", "8000 Hz and fast.wav has 16000 Hz"),
        ("x.wav short.wav", "6000 samples and short.wav has 10"),
        ("three.wav stereo.wav", "3 channels"),
        ("stereo.wav d.wav --step 0.5", "automatic step"),
        ("x.wav d.wav --step fast", "'auto', or"),
        ("x.wav absent.wav", "absent.wav"),
        ("x.wav nan.wav", "nan.wav: sample 11 "),
        ("x.wav both.csv", "--desired-column one of 'far', 'mic'"),
        ("x.wav both.csv --desired-column near", "no column 'near'"),
        ("short.wav gap.csv --desired-column b", "row 3 "),
        ("both.csv both.csv --input-column far --desired-column mic", "no sample rate"),
        ("x.wav d.wav --method lms", "needs --step"),
        ("x.wav d.wav --method rls --step 0.1", "--step does not apply"),
        ("x.wav d.wav --method lms --step 100", "stable step"),
    ],
)
def test_a_failure_is_one_clear_line_and_writes_nothing(signals, tmp_path, capsys, line, message):
    x, d = signals
    soundfile.write("fast.wav", d, 16_000)
    soundfile.write("short.wav", d[:10], 8000)
    soundfile.write("stereo.wav", np.c_[x, x], 8000)
    soundfile.write("three.wav", np.c_[x, x, x], 8000)
    soundfile.write("nan.wav", np.r_[d[:10], np.nan, d[11:]], 8000, "FLOAT")
    pl.DataFrame({"a": range(10), "b": [1, 2, None, *range(7)]}).write_csv("gap.csv")
    assert run(f"{line} --out e.wav") == 1
    [printed] = capsys.readouterr().err.splitlines()
    assert message in printed
    assert not (tmp_path / "e.wav").exists()


@pytest.mark.parametrize("longer", ["x.wav", "d.wav"])
@pytest.mark.parametrize("values", [1 << 17, 659_700 // 3], ids=["within a block", "between blocks"])
def test_recordings_of_nearly_one_length_are_trimmed(capsys, monkeypatch, longer, values):
    monkeypatch.setattr("linbayes.cli.filter._VALUES", values)
    x = np.random.default_rng(0).uniform(-0.5, 0.5, 660_000)
    for name, signal in {"x.wav": x, "d.wav": np.r_[0, x[:-1] / 2]}.items():
        soundfile.write(name, signal if name == longer else signal[:-300], 8000, "FLOAT")
    assert run("x.wav d.wav --taps 4 --out e.wav") == 0
    assert f"Trimmed 300 samples from the end of {longer}" in capsys.readouterr().out
    error = soundfile.read("e.wav")[0]
    assert len(error) == 659_700
    assert_allclose(error[1000:], 0, atol=1e-6)  # an echo with no noise cancels only if the starts are aligned


@pytest.mark.parametrize("cut", ["x.wav", "d.wav"])
def test_a_truncated_recording_beside_a_whole_one(tmp_path, capsys, cut):
    (tmp_path / cut).write_bytes((tmp_path / cut).read_bytes()[: -4 * 3000])
    assert run("x.wav d.wav --out e.wav --json") == 0
    printed = capsys.readouterr()
    [warning] = printed.err.splitlines()
    assert f"warning: {cut} is truncated: 50%" in warning
    assert json.loads(printed.out)["trimmed"] == 3000
    assert soundfile.info("e.wav").frames == 3000


def test_whole_recordings_of_different_lengths_are_refused(signals, capsys):
    soundfile.write("half.wav", signals[1][:3000], 8000)
    assert run("x.wav half.wav --out e.wav") == 1
    assert "The lengths differ" in capsys.readouterr().err


def cleaned(capsys, x, d, options="", rate=8000):
    """The JSON report, and the signal that was written."""
    soundfile.write("x.wav", x, rate, "FLOAT")
    soundfile.write("d.wav", d, rate, "FLOAT")
    assert run(f"x.wav d.wav --out e.wav --json {options}") == 0
    return json.loads(capsys.readouterr().out), soundfile.read("e.wav")[0]


@pytest.mark.parametrize("delay", [0, 5000, -3000])
@pytest.mark.parametrize("given", [False, True])
def test_the_delay_is_found_and_the_result_keeps_the_microphone_s_timing(capsys, monkeypatch, delay, given):
    monkeypatch.setattr("linbayes.cli.filter._VALUES", 1700)
    x, wanted = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 40_000)) * [[1], [0.01]]
    echo = lfilter([0.3, 0, 0, 0.5], 1, np.roll(np.r_[x, 0 * x], delay))[:40_000]
    report, error = cleaned(capsys, x, echo + wanted, "--taps 256" + f" --delay={delay}" * given)
    assert report["delay"] == delay
    assert report["explained"]
    assert (error - wanted)[20_000:].std() < 0.3 * wanted.std()


@pytest.mark.parametrize("method", ["frequency", "nlms", "rls"])
@pytest.mark.parametrize("microphones", [1, 2])
def test_both_loudspeakers_are_taken_from_each_microphone(capsys, monkeypatch, method, microphones):
    monkeypatch.setattr("linbayes.cli.filter._VALUES", 1700)
    left, other = np.random.default_rng(0).uniform(-0.2, 0.2, (2, 20_000))
    right = left + other
    echo = lfilter([0.5, 0.2], 1, left) + lfilter([0, -0.3, 0.4], 1, right)
    _, error = cleaned(capsys, np.c_[left, right], np.c_[echo, -echo][:, :microphones], f"--taps 32 --method {method}")
    assert error[10_000:].std() < 1e-3 * echo.std()


def test_an_unrelated_reference_is_called_so(capsys):
    x, d = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 40_000))
    report, error = cleaned(capsys, x, d)
    assert not report["explained"]
    assert report["delay"] == 0
    assert (error - d).std() < 0.1 * d.std()
    assert run("x.wav d.wav --out e.wav") == 0
    printed = capsys.readouterr().out
    assert "x.wav explains nothing in d.wav" in printed
    assert "fell" not in printed


@pytest.mark.parametrize("delay", [0, 8820])
def test_speech_through_a_real_room_with_no_options(reference, capsys, delay):
    sentence, rate = soundfile.read(reference / "audio" / "librivox_flatland.wav")
    room, _ = soundfile.read(reference / "audio" / "rir_seminar_room.wav")
    speeds = np.random.default_rng(0).integers(16, 25, 22)
    x = np.concatenate([resample_poly(sentence, speed, 20) for speed in speeds])[: 30 * rate] / 2
    d = fftconvolve(x, np.r_[np.zeros(delay), room])[: len(x)]
    d /= 2 * np.abs(d).max()
    _, error = cleaned(capsys, x, d, rate=rate)
    assert error[15 * rate :].std() < 0.1 * d[15 * rate :].std()
