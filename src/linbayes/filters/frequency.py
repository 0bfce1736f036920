"""The filter for long responses."""

from typing import Any

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.filters.base import AdaptiveFilter, Arrays, State
from linbayes.filters.recursions.common import LEVELS, aligned
from linbayes.filters.recursions.partitioned import partitioned_lms
from linbayes.filters.recursions.transform import twiddles
from linbayes.filters.settings import count, number, setting


class FrequencyDomainLMS(AdaptiveFilter):
    """Partitioned frequency-domain LMS: one update a `block`, normalised at each frequency.

    Any number of samples may be passed, and the output is not delayed.
    """

    block = setting(count(1 << 16), fixed=True)
    step = setting(number(lambda step: 0 < step <= 1, "above 0 and at most 1, such as 0.5"))

    def __init__(self, taps: int, block: int = 256, step: float = 0.5, *, channels: int | None = None) -> None:
        self.block, self.step = block, step
        super().__init__(taps, channels)

    def _blank(self, dtype: type) -> State:
        frame = max(4, 1 << (2 * self.block - 1).bit_length())
        bins = frame // 2 if dtype is float else frame
        return {
            "past": np.zeros(frame, dtype),
            "weights": np.zeros(self.taps, dtype),
            "spectra": np.zeros((-(-self.taps // self.block), 2 * bins)),
            "powers": np.zeros(bins),
            "ahead": np.zeros(self.block, dtype),
            "pending": np.zeros((2, self.block), dtype),
            "cursor": np.zeros(2, np.int64),
            "levels": np.zeros(LEVELS),
        }

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        if stride != 1:
            raise InputError("FrequencyDomainLMS takes a signal, not rows of regressors. Use NLMS for rows.")
        spectra = state[1]
        roots = twiddles(spectra.shape[1] // 2, line.dtype.kind == "f")
        space = aligned(4 * (spectra.shape[1] + 40), spectra).reshape(4, -1)  # rows 4 kB apart would clash in cache
        rate = self.step * (2 - self.step)  # as NLMS's step; it flattens toward 1, past which speech is unstable
        partitioned_lms(line, d, *results, adapt, *state, rate, roots, space)

    def _response(self, state: State) -> Array:
        return state["weights"]

    def _as_complex(self, state: State) -> State:
        """The half of each spectrum that a real signal leaves out is the conjugate of the other."""
        real, imag = np.hsplit(state["spectra"], 2)
        doubled = {"spectra": np.hstack([real, real, imag, -imag]), "powers": np.tile(state["powers"], 2)}
        return super()._as_complex(state | doubled)
