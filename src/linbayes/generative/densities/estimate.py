"""From a scatter to the classes' means and covariances, under each prior."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.schema import Schema
from linbayes.generative.densities import version_2
from linbayes.generative.densities.covariance import Covariance, completed
from linbayes.generative.densities.scatter import ClassScatter
from linbayes.generative.densities.shrinkage import Shrinkage, Stretch, prior_variances
from linbayes.generative.densities.smoothing import Version2Prior


@dataclass(frozen=True)
class Estimate:
    """Of the columns that vary, in units of `sd`."""

    sd: Array
    covariances: list[Covariance]  # one if it is shared, else one for each class
    # How many times a row counts in the covariance that it belongs to, and in every covariance through its prior.
    direct: float = 1.0
    echo: Array | float = 0.0
    doubt: Array | float = 0.0  # what the prior's own uncertainty adds to 1 / rows
    has_prior: bool = True
    shift: Array | float = 0.0  # from the sample means
    reliability: Array | float = 1.0  # the variance of each class's mean, against that of its sample mean
    stretch: Stretch | None = None  # which the covariances have been through

    def conjugate(self) -> Estimate:
        """The same with the sample means, and covariances that are sums over rows."""
        assert self.stretch is not None
        covariances = list(map(self.stretch.inverse(), self.covariances))
        return replace(self, covariances=covariances, shift=0.0, reliability=1.0, stretch=None)


def estimated(scatter: ClassScatter, smoothing: object, schema: Schema) -> Estimate:
    """No smoothing is maximum likelihood."""
    moments = scatter.moments
    if not smoothing:
        return _likeliest(_Standardised(scatter, moments.within()), schema)
    if isinstance(smoothing, Version2Prior) or not moments.overall[1].any():  # with no columns, all priors agree
        return _of_version_2(_Standardised(scatter, moments.within()))
    return _shrunk(_Standardised(scatter, prior_variances(moments)))


class _Standardised:
    """The columns that vary, in units of the roots of `variances`, and as if no cell were missing."""

    def __init__(self, scatter: ClassScatter, variances: Array) -> None:
        moments = scatter.moments
        centre, overall = moments.overall
        self.is_pooled = scatter.pooled
        self.varies = overall > 0
        self.columns = moments.columns[self.varies]
        self.sd = np.sqrt(variances[self.varies])
        self.count = moments.count.max(axis=1)
        self.freedom = np.maximum(self.count - 1, 0)
        self.means = np.where(moments.count > 0, moments.mean - centre, 0)[:, self.varies] / self.sd
        self._products = self._varying(scatter.products) / self.sd / self.sd[:, None]
        self._pairs = None if scatter.pairs is None else self._varying(scatter.pairs)

    def _varying(self, matrices: Array) -> Array:
        return matrices if self.varies.all() else matrices[:, self.varies][:, :, self.varies]

    def pooled(self) -> Array:
        products = self._products.sum(axis=0)
        return products if self._pairs is None else completed(products, self._pairs.sum(axis=0), self.count.sum())

    def own(self, k: int) -> Array:
        products = self._products[k]
        return products if self._pairs is None else completed(products, self._pairs[k], self.count[k])


def _likeliest(data: _Standardised, schema: Schema) -> Estimate:
    names = [schema.name(at) for at in data.columns]
    shared = Covariance.likeliest(data.pooled(), data.count.sum(), names, "within classes")
    covariances = [shared]
    if not data.is_pooled:
        covariances = [
            Covariance.likeliest(data.own(k), rows, names, f"of class '{label}'") if rows else shared
            for k, (rows, label) in enumerate(zip(data.count, np.asarray(schema.classes), strict=True))
        ]
    return Estimate(data.sd, covariances, has_prior=False)


def _shrunk(data: _Standardised) -> Estimate:
    found = Shrinkage(data.pooled(), data.freedom.sum(), data.means, data.count)
    estimate = Estimate(data.sd, [], shift=found.shift, reliability=found.reliability, stretch=found.stretch)
    if data.is_pooled:
        return replace(estimate, covariances=[found.stretch(found.shared)])
    covariances = found.by_class([data.own(k) for k in range(len(data.count))], data.freedom)
    # By Satterthwaite's rule, a class that leans wholly on the shared covariance has its tails too.
    leaning = np.array([each.imagined / each.rows for each in covariances])
    doubt = leaning**2 / found.shared.rows
    echo = _echo(covariances, found.shared)
    return replace(estimate, covariances=covariances, direct=found.optimism, echo=echo, doubt=doubt)


def _of_version_2(data: _Standardised) -> Estimate:
    shared = version_2.posterior(data.pooled(), data.freedom.sum())
    if data.is_pooled:
        return Estimate(data.sd, [shared])
    covariances = [version_2.posterior(data.own(k), freedom, shared) for k, freedom in enumerate(data.freedom)]
    return Estimate(data.sd, covariances, echo=_echo(covariances, shared))


def _echo(covariances: list[Covariance], shared: Covariance) -> Array:
    """A row reaches its class's covariance directly, and again through the shared one that is its prior."""
    return np.array([each.imagined / shared.rows for each in covariances])
