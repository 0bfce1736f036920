"""From the coefficients of a design's features to those that users read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.design import Design


@dataclass(frozen=True)
class Contrasts:
    """Slopes in the table's order and units, and last the intercept at zero rather than at the centre.

    Beside an intercept only differences between levels are identified, so a category's coefficients
    sum to zero, or are differences from its first level.
    """

    design: Design

    @cached_property
    def baselines(self) -> list[int]:
        """The features held at zero. As in R, the first category stands in for an absent intercept."""
        design = self.design
        return [factor.start for factor in design.factors[not design.intercept :]] if design.baseline else []

    @cached_property
    def balanced(self) -> list[slice]:
        """The groups of features that sum to zero."""
        return self.design.factors if self.design.intercept and not self.design.baseline else []

    @cached_property
    def order(self) -> Array:
        """The feature behind each reported value."""
        order = np.argsort(self.design.column_of, kind="stable")
        return order[~np.isin(order, self.baselines)] if self.baselines else order

    @cached_property
    def free(self) -> Array:
        """Which reported values are not fixed by the others."""
        fixed = [factor.stop - 1 for factor in self.balanced] + [self.design.constant] * (not self.design.intercept)
        return ~np.isin(self.order, fixed)

    @cached_property
    def names(self) -> list[str]:
        return [self.design.names[feature] for feature in self.order]

    def balance(self, coef: Array) -> Array:
        """The same scores, with each category's average moved into the constant. Features are the last axis."""
        coef = coef.copy()
        for factor in self.balanced:
            average = coef[..., factor].mean(axis=-1)
            coef[..., factor] -= average[..., None]
            coef[..., self.design.constant] += average
        return coef

    def report(self, coef: Array) -> Array:
        coef, design = self.balance(coef), self.design
        coef[..., design.constant] -= coef[..., : len(design.centre)] @ design.centre
        coef[..., design.constant] *= design.intercept
        return coef[..., self.order]

    def report_variance(self, variance: Array) -> Array:
        """The variances of `report` of independent coefficients."""
        variance, design = variance.copy(), self.design
        for factor in self.balanced:
            levels = factor.stop - factor.start
            of_average = variance[..., factor].sum(axis=-1) / levels**2
            variance[..., factor] = variance[..., factor] * (1 - 2 / levels) + of_average[..., None]
            variance[..., design.constant] += of_average
        variance[..., design.constant] += variance[..., : len(design.centre)] @ design.centre**2
        variance[..., design.constant] *= design.intercept
        return np.maximum(variance[..., self.order], 0)
