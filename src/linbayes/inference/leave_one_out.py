"""A Laplace approximation that nothing else can refine, adjusted to predict its own rows as if each had been left out.

Without row i, its scores would have had a variance cᵢ, and been moved by cᵢ times its loss's slope. All the copies of a
row are left out together, or they would vouch for each other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.inference.correlations import copies_of
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.posterior import Posterior
from linbayes.inference.problem import Adjustment, Problem

_MOST_ROWS = 20_000
_MOST_STRETCH = 5.0


class _Sample(NamedTuple):
    scores: Array
    variance: Array
    absorbed: Array  # the curvature that `variance` already counts; a diagonal's counts none of a row's own
    target: Array
    weight: Array


def adjusted(laplace: Posterior, problem: Problem, own: Adjustment, may_stretch: bool) -> Posterior:
    """`own` is from `correlations`. A stream's adjustment is a running mean of its batches'."""
    if may_stretch and problem.likelihood.blur and problem.count:
        fitted = partial(_stretch, problem.likelihood, own.narrowing)
        own = replace(own, stretch=problem.blocks.fold(_sampler(problem, laplace.gaussian), fitted))
    earlier = problem.adjustment or Adjustment()
    narrowing, stretch = problem.blended([earlier.narrowing, earlier.stretch], [own.narrowing, own.stretch]).tolist()
    mean, factor = stretch * laplace.gaussian.mean, laplace.gaussian.factor
    return replace(
        laplace,
        gaussian=Gaussian(mean, factor),
        method=laplace.method + f"; means put at {stretch:.2f} times the mode by leave-one-out" * (stretch > 1.005),
        predictive=Gaussian(mean, np.sqrt(narrowing) * factor) if narrowing < 1 else None,
        adjustment=Adjustment(own.share, narrowing, stretch),
    )


def _sampler(problem: Problem, laplace: Gaussian) -> Callable[[Block], list[_Sample]]:
    design, likelihood, stride = problem.design, problem.likelihood, -(-problem.count // _MOST_ROWS)
    coef = laplace.mean.reshape(likelihood.scores, -1)
    if laplace.is_diagonal:
        cov = laplace.sd[: design.size] ** 2
    else:
        cov = np.einsum("aiaj->ij", laplace.cov.reshape(coef.shape * 2)) / len(coef)

    def some(block: Block) -> list[_Sample]:
        rows = design.rows(block if stride == 1 else block.take(np.arange(0, len(block), stride)))
        [curvature], [variance] = to_host(likelihood.mean_curvature(rows, coef)), to_host(rows.forms(cov[None]))
        scores, target = to_host(rows.predictor(coef)), to_host(rows.block.target)
        return [_Sample(scores, variance, curvature * (cov.ndim == 2), target, rows.block.weights())]

    return some


def _stretch(likelihood: Likelihood, narrowing: float, parts: list[_Sample]) -> float:
    """The likeliest, under a log-normal prior."""
    sample = _Sample(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
    _, copies = copies_of(sample.scores[0], sample.variance)

    def with_copies(values: Array) -> Array:
        return np.bincount(copies, sample.weight * values)[copies]

    variance = narrowing * sample.variance / np.maximum(1 - with_copies(sample.absorbed) * sample.variance, 0.01)
    slopes = np.array([with_copies(each) for each in likelihood.loss_and_slope(sample.scores, sample.target)[1]])
    averaged = (sample.scores + variance * slopes) / np.sqrt(1 + likelihood.blur * variance)

    def loss(at: float) -> float:
        return float(sample.weight @ likelihood.loss(np.exp(at) * averaged, sample.target) + at**2 / 2)

    return float(np.exp(minimize_scalar(loss, bounds=(0, np.log(_MOST_STRETCH)), options={"xatol": 1e-7}).x))
