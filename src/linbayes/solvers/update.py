"""Woodbury's identity on a dense posterior that is already factored: k more rows cost k d², under the same prior.

With the old covariance L Lᵀ, the new rows' curvature W and their loadings B = X L, the new covariance is
L (I + Bᵀ W B)⁻¹ Lᵀ = L (I − Bᵀ C B) Lᵀ, where C = (W⁻¹ + B Bᵀ)⁻¹ is only k × k.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from linbayes.core.arrays import to_host
from linbayes.core.gaussian import inverse_factor
from linbayes.core.typing import Array
from linbayes.linalg.features import Features
from linbayes.linalg.products import pairs, unpacked
from linbayes.solvers.base import Factorisation, SiteVariances, Solver
from linbayes.solvers.curvature import Curvature, Form, RowSum
from linbayes.solvers.dense import DenseCovariance, DenseFactorisation

_PANEL = 64  # columns of the factor


@dataclass(frozen=True, eq=False)
class Updated(Factorisation):
    old: DenseFactorisation
    loadings: Array  # B: (rows × predictors, coefficients)
    curvature: Array  # W

    @classmethod
    def of(cls, old: DenseFactorisation, parts: list[tuple[Features, Array]]) -> Updated:
        """Each part is some rows and their curvatures, packed by pair."""
        loadings = [_loadings(old.inverse, features).reshape(-1, old.inverse.rank) for features, _ in parts]
        blocks = [block for _, packed in parts for block in unpacked(to_host(packed))]
        return cls(old, np.vstack(loadings), block_diag(*blocks))

    @cached_property
    def covariance(self) -> DenseCovariance:
        """L times Cholesky's factor of (I + Bᵀ W B)⁻¹, a panel at a time from the right.

        That factor has rank k below each panel's diagonal block, so one running sum of L Bᵀ carries all of it.
        """
        old = self.old.inverse.factor
        new = np.zeros(old.shape)
        carried = np.zeros((len(old), len(self.loadings)))
        inner = np.zeros(self.curvature.shape)
        for last in range(len(old), 0, -_PANEL):
            first = max(last - _PANEL, 0)
            own = self.loadings[:, first:last]
            pull = self._gain(inner) @ own
            diagonal = inverse_factor(np.eye(last - first) + own.T @ pull)
            new[first:, first:last] = (old[first:, first:last] - carried[first:] @ pull) @ diagonal
            carried[first:] += old[first:, first:last] @ own.T
            inner += own @ own.T
        return DenseCovariance(new, self.old.inverse.basis)

    @property
    def log_determinant(self) -> float:
        growth = np.eye(len(self.curvature)) + self.curvature @ self._inner
        return self.old.log_determinant + float(np.linalg.slogdet(growth)[1])

    @cached_property
    def scale(self) -> Array:
        links = self.old.inverse.coloured(self.loadings)
        old = self.old.inverse.diagonal
        fall = np.einsum("ij,ij->j", links, self._whole_gain @ links).reshape(old.shape)
        return np.sqrt(np.maximum(old - fall, 1e-15 * old))

    def solve(self, vector: Array) -> Array:
        white = vector @ self.old.inverse.factor
        return self.old.inverse.coloured(white - self.loadings @ white @ self._whole_gain @ self.loadings)

    def of_rows(self, features: Features) -> Array:
        loadings = _loadings(self.old.inverse, features)
        shared = loadings @ self.loadings.T
        square = loadings @ loadings.mT - shared @ self._whole_gain @ shared.mT
        return square[:, *pairs(square.shape[1])].T

    def site_variances(self, calibration: float) -> SiteVariances:
        return lambda features, weights: weights.from_covariances(self.of_rows(features))

    @cached_property
    def _inner(self) -> Array:
        return self.loadings @ self.loadings.T

    @cached_property
    def _whole_gain(self) -> Array:
        return self._gain(self._inner)

    def _gain(self, inner: Array) -> Array:
        """(W⁻¹ + inner)⁻¹, which exists where W⁻¹ does not."""
        return np.linalg.solve(np.eye(len(inner)) + self.curvature @ inner, self.curvature)


@dataclass(frozen=True, eq=False)
class UpdateSolver(Solver):
    """`old` already counts the prior and the history, so only a curvature's rows are read."""

    old: DenseFactorisation
    stored_form: Form

    name = "dense"

    @property
    def form(self) -> Form:
        return "rows"

    def factor(self, curvature: Curvature, precision: Array) -> Updated:
        parts = [part for each in curvature.parts if isinstance(each, RowSum) for part in _gathered(each)]
        return Updated.of(self.old, parts)

    def stored(self, curvature: Curvature, factorisation: Factorisation) -> Curvature:
        return curvature.in_form(self.stored_form)


def _gathered(rows: RowSum) -> list[tuple[Features, Array]]:
    factor = rows.factor
    return rows.rows.fold(lambda local: [(local.features, factor * local.weights.packed())])


def _loadings(old: DenseCovariance, features: Features) -> Array:
    """(rows, predictors, coefficients)."""
    return (to_host(features.matrix()).T @ old.factor.reshape(old.dimension, old.size, -1)).swapaxes(0, 1)
