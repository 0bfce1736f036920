"""Predictions from a sampler's draws, for a posterior that no Gaussian predicts well from.

With few rows for the coefficients, and classes that nearly separate, each training row walls off one side of the
posterior. A Gaussian leaks through such walls, and understates probabilities near those rows by up to 0.09.
"""

from __future__ import annotations

import numpy as np

from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array
from linbayes.inference import cubature

LEAST_VARIANCE = 1.0  # of a row's scores, and...
LEAST_DOUBT = 1e-3  # ...chance of another class, for the draws to have anything to add
GAUSSIAN_SHARE = 0.02  # keeps the far tails, which no draw reaches
SLACK = 1 + 1e-6  # keeps what the directions leave of a covariance positive


@record
class Draws:
    """Coefficients = the Gaussian's mean + directions · point, plus the Gaussian's own spread in the others."""

    directions: Array  # (scores, directions, features)
    nodes: Array  # (directions + scores, draws): the points, and normal draws for that spread in a row's scores

    def __post_init__(self) -> None:
        check_shapes(nodes=(self.nodes, (sum(self.directions.shape[:2]), self.nodes.shape[1])))

    @classmethod
    def of(cls, directions: Array, points: Array, scores: int) -> Draws:
        normals = np.random.default_rng(1).permutation(cubature.sobol(scores, len(points))[0].T)
        return cls(directions.reshape(scores, -1, points.shape[1]).mT, np.vstack([points.T, normals.T]))

    def roots(self, along: Array, cov: Array) -> Array:
        """What multiplies `nodes` in rows' scores, from their loadings on the directions and their Gaussian."""
        rest = cubature.cholesky(SLACK * cov - along @ along.mT)
        return np.concatenate([along, rest], axis=2)
