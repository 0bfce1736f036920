"""The second derivatives of rows' losses in their linear predictors, and what a row's site needs of a covariance."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linbayes.core.arrays import beside, namespace, on_device, to_host
from linbayes.core.typing import Array
from linbayes.linalg import cubature
from linbayes.linalg.features import Features
from linbayes.linalg.products import mixed, pair_index, pairs, unpacked


@dataclass(frozen=True, eq=False)
class Weights(ABC):
    """A row's site variances are those of the quantities that its kind of site is a parabola in."""

    values: Array  # (..., rows), each already times its row's weight
    basis: Array

    @abstractmethod
    def packed(self) -> Array:
        """(pairs of predictors, rows)."""

    @abstractmethod
    def times(self, eta: Array) -> Array:
        """The curvature times changes in η, which are (vectors, dimension, rows), on the host."""

    @abstractmethod
    def by_class(self) -> Array:
        """The curvature along each class's own logit, scaled so that their mean is that of the free predictors."""

    @abstractmethod
    def total(self) -> Array:
        """The sum of the rows' curvatures: (dimension, dimension)."""

    @abstractmethod
    def from_covariances(self, packed: Array) -> Array:
        """Site variances, from the covariances of the rows' predictors, or from one that all rows share."""

    @abstractmethod
    def from_cavities(self, cavities: Array) -> Array:
        """Site variances, of rows whose logits would be independent, with these variances, but for the row itself."""

    @abstractmethod
    def leverages(self, cavities: Array, ratios: Array) -> Array:
        """The total of the same rows' leverages, with the cavities times each of the ratios."""

    def averaged(self) -> WorkingWeights:
        """Over the free predictors, each of which would depend on the order of the classes."""
        by_class = self.by_class()
        return WorkingWeights(namespace(by_class).mean(by_class, axis=0, keepdims=True), np.ones((1, 1)))

    def hessian(self, features: Features) -> Array:
        grams = features.gram(self.packed())
        if len(grams) == 1:
            return grams[0]
        blocks = grams[pair_index(self.basis.shape[1])]
        return blocks.transpose(0, 2, 1, 3).reshape(len(blocks) * features.size, -1)


class WorkingWeights(Weights):
    """One w a row; or one a class, and then the curvature in the logits is diag(w) − w wᵀ / Σw, and the sites are in
    each logit less their mean under w.
    """

    @cached_property
    def proportions(self) -> Array:
        """w / Σw."""
        xp = namespace(self.values)
        return self.values / xp.maximum(xp.sum(self.values, axis=0), 1e-300)

    def packed(self) -> Array:
        if len(self.basis) == 1:
            return self.values
        xp = namespace(self.values)
        first, second = pairs(self.basis.shape[1])
        left = xp.take(mixed(self.basis.T, self.values), beside(first, self.values), axis=0)
        right = xp.take(mixed(self.basis.T, self.proportions), beside(second, self.values), axis=0)
        return mixed((self.basis[:, first] * self.basis[:, second]).T, self.values) - left * right

    def times(self, eta: Array) -> Array:
        values = to_host(self.values)
        if len(self.basis) == 1:
            return eta * values
        logits = self.basis @ eta
        logits -= np.einsum("kn,skn->sn", to_host(self.proportions), logits)[:, None]
        logits *= values
        return self.basis.T @ logits

    def by_class(self) -> Array:
        classes = len(self.basis)
        return self.values if classes == 1 else self.values * (1 - self.proportions) * (classes / (classes - 1))

    def total(self) -> Array:
        values = to_host(self.values)
        if len(self.basis) == 1:
            return values.sum(keepdims=True)
        return self.basis.T @ (np.diag(values.sum(axis=1)) - values @ to_host(self.proportions).T) @ self.basis

    def from_covariances(self, packed: Array) -> Array:
        if len(self.basis) == 1:
            return packed
        square = packed[pair_index(self.basis.shape[1])]
        own = np.einsum("kbn,kb->kn", np.tensordot(self.basis, square, 1), self.basis)
        mean = self.basis.T @ to_host(self.proportions)
        pull = square[..., 0] @ mean if packed.shape[1] == 1 else np.einsum("abn,bn->an", square, mean)
        return self.from_logits(own, self.basis @ pull)

    def from_logits(self, own: Array, pull: Array) -> Array:
        """Site variances, from the diagonal of the logits' covariance and its product with `proportions`."""
        return own - 2 * pull + (to_host(self.proportions) * pull).sum(axis=0)

    def from_cavities(self, cavities: Array) -> Array:
        values = to_host(self.values)
        kept = 1 / (1 + values * cavities)
        if len(self.basis) == 1:
            return cavities * kept
        return cavities * kept + kept**2 / ((values * kept).sum(axis=0) + 1e-100) - 1 / (values.sum(axis=0) + 1e-100)

    def leverages(self, cavities: Array, ratios: Array) -> Array:
        return np.array([(to_host(self.values) * self.from_cavities(ratio * cavities)).sum() for ratio in ratios])

    def hessian(self, features: Features) -> Array:
        """With few features, diag(w) and w wᵀ are summed apart, which spares each row its matrix of pairs."""
        dimension = self.basis.shape[1]
        if features.size > 2 * dimension - 4 or on_device(self.values):
            return super().hessian(features)
        grams = features.gram(self.values)
        own = np.tensordot(self.basis[:, :, None, None] * grams[:, None], self.basis, (0, 0))
        total = own.transpose(0, 1, 3, 2).reshape(dimension * features.size, -1)
        mean = self.basis.T @ (self.proportions * np.sqrt(self.values.sum(axis=0)))
        matrix = features.matrix()
        step = max(256 + (1 << 16) // len(total), len(total))
        for first in range(0, len(features), step):
            outer = (mean[:, None, first : first + step] * matrix[:, first : first + step]).reshape(len(total), -1)
            total -= outer @ outer.T
        return total


class PairWeights(Weights):
    """Any symmetric curvature, packed by pair of predictors. The sites are in all of a row's predictors at once."""

    def packed(self) -> Array:
        return self.values

    def times(self, eta: Array) -> Array:
        return np.einsum("abn,sbn->san", self._square, eta)

    def by_class(self) -> Array:
        own = np.einsum("kbn,kb->kn", np.tensordot(self.basis, self._square, 1), self.basis)
        return own * (len(self.basis) / self.basis.shape[1])

    def total(self) -> Array:
        return self._square.sum(axis=2)

    def from_covariances(self, packed: Array) -> Array:
        return packed

    def from_cavities(self, cavities: Array) -> Array:
        root, white = self._whitened(cavities)
        marginal = root @ np.linalg.solve(np.eye(root.shape[1]) + white, root.mT)
        return marginal[:, *pairs(root.shape[1])].T

    def leverages(self, cavities: Array, ratios: Array) -> Array:
        values = np.maximum(np.linalg.eigvalsh(self._whitened(cavities)[1]), 0)
        return np.array([(ratio * values / (1 + ratio * values)).sum() for ratio in ratios])

    @cached_property
    def _square(self) -> Array:
        return to_host(self.values)[pair_index(self.basis.shape[1])]

    def _whitened(self, cavities: Array) -> tuple[Array, Array]:
        """A root of each row's cavity covariance, and its curvature in those coordinates."""
        root = cubature.cholesky((self.basis.T * cavities.T[:, None]) @ self.basis)
        return root, root.mT @ unpacked(to_host(self.values)) @ root
