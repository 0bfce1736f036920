"""A signal in an audio file or in a table's column, read in blocks of a fixed size."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Array, FilePath
from linbayes.filters.recursions.common import LARGEST
from linbayes.filters.signals import usable
from linbayes.io.audio import audio_info, is_audio, read_audio

_MOST_TRIMMED = 0.05  # of the longer recording; a larger gap suggests the wrong file


@dataclass(frozen=True)
class Recording:
    name: str
    samples: int
    channels: int
    rate: int | None  # a table has none
    read: Callable[[int], Iterable[Array]]
    truncated: bool = False

    def blocks(self, size: int) -> Iterator[Array]:
        """Arrays of (size, channels); the last may be shorter. They end at `samples`, though the file may go on."""
        for index, whole in enumerate(self.read(size)):
            if index * size >= self.samples:
                return
            block = whole[: self.samples - index * size]
            if not (good := usable(block).all(axis=1)).all():
                raise InputError(
                    f"{self.name}: {'sample' if self.rate else 'row'} {index * size + good.argmin() + 1:,} "
                    f"(counting from 1) is missing, not a number, or beyond {LARGEST:g}. Replace it."
                )
            yield block

    def shifted_blocks(self, size: int, shift: int) -> Iterator[Array]:
        """The same blocks of the recording played `shift` samples later, or earlier if that is negative."""
        silent = min(abs(shift), self.samples)
        silence = (np.zeros((min(size, silent - start), self.channels)) for start in range(0, silent, size))
        if shift >= 0:
            return regrouped(chain(silence, replace(self, samples=self.samples - silent).blocks(size)), size)
        rest = (block[max(silent - index * size, 0) :] for index, block in enumerate(self.blocks(size)))
        return regrouped(chain(rest, silence), size)


def regrouped(blocks: Iterable[Array], size: int) -> Iterator[Array]:
    """The same rows in blocks of `size`; the last may be shorter."""
    waiting: Any = ()
    for block in blocks:
        waiting = np.concatenate([waiting, block]) if len(waiting) else block
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]
    if len(waiting):
        yield waiting


def open_recording(path: FilePath, column: str | None, option: str) -> Recording:
    """`option` is what the user calls `column`, for messages."""
    if is_audio(path):
        if column is not None:
            raise InputError(f"{path} is audio, which has no columns. Leave out {option}.")
        info = audio_info(path)
        return Recording(str(path), info.samples, info.channels, info.rate, partial(read_audio, path), info.truncated)
    samples = 0
    for frame in _frames(path):
        column = _chosen(frame.columns, column, path, option)
        samples += frame.height
    return Recording(f"{path}, column {column!r}", samples, 1, None, partial(_read_column, path, column))


def matched(x: Recording, d: Recording) -> tuple[Recording, Recording]:
    """The two recordings, cut to one length."""
    if x.rate and d.rate and x.rate != d.rate:
        raise InputError(
            f"The sample rates differ: {x.name} has {x.rate} Hz and {d.name} has {d.rate} Hz. Resample one."
        )
    shorter = min(x, d, key=lambda recording: recording.samples)
    if shorter.samples == 0:
        raise InputError(f"{shorter.name} has no samples.")
    if shorter.samples < (1 - _MOST_TRIMMED) * max(x.samples, d.samples) and not shorter.truncated:
        raise InputError(
            f"The lengths differ: {x.name} has {x.samples} samples and {d.name} has {d.samples}. Trim or pad one."
        )
    if x.channels > 2 and d.channels not in (1, x.channels):
        raise InputError(
            f"{x.name} has {x.channels} channels and {d.name} has {d.channels}. "
            "The input needs one channel, two, or one for each desired channel."
        )
    return replace(x, samples=shorter.samples), replace(d, samples=shorter.samples)


def _frames(path: FilePath) -> Iterable[Any]:
    from linbayes.data.tables import read_batches

    return read_batches(path)


def _chosen(columns: list[str], column: str | None, path: FilePath, option: str) -> str:
    if column is None and len(columns) == 1:
        return columns[0]
    if column is None or column not in columns:
        problem = "several columns" if column is None else f"no column {column!r}"
        raise InputError(f"{path} has {problem}. Give {option} one of {listed(columns)}.")
    return column


def _read_column(path: FilePath, column: str | None, size: int) -> Iterator[Array]:
    return regrouped((_numbers(frame[column], path) for frame in _frames(path)), size)


def _numbers(column: Any, path: FilePath) -> Array:
    if column.dtype.is_temporal() or column.dtype.is_nested():
        raise InputError(f"{path}, column {column.name!r} holds {column.dtype}, not a signal.")
    return column.cast(float, strict=False).to_numpy()[:, None]
