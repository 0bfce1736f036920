"""Covariances that are a diagonal plus a low rank: what the dual and the iterative solvers leave."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.typing import Array, Sparse
from linbayes.linalg.features import Features
from linbayes.linalg.products import pairs
from linbayes.solvers.base import Covariance
from linbayes.solvers.dense import DenseCovariance
from linbayes.terms.contrasts import Contrasts


@dataclass(frozen=True, eq=False)
class IndependentCovariance(Covariance):
    """Each class's coefficients are sd · (I − axesᵀ axes) · white noise, for orthonormal `axes` or none.

    Both arrays have a row for each class, or one that all share.
    """

    variance: Array  # (classes, features)
    basis: Array
    axes: Array | None = None  # (classes, axes, features)

    @property
    def size(self) -> int:
        return int(self.variance.shape[1])

    @property
    def rank(self) -> int:
        return 0

    @property
    def is_independent(self) -> bool:
        return True

    def coloured(self, white: Array) -> Array:
        return np.zeros((len(white), self.dimension * self.size))

    def sample_rest(self, n: int, random: np.random.Generator) -> Array:
        white = random.standard_normal((n, self.dimension if self._is_shared else len(self.basis), self.size))
        draws = white * np.sqrt(self.variance)
        if self.axes is not None:
            draws -= _through(white, self.axes, self.pulls)
        return self._flat(draws)

    def times(self, vectors: Array) -> Array:
        by_class = vectors.reshape(len(vectors), self.dimension, -1)
        by_class = by_class if self._is_shared else self.basis @ by_class
        image = by_class * self.variance
        if self.axes is not None:
            image -= _through(by_class, self.pulls, self.pulls)
        return self._flat(image)

    def of_classes(self, features: Features) -> Array:
        variances = to_host(features.diagonal_forms(self.variance))
        if self.axes is not None:
            along = to_host(features.matvec(self.pulls.reshape(-1, self.size)))
            variances -= (along.reshape(*self.axes.shape[:2], -1) ** 2).sum(axis=1)
        return np.maximum(variances, 0)

    def of_rows(self, features: Features) -> Array:
        first, second = pairs(self.dimension)
        if self._is_shared:
            return np.outer(first == second, self.of_classes(features))
        return (self.basis[:, first] * self.basis[:, second]).T @ self.of_classes(features)

    def of_logits(self, features: Features) -> Array:
        return centred_variances(self.of_classes(features), len(self.basis))

    def variances(self, contrasts: Contrasts) -> Array:
        variances = contrasts.of_variances(self.variance)
        if self.axes is not None:
            variances -= (contrasts(self.pulls) ** 2).sum(axis=1)
        return centred_variances(np.maximum(variances, 0), len(self.basis))

    def extended(self, mixtures: Sparse) -> IndependentCovariance:
        """No row has both a mixture and one of its parts, so their covariance is not needed."""
        variance = np.hstack([self.variance, self.variance @ mixtures.power(2).T])
        if self.axes is None:
            return IndependentCovariance(variance, self.basis)
        mixed = np.array([pulls @ mixtures.T for pulls in self.pulls])
        more = mixed / np.sqrt(variance[:, None, self.size :] + 1e-300)
        return IndependentCovariance(variance, self.basis, np.concatenate([self.axes, more], axis=2))

    @cached_property
    def pulls(self) -> Array:
        """The covariance is diag(variance) − pullsᵀ pulls."""
        return self.axes * np.sqrt(self.variance[:, None])

    @property
    def _is_shared(self) -> bool:
        """Then any orthonormal basis of the classes is independent too."""
        return len(self.variance) == 1

    def _flat(self, by_class: Array) -> Array:
        return (by_class if self._is_shared else self.basis.T @ by_class).reshape(len(by_class), -1)


@dataclass(frozen=True, eq=False)
class LowRankCovariance(Covariance):
    """Each predictor's coefficients are its core coefficients · loadings, plus the rest."""

    loadings: Array  # (the core's features, features)
    core: DenseCovariance | IndependentCovariance | LowRankCovariance
    rest: IndependentCovariance

    @property
    def basis(self) -> Array:  # type: ignore[override]  # covariances are frozen, so none writes it
        return self.rest.basis

    @property
    def size(self) -> int:
        return self.rest.size

    @property
    def rank(self) -> int:
        return self.core.rank

    @property
    def is_independent(self) -> bool:
        return self.core.is_independent

    def coloured(self, white: Array) -> Array:
        return self._widened(self.core.coloured(white))

    def sample_rest(self, n: int, random: np.random.Generator) -> Array:
        of_core = self.core.sample_rest(n, random)
        return self.rest.sample_rest(n, random) + (self._widened(of_core) if isinstance(of_core, np.ndarray) else 0)

    def times(self, vectors: Array) -> Array:
        narrow = (vectors.reshape(-1, self.size) @ self.loadings.T).reshape(len(vectors), -1)
        return self._widened(self.core.times(narrow)) + self.rest.times(vectors)

    def of_rows(self, features: Features) -> Array:
        return self.core.of_rows(self._narrowed(features)) + self.rest.of_rows(features)

    def of_classes(self, features: Features) -> Array:
        return self.core.of_classes(self._narrowed(features)) + self.rest.of_classes(features)

    def of_logits(self, features: Features) -> Array:
        return self.core.of_logits(self._narrowed(features)) + self.rest.of_logits(features)

    def variances(self, contrasts: Contrasts) -> Array:
        return self.core.of_logits(Features.of(contrasts(self.loadings))) + self.rest.variances(contrasts)

    def extended(self, mixtures: Sparse) -> LowRankCovariance:
        loadings = np.hstack([self.loadings, self.loadings @ mixtures.T])
        return LowRankCovariance(loadings, self.core, self.rest.extended(mixtures))

    def _narrowed(self, features: Features) -> Features:
        return Features.of(features.matvec(self.loadings))

    def _widened(self, narrow: Array) -> Array:
        return (narrow.reshape(-1, len(self.loadings)) @ self.loadings).reshape(len(narrow), -1)


def centred_variances(variances: Array, classes: int) -> Array:
    """Of independent logits less their mean, from their own variances or one that all share."""
    if classes == 1:
        return variances
    variances = np.broadcast_to(variances, (classes, variances.shape[1]))
    return variances * (1 - 2 / classes) + variances.mean(axis=0) / classes


def _through(vectors: Array, first: Array, second: Array) -> Array:
    """vectors · firstᵀ · second, class by class: from and to (vectors, classes, features)."""
    return (vectors.swapaxes(0, 1) @ first.mT @ second).swapaxes(0, 1)
