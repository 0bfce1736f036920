"""`linbayes filter`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import linbayes as lb
from linbayes.cli.output import counted, show, show_json
from linbayes.core.errors import InputError
from linbayes.core.files import refuse_overwriting

if TYPE_CHECKING:
    from linbayes.filters.recordings import Recording

Method = Literal["nlms", "lms", "affine", "rls", "kalman", "frequency"]
Blocks = Iterator[dict[str, Any]]

_CLASSES = {"affine": "AffineProjection", "kalman": "Kalman", "frequency": "FrequencyDomainLMS"}  # else in capitals
_VALUES = 1 << 17  # in a block, over all channels


def filter(
    input: Path,
    desired: Path,
    /,
    *,
    out: Path,
    method: Method = "nlms",
    taps: int | None = None,
    step: float | None = None,
    order: int | None = None,
    block: int | None = None,
    forgetting: float | None = None,
    drift: float | None = None,
    noise_sd: float | None = None,
    input_column: str | None = None,
    desired_column: str | None = None,
    signal: Literal["error", "output"] = "error",
    json: Annotated[bool, Parameter(negative="")] = False,
) -> None:
    """Remove from DESIRED what an adaptive filter can predict from INPUT.

    For example:

        linbayes filter loudspeaker.wav microphone.wav --out cleaned.wav

    Parameters
    ----------
    input
        The reference, such as a loudspeaker's signal: a WAV, a FLAC or a table.
    desired
        The signal to match or clean, such as a microphone's.
    out
        A WAV or FLAC for one signal, or a table for both the output and the error.
    method
        The filter. affine converges fastest on speech, and frequency is quickest for thousands of taps.
    taps
        The length of the response: by default 1024 for audio, and 32 for tables, rls and kalman.
    step
        For nlms, affine and frequency (0.5 by default), and for lms (required).
    order
        For affine (4 by default).
    block
        For frequency (256 by default).
    forgetting
        For rls (0.999 by default).
    drift
        For kalman: the sd of each weight's step per sample.
    noise_sd
        For kalman: the sd of the noise in DESIRED.
    input_column
        The column, if INPUT is a table with several.
    desired_column
        The column, if DESIRED is a table with several.
    signal
        What an audio file receives. The error is the cleaned signal.
    json
        Print one JSON object.
    """
    from linbayes.filters.recordings import matched, open_recording

    refuse_overwriting(out, [input, desired])
    x = open_recording(input, input_column, "--input-column")
    d = open_recording(desired, desired_column, "--desired-column")
    longer = max(x, d, key=lambda recording: recording.samples)
    x, d = matched(x, d)
    trimmed = longer.samples - d.samples
    if taps is None:
        taps = 1024 if d.rate and method not in ("rls", "kalman") else 32
    given = {"step": step, "order": order, "block": block, "forgetting": forgetting, "drift": drift}
    adaptive = _build(method, taps=taps, channels=d.channels, noise_sd=noise_sd, **given)
    whole, end = _Reduction(0), _Reduction(3 * d.samples // 4)
    _write(_run(adaptive, x, d, whole, end), out, signal, x.rate or d.rate, d)
    facts = {"method": method, "taps": taps, "samples": d.samples, "channels": d.channels, "out": str(out)}
    if json:
        show_json(facts | {"trimmed": trimmed, "reduction_db": whole.decibels, "final_reduction_db": end.decibels})
    else:
        if trimmed:
            show(f"Trimmed {counted(trimmed, 'sample')} from the end of {longer.name}, to match the other's length.")
        print(f"Error reduction: {whole} overall, {end} in the last quarter.")
        show(f"Wrote {d.samples:,} samples to {out} ({method}, {taps:,} taps).")


@dataclass
class _Reduction:
    """The desired signal's energy over the error's, once `skip` samples have passed."""

    skip: int
    desired: float = 0.0
    error: float = 0.0

    def add(self, desired: Any, error: Any) -> None:
        self.desired += float((desired[self.skip :] ** 2).sum())
        self.error += float((error[self.skip :] ** 2).sum())
        self.skip = max(self.skip - len(desired), 0)

    @property
    def decibels(self) -> float | None:
        """None for silence. An error below float64's rounding counts as that rounding."""
        return -10 * math.log10(max(self.error / self.desired, 1e-32)) if self.desired else None

    def __str__(self) -> str:
        return "undefined (silence)" if self.decibels is None else f"{self.decibels:.1f} dB"


def _build(method: Method, **settings: Any) -> Any:
    kind = getattr(lb, _CLASSES.get(method, method.upper()))
    parameters = inspect.signature(kind).parameters
    for name, value in settings.items():
        option = "--" + name.replace("_", "-")
        if value is not None and name not in parameters:
            raise InputError(f"{option} does not apply to --method {method}.")
        if value is None and name in parameters and parameters[name].default is inspect.Parameter.empty:
            raise InputError(f"--method {method} needs {option}.")
    return kind(**{name: value for name, value in settings.items() if value is not None})


def _run(adaptive: Any, x: Recording, d: Recording, *reductions: _Reduction) -> Blocks:
    import numpy as np

    size = _VALUES // d.channels
    for reference, desired in zip(x.blocks(size), d.blocks(size), strict=True):
        output, error = adaptive.process(np.broadcast_to(reference, desired.shape), desired)
        for reduction in reductions:
            reduction.add(desired, error)
        yield {"output": output, "error": error}


def _write(blocks: Blocks, out: Path, signal: str, rate: int | None, d: Recording) -> None:
    from linbayes.io.audio import AudioInfo, is_audio, write_audio

    if not is_audio(out):
        from linbayes.data.writing import write_batches

        write_batches(map(_frame, blocks), out)
    elif rate:
        write_audio((block[signal] for block in blocks), out, AudioInfo(rate, d.samples, d.channels))
    else:
        raise InputError(f"Tables have no sample rate, so {out} cannot be audio. Write a .csv or .parquet.")


def _frame(block: dict[str, Any]) -> Any:
    import polars as pl

    return pl.DataFrame(
        {
            name if signals.shape[1] == 1 else f"{name}_{channel}": column
            for name, signals in block.items()
            for channel, column in enumerate(signals.T, 1)
        }
    )
