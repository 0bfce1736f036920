"""From a problem and a prior to a posterior, for any likelihood."""

from __future__ import annotations

from linbayes.core.typing import Array
from linbayes.data.contrasts import Contrasts
from linbayes.inference import evidence, mode, row_space
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.problem import Approximation, Expansion, Problem
from linbayes.inference.refinement import refined
from linbayes.inference.row_space import RowSpace
from linbayes.inference.scales import Prior

DIAGONAL = "diagonal Laplace approximation: too many coefficients for a full covariance, so correlations are ignored"


def infer(problem: Problem, prior: Prior, inference: str) -> tuple[Posterior, Expansion, Prior]:
    """The posterior, the Gaussian summary of the likelihood, and the prior once it has tuned itself."""
    search = _NarrowSearch(problem, prior) if row_space.suits(problem, prior) else _Search(problem)
    prior = evidence.tuned(prior, problem.design, search.moments, evidence.first_guess(problem.survey))
    return *search.posterior(prior, inference), prior


class _Search:
    """Laplace's approximation under one prior after another, each starting from the last."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.tolerance = problem, mode.EXACT
        self.last: Expansion | None = None

    def laplace(self, prior: Prior, rough: bool) -> Approximation:
        problem, last = self.problem, self.last
        if last is None:
            start, self.tolerance = mode.approach(problem, prior, rough)
        elif problem.wide:
            start = last.point
        else:
            guide = last.times(prior)
            if rough and problem.reach(guide.gaussian.mean - last.point) < mode.ROUGH:
                return guide
            start = mode.follow(problem, prior, guide.gaussian, mode.ROUGH if rough else self.tolerance)
        self.last = mode.find_mode(problem, prior, start, mode.ROUGH if rough else self.tolerance)
        return self.last.times(prior)

    def moments(self, prior: Prior) -> tuple[Array, Array]:
        gaussian = self.laplace(prior, rough=True).gaussian
        return gaussian.mean, gaussian.sd**2

    def posterior(
        self, prior: Prior, inference: str, reporting: Reporting | None = None
    ) -> tuple[Posterior, Expansion]:
        problem, laplace = self.problem, self.laplace(prior, rough=False)
        if inference != "laplace" and not problem.wide and prior.name != "flat":
            reporting = reporting or Reporting(Contrasts(problem.design), problem.likelihood.basis)
            return refined(problem, prior, laplace, reporting if inference == "auto" else None)
        return Posterior.of(laplace, DIAGONAL if problem.wide else "Laplace"), laplace.likelihood


class _NarrowSearch:
    """The same in the span of the rows, which turns whenever the prior changes its shape."""

    def __init__(self, problem: Problem, prior: Prior) -> None:
        self.problem, self.space = problem, RowSpace(problem, prior)
        self.search = _Search(self.space.problem)

    def moments(self, prior: Prior) -> tuple[Array, Array]:
        narrow = self._narrowed(prior)
        return self.space.moments(self.search.laplace(narrow, rough=True).gaussian, prior)

    def posterior(self, prior: Prior, inference: str) -> tuple[Posterior, Expansion]:
        narrow = self._narrowed(prior)
        posterior, likelihood = self.search.posterior(narrow, inference, self.space.reporting(prior))
        return self.space.posterior(posterior, prior), self.space.likelihood(likelihood, prior)

    def _narrowed(self, prior: Prior) -> Prior:
        while (narrow := self.space.prior(prior)) is None:
            self.space = RowSpace(self.problem, prior)
            self.search = _Search(self.space.problem)
        return narrow
