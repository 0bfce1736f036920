"""`linbayes filter`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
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
Process = Callable[[Any, Any], Any]  # from blocks of the two recordings to the output and the error
Blocks = Iterator[dict[str, Any]]

_CLASSES = {"affine": "AffineProjection", "kalman": "Kalman", "frequency": "FrequencyDomainLMS"}  # else in capitals
_VALUES = 1 << 17  # in a block, over all channels
_SECONDS = {"frequency": 0.4, "nlms": 0.128, "lms": 0.128, "affine": 0.128}  # of response, by default
_PARTITIONS = 16  # about this many, by default: more cost time, and fewer adapt less often
_LEAST_REDUCTION = 0.01  # dB; the input explains less than a quarter of a percent of the power


def filter(
    input: Path,
    desired: Path,
    /,
    *,
    out: Path,
    method: Method | None = None,
    taps: int | None = None,
    delay: int | None = None,
    step: str | None = None,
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
        The filter: by default frequency for audio, and nlms for tables.
    taps
        The length of the response: by default 0.4 seconds for frequency and 0.128 for nlms, lms and affine.
        For tables, rls and kalman it is 32.
    delay
        The samples by which DESIRED lags INPUT. By default it is found for audio, and 0 for tables.
    step
        A number or auto for nlms, affine and frequency (auto by default), and a number for lms (required).
    order
        For affine (4 by default).
    block
        For frequency (by default about a sixteenth of the taps).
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
    from linbayes.filters.delay import find_delay, shift_for
    from linbayes.filters.recordings import matched, open_recording

    refuse_overwriting(out, [input, desired])
    x = open_recording(input, input_column, "--input-column")
    d = open_recording(desired, desired_column, "--desired-column")
    longer = max(x, d, key=lambda recording: recording.samples)
    x, d = matched(x, d)
    trimmed = longer.samples - d.samples
    rate = x.rate or d.rate
    method = method or ("frequency" if rate else "nlms")
    if taps is None:
        taps = math.ceil(_SECONDS[method] * rate) if rate and method in _SECONDS else 32
    if method == "frequency" and block is None:
        block = min(max(1 << round(math.log2(max(taps / _PARTITIONS, 1))), 16), 2048)
    given = {"order": order, "block": block, "forgetting": forgetting, "drift": drift, "noise_sd": noise_sd}
    process = _processor(method, taps, x.channels, d.channels, given | {"step": _number_or_word(step)})
    if delay is None:
        delay = find_delay(x, d, rate, taps) if rate else 0

    whole = _Reduction(0)
    end = _Reduction(3 * d.samples // 4)
    _write(_run(process, x, d, shift_for(delay, taps), whole, end), out, signal, rate, d)
    explained = max(whole.decibels or 0, end.decibels or 0) > _LEAST_REDUCTION
    if json:
        facts = {"method": method, "taps": taps, "samples": d.samples, "channels": d.channels, "out": str(out)}
        findings = {"explained": explained, "reduction_db": whole.decibels, "final_reduction_db": end.decibels}
        show_json(facts | {"trimmed": trimmed, "delay": delay} | findings)
        return
    if trimmed:
        show(f"Trimmed {counted(trimmed, 'sample')} from the end of {longer.name}, to match the other's length.")
    if explained and delay:
        show(_delay_note(delay, rate, x, d))
    if explained:
        print(f"The level fell by {whole} overall, and by {end} in the last quarter.")
        print("What is left includes any wanted signal, so this does not measure how much of the echo or noise went.")
    else:
        show(f"{x.name} explains nothing in {d.name} that this filter could find. Check that they belong together.")
    if (whole.decibels or 0) < -0.1:
        print(f"The result is {-(whole.decibels or 0):.1f} dB louder than the recording: the filter added noise.")
    show(f"Wrote {d.samples:,} samples to {out} ({method}, {taps:,} taps).")


def _delay_note(delay: int, rate: int | None, x: Recording, d: Recording) -> str:
    time = f" ({1000 * abs(delay) / rate:,.1f} ms)" if rate else ""
    return f"{d.name} is {counted(abs(delay), 'sample')}{time} {'behind' if delay > 0 else 'ahead of'} {x.name}."


def _number_or_word(step: str | None) -> float | str | None:
    """The filter itself says which words it takes."""
    try:
        return None if step is None else float(step)
    except ValueError:
        return step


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


def _processor(method: Method, taps: int, inputs: int, channels: int, settings: dict[str, Any]) -> Process:
    """Each desired channel hears every input channel, unless there are more than two and they pair off."""
    import numpy as np

    from linbayes.filters.joint import JointPartitions, JointRows

    adaptive = _build(method, taps=taps, channels=channels, **settings)
    has_fixed_partitions = method == "frequency" and adaptive.step != "auto"
    if inputs == 1 or (inputs == channels and (inputs > 2 or has_fixed_partitions)):
        return lambda x, d: adaptive.process(np.broadcast_to(x, d.shape), d)
    filters = [
        JointPartitions(adaptive, inputs)
        if method == "frequency"
        else JointRows(_build(method, taps=inputs * taps, **settings), inputs)
        for _ in range(channels)
    ]
    return lambda x, d: np.stack([each.process(x, heard) for each, heard in zip(filters, d.T, strict=True)], axis=2)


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


def _run(process: Process, x: Recording, d: Recording, shift: int, *reductions: _Reduction) -> Blocks:
    size = _VALUES // max(x.channels, d.channels)
    for reference, desired in zip(x.shifted_blocks(size, shift), d.blocks(size), strict=True):
        output, error = process(reference, desired)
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
