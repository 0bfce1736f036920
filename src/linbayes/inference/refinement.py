"""`inference="auto"`: Laplace where a cheap test shows that it is enough, and more where it is not."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from linbayes.data.contrasts import Contrasts
from linbayes.data.source import Source
from linbayes.inference.leave_one_out import adjusted
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.problem import Adjustment, Approximation, Expansion, Problem
from linbayes.inference.propagation import Propagated, propagate, with_corrected_mean
from linbayes.inference.sampling import MOST_DIRECTIONS, Worst
from linbayes.inference.scales import Prior
from linbayes.inference.sites import fewest_points
from linbayes.inference.skew import Shape, standardised

_MOST_SKEW = 0.15  # moves the end of a 95% interval by 0.07 sd
_MOST_SHIFT = 0.04  # sds
_FIRST_ORDER_SHIFT = 0.15  # sds; up to this, one rough correction of the mean is enough
_SAMPLED_SKEW = 0.25
_DRAWN_GAP = 0.02  # in a probability
_FEW_NODES = 400_000  # evaluations a sweep, below which every row gets a site
_MOST_WORK = 3e8  # rows × scores⁴, which is how the cost of the sites grows: about ten seconds
_TUNING_COEFFICIENTS = 50
_TUNING_VARIANCE, _FIRST_ORDER_VARIANCE = 0.1, 0.25  # of a typical score
_CORRECTED = "Laplace, with its mean corrected for skew (no row is influential)"


def tunes_by_sites(problem: Problem, prior: Prior, laplace: Approximation) -> bool:
    """Where scores are uncertain, the mode falls short of the mean, and Laplace would pick too narrow a prior.

    With few coefficients, that is within the scale's own uncertainty, and intervals cover better for it.
    """
    determined = _determined(prior, laplace)
    is_uncertain = problem.likelihood.blur > 0 and determined / prior.scores > _TUNING_VARIANCE * _curvature(
        problem, laplace
    )
    return determined >= _TUNING_COEFFICIENTS and is_uncertain and _can_propagate(problem)


def excess_evidence(problem: Problem, prior: Prior, approximation: Approximation) -> float:
    """Once classes separate, a wider prior only gives the flat intercepts more room, which raises the evidence
    without bound, by 1 for each score in ln(scale). So scores that dwarf the labels' own noise are discounted.
    """
    variance = _determined(prior, approximation) / prior.scores / _curvature(problem, approximation)
    return prior.scores * float(np.log1p(problem.likelihood.blur * variance))


def refined(
    problem: Problem, prior: Prior, laplace: Approximation, reporting: Reporting | None
) -> tuple[Posterior, Expansion]:
    """The posterior, and the Gaussian summary of the likelihood that goes with it. The skew needs `reporting`."""
    (skew, shift), typical = _test(problem, laplace), _typical_variance(problem, laplace)
    if skew <= _MOST_SKEW and shift <= _MOST_SHIFT:
        verdict = f"Laplace, which is enough here (skewness below {skew:.2g}, means within about {shift:.1g} sd)"
        return _gaussian(laplace, verdict)
    if not _can_propagate(problem):
        verdict = f"as there are too many classes to do more (skewness below {skew:.2g})"
        if typical <= _FIRST_ORDER_VARIANCE:
            return _gaussian(with_corrected_mean(problem, prior, laplace), f"Laplace with a corrected mean, {verdict}")
        posterior = Posterior.of(laplace, f"Laplace, whose means may be off, {verdict}")
        return adjusted(posterior, problem, Adjustment(), prior.is_tuned), laplace.likelihood
    scores = problem.likelihood.scores
    is_small = problem.count * scores * fewest_points(scores) < _FEW_NODES
    if not is_small and skew <= _MOST_SKEW and shift <= _FIRST_ORDER_SHIFT:
        return _gaussian(with_corrected_mean(problem, prior, laplace), _CORRECTED)
    settled = 0.0 if is_small else scores * float(np.clip(2 * typical, 0.01, 0.1))
    return shaped(problem, propagate(problem, prior, laplace, settled), reporting)


def shaped(problem: Problem, result: Propagated, reporting: Reporting | None) -> tuple[Posterior, Expansion]:
    """Expectation propagation's posterior, with its skew unless that is sure to be slight."""
    if result.sites is None:
        return _gaussian(result.approximation, _CORRECTED)
    method, (skew, _) = f"expectation propagation on {result.rows:,} rows", _test(problem, result.approximation)
    if reporting is None or (skew <= _MOST_SKEW and not result.sites.fold(lambda sites: sites.misjudging(_DRAWN_GAP))):
        return _gaussian(
            result.approximation, f"{method} (last change {result.residual:.1g} sd, skewness below {skew:.2g})"
        )
    shape = Shape(problem.design, problem.likelihood, result.approximation.gaussian, reporting)
    rank = problem.likelihood.scores * min(problem.design.size, problem.survey.census.rows + 1)
    may_draw = problem.design.schema.classes is not None and rank <= 2 * MOST_DIRECTIONS  # or most stay Gaussian
    posterior = _skewed(Posterior.of(result.approximation, method), shape, result.sites, may_draw)
    verdict = (
        f" (last change {result.residual:.1g} sd, greatest skewness {np.abs(np.asarray(posterior.skewness)).max():.2f})"
    )
    return replace(posterior, method=posterior.method + verdict), result.approximation.likelihood


def _gaussian(approximation: Approximation, method: str) -> tuple[Posterior, Expansion]:
    return Posterior.of(approximation, method), approximation.likelihood


def _skewed(posterior: Posterior, shape: Shape, sites: Source, may_draw: bool) -> Posterior:
    first = sites.fold(shape.first_order)
    skewness = standardised(first.third, shape.variance, 3)
    misjudged = bool(may_draw and first.gap > _DRAWN_GAP)
    if misjudged or abs(skewness).max() > _SAMPLED_SKEW:
        severe = bool(misjudged or abs(skewness).max() > 2 * _SAMPLED_SKEW)
        sampled = sites.fold(partial(Worst.of, severe), shape.sampled)
        skewness = standardised(first.third + sampled.third, sampled.variance, 3)
        method = f"{posterior.method}, then Hamiltonian Monte Carlo for the skew{' and the predictions' * misjudged}"
        draws = sampled.draws if misjudged else None
        posterior = replace(posterior, gaussian=sampled.gaussian, method=method, predictive=shape.gaussian, draws=draws)
    return replace(posterior, skewness=skewness.reshape(len(shape.likelihood.basis), -1))


def _can_propagate(problem: Problem) -> bool:
    return problem.likelihood.scores < 10 or problem.count * problem.likelihood.scores**4 <= _MOST_WORK


def _test(problem: Problem, approximation: Approximation) -> tuple[float, float]:
    """From summaries alone: the worst coefficient's skewness and shift of mean.

    The loss's third derivative is at most its second, so a coefficient's skewness is at most about how far
    one sd of it moves any row's score. The means exceed the mode by a share of at most about variance / 4.
    """
    design, scores, gaussian = problem.design, problem.likelihood.scores, approximation.gaussian
    balance = Contrasts(design).balance
    sd = (
        np.linalg.norm(balance(gaussian.factor.T.reshape(-1, scores, design.size)), axis=0).ravel()
        if design.factors
        else gaussian.sd
    )
    z = abs(balance(gaussian.mean.reshape(scores, -1)).ravel()) / np.maximum(sd, 1e-300)
    return float((sd * problem.spans).max()), float(_typical_variance(problem, approximation) / 4 * z.max())


def _determined(prior: Prior, approximation: Approximation) -> float:
    """How many coefficients the rows, rather than the prior, determine."""
    return float((1 - approximation.gaussian.sd**2 * prior.precision).sum())


def _typical_variance(problem: Problem, approximation: Approximation) -> float:
    """Of a row's score, were the prior flat."""
    return problem.design.size / _curvature(problem, approximation)


def _curvature(problem: Problem, approximation: Approximation) -> float:
    """The rows' total, along the score where it is least."""
    design, hessian = problem.design, np.asarray(approximation.likelihood.quadratic.hessian)
    constants = hessian[design.constant :: design.size, design.constant :: design.size]
    return max(float(np.linalg.eigvalsh(constants)[0]), 1e-300)
