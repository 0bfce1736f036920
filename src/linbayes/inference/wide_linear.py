"""Linear regression with too many coefficients for a full covariance."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from linbayes.inference import correlations, evidence, mode
from linbayes.inference.glm import DIAGONAL
from linbayes.inference.leave_one_out import adjusted
from linbayes.inference.likelihoods.gaussian import SquaredError
from linbayes.inference.noise import Noise
from linbayes.inference.posterior import Posterior
from linbayes.inference.problem import Expansion, Problem
from linbayes.inference.scales import Prior

_SPENT = 0.8  # the share of the rows beyond which the coefficients leave too few to judge the noise


def infer(
    problem: Problem, prior: Prior, unit: float, noise_sd: float | None, earlier: list[tuple[float, Posterior]]
) -> tuple[Posterior, Expansion, Prior]:
    """The problem's history, and the summary returned, are the likelihood at unit noise.

    `earlier` holds the weight and the posterior of each part of the history.
    """
    rows, history, guess = problem.survey.census.weight, problem.history, (unit / 2) ** 2
    old_rows = sum(weight for weight, _ in earlier)
    old_squares = sum(weight * each.noise.variance for weight, each in earlier if each.noise)
    problem = replace(problem, adjustment=max(earlier, key=lambda part: part[0])[1].adjustment if earlier else None)
    variance = noise_sd**2 if noise_sd else old_squares / old_rows if old_rows else guess
    coef = problem.start()

    def expand(prior: Prior, rough: bool) -> tuple[Problem, Expansion, float]:
        scaled = history and Expansion(history.point, history.quadratic * (1 / variance))
        at_noise = replace(problem, likelihood=SquaredError(variance**0.5), history=scaled)
        expansion = mode.wide_mode(at_noise, prior, coef, rough)
        return at_noise, expansion, correlations.determined_share(at_noise, prior, expansion)

    def moments(prior: Prior) -> evidence.Moments:
        """With one step of the noise's own fixed point, σ² = RSS / (rows − determined coefficients)."""
        nonlocal variance, coef
        _, expansion, share = expand(prior, rough=True)
        coef, spread = expansion.point, 1 / (expansion.quadratic.hessian + prior.precision)
        if not noise_sd and problem.count and (new_rows := rows - old_rows) > 0:
            own = expansion.quadratic * variance
            own = own if history is None else own + history.at(coef) * -1
            determined = min(share * float(np.sum(own.hessian * spread)) / variance, new_rows)
            imagined = max(determined - _SPENT * new_rows, 0) / 2  # rows that show the guess
            estimate = (2 * own.value + imagined * guess) / (new_rows - determined + imagined)
            variance = max((old_squares + new_rows * estimate) / rows, variance / 100, (1e-4 * unit) ** 2)
        return evidence.Moments(coef, correlations.tuning_variance(prior, expansion, share))

    prior = evidence.tuned(prior, problem.design, problem.survey, moments)
    for _ in range(0 if noise_sd else 12):
        last = variance
        moments(prior)
        if abs(np.log(variance / last)) < 0.02:
            break
    at_noise, expansion, share = expand(prior, rough=False)
    _, gaussian, log_evidence = expansion.times(prior)
    log_evidence -= rows * float(np.log(2 * np.pi * variance)) / 2
    posterior = Posterior(gaussian, log_evidence, DIAGONAL, noise=Noise(np.array([variance]), np.ones(1)))
    posterior = adjusted(posterior, at_noise, share, may_stretch=False)
    return posterior, Expansion(expansion.point, expansion.quadratic * variance), prior
