"""A column of levels, with one indicator feature for each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.data.schema import Schema, positions
from linbayes.terms.base import Term
from linbayes.terms.layout import Role

FEW_LEVELS = 10
_PLAIN = Role()


@dataclass(frozen=True, eq=False)
class Category(Term):
    """Missing cells are one more level, the last, if there have been any.

    Coefficients are reported against the `reference` feature. A group has none: its levels are drawn from one
    normal, whose sd is learned, and are reported against its mean.
    """

    column: int
    frequencies: Array  # the share of the rows at each feature
    reference: int | None = 0
    role: Role = _PLAIN

    @classmethod
    def of(cls, survey: Survey, column: int, may_be_group: bool, reference: object, role: Role) -> Category:
        """The reference is the first level, unless it is given."""
        levels = survey.census.schema.levels[column]
        counts = survey.census.levels[column]
        seen = counts if counts[-1] else counts[:-1]
        frequencies = seen / (survey.census.weight or 1)
        if role.kind == "group" or (role.kind == "plain" and may_be_group and len(levels) > FEW_LEVELS):
            return cls(column, frequencies, None, role)
        return cls(column, frequencies, 0 if reference is None else levels.index(reference), role)

    @property
    def is_crossing(self) -> bool:
        return self.role.kind == "interaction" and len(self.role.factors) > 1

    @property
    def is_main(self) -> bool:
        """Whether its levels are measured from their reference."""
        return not self.is_group and self.role.kind != "interaction"

    @property
    def is_group(self) -> bool:
        return self.reference is None

    @property
    def size(self) -> int:
        return len(self.frequencies)

    def columns(self, schema: Schema) -> Array:
        return np.full(self.size, self.column)

    def names(self, schema: Schema) -> list[str]:
        factors = self.role.factors or (schema.name(self.column),)
        slope = f":{self.role.slope}" * bool(self.role.slope)
        levels = [f"{factors[0]}={level}{slope}" for level in schema.levels[self.column]]
        return [*levels, f"{':'.join(factors)} (missing){slope}"][: self.size]

    def steps(self, survey: Survey) -> Array:
        steps = np.full(self.size, self.role.step)
        if self.is_crossing:  # whose missing cells are the lower terms' to explain
            steps[len(survey.census.schema.levels[self.column]) :] = 0
        return steps

    def spans(self, survey: Survey) -> Array:
        return np.full(self.size, self.role.span)

    def counts(self, survey: Survey) -> Array:
        return self.frequencies * survey.census.weight

    @property
    def prior_scale(self) -> float:
        return 0.5 ** (max(len(self.role.factors), 1) / 2)  # a step is the difference between two levels

    def stand_ins(self) -> Array:
        """Two mixtures of the features: the average level, for one unseen in training, and the average row's, for a
        missing cell where training had none.
        """
        if self.role.kind == "group":  # whose new levels are about zero. The mixtures must still be of its features
            return np.full((2, self.size), 1e-100)
        return np.array([np.full(self.size, 1 / self.size), self.frequencies])

    def moves_to(self, schema: Schema, new: Category, new_schema: Schema) -> Array:
        """The feature of `new` that each of these has become, or −1."""
        levels = new_schema.levels[new.column]
        moved = positions(schema.levels[self.column], levels)
        moved[-1] = len(levels)
        moved = moved[: self.size]
        return np.where((moved >= 0) & (moved < new.size), moved, -1)
