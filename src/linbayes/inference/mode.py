"""The posterior mode: IRLS with step halving, after cheaper steps where the problem is large."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from linbayes.core.errors import ConvergenceError, IdentifiabilityError
from linbayes.core.gaussian import Gaussian
from linbayes.core.pool import interruptibly
from linbayes.core.summary import Quadratic
from linbayes.core.typing import Array
from linbayes.inference.identifiability import refuse_aliasing, separation_error
from linbayes.inference.problem import Expansion, Problem, gaussian_of
from linbayes.inference.scales import HELD, Prior
from linbayes.inference.thinning import on_sample
from linbayes.optimize.loop import Minimum, descend
from linbayes.optimize.quasi_newton import QuasiNewton
from linbayes.optimize.steps import halving

# Tolerances on the reach of the next Newton step. That step is taken, so the mode's error is of the order of
# reach × decrement posterior sds, and the relative error of the Hessian is below the reach.
EXACT = 1e-7
ROUGH = 0.1
_NAMED = 1e-4  # a named prior's posterior has no classical counterpart to match digit for digit
_LARGE = 4e-3
_MANY = 250  # coefficients, from which one Hessian costs as much as many gradients


class _Joint(NamedTuple):
    """The negative log posterior at a point, and the likelihood's part of it."""

    value: float
    gradient: Array
    hessian: Array | None
    likelihood: Quadratic


def approach(problem: Problem, prior: Prior, rough: bool) -> tuple[Array, float]:
    """A point from which few exact Hessians remain, and the tolerance that the problem's size deserves."""
    start = problem.start()
    large = EXACT if prior.name == "flat" else _LARGE  # classical errors are compared to the digit
    small = EXACT if prior.name in ("flat", "normal") else _NAMED
    if problem.history is not None:
        return start, small if len(start) < _MANY else large
    if guide := on_sample(problem, partial(_guide, prior, start)):
        return _quasi_newton(problem, prior, guide, ROUGH if rough else large), large
    return _opening(problem, prior, start, 0.01 if rough else 1e-4), small if len(start) < _MANY else large


def follow(problem: Problem, prior: Prior, guide: Gaussian, tolerance: float) -> Array:
    """The same, from Laplace's approximation at a nearby point."""
    return guide.mean if len(guide.mean) < _MANY else _quasi_newton(problem, prior, guide, tolerance)


def _opening(problem: Problem, prior: Prior, start: Array, tolerance: float) -> Array:
    if len(start) < _MANY or prior.name == "flat":
        return start
    return _descend_by_gradients(problem, prior, start, tolerance, len(start) // 10)[0].x


def _guide(prior: Prior, start: Array, sample: Problem) -> Gaussian | None:
    try:
        return find_mode(sample, prior, _opening(sample, prior, start, 0.03), 3 * ROUGH).times(prior).gaussian
    except IdentifiabilityError:  # perhaps only of the sample
        return None


def find_mode(problem: Problem, prior: Prior, start: Array, tolerance: float) -> Expansion:
    """The likelihood's expansion so near the mode that its product with the prior is Laplace's approximation."""
    flat = not prior.precision[np.arange(len(start)) % problem.design.size != problem.design.constant].all()
    faint = 1e-10 * min(1, problem.survey.census.weight / problem.survey.census.rows)
    first = True

    def stop(x: Array, here: _Joint, heading: Array) -> str | None:
        nonlocal first
        if flat and first:
            _check_rank(problem, here.hessian)
        first, reach, decrement = False, problem.reach(heading), _decrement(here, heading)
        if flat and decrement**2 < faint and reach > 0.05:  # nothing left to gain, yet still going
            raise separation_error(problem.design, heading * problem.spans)
        return "converged" if _is_close(reach, decrement, tolerance) or decrement**2 < 1e-4 * faint else None

    found = descend(
        _objective(problem, prior, True), _held(prior, start), _newton, halving, stop, 300, keep_trace=False
    )
    return Expansion(_converged(found).x, found.local.likelihood)


def _objective(problem: Problem, prior: Prior, hessian: bool) -> Callable[[Array], _Joint]:
    def objective(coef: Array) -> _Joint:
        likelihood = problem.expand(coef, hessian)
        joint = likelihood + prior.at(coef)
        return _Joint(joint.value, joint.gradient, joint.hessian, likelihood)

    return objective


def _newton(_: Array, here: _Joint) -> Array:
    _, solution, failed = lapack.dposv(here.hessian, here.gradient)
    return -(gaussian_of(here.hessian).times_cov(here.gradient) if failed else solution)


def _decrement(here: _Joint, heading: Array) -> float:
    """The step's length in posterior sds."""
    return abs(float(here.gradient @ heading)) ** 0.5


def _is_close(reach: float, decrement: float, tolerance: float) -> bool:
    return reach < tolerance and (reach * decrement < tolerance / 4 or tolerance >= ROUGH)


def _quasi_newton(problem: Problem, prior: Prior, guide: Gaussian, tolerance: float) -> Array:
    """Gradient passes, until the next one would be close enough for the pass that takes the Hessian."""
    decrements, end = [0.0], guide.mean

    def stop(x: Array, here: _Joint, heading: Array) -> str | None:
        nonlocal end
        end, decrement = x + heading, _decrement(here, heading)
        gain = min(1.5 * decrement / decrements[-1], 1) if decrements[-1] else 1
        decrements.append(decrement)
        return "close" if _is_close(gain * problem.reach(heading), gain * decrement, tolerance) else None

    direction = QuasiNewton(guide.times_cov, rescale=False)
    passes = 4 + int(len(end) ** 0.5 / 2)  # beyond which exact Hessians are the better buy
    found = descend(_objective(problem, prior, False), guide.mean, direction, halving, stop, passes, keep_trace=False)
    return end if found.converged else found.x


def _descend_by_gradients(
    problem: Problem, prior: Prior, start: Array, tolerance: float, most: int
) -> tuple[Minimum, Array]:
    """Scaled by the inverse of the Hessian's diagonal, which is renewed as the scores grow, and returned."""
    variance, steps, calm = np.ones(len(start)), 0, 0

    def direction(x: Array, here: _Joint) -> Array:
        nonlocal variance, steps
        if steps in (0, 4, 16, 64, 256):
            variance = 1 / (problem.diagonal(x) + prior.precision)
        steps += 1
        return quasi_newton(x, here)

    def stop(x: Array, here: _Joint, heading: Array) -> str | None:
        nonlocal calm
        calm = calm + 1 if (heading**2 / variance).max() < tolerance**2 else 0
        return "converged" if calm > 1 or not heading.any() else None  # one short step may be luck

    quasi_newton = QuasiNewton(lambda gradient: variance * gradient, rescale=True, memory=10)
    found = descend(_objective(problem, prior, False), start, direction, halving, stop, most, keep_trace=False)
    return found, variance


def wide_mode(problem: Problem, prior: Prior, start: Array, rough: bool) -> Expansion:
    """The likelihood's expansion at the mode, with a diagonal Hessian."""
    found, variance = _descend_by_gradients(problem, prior, _held(prior, start), 0.01 if rough else 1e-4, 5000)
    mode = _converged(found).x
    for _ in range(30):
        curvature = problem.diagonal(mode, variance)
        variance, last = 1 / (curvature + prior.precision), variance
        if np.mean(np.log(variance / last) ** 2) < 0.05**2:
            break
    return Expansion(mode, Quadratic(found.local.likelihood.value, -prior.at(mode).gradient, curvature))


def _held(prior: Prior, coef: Array) -> Array:
    return np.where(prior.precision >= HELD**-1, prior.centre, coef)


def _check_rank(problem: Problem, hessian: Array) -> None:
    size = problem.design.size
    length = np.sqrt(np.diag(hessian)[:size]) + 1e-150
    values, vectors = interruptibly(np.linalg.eigh, hessian[:size, :size] / length / length[:, None])
    refuse_aliasing(problem.design, np.arange(size), vectors.T[values < 1e-14 * size])


def _converged(found: Minimum) -> Minimum:
    if not found.converged:
        raise ConvergenceError(f"The fit did not converge: {found.message}. Try a narrower prior.")
    return found
