"""The filters that descend the squared error a sample at a time."""

from typing import Any, Literal

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.filters.base import AdaptiveFilter, Arrays, State
from linbayes.filters.recursions import descent
from linbayes.filters.recursions.common import LEVELS
from linbayes.filters.settings import choice, count, non_negative, number, positive, setting
from linbayes.filters.theory import stable_step

_normalised_step = number(lambda step: 0 < step < 2, "above 0 and below 2, such as 0.5")


class LMS(AdaptiveFilter):
    """Least mean squares: w ← (1 − step × leakage) w + step e conj(x).

    `step` is in units of 1 / x²; see `stable_step`. `sign` replaces the error ("error"), the input
    ("data") or "both" by their signs.

    >>> LMS(2, step=0.5).process([1, 0, 1], [2, 1, 2])
    (array([0., 0., 1.]), array([2., 1., 1.]))
    """

    step = setting(positive)
    leakage = setting(non_negative)
    sign = setting(choice("error", "data", "both"), optional=True)

    def __init__(
        self,
        taps: int,
        step: float,
        *,
        leakage: float = 0.0,
        sign: Literal["error", "data", "both"] | None = None,
        channels: int | None = None,
    ) -> None:
        self.step, self.leakage, self.sign = step, leakage, sign
        super().__init__(taps, channels)

    def _blank(self, dtype: type) -> State:
        return super()._blank(dtype) | {"loudest": np.zeros(1)}

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        if self.step * self.leakage > 1:
            raise InputError(f"leakage × step must be at most 1; got {self.leakage:g} × {self.step:g}.")
        direction = np.sign(line.view(float)).view(line.dtype) if self.sign in ("data", "both") else line
        sign_error = self.sign in ("error", "both")
        descent.lms(line, stride, d, *results, adapt, *state, direction, self.step, self.leakage, sign_error)

    def _advice(self, x: Array) -> str:
        if self.sign or not x.any():
            return "Lower the step, or use NLMS, whose step has no units."
        return f"A stable step for this input is {stable_step(x, self.taps) / 2:.2g}. NLMS needs no such tuning."


class NLMS(AdaptiveFilter):
    """Normalised LMS: w ← w + step e conj(x) / (‖x‖² + δ).

    By default δ follows the signals, so that nothing depends on their units and adaptation stops while
    the input pauses and noise goes on. A number as `regularisation` fixes δ, in units of x².

    >>> x = np.random.default_rng(0).normal(size=500)
    >>> f = NLMS(3)
    >>> output, error = f.process(x, np.convolve(x, [1, -0.5, 0.25])[:500])
    >>> f.weights.round(6)
    array([ 1.  , -0.5 ,  0.25])
    """

    step = setting(_normalised_step)
    regularisation = setting(non_negative, optional=True)

    def __init__(
        self, taps: int, step: float = 0.5, *, regularisation: float | None = None, channels: int | None = None
    ) -> None:
        self.step, self.regularisation = step, regularisation
        super().__init__(taps, channels)

    def _blank(self, dtype: type) -> State:
        return super()._blank(dtype) | {"carried": np.zeros(4, dtype), "levels": np.zeros(LEVELS)}

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        descent.nlms(line, stride, d, *results, adapt, *state, self.step, _fixed(self.regularisation))

    def _weights(self, state: State) -> Array:
        """The recursion leaves the last update for the next sample to apply."""
        return (state["weights"] + state["carried"][0] * state["past"].conj())[::-1]


class AffineProjection(AdaptiveFilter):
    """NLMS over the latest `order` regressors X at once: w ← w + step Xᴴ (X Xᴴ + δ I)⁻¹ e.

    It converges faster than NLMS on coloured input such as speech. δ is as in `NLMS`.
    """

    order = setting(count(256), fixed=True)
    step = setting(_normalised_step)
    regularisation = setting(non_negative, optional=True)

    def __init__(
        self,
        taps: int,
        order: int = 4,
        step: float = 0.5,
        *,
        regularisation: float | None = None,
        channels: int | None = None,
    ) -> None:
        self.order, self.step, self.regularisation = order, step, regularisation
        super().__init__(taps, channels)

    def _blank(self, dtype: type) -> State:
        return super()._blank(dtype) | {
            "rows": np.zeros((self.order, self.taps), dtype),
            "gram": np.zeros((self.order, self.order), dtype),
            "errors": np.zeros(self.order, dtype),
            "cursor": np.zeros(1, np.int64),
            "levels": np.zeros(LEVELS),
        }

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        descent.affine_projection(line, stride, d, *results, adapt, *state, self.step, _fixed(self.regularisation))


def _fixed(regularisation: float | None) -> float:
    """A float either way, so that one compiled recursion serves both."""
    return -1.0 if regularisation is None else regularisation
