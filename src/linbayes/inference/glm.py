"""From a problem and a prior to a posterior, for any likelihood.

A search finds the posterior's moments under one prior after another, each from the last, while the prior tunes itself.
"""

from __future__ import annotations

from linbayes.data.block import Block
from linbayes.data.contrasts import Contrasts
from linbayes.inference import correlations, evidence, mode, propagation, refinement, row_space
from linbayes.inference.evidence import Moments
from linbayes.inference.leave_one_out import adjusted
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.problem import Approximation, Expansion, Problem
from linbayes.inference.propagation import Propagated
from linbayes.inference.row_space import RowSpace
from linbayes.inference.scales import Prior

DIAGONAL = "diagonal Laplace approximation: too many coefficients for a full covariance, so correlations are ignored"
_USUAL_SCORE = 5.0  # as an sd of log odds or log rates, already extreme


def infer(problem: Problem, prior: Prior, inference: str) -> tuple[Posterior, Expansion, Prior]:
    """The posterior, the Gaussian summary of the likelihood, and the prior once it has tuned itself."""

    def tuned(search: _Full | _Narrow | _Diagonal) -> tuple[Posterior, Expansion, Prior]:
        final = evidence.tuned(prior, search.problem.design, search.problem.survey, search.moments, _USUAL_SCORE)
        return *search.posterior(final), final

    if problem.wide:
        return tuned(_Diagonal(problem, inference))
    if row_space.suits(problem, prior):
        return problem.together(lambda problem, block: tuned(_Narrow(problem, block, inference)))
    return tuned(_Full(problem, inference))


class _Full:
    """Laplace's approximation; or expectation propagation, from when Laplace would misjudge the evidence."""

    def __init__(self, problem: Problem, inference: str) -> None:
        self.problem, self.inference, self.tolerance = problem, inference, mode.EXACT
        self.expansion: Expansion | None = None
        self.propagated: Propagated | None = None

    def moments(self, prior: Prior) -> Moments:
        gaussian = self.rough(prior).gaussian
        return Moments(gaussian.mean, gaussian.sd**2, self.excess(prior))

    def excess(self, prior: Prior) -> float:
        return (
            refinement.excess_evidence(self.problem, prior, self.propagated.approximation) if self.propagated else 0.0
        )

    def rough(self, prior: Prior) -> Approximation:
        if self.propagated is not None:
            self.propagated = propagation.resumed(self.problem, prior, self.propagated, propagation.ROUGH)
            return self.propagated.approximation
        laplace = self._laplace(prior, rough=True)
        if self.inference == "laplace" or not refinement.tunes_by_sites(self.problem, prior, laplace):
            return laplace
        self.propagated = propagation.propagate(self.problem, prior, laplace, 0.0, propagation.ROUGH)
        return self.propagated.approximation

    def posterior(self, prior: Prior, reporting: Reporting | None = None) -> tuple[Posterior, Expansion]:
        problem = self.problem
        reporting = reporting or Reporting(Contrasts(problem.design), problem.likelihood.basis)
        reporting = reporting if self.inference == "auto" else None
        if self.propagated is not None:
            return refinement.shaped(problem, propagation.resumed(problem, prior, self.propagated), reporting)
        laplace = self._laplace(prior, rough=False)
        if self.inference == "laplace" or prior.name == "flat":
            return Posterior.of(laplace, "Laplace"), laplace.likelihood
        return refinement.refined(problem, prior, laplace, reporting)

    def _laplace(self, prior: Prior, rough: bool) -> Approximation:
        problem, last = self.problem, self.expansion
        if last is None:
            start, self.tolerance = mode.approach(problem, prior, rough)
        else:
            guide = last.times(prior)
            if rough and problem.reach(guide.gaussian.mean - last.point) < mode.ROUGH:
                return guide
            start = mode.follow(problem, prior, guide.gaussian, mode.ROUGH if rough else self.tolerance)
        self.expansion = mode.find_mode(problem, prior, start, mode.ROUGH if rough else self.tolerance)
        return self.expansion.times(prior)


class _Narrow:
    """The same in the span of the rows, which turns whenever the prior changes its shape."""

    def __init__(self, problem: Problem, block: Block, inference: str) -> None:
        self.problem, self.block, self.inference = problem, block, inference
        self.last: tuple[RowSpace, _Full] | None = None

    def moments(self, prior: Prior) -> Moments:
        space, search = self._within(prior)
        narrow = space.prior(prior)
        return Moments(*space.moments(search.rough(narrow).gaussian, prior), search.excess(narrow))

    def posterior(self, prior: Prior) -> tuple[Posterior, Expansion]:
        space, search = self._within(prior)
        posterior, likelihood = search.posterior(space.prior(prior), space.reporting(prior))
        return space.posterior(posterior, prior), space.likelihood(likelihood, prior)

    def _within(self, prior: Prior) -> tuple[RowSpace, _Full]:
        if self.last is None or self.last[0].ratio(prior) is None:
            space = RowSpace(self.problem, self.block, prior)
            self.last = space, _Full(space.problem, self.inference)
        return self.last


class _Diagonal:
    def __init__(self, problem: Problem, inference: str) -> None:
        self.problem, self.inference, self.coef = problem, inference, problem.start()

    def moments(self, prior: Prior) -> Moments:
        diagonal = mode.wide_mode(self.problem, prior, self.coef, rough=True)
        self.coef, share = diagonal.point, correlations.measured(self.problem, prior, diagonal).share
        return Moments(self.coef, correlations.tuning_variance(prior, diagonal, share))

    def posterior(self, prior: Prior) -> tuple[Posterior, Expansion]:
        diagonal = mode.wide_mode(self.problem, prior, self.coef, rough=False)
        posterior = Posterior.of(diagonal.times(prior), DIAGONAL)
        own = correlations.measured(self.problem, prior, diagonal)
        may_stretch = self.inference != "laplace" and prior.is_tuned
        return adjusted(posterior, self.problem, own, may_stretch), diagonal
