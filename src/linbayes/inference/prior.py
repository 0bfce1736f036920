"""What a user's `prior=` means for each feature of a design."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.inference.normal import Normal
from linbayes.terms.contrasts import Contrasts, baselines
from linbayes.terms.design import Design

WEAK = 2.5
HELD = 1e-100  # the sd of a coefficient that is held at zero
_PLENTIFUL = 20  # rows a coefficient, from which "auto" is "weak"
_NAMED = ("auto", "weak", "evidence", "ard")
_WEAK_INTERCEPT = 5.0


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normals by feature, the same for every predictor. An infinite sd is flat."""

    name: str  # flat, normal, weak, evidence or ard
    mean: Array
    sd: Array
    dimension: int = 1
    scale: float = WEAK  # of a named prior, per typical step

    @property
    def is_learned(self) -> bool:
        return self.name in ("evidence", "ard")

    @cached_property
    def precision(self) -> Array:
        return self.sd**-2.0

    @cached_property
    def centre(self) -> Array:
        """The mean of the flat coefficients."""
        return np.tile(self.mean, self.dimension)

    @cached_property
    def log_normaliser(self) -> float:
        proper = self.sd[self.sd < np.inf]
        return self.dimension * float(np.log(proper).sum() + len(proper) * np.log(2 * np.pi) / 2)

    def penalty(self, coef: Array) -> tuple[float, Array]:
        """−ln p(coef), less `log_normaliser`, and its gradient."""
        gap = coef - self.centre
        gradient = (gap.reshape(self.dimension, -1) * self.precision).ravel()
        return gap @ gradient / 2, gradient

    def with_weak_intercept(self, design: Design) -> Prior:
        """For a stream that has not shown every class, whose intercept a flat prior would leave infinite."""
        sd = self.sd.copy()
        sd[design.constant] = min(sd[design.constant], _WEAK_INTERCEPT)
        return replace(self, sd=sd)


def shared_ratio(sd: Array, base: Array) -> float | None:
    """The number that makes `base` into `sd`, if there is one."""
    ratios = sd / base if len(sd) else np.ones(1)
    return float(ratios[0]) if np.ptp(ratios) < 1e-12 * ratios[0] else None


def check_prior(prior: object) -> None:
    if not (prior is None or isinstance(prior, Normal) or (isinstance(prior, str) and prior in _NAMED)):
        raise InputError(f"prior must be None, lb.Normal(sd) or one of {_NAMED}; got {prior!r}.")


def resolve(
    prior: Normal | str | None, design: Design, steps: Array, events: float, dimension: int = 1, unit: float = 1.0
) -> Prior:
    """`steps` is from `typical_steps`, `events` counts the informative rows, and `unit` is a linear predictor's."""
    mean = np.zeros(design.size)
    if prior is None:
        name = "flat"
        sd = np.full(design.size, np.inf)
        sd[baselines(design)] = HELD
    elif isinstance(prior, Normal):
        name = "normal"
        mean, sd = _normal(prior, design)
        mean *= dimension == 1  # softmax cannot see what all classes share
    else:
        name = prior if prior != "auto" else "weak" if events >= _PLENTIFUL * (design.size - 1) else "evidence"
        sd = np.where(steps > 0, WEAK * unit / np.where(steps > 0, steps, 1), HELD)
        if len(odd := np.flatnonzero((steps > 0) & ~((sd > 1e-90) & (sd < 1e130)))):
            raise InputError(f"The units of {design.names[odd[0]]!r} or of the target are too extreme. Rescale it.")
        for term, levels in zip(design.categories, design.levels, strict=True):
            sd[levels] *= term.prior_scale
    sd[design.constant] = np.inf if design.intercept.is_fitted else HELD
    return Prior(name, mean, sd, dimension)


def typical_steps(design: Design, survey: Survey, is_fading: bool = False) -> Array:
    steps = design.steps(survey)
    if is_fading:  # a long still stretch must not widen the prior without bound
        columns = survey.columns
        numbers = steps[: len(columns.low)]
        np.maximum(numbers, (columns.high - columns.low) / 20, out=numbers)
    return steps


def _normal(prior: Normal, design: Design) -> tuple[Array, Array]:
    mean = np.zeros(design.size)
    sd = np.ones(design.size)
    if np.isscalar(prior.sd) and np.isscalar(prior.mean):  # spares naming each of a million columns
        mean[:], sd[:] = prior.resolve(["slopes"])
    else:
        contrasts = Contrasts.reported(design)
        slopes = contrasts.order[:-1]
        columns = [design.schema.name(at) for at in design.column_of[slopes]]
        mean[slopes], sd[slopes] = prior.resolve(contrasts.names[:-1], columns)
    mean[len(design.linear.centre) : design.constant + 1] = 0  # indicators of missing cells have no units
    return mean, np.maximum(sd, HELD)
