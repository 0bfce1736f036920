"""Class probabilities averaged over the posterior."""

import numpy as np
from scipy.special import log_softmax, ndtri

from linbayes.core.products import pair_index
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
        result, variance = (
            softmax_average.log_average(mean, cov, basis),
            cov[np.diag(pair_index(len(mean)))].sum(axis=0),
        )
        result = result if logs else np.exp(result)
    if predictor.draws is not None:
        gaussian = np.exp(result) if logs else result
        at = np.flatnonzero((variance > draws.LEAST_VARIANCE) & (gaussian.max(axis=1) < 1 - draws.LEAST_DOUBT))
        if len(at):
            own = result[at] if logs else np.log(np.maximum(result[at], 1e-300))
            mean, root = predictor.drawn(block.take(at))
            drawn = softmax_average.log_average_over(
                mean @ logits_of(basis).T, logits_of(basis) @ root, predictor.draws.nodes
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
    scores = np.array([-mean, mean])[None] + np.outer(ndtri(levels), np.sqrt(variance))[:, None]
    with np.errstate(over="ignore"):
        return (1 / (1 + np.exp(-scores))).T


def _parts(block: Block, predictor: Predictor) -> list[Block]:
    """Each row has a covariance of its scores, so many classes call for fewer rows at a time."""
    step = max(1, (1 << 19) // predictor.scores**2)
    return block.runs_of(step)
