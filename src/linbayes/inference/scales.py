"""What a user's `prior=` means for each feature of a design."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from linbayes.core.errors import InputError
from linbayes.core.summary import Quadratic
from linbayes.core.typing import Array
from linbayes.data.contrasts import Contrasts
from linbayes.data.design import Design
from linbayes.data.moments import Survey
from linbayes.inference.priors import Normal

WEAK = 2.5
HELD = 1e-100  # the sd of a coefficient that is held at zero
PLENTIFUL = 20  # rows a coefficient, from which "auto" is "weak"
_NAMED = ("auto", "weak", "evidence", "ard")
_WEAK_INTERCEPT = 5.0


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normals by feature, the same for every score. An infinite sd is flat."""

    name: str
    mean: Array
    sd: Array
    scores: int = 1
    scale: float = WEAK  # of a named prior, per typical step

    @property
    def is_tuned(self) -> bool:
        return self.name in ("evidence", "ard")

    @cached_property
    def precision(self) -> Array:
        return np.tile(self.sd**-2.0, self.scores)

    @cached_property
    def centre(self) -> Array:
        return np.tile(self.mean, self.scores)

    @cached_property
    def log_normaliser(self) -> float:
        proper = self.sd[self.sd < np.inf]
        return self.scores * float(np.log(proper).sum() + len(proper) * np.log(2 * np.pi) / 2)

    def at(self, coef: Array) -> Quadratic:
        """−ln p(coef), less `log_normaliser`."""
        gap = coef - self.centre
        gradient = self.precision * gap
        return Quadratic(gap @ gradient / 2, gradient, self.precision)

    def describe(self) -> str:
        match self.name:
            case "weak":
                return f"weak, sd {WEAK} per typical step of each column"
            case "evidence":
                return f"evidence, sd {self.scale:.3g} per typical step of each column"
            case "ard":
                return f"ard, a scale for each column around {self.scale:.3g} per typical step"
        return {"flat": "flat (maximum likelihood)", "normal": "normal, as given"}[self.name]

    def with_weak_intercept(self, design: Design) -> Prior:
        """For a stream that has not shown every class, whose intercept a flat prior would leave infinite."""
        sd = self.sd.copy()
        sd[design.constant] = min(sd[design.constant], _WEAK_INTERCEPT)
        return replace(self, sd=sd)


def shared_ratio(sd: Array, base: Array) -> float | None:
    """The number that makes `base` into `sd`, if there is one."""
    ratios = sd / base if len(sd) else np.ones(1)
    return float(ratios[0]) if np.ptp(ratios) < 1e-12 * ratios[0] else None


def check_prior(prior: Any) -> None:
    if not (prior is None or isinstance(prior, Normal) or (isinstance(prior, str) and prior in _NAMED)):
        raise InputError(f"prior must be None, lb.Normal(sd) or one of {_NAMED}; got {prior!r}.")


def resolve(prior: Any, design: Design, steps: Array, rows: float, scores: int = 1, unit: float = 1.0) -> Prior:
    """`steps` is from `typical_steps`, `rows` counts the informative rows, and `unit` is a score's."""
    mean, sd = np.zeros(design.size), np.full(design.size, np.inf)
    if prior is None:
        name = "flat"
        sd[Contrasts(design).baselines] = HELD
    elif isinstance(prior, Normal):
        name = "normal"
        mean, sd = _normal(prior, design)
        mean *= scores == 1  # softmax cannot see what all classes share
    else:
        name = prior if prior != "auto" else "weak" if rows >= PLENTIFUL * (design.size - 1) else "evidence"
        sd = np.where(steps > 0, WEAK * unit / np.where(steps > 0, steps, 1), HELD)
        if len(odd := np.flatnonzero((steps > 0) & ~((sd > 1e-90) & (sd < 1e130)))):
            raise InputError(f"The units of {design.names[odd[0]]!r} or of the target are too extreme. Rescale it.")
        sd[design.constant + 1 :] /= np.sqrt(2)  # so that a difference between two levels has the weak sd
    sd[design.constant] = np.inf if design.intercept else HELD
    return Prior(name, mean, sd, scores)


def _normal(prior: Normal, design: Design) -> tuple[Array, Array]:
    mean, sd = np.zeros(design.size), np.ones(design.size)
    if np.isscalar(prior.sd) and np.isscalar(prior.mean):  # spares naming each of a million columns
        mean[:], sd[:] = prior.resolve(["slopes"])
    else:
        contrasts = Contrasts(design)
        slopes = contrasts.order[:-1]
        columns = [design.schema.name(at) for at in design.column_of[slopes]]
        mean[slopes], sd[slopes] = prior.resolve(contrasts.names[:-1], columns)
    mean[len(design.centre) : design.constant + 1] = 0  # indicators of missing cells have no units
    return mean, np.maximum(sd, HELD)


def typical_steps(design: Design, survey: Survey, fading: bool = False) -> Array:
    """A feature's sd; its step, if it has two values; the root mean square of its non-zeros, if it is
    mostly zero; and 0 if it is constant, so that it says nothing.
    """
    columns = survey.columns
    varies = columns.low < columns.high
    low, high = np.where(varies, columns.low, 0), np.where(varies, columns.high, 0)
    variance, mean = columns.variance, columns.mean
    steps = np.sqrt(variance)
    sparse = (2 * columns.nonzero < columns.weight) & (columns.nonzero > 0)
    if sparse.any():
        steps[sparse] = np.sqrt((columns.squares + columns.weight * mean**2)[sparse] / columns.nonzero[sparse])
    # The variance reaches (high − mean)(mean − low) only when every value is one of the two.
    rounding = 1e-9 * variance + 1e-14 * abs(mean) * (high - low)
    steps = np.where((high - mean) * (mean - low) - variance <= rounding, high - low, steps)
    if fading:  # a long still stretch must not widen the prior without bound
        steps = np.maximum(steps, (high - low) / 20)
    steps = np.where(varies, steps, 0 if design.intercept else abs(columns.average))
    indicators = 1.0 * (columns.weight[design.indicated] > 0)
    return np.concatenate([steps, indicators, np.ones(design.size - design.constant)])


def spans(design: Design, survey: Survey) -> Array:
    """How far each feature gets from its centre."""
    columns = survey.columns
    numbers = np.maximum(np.maximum(columns.high - design.centre, design.centre - columns.low), 0)
    return np.concatenate([numbers, np.ones(design.size - len(numbers))])
