"""Preconditioned conjugate gradients on many right-hand sides at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from linbayes.core.typing import Array

Operator = Callable[[Array], Array]  # of vectors, one a row


class Solution(NamedTuple):
    vectors: Array
    norms: Array  # bᵀ M⁻¹ b of each right-hand side b, for the preconditioner M
    steps: Array  # (iterations, vectors): α, and 0 once a vector has converged
    turns: Array  # β
    is_converged: bool

    def log_forms(self) -> Array:
        """uᵀ ln(M^−½ A M^−½) u for each u = M^−½ b, by Gauss quadrature on the Lanczos matrix that α and β imply."""
        forms = np.zeros(len(self.norms))
        for at, (steps, turns) in enumerate(zip(self.steps.T, self.turns.T, strict=True)):
            if count := np.count_nonzero(steps):
                steps = steps[:count]
                turns = turns[: count - 1]
                diagonal = 1 / steps + np.append(0, turns / steps[:-1])
                values, vectors = eigh_tridiagonal(diagonal, np.sqrt(turns) / steps[:-1])
                forms[at] = self.norms[at] * vectors[0] ** 2 @ np.log(np.maximum(values, 1e-300))
        return forms


def solve(
    matrix: Operator, preconditioner: Operator, right: Array, relative: float, absolute: float, most: int
) -> Solution:
    """A x = b for each row b of `right`, until the residual's norm under M⁻¹ is within either tolerance.

    After `most` steps, the result is the best so far.
    """
    solution = np.zeros(right.shape)
    residual = right.copy()
    direction = preconditioner(residual)
    norms = sizes = np.vecdot(residual, direction)
    goals = np.maximum(relative**2 * norms, absolute**2)
    steps: list[Array] = []
    turns: list[Array] = []
    for _ in range(most):
        is_open = sizes > goals
        if not is_open.any():
            break
        image = matrix(direction)
        step = np.divide(sizes, np.vecdot(direction, image), out=np.zeros(len(right)), where=is_open)
        solution += step[:, None] * direction
        image *= step[:, None]
        residual -= image
        preconditioned = preconditioner(residual)
        new_sizes = np.vecdot(residual, preconditioned)
        turn = np.divide(new_sizes, sizes, out=np.zeros(len(right)), where=is_open)
        direction *= turn[:, None]
        direction += preconditioned
        sizes = new_sizes
        steps.append(step)
        turns.append(turn)
    shape = (len(steps), len(right))
    return Solution(solution, norms, np.reshape(steps, shape), np.reshape(turns, shape), bool((sizes <= goals).all()))
