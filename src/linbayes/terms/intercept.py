"""The constant feature."""

from dataclasses import dataclass

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.data.schema import Schema
from linbayes.terms.base import Term


@dataclass(frozen=True, eq=False)
class Intercept(Term):
    """Every design has one. Where it is not fitted, the prior holds its coefficient at zero."""

    is_fitted: bool

    @property
    def size(self) -> int:
        return 1

    def columns(self, schema: Schema) -> Array:
        return np.array([schema.width])  # after the last column

    def names(self, schema: Schema) -> list[str]:
        return ["intercept"]

    def steps(self, survey: Survey) -> Array:
        return np.ones(1)

    def spans(self, survey: Survey) -> Array:
        return np.ones(1)

    def counts(self, survey: Survey) -> Array:
        return np.array([survey.census.weight])
