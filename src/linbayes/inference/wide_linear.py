"""Linear regression with too many coefficients for a full covariance."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from linbayes.core.typing import Array
from linbayes.inference import evidence, mode
from linbayes.inference.glm import DIAGONAL
from linbayes.inference.likelihoods.gaussian import SquaredError
from linbayes.inference.noise import Noise
from linbayes.inference.posterior import Posterior
from linbayes.inference.problem import Expansion, Problem
from linbayes.inference.scales import Prior

_SPENT = 0.8  # the share of the rows beyond which the coefficients leave too few to judge the noise


def infer(
    problem: Problem, prior: Prior, unit: float, noise_sd: float | None, earlier: list[tuple[float, float]]
) -> tuple[Posterior, Expansion, Prior]:
    """The problem's history, and the summary returned, are the likelihood at unit noise.

    `earlier` holds the weight and the noise variance of each part of the history.
    """
    rows, history, guess = problem.survey.census.weight, problem.history, (unit / 2) ** 2
    old_rows, old_squares = sum(weight for weight, _ in earlier), sum(weight * each for weight, each in earlier)
    variance = noise_sd**2 if noise_sd else old_squares / old_rows if old_rows else guess
    coef = problem.start()

    def expand(prior: Prior, tolerance: float) -> Expansion:
        scaled = history and Expansion(history.point, history.quadratic * (1 / variance))
        at_noise = replace(problem, likelihood=SquaredError(variance**0.5), history=scaled)
        return mode.find_mode(at_noise, prior, coef, tolerance)

    def moments(prior: Prior) -> tuple[Array, Array]:
        """With one step of the noise's own fixed point, σ² = RSS / (rows − determined coefficients)."""
        nonlocal variance, coef
        expansion = expand(prior, mode.ROUGH)
        coef, spread = expansion.point, 1 / (expansion.quadratic.hessian + prior.precision)
        if not noise_sd and problem.count and (new_rows := rows - old_rows) > 0:
            own = expansion.quadratic * variance
            own = own if history is None else own + history.at(coef) * -1
            determined = min(float(np.sum(own.hessian * spread)) / variance, new_rows)
            imagined = max(determined - _SPENT * new_rows, 0) / 2  # rows that show the guess
            estimate = (2 * own.value + imagined * guess) / (new_rows - determined + imagined)
            variance = max((old_squares + new_rows * estimate) / rows, variance / 100, (1e-4 * unit) ** 2)
        return coef, spread

    prior = evidence.tuned(prior, problem.design, moments)
    for _ in range(0 if noise_sd else 12):
        last = variance
        moments(prior)
        if abs(np.log(variance / last)) < 0.02:
            break
    expansion = expand(prior, mode.EXACT)
    _, gaussian, log_evidence = expansion.times(prior)
    log_evidence -= rows * float(np.log(2 * np.pi * variance)) / 2
    posterior = Posterior(gaussian, log_evidence, DIAGONAL, noise=Noise(np.array([variance]), np.ones(1)))
    return posterior, Expansion(expansion.point, expansion.quadratic * variance), prior
