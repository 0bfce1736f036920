"""The Gaussian that serves as prior, posterior and class density."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.special import ndtri

from linbayes.core.errors import IdentifiabilityError, InputError
from linbayes.core.pool import interruptibly
from linbayes.core.records import check_shapes
from linbayes.core.typing import Array, Seed


@dataclass(frozen=True, eq=False)
class Gaussian:
    """N(mean, factor factorᵀ), with `factor` lower triangular, or 1-D for independent parameters.

    >>> Gaussian.from_cov([0.0, 1.0], [[4.0, 1.0], [1.0, 1.0]]).sd
    array([2., 1.])
    """

    mean: Array
    factor: Array
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", np.asarray(self.mean, float))
        object.__setattr__(self, "factor", np.asarray(self.factor, float))
        size = self.mean.size
        check_shapes(mean=(self.mean, (size,)), factor=(self.factor, (size,) * (1 if self.is_diagonal else 2)))

    @classmethod
    def from_cov(cls, mean: Any, cov: Any, names: tuple[str, ...] | None = None) -> Gaussian:
        cov = np.asarray(cov, float)
        return cls(mean, np.sqrt(cov) if cov.ndim == 1 else np.linalg.cholesky(cov), names)

    @classmethod
    def from_precision(cls, mean: Any, precision: Any, names: tuple[str, ...] | None = None) -> Gaussian:
        """Raises `numpy.linalg.LinAlgError` unless the precision is positive definite."""
        precision = np.asarray(precision, float)
        return cls(mean, precision**-0.5 if precision.ndim == 1 else inverse_factor(precision), names)

    @classmethod
    def from_root(cls, mean: Any, root: Array, names: tuple[str, ...] | None = None) -> Gaussian:
        """From any matrix with cov = root rootᵀ and no fewer columns than rows, without squaring it."""
        factor = upper_root(root.T).T
        return cls(mean, factor * np.where(np.diag(factor) < 0, -1, 1), names)

    @classmethod
    def from_subspace(cls, mean: Array, root: Array, sd: Array, axes: Array) -> Gaussian:
        """cov = root rootᵀ + D (I − axes axesᵀ) D, for D = diag(sd) and a few orthonormal columns of `axes`."""
        scaled = sd[:, None] * axes
        cov = np.hstack([root, scaled]) @ np.hstack([root, -scaled]).T
        cov.flat[:: len(cov) + 1] += sd**2
        upper, failed = lapack.dpotrf(cov.T, overwrite_a=True)
        if not failed and (np.diag(upper) >= 1e-3 * sd).all():  # or the difference has lost too many digits
            return cls(mean, upper.T)
        return cls.from_root(mean, np.hstack([root, np.diag(sd) - scaled @ axes.T]))

    @property
    def is_diagonal(self) -> bool:
        return self.factor.ndim == 1

    @cached_property
    def cov(self) -> Array:
        return np.diag(self.factor**2) if self.is_diagonal else self.factor @ self.factor.T

    @cached_property
    def sd(self) -> Array:
        return self.factor if self.is_diagonal else np.sqrt(np.einsum("ij,ij->i", self.factor, self.factor))

    @property
    def log_normaliser(self) -> float:
        """(d/2) ln 2π + ½ ln det cov."""
        diagonal = self.factor if self.is_diagonal else np.diag(self.factor)
        return float(len(self.mean) * np.log(2 * np.pi) / 2 + np.log(diagonal).sum())

    def times_cov(self, vector: Array) -> Array:
        return self.factor**2 * vector if self.is_diagonal else self.factor @ (vector @ self.factor)

    def sample(self, n: int, random_state: Seed = None) -> Array:
        """n draws, one a row."""
        if not (isinstance(n, Integral) and n > 0):
            raise InputError(f"The number of draws must be a whole number above 0; got {n!r}.")
        noise = np.random.default_rng(random_state).standard_normal((n, len(self.mean)))
        return self.mean + (noise * self.factor if self.is_diagonal else noise @ self.factor.T)

    def logpdf(self, x: Any) -> Array:
        """The log density at a point, or at each row of `x`."""
        centred = np.asarray(x, float) - self.mean
        if self.is_diagonal:
            white = centred / self.factor
        else:
            white = solve_triangular(self.factor, centred.T, lower=True, check_finite=False).T
        return -0.5 * (white**2).sum(axis=-1) - self.log_normaliser

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Each parameter's central interval."""
        half = -ndtri(tail(level)) * self.sd
        return self.mean - half, self.mean + half


def tail(level: float) -> float:
    """The probability on each side of a central interval."""
    check_probability("level", level)
    return (1 - level) / 2


def check_probability(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.95; got {value!r}.")


@contextmanager
def refusing_singular(remedy: str) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise IdentifiabilityError(f"The prior is lost in the rounding of the data's sums. Try {remedy}.") from error


def inverse_factor(matrix: Array) -> Array:
    """The lower triangular L with L Lᵀ = matrix⁻¹. Factoring in reverse order makes the inverse lower too."""
    root, failed = lapack.dpotrf(np.array(matrix[::-1, ::-1], order="C").T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return _inverted(np.ascontiguousarray(root.T[::-1, ::-1]))


def _inverted(lower: Array) -> Array:
    """In place. At middling sizes by halves, since matrix products are then quicker than LAPACK for twice the work."""
    half = len(lower) // 2
    if 48 < half < 256:
        first, second = _inverted(lower[:half, :half]), _inverted(lower[half:, half:])
        lower[half:, :half] = -second @ (lower[half:, :half] @ first)
    elif len(lower):
        lower[:] = lapack.dtrtri(lower.T, overwrite_c=True)[0].T
    return lower


def upper_root(matrix: Array) -> Array:
    """The upper triangular R with RᵀR = matrixᵀ matrix, by QR."""
    return interruptibly(partial(np.linalg.qr, mode="r"), matrix)  # type: ignore[arg-type]  # this mode gives R alone
