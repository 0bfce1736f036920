"""The uncertainty of the components' variances, carried into the coefficients.

Their coordinates are taken to be independent. Along each one that is uncertain, the evidence is worked out at a few
nodes, and what that coordinate adds to the posterior's mean and covariance is averaged over them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtri

from linbayes.core.gaussian import Gaussian
from linbayes.core.typing import Array
from linbayes.inference.expansion import Approximation
from linbayes.inference.hyperparameters import Tuner
from linbayes.inference.posterior import Posterior
from linbayes.inference.prior import Prior
from linbayes.solvers.base import Covariance
from linbayes.solvers.block import BlockCovariance
from linbayes.solvers.dense import DenseCovariance

LEVELS = (np.arange(512) + 0.5) / 512  # at which each coordinate's quantiles are kept
_NODES = (1.3, 2.9, 4.9, 7.2, 10, 14)  # sds from the centre
_NEGLIGIBLE = 5.0  # a fall in the log density
_CERTAIN = 0.04  # an sd of a coordinate, below which the average variance is as good as the integral


def marginalised(
    posterior: Posterior, prior: Prior, tuner: Tuner, under: Callable[[Prior], Approximation] | None
) -> Posterior:
    """`under` gives the posterior under another prior. Without it, the coordinates get a rough Gaussian."""
    if not tuner.design.components:
        return posterior
    assert tuner.last is not None
    assert tuner.mode is not None
    components = tuner.components(prior)
    seen, moments = tuner.last
    effective = moments.effective(seen)
    posterior = replace(
        posterior, freedom=tuple(float(effective[np.r_[*each.parts]].sum()) for each in components.parts)
    )
    sds = np.sqrt(components.variances(effective, prior.dimension))
    quantiles = tuner.mode[:, None] + np.outer(sds * (not components.is_flat), ndtri(LEVELS))
    core = _core(posterior.covariance)
    is_wanted = tuner.design.has_written_components and not components.is_flat and sds.max() > _CERTAIN
    if under is None or core is None or not is_wanted:
        return replace(posterior, variances=quantiles)
    centre = components.coordinates(prior)
    central = under(prior)
    posterior = replace(posterior, mean=central.mean, log_evidence=central.log_evidence)
    at_centre = posterior.log_evidence + components.log_density(centre)
    mean = posterior.mean.copy()
    cov = core.matrix.copy()
    is_core = ~posterior.covariance.is_level if isinstance(posterior.covariance, BlockCovariance) else slice(None)
    for axis in np.flatnonzero(sds > _CERTAIN):
        nodes = {0.0: (0.0, posterior.mean, core)}
        for side in -1, 1:
            for node in side * min(sds[axis], 0.8) * np.array(_NODES):
                coordinates = centre + node * (np.arange(len(centre)) == axis)
                there = under(components.applied(prior, coordinates))
                log_density = there.log_evidence + components.log_density(coordinates) - at_centre
                nodes[node] = (log_density, there.mean, _core(there.factorisation.covariance) or core)
                if log_density < max(each[0] for each in nodes.values()) - _NEGLIGIBLE:
                    break
        log_densities, means, cores = zip(*(nodes[node] for node in sorted(nodes)), strict=True)
        weights, gaps = _weights_and_quantiles(np.array(sorted(nodes)), np.array(log_densities))
        quantiles[axis] = centre[axis] + gaps
        shift = weights @ means - posterior.mean
        scatter = (np.array(means) - posterior.mean - shift)[:, is_core]
        mean += shift
        cov += (
            scatter.T * weights @ scatter
            + sum(w * each.matrix for w, each in zip(weights, cores, strict=True))
            - core.matrix
        )
    core = replace(core, factor=_factor(cov))
    covariance = replace(posterior.covariance, core=core) if isinstance(posterior.covariance, BlockCovariance) else core
    return replace(posterior, mean=mean, covariance=covariance, variances=quantiles)


def _core(covariance: Covariance) -> DenseCovariance | None:
    if isinstance(covariance, BlockCovariance):
        return covariance.core
    return covariance if isinstance(covariance, DenseCovariance) else None


def _weights_and_quantiles(nodes: Array, log_densities: Array) -> tuple[Array, Array]:
    """Of the density whose log is the spline through the nodes."""
    edges = np.linspace(nodes[0], nodes[-1], 401)
    basis = CubicSpline(nodes, np.eye(len(nodes)))((edges[1:] + edges[:-1]) / 2)
    masses = np.exp(np.minimum(basis @ log_densities - log_densities.max(), 1))
    masses /= masses.sum()
    weights = np.maximum(masses @ basis, 0)
    return weights / weights.sum(), np.interp(LEVELS, np.append(0, np.cumsum(masses)), edges)


def _factor(cov: Array) -> Array:
    """Cholesky's, of a sum that may fall just short of positive."""
    sd = np.sqrt(np.maximum(np.diag(cov), 1e-300))
    correlation = cov / sd / sd[:, None]
    try:
        return sd[:, None] * np.linalg.cholesky(correlation)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlation)
        return sd[:, None] * Gaussian.from_root(sd, vectors * np.sqrt(np.maximum(abs(values), 1e-15))).factor
