"""`fit_curve`: the parameters of any function fitted to data, with their posterior and bands."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from linbayes.core.errors import InputError
from linbayes.core.gaussian import Gaussian, tail
from linbayes.core.pool import serial_blas
from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data
from linbayes.data.frames import check_aligned
from linbayes.inference.curve import as_belief, curve_posterior
from linbayes.inference.normal import Normal
from linbayes.optimize.arguments import check_functions, check_iterations, finite, real
from linbayes.optimize.curve import Curve, curve_and_slopes, inputs, named_start, sum_of_squares
from linbayes.optimize.loop import Iterate

_THREADED = 1000  # observations from which BLAS may split its sums, and the bits would depend on the cores


@dataclass(frozen=True, eq=False)
class CurveFit:
    """A fit that converged. Where the noise was learned, intervals are Student-t with `dof` degrees."""

    f: Curve = field(repr=False)
    posterior: Gaussian
    noise_sd: Array | float  # a number, or one for each observation
    dof: float
    residuals: Array = field(repr=False)
    message: str
    trace: list[Iterate] = field(repr=False)
    _x: Data = field(repr=False)
    converged: bool = True  # a failure raises

    @property
    def params(self) -> Array:
        return self.posterior.mean

    @property
    def sd(self) -> Array:
        return self.posterior.sd

    @property
    def names(self) -> tuple[str, ...]:
        return self.posterior.names or ()

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Each parameter's central interval."""
        return self._band(self.params, self.sd, level)

    def predict(self, x: Data) -> Array:
        """The curve at `params`."""
        return real(self.f(inputs(x), *self.params), "What f returns")[()]

    def curve_interval(self, x: Data, level: float = 0.95) -> tuple[Array, Array]:
        """The band for the curve itself."""
        return self._band(*self._curve(x), level)

    def predict_interval(self, x: Data, level: float = 0.95, sigma: ArrayLike | None = None) -> tuple[Array, Array]:
        """The band for a new observation, noise included.

        `sigma` is the new observations' noise sd. By default it is the fit's; where that varied, it is
        interpolated along a one-dimensional x, and is otherwise the root mean square.
        """
        curve, sd = self._curve(x)
        noise = self._noise_at(x) if sigma is None else _noise_sd(sigma, np.shape(curve))
        return self._band(curve, np.hypot(sd, noise), level)

    def summary(self, level: float = 0.95) -> SummaryTable:
        facts = {"observations": f"{self.residuals.size:,}"}
        if self.dof < math.inf:
            facts["noise sd"] = f"{self.noise_sd:.4g}, learned with {self.dof:.6g} degrees of freedom"
        else:
            facts["chi-square"] = f"{((self.residuals / self.noise_sd) ** 2).sum():.4g}, with the noise given"
        facts["iterations"] = f"{len(self.trace) - 1}; {self.message}"
        lower, upper = self.interval(level)
        ends = {f"{100 * tail(level):g}%": lower, f"{100 - 100 * tail(level):g}%": upper}
        numbers = {name: cells.tolist() for name, cells in {"estimate": self.params, "sd": self.sd, **ends}.items()}
        return SummaryTable("Curve fit", facts, {"parameter": self.names, **numbers})

    def _curve(self, x: Data) -> tuple[Array, Array]:
        """The curve and its sd, to first order in the parameters."""
        curve, slopes = curve_and_slopes(self.f, inputs(x), self.params)
        return curve, np.linalg.norm(slopes @ self.posterior.factor, axis=-1)

    def _noise_at(self, x: Data) -> Array | float:
        if not isinstance(self.noise_sd, np.ndarray) or self.noise_sd.ndim == 0:
            return self.noise_sd
        if isinstance(self._x, np.ndarray) and self._x.ndim == 1 and self._x.shape == self.noise_sd.shape:
            if np.array_equal(x, self._x):
                return self.noise_sd
            order = np.argsort(self._x)
            return np.interp(x, self._x[order], self.noise_sd[order])
        return np.sqrt(np.mean(self.noise_sd**2))

    def _band(self, centre: Array, sd: Array, level: float) -> tuple[Array, Array]:
        half = -stdtrit(self.dof, tail(level)) * sd
        return centre - half, centre + half


def fit_curve(
    f: Curve,
    x: Data,
    y: ArrayLike,
    start: Any,
    sigma: ArrayLike | None = None,
    prior: Gaussian | Normal | None = None,
    jacobian: Curve | None = None,
    *,
    max_iterations: int = 1000,
) -> CurveFit:
    """Fit y = f(x, *params) + normal noise by damped Gauss-Newton.

    `start` is a list, or a mapping by the names of f's parameters. `sigma` is the noise's sd in the units
    of y, a number or one for each observation; left out, it is learned. `jacobian(x, *params)` gives one
    column a parameter. A fit that fails raises `ConvergenceError` or `IdentifiabilityError`.

    >>> t = np.arange(6.0)
    >>> fit = fit_curve(lambda t, a, k: a * np.exp(-k * t), t, 3 * np.exp(-0.7 * t), start=[1, 1])
    >>> fit.names, fit.params.round(8)
    (('a', 'k'), array([3. , 0.7]))
    """
    check_functions(f=f, jacobian=jacobian)
    check_aligned(x, y, "y")
    check_aligned(x, sigma, "sigma")
    x, y = inputs(x), finite(y, "y", "Remove that observation.")
    names, start = named_start(f, start)
    belief = as_belief(prior, names)
    _check_enough(y.size, len(start), sigma is not None, belief is not None)
    # With the noise unknown, any one weight will do: this one keeps squares of y from overflowing.
    unit = (float(np.abs(y).max()) or 1.0) if sigma is None else _noise_sd(sigma, y.shape)
    with np.errstate(all="ignore"), serial_blas() if y.size > _THREADED else nullcontext():
        problem = sum_of_squares(f, jacobian, x, y, np.broadcast_to(1 / unit, y.shape), start)
        found = curve_posterior(problem, start, names, belief, sigma is not None, check_iterations(max_iterations))
    minimum = found.minimum
    residuals = minimum.local.residuals[: y.size].reshape(y.shape) * -unit
    trace = minimum.trace
    if sigma is None:
        assert isinstance(unit, float)
        trace = [Iterate(p, value * unit * unit) for p, value in trace]
    return CurveFit(f, found.gaussian, found.noise * unit, found.dof, residuals, minimum.message, trace, x)


def _noise_sd(sigma: ArrayLike, shape: tuple[int, ...]) -> Array | float:
    sd = finite(sigma, "sigma")
    if sd.shape not in (shape, ()):
        raise InputError(f"sigma must be a number or have shape {shape}, one sd an observation; got {sd.shape}.")
    if not (sd > 0).all():
        where = f" at position {np.argmin(sd > 0)}" if sd.ndim else ""
        raise InputError(f"sigma must be positive, and is {sd.flat[np.argmin(sd > 0)]}{where}.")
    return sd[()]


def _check_enough(observations: int, parameters: int, has_sigma: bool, has_prior: bool) -> None:
    unknowns = parameters + (not has_sigma)
    if observations < (1 if has_sigma and has_prior else unknowns):
        raise InputError(
            f"There are {observations} observations for {unknowns} unknowns, counting the noise unless it is"
            " given. Add data, or give both sigma and a prior."
        )
