"""What every solver offers: a factorisation of the posterior's precision, and the covariance that it implies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linbayes.core.typing import Array, Sparse
from linbayes.data.source import Source
from linbayes.linalg.features import Features
from linbayes.solvers.curvature import Curvature, Form, Local
from linbayes.solvers.weights import Weights
from linbayes.terms.contrasts import Contrasts

SiteVariances = Callable[[Features, Weights], Array]

_PROBES = 4


class Covariance(ABC):
    """Of flat coefficients. A draw is a dense core's part, `coloured` from `rank` white numbers, plus the rest."""

    basis: Array  # the family's

    @property
    def dimension(self) -> int:
        return int(self.basis.shape[1])

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of features."""

    @property
    @abstractmethod
    def rank(self) -> int: ...

    @abstractmethod
    def coloured(self, white: Array) -> Array: ...

    @abstractmethod
    def sample_rest(self, n: int, random: np.random.Generator) -> Array | float: ...

    @abstractmethod
    def times(self, vectors: Array) -> Array:
        """Of vectors, one a row."""

    @abstractmethod
    def of_rows(self, features: Features) -> Array:
        """The covariances of rows' linear predictors: (pairs of predictors, rows), on the host."""

    @abstractmethod
    def variances(self, contrasts: Contrasts) -> Array:
        """(reported predictors, contrasts)."""

    @abstractmethod
    def extended(self, mixtures: Sparse) -> Covariance:
        """With more features, whose coefficients are these sparse mixtures of the others'."""

    @property
    def is_independent(self) -> bool:
        """Whether a row's logits are independent, but for a shift that they share."""
        return self.dimension == 1

    def of_classes(self, features: Features) -> Array:
        """The variances of those independent logits: (classes or 1, rows)."""
        return self.of_rows(features)


class Factorisation(ABC):
    """Of a posterior's precision: a curvature plus a diagonal prior."""

    @property
    @abstractmethod
    def covariance(self) -> Covariance: ...

    @property
    @abstractmethod
    def log_determinant(self) -> float:
        """Of the precision."""

    @property
    @abstractmethod
    def scale(self) -> Array:
        """Each coefficient's sd, or a cheap guide to it: (dimension or 1, features)."""

    @property
    def variance(self) -> Array:
        """Each feature's, averaged over the predictors."""
        return (self.scale**2).mean(axis=0)

    @abstractmethod
    def solve(self, vector: Array) -> Array: ...

    def paired(self, first: slice, second: slice, dimension: int, size: int) -> float:
        """The total covariance of some features' coefficients with as many others', in pairs, for the average
        predictor. Unless a solver knows better, by Hutchinson's estimate.
        """
        probes = np.zeros((_PROBES, dimension, size))
        probes[..., second] = np.random.default_rng(0).choice([-1.0, 1.0], probes[..., second].shape)
        solutions = np.array([self.solve(probe.ravel()) for probe in probes]).reshape(probes.shape)
        return float((solutions[..., first] * probes[..., second]).sum() / _PROBES / dimension)

    @abstractmethod
    def site_variances(self, calibration: float) -> SiteVariances:
        """A function for the site variances of training rows: see `Weights`."""

    def calibration(self, source: Source, local: Callable[[Any], Local]) -> float:
        """What estimated `site_variances` need to know of all the rows, whose `local` losses make the curvature."""
        return 1.0

    def centred_sd(self, contrasts: Contrasts) -> Array:
        """`scale`, without what moves a category's levels together, where that is cheap to know."""
        return self.scale


@dataclass(frozen=True, eq=False)
class Solver(ABC):
    """`precision` is always the prior's, by feature."""

    basis: Array

    name = ""

    @property
    @abstractmethod
    def form(self) -> Form:
        """How it wants the rows' curvature."""

    @abstractmethod
    def factor(self, curvature: Curvature, precision: Array) -> Factorisation: ...

    def solve(self, curvature: Curvature, precision: Array, vector: Array) -> Array:
        return self.factor(curvature, precision).solve(vector)

    @property
    def final(self) -> Solver:
        """The solver for the last factorisation, which is worth more time than those of a search."""
        return self

    def adopted(self, history: Curvature) -> Curvature:
        """An earlier fit's curvature, ready to be added to its own."""
        return history.in_form(self.form)

    def storable(self, curvature: Curvature) -> Curvature:
        """The same curvature without its rows, where that can be exact."""
        return curvature

    def stored(self, curvature: Curvature, factorisation: Factorisation) -> Curvature:
        """What later updates get of a `storable` curvature."""
        return curvature
