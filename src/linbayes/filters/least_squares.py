"""The filters that carry a covariance."""

from typing import Any

import numpy as np

from linbayes.core.errors import IdentifiabilityError
from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array, Data
from linbayes.filters.base import AdaptiveFilter, Arrays, State
from linbayes.filters.recursions.least_squares import FLAT, INPUTS, LEVELS, LOUDEST, kalman
from linbayes.filters.settings import count, number, setting

_taps = count(4096, "The cost grows with taps²; use FrequencyDomainLMS or NLMS for a long response.")
_scale = number(lambda value: 1e-40 <= value <= 1e40, "a positive number, from 1e-40 to 1e40")
_UNWANTED = np.empty(0)
_LOUDER_THAN_ANY = 1e300


class _CovarianceFilter(AdaptiveFilter):
    def _upgraded(self, state: State) -> State:
        """Filters in files of format 1 and 2 muted no click, and carry on so."""
        return state if "peak" in state else state | {"peak": np.full(1, _LOUDER_THAN_ANY)}


class RLS(_CovarianceFilter):
    """Recursive least squares: the weights minimise Σ forgetting^age |error|².

    By default there is no lasting prior. A number as `regularisation` starts from P = I / regularisation.

    >>> f = RLS(2, forgetting=0.9)
    >>> x = np.random.default_rng(0).normal(size=(100, 2))
    >>> output, error = f.process(x, x @ [3, -2])
    >>> f.weights.round(9)
    array([ 3., -2.])
    """

    taps = setting(_taps, fixed=True)
    forgetting = setting(number(lambda value: 0.01 <= value <= 1, "from 0.01 to 1, such as 0.999"))
    regularisation = setting(_scale, fixed=True, optional=True)

    def __init__(
        self, taps: int, forgetting: float = 0.999, *, regularisation: float | None = None, channels: int | None = None
    ) -> None:
        self.forgetting, self.regularisation = forgetting, regularisation
        super().__init__(taps, channels)

    def _blank(self, dtype: type) -> State:
        variance = None if self.regularisation is None else 1 / (self.regularisation * self.forgetting)
        return super()._blank(dtype) | _prior(self.taps, variance, dtype)

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        kalman(line, stride, d, *results, adapt, *state, self.forgetting, 0.0, _UNWANTED)


class Kalman(_CovarianceFilter):
    """The Bayesian filter: d = w·x + noise, and each weight takes a random step of sd `drift` a sample.

    The prior is flat unless `prior_sd` is given. Without drift this is Bayesian linear regression.

    >>> f = Kalman(1, drift=0, noise_sd=1, prior_sd=1)
    >>> output, error, variance = f.process([1, 1, 1], [2, 2, 2], return_variance=True)
    >>> variance.round(3), f.posterior.mean.round(3), f.posterior.sd.round(3)
    (array([2.   , 1.5  , 1.333]), array([1.5]), array([0.5]))
    """

    taps = setting(_taps, fixed=True)
    drift = setting(number(lambda value: 0 <= value <= 1e40, "a standard deviation, from 0 to 1e40"))
    noise_sd = setting(_scale, fixed=True)
    prior_sd = setting(_scale, fixed=True, optional=True)

    def __init__(
        self, taps: int, drift: float, noise_sd: float, *, prior_sd: float | None = None, channels: int | None = None
    ) -> None:
        self.drift, self.noise_sd, self.prior_sd = drift, noise_sd, prior_sd
        super().__init__(taps, channels)

    def process(
        self, x: Data, d: Data, *, adapt: bool = True, history: int = 0, return_variance: bool = False
    ) -> tuple[Array, ...]:
        """As for every filter. `return_variance` adds, after the error, each d's predictive variance."""
        if not return_variance:
            return self._process(x, d, adapt, history, 2)
        output, error, spread, *rest = self._process(x, d, adapt, history, 3)
        return output, error, spread.real * self.noise_sd**2, *rest

    @property
    def posterior(self) -> Any:
        """The Gaussian over the weights that the next sample will meet; a list of them with channels.

        For complex signals it is over the weights' real parts, then their imaginary parts.
        """
        posteriors = [self._posterior(state) for state in self._states]
        return posteriors if self.channels else posteriors[0]

    def _posterior(self, state: State) -> Gaussian:
        mean, cov = self._weights(state), state["covariance"][::-1, ::-1]
        if (flat := cov.diagonal().real > 1e-10 * FLAT).any():
            raise IdentifiabilityError(
                f"Weight {flat.argmax()} has met only zeros, so its flat prior has no posterior yet. "
                "Process more samples, or give prior_sd."
            )
        if mean.dtype.kind == "c":
            mean = np.concatenate([mean.real, mean.imag])
            cov = np.block([[cov.real, -cov.imag], [cov.imag, cov.real]]) / 2
        return Gaussian.from_cov(mean.copy(), cov * self.noise_sd**2)

    def _blank(self, dtype: type) -> State:
        variance = None if self.prior_sd is None else (self.prior_sd / self.noise_sd) ** 2
        return super()._blank(dtype) | _prior(self.taps, variance, dtype)

    def _recur(self, line: Array, stride: int, d: Array, results: Any, adapt: bool, state: Arrays) -> None:
        output, error, *wanted = results
        spread = np.empty(len(d)) if wanted else _UNWANTED
        kalman(line, stride, d, output, error, adapt, *state, 1.0, (self.drift / self.noise_sd) ** 2, spread)
        if wanted:
            wanted[0][:] = spread


def _prior(taps: int, variance: float | None, dtype: type) -> State:
    inputs = np.zeros((INPUTS, taps))
    if variance is not None:
        inputs[LOUDEST] = _LOUDER_THAN_ANY  # so the given prior is never added to
    return {
        "covariance": np.diag(np.full(taps, FLAT if variance is None else variance, dtype)),
        "anchor": np.zeros(taps, dtype),
        "inputs": inputs,
        "levels": np.zeros(LEVELS),
        "peak": np.full(1, 0.0 if variance is None else _LOUDER_THAN_ANY),
    }
