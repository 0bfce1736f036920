"""WAV and FLAC files, a block at a time, as floats with full scale at 1."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from linbayes.core.errors import InputError, LinbayesWarning, require
from linbayes.core.files import replacing
from linbayes.core.typing import Array, FilePath

_LARGEST_WAV = (1 << 32) - (1 << 16)  # a WAV's header counts bytes in 32 bits; RF64 is its longer form


@dataclass(frozen=True)
class AudioInfo:
    rate: int
    samples: int
    channels: int


def is_audio(path: FilePath) -> bool:
    return Path(path).suffix.lower() in (".wav", ".flac")


def audio_info(path: FilePath) -> AudioInfo:
    with _reading(path) as file:
        return AudioInfo(file.samplerate, file.frames, file.channels)


def read_audio(path: FilePath, size: int) -> Iterator[Array]:
    """Blocks of (size, channels); the last may be shorter."""
    with _reading(path) as file:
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
        soundfile.SoundFile(os.fsencode(draft), "w", info.rate, info.channels, subtype, format=form) as file,
    ):
        for block in blocks:
            peak = max(peak, np.abs(block).max(initial=0))
            if peak > limit:
                raise InputError(f"{path} would clip: a sample is {peak:.3g} times full scale. {remedy}")
            file.write(block)
    if peak > 1:
        message = f"{path} peaks at {peak:.3g} times full scale. It is intact, but would clip in a player."
        warnings.warn(message, LinbayesWarning, stacklevel=2)


@contextmanager
def _reading(path: FilePath) -> Iterator[Any]:
    os.stat(path)  # libsndfile calls a missing file a "system error"
    soundfile = require("soundfile", "audio")
    with _explained(f"Cannot read {path} as WAV or FLAC"), soundfile.SoundFile(os.fsencode(path)) as file:
        yield file


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except require("soundfile", "audio").LibsndfileError as error:
        raise InputError(f"{failure}: {error.error_string}") from None
