"""How the features go together: what the groups' means and the default prior need to know beyond a survey."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linbayes.core.gaussian import inverse_factor
from linbayes.core.pool import interruptibly
from linbayes.core.typing import Array
from linbayes.terms.design import Design
from linbayes.terms.group_means import GroupMeans

_MOST_FIXED = 2_500
_RIDGE = 1e-3  # of a step squared, which gives aliased columns a finite inflation


@dataclass(frozen=True, eq=False)
class Products:
    """Sums of products of a design's fixed features with all of them, found when they are first needed."""

    design: Design  # without the groups' means
    find: Callable[[], Array]

    @cached_property
    def sums(self) -> Array:
        return self.find()

    @property
    def are_affordable(self) -> bool:
        return 1 < len(self.design.fixed) <= _MOST_FIXED

    @property
    def _constant(self) -> int:
        return int(np.searchsorted(self.design.fixed, self.design.constant))

    def with_means(self) -> Design:
        design = self.design
        if not design.plain_groups or not self.are_affordable:
            return design
        fixed = self.sums[:, design.fixed]
        means = (
            GroupMeans.of(term.column, fixed, self.sums[:, at], self._constant) for term, at in design.plain_groups
        )
        return replace(design, means=tuple(term for term in means if term.size))

    def kept_for(self, design: Design) -> Array | None:
        """The sums in the design that has the means, where an update will need them."""
        is_needed = design.plain_groups and self.are_affordable
        return self.sums @ self.design.transfer_to(design).T if is_needed else None

    def inflation(self, steps: Array) -> Array:
        """The variance of each fixed feature's slope per step, over that of an uncorrelated column whose sd is one
        step. A category's levels share that of a typical difference between two of them.
        """
        design = self.design
        if not self.are_affordable:
            return np.ones(len(design.fixed))
        second = self.sums[:, design.fixed] / max(self.sums[self._constant, design.constant], 1e-300)
        mean = second[self._constant] * design.intercept.is_fitted
        scale = (steps > 0) / np.where(steps > 0, steps, 1)
        cov = (second - np.outer(mean, mean)) * scale * scale[:, None]
        cov.flat[:: len(cov) + 1] = np.maximum(np.diag(cov), 0) * (1 + _RIDGE) + _RIDGE
        starts = np.searchsorted(design.fixed, [levels.start for levels in design.levels])
        places = [
            slice(start, start + term.size)
            for term, start in zip(design.categories, starts, strict=True)
            if not term.is_group
        ]
        for at in places:
            cov[at, at] += 1e4  # holds the sum of the levels at zero
        inflation = (interruptibly(inverse_factor, cov) ** 2).sum(axis=1)
        for at in places:
            inflation[at] = 2 * inflation[at].sum() / max(at.stop - at.start - 1, 1)
        return inflation
