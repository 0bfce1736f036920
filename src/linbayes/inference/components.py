"""The variances of groups, smooths and texts, as coordinates that are free to take any value.

A component's coordinates are the log of each sd over its usual one, and then those of its correlations. A group's or a
text's sds are exponential, and its correlations LKJ(2). A smooth's sd is log-normal. Under a flat prior they have none,
which gives restricted maximum likelihood.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from linbayes.core.typing import Array
from linbayes.inference.prior import Correlated, Prior
from linbayes.solvers.base import Factorisation
from linbayes.terms.layout import Component

_SMOOTH_SPREAD = 2.5
_SINGULAR = 1e-5  # an eigenvalue of correlations, below which the steps would be lost in rounding
_LKJ = 2  # the power of the correlations' determinant in these coordinates

Sums = tuple[Array, Array]  # over a component's members: of the outer products of the means, and of the covariances


@dataclass(frozen=True, eq=False)
class Components:
    parts: list[Component]
    unit: float
    is_flat: bool

    @cached_property
    def places(self) -> list[slice]:
        """Of each one's coordinates."""
        counts = (len(each.parts) * (len(each.parts) + 1) // 2 for each in self.parts)
        return [slice(*pair) for pair in pairwise(accumulate(counts, initial=0))]

    def covariances(self, coordinates: Array) -> list[Array]:
        """Of one member of each, for coordinates on the last axis."""
        found = []
        for component, at in zip(self.parts, self.places, strict=True):
            count = len(component.parts)
            own = coordinates[..., at]
            if count == 1:
                found.append((np.exp(own) * (self.unit / component.steps[0]))[..., None] ** 2)
                continue
            root = np.tile(np.eye(count), (*own.shape[:-1], 1, 1))
            root[..., *np.tril_indices(count, -1)] = np.sinh(own[..., count:])
            root *= (np.exp(own[..., :count]) * self.unit / component.steps / np.linalg.norm(root, axis=-1))[..., None]
            found.append(root @ root.mT)
        return found

    def coordinates(self, prior: Prior) -> Array:
        correlations = {each.parts[0].start: each.correlation for each in prior.correlated}
        found = [np.zeros(0)]
        for component in self.parts:
            sd = prior.sd[[at.start for at in component.parts]]
            correlation = correlations.get(component.parts[0].start, np.eye(len(sd)))
            found.append(_coordinates(correlation * np.outer(*[sd * component.steps / self.unit] * 2)))
        return np.concatenate(found)

    def applied(self, prior: Prior, coordinates: Array) -> Prior:
        sd = prior.sd.copy()
        correlated = []
        for component, cov in zip(self.parts, self.covariances(coordinates), strict=True):
            own = np.sqrt(np.diag(cov))
            for at, value in zip(component.parts, own, strict=True):
                sd[at] = value
            if len(own) > 1:
                correlated.append(Correlated(component.parts, cov / own / own[:, None]))
        return replace(prior, sd=sd, correlated=tuple(correlated))

    def log_density(self, coordinates: Array) -> float:
        total = 0.0
        for component, at in zip(self.parts, self.places, strict=True):
            count = len(component.parts)
            u = coordinates[at][:count]
            if component.kind == "smooth":
                total -= (u[0] / _SMOOTH_SPREAD) ** 2 / 2
            else:
                root = np.eye(count)
                root[np.tril_indices(count, -1)] = np.sinh(coordinates[at][count:])
                total += (u - np.exp(u)).sum() - _LKJ * np.log((root**2).sum(axis=1)).sum()
        return float(total) * (not self.is_flat)

    def steps(self, coordinates: Array, sums: list[Sums], dimension: int) -> Array:
        """Fellner and Schall's. At the optimum, the means' outer products equal the prior's covariance less the
        posterior's. The hyperprior's slope goes on whichever side keeps both positive.
        """
        found = [np.zeros(0)]
        for component, at, cov, (outer, within) in zip(
            self.parts, self.places, self.covariances(coordinates), sums, strict=True
        ):
            sd = np.sqrt(np.diag(cov))
            correlation = cov / sd / sd[:, None]
            members = component.parts[0].stop - component.parts[0].start
            seen = dimension * outer / sd / sd[:, None]
            expected = dimension * (members * correlation - within / sd / sd[:, None])
            u = coordinates[at][: len(sd)]
            if not self.is_flat:
                lkj = 2 * _LKJ * (len(sd) > 1)
                if component.kind == "smooth":
                    up, down = np.maximum([-u, u], 0) / _SMOOTH_SPREAD**2 + _SMOOTH_SPREAD**-2
                else:
                    up, down = np.ones(len(sd)), np.exp(u) + lkj
                seen = seen + correlation * up @ correlation + lkj * correlation
                expected = expected + correlation * down @ correlation
            found.append(_coordinates(_matched(correlation, seen, expected)) - _coordinates(correlation))
        return np.concatenate(found)

    def variances(self, effective: Array, dimension: int) -> Array:
        """About those of the coordinates' posterior, from the effective degrees of freedom of each feature."""
        found = [np.zeros(0)]
        for component in self.parts:
            information = np.array([(effective[at] ** 2).sum() / dimension for at in component.parts])
            own = _SMOOTH_SPREAD**-2 if component.kind == "smooth" else 2
            pairs = np.minimum.outer(information, information)[np.tril_indices(len(information), -1)]
            found.append(1 / np.append(2 * information + own, pairs + 2 * _LKJ))
        return np.concatenate(found)

    def to_mean_square(self, effective: Array, dimension: int) -> Array:
        """From the mode to about where the variances have their posterior means. An sd that the members determine well
        has a long upper tail, and one that they do not has none.
        """
        own = [effective[at] for component in self.parts for at in component.parts]
        shares = [each @ each / dimension / max(each.sum(), 1e-300) for each in own]
        moves = np.zeros(len(self.is_sd))
        moves[self.is_sd] = np.minimum(self.variances(effective, dimension)[self.is_sd], 0.5) * np.minimum(shares, 1)
        return moves

    @cached_property
    def owners(self) -> Array:
        """The component of each coordinate."""
        return np.repeat(np.arange(len(self.parts)), [at.stop - at.start for at in self.places])

    @cached_property
    def is_sd(self) -> Array:
        counts = [len(component.parts) for component in self.parts]
        return np.array([at < count for count in counts for at in range(count * (count + 1) // 2)], bool)


def sums_of(
    components: list[Component], mean: Array, variance: Array, factorisation: Factorisation | None
) -> list[Sums]:
    """For the average predictor. `mean` is (predictors, features). Only correlated parts need the factorisation."""
    found = []
    for component in components:
        means = np.array([mean[:, at].ravel() for at in component.parts])
        within = np.diag([variance[at].sum() for at in component.parts])
        for a, b in zip(*np.tril_indices(len(means), -1), strict=True):
            assert factorisation is not None
            within[a, b] = within[b, a] = factorisation.paired(component.parts[a], component.parts[b], *mean.shape)
        found.append((means @ means.T / len(mean), within))
    return found


def _coordinates(cov: Array) -> Array:
    if len(cov) == 1:
        return np.log(cov[0]) / 2
    root = np.linalg.cholesky(cov)
    return np.append(np.log(np.diag(cov)) / 2, np.arcsinh(root / np.diag(root)[:, None])[np.tril_indices(len(cov), -1)])


def _matched(cov: Array, seen: Array, expected: Array) -> Array:
    """T cov Tᵀ, for the T that is nearest the identity and makes `expected` into `seen`."""
    if len(cov) == 1:
        return cov * np.maximum(seen, 1e-100) / np.maximum(expected, 1e-100)
    root = np.linalg.cholesky(cov)
    seen, expected = (np.linalg.solve(root, np.linalg.solve(root, each).T) for each in (seen, expected))
    half = _power(expected, 0.5)
    stretch = _power(expected, -0.5) @ _power(half @ seen @ half, 0.5) @ _power(expected, -0.5)
    values, vectors = np.linalg.eigh(stretch)
    root = root @ vectors * values.clip(0.2, 5)
    cov = root @ root.T
    sd = np.sqrt(np.diag(cov))
    values, vectors = np.linalg.eigh(cov / sd / sd[:, None])
    return vectors * np.maximum(values, _SINGULAR) @ vectors.T * sd * sd[:, None]


def _power(matrix: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-24 * max(values[-1], 1e-100)) ** power @ vectors.T
