"""Class probabilities averaged over the posterior."""

import numpy as np
from scipy.special import expit, log_softmax, ndtri

from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.inference import draws, softmax_average
from linbayes.inference.predictor import Predictor


def logits_of(basis: Array) -> Array:
    """The matrix from free scores to each class's logit."""
    return basis if len(basis) > 1 else np.array([[0.0], [1.0]])


def probabilities(predictor: Predictor, basis: Array, block: Block, logs: bool) -> Array:
    """(rows, classes). Under a flat prior they are those at the estimate, as in R."""
    if len(parts := _parts(block, predictor)) > 1:
        return np.concatenate([probabilities(predictor, basis, part, logs) for part in parts])
    if predictor.design.baseline:
        result = log_softmax(logits_of(basis) @ predictor.mean(block), axis=0).T
        return result if logs else np.exp(result)
    if len(basis) == 1:
        from linbayes.inference.sigmoid import average

        mean, variance = predictor.marginal(block)
        result = average(mean, variance, logs)
    else:
        mean, cov = predictor.joint(block)
        result, variance = softmax_average.log_average(mean, cov, basis), np.einsum("nkk->n", cov)
        result = result if logs else np.exp(result)
    if predictor.draws is not None:
        gaussian = np.exp(result) if logs else result
        at = np.flatnonzero((variance > draws.LEAST_VARIANCE) & (gaussian.max(axis=1) < 1 - draws.LEAST_DOUBT))
        if len(at):
            own = result[at] if logs else np.log(np.maximum(result[at], 1e-300))
            drawn = softmax_average.log_average_over(
                *predictor.drawn(block.take(at)), logits_of(basis), predictor.draws.nodes
            )
            mixed = np.logaddexp(own + np.log(draws.GAUSSIAN_SHARE), drawn + np.log1p(-draws.GAUSSIAN_SHARE))
            result[at] = mixed if logs else np.exp(mixed)
    return result


def quantiles(predictor: Predictor, basis: Array, levels: list[float], block: Block) -> Array:
    """(rows, classes, levels)."""
    if len(basis) > 1:
        parts = _parts(block, predictor)
        return np.concatenate([softmax_average.quantiles(*predictor.joint(part), basis, levels) for part in parts])
    mean, variance = predictor.marginal(block)
    return expit(np.outer(mean, [-1, 1])[..., None] + np.outer(np.sqrt(variance), ndtri(levels))[:, None])


def _parts(block: Block, predictor: Predictor) -> list[Block]:
    """Each row has a covariance of its scores, so many classes call for fewer rows at a time."""
    step = max(1, (1 << 19) // predictor.scores**2)
    return (
        [block]
        if len(block) <= step
        else [block.between(at, min(at + step, len(block))) for at in range(0, len(block), step)]
    )
