"""The filter for long responses."""

from typing import Any

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.filters.base import AdaptiveFilter, Arrays, State
from linbayes.filters.recursions.common import LEVELS, aligned
from linbayes.filters.recursions.evidence import EVIDENCE
from linbayes.filters.recursions.partitioned import partitioned_lms
from linbayes.filters.recursions.partitioned_kalman import ROWS, partitioned_kalman
from linbayes.filters.recursions.transform import twiddles
from linbayes.filters.settings import Step, automatic_or, count, number, setting

_step = automatic_or(number(lambda step: 0 < step <= 1, "'auto', or above 0 and at most 1, such as 0.5"))


class FrequencyDomainLMS(AdaptiveFilter):
    """Partitioned frequency-domain LMS: one update a `block`, normalised at each frequency.

    The automatic step is a Kalman gain for each partition and frequency, so a wanted signal in d is left alone.
    Any number of samples may be passed, and the output is not delayed.
    """

    block = setting(count(1 << 16), fixed=True)
    step = setting(_step, reshapes=True)

    def __init__(self, taps: int, block: int = 256, step: Step = "auto", *, channels: int | None = None) -> None:
        self.block, self.step = block, step
        super().__init__(taps, channels)

    def _blank(self, dtype: type) -> State:
        frame = max(4, 1 << (2 * self.block - 1).bit_length())
        bins = frame // 2 if dtype is float else frame
        state = {
            "past": np.zeros(frame, dtype),
            "weights": np.zeros(self.taps, dtype),
            "spectra": np.zeros((-(-self.taps // self.block), 2 * bins)),
            "powers": np.zeros(bins),
            "ahead": np.zeros(self.block, dtype),
            "pending": np.zeros((2, self.block), dtype),
            "cursor": np.zeros(2, np.int64),
            "levels": np.zeros(LEVELS),
        }
        if self.step != "auto":
            return state
        return state | {
            "quick": np.zeros(self.taps, dtype),
            "variances": np.zeros((len(state["spectra"]), bins)),
            "noise": np.zeros(bins),
            "evidence": np.zeros(EVIDENCE),
            "peak": np.zeros(1),
        }

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        if stride != 1:
            raise InputError("FrequencyDomainLMS takes a signal, not rows of regressors. Use NLMS for rows.")
        if self.step == "auto":
            self._recur_automatic(line[None], d, results, adapt, state)
        else:
            rate = self.step * (2 - self.step)  # as NLMS's step; it flattens toward 1, past which speech is unstable
            partitioned_lms(line, d, *results, adapt, *state, rate, *_workspace(state[1], line))

    def _recur_automatic(self, lines: Array, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        weights, spectra, powers, ahead, pending, cursor, levels, quick, *rest = state
        by_input = (len(lines), self.taps)
        arrays = weights.reshape(by_input), spectra, powers, ahead, pending, cursor, levels, quick.reshape(by_input)
        partitioned_kalman(lines, d, *results, adapt, *arrays, *rest, *_workspace(spectra, lines))

    def _response(self, state: State) -> Array:
        return state["weights"]

    def _as_complex(self, state: State) -> State:
        """The half of each spectrum that a real signal leaves out is the conjugate of the other."""
        real, imag = np.hsplit(state["spectra"], 2)
        doubled = {"spectra": np.hstack([real, real, imag, -imag]), "powers": np.tile(state["powers"], 2)}
        doubled |= {name: np.tile(state[name], 2) for name in ("variances", "noise") if name in state}
        return super()._as_complex(state | doubled)


def _workspace(spectra: Array, line: Array) -> tuple[Array, Array]:
    """The transform's twiddles, and rows of scratch."""
    size = spectra.shape[1]
    space = aligned(ROWS * (size + 40), spectra).reshape(ROWS, -1)  # rows 4 kB apart would clash in cache
    return twiddles(size // 2, line.dtype.kind == "f"), space
