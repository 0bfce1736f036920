"""A fitted regression, and how any family but the Gaussian comes by one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from linbayes.core.errors import InputError
from linbayes.core.gaussian import Gaussian, refusing_singular
from linbayes.core.typing import Data
from linbayes.data.census import Census
from linbayes.data.moments import Survey, measure
from linbayes.data.ranges import Ranges
from linbayes.data.schema import Schema
from linbayes.data.source import Source
from linbayes.families.base import Family
from linbayes.inference.coefficients import Coefficients
from linbayes.inference.dual import DualSearch, can_turn
from linbayes.inference.expansion import Expansion
from linbayes.inference.hyperparameters import Hyperparameters, Tuner
from linbayes.inference.normal import Normal
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.predictor import Predictor
from linbayes.inference.prior import HELD, Prior, resolve, typical_steps
from linbayes.inference.problem import Problem
from linbayes.inference.roots import Root
from linbayes.inference.search import Search
from linbayes.solvers import choice
from linbayes.solvers.choice import Shape
from linbayes.solvers.curvature import Form
from linbayes.solvers.dense import DenseCovariance, DenseFactorisation, DenseSolver
from linbayes.solvers.update import UpdateSolver
from linbayes.terms.contrasts import Contrasts
from linbayes.terms.design import Design

_USUAL_ETA = 5.0  # as an sd of log odds or log rates, already extreme
_GATHERED_ROWS = 2_500  # up to which a dual problem is solved where its rows are


@dataclass(frozen=True)
class Settings:
    prior: Normal | str | None
    fit_intercept: bool
    forgetting: float
    inference: str = "auto"
    noise_sd: float | None = None

    def design(self, survey: Survey) -> Design:
        return Design.of(survey, self.fit_intercept, has_baselines=self.prior is None)

    def resolved(self, design: Design, survey: Survey, family: Family, unit: float = 1.0) -> Prior:
        choice.check_size(design.size * family.dimension, self.prior is None)
        steps = typical_steps(design, survey, is_fading=self.forgetting < 1)
        return resolve(self.prior, design, steps, family.events(survey), family.dimension, unit)


@dataclass(frozen=True, eq=False)
class Batch:
    blocks: Source
    census: Census
    has_offset: bool = False
    names_classes: bool = False  # whether the caller has listed classes that it may lack


Solution = tuple[Prior, Posterior]  # the prior once it is learned


@dataclass(frozen=True, eq=False)
class RegressionFit:
    survey: Survey
    design: Design
    family: Family
    summary: Expansion | Root  # of the rows so far, kept apart from the prior for `partial_fit`
    solution: Solution | Callable[[], Solution]  # which a stream may put off until it is read
    has_offset: bool = False

    @cached_property
    def _solved(self) -> Solution:
        return self.solution() if callable(self.solution) else self.solution

    @property
    def is_solved(self) -> bool:
        return not callable(self.solution) or "_solved" in vars(self)

    @property
    def prior(self) -> Prior:
        return self._solved[0]

    @property
    def posterior(self) -> Posterior:
        return self._solved[1]

    @property
    def schema(self) -> Schema:
        return self.design.schema

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.survey.columns.low, self.survey.columns.high, self.survey.census.rows)

    @cached_property
    def contrasts(self) -> Contrasts:
        return Contrasts.reported(self.design)

    @cached_property
    def coefficients(self) -> Coefficients:
        return Coefficients(self.posterior, Reporting(self.contrasts, self.family.basis))

    @cached_property
    def free(self) -> Gaussian:
        return self.coefficients.free(self.schema.classes)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.design, self.posterior)

    def check_offset(self, offset: Data) -> None:
        if self.has_offset and offset is None:
            raise InputError(
                "The model was fitted with an offset, so it needs one here too: use a method with offset=."
            )

    def factorisation_for(self, design: Design, prior: Prior, rows: int) -> DenseFactorisation | None:
        """This posterior's, in a later design, if a few more rows can update it: that is, if nothing else changes."""
        is_few = rows * prior.dimension <= min(design.size * prior.dimension // 4, 256)
        if design.size * prior.dimension <= choice.SMALL or not is_few or prior.is_learned:
            return None
        is_same = (
            design.has_features_of(self.design)
            and not len(design.linear.indicated)  # whose coefficients change their meaning with the means
            and prior.sd[design.constant] in (HELD, np.inf)
            and np.array_equal(prior.sd, self.prior.sd)
            and np.array_equal(prior.mean, self.prior.mean)
        )
        covariance = self.posterior.covariance
        if not is_same or not isinstance(covariance, DenseCovariance):
            return None
        recentring = sparse.kron(sparse.eye_array(prior.dimension), design.transfer_to(self.design).T, "csr")
        return DenseFactorisation(DenseCovariance(recentring @ covariance.factor, covariance.basis))


Earlier = tuple[RegressionFit, float]  # a fit, and the fraction of their weight that its rows keep


def fit_generalised(
    settings: Settings, family_of: Callable[[Survey], Family], batch: Batch, earlier: Earlier | None
) -> RegressionFit:
    survey = Survey(batch.census, *batch.blocks.fold(measure))
    survey = survey if earlier is None else earlier[0].survey * earlier[1] + survey
    family = family_of(survey)
    design = settings.design(survey)
    prior = settings.resolved(design, survey, family)
    events = family.events(survey)
    may_wait = settings.prior is not None or batch.names_classes or earlier is not None
    if may_wait and (events == 0 or (events < 1 and settings.forgetting < 1)):
        prior = prior.with_weak_intercept(design)
    with np.errstate(over="ignore", under="ignore"), refusing_singular("a narrower prior, or smaller weights"):
        problem = _problem(settings, batch, survey, design, family, prior, earlier)
        prior, posterior, summary = _solve(problem, prior, settings.inference)
    return RegressionFit(survey, design, family, summary, (prior, posterior), batch.has_offset)


def _problem(
    settings: Settings,
    batch: Batch,
    survey: Survey,
    design: Design,
    family: Family,
    prior: Prior,
    earlier: Earlier | None,
) -> Problem:
    history = None
    if earlier is not None:
        last, kept = earlier
        assert isinstance(last.summary, Expansion)
        history = last.summary.transferred(last.design, design) * kept
    sweeps = (3 if settings.inference == "laplace" else 8) * (3 if prior.is_learned else 1)
    shape = Shape.of(batch.blocks, batch.census.rows, design, family.dimension, history.curvature if history else None)
    shape = replace(shape, sweeps=sweeps)
    problem = partial(Problem, batch.blocks, shape, survey, design, family)
    if history is not None and kept == 1 and (old := last.factorisation_for(design, prior, shape.rows)):
        form: Form = "sparse" if all(sparse.issparse(part.matrix) for part in history.curvature.grams) else "dense"
        return problem(UpdateSolver(family.basis, old, form), history)
    if prior.name == "flat":
        return problem(DenseSolver(family.basis), history)
    return problem(choice.solver_for(shape, design, survey, family.basis), history)


def _solve(problem: Problem, prior: Prior, inference: str) -> tuple[Prior, Posterior, Expansion]:
    def by(kind: type[Search] | type[DualSearch], problem: Problem) -> tuple[Prior, Posterior, Expansion]:
        search = kind(problem, inference)
        tuner = Tuner(problem.design, problem.survey, search.moments, usual_eta=_USUAL_ETA)
        learned = tuner.learned(Hyperparameters(prior)).prior
        return learned, *search.posterior(learned)

    if isinstance(problem.solver, UpdateSolver):
        return problem.together(partial(by, Search))
    if choice.cheapest(problem.shape) == "dual" and can_turn(problem, prior):
        return problem.together(partial(by, DualSearch)) if problem.count <= _GATHERED_ROWS else by(DualSearch, problem)
    if problem.history is not None:
        curvature = problem.solver.adopted(problem.history.curvature)
        problem = replace(problem, history=problem.history.with_curvature(curvature))
    return by(Search, problem)
