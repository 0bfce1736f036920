"""From cross-products to covariances. Everything here is in units of each column's sd within classes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

from linbayes.core.errors import IdentifiabilityError, listed
from linbayes.core.gaussian import inverse_factor
from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array
from linbayes.generative.densities.base import ratio

_SINGULAR = 1e-12
_STRENGTHS = 2 ** np.arange(0, 16, 0.5)


@dataclass(frozen=True)
class Covariance:
    """An estimate, and the number of rows, real and imagined, that it rests on."""

    matrix: Array
    rows: float
    imagined: float = 0.0

    @classmethod
    def likeliest(cls, products: Array, rows: float, names: Sequence[str], where: str) -> Covariance:
        values, vectors = interruptibly(np.linalg.eigh, ratio(products, rows))
        if (flat := values <= _SINGULAR * max(values.max(initial=0), ratio(1, rows) ** 2)).any():
            involved = np.flatnonzero(np.abs(vectors[:, flat]).max(axis=1) > 1e-4).tolist()
            raise IdentifiabilityError(
                f"The covariance {where} is singular: {listed(names[at] for at in involved)} are constant "
                'or collinear there, or the rows are too few. Use prior="auto", or leave columns out.'
            )
        return cls(products / rows, rows)

    @classmethod
    def posterior(cls, products: Array, freedom: float, guess: Covariance | None = None) -> Covariance:
        """The mean under an inverse-Wishart prior whose own mean is `guess`, or the identity."""
        mean = np.eye(len(products)) if guess is None else guess.matrix
        imagined = _strength(products, freedom, mean)
        return cls((products + imagined * mean) / (freedom + imagined), freedom + imagined, imagined)

    @cached_property
    def whitener(self) -> Array:
        """The lower triangular W such that deviations @ W have the identity covariance."""
        return inverse_factor(self.matrix)


def _strength(products: Array, freedom: float, guess: Array) -> float:
    """The prior's worth, from one row to one a column, at which the marginal likelihood stops rising."""
    width = len(products)
    worths, steps = _STRENGTHS[max(width, 1) >= _STRENGTHS], np.arange(width) / 2
    of_guess = _log_det(guess.copy())

    @cache
    def evidence(at: int) -> float:
        before = (worths[at] + width + 1) / 2
        after = before + freedom / 2
        volumes = before * (width * np.log(worths[at]) + of_guess) - after * _log_det(products + worths[at] * guess)
        return float((gammaln(after - steps) - gammaln(before - steps)).sum() + volumes)

    return float(
        worths[bisect_left(range(len(worths) - 1), True, key=lambda at: evidence(at + 1) < evidence(at) + 1e-6)]
    )


def _log_det(matrix: Array) -> float:
    """Spoils the matrix."""
    root, failed = lapack.dpotrf(matrix.T, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return 2 * float(np.log(np.diag(root)).sum())


def completed(products: Array, pairs: Array, rows: float) -> Array:
    """The products that `rows` complete rows would have given.

    Filling with means shrinks variances and correlations. Dividing each entry by its own count is consistent,
    but need not be positive definite, so it may undercut the safe estimate only as far as the data allow.
    """
    count = np.diag(pairs)
    if not len(count) or pairs.min() >= rows * (1 - 1e-12):
        return products
    safe = rows * ratio(products, np.sqrt(np.outer(count, count)))
    safe += np.diag(np.where(count > 0, 0, rows))  # a column that the class never shows has the usual spread
    values, vectors = interruptibly(np.linalg.eigh, safe)
    kept = values > _SINGULAR * values.max()
    root, inverse = vectors[:, kept] * values[kept] ** 0.5, vectors[:, kept] * values[kept] ** -0.5
    relative, turn = interruptibly(np.linalg.eigh, inverse.T @ ratio(rows * products, pairs, safe) @ inverse)
    noise = min(1.0, np.sqrt(len(count) / max(min(rows - count.mean(), pairs.mean()), 1e-9)))
    root = root @ turn * np.sqrt(np.maximum(relative, noise))
    return root @ root.T
