import os
import sys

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


@pytest.mark.parametrize(
    "form",
    [{}, {"subtype": "FLOAT"}, {"subtype": "PCM_24"}, {"endian": "BIG"}, {"format": "WAVEX"}, {"format": "RF64"}],
    ids=str,
)
def test_a_truncated_wav_gives_what_it_has_with_a_warning(tmp_path, form):
    soundfile.write(path := tmp_path / "cut.wav", SIGNAL, 8000, **form)
    assert not audio_info(path).truncated
    whole = path.read_bytes()
    audio_bytes = len(whole) - whole.index(b"data") - 8
    path.write_bytes(whole[: -audio_bytes // 2])
    assert audio_info(path).truncated
    with pytest.warns(lb.LinbayesWarning, match=r"cut\.wav is truncated: 50% .* 2,500 samples"):
        assert_allclose(np.vstack(list(read_audio(path, 1000))), SIGNAL[:2500], atol=1e-4)


def test_truncation_is_seen_past_a_chunk_of_odd_length(tmp_path):
    soundfile.write(path := tmp_path / "cut.wav", SIGNAL, 8000)
    path.write_bytes(path.read_bytes().replace(b"data", b"note\3\0\0\0abc\0data", 1)[:-4])
    assert audio_info(path) == AudioInfo(8000, 4999, 2, truncated=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0x7FFFF000, 0x7FFF0000], ids=hex)
def test_a_streamed_wav_is_not_truncated(tmp_path, size):
    soundfile.write(path := tmp_path / "streamed.wav", SIGNAL, 8000)
    content = bytearray(path.read_bytes())
    for at in (4, content.index(b"data") + 4):
        content[at : at + 4] = size.to_bytes(4, "little")
    path.write_bytes(content)
    assert audio_info(path) == INFO
    assert_allclose(np.vstack(list(read_audio(path, 1000))), SIGNAL, atol=1e-4)


def test_soundfile_is_given_text(tmp_path, monkeypatch):
    """Only a `str` takes its Unicode route on Windows."""
    names = []
    opened = soundfile.SoundFile
    monkeypatch.setattr(soundfile, "SoundFile", lambda name, *a, **k: names.append(name) or opened(name, *a, **k))
    write_audio([SIGNAL], tmp_path / "café.wav", INFO)
    assert audio_info(tmp_path / "café.wav") == INFO
    assert list(map(type, names)) == [str, str]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_valid_text(tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    write_audio([SIGNAL], folder / "a.wav", INFO)
    assert audio_info(folder / "a.wav") == INFO
