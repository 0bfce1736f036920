"""What a user's `prior=` means for each feature of a design."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Sparse
from linbayes.data.moments import Survey
from linbayes.families.base import Family
from linbayes.inference.normal import Normal
from linbayes.solvers.curvature import Curvature
from linbayes.solvers.gram import Gram
from linbayes.terms.contrasts import Contrasts
from linbayes.terms.design import Design
from linbayes.terms.products import Products

WEAK = 2.5
HELD = 1e-100  # the sd of a coefficient that is held at zero
LEARNED = ("auto", "evidence", "ard")
_NAMED = ("auto", "weak", "evidence", "ard")
_WEAK_INTERCEPT = 5.0
_FEWEST_ROWS = 1.5  # a slope, where the floor of "auto" begins. It is whole at one more
_AMPLE_ROWS = 16  # a slope, from which a wide prior no longer inflates a classifier's slopes
_MOST_WIDENING = 4


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """The slopes share a scale that is log-normal about `usual`, and no less than `least`. Each group's sd is
    exponential, with mean `unit`.
    """

    is_shared: Array  # by feature
    usual: float
    least: float
    unit: float


class Correlated(NamedTuple):
    """Sets of features of one length, whose members are correlated with those in the same place."""

    parts: tuple[slice, ...]
    correlation: Array


@dataclass(frozen=True, eq=False)
class Prior:
    """Normals by feature, independent but for a group's intercepts and slopes, and the same for every predictor. An
    infinite sd is flat.
    """

    name: str  # flat, normal, or as the user named it
    mean: Array
    sd: Array
    dimension: int = 1
    scale: float = WEAK  # of a named prior, per typical step
    hyperprior: Hyperprior | None = None  # while it is being learned
    scarcity: float = 0.0  # under "auto": 1 if the rows are too few for honest intervals, and 0 if they are enough
    correlated: tuple[Correlated, ...] = ()

    @property
    def is_learned(self) -> bool:
        return self.name in LEARNED or self.hyperprior is not None

    def is_searched(self, design: Design) -> bool:
        """Whether learning it is likely to take several steps."""
        is_at_floor = self.hyperprior is not None and self.scale == self.hyperprior.least
        return self.is_learned and (bool(design.components) or not is_at_floor)

    @cached_property
    def precision(self) -> Array:
        """The diagonal of the precision matrix."""
        precision = self.sd**-2.0
        for parts, correlation in self.correlated:
            for at, inflation in zip(parts, np.diag(np.linalg.inv(correlation)), strict=True):
                precision[at] *= inflation
        return precision

    @cached_property
    def links(self) -> Sparse:
        """The rest of that matrix."""
        entries = []
        for parts, correlation in self.correlated:
            inverse = np.linalg.inv(correlation)
            for a, b in permutations(range(len(parts)), 2):
                entries.append(
                    (inverse[a, b] / self.sd[parts[a]] / self.sd[parts[b]], np.r_[parts[a]], np.r_[parts[b]])
                )
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), (len(self.sd),) * 2)

    def with_links(self, curvature: Curvature) -> Curvature:
        """Solvers take the diagonal apart, and the rest of the precision as more curvature."""
        if not self.correlated:
            return curvature
        classes = np.eye(self.dimension) if self.dimension > 1 else None
        return Curvature((*curvature.parts, Gram(self.links, self.dimension, classes=classes)))

    @cached_property
    def centre(self) -> Array:
        """The mean of the flat coefficients."""
        return np.tile(self.mean, self.dimension)

    @cached_property
    def log_normaliser(self) -> float:
        proper = self.sd[self.sd < np.inf]
        lost = sum((parts[0].stop - parts[0].start) * np.linalg.slogdet(each)[1] / 2 for parts, each in self.correlated)
        return self.dimension * float(np.log(proper).sum() + lost + len(proper) * np.log(2 * np.pi) / 2)

    def penalty(self, coef: Array) -> tuple[float, Array]:
        """−ln p(coef), less `log_normaliser`, and its gradient."""
        gap = coef - self.centre
        gradient = (gap.reshape(self.dimension, -1) * self.precision).ravel()
        if self.correlated:
            gradient += (gap.reshape(self.dimension, -1) @ self.links).ravel()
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
    prior: Normal | str | None,
    design: Design,
    survey: Survey,
    family: Family,
    products: Products | None,
    is_fading: bool,
) -> Prior:
    """A prior to be learned is at the start of its search. Without `products`, columns count as uncorrelated."""
    unit = family.unit(survey, design.intercept.is_fitted)
    mean = np.zeros(design.size)
    if prior is None:
        name = "flat"
        sd = np.full(design.size, np.inf)
        contrasts = Contrasts.reported(design)
        sd[[*contrasts.references, *contrasts.unlisted]] = HELD
    elif isinstance(prior, Normal):
        name = "normal"
        mean, sd = _normal(prior, design)
        mean *= family.dimension == 1  # softmax cannot see what all classes share
    else:
        name = prior
        steps = typical_steps(design, survey, is_fading)
        sd = _weak(design, steps, unit)
    sd[design.constant] = np.inf if design.intercept.is_fitted else HELD
    resolved = Prior(name, mean, sd, family.dimension)
    for component in design.components:
        for at, step in zip(component.parts, component.steps, strict=True):
            mean[at] = 0
            sd[at] = unit / step / (4 if component.kind == "text" else 2)
    if not resolved.is_learned:
        nothing_shared = Hyperprior(np.zeros(design.size, bool), WEAK, 0.0, unit)
        return replace(resolved, hyperprior=nothing_shared) if design.components else resolved
    least, most_widening, scarcity = _floor(design, steps, survey, family) if name == "auto" else (0.0, 1.0, 0.0)
    if products is not None and most_widening > 1:
        widening = np.clip(np.sqrt(products.inflation(steps[design.fixed])), 1, most_widening)
        sd[design.fixed] *= np.where(sd[design.fixed] > HELD, widening, 1)
    return _to_learn(replace(resolved, scarcity=scarcity), design, survey, family, least)


def _weak(design: Design, steps: Array, unit: float) -> Array:
    sd = np.where(steps > 0, WEAK * unit / np.where(steps > 0, steps, 1), HELD)
    if len(odd := np.flatnonzero((steps > 0) & ~((sd > 1e-90) & (sd < 1e130)))):
        raise InputError(f"The units of {design.names[odd[0]]!r} or of the target are too extreme. Rescale it.")
    for term, levels in zip(design.categories, design.levels, strict=True):
        sd[levels] *= term.prior_scale
    return sd


def _to_learn(weak: Prior, design: Design, survey: Survey, family: Family, least: float) -> Prior:
    unit = family.unit(survey, design.intercept.is_fitted)
    is_shared = (weak.sd > HELD) & design.is_slope
    for component in design.components:
        is_shared[np.r_[*component.parts]] = False
    # A row of many cells would have too wide a linear predictor under a scale of 1.
    columns = survey.columns
    shares = columns.nonzero / np.maximum(columns.weight, 1e-300)
    cells = np.where(shares < 0.5, shares, 1)[is_shared[: len(shares)]].sum() + len(design.categories)
    widest = family.usual_eta / max(float(cells), 1) ** 0.5
    scale = max(min(1.0, 0.4 * widest), least)  # modes under wider priors are slow to find
    sd = np.where(is_shared, weak.sd * (scale / WEAK), weak.sd)
    for _, means in design.placed_means:  # which stand for part of a group's effect, whose usual sd is one unit
        sd[means] /= max(least, 1)
    return replace(weak, sd=sd, scale=scale, hyperprior=Hyperprior(is_shared, min(1.0, widest), least, unit))


def _floor(design: Design, steps: Array, survey: Survey, family: Family) -> tuple[float, float, float]:
    """The least scale of "auto", by how much more a slope's sd may follow its standard error, and the scarcity.

    A learned scale is pulled down by idle columns, and takes a real effect with it. So it is at least the slopes' equal
    share of one weak prior on the whole linear predictor, as in Zellner's g-prior. That is a few standard errors, and
    shrinks a classifier's slope about as much as fitting the other columns inflates it. With ample rows the floor
    rises to the weak prior. With too few, only shrinkage can predict at all, and it falls away.
    """
    slopes = max(int((steps[design.fixed] > 0).sum()) - 1 - len(design.categories) + len(design.groups), 1)
    levels = max((term.size for term, _ in design.plain_groups), default=0)
    rows = family.informative_rows(survey) * (1 - levels / survey.census.weight)  # those left within the groups
    presence = min(max(rows / slopes - _FEWEST_ROWS, 0), 1)
    share = min(max(rows / slopes / _AMPLE_ROWS, 1) / slopes, 1) ** 0.5
    widening = min(
        _MOST_WIDENING, 1 / share, _MOST_WIDENING * _AMPLE_ROWS * slopes / max(rows, 1)
    )  # a high floor needs none
    return presence * share * WEAK, max(widening, 1) ** presence, 1 - presence


def typical_steps(design: Design, survey: Survey, is_fading: bool = False) -> Array:
    steps = design.steps(survey)
    if is_fading:  # a long still stretch must not widen the prior without bound
        columns = survey.columns
        numbers = steps[: len(columns.low)]
        np.maximum(numbers, (columns.high - columns.low) / 20, out=numbers)
    return steps


def _normal(prior: Normal, design: Design) -> tuple[Array, Array]:
    """A value for a whole category is each level's, so that the choice of reference does not matter. Where any is for
    one reported difference, the reference is held at zero instead.
    """
    mean = np.zeros(design.size)
    sd = np.ones(design.size)
    if np.isscalar(prior.sd) and np.isscalar(prior.mean):  # spares naming each of a million columns
        mean[:], sd[:] = prior.resolve(["slopes"])
    else:
        contrasts = Contrasts.reported(design)
        slopes = contrasts.order[:-1][np.isin(contrasts.order[:-1], design.fixed)]
        names = [design.names[at] for at in slopes]
        columns = [design.schema.name(at) for at in design.column_of[slopes]]
        mean[slopes], sd[slopes] = prior.resolve(names, columns)
        is_own = np.zeros(design.size, bool)
        is_own[slopes] = prior.is_by_coefficient(names)
        for levels, reference in contrasts.zeros:
            if others := [at for at in range(levels.start, levels.stop) if at != reference]:
                _check_mean(prior, design.schema.name(design.column_of[others[0]]), design.names[others[0]])
                mean[reference] = 0 if is_own[levels].any() else mean[others[0]]
                sd[reference] = HELD if is_own[levels].any() else sd[others[0]]
    if design.layout is not None:  # so that the prior is that of an interaction's reported differences
        unlisted = Contrasts.reported(design).unlisted
        mean[unlisted] = 0
        sd[unlisted] = HELD
    mean[len(design.linear.centre) : design.constant + 1] = 0  # indicators of missing cells have no units
    return mean, np.maximum(sd, HELD)


def _check_mean(prior: Normal, category: str, example: str) -> None:
    if hasattr(prior.mean, "items") and any(key == category and mean for key, mean in prior.mean.items()):
        raise InputError(
            f"The prior gives the category {category!r} a mean, which moves all its levels alike and so has no effect. "
            f"Give it to a difference from the reference level, such as {example!r}."
        )
