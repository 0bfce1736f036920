"""Class probabilities averaged over the posterior."""

from typing import Literal

import numpy as np
from scipy.special import expit, log_softmax, softmax

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.families import independent_logits, softmax_average
from linbayes.inference import cloud
from linbayes.inference.predictor import Predictor
from linbayes.linalg import cubature
from linbayes.linalg.products import pair_index, unpacked

_MOST_JOINT = 64  # predictors, beyond which a row's own covariance costs more than draws of the coefficients

Rule = Literal["estimate", "sigmoid", "independent", "joint", "draws"]


def rule_of(predictor: Predictor) -> Rule:
    """How to average over the Gaussian. Under a flat prior, probabilities are those at the estimate, as in R."""
    if predictor.design.is_flat:
        return "estimate"
    if predictor.dimension == 1:
        return "sigmoid"
    if predictor.posterior.covariance.is_independent:
        return "independent"
    is_affordable = len(predictor.posterior.mean) <= 20_000  # 300 MB of draws
    return "draws" if predictor.dimension > _MOST_JOINT and is_affordable else "joint"


def logits_of(basis: Array) -> Array:
    """The matrix from free predictors to each class's logit."""
    return basis if len(basis) > 1 else np.array([[0.0], [1.0]])


def probabilities(predictor: Predictor, block: Block, logs: bool) -> Array:
    """(rows, classes)."""
    rule = rule_of(predictor)
    if rule == "estimate":
        result = log_softmax(logits_of(predictor.basis) @ predictor.mean(block), axis=0).T
    elif rule == "sigmoid" and not predictor.uses_cloud:
        return _sigmoid_average(*predictor.marginal(block), logs)
    elif rule == "independent":
        mean, variances = predictor.independent(block)
        logits = mean.T @ predictor.basis.T
        result = independent_logits.log_average(logits, np.broadcast_to(variances.T, logits.shape))
    elif rule == "draws":
        result = np.concatenate(
            [softmax_average.log_mean(_drawn_logits(predictor, part)) for part in _parts(block, predictor)]
        )
    else:
        result = np.concatenate([_log_average(predictor, part) for part in _parts(block, predictor)])
    return result if logs else np.exp(result)


def quantiles(predictor: Predictor, levels: list[float], block: Block) -> Array:
    """(rows, classes, levels). The levels must be symmetric about ½."""
    if predictor.dimension == 1:
        eta = predictor.quantiles(block, levels)
        return expit(np.array([-eta[::-1], eta]).transpose(2, 0, 1))
    return np.concatenate([_softmax_quantiles(predictor, part, levels) for part in _parts(block, predictor)])


def _log_average(predictor: Predictor, block: Block) -> Array:
    """Over the Gaussian, and then over the sampler's draws, if they are needed, for the rows in doubt."""
    mean, cov = predictor.joint(block)
    variance = cov[np.diag(pair_index(len(mean)))].sum(axis=0)
    if predictor.dimension == 1:
        logs = _sigmoid_average(mean[0], variance, True)
    else:
        logs = softmax_average.log_average(mean, cov, predictor.basis)
    if not predictor.uses_cloud:
        return logs
    in_doubt = (variance > cloud.LEAST_VARIANCE) & (logs.max(axis=1) < np.log1p(-cloud.LEAST_DOUBT))
    if len(at := np.flatnonzero(in_doubt)):
        mean, root = predictor.on_nodes(block.take(at))
        to_logits = logits_of(predictor.basis)
        drawn = softmax_average.log_average_over(mean @ to_logits.T, to_logits @ root, predictor.nodes)
        logs[at] = np.logaddexp(logs[at] + np.log(cloud.GAUSSIAN_WEIGHT), drawn + np.log1p(-cloud.GAUSSIAN_WEIGHT))
    return logs


def _softmax_quantiles(predictor: Predictor, block: Block, levels: list[float]) -> Array:
    if rule_of(predictor) == "draws":
        return np.quantile(softmax(_drawn_logits(predictor, block), axis=1), levels, axis=2).transpose(1, 2, 0)
    if predictor.posterior.cloud is None:
        mean, cov = predictor.joint(block)
        mean = mean.T
        root = cubature.cholesky(unpacked(cov))
        nodes, _ = cubature.sobol(predictor.dimension, 2048)
    else:
        mean, root = predictor.on_nodes(block)
        nodes = predictor.nodes
    return softmax_average.quantiles(mean @ predictor.basis.T, predictor.basis @ root, nodes, levels)


def _drawn_logits(predictor: Predictor, block: Block) -> Array:
    """(rows, classes, draws)."""
    draws = predictor.logit_draws
    logits = to_host(predictor.rows(block).features.matrix()).T @ draws.reshape(len(draws), -1)
    return logits.reshape(len(block), *draws.shape[1:])


def _sigmoid_average(mean: Array, variance: Array, logs: bool) -> Array:
    from linbayes.families.sigmoid import average

    return average(mean, variance, logs)


def _parts(block: Block, predictor: Predictor) -> list[Block]:
    """Each row has a covariance or many draws of its η, so many classes call for fewer rows at a time."""
    cells = predictor.dimension * (512 if rule_of(predictor) == "draws" else predictor.dimension)
    return block.runs_of(max(1, (1 << 19) // cells))
