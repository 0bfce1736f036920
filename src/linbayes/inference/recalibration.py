"""With fewer rows than it has coefficients, a classifier's confidence is set by leave-one-out.

Such rows always separate, so the evidence cannot tell how far apart the classes lie. A prior that favours no direction
then doubts much that real columns rule out, and is timid. Each row's cavity is its prediction from all the others. The
mean is stretched by as much as those predictions bear, as in Platt's scaling.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array
from linbayes.inference.posterior import Posterior
from linbayes.inference.probabilities import logits_of
from linbayes.inference.problem import Problem
from linbayes.inference.propagation import Propagated
from linbayes.linalg import cubature
from linbayes.linalg.products import unpacked
from linbayes.solvers.curvature import Local
from linbayes.solvers.dense import DenseCovariance
from linbayes.terms.design import Rows

STRETCHES = np.geomspace(1 / 2, 8, 13)
_SPREAD = 1.25  # of ln(stretch) under its prior
_MOST_PAIRS = 1 << 22  # of predictors, over all the rows


class _Row(NamedTuple):
    """Rows on the first axis."""

    target: Array
    weight: Array
    mean: Array
    cov: Array
    slope: Array  # of its site, and...
    precision: Array  # ...both times its weight


def held_out_scores(problem: Problem, posterior: Posterior, propagated: Propagated | None) -> Array | None:
    """The rows' total ln p(target | the other rows) at each of `STRETCHES`, if the covariance is exact and small."""
    covariance = posterior.covariance
    if not isinstance(covariance, DenseCovariance) or problem.count * covariance.dimension**2 > _MOST_PAIRS:
        return None
    coef = posterior.mean.reshape(covariance.dimension, -1)

    def described(rows: Rows, local: Local) -> list[_Row]:
        cov = unpacked(covariance.of_rows(rows.features))
        precision = unpacked(to_host(local.weights.packed()))
        eta = to_host(rows.eta(coef))
        return [_Row(to_host(rows.block.target), rows.block.weights(), eta.T, cov, to_host(local.slope).T, precision)]

    if propagated is None or propagated.sites is None:
        parts = problem.rows.fold(lambda rows: described(rows, problem.local(posterior.mean)(rows)))
    else:
        parts = propagated.sites.fold(lambda each: described(rows := problem.design.rows(each.block), each.local(rows)))
    return _scores(_without_copies(_Row(*map(np.concatenate, zip(*parts, strict=True)))), covariance.basis)


def stretched(posterior: Posterior, scores: Array, scarcity: float) -> Posterior:
    """By the posterior mean of ln(stretch), so far as the rows are scarce."""
    logs = np.log(STRETCHES)
    stretch = float(np.exp(scarcity * max(softmax(scores - (logs / _SPREAD) ** 2 / 2) @ logs, 0)))
    diagnostics = replace(posterior.diagnostics, stretch=stretch)
    return replace(posterior, mean=stretch * posterior.mean, held_out=scores, diagnostics=diagnostics)


def _without_copies(rows: _Row) -> _Row:
    """A row's copies must be left out with it, and then count once."""
    key = np.column_stack([rows.target, rows.mean, rows.cov[:, 0, 0]]).astype(np.float32)
    _, first, copy_of = np.unique(key, axis=0, return_index=True, return_inverse=True)

    def summed(values: Array) -> Array:
        total = np.zeros((len(first), *values.shape[1:]))
        np.add.at(total, copy_of.ravel(), values)
        return total

    weight = np.minimum(summed(rows.weight), 1)
    return _Row(
        rows.target[first], weight, rows.mean[first], rows.cov[first], summed(rows.slope), summed(rows.precision)
    )


def _scores(rows: _Row, basis: Array) -> Array:
    """A cavity has the covariance C = (cov⁻¹ − precision)⁻¹, and its mean moves by C · slope."""
    root = cubature.cholesky(rows.cov)
    leverages, axes = np.linalg.eigh(root.mT @ rows.precision @ root)
    root = root @ (axes / np.sqrt(np.maximum(1 - leverages, 1e-3))[:, None])
    cavity = root @ root.mT
    to_logits = logits_of(basis)
    means = (rows.mean + np.einsum("nab,nb->na", cavity, rows.slope)) @ to_logits.T
    nodes, masses = cubature.trapezoid(57) if basis.shape[1] == 1 else cubature.sobol(basis.shape[1], 256)
    scores = np.zeros(len(STRETCHES))
    for at in cubature.tiles(np.flatnonzero(rows.weight > 0), len(masses) * len(to_logits)):
        spread = to_logits @ cubature.cholesky(cavity[at]) @ nodes
        for index, stretch in enumerate(STRETCHES):
            logs = log_softmax(stretch * means[at, :, None] + spread, axis=1)[np.arange(len(at)), rows.target[at]]
            scores[index] += rows.weight[at] @ logsumexp(logs, axis=1, b=masses)
    return scores
