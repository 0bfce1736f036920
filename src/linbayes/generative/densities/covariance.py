"""From cross-products to covariances. Everything here is in units of about each column's sd within classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linbayes.core.errors import IdentifiabilityError, listed
from linbayes.core.gaussian import inverse_factor
from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array
from linbayes.generative.densities.base import ratio

_SINGULAR = 1e-12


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
    def posterior(cls, products: Array, freedom: float, imagined: float, guess: Covariance | None = None) -> Covariance:
        """The mean under an inverse-Wishart prior worth `imagined` rows, whose mean is `guess` or the identity."""
        mean = np.eye(len(products)) if guess is None else guess.matrix
        return cls((products + imagined * mean) / (freedom + imagined), freedom + imagined, imagined)

    @cached_property
    def whitener(self) -> Array:
        """The lower triangular W such that deviations @ W have the identity covariance."""
        return inverse_factor(self.matrix)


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
