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
from linbayes.inference.problem import Adjustment, Expansion, Problem
from linbayes.inference.scales import Prior

_SPENT = 0.8  # the share of the rows beyond which the coefficients leave too few to judge the noise


Earlier = list[tuple[float, Posterior]]  # the weight and the posterior of each part of the history


def infer(
    problem: Problem, prior: Prior, unit: float, noise_sd: float | None, earlier: Earlier
) -> tuple[Posterior, Expansion, Prior]:
    """The problem's history, and the summary returned, are the likelihood at unit noise."""
    search = _Search(problem, unit, noise_sd, earlier)
    prior = evidence.tuned(prior, problem.design, problem.survey, search.moments)
    for _ in range(12 if search.learns_noise else 0):
        last = search.variance
        search.moments(prior)
        if abs(np.log(search.variance / last)) < 0.02:
            break
    return *search.posterior(prior), prior


class _Search:
    """Modes under one prior after another, each with one step of the noise's own fixed point."""

    def __init__(self, problem: Problem, unit: float, noise_sd: float | None, earlier: Earlier) -> None:
        is_update = earlier and problem.count  # one part's adjustment says nothing of a merge
        self.problem = replace(problem, adjustment=earlier[0][1].adjustment if is_update else None)
        self.rows, self.unit, self.coef = problem.survey.census.weight, unit, problem.start()
        self.old_rows = sum(weight for weight, _ in earlier)
        self.old_squares = sum(weight * each.noise.variance for weight, each in earlier if each.noise)
        self.guess = (unit / 2) ** 2
        self.variance = noise_sd**2 if noise_sd else self.old_squares / self.old_rows if self.old_rows else self.guess
        self.learns_noise = not noise_sd and problem.count > 0 and self.rows > self.old_rows

    def moments(self, prior: Prior) -> evidence.Moments:
        _, diagonal, own = self._mode(prior, rough=True)
        if self.learns_noise:
            self.variance = self._next_variance(prior, diagonal, own.share)
        return evidence.Moments(self.coef, correlations.tuning_variance(prior, diagonal, own.share))

    def posterior(self, prior: Prior) -> tuple[Posterior, Expansion]:
        problem, diagonal, own = self._mode(prior, rough=False)
        _, gaussian, log_evidence = diagonal.times(prior)
        log_evidence -= self.rows * float(np.log(2 * np.pi * self.variance)) / 2
        posterior = Posterior(gaussian, log_evidence, DIAGONAL, noise=Noise(np.array([self.variance]), np.ones(1)))
        return adjusted(posterior, problem, own, may_stretch=False), diagonal * self.variance

    def _mode(self, prior: Prior, rough: bool) -> tuple[Problem, Expansion, Adjustment]:
        history = self.problem.history and self.problem.history * (1 / self.variance)
        problem = replace(self.problem, likelihood=SquaredError(self.variance**0.5), history=history)
        diagonal = mode.wide_mode(problem, prior, self.coef, rough)
        self.coef = diagonal.point
        return problem, diagonal, correlations.measured(problem, prior, diagonal)

    def _next_variance(self, prior: Prior, diagonal: Expansion, share: float) -> float:
        """σ² = RSS / (rows − determined coefficients) on the new rows, pooled with the history's."""
        own, history, rows = diagonal.quadratic * self.variance, self.problem.history, self.rows - self.old_rows
        own = own if history is None else own + history.at(self.coef) * -1
        spread = 1 / (diagonal.quadratic.hessian + prior.precision)
        determined = min(share * float(np.sum(own.hessian * spread)) / self.variance, rows)
        imagined = max(determined - _SPENT * rows, 0) / 2  # rows that show the guess
        estimate = (2 * own.value + imagined * self.guess) / (rows - determined + imagined)
        return max((self.old_squares + rows * estimate) / self.rows, self.variance / 100, (1e-4 * self.unit) ** 2)
