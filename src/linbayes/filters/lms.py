"""The filters that descend the squared error a sample at a time."""

from typing import Any, Literal

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.filters.base import AdaptiveFilter, Arrays, State
from linbayes.filters.recursions import descent
from linbayes.filters.recursions.automatic import TRACKED
from linbayes.filters.recursions.common import LEVELS
from linbayes.filters.recursions.evidence import EVIDENCE
from linbayes.filters.settings import Step, automatic_or, choice, count, non_negative, number, positive, setting
from linbayes.filters.theory import stable_step

_normalised_step = automatic_or(number(lambda step: 0 < step < 2, "'auto', or above 0 and below 2, such as 0.5"))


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

    The automatic step is the share of the error that the uncertainty of the weights accounts for, so a wanted
    signal in d is left alone. A number fixes the step. δ then follows the signals, so that nothing depends on
    their units and adaptation stops while the input pauses. A number as `regularisation` fixes δ, in units of x².

    >>> x = np.random.default_rng(0).normal(size=500)
    >>> f = NLMS(3)
    >>> output, error = f.process(x, np.convolve(x, [1, -0.5, 0.25])[:500])
    >>> f.weights.round(6)
    array([ 1.  , -0.5 ,  0.25])
    """

    step = setting(_normalised_step, reshapes=True)
    regularisation = setting(non_negative, optional=True)

    def __init__(
        self, taps: int, step: Step = "auto", *, regularisation: float | None = None, channels: int | None = None
    ) -> None:
        self.step, self.regularisation = step, regularisation
        super().__init__(taps, channels)

    def _blank(self, dtype: type) -> State:
        state = super()._blank(dtype) | {"carried": np.zeros(4, dtype), "levels": np.zeros(LEVELS)}
        return state | _automatic_state(self.taps, 1, dtype) if self.step == "auto" else state

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        descent.nlms(line, stride, d, *results, adapt, *state, *_last_arguments(self.step, self.regularisation))

    def _weights(self, state: State) -> Array:
        """The recursion leaves the last update for the next sample to apply."""
        return (state["weights"] + state["carried"][0] * state["past"].conj())[::-1]


class AffineProjection(AdaptiveFilter):
    """NLMS over the latest `order` regressors X at once: w ← w + step Xᴴ (X Xᴴ + δ I)⁻¹ e.

    It converges faster than NLMS on coloured input such as speech. The step and δ are as in `NLMS`.
    """

    order = setting(count(256), fixed=True)
    step = setting(_normalised_step, reshapes=True)
    regularisation = setting(non_negative, optional=True)

    def __init__(
        self,
        taps: int,
        order: int = 4,
        step: Step = "auto",
        *,
        regularisation: float | None = None,
        channels: int | None = None,
    ) -> None:
        self.order, self.step, self.regularisation = order, step, regularisation
        super().__init__(taps, channels)

    def _blank(self, dtype: type) -> State:
        state = super()._blank(dtype) | {
            "rows": np.zeros((self.order, self.taps), dtype),
            "gram": np.zeros((self.order, self.order), dtype),
            "errors": np.zeros(self.order, dtype),
            "cursor": np.zeros(1, np.int64),
            "levels": np.zeros(LEVELS),
        }
        return state | _automatic_state(self.taps, self.order, dtype) if self.step == "auto" else state

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        descent.affine_projection(
            line, stride, d, *results, adapt, *state, *_last_arguments(self.step, self.regularisation)
        )


def _automatic_state(taps: int, order: int, dtype: type) -> State:
    return {
        "quick": np.zeros((2, taps), dtype),
        "tracked": np.zeros(TRACKED),
        "evidence": np.zeros(EVIDENCE),
        "targets": np.zeros(order, dtype),
    }


def _last_arguments(step: Step, regularisation: float | None) -> tuple[float | None, ...]:
    """A fixed step has None for the automatic state. δ is a float either way, so one compiled recursion serves."""
    delta = -1.0 if regularisation is None else regularisation
    return (0.0, delta) if step == "auto" else (None, None, None, None, step, delta)
