import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
import soundfile
from numpy.testing import assert_allclose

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
        ("", lambda: lb.NLMS(1024)),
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
        ("stereo.wav d.wav", "2 channels"),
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
