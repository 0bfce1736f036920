"""What all filters share: state, validation, blocks, channels and files."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from linbayes.core.errors import DivergenceError, InputError, LimitError
from linbayes.core.pool import in_parallel, thread_count
from linbayes.core.typing import Array, Data, FilePath
from linbayes.filters.recursions.common import in_range
from linbayes.filters.settings import any_taps, count, setting
from linbayes.filters.signals import as_samples, check_shapes, check_values, usable
from linbayes.storage import archive

State = dict[str, Array]  # one channel's arrays: "past", "weights", then whatever its recursion takes
Arrays = list[Array]  # the same without "past"

MOST_BYTES = 1 << 30
_CHUNK = 1 << 15  # input values a compiled call: they stay in cache, and Ctrl-C is heard between calls
_THREADED = 1 << 18  # samples × taps in a channel, below which threads cost more than they save


class AdaptiveFilter(ABC):
    """A filter works on a copy of its state and keeps it only if the whole call succeeds."""

    taps = setting(any_taps, fixed=True)
    channels = setting(count(1 << 16), fixed=True, optional=True)

    def __init__(self, taps: int, channels: int | None) -> None:
        self.taps, self.channels = taps, channels
        size = sum(array.nbytes for array in self._blank(float).values()) * (self.channels or 1)
        if size > MOST_BYTES:
            raise LimitError(
                f"The filter's state needs {size:,} bytes, and the limit is {MOST_BYTES:,}. Use fewer taps or channels."
            )
        self.reset()

    @abstractmethod
    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        """Run the recursion, which changes `state` in place and fills `results`: the output and the error."""

    @property
    def weights(self) -> Array:
        """A copy of the impulse response: (taps,), or (channels, taps)."""
        weights = np.array([self._weights(state) for state in self._states])
        return weights if self.channels else weights[0]

    @weights.setter
    def weights(self, _: Data) -> None:
        raise InputError("weights cannot be assigned; start from given weights with reset(weights).")

    def process(self, x: Data, d: Data, *, adapt: bool = True, history: int = 0) -> tuple[Array, ...]:
        """Filter `x`, adapt toward `d`, and return `output, error`, with error = d − output.

        A 1-D `x` is a signal for the delay line; a 2-D `x` is one regressor a row. With channels, both
        gain a second axis. `adapt=False` leaves the weights as they are. `history=k` also returns the
        weights before every k-th sample of this call, and `history=True` before each.
        """
        return self._process(x, d, adapt, history, 2)

    def filter(self, x: Data) -> Array:
        """The output for `x` without adapting. The delay line moves on."""
        x = as_samples(x, "x")
        return self.process(x, np.zeros(x.shape[: 2 if self.channels else 1]), adapt=False)[0]

    def reset(self, weights: Data = None) -> None:
        """Forget every sample, and start again from zero or from `weights`."""
        shape = (self.channels or 1, self.taps)
        weights = np.zeros(shape) if weights is None else as_samples(weights, "weights")
        if weights.shape not in (shape, shape[1:]):
            raise InputError(f"weights has shape {weights.shape}; it must be {self.weights.shape}.")
        check_values(weights=weights)
        states = [self._blank(complex if weights.dtype.kind == "c" else float) for _ in range(shape[0])]
        for state, response in zip(states, np.broadcast_to(weights, shape), strict=True):
            self._response(state)[:] = response
        self._states = states

    def save(self, path: FilePath) -> None:
        """Write the settings and the whole state; `linbayes.load` carries on from the same sample."""
        archive.write(path, type(self).__name__, {"settings": self._settings(), "states": self._states})

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self._settings().items() if value is not None)
        return f"{type(self).__name__}({', '.join(settings)})"

    @classmethod
    def _restore(cls, content: Any) -> Self:
        self = cls(**content["settings"])
        states = [self._upgraded(state) for state in content["states"]]
        blank = self._blank(_kind(states[0]))
        if len(states) != len(self._states) or any(_layout(state) != _layout(blank) for state in states):
            raise InputError("the filter's state does not match its settings")
        if not all(np.isfinite(array).all() for state in states for array in state.values()):
            raise InputError("the filter's state is not finite")
        self._states = states
        return self

    def _blank(self, dtype: type) -> State:
        """One channel's state before any sample, for real or complex signals."""
        return {"past": np.zeros(self.taps, dtype), "weights": np.zeros(self.taps, dtype)}

    def _upgraded(self, state: State) -> State:
        """One channel's state as read from a file, with whatever an older format lacks."""
        return state

    def _reshape(self) -> None:
        """Give each channel the arrays that the present settings call for, keeping those that it has."""
        dtype = _kind(self._states[0])
        self._states = [
            {name: state.get(name, blank) for name, blank in self._blank(dtype).items()} for state in self._states
        ]

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _response(self, state: State) -> Array:
        """A view of the stored weights in the order of the impulse response."""
        return state["weights"][::-1]

    def _weights(self, state: State) -> Array:
        return self._response(state)

    def _as_complex(self, state: State) -> State:
        return {name: state[name].astype(blank.dtype) for name, blank in self._blank(complex).items()}

    def _advice(self, x: Array) -> str:
        """What to do when one channel's `x` made the filter diverge."""
        return "Use the default settings, or check the scale of x and d."

    def _process(self, x: Data, d: Data, adapt: bool, history: int, results: int) -> tuple[Array, ...]:
        x, d = as_samples(x, "x"), as_samples(d, "d")
        check_shapes(x, d, self.taps, self.channels)
        states, n = self._states, len(d)
        if states[0]["past"].dtype.kind != "c" and "c" in (x.dtype.kind, d.dtype.kind):
            states = [self._as_complex(state) for state in states]
        dtype = states[0]["past"].dtype
        try:
            if self.channels or history or results != 2 or x.size > _CHUNK:
                return self._process_each(states, x, d, np.empty((results, len(states), n), dtype), adapt, history)
            pair = np.empty(n, dtype), np.empty(n, dtype)  # the short way, for a live stream's small blocks
            self._states = [self._step(states[0], x, d, pair, adapt)]
            return pair
        except DivergenceError:
            check_values(x=x, d=d)  # bad input shows as a bad error, so only now is it looked for
            raise

    def _process_each(
        self, states: list[State], x: Array, d: Array, out: Array, adapt: bool, history: int
    ) -> tuple[Array, ...]:
        """Run the channels, in a few groups a thread, stopping wherever the weights are to be recorded."""
        every = count(1 << 62)("history", 1 if history is True else history) if history else 0
        stops = range(0, len(d), every) if every else range(0)
        trace = self._empty_history(len(stops), out.dtype)
        x, d = (x, d) if self.channels else (x[:, None], d[:, None])

        def run(channel: int) -> State:
            state, signal, desired = states[channel], x[:, channel], d[:, channel]
            if not every:
                return self._advance(state, signal, desired, out[:, channel], adapt)
            for index, start in enumerate(stops):
                trace[index, channel], part = self._weights(state), slice(start, start + every)
                state = self._advance(state, signal[part], desired[part], out[:, channel, part], adapt)
            return state

        size = max(1, len(states) // (4 * thread_count())) if len(d) * self.taps > _THREADED else len(states)
        groups = (range(len(states))[start : start + size] for start in range(0, len(states), size))
        done = in_parallel(lambda group: [run(channel) for channel in group], groups)
        self._states = [state for group in done for state in group]
        results = [result.T for result in out] + ([trace] if every else [])
        return tuple(result if self.channels else result[:, 0] for result in results)

    def _empty_history(self, length: int, dtype: np.dtype) -> Array:
        shape = (length, self.channels or 1, self.taps)
        if (size := length * shape[1] * shape[2] * dtype.itemsize) > 8 * MOST_BYTES:
            raise LimitError(
                f"The history needs {size:,} bytes, and the limit is {8 * MOST_BYTES:,}. "
                "Pass history=k to keep every k-th sample's weights."
            )
        return np.empty(shape, dtype)

    def _advance(self, state: State, x: Array, d: Array, out: Array, adapt: bool) -> State:
        """One channel's state after any number of samples."""
        size = _CHUNK if x.ndim == 1 else _CHUNK // self.taps + 1
        for start in range(0, len(d), size):
            part = slice(start, start + size)
            state = self._step(state, x[part], d[part], out[:, part], adapt)
        return state

    def _step(self, state: State, x: Array, d: Array, out: Any, adapt: bool) -> State:
        """One compiled call, on a copy of `state`."""
        state = {name: array.copy() for name, array in state.items()}
        past, *arrays = state.values()
        stride, new = (1, x) if x.ndim == 1 else (self.taps, x[:, ::-1].ravel())
        line = np.empty(len(past) + len(new), past.dtype)
        line[: len(past)], line[len(past) :] = past, new
        self._recur(line, stride, d.astype(past.dtype), out, bool(adapt), arrays)
        if not in_range(line, out[1], arrays[0]):
            raise self._divergence(x)
        past[:] = line[len(new) :]
        return state

    def _divergence(self, x: Array) -> DivergenceError:
        advice = self._advice(x) if usable(x).all() else ""
        return DivergenceError(f"{self!r} diverged, and is left as it was before this call. {advice}")


def _kind(state: State) -> type:
    return complex if state["past"].dtype.kind == "c" else float


def _layout(state: State) -> list[tuple[Any, ...]]:
    return [(name, array.shape, array.dtype) for name, array in state.items()]
