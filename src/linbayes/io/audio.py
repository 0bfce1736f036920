"""WAV and FLAC files, a block at a time, as floats with full scale at 1."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from linbayes.core.errors import InputError, require, warn
from linbayes.core.files import replacing
from linbayes.core.typing import Array, FilePath

_LARGEST_WAV = (1 << 32) - (1 << 16)  # a WAV's header counts bytes in 32 bits; RF64 is its longer form
_BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {b"RIFF": "little", b"RF64": "little", b"RIFX": "big"}
_MOST_CHUNKS = 1000  # before the samples; a real file has a handful


@dataclass(frozen=True)
class AudioInfo:
    rate: int
    samples: int
    channels: int
    truncated: bool = False  # the header promises more than these samples


def is_audio(path: FilePath) -> bool:
    return Path(path).suffix.lower() in (".wav", ".flac")


def audio_info(path: FilePath) -> AudioInfo:
    with _reading(path) as file:
        return AudioInfo(file.samplerate, file.frames, file.channels, truncated=_missing_share(path) > 0)


def read_audio(path: FilePath, size: int) -> Iterator[Array]:
    """Blocks of (size, channels); the last may be shorter. A truncated WAV gives what it has, with a warning."""
    with _reading(path) as file:
        if share := _missing_share(path):
            message = (
                f"{path} is truncated: {100 * share:.3g}% of the audio that its header declares is missing. "
                f"It has {file.frames:,} samples."
            )
            warn(message)
        done = 0
        while len(block := file.read(size, always_2d=True)):
            done += len(block)
            yield block
        if done != file.frames:
            raise InputError(f"{path} is truncated: it declares {file.frames:,} samples and has {done:,}.")


def write_audio(blocks: Iterable[Array], path: FilePath, info: AudioInfo) -> None:
    """Write 32-bit float WAV or 24-bit FLAC, by the suffix. The file appears only once it is complete.

    Samples past full scale are kept in a WAV, with a warning, and refused in a FLAC.
    """
    soundfile = require("soundfile", "audio")
    if Path(path).suffix.lower() == ".flac":
        form, subtype, limit, remedy = "FLAC", "PCM_24", 1.0, "Write a .wav, which holds floats."
    else:
        form = "WAV" if 4 * info.samples * info.channels <= _LARGEST_WAV else "RF64"
        subtype, limit, remedy = "FLOAT", float(np.finfo(np.float32).max), "Write a table instead."
    peak = 0.0
    with (
        replacing(path) as draft,
        _explained(f"Cannot write {info.channels} channels at {info.rate:,} Hz to {path}"),
        soundfile.SoundFile(_file_name(draft), "w", info.rate, info.channels, subtype, format=form) as file,
    ):
        for block in blocks:
            peak = max(peak, np.abs(block).max(initial=0))
            if peak > limit:
                raise InputError(f"{path} would clip: a sample is {peak:.3g} times full scale. {remedy}")
            file.write(block)
    if peak > 1:
        warn(f"{path} peaks at {peak:.3g} times full scale. It is intact, but would clip in a player.")


def _missing_share(path: FilePath) -> float:
    """How much of a WAV's declared audio lies past the end of the file. libsndfile shortens the count in silence."""
    if not os.path.isfile(path):  # a pipe can be read only once
        return 0.0
    with open(path, "rb") as file:
        if (order := _BYTE_ORDERS.get(file.read(12)[:4])) is None:
            return 0.0
        long_size = None
        for _ in range(_MOST_CHUNKS):
            name = file.read(4)
            size = int.from_bytes(file.read(4), order)
            start = file.tell()
            if name == b"ds64":  # RF64 keeps its sizes here: the file's, and then the audio's
                long_size = int.from_bytes(file.read(16)[8:], order)
            if name == b"data":
                declared = size if long_size is None else long_size
                present = os.path.getsize(path) - start
                return 0.0 if declared <= present or _is_placeholder(declared) else 1 - present / declared
            file.seek(start + size + size % 2)  # chunks start on even bytes
    return 0.0


def _is_placeholder(size: int) -> bool:
    """A program that writes to a pipe cannot go back to the header, so it declares about the largest integer."""
    return any(0 <= (1 << bits) - size <= 1 << 17 for bits in (31, 32, 63, 64))


def _file_name(path: FilePath) -> str | bytes:
    """On Windows, soundfile opens a `str` as Unicode, and bytes in the local code page, which garbles accents.

    Elsewhere it encodes a `str` strictly, and so fails on a name that is not valid text.
    """
    name = os.fsdecode(path)
    if sys.platform != "win32":
        try:
            name.encode(sys.getfilesystemencoding())
        except UnicodeEncodeError:
            return os.fsencode(name)
    return name


@contextmanager
def _reading(path: FilePath) -> Iterator[Any]:
    os.stat(path)  # libsndfile calls a missing file a "system error"
    soundfile = require("soundfile", "audio")
    with _explained(f"Cannot read {path} as WAV or FLAC"), soundfile.SoundFile(_file_name(path)) as file:
        yield file


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except require("soundfile", "audio").LibsndfileError as error:
        raise InputError(f"{failure}: {error.error_string}") from None
