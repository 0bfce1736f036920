"""From the coefficients of a design's features to those that users read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linbayes.core.typing import Array
from linbayes.terms.design import Design


@dataclass(frozen=True, eq=False)
class Contrasts:
    """A linear map of coefficients, which have their features on the last axis."""

    design: Design
    balanced: list[slice]  # the groups of features whose average moves into the constant, so that they sum to zero
    origin: Array  # of the numbers: the constant becomes the linear predictor where they are this far below centre
    order: Array  # the feature behind each result
    has_constant: bool = True

    @classmethod
    def reported(cls, design: Design) -> Contrasts:
        """Slopes in the table's order and units, and last the intercept at zero rather than at the centre.

        Beside an intercept only differences between levels are identified, so a category's coefficients
        sum to zero, or are differences from its first level.
        """
        is_fitted = design.intercept.is_fitted
        order = np.argsort(design.column_of, kind="stable")
        if held := baselines(design):
            order = order[~np.isin(order, held)]
        balanced = design.levels if is_fitted and not design.has_baselines else []
        return cls(design, balanced, design.linear.centre, order, is_fitted)

    @classmethod
    def centred(cls, design: Design, balanced: list[slice] | None = None) -> Contrasts:
        """Each feature where it is, with only the categories' averages moved."""
        balanced = cls.reported(design).balanced if balanced is None else balanced
        return cls(design, balanced, np.zeros(0), np.arange(design.size))

    @cached_property
    def is_free(self) -> Array:
        """Which results are not fixed by the others."""
        fixed = [levels.stop - 1 for levels in self.balanced] + [self.design.constant] * (not self.has_constant)
        return ~np.isin(self.order, fixed)

    @cached_property
    def names(self) -> list[str]:
        return [self.design.names[feature] for feature in self.order]

    def __call__(self, coef: Array) -> Array:
        coef = coef.copy()
        constant = coef[..., self.design.constant]
        for levels in self.balanced:
            average = coef[..., levels].mean(axis=-1)
            coef[..., levels] -= average[..., None]
            constant += average
        constant -= coef[..., : len(self.origin)] @ self.origin
        constant *= self.has_constant
        return coef[..., self.order]

    def transposed(self, values: Array) -> Array:
        """The transpose of the map: from weights on the results to weights on the coefficients."""
        weights = np.zeros((*values.shape[:-1], self.design.size))
        weights[..., self.order] = values
        constant = weights[..., self.design.constant, None]
        constant *= self.has_constant
        for levels in self.balanced:
            weights[..., levels] += constant / (levels.stop - levels.start) - weights[..., levels].mean(-1)[..., None]
        weights[..., : len(self.origin)] -= constant * self.origin
        return weights

    def of_variances(self, variance: Array) -> Array:
        """The variances of the results, for independent coefficients."""
        variance = variance.copy()
        constant = variance[..., self.design.constant]
        for levels in self.balanced:
            count = levels.stop - levels.start
            of_average = variance[..., levels].sum(axis=-1) / count**2
            variance[..., levels] = variance[..., levels] * (1 - 2 / count) + of_average[..., None]
            constant += of_average
        constant += variance[..., : len(self.origin)] @ self.origin**2
        constant *= self.has_constant
        return np.maximum(variance[..., self.order], 0)

    def of_third_cumulants(self, third: Array) -> Array:
        """The same for third cumulants, but for the constant's, which is left as it is."""
        third = third.copy()
        for levels in self.balanced:
            part = 1 / (levels.stop - levels.start)
            third[levels] = third[levels] * ((1 - part) ** 3 + part**3) - third[levels].sum() * part**3
        return third[self.order]


def baselines(design: Design) -> list[int]:
    """The features held at zero. As in R, the first category stands in for an absent intercept."""
    first = 0 if design.intercept.is_fitted else 1
    return [levels.start for levels in design.levels[first:]] if design.has_baselines else []
