"""Expectation propagation for softmax at a cost linear in the classes, by the multinomial-Poisson transformation.

−ln softmax(logits) of a row's class is the least, over a shift t, of the Poisson losses of K counts (1 for that
class, 0 for the others) with log rates logit − t, less 1. Each count gets a scalar site, and t is kept at the least
of the sites. That is exact as the variances vanish, and to first order in them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array
from linbayes.data.block import Block, joined, no_codes
from linbayes.data.schema import Schema
from linbayes.families.base import Family
from linbayes.families.poisson import Poisson
from linbayes.inference.sites import Marginals, Sites
from linbayes.solvers.curvature import Local
from linbayes.solvers.weights import WorkingWeights
from linbayes.terms.design import Rows

_LEAST_VARIANCE = 1e-8  # below which rounding would swamp a site's change
_FAINT = 0.02  # the relative error allowed in the closed form


@dataclass(frozen=True, eq=False)
class ClassSites:
    block: Block
    basis: Array
    counts: Sites  # a row's classes, and then the next row's

    @classmethod
    def laplace(cls, block: Block, family: Family, eta: Array) -> ClassSites:
        classes = len(family.basis)
        target = (to_host(block.target)[:, None] == np.arange(classes)).ravel().astype(float)
        weight = None if block.weight is None else np.repeat(block.weights(), classes)
        cells = Block(Schema(0), np.empty((len(target), 0)), no_codes(len(target)), (), target, weight)
        log_rates = log_softmax(family.basis @ eta, axis=0).T.reshape(1, -1)
        return cls(block, family.basis, Sites.laplace(cells, Poisson(), log_rates))

    def __len__(self) -> int:
        return len(self.block)

    @staticmethod
    def joined(parts: list[ClassSites]) -> list[ClassSites]:
        if len(parts) < 2:
            return parts
        [block] = joined([part.block for part in parts])
        [counts] = Sites.joined([part.counts for part in parts])
        return [ClassSites(block, parts[0].basis, counts)]

    def local(self, rows: Rows) -> Local:
        counts = self.counts
        value, slope, weights = (
            rows.weighted(rows.features.beside(array))
            for array in (
                self._by_class(counts.value).sum(axis=0) - 1,
                self.basis.T @ self._by_class(counts.slope),
                np.ascontiguousarray(self._by_class(counts.precision)),
            )
        )
        return Local(rows.features, value, slope, WorkingWeights(weights, self.basis))

    def stepped(self, rows: Rows, marginals: Marginals, damping: float) -> ClassSites:
        logits = self.basis @ marginals.means(rows)
        counts = self._shifted(self.counts.moved(logits.T.reshape(-1, 1)))
        weights = WorkingWeights(self._by_class(counts.precision) * self.block.weights(), self.basis)
        variances = np.maximum(marginals.site_variances(rows.features, weights), _LEAST_VARIANCE)
        return replace(self, counts=self._shifted(_updated(counts, variances.T.ravel(), damping)))

    def _shifted(self, counts: Sites) -> Sites:
        """With t at the least of each row's sites, where their slopes sum to zero."""
        shift = self._by_class(counts.slope).sum(axis=0) / (self._by_class(counts.precision).sum(axis=0) + 1e-100)
        return counts.moved(counts.centre - np.repeat(shift, len(self.basis))[:, None])

    def _by_class(self, values: Array) -> Array:
        return values.reshape(-1, len(self.basis)).T


def _updated(counts: Sites, variance: Array, damping: float) -> Sites:
    """Most counts are zeros at so faint a rate that they hardly tilt the posterior. Their sites are the loss's
    average slope and curvature, both E e^η, and only the others need quadrature.
    """
    log_mean = counts.centre[:, 0] + variance / 2
    mean = np.exp(np.clip(log_mean, -300, 300))
    slope = counts.slope + damping * (mean[:, None] - counts.slope)
    precision = counts.precision + damping * (mean[:, None, None] - counts.precision)
    value = mean - precision[:, 0, 0] * variance / 2
    is_faint = log_mean + variance + np.log(-np.expm1(-variance)) < np.log(_FAINT)  # the rate's variance over its mean
    if len(at := np.flatnonzero(~is_faint | (counts.block.target == 1))):
        tilted = counts.take(at).updated(np.sqrt(variance[at, None, None]), damping)
        value[at] = tilted.value
        slope[at] = tilted.slope
        precision[at] = tilted.precision
    return replace(counts, value=value, slope=slope, precision=precision)
