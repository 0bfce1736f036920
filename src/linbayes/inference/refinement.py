"""`inference="auto"`: Laplace where a cheap test shows that it is enough, and more where it is not."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.contrasts import Contrasts
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.problem import Approximation, Expansion, Problem
from linbayes.inference.propagation import Propagated, propagate, with_corrected_mean
from linbayes.inference.sampling import Worst
from linbayes.inference.scales import Prior
from linbayes.inference.sites import fewest_points
from linbayes.inference.skew import Shape, standardised

_MOST_SKEW = 0.15  # moves the end of a 95% interval by 0.07 sd
_MOST_SHIFT = 0.04  # sds
_FIRST_ORDER_SHIFT = 0.15  # sds; up to this, one rough correction of the mean is enough
_SAMPLED_SKEW = 0.25
_DRAWN_GAP = 0.02  # in a probability
_FEW_NODES = 400_000  # evaluations a sweep, below which every row gets a site
_MOST_WORK = 3e9  # rows × scores⁵, which is how the cost of the sites grows: about ten seconds
_FIRST_ORDER_VARIANCE = 0.25
_CORRECTED = "Laplace, with its mean corrected for skew (no row is influential)"


def refined(
    problem: Problem, prior: Prior, laplace: Approximation, reporting: Reporting | None
) -> tuple[Posterior, Expansion]:
    """The posterior, and the Gaussian summary of the likelihood that goes with it. The skew needs `reporting`."""
    skew, shift, typical = _test(problem, laplace)
    if skew <= _MOST_SKEW and shift <= _MOST_SHIFT:
        verdict = f"Laplace, which is enough here (skewness below {skew:.2g}, means within about {shift:.1g} sd)"
        return _gaussian(laplace, verdict)
    scores = problem.likelihood.scores
    if scores >= 10 and problem.count * scores**5 > _MOST_WORK:
        verdict = f"as there are too many classes to do more (skewness below {skew:.2g})"
        if typical > _FIRST_ORDER_VARIANCE:
            return _gaussian(laplace, f"Laplace, whose means may be off, {verdict}")
        return _gaussian(with_corrected_mean(problem, prior, laplace), f"Laplace with a corrected mean, {verdict}")
    is_small = problem.count * scores * fewest_points(scores) < _FEW_NODES
    if not is_small and skew <= _MOST_SKEW and shift <= _FIRST_ORDER_SHIFT:
        return _gaussian(with_corrected_mean(problem, prior, laplace), _CORRECTED)
    result = propagate(problem, prior, laplace, 0.0 if is_small else scores * float(np.clip(2 * typical, 0.01, 0.1)))
    return _shaped(problem, result, reporting, skew), result.approximation.likelihood


def _gaussian(approximation: Approximation, method: str) -> tuple[Posterior, Expansion]:
    return Posterior.of(approximation, method), approximation.likelihood


def _shaped(problem: Problem, result: Propagated, reporting: Reporting | None, most_skew: float) -> Posterior:
    if result.sites is None:
        return Posterior.of(result.approximation, _CORRECTED)
    gaussian, method = result.approximation.gaussian, f"expectation propagation on {result.rows:,} rows"
    posterior = Posterior.of(result.approximation, method)
    if reporting is None or (most_skew <= _MOST_SKEW and not result.sites.fold(lambda s: s.misjudging(_DRAWN_GAP))):
        verdict = f"{method} (last change {result.residual:.1g} sd, skewness below {most_skew:.2g})"
        return replace(posterior, method=verdict)
    shape = Shape(problem.design, problem.likelihood, gaussian, reporting)
    first = result.sites.fold(shape.first_order)
    skewness = standardised(first.third, shape.variance, 3)
    misjudged = first.gap > _DRAWN_GAP and problem.design.schema.classes is not None
    if misjudged or abs(skewness).max() > _SAMPLED_SKEW:
        severe = bool(misjudged or abs(skewness).max() > 2 * _SAMPLED_SKEW)
        sampled = result.sites.fold(partial(Worst.of, severe), shape.sampled)
        skewness = standardised(first.third + sampled.third, sampled.variance, 3)
        method += f", then Hamiltonian Monte Carlo for the skew{' and the predictions' * bool(misjudged)}"
        posterior = replace(
            posterior, gaussian=sampled.gaussian, predictive=gaussian, draws=sampled.draws if misjudged else None
        )
    method += f" (last change {result.residual:.1g} sd, greatest skewness {abs(skewness).max():.2f})"
    return replace(posterior, method=method, skewness=skewness.reshape(len(problem.likelihood.basis), -1))


def _test(problem: Problem, laplace: Approximation) -> tuple[float, float, float]:
    """From summaries alone: the worst coefficient's skewness and shift of mean, and a score's typical variance.

    The loss's third derivative is at most its second, so a coefficient's skewness is at most about how far
    one sd of it moves any row's score. The means exceed the mode by a share of at most about variance / 4.
    """
    design, scores, gaussian = problem.design, problem.likelihood.scores, laplace.gaussian
    balance = Contrasts(design).balance
    sd = np.linalg.norm(balance(gaussian.factor.T.reshape(-1, scores, design.size)), axis=0).ravel()
    hessian: Array = laplace.likelihood.quadratic.hessian
    constants = np.arange(scores) * design.size + design.constant
    typical = design.size / max(np.linalg.eigvalsh(hessian[np.ix_(constants, constants)])[0], 1e-300)
    z = abs(balance(gaussian.mean.reshape(scores, -1)).ravel()) / np.maximum(sd, 1e-300)
    return float((sd * problem.spans).max()), float(typical / 4 * z.max()), float(typical)
