"""The posterior mode: Newton's method with step halving, after cheaper steps where the problem is large."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from linbayes.core.errors import ConvergenceError, IdentifiabilityError
from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array
from linbayes.inference.expansion import Approximation, Expansion
from linbayes.inference.identifiability import refuse_aliasing, separation_error
from linbayes.inference.prior import Prior
from linbayes.inference.problem import Problem
from linbayes.inference.surrogate import Surrogate
from linbayes.inference.thinning import on_sample
from linbayes.optimize.loop import Minimum, descend
from linbayes.optimize.quasi_newton import QuasiNewton
from linbayes.optimize.steps import halving
from linbayes.solvers.block import BlockSolver
from linbayes.solvers.dense import DenseSolver
from linbayes.solvers.iterative import IterativeSolver
from linbayes.solvers.low_rank import IndependentCovariance

# Tolerances on the reach of the next Newton step. That step is taken, so the mode's error is of the order of
# reach × decrement posterior sds, and the relative error of the Hessian is below the reach.
EXACT = 1e-7
ROUGH = 0.1
_NAMED = 1e-4  # a named prior's posterior has no classical counterpart to match digit for digit
_LARGE = 4e-3
_MANY = 250  # coefficients, from which one Hessian costs as much as many gradients


class _Slope(NamedTuple):
    """The negative log posterior at a point."""

    value: float
    gradient: Array


class _Joint(NamedTuple):
    """The same, with the likelihood's expansion there."""

    value: float
    gradient: Array
    likelihood: Expansion


def approach(problem: Problem, prior: Prior, rough: bool) -> tuple[Array, float]:
    """A point from which few exact Hessians remain, and the tolerance that the problem's size deserves."""
    start = problem.start(prior)
    large = EXACT if prior.name == "flat" else _LARGE  # classical errors are compared to the digit
    small = EXACT if prior.name in ("flat", "normal") else _NAMED
    tolerance = small if len(start) < _MANY else large
    if problem.history is not None:
        return start, tolerance
    if _has_cheap_solves(problem) and (guide := on_sample(problem, partial(_guide, prior, start))):
        return _quasi_newton(problem, prior, guide, ROUGH if rough else large), large
    return _opening(problem, prior, start, 0.01 if rough else 1e-4), tolerance


def follow(problem: Problem, prior: Prior, guide: Approximation, tolerance: float) -> Array:
    """The same, from Laplace's approximation at a nearby point."""
    if len(guide.mean) < _MANY or not _has_cheap_solves(problem):
        return guide.mean
    return _quasi_newton(problem, prior, guide, tolerance)


def find_mode(problem: Problem, prior: Prior, start: Array, tolerance: float) -> Expansion:
    """The likelihood's expansion so near the mode that its product with the prior is Laplace's approximation."""
    is_flat = not prior.precision[problem.design.is_slope].all()
    faint = 1e-10 * min(1, problem.survey.census.weight / problem.survey.census.rows)
    is_unchecked = is_flat and isinstance(problem.solver, DenseSolver)

    def objective(coef: Array) -> _Joint:
        likelihood = problem.expand(coef)
        penalty, pull = prior.penalty(coef)
        return _Joint(likelihood.value + penalty, likelihood.gradient + pull, likelihood)

    def newton(_: Array, here: _Joint) -> Array:
        return -problem.solver.solve(prior.with_links(here.likelihood.curvature), prior.precision, here.gradient)

    def stop(x: Array, here: _Joint, heading: Array) -> str | None:
        nonlocal is_unchecked
        if is_unchecked:
            _check_rank(problem, prior, here.likelihood)
            is_unchecked = False
        reach = problem.reach(heading)
        decrement = _decrement(here.gradient, heading)
        if is_flat and decrement**2 < faint and reach > 0.05:  # nothing left to gain, yet still going
            raise separation_error(problem.design, heading * problem.spans)
        return "converged" if _is_close(reach, decrement, tolerance) or decrement**2 < 1e-4 * faint else None

    if isinstance(problem.history, Surrogate):  # whose curvature is a guide, and whose last digits mean nothing
        return descend(objective, start, newton, halving, stop, 30, keep_trace=False).local.likelihood
    return _converged(descend(objective, start, newton, halving, stop, 300, keep_trace=False)).local.likelihood


def _has_cheap_solves(problem: Problem) -> bool:
    """Whether a factorisation, once made, can precondition gradient steps."""
    return not isinstance(problem.solver, IterativeSolver)


def _guide(prior: Prior, start: Array, sample: Problem) -> Approximation | None:
    try:
        return find_mode(sample, prior, _opening(sample, prior, start, 0.03), 3 * ROUGH).times(prior, sample.solver)
    except IdentifiabilityError:  # perhaps only of the sample
        return None


def _first_order(problem: Problem, prior: Prior) -> Callable[[Array], _Slope]:
    def objective(coef: Array) -> _Slope:
        value, gradient = problem.first_order(coef)
        penalty, pull = prior.penalty(coef)
        return _Slope(value + penalty, gradient + pull)

    return objective


def _decrement(gradient: Array, heading: Array) -> float:
    """The step's length in posterior sds."""
    return abs(float(gradient @ heading)) ** 0.5


def _is_close(reach: float, decrement: float, tolerance: float) -> bool:
    return reach < tolerance and (reach * decrement < tolerance / 4 or tolerance >= ROUGH)


def _quasi_newton(problem: Problem, prior: Prior, guide: Approximation, tolerance: float) -> Array:
    """Gradient passes, until the next one would be close enough for the pass that takes the Hessian."""
    last = 0.0
    end = guide.mean

    def stop(x: Array, here: _Slope, heading: Array) -> str | None:
        nonlocal end, last
        end = x + heading
        decrement = _decrement(here.gradient, heading)
        gain = min(1.5 * decrement / last, 1) if last else 1
        last = decrement
        return "close" if _is_close(gain * problem.reach(heading), gain * decrement, tolerance) else None

    direction = QuasiNewton(guide.factorisation.solve, rescale=False)
    passes = 4 + int(min(len(end), 2500) ** 0.5 / 2)  # beyond which exact Hessians are the better buy
    found = descend(_first_order(problem, prior), guide.mean, direction, halving, stop, passes, keep_trace=False)
    return end if found.converged else found.x


def _opening(problem: Problem, prior: Prior, start: Array, tolerance: float) -> Array:
    """L-BFGS, scaled by the inverse of the Hessian's diagonal, which is renewed as the linear predictors grow."""
    if len(start) < _MANY or prior.name == "flat" or isinstance(problem.solver, BlockSolver):
        return start
    jacobi = IndependentCovariance(np.ones((1, problem.design.size)), problem.family.basis)
    steps = 0
    calm = 0

    def direction(x: Array, here: _Slope) -> Array:
        nonlocal jacobi, steps
        if steps in (0, 4, 16, 64, 256):
            jacobi = IndependentCovariance(1 / (problem.diagonal(x) + prior.precision + 1e-200), problem.family.basis)
        steps += 1
        return quasi_newton(x, here)

    def stop(x: Array, here: _Slope, heading: Array) -> str | None:
        nonlocal calm
        squares = heading.reshape(prior.dimension, -1) ** 2 / jacobi.variance.mean(axis=0)
        calm = calm + 1 if squares.max() < tolerance**2 else 0
        return "converged" if calm > 1 or not heading.any() else None  # one short step may be luck

    quasi_newton = QuasiNewton(lambda gradient: jacobi.times(gradient[None])[0], rescale=True, memory=10)
    passes = min(len(start) // 10, 300)
    return descend(_first_order(problem, prior), start, direction, halving, stop, passes, keep_trace=False).x


def _check_rank(problem: Problem, prior: Prior, likelihood: Expansion) -> None:
    size = problem.design.size
    hessian = likelihood.curvature.explicit("dense")[:size, :size] + np.diag(prior.precision)
    length = np.sqrt(np.diag(hessian)) + 1e-150
    values, vectors = interruptibly(np.linalg.eigh, hessian / length / length[:, None])
    refuse_aliasing(problem.design, np.arange(size), vectors.T[values < 1e-14 * size])


def _converged(found: Minimum) -> Minimum:
    if not found.converged:
        raise ConvergenceError(f"The fit did not converge: {found.message}. Try a narrower prior.")
    return found
