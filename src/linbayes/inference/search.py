"""A search finds the posterior under one prior after another, each from the last, while the prior is learned."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from linbayes.core.typing import Array
from linbayes.inference import mode, propagation, refinement
from linbayes.inference.diagnostics import Diagnostics
from linbayes.inference.expansion import Approximation, Expansion
from linbayes.inference.hyperparameters import Hyperparameters, Moments
from linbayes.inference.level_correction import by_levels
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.prior import Prior
from linbayes.inference.problem import Problem
from linbayes.inference.propagation import Propagated
from linbayes.inference.recalibration import held_out_scores
from linbayes.inference.refinement import Rung
from linbayes.terms.contrasts import Contrasts

_FEW_ROWS = 20_000


class Search:
    """Laplace's approximation; or expectation propagation, from when Laplace would misjudge the evidence."""

    def __init__(self, problem: Problem, inference: str) -> None:
        self.problem = problem
        self.inference = inference
        self.tolerance = mode.EXACT
        self.expansion: Expansion | None = None
        self.exact: tuple[Array, Approximation] | None = None  # each with its prior's sds
        self.climbed: tuple[Array, Rung] | None = None
        self.propagated: Propagated | None = None
        self.neighbours: list[tuple[Array, Propagated]] = []  # the first and the last that `near` found

    def moments(self, hyperparameters: Hyperparameters) -> Moments:
        prior = hyperparameters.prior
        approximation = self.rough(prior)
        factorisation = approximation.factorisation
        moments = Moments.of(self.problem.design, approximation.mean, factorisation.variance, factorisation)
        return moments._replace(excess=self.excess(prior))

    def near(self, likelihood: Expansion, prior: Prior) -> Approximation:
        """Under a prior near the last one. A few rows' sites follow it, and many rows keep their summary."""
        if self.propagated is None or self.problem.count > _FEW_ROWS:
            return likelihood.times(prior, self.problem.solver)
        is_slope = self.problem.design.is_slope
        starts = self.neighbours or [(prior.sd, self.propagated)]
        _, nearest = min(starts, key=lambda start: abs(np.log(prior.sd[is_slope] / start[0][is_slope])).sum())
        state = propagation.resumed(self.problem, prior, nearest, rough=True)
        self.neighbours = [*self.neighbours[:1], (prior.sd, state)]
        return by_levels(self.problem, prior, state)

    def excess(self, prior: Prior) -> float:
        if self.propagated is None or self.problem.design.has_written_components:
            return 0.0
        return refinement.excess_evidence(self.problem, prior, self.propagated.approximation)

    def rough(self, prior: Prior) -> Approximation:
        if self.propagated is not None:
            self.propagated = propagation.resumed(self.problem, prior, self.propagated, rough=True)
            return self.propagated.approximation
        # A search that starts at the scale's floor mostly ends there, so its first posterior had better be the last.
        is_final = self.expansion is None and not prior.is_searched(self.problem.design)
        laplace = self._laplace(prior, rough=not is_final)
        if self._stays_at_mode(prior) or not refinement.tunes_by_sites(self.problem, prior, laplace):
            return laplace
        if is_final:
            rung = refinement.refined(self.problem, prior, laplace)
            self.climbed = prior.sd, rung
            self.propagated = rung.complete
            return rung.approximation
        self.propagated = propagation.propagate(self.problem, prior, laplace, 0.0, rough=True)
        return self.propagated.approximation

    def posterior(self, prior: Prior, reporting: Reporting | None = None) -> tuple[Posterior, Expansion]:
        """And the Gaussian summary of the likelihood."""
        problem = self.problem
        rung = self._climb(prior)
        is_scarce = prior.scarcity > 0 and problem.design.schema.classes is not None and self.inference != "laplace"
        rung = rung if self.inference == "auto" and not is_scarce else rung._replace(propagated=None)
        reporting = reporting or Reporting(Contrasts.reported(problem.design), problem.family.basis)
        posterior, summary = refinement.finished(problem, prior, rung, reporting)
        if is_scarce:
            posterior = replace(posterior, held_out=held_out_scores(problem, posterior, rung.complete))
        if self.inference == "laplace" and prior.name != "flat" and problem.family.dimension > 1:
            misclassified = refinement.misclassified(problem, posterior, rung.approximation)
            posterior = replace(posterior, diagnostics=replace(posterior.diagnostics, misclassified=misclassified))
        return posterior, summary

    def _climb(self, prior: Prior) -> Rung:
        if self.climbed is not None and (prior.sd == self.climbed[0]).all():
            return self.climbed[1]
        if self.propagated is not None:
            self.propagated = propagation.resumed(self.problem, prior, self.propagated)
            return refinement.after_propagation(self.problem, self.propagated)
        laplace = self._laplace(prior, rough=False)
        if self._stays_at_mode(prior):
            return Rung(laplace, Diagnostics("laplace"))
        return refinement.refined(self.problem, prior, laplace)

    def _stays_at_mode(self, prior: Prior) -> bool:
        """Maximum likelihood does, unless it has a group's effects to integrate out."""
        return self.inference == "laplace" or (prior.name == "flat" and not self.problem.design.groups)

    def _is_near(self, expansion: Expansion, point: Array) -> bool:
        """Whether the move there changes every row's η little, or the typical row's very little."""
        step = point - expansion.point
        if self.problem.reach(step) < mode.ROUGH:
            return True
        information = np.trace(expansion.curvature.of_constant(self.problem.design.constant))
        return bool(step @ expansion.curvature.times(step[None])[0] < information * (mode.ROUGH / 4) ** 2)

    def _laplace(self, prior: Prior, rough: bool) -> Approximation:
        problem = self.problem
        if self.exact is not None and not prior.correlated and (prior.sd == self.exact[0]).all():
            return self.exact[1]
        if self.expansion is None:
            start, self.tolerance = mode.approach(problem, prior, rough)
        else:
            guide = self.expansion.times(prior, problem.solver)
            if rough and self._is_near(self.expansion, guide.mean):
                return guide
            start = mode.follow(problem, prior, guide, mode.ROUGH if rough else self.tolerance)
        self.expansion = mode.find_mode(problem, prior, start, mode.ROUGH if rough else self.tolerance)
        laplace = self.expansion.times(prior, problem.solver)
        self.exact = None if rough else (prior.sd, laplace)
        return laplace
