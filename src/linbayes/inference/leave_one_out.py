"""A Laplace approximation that nothing else can refine, adjusted to predict its own rows as if each had been left out.

Without row i, its scores would have had a variance cᵢ, and been moved by cᵢ times its loss's slope.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.posterior import Posterior
from linbayes.inference.problem import Adjustment, Problem

_MOST_ROWS = 20_000
_NARROWEST, _MOST_STRETCH = 1e-6, 20.0


class _Sample(NamedTuple):
    scores: Array
    curvature: Array
    variance: Array  # with the row left out
    target: Array
    weight: Array


def adjusted(laplace: Posterior, problem: Problem, share: float, may_stretch: bool) -> Posterior:
    """`share` is `correlations.determined_share`. A stream's adjustment is a running mean of its batches'."""
    own, may_stretch = [1.0, 1.0], may_stretch and problem.likelihood.blur > 0
    if problem.count and (share < 1 or may_stretch):
        likelihood = problem.likelihood if may_stretch else None
        own = problem.blocks.fold(_sampler(problem, laplace.gaussian), partial(_factors, share, likelihood))
    earlier = problem.adjustment or Adjustment()
    narrowing, stretch = problem.blended([earlier.narrowing, earlier.stretch], own).tolist()
    mean, factor = stretch * laplace.gaussian.mean, laplace.gaussian.factor
    return replace(
        laplace,
        gaussian=Gaussian(mean, factor),
        method=laplace.method + f"; means put at {stretch:.2f} times the mode by leave-one-out" * (stretch > 1.005),
        predictive=Gaussian(mean, np.sqrt(narrowing) * factor) if narrowing < 1 else None,
        adjustment=Adjustment(share, narrowing, stretch),
    )


def _sampler(problem: Problem, laplace: Gaussian) -> Callable[[Block], list[_Sample]]:
    design, likelihood = problem.design, problem.likelihood
    size, scores, stride = design.size, likelihood.scores, -(-problem.count // _MOST_ROWS)
    cov = (
        laplace.sd[:size] ** 2
        if laplace.is_diagonal
        else np.einsum("aiaj->ij", laplace.cov.reshape((scores, size) * 2)) / scores
    )

    def some(block: Block) -> list[_Sample]:
        rows = design.rows(block if stride == 1 else block.take(np.arange(0, len(block), stride)))
        weight = stride * rows.block.weights()
        [curvature], [variance] = to_host(likelihood.mean_curvature(rows, laplace.mean)), to_host(rows.forms(cov[None]))
        if not laplace.is_diagonal:  # a diagonal's variances are already those without the row
            variance = variance / np.maximum(1 - curvature * variance, 0.01)
        mean = to_host(rows.predictor(laplace.mean.reshape(scores, -1)))
        return [_Sample(mean, curvature, variance, to_host(rows.block.target), weight)]

    return some


def _factors(share: float, stretched: Likelihood | None, parts: list[_Sample]) -> list[float]:
    sample = _Sample(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
    narrowing = _narrowing(sample, share)
    return [narrowing, 1.0 if stretched is None else _stretch(stretched, sample, narrowing)]


def _narrowing(sample: _Sample, share: float) -> float:
    """The rows' leverages add up to the number of determined coefficients, so they must fall by the same share."""

    def leverage(log_narrowing: float) -> float:
        odds = np.exp(log_narrowing) * sample.variance * sample.curvature
        return float(sample.weight @ (odds / (1 + odds)))

    wanted, least = share * leverage(0), np.log(_NARROWEST)
    if not leverage(least) < wanted < leverage(0):
        return 1.0 if share >= 1 or not wanted else _NARROWEST
    return float(np.exp(brentq(lambda at: leverage(at) - wanted, least, 0)))


def _stretch(likelihood: Likelihood, sample: _Sample, narrowing: float) -> float:
    """The likeliest, under a log-normal prior."""
    variance = narrowing * sample.variance
    left_out = sample.scores + variance * likelihood.loss_and_slope(sample.scores, sample.target)[1]
    averaged = left_out / np.sqrt(1 + likelihood.blur * variance)

    def loss(log_stretch: float) -> float:
        return float(
            sample.weight @ likelihood.loss(np.exp(log_stretch) * averaged, sample.target) + log_stretch**2 / 2
        )

    return float(np.exp(minimize_scalar(loss, bounds=(0, np.log(_MOST_STRETCH)), options={"xatol": 1e-7}).x))
