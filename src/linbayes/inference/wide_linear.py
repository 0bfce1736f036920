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


def infer(
    problem: Problem, prior: Prior, unit: float, noise_sd: float | None
) -> tuple[Posterior, Expansion, Prior]:
    """The problem's history, and the summary returned, are half sums of squares: the likelihood at unit noise."""
    rows, history = problem.survey.census.weight, problem.history
    variance, coef = (noise_sd or unit / 2) ** 2, np.zeros(problem.design.size)
    coef[problem.design.constant] = problem.likelihood.start(problem.survey)[0]
    coef = coef if history is None else history.point

    def expand(prior: Prior, tolerance: float) -> Expansion:
        scaled = history and Expansion(history.point, history.quadratic * (1 / variance))
        at_noise = replace(problem, likelihood=SquaredError(variance**0.5), history=scaled)
        return mode.find_mode(at_noise, prior, coef, tolerance)

    def moments(prior: Prior) -> tuple[Array, Array]:
        """With one step of the noise's own fixed point, σ² = RSS / (rows − determined coefficients)."""
        nonlocal variance, coef
        expansion = expand(prior, mode.ROUGH)
        coef, spread = expansion.point, 1 / (expansion.quadratic.hessian + prior.precision)
        if not noise_sd:
            freedom = max(rows - (1 - spread * prior.precision).sum(), 1)
            variance = max(
                2 * expansion.quadratic.value * variance / freedom, variance / 100, (1e-4 * unit) ** 2
            )
        return coef, spread

    prior = evidence.tuned(prior, problem.design, moments)
    for _ in range(0 if noise_sd else 12):
        last = variance
        moments(prior)
        if abs(np.log(variance / last)) < 0.02:
            break
    expansion = expand(prior, mode.EXACT)
    gaussian, log_evidence = expansion.posterior(prior)
    log_evidence -= rows * float(np.log(2 * np.pi * variance)) / 2
    posterior = Posterior(gaussian, log_evidence, DIAGONAL, noise=Noise(np.array([variance]), np.ones(1)))
    return posterior, Expansion(expansion.point, expansion.quadratic * variance), prior
