"""A nonlinear least-squares problem, and its value at one point."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linbayes.core.typing import Array
from linbayes.optimize.gauss_newton import Linearised
from linbayes.optimize.jacobian import Parameters
from linbayes.optimize.probing import EPSILON


@dataclass(frozen=True)
class SumOfSquares:
    """‖function(x) − target‖² + ‖penalty (x − centre)‖².

    `function` is not finite outside its domain, and rounds to about `epsilon`.
    """

    function: Callable[[Parameters], Array]
    target: Array
    jacobian: Callable[[Array], Array] | None = None  # gives one row a parameter
    epsilon: float = EPSILON
    penalty: Array | None = None
    centre: Array | None = None

    def restricted(self, free: Array, x: Array) -> "SumOfSquares":
        """The misfit as a function of the `free` parameters, with the rest held at x."""

        def function(values: Parameters) -> Array:
            whole = x.copy()
            whole[free] = values
            return self.function(whole)

        return SumOfSquares(function, self.target, epsilon=self.epsilon)


class Point:
    """A sum of squares at one x. The rest is filled in if the descent moves there."""

    linear: Linearised
    noise: float  # the norm of the rounding error of the residuals
    rounding: float  # that of the value

    def __init__(self, problem: SumOfSquares, x: Array) -> None:
        self.fitted = problem.function(x)
        self.residuals = self.fitted - problem.target
        if problem.penalty is not None:
            self.residuals = np.concatenate([self.residuals, problem.penalty.dot(x - problem.centre)])
        self.value = float(self.residuals.dot(self.residuals))
        self.spread = math.sqrt(self.value / len(self.residuals))  # turns a distance in residuals into sds

    def allow_for(self, noise: float) -> None:
        self.noise = noise
        self.rounding = noise * (4 * self.spread + noise) + 4 * EPSILON * self.value
