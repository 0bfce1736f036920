"""The discriminants' prior in files of format versions 1 and 2, which keep their predictions until they are updated."""

from __future__ import annotations

from bisect import bisect_left
from functools import cache

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

from linbayes.core.typing import Array
from linbayes.generative.densities.covariance import Covariance

_STRENGTHS = 2 ** np.arange(0, 16, 0.5)


def posterior(products: Array, freedom: float, guess: Covariance | None = None) -> Covariance:
    strength = _strength(products, freedom, np.eye(len(products)) if guess is None else guess.matrix)
    return Covariance.posterior(products, freedom, strength, guess)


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
