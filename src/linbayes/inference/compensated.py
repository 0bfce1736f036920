"""Iterative refinement of least squares, with errors computed to twice the working precision."""

from dataclasses import replace
from functools import partial

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.source import Source
from linbayes.inference.posterior import Posterior
from linbayes.terms.design import Design


def polished(blocks: Source, design: Design, posterior: Posterior) -> Posterior:
    """One Newton step on the uncentred columns, whose values carry no rounding of ours."""
    assert posterior.noise is not None
    raw = replace(design, linear=replace(design.linear, centre=np.zeros(len(design.linear.centre))))
    coef = raw.transfer_to(design).T @ posterior.mean
    gradient = raw.transfer_to(design) @ blocks.fold(partial(_gradient, raw, coef))
    [step] = posterior.covariance.times(gradient[None]) / posterior.noise.variance
    return replace(posterior, mean=design.transfer_to(raw).T @ coef + step)


def _gradient(design: Design, coef: Array, block: Block) -> Array:
    """Xᵀ W (y − X coef)."""
    total, step = np.zeros((2, design.size)), max(16, (1 << 15) // design.size)
    for part in block.runs_of(step):
        features = to_host(design.rows(part).features.matrix())
        terms, small = _product(features, -coef[:, None])
        error, rounding = _sum(np.vstack([terms, to_host(part.target)]), small.sum(axis=0))
        error, rounding = _two_sum(error, rounding)
        error, rounding = error * part.weights(), rounding * part.weights()
        terms, small = _product(features, error)
        total = np.array(_sum(np.vstack([terms.T, total[0]]), total[1] + small.sum(axis=1) + features @ rounding))
    return total.sum(axis=0)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Knuth's: a + b, and exactly what rounding it lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's: a · b, and exactly what rounding it lost."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(a: Array) -> tuple[Array, Array]:
    stretched = (2**27 + 1) * a
    high = stretched - (stretched - a)
    return high, a - high


def _sum(terms: Array, lost: Array) -> tuple[Array, Array]:
    """Over the first axis, in pairs; `lost` gathers the rounding."""
    while len(terms) > 1:
        half = len(terms) // 2
        sums, rounding = _two_sum(terms[:half], terms[half : 2 * half])
        terms, lost = np.concatenate([sums, terms[2 * half :]]), lost + rounding.sum(axis=0)
    return terms[0], lost
