import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

import linbayes as lb
from linbayes.io.audio import AudioInfo, audio_info, read_audio, write_audio

SIGNAL = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
INFO = AudioInfo(8000, 5000, 2)


@pytest.mark.parametrize("name", ["a.wav", "a.FLAC", "소리.wav"])
def test_what_is_written_reads_back(tmp_path, name):
    signal = np.r_[[[1, -1]], SIGNAL[1:]]
    write_audio(np.split(signal, 4), tmp_path / name, INFO)
    blocks = list(read_audio(tmp_path / name, 2000))
    assert audio_info(tmp_path / name) == INFO
    assert [len(block) for block in blocks] == [2000, 2000, 1000]
    assert_allclose(np.vstack(blocks), signal, atol=2e-7)


def test_a_loud_wav_is_intact_and_warned_of(tmp_path):
    with pytest.warns(lb.LinbayesWarning, match="3 times full scale"):
        write_audio([3 * SIGNAL], tmp_path / "a.wav", INFO)
    assert_allclose(soundfile.read(tmp_path / "a.wav")[0], 3 * SIGNAL, rtol=1e-6)


def test_a_loud_flac_is_refused_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "a.flac").write_text("old")
    with pytest.raises(lb.InputError, match="would clip"):
        write_audio([SIGNAL, 3 * SIGNAL], path, INFO)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_wav_too_long_for_its_header_becomes_rf64(tmp_path):
    write_audio([SIGNAL], tmp_path / "a.wav", AudioInfo(8000, 1 << 30, 2))
    assert soundfile.info(tmp_path / "a.wav").format == "RF64"


def test_unreadable_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError):
        audio_info(tmp_path / "absent.wav")
    (tmp_path / "text.wav").write_text("not audio at all")
    with pytest.raises(lb.InputError, match=r"text\.wav"):
        audio_info(tmp_path / "text.wav")
    soundfile.write(path := tmp_path / "cut.flac", SIGNAL, 8000)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(lb.InputError, match=r"cut\.flac"):
        list(read_audio(path, 1000))
