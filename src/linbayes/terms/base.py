"""What every term of a linear predictor knows."""

from __future__ import annotations

from abc import ABC, abstractmethod

from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.data.schema import Schema


class Term(ABC):
    """Some features, made from some columns. Each kind learns what it needs from a survey, in its method `of`."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of features."""

    @abstractmethod
    def columns(self, schema: Schema) -> Array:
        """The position in the table of each feature's column."""

    @abstractmethod
    def names(self, schema: Schema) -> list[str]: ...

    @abstractmethod
    def steps(self, survey: Survey) -> Array:
        """A typical change in each feature, which is the unit of a named prior; 0 if it says nothing."""

    @abstractmethod
    def spans(self, survey: Survey) -> Array:
        """How far from zero each feature gets."""

    @abstractmethod
    def counts(self, survey: Survey) -> Array:
        """The weight of the rows in which each feature is not zero."""

    @property
    def prior_scale(self) -> float:
        """Of a coefficient's prior sd, relative to that of an effect of one step."""
        return 1.0
