"""From a problem and a prior to a posterior, for any likelihood."""

from __future__ import annotations

import numpy as np

from linbayes.core.typing import Array
from linbayes.inference import evidence, mode
from linbayes.inference.posterior import Posterior
from linbayes.inference.problem import Expansion, Problem
from linbayes.inference.refinement import refined
from linbayes.inference.scales import Prior

DIAGONAL = "diagonal Laplace approximation: too many coefficients for a full covariance, so correlations are ignored"


def infer(problem: Problem, prior: Prior, refine: bool) -> tuple[Posterior, Expansion, Prior]:
    """The posterior, the Gaussian summary of the likelihood, and the prior once it has tuned itself."""
    search = _Search(problem)
    prior = evidence.tuned(prior, problem.design, search.moments)
    laplace = search.expansion_for(prior)
    if refine and not problem.wide and prior.name != "flat":
        return *refined(problem, prior, laplace), prior
    return Posterior(*laplace.posterior(prior), DIAGONAL if problem.wide else "Laplace"), laplace, prior


class _Search:
    """Modes under one prior after another, each starting from the last."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.tolerance = problem, mode.EXACT
        self.last = problem.history

    def expansion_for(self, prior: Prior, rough: bool = False) -> Expansion:
        problem = self.problem
        if self.last is None:
            start = np.zeros((prior.scores, problem.design.size))
            start[:, problem.design.constant] = problem.likelihood.start(problem.survey)
            start, self.tolerance = mode.approach(problem, prior, start.ravel())
        elif self.last is problem.history or problem.wide:
            start = self.last.point
        else:
            start = self.last.posterior(prior)[0].mean
            if rough and problem.reach(start - self.last.point) < mode.ROUGH:
                return self.last
        self.last = mode.find_mode(problem, prior, start, mode.ROUGH if rough else self.tolerance)
        return self.last

    def moments(self, prior: Prior) -> tuple[Array, Array]:
        posterior, _ = self.expansion_for(prior, rough=True).posterior(prior)
        return posterior.mean, posterior.sd**2
