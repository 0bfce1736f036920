"""Class probabilities averaged over the posterior."""

import numpy as np
from scipy.special import log_softmax, ndtri

from linbayes.core.products import pair_index
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.inference import draws, independent_logits, softmax_average
from linbayes.inference.predictor import Predictor


def logits_of(basis: Array) -> Array:
    """The matrix from free scores to each class's logit."""
    return basis if len(basis) > 1 else np.array([[0.0], [1.0]])


def probabilities(predictor: Predictor, basis: Array, block: Block, logs: bool) -> Array:
    """(rows, classes). Under a flat prior they are those at the estimate, as in R."""
    if predictor.design.baseline:
        result = log_softmax(logits_of(basis) @ predictor.mean(block), axis=0).T
    elif predictor.is_isotropic and len(basis) == 1:
        return _sigmoid_average(*predictor.marginal(block), logs)
    elif predictor.is_isotropic:
        mean, variance = predictor.marginals(block)
        result = independent_logits.log_average(mean.T @ basis.T, variance)
    else:
        result = np.concatenate([_log_average(predictor, basis, part) for part in _parts(block, predictor)])
    return result if logs else np.exp(result)


def _log_average(predictor: Predictor, basis: Array, block: Block) -> Array:
    """Over the Gaussian, and then over the sampler's draws, if there are any, for the rows in doubt."""
    mean, cov = predictor.joint(block)
    variance = cov[np.diag(pair_index(len(mean)))].sum(axis=0)
    if len(basis) == 1:
        logs = _sigmoid_average(mean[0], variance, True)
    else:
        logs = softmax_average.log_average(mean, cov, basis)
    if predictor.draws is None:
        return logs
    in_doubt = (variance > draws.LEAST_VARIANCE) & (logs.max(axis=1) < np.log1p(-draws.LEAST_DOUBT))
    if len(at := np.flatnonzero(in_doubt)):
        (mean, root), to_logits = predictor.drawn(block.take(at)), logits_of(basis)
        drawn = softmax_average.log_average_over(mean @ to_logits.T, to_logits @ root, predictor.draws.nodes)
        logs[at] = np.logaddexp(logs[at] + np.log(draws.GAUSSIAN_SHARE), drawn + np.log1p(-draws.GAUSSIAN_SHARE))
    return logs


def _sigmoid_average(mean: Array, variance: Array, logs: bool) -> Array:
    from linbayes.inference.sigmoid import average

    return average(mean, variance, logs)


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
