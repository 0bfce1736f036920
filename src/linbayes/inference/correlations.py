"""What a diagonal posterior misses: how many coefficients the rows determine, and how sure a score is.

Correlated columns repeat each other, so a diagonal counts too many. It then shrinks a tuned prior too far, and
overstates the variance of every score.
"""

from functools import partial

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import inverse_factor
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.inference.problem import MOST_CORRELATED, Adjustment, Expansion, Problem
from linbayes.inference.scales import Prior

_MOST_CELLS = 1 << 24  # of rows that are gathered in one place
_SUREST = 1e8  # of a feature's precision from the rows over its prior's, which keeps a flat prior finite


def measured(problem: Problem, prior: Prior, diagonal: Expansion) -> Adjustment:
    """From the smaller Gram matrix, of rows or of features; no adjustment where both are too many."""
    size, coef = problem.design.size, diagonal.point
    if problem.history is not None:  # whose rows are gone
        return Adjustment(float(problem.blended((problem.adjustment or Adjustment()).share, 1.0)))
    is_short = problem.count < min(size, MOST_CORRELATED) and problem.blocks.fold(_cells) <= _MOST_CELLS
    counted = float(shares(prior, diagonal)[:size].sum())
    if counted < 1e-6 or (not is_short and size > MOST_CORRELATED):
        return Adjustment()
    before = 1 / (prior.precision + problem.diagonal(coef) / _SUREST + 1e-300)[:size]
    if is_short:
        after = 1 / (prior.precision + diagonal.quadratic.hessian)[:size]
        determined, narrowing = problem.together(partial(_by_rows, coef, before, after))
        return Adjustment(determined / counted, narrowing)
    share = _by_features(coef, before, problem) / counted
    return Adjustment(share, min(share, 1.0))


def copies_of(scores: Array, variance: Array) -> tuple[Array, Array]:
    """One of each distinct row, and which of those each row is. Rows that agree in both are taken for copies."""
    _, first, copies = np.unique(np.array([scores, variance], np.float32), True, True, axis=1)
    return first, copies


def shares(prior: Prior, diagonal: Expansion) -> Array:
    """The rows' share of each coefficient's precision."""
    hessian: Array = diagonal.quadratic.hessian
    return hessian / (hessian + prior.precision)


def tuning_variance(prior: Prior, diagonal: Expansion, share: float) -> Array:
    """Variances that imply the right count. Those under a flat prior are not used."""
    return (1 - share * shares(prior, diagonal)) / np.maximum(prior.precision, 1e-300)


def _by_features(coef: Array, variance: Array, problem: Problem) -> float:
    """tr H (H + P)⁻¹."""
    curvature = problem.likelihood.mean_curvature
    gram = problem.rows.fold(lambda rows: rows.gram(rows.weighted(curvature(rows, coef)))[0])
    return float((1 - _kept(gram, variance)).sum())


def _by_rows(coef: Array, before: Array, after: Array, problem: Problem, block: Block) -> tuple[float, float]:
    """The same, and a left-out row's variance over what the diagonal, `after`, makes it."""
    rows = problem.design.rows(block)
    [scores], [variance] = to_host(rows.scores(coef[None, : len(after)])), to_host(rows.forms(after[None]))
    first, copies = copies_of(scores, variance)
    curvature = np.bincount(copies, to_host(rows.weighted(problem.likelihood.mean_curvature(rows, coef)))[0])
    kept = _kept(rows.inner_products(before)[np.ix_(first, first)], curvature)
    narrowing = (1 / kept - 1).sum() / (curvature @ variance[first])
    return float((1 - kept).sum()), float(np.clip(narrowing, 1e-4, 1))


def _kept(gram: Array, scale: Array) -> Array:
    """The diagonal of (I + √scale gram √scale)⁻¹."""
    return (inverse_factor(np.eye(len(gram)) + gram * np.outer(np.sqrt(scale), np.sqrt(scale))) ** 2).sum(axis=1)


def _cells(block: Block) -> int:
    return block.numbers.nnz if block.is_sparse else len(block) * block.numbers.shape[1]
