"""`fit_curve`: the parameters of any function fitted to data, with their posterior and bands."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import stdtrit

from linbayes.core.errors import InputError, InputTypeError, listed
from linbayes.core.gaussian import Gaussian, tail
from linbayes.core.pool import serial_blas
from linbayes.core.summary_table import SummaryTable
from linbayes.core.typing import Array, Data
from linbayes.inference.curve import Belief, curve_posterior
from linbayes.inference.priors import Normal
from linbayes.optimize.arguments import check_functions, check_iterations, finite, real, starting_point
from linbayes.optimize.jacobian import Jacobian
from linbayes.optimize.least_squares import SumOfSquares
from linbayes.optimize.loop import Iterate
from linbayes.optimize.probing import EPSILON, OUTSIDE_DOMAIN

Curve = Callable[..., Any]

_THREADED = 1000  # observations from which BLAS may split its sums, and the bits would depend on the cores


@dataclass(frozen=True, eq=False)
class CurveFit:
    """A fit that converged. Where the noise was learned, intervals are Student-t with `dof` degrees."""

    f: Curve = field(repr=False)
    posterior: Gaussian
    noise_sd: Any  # a number, or one for each observation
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
        return real(self.f(_inputs(x), *self.params), "What f returns")[()]

    def curve_interval(self, x: Data, level: float = 0.95) -> tuple[Array, Array]:
        """The band for the curve itself."""
        return self._band(*self._curve(x), level)

    def predict_interval(self, x: Data, level: float = 0.95, sigma: Any = None) -> tuple[Array, Array]:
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
        x = _inputs(x)
        first = np.asarray(self.f(x, *self.params))
        curve = real(first, "What f returns")
        inside = np.isfinite(curve)
        with np.errstate(all="ignore"):
            function = _weighted(lambda *arguments: np.asarray(self.f(*arguments))[inside], x, np.ones(inside.sum()))
            slopes = Jacobian(function, self.params, _epsilon(first)).precise(self.params, curve[inside])
        sd = np.full(curve.shape, math.nan)
        sd[inside] = np.linalg.norm(slopes.rows.T @ self.posterior.factor, axis=1)
        return curve, sd

    def _noise_at(self, x: Data) -> Array:
        if np.ndim(self.noise_sd) == 0:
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
    y: Any,
    start: Any,
    sigma: Any = None,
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
    x, y = _inputs(x), finite(y, "y", "Remove that observation.")
    names, start = _parameters(f, start)
    belief = _belief(prior, names)
    _check_enough(y.size, len(start), sigma is not None, belief is not None)
    # With the noise unknown, any one weight will do: this one keeps squares of y from overflowing.
    unit = (float(np.abs(y).max()) or 1.0) if sigma is None else _noise_sd(sigma, y.shape)
    with np.errstate(all="ignore"), serial_blas() if y.size > _THREADED else nullcontext():
        problem = _problem(f, jacobian, x, y, np.full(y.shape, 1 / unit), start)
        found = curve_posterior(problem, start, names, belief, sigma is not None, check_iterations(max_iterations))
    minimum = found.minimum
    residuals = -minimum.local.residuals[: y.size].reshape(y.shape) * unit
    trace = minimum.trace if sigma is not None else [Iterate(p, value * unit * unit) for p, value in minimum.trace]
    return CurveFit(f, found.gaussian, found.noise * unit, found.dof, residuals, minimum.message, trace, x)


def _problem(f: Curve, jacobian: Curve | None, x: Data, y: Array, weights: Array, start: Array) -> SumOfSquares:
    first = np.asarray(f(x, *start))  # whatever f raises at the start reaches the user
    if first.shape not in (y.shape, ()):
        raise InputError(f"f returns shape {first.shape}, and y has shape {y.shape}. Make them the same.")
    values = finite(first, "At the start, f", "Start where f is finite for every x, and remove missing x.")
    if not np.isfinite(np.square((values - y) * weights).sum()):
        raise InputError("At the start, f is so far from y that its square overflows. Start nearer.")

    def rows(params: Array) -> Array:
        assert jacobian is not None
        given = real(jacobian(x, *params), "What jacobian returns")
        if given.shape not in ((*y.shape, len(params)), (y.size, len(params)), y.shape * len(params)):
            raise InputError(
                f"jacobian returns shape {given.shape}, not {(y.size, len(params))}: one column a parameter."
            )
        return given.reshape(y.size, -1).T * weights.ravel()

    return SumOfSquares(_weighted(f, x, weights), (y * weights).ravel(), jacobian and rows, _epsilon(first))


def _weighted(f: Curve, x: Data, weights: Array) -> Callable[[Array], Array]:
    def function(params: Array) -> Array:
        try:
            values = weights * np.asarray(f(x, *params))
        except OUTSIDE_DOMAIN:
            return np.full(weights.size, math.nan)
        if values.dtype.kind == "c":  # such as the root of a negative number
            return np.full(weights.size, math.nan)
        return np.asarray(values, float).ravel()

    return function


def _epsilon(values: Array) -> float:
    return max(float(np.finfo(values.dtype).eps), EPSILON) if values.dtype.kind == "f" else EPSILON


def _inputs(x: Data) -> Data:
    """Numbers become a float64 array. Anything else, such as a frame or a mapping, goes to f as it is."""
    if isinstance(x, Mapping) or hasattr(x, "columns"):
        return x
    try:
        array = np.asarray(x)
    except ValueError:  # arrays of unequal lengths
        return x
    return real(x, "x") if array.dtype.kind in "iuf" else x


def _parameters(f: Curve, start: Any) -> tuple[tuple[str, ...], Array]:
    """The parameters' names, from f's signature, and their first values."""
    named, required, rest = _signature(f)
    if isinstance(start, Mapping):
        names = list(start) if rest and not named else named[: max(len(start), required)]
        if set(start) != set(names):
            raise InputError(f"start names {listed(start)}, and f takes {listed(names)}.")
        return tuple(map(str, names)), starting_point([start[name] for name in names])
    values = starting_point(start)
    if len(values) < required or (len(values) > len(named) and not rest):
        raise InputError(
            f"start has {len(values)} values, and after x, f takes {listed(named) or 'none'}."
            " It is called as f(x, *params)."
        )
    return (*named[: len(values)], *(f"{rest}[{i}]" for i in range(len(values) - len(named)))), values


def _signature(f: Curve) -> tuple[list[str], int, str | None]:
    """The positional names after x, how many of them have no default, and the name of `*rest`."""
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # a compiled function need not have one
        return [], 0, "params"
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][1:]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
    return [p.name for p in positional], sum(p.default is p.empty for p in positional), rest


def _noise_sd(sigma: Any, shape: tuple[int, ...]) -> Any:
    sd = finite(sigma, "sigma")
    if sd.shape not in (shape, ()):
        raise InputError(f"sigma must be a number or have shape {shape}, one sd an observation; got {sd.shape}.")
    if not (sd > 0).all():
        where = f" at position {np.argmin(sd > 0)}" if sd.ndim else ""
        raise InputError(f"sigma must be positive, and is {sd.flat[np.argmin(sd > 0)]}{where}.")
    return sd[()]


def _belief(prior: Any, names: tuple[str, ...]) -> Belief | None:
    if prior is None:
        return None
    if isinstance(prior, Normal):
        mean, sd = prior.resolve(names)
        return Belief(mean, np.diag(1 / sd))
    if not isinstance(prior, Gaussian):
        raise InputTypeError(f"prior must be an lb.Normal, an lb.Gaussian or None; got {prior!r:.80}.")
    if len(prior.mean) != len(names):
        raise InputError(f"The prior has {len(prior.mean)} parameters, and f has {len(names)}: {listed(names)}.")
    factor = finite(np.diag(prior.factor) if prior.is_diagonal else prior.factor, "The prior's factor")
    if not np.diag(factor).all():
        raise InputError("The prior has an sd of zero. To fix a parameter, write its value into f.")
    order = [prior.names.index(name) for name in names] if prior.names and {*prior.names} == {*names} else slice(None)
    root = solve_triangular(factor, np.eye(len(names)), lower=True)
    return Belief(finite(prior.mean, "The prior's mean")[order], root[:, order])


def _check_enough(observations: int, parameters: int, has_sigma: bool, has_prior: bool) -> None:
    unknowns = parameters + (not has_sigma)
    if observations < (1 if has_sigma and has_prior else unknowns):
        raise InputError(
            f"There are {observations} observations for {unknowns} unknowns, counting the noise unless it is"
            " given. Add data, or give both sigma and a prior."
        )
