"""What a diagonal posterior misses, as one number: how many coefficients the rows determine.

Correlated columns repeat each other, so a diagonal counts too many. It then shrinks a tuned prior too far, and
overstates the variance of every score.
"""

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import inverse_factor
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.inference.problem import MOST_CORRELATED, Expansion, Problem
from linbayes.inference.scales import Prior

_MOST_CELLS = 1 << 24  # of dense rows that are gathered in one place
_SUREST = 1e8  # of a feature's precision from the rows over its prior's, which keeps a flat prior finite


def determined_share(problem: Problem, prior: Prior, diagonal: Expansion) -> float:
    """tr H (H + P)⁻¹ over the diagonal's own count of it; 1 where rows and features are both too many to tell."""
    size, coef = problem.design.size, diagonal.point
    if problem.history is not None:  # whose rows are gone
        return float(problem.blended(problem.adjustment.share if problem.adjustment else 1.0, 1.0))
    is_short = problem.count < min(size, MOST_CORRELATED) and problem.blocks.fold(_cells) <= _MOST_CELLS
    if not is_short and size > MOST_CORRELATED:
        return 1.0
    variance = 1 / (prior.precision + problem.diagonal(coef) / _SUREST + 1e-300)[:size]
    if is_short:
        determined = problem.together(lambda problem, block: _determined(_by_rows(problem, block, coef, variance)))
    else:
        determined = _determined(_by_features(problem, coef, variance))
    counted = float(shares(prior, diagonal)[:size].sum())
    return determined / counted if counted > 1e-6 else 1.0


def shares(prior: Prior, diagonal: Expansion) -> Array:
    """The rows' share of each coefficient's precision."""
    hessian: Array = diagonal.quadratic.hessian
    return hessian / (hessian + prior.precision)


def tuning_variance(prior: Prior, diagonal: Expansion, share: float) -> Array:
    """Variances that imply the right count. Those under a flat prior are not used."""
    return (1 - share * shares(prior, diagonal)) / np.maximum(prior.precision, 1e-300)


def _determined(gram: Array) -> float:
    """Σ λ / (1 + λ) over the eigenvalues."""
    gram.flat[:: len(gram) + 1] += 1
    return float(len(gram) - (inverse_factor(gram) ** 2).sum())


def _by_features(problem: Problem, coef: Array, variance: Array) -> Array:
    curvature = problem.likelihood.mean_curvature
    gram = problem.rows.fold(lambda rows: rows.gram(rows.weighted(curvature(rows, coef)))[0])
    return gram * np.outer(np.sqrt(variance), np.sqrt(variance))


def _by_rows(problem: Problem, block: Block, coef: Array, variance: Array) -> Array:
    """It has the same eigenvalues, but for zeros."""
    rows = problem.design.rows(block)
    root = np.sqrt(to_host(rows.weighted(problem.likelihood.mean_curvature(rows, coef)))[0])
    return rows.inner_products(variance) * np.outer(root, root)


def _cells(block: Block) -> int:
    return block.numbers.nnz if block.is_sparse else len(block) * block.numbers.shape[1]
