"""What expectation propagation misses when a level's rows all pull one way, as those of a patient with no event do.

It matches each row's site alone, though such rows skew their level's effect together. Given the other coefficients that
effect is one number, so each level's rows are integrated jointly, as adaptive quadrature does.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from linbayes.core.arrays import to_host
from linbayes.inference.expansion import Approximation
from linbayes.inference.prior import Prior
from linbayes.inference.problem import Problem
from linbayes.inference.propagation import Propagated
from linbayes.inference.sites import Sites
from linbayes.linalg import cubature


def by_levels(problem: Problem, prior: Prior, state: Propagated) -> Approximation:
    """With the evidence and the mean corrected for the largest group, if that has intercepts alone."""
    design = problem.design
    approximation = state.approximation
    if problem.family.dimension > 1 or len(design.largest_factor) != 1 or state.sites is None:
        return approximation
    [levels] = design.largest_factor
    index = design.levels.index(levels)
    if not design.categories[index].is_group or design.categories[index].role.slope:
        return approximation
    [sites] = Sites.joined(state.sites.fold(lambda each: [each]))
    rows = design.rows(sites.block)
    sites = sites.moved(to_host(rows.eta(approximation.mean[None])).T)
    level = design.slots(False)[index][sites.block.codes[index]] + design.constant + 1 - levels.start
    precision = approximation.likelihood.curvature.diagonal(problem.family.basis)[0] + prior.precision
    nodes, masses = cubature.trapezoid(41)
    gap = nodes.T / np.sqrt(precision[levels][level])
    loss, slope = problem.family.loss_and_slope((sites.centre.T + gap)[None], to_host(sites.block.target))
    site_slope = sites.slope.T + sites.precision.ravel() * gap
    log_ratio = sites.value + gap * (sites.slope.T + site_slope) / 2 - loss
    members = sparse.csr_array((sites.weight, (np.arange(len(level)), level)), (len(level), levels.stop - levels.start))
    together = log_ratio @ members + np.log(masses[:, None])
    alone = log_ratio * sites.power + np.log(masses[:, None])  # which the sites have already allowed for
    log_together = logsumexp(together, axis=0)
    log_alone = logsumexp(alone, axis=0)
    reweighting = np.exp(together - log_together)[:, level] - np.exp(alone - log_alone)
    [pull] = rows.features.rmatvec((sites.weight * (reweighting * (site_slope - slope[0])).sum(axis=0))[None])
    step = approximation.factorisation.solve(pull)
    gain = log_together.sum() - log_alone @ (sites.weight / sites.power) + pull @ step / 2
    return replace(approximation, mean=approximation.mean + step, log_peak=approximation.log_peak + float(gain))
