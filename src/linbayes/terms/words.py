"""A text's words, each with a feature."""

from dataclasses import dataclass

import numpy as np

from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.data.schema import Schema
from linbayes.terms.base import Term


@dataclass(frozen=True, eq=False)
class Words(Term):
    column: int
    vocabulary: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.vocabulary)

    def columns(self, schema: Schema) -> Array:
        return np.full(self.size, self.column)

    def names(self, schema: Schema) -> list[str]:
        return [f"{schema.name(self.column)}={word}" for word in self.vocabulary]

    def steps(self, survey: Survey) -> Array:
        return np.ones(self.size)

    def spans(self, survey: Survey) -> Array:
        return np.ones(self.size)

    def counts(self, survey: Survey) -> Array:
        """A survey does not count words. Shorter ones tend to be the commoner."""
        return 1 / np.array([len(word) for word in self.vocabulary], float)
