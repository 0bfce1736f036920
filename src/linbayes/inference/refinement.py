"""The ladder of refinement: Laplace, a corrected mean, expectation propagation, the skew, and a sampler.

Each rung is taken only where a cheap test finds the last one wanting.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.inference import propagation, skew
from linbayes.inference.diagnostics import Diagnostics
from linbayes.inference.expansion import Approximation, Expansion
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.prior import Prior
from linbayes.inference.problem import Problem
from linbayes.inference.propagation import Propagated
from linbayes.inference.sites import Sites, fewest_points
from linbayes.solvers.estimated import Estimated
from linbayes.terms.contrasts import Contrasts

_MOST_SKEW = 0.15  # moves the end of a 95% interval by 0.07 sd
_MOST_SHIFT = 0.04  # sds
_FIRST_ORDER_SHIFT = 0.15  # sds; up to this, one rough correction of the mean is enough
_FEW_NODES = 400_000  # evaluations a sweep, below which every row gets a site
_TUNING_COEFFICIENTS = 50
_TUNING_VARIANCE = 0.1  # of a typical η


class Rung(NamedTuple):
    approximation: Approximation
    diagnostics: Diagnostics
    propagated: Propagated | None = None  # if its sites may yet show a skew
    complete: Propagated | None = None  # if every row has a site


def tunes_by_sites(problem: Problem, prior: Prior, laplace: Approximation) -> bool:
    """Where η is uncertain, a classifier's mode falls short of its mean, and Laplace would pick too narrow a prior.

    With few coefficients, that is within the scale's own uncertainty, and intervals cover better for it.
    """
    if problem.family.latent_variance == np.inf:
        return False
    effective = _effective(prior, laplace)
    has_groups = len(problem.design.groups) > len(problem.design.plain_groups)
    if effective * prior.dimension < _TUNING_COEFFICIENTS and not has_groups:
        return False
    return bool(effective / _informations(problem, laplace)[0] > _TUNING_VARIANCE)


def excess_evidence(problem: Problem, prior: Prior, approximation: Approximation) -> float:
    """Once classes separate, a wider prior only gives the flat intercepts more room, which raises the evidence
    without bound, by 1 for each predictor in ln(scale). That is discounted, as far as they dwarf the labels' noise.
    """
    slopes = max(_effective(prior, approximation) - problem.design.intercept.is_fitted, 0)
    variances = slopes / _informations(problem, approximation)
    return float((variances / (variances + problem.family.latent_variance)).sum())


def refined(problem: Problem, prior: Prior, laplace: Approximation) -> Rung:
    skewness, shift = _test(problem, laplace)
    if skewness <= _MOST_SKEW and shift <= _MOST_SHIFT:
        return Rung(laplace, Diagnostics("laplace", skewness_bound=skewness, mean_error=shift))
    dimension = problem.family.dimension
    points = fewest_points(dimension if propagation.kind_of_sites(problem) is Sites else 1)
    is_small = problem.count * dimension * points < _FEW_NODES
    if not is_small and skewness <= _MOST_SKEW and shift <= _FIRST_ORDER_SHIFT:
        return Rung(propagation.with_corrected_mean(problem, prior, laplace), Diagnostics("corrected"))
    settled = 0.0 if is_small else float(np.clip(2 * _typical_variance(problem, laplace), 0.01, 0.1))
    return after_propagation(problem, propagation.propagate(problem, prior, laplace, settled))


def after_propagation(problem: Problem, result: Propagated) -> Rung:
    if result.sites is None:
        return Rung(result.approximation, Diagnostics("corrected"))
    bound, _ = _test(problem, result.approximation)
    diagnostics = Diagnostics("propagation", rows=result.rows, last_change=result.residual, skewness_bound=bound)
    may_be_skewed = propagation.kind_of_sites(problem) is Sites and (
        bound > _MOST_SKEW or result.sites.fold(lambda sites: sites.misjudging(skew.DRAWN_GAP))
    )
    return Rung(
        result.approximation,
        diagnostics,
        result if may_be_skewed else None,
        result if result.rows == problem.count else None,
    )


def finished(problem: Problem, prior: Prior, rung: Rung, reporting: Reporting) -> tuple[Posterior, Expansion]:
    """The posterior, by the solver's last factorisation, and the summary of the likelihood that goes with it."""
    solver = problem.solver
    final = solver.final
    likelihood = rung.approximation.likelihood
    likelihood = likelihood.with_curvature(solver.storable(likelihood.curvature))
    approximation = rung.approximation if final is solver else likelihood.times(prior, final)
    factorisation = approximation.factorisation
    diagnostics = replace(rung.diagnostics, solver=final.name)
    if isinstance(factorisation, Estimated):
        error = factorisation.sd_error(reporting, reporting.variances(factorisation.covariance))
        diagnostics = replace(diagnostics, sd_error=error)
    posterior = Posterior(approximation.mean, factorisation.covariance, approximation.log_evidence, diagnostics)
    if rung.propagated is not None:
        posterior = skew.shaped(posterior, problem, prior, rung.propagated, reporting)
    return posterior, likelihood.with_curvature(solver.stored(likelihood.curvature, factorisation))


def misclassified(problem: Problem, posterior: Posterior, laplace: Approximation) -> float | None:
    """Where classes separate under a vague prior, Laplace's Gaussian can be so wide that it favours other classes."""
    if problem.family.dimension == 1 or _typical_variance(problem, laplace) < 1:
        return None
    design = problem.design
    basis = problem.family.basis
    coef = np.vstack([posterior.mean, posterior.sample(64, np.random.default_rng(0))])

    def of_block(block: Block) -> Array:
        rows = design.rows(block.take(np.arange(0, len(block), 1 + len(block) // 200)))
        logits = basis @ to_host(rows.eta(coef.reshape(-1, design.size))).reshape(len(coef), basis.shape[1], -1)
        at_mode = softmax(logits[0], axis=0)
        averaged = softmax(logits[1:], axis=1).mean(axis=0)
        is_sure = at_mode.max(axis=0) > 0.9
        return np.array([np.count_nonzero(is_sure & (at_mode.argmax(axis=0) != averaged.argmax(axis=0))), len(rows)])

    changed, count = problem.blocks.head().fold(of_block)
    return float(changed / count)


def _test(problem: Problem, approximation: Approximation) -> tuple[float, float]:
    """From summaries alone: the worst coefficient's skewness and shift of mean.

    The loss's third derivative is at most its second, so a coefficient's skewness is at most about how far
    one sd of it moves any row's η. The means exceed the mode by a fraction of at most about variance / 4.
    """
    mean = approximation.mean.reshape(problem.family.dimension, -1)
    sd = approximation.factorisation.scale
    if problem.design.categories:
        contrasts = Contrasts.centred(problem.design)
        mean = contrasts(mean)
        sd = approximation.factorisation.centred_sd(contrasts)
    z = abs(mean) / np.maximum(sd, 1e-300)
    skewness = (sd * problem.spans[: problem.design.size]).max()
    return float(skewness), float(_typical_variance(problem, approximation) / 4 * z.max())


def _effective(prior: Prior, approximation: Approximation) -> float:
    """The effective degrees of freedom of each predictor."""
    return float((1 - approximation.factorisation.variance * prior.precision).sum())


def _typical_variance(problem: Problem, approximation: Approximation) -> float:
    """Of a row's η, were the prior flat."""
    return problem.design.size / float(_informations(problem, approximation)[0])


def _informations(problem: Problem, approximation: Approximation) -> Array:
    """The eigenvalues of the rows' total curvature, the least first."""
    total = approximation.likelihood.curvature.of_constant(problem.design.constant)
    return np.maximum(total[0] if len(total) == 1 else np.linalg.eigvalsh(total), 1e-300)
