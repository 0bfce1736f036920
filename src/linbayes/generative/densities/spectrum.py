"""The eigenvalues of a scatter matrix, and what they say of rows that it has not seen.

Within classes, Gaussian rows are as likely after any rotation that mixes them. Averaged over those rotations, every
row has the same leverage, so leave-one-out needs no rows: it is generalised cross-validation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.special import digamma

from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array

_RIDGE_STEPS = np.linspace(0, 1, 12)
_JITTER = 1e-5  # neighbouring ridges are nearly collinear
_MOST_STEPS = 100
_SETTLED = 1e-10  # in ln strength


@dataclass(frozen=True)
class Spectrum:
    """A scatter S on `freedom` degrees of freedom, and the covariance (S + strength I) / (freedom + strength)."""

    values: Array  # ascending
    multiplicity: Array  # the first value also stands for the null directions that have no axis
    axes: Array  # (columns, values), orthonormal
    freedom: float
    strength: float

    @classmethod
    def of(cls, products: Array, freedom: float, means: Array) -> Spectrum:
        """With axes that span the rows and the means, which for few rows are far fewer than the columns."""
        width = len(products)
        if freedom + len(means) < width / 2:
            root = pivoted_root(products)
            span = interruptibly(np.linalg.qr, np.hstack([root, means.T]))[0]
            root = span.T @ root
            values, axes = interruptibly(np.linalg.eigh, root @ root.T)
            axes = span @ axes
        else:
            values, axes = interruptibly(np.linalg.eigh, products)
        values = np.maximum(values, 0)
        multiplicity = np.ones(len(values))
        multiplicity[0] += width - len(values)
        strength = likeliest_strength(values[None], width, np.array([freedom]))
        return cls(values, multiplicity, axes, freedom, strength)

    @cached_property
    def variances(self) -> Array:
        """The covariance's eigenvalues."""
        return (self.values + self.strength) / (self.freedom + self.strength)

    def unexplained(self, ridges: Array) -> Array:
        """One less a row's leverage, for each ridge λ: 1 − tr S(S + λI)⁻¹ / rows."""
        return 1 - self.values @ (1 / (self.values[:, None] + ridges)) / self._rows

    @cached_property
    def _rows(self) -> float:
        """Fractional weights can make the rank exceed the degrees of freedom, yet no leverage exceeds 1.

        So the rank is a floor. It is counted softly, so that a row of little weight changes little.
        """
        explained = self.values / (self.values + self.strength)
        return max(self.freedom, float(explained @ (2 - explained)), math.ulp(0))

    def held_out(self, squares: Array, claimed: Array) -> Array:
        """The mean square of left-out rows, helped by one imagined row that has what the covariance claims."""
        return (squares * unit_optimism(self.freedom) + claimed) / (self.freedom + 1)

    def held_out_variances(self) -> Array:
        """New rows' variance near each axis, as a multiple of the covariance's own."""
        ridges = self.values + self.strength
        nearness = (self.values[:, None] + ridges) ** -2
        squares = self.values @ nearness / self.unexplained(ridges) ** 2
        claimed = (self.multiplicity * self.variances) @ nearness
        return self.held_out(squares, claimed) / claimed

    def left_out(self, gains: Array) -> Array:
        """What a smooth gain along the axes does to a training row, had the row been left out.

        For a ridge, Sherman and Morrison give that exactly. Any other gain is first written as a sum of ridges.
        """
        largest = 10 * (self.values[-1] / self.strength + 1)
        ridges = self.strength * largest**_RIDGE_STEPS
        basis = self.ridge_gains(ridges)
        basis /= np.sqrt(basis**2 @ self.multiplicity)[:, None]
        weighted = basis * self.multiplicity
        projection = np.linalg.solve(weighted @ basis.T + _JITTER * np.eye(len(ridges)), weighted)
        return gains @ projection.T @ (basis / self.unexplained(ridges)[:, None])

    def ridge_gains(self, ridges: Array) -> Array:
        """(ridges, axes): (S + λI)⁻¹ against (S + strength I)⁻¹."""
        return (self.values + self.strength) / (self.values + ridges[:, None])


def unit_optimism(freedom: float) -> float:
    """How much larger a new cell's square is than a training cell's, which helped to set its column's unit.

    It is E[σ² / s²] = 1 + 2 / freedom to first order, with the unit's imagined row counted.
    """
    return 1 + 2 / (freedom + 1)


def pivoted_root(products: Array) -> Array:
    """R, with as many columns as the rank, such that R Rᵀ = products."""
    factor, pivots, rank, _ = lapack.dpstrf(products, lower=True)
    root = np.empty((len(products), rank))
    root[pivots - 1] = np.tril(factor[:, :rank])
    return root


def likeliest_strength(values: Array, width: int, freedom: Array) -> float:
    """The worth in rows of an inverse-Wishart prior whose mean is the identity, by marginal likelihood.

    Each row of `values` has the eigenvalues of one scatter, with or without its zeros. The worth is between one row
    and one row for each free entry of a covariance.
    """
    halves = (width + 1 - np.arange(width)) / 2
    half_freedom = freedom[:, None] / 2
    rows = width + 1 + freedom
    cells = width * freedom.sum()

    def slope(log_strength: float) -> float:
        """Of the log evidence, times the strength squared, which keeps it from vanishing at the strong end."""
        strength = math.exp(log_strength)
        before = halves + strength / 2
        gammas = (digamma(before + half_freedom) - digamma(before)).sum()
        volume = np.log1p(values / strength).sum()
        explained = ((rows + strength) @ (values / (values + strength))).sum()
        return float(strength * (strength * (gammas - volume) + explained - cells))

    return math.exp(_peak(slope, 0, math.log(width * (width + 1) / 2)))


def _peak(slope: Callable[[float], float], low: float, high: float) -> float:
    """Where a function stops rising, by Ridders' method. Importing SciPy's would outlast a small fit many times."""
    at_low = slope(low)
    if at_low <= 0:
        return low
    at_high = slope(high)
    if at_high >= 0:
        return high
    point = math.inf
    for _ in range(_MOST_STEPS):
        middle = (low + high) / 2
        at_middle = slope(middle)
        before = point
        point = middle + (middle - low) * at_middle / math.sqrt(at_middle**2 - at_low * at_high)
        if abs(point - before) < _SETTLED or (at_point := slope(point)) == 0:
            break
        for place, value in (middle, at_middle), (point, at_point):
            if value > 0:
                low, at_low = place, value
            elif value < 0:
                high, at_high = place, value
    return point
