"""`inference="auto"`: Laplace where a cheap test shows that it is enough, and more where it is not."""

from __future__ import annotations

from functools import partial

import numpy as np

from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array
from linbayes.data.contrasts import Contrasts
from linbayes.data.design import Design
from linbayes.inference import sampling
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.posterior import Posterior, reported
from linbayes.inference.problem import Expansion, Problem
from linbayes.inference.propagation import propagate
from linbayes.inference.scales import Prior
from linbayes.inference.sites import Scores, Sites, rules

_MOST_SKEW = 0.15  # moves the end of a 95% interval by 0.07 sd
_MOST_SHIFT = 0.04  # sds
_SAMPLED_SKEW = 0.25
_SHIFT_OF_NOISE = (0.025, 0.05)
_FEW_NODES = 400_000  # evaluations a sweep, below which every row gets a site
_MOST_NODES = 1e8


def refined(problem: Problem, prior: Prior, laplace: Expansion) -> tuple[Posterior, Expansion]:
    """The posterior, and the Gaussian summary of the likelihood that goes with it."""
    gaussian, log_evidence = laplace.posterior(prior)
    skew, shift, typical = _test(problem, laplace, gaussian)
    if skew <= _MOST_SKEW and shift <= _MOST_SHIFT:
        verdict = (
            f"Laplace, which is enough here (skewness below {skew:.2g}, means within about {shift:.1g} sd)"
        )
        return Posterior(gaussian, log_evidence, verdict), laplace
    scores = problem.likelihood.scores
    nodes = problem.count * rules(scores)[0][1][0].size if scores < 40 else np.inf
    if scores > 1 and nodes > _MOST_NODES and typical > 0.05:
        verdict = f"Laplace, as there are too many classes to refine it (means may be {shift:.1g} sd off)"
        return Posterior(gaussian, log_evidence, verdict), laplace
    settled = 0 if nodes < _FEW_NODES else scores * float(np.clip(2 * typical, 0.01, 0.1))
    result = propagate(problem, prior, laplace, settled)
    gaussian, log_evidence = result.likelihood.posterior(prior)
    if result.sites is None:
        verdict = "Laplace, with its mean corrected for skew (no row is influential)"
        return Posterior(gaussian, log_evidence, verdict), result.likelihood

    design, likelihood = problem.design, problem.likelihood
    loadings = reported(Contrasts(design), likelihood.basis, gaussian.factor.T).reshape(
        len(gaussian.mean), -1
    )
    links = (gaussian.factor @ loadings).reshape(scores, design.size, -1).mT
    cumulants = partial(_third_cumulants, design, likelihood, Scores.of(gaussian, scores), links)
    third, variance = result.sites.fold(cumulants), (loadings**2).sum(axis=0)
    method, spread = f"expectation propagation on {result.rows:,} rows", None
    if abs(_skewness(third, variance)).max() > _SAMPLED_SKEW:
        finish = partial(_sampled, design, likelihood, gaussian, loadings, cumulants)
        spread, more_variance, more_third = result.sites.fold(sampling.Worst.of, finish)
        third, variance = third + more_third, variance + more_variance
        method += ", with spread and skew by Hamiltonian Monte Carlo"
    skewness = _skewness(third, variance).reshape(len(likelihood.basis), -1)
    method += f" (last change {result.residual:.1g} sd, greatest skewness {abs(skewness).max():.2f})"
    return Posterior(
        spread or gaussian, log_evidence, method, spread and gaussian, skewness
    ), result.likelihood


def _test(problem: Problem, laplace: Expansion, gaussian: Gaussian) -> tuple[float, float, float]:
    """From summaries alone: the worst coefficient's skewness and shift of mean, and a score's typical variance.

    The loss's third derivative is at most its second, so a coefficient's skewness is at most about how far
    one sd of it moves any row's score. The means exceed the mode by a share of about variance / 6.
    """
    design, scores = problem.design, problem.likelihood.scores
    balance = Contrasts(design).balance
    sd = np.linalg.norm(balance(gaussian.factor.T.reshape(-1, scores, design.size)), axis=0).ravel()
    hessian: Array = laplace.quadratic.hessian
    constants = np.arange(scores) * design.size + design.constant
    typical = design.size / max(np.linalg.eigvalsh(hessian[np.ix_(constants, constants)])[0], 1e-300)
    z = abs(balance(gaussian.mean.reshape(scores, -1)).ravel()) / np.maximum(sd, 1e-300)
    return float((sd * problem.spans).max()), float(typical / 6 * z.max()), float(typical)


def _third_cumulants(
    design: Design, likelihood: Likelihood, marginals: Scores, links: Array, sites: Sites
) -> Array:
    rows = design.rows(sites.block)
    mean, cov = marginals.moments(rows)
    return sites.moved(mean).third_cumulants(likelihood, rows, cov, links)


def _sampled(
    design: Design,
    likelihood: Likelihood,
    gaussian: Gaussian,
    loadings: Array,
    cumulants: partial[Array],
    worst: sampling.Worst,
) -> tuple[Gaussian, Array, Array]:
    """The Gaussian with the draws' moments, and what the draws add to each reported variance and cumulant."""
    sites = worst.bulk()
    directions, draws = sampling.sample(sites, design, likelihood, gaussian)
    draws -= (shift := draws.mean(axis=0))
    excess = draws.T @ draws / len(draws) - np.eye(draws.shape[1])
    white = np.eye(len(directions)) + directions @ excess @ directions.T
    along = directions.T @ loadings
    third = sum(((seen := some @ along) * seen * seen).sum(axis=0) for some in np.split(draws, 32)) / len(
        draws
    )
    # The propagated mean is usually the better one, so the draws' takes over only beyond their own noise.
    moved = abs(shift @ along / np.maximum(np.linalg.norm(loadings, axis=0), 1e-75)).max()
    shift *= np.interp(moved, _SHIFT_OF_NOISE, (0, 1))
    spread = Gaussian(
        gaussian.mean + gaussian.factor @ (directions @ shift), gaussian.factor @ np.linalg.cholesky(white)
    )
    return spread, (along * (excess @ along)).sum(axis=0), third - cumulants(sites)


def _skewness(third: Array, variance: Array) -> Array:
    return np.where(variance > 1e-150, third / np.maximum(variance, 1e-150) ** 1.5, 0)
