"""A regression's posterior: the one object behind every interval, draw and prediction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linbayes.core.records import check_shapes
from linbayes.core.typing import Array
from linbayes.families.noise import Noise
from linbayes.inference.cloud import Cloud
from linbayes.inference.diagnostics import Diagnostics
from linbayes.solvers.base import Covariance
from linbayes.solvers.dual import PrincipalAxes
from linbayes.terms.contrasts import Contrasts


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Gaussian over flat coefficients, and at most one departure from it: the heavier tails of a learned noise,
    a slight skew, or a sampler's cloud.
    """

    mean: Array
    covariance: Covariance
    log_evidence: float
    diagnostics: Diagnostics
    noise: Noise | None = None
    skewness: Array | None = None  # of each reported coefficient
    cloud: Cloud | None = None
    coef_scale: float = 1.0  # of coefficients' sds over what the covariance gives: 1, but in some files of 0.2.0
    held_out: Array | None = None  # the leave-one-out scores that stretched the mean
    variances: Array | None = None  # quantiles of each coordinate of the components
    freedom: tuple[float, ...] = ()  # each component's effective degrees of freedom

    def __post_init__(self) -> None:
        check_shapes(mean=(self.mean, (self.covariance.dimension * self.covariance.size,)))

    @cached_property
    def directions(self) -> Array:
        """How the coefficients move along each axis of the cloud."""
        assert self.cloud is not None
        return self.covariance.coloured(self.cloud.axes)

    @cached_property
    def expected(self) -> Array:
        """The posterior mean, which a cloud may move from the Gaussian's."""
        return self.mean if self.cloud is None else self.mean + self.cloud.mean @ self.directions

    def with_skewness(self, skewness: Array) -> Posterior:
        skewness = np.clip(skewness, -2, 2)  # the most that a log-concave posterior can have
        diagnostics = replace(self.diagnostics, skewness=float(abs(skewness).max()))
        return replace(self, skewness=skewness, diagnostics=diagnostics)

    def sample(self, n: int, random: np.random.Generator) -> Array:
        """(n, flat coefficients), but for the skewness, which `Coefficients.draws` adds."""
        white = random.standard_normal((n, self.covariance.rank))
        white = white if self.cloud is None else self.cloud.reshaped(white, random)
        deviations = self.covariance.coloured(white) + self.covariance.sample_rest(n, random)
        if self.noise is not None:
            deviations *= self.noise.sample_scales(n, random)[:, None]
        return self.mean + deviations


@dataclass(frozen=True, eq=False)
class Reporting:
    """How the coefficients that inference works in, which may be on principal axes, move the reported ones."""

    contrasts: Contrasts
    basis: Array
    axes: PrincipalAxes | None = None
    slope_sd: Array | None = None  # the prior's, which what is off those axes keeps

    def __call__(self, moves: Array) -> Array:
        """From one move a row to one row of all reported coefficients."""
        moves = moves if self.axes is None else self.axes.widened(moves)
        reported = self.contrasts(moves.reshape(len(moves), self.basis.shape[1], -1))
        return (reported if len(self.basis) == 1 else self.basis @ reported).reshape(len(moves), -1)

    def widened(self, covariance: Covariance) -> Covariance:
        if self.axes is None or self.slope_sd is None:
            return covariance
        return self.axes.covariance(covariance, self.slope_sd)

    def variances(self, covariance: Covariance) -> Array:
        return self.widened(covariance).variances(self.contrasts).ravel()
