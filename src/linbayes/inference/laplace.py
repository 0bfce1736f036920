"""Laplace's approximation to any density: the Gaussian at its mode, and the evidence that goes with it."""

from dataclasses import dataclass, field
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from linbayes.core.errors import ConvergenceError, IdentifiabilityError
from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array
from linbayes.optimize.arguments import check_functions, check_start, real, starting_point
from linbayes.optimize.loop import Iterate, Minimum
from linbayes.optimize.minimize import search
from linbayes.optimize.surface import Function, Surface

_DISTANCES = 0.5 * 0.1 ** np.arange(5)  # in sds: the longer suit a noisy density, the shorter a skewed one


@dataclass(frozen=True)
class Laplace:
    """`trace` is the way to the mode, with each point's log density; `message` says why it ended."""

    posterior: Gaussian
    log_evidence: float
    message: str
    trace: list[Iterate] = field(repr=False)
    converged: bool = True  # a failure raises


def laplace(
    log_density: Function, start: ArrayLike, gradient: Function | None = None, hessian: Function | None = None
) -> Laplace:
    """N(mode, H⁻¹) with H = −∇∇ ln f, and ln Z = ln f(mode) + (d/2) ln 2π − ½ ln det H.

    `log_density` is ln f, which need not be normalised; `gradient` and `hessian` are its own derivatives.
    Raises `ConvergenceError` if no mode is found, and `IdentifiabilityError` if it is not a rounded peak.

    >>> fit = laplace(lambda p: -((p[0] - 3) ** 2) / 8, [0.0])
    >>> fit.posterior.mean.round(6), fit.posterior.sd.round(6)
    (array([3.]), array([2.]))
    """
    check_functions(log_density=log_density, gradient=gradient, hessian=hessian)
    x = starting_point(start)
    with np.errstate(all="ignore"):
        check_start(log_density, x, "log_density")
        surface = Surface(_negated(log_density), x, _negated(gradient), _negated(hessian))
        found = search(surface, x)
        if not found.converged:
            reason = found.message.replace("falls", "rises").replace("lowers", "raises")
            raise ConvergenceError(
                f"No mode was found: {reason}. Check that the density has a smooth peak inside its domain,"
                " or start nearer to it."
            )
        posterior, value = _peak(surface, found)
    trace = [Iterate(point.x, -point.value) for point in found.trace]
    return Laplace(posterior, posterior.log_normaliser - value, found.message, trace)


@overload
def _negated(function: Function) -> Function: ...
@overload
def _negated(function: None) -> None: ...
def _negated(function: Function | None) -> Function | None:
    return None if function is None else (lambda x: -real(function(x), "The log density and its derivatives"))


def _peak(surface: Surface, found: Minimum) -> tuple[Gaussian, float]:
    """Search again in coordinates where the Gaussian is standard, until it is found so there too.

    Differences along those axes lose nothing to correlation, and a flat direction never settles.
    """
    mode, root = found.x, found.local.model.inverse_root()
    for _ in range(4):
        again = search(_whitened(surface, mode, root), np.zeros(len(mode)), limit=30)
        curvatures, axes = np.linalg.eigh(np.nan_to_num(again.local.hessian))
        suspect = root @ axes[:, np.argmax(np.abs(curvatures - 1))]
        if not (again.converged or again.local.model.fall < 1e-8):
            break
        mode, root = mode + root @ again.x, root @ again.local.model.inverse_root()
        if np.abs(curvatures - 1).max() < 0.1:
            if (suspect := _unlike_a_peak(surface, mode, again.value, root)) is None:
                return Gaussian.from_root(mode, root), again.value
            break
    raise IdentifiabilityError(
        f"The density has no rounded peak along the parameters at index {_involved(suspect, found)}: it is"
        " flat there, levels off or has a corner. Give them a proper prior, or remove one that is redundant."
    )


def _whitened(surface: Surface, centre: Array, root: Array) -> Surface:
    def gradient(z: Array) -> Array:
        return surface.gradient(centre + root @ z) @ root

    def hessian(z: Array) -> Array:
        return root.T @ surface(centre + root @ z).hessian @ root

    return Surface(
        lambda z: surface.value(centre + root @ z),
        np.full(len(centre), 16.0),  # sets the first steps, to a quarter of an sd
        gradient if surface.given_gradient else None,
        hessian if surface.given_hessian else None,
    )


def _unlike_a_peak(surface: Surface, mode: Array, value: float, root: Array) -> Array | None:
    """An axis along which the density does not fall as a Gaussian's, however near the mode."""

    def is_gaussian(axis: Array, distance: float) -> bool:
        falls = np.array([surface.value(mode + side * axis) - value for side in (-distance, distance)])
        return bool((np.abs(np.log(falls / (distance**2 / 2))) < 1.5).all())

    return next((axis for axis in root.T if not any(is_gaussian(axis, d) for d in _DISTANCES)), None)


def _involved(direction: Array, found: Minimum) -> str:
    scale = np.sqrt(np.abs(np.diag(found.local.hessian)))
    shares = np.abs(direction) * np.where(scale > 0, scale, 1.0)
    return ", ".join(map(str, np.flatnonzero(~(shares < 0.01 * shares.max()))[:20]))
