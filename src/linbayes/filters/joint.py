"""Filters for several inputs that are heard together, as the two loudspeakers of a stereo pair are.

Such inputs are usually alike, so filters that each saw only one of them could not tell their responses apart.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.filters.base import AdaptiveFilter
from linbayes.filters.frequency import FrequencyDomainLMS

_MOST_VALUES = 1 << 18  # in the regressors of one call


class JointRows:
    """A filter whose regressor is the delay lines of all the inputs, end to end."""

    def __init__(self, adaptive: AdaptiveFilter, inputs: int) -> None:
        self._adaptive = adaptive
        self._past = np.zeros((adaptive.taps // inputs - 1, inputs))

    def process(self, x: Array, d: Array) -> Array:
        """The output and the error, for `x` of shape (n, inputs) and `d` of shape (n,)."""
        lines = np.vstack([self._past, x])
        windows = sliding_window_view(lines, len(self._past) + 1, axis=0)[:, :, ::-1]
        size = _MOST_VALUES // self._adaptive.taps + 1
        results = np.empty((2, len(d)))
        for start in range(0, len(d), size):
            part = slice(start, start + size)
            results[:, part] = self._adaptive.process(windows[part].reshape(-1, self._adaptive.taps), d[part])
        self._past = lines[len(d) :]
        return results


class JointPartitions:
    """The automatic `FrequencyDomainLMS`, with a set of partitions for each input."""

    def __init__(self, single: FrequencyDomainLMS, inputs: int) -> None:
        if single.step != "auto":
            raise InputError("The frequency-domain filter needs its automatic step to take several inputs at once.")
        self._single = single
        self._state = single._blank(float)
        for name in ("past", "weights", "quick", "spectra", "variances"):
            self._state[name] = np.vstack([self._state[name]] * inputs)

    def process(self, x: Array, d: Array) -> Array:
        """The output and the error, for `x` of shape (n, inputs) and `d` of shape (n,)."""
        past, *arrays = self._state.values()
        lines = np.ascontiguousarray(np.hstack([past, x.T]))
        results = np.empty((2, len(d)))
        self._single._recur_automatic(lines, np.ascontiguousarray(d, float), results, True, arrays)
        past[:] = lines[:, len(d) :]
        return results
