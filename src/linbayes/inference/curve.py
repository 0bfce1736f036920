"""The Laplace posterior of a curve's parameters, with the noise known or learned."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from linbayes.core.errors import ConvergenceError, IdentifiabilityError, InputError, InputTypeError, listed
from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array
from linbayes.inference.normal import Normal
from linbayes.optimize.arguments import finite
from linbayes.optimize.jacobian import Jacobian, norm
from linbayes.optimize.least_squares import ON_A_CORNER, is_sound, least_squares
from linbayes.optimize.loop import Iterate, Minimum
from linbayes.optimize.probing import USABLE
from linbayes.optimize.sum_of_squares import SumOfSquares


class Belief(NamedTuple):
    """A normal prior as rows of a least-squares problem: −2 ln p = ‖root (x − mean)‖² + constant."""

    mean: Array
    root: Array


class CurvePosterior(NamedTuple):
    gaussian: Gaussian
    noise: float  # the sd of the problem's residuals
    dof: float  # infinite if the noise is known
    minimum: Minimum


def as_belief(prior: Normal | Gaussian | None, names: tuple[str, ...]) -> Belief | None:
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


def curve_posterior(
    problem: SumOfSquares, start: Array, names: tuple[str, ...], prior: Belief | None, known: bool, limit: int
) -> CurvePosterior:
    """N(mode, σ² (JᵀJ + σ² Λ)⁻¹), with σ = 1 if it is `known` and Λ the prior's precision."""
    if prior is None or known:
        found = _solve(_penalised(problem, prior, 1.0), start, names, limit)
        dof = math.inf if known else len(problem.target) - len(start)
        noise = 1.0 if known else _noise(problem, found, dof)
    else:
        found, noise, dof = _learn_noise(problem, start, names, prior, limit)
    gaussian = Gaussian.from_root(found.x, noise * found.local.linear.inverse_root(), names)
    return CurvePosterior(gaussian, noise, dof, found)


def _learn_noise(
    problem: SumOfSquares, start: Array, names: tuple[str, ...], prior: Belief, limit: int
) -> tuple[Minimum, float, float]:
    """The σ of greatest evidence: σ² = RSS / (n − γ), where the data determine γ parameters (MacKay).

    It begins from the noise of the fit with no prior, since a poor start would be mistaken for noise.
    """
    rows = len(problem.target)
    flat = least_squares(problem, start, limit)
    # On exact data the prior would drown in the error of J, even where it alone settles a parameter.
    floor = 0.0 if is_sound(flat) else 1e-5 * norm(problem.target) / math.sqrt(rows)
    noise = max(_noise(problem, flat, rows - len(start)), floor)
    trace: list[Iterate] = []
    for _ in range(200):
        found = _solve(_penalised(problem, prior, noise), start, names, limit)
        trace += found.trace[1:] if trace else found.trace
        left_to_prior = float(np.square(noise * prior.root @ found.local.linear.inverse_root()).sum())
        dof = rows - (len(start) - left_to_prior)
        last, noise, start = noise, max(_noise(problem, found, dof), floor), found.x
        if abs(noise - last) <= 1e-7 * noise + found.local.noise:
            return replace(found, trace=trace), last, dof
    raise ConvergenceError("The noise level did not settle. Give it as sigma, or widen the prior.")


def _noise(problem: SumOfSquares, found: Minimum, dof: float) -> float:
    """A perfect fit is still uncertain by its rounding."""
    floor = problem.epsilon * (norm(problem.target) or 1.0) / math.sqrt(len(problem.target))
    return max(norm(found.local.residuals[: len(problem.target)]) / math.sqrt(dof), floor)


def _penalised(problem: SumOfSquares, prior: Belief | None, noise: float) -> SumOfSquares:
    return problem if prior is None else replace(problem, penalty=noise * prior.root, centre=prior.mean)


def _solve(problem: SumOfSquares, start: Array, names: tuple[str, ...], limit: int) -> Minimum:
    found = least_squares(problem, start, limit)
    if problem.penalty is not None and _has_vanished(problem, found):
        # A prior makes a minimum of a curve that has missed the data, so begin from their fit without it.
        flat = least_squares(replace(problem, penalty=None), start, limit)
        if not is_sound(flat):
            raise ConvergenceError(f"The curve shrank to nothing, at {_where(found, names)}. Try another start.")
        found = least_squares(problem, flat.x, limit)
        found = replace(found, trace=flat.trace + found.trace)
    if problem.jacobian is not None:
        _check_jacobian(problem, found, names)
    if not is_sound(found):
        raise _failure(found, names)
    return found


def _has_vanished(problem: SumOfSquares, found: Minimum) -> bool:
    return norm(found.local.fitted) < 1e-6 * norm(problem.target)


def _check_jacobian(problem: SumOfSquares, found: Minimum, names: tuple[str, ...]) -> None:
    """A wrong Jacobian can lead to the right curve, and would then give it the wrong uncertainty."""
    assert problem.jacobian is not None
    measured = Jacobian(problem.function, found.x, problem.epsilon).precise(found.x, found.local.fitted)
    gaps = np.linalg.norm(problem.jacobian(found.x) - measured.rows, axis=1)
    assert measured.errors is not None
    wrong = (measured.errors < USABLE) & (gaps > (1e-3 + 100 * measured.errors) * measured.norms)
    wrong &= measured.norms > 0  # far from the data, a true slope is too slight to measure
    if wrong.any() and found.message != ON_A_CORNER:
        raise InputError(
            f"jacobian is not the derivative of f with respect to {listed(np.compress(wrong, names))}."
            " Correct it, or leave it out to have it computed."
        )


def _where(found: Minimum, names: tuple[str, ...]) -> str:
    return listed(f"{name} = {value:.6g}" for name, value in zip(names, found.x, strict=True))


def _failure(found: Minimum, names: tuple[str, ...]) -> Exception:
    linear = found.local.linear
    where = _where(found, names)
    if not len(linear.blurred):
        return ConvergenceError(
            f"The fit failed: {found.message}. It stopped at {where}. Try a start nearer the answer, or a"
            " prior if a parameter is running off or against the edge of its range."
        )
    involved = np.linalg.norm(linear.blurred, axis=0) > 1e-3
    culprits = listed(np.compress(involved, names))
    trouble = "do not determine {}" if involved.sum() <= len(linear.blurred) else "cannot tell {} apart"
    return IdentifiabilityError(
        f"The data {trouble.format(culprits)}: near {where}, other values give the same curve, to the"
        " precision of f. Fix one or give it a prior; or, if these values are far off, try another start."
    )
