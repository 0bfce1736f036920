"""How any family but the Gaussian comes by a fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np
from scipy import sparse

from linbayes.core.errors import IdentifiabilityError
from linbayes.core.gaussian import refusing_singular
from linbayes.data.moments import Survey
from linbayes.families.base import Family
from linbayes.families.poisson import Poisson
from linbayes.inference.class_moments import MOST_DRIFT, ClassMoments
from linbayes.inference.dual import DualSearch, can_turn
from linbayes.inference.expansion import Expansion
from linbayes.inference.fit import Batch, Earlier, RegressionFit, Settings, products_of
from linbayes.inference.hyperparameters import Hyperparameters, Tuner
from linbayes.inference.identifiability import still_waiting
from linbayes.inference.marginalisation import marginalised
from linbayes.inference.posterior import Posterior
from linbayes.inference.prior import Prior
from linbayes.inference.problem import Problem
from linbayes.inference.recalibration import stretched
from linbayes.inference.search import Search
from linbayes.inference.surrogate import Surrogate
from linbayes.solvers import choice
from linbayes.solvers.choice import Shape
from linbayes.solvers.curvature import Form
from linbayes.solvers.dense import DenseSolver
from linbayes.solvers.update import UpdateSolver
from linbayes.terms.design import Design

_GATHERED_ROWS = 2_500  # up to which a dual problem is solved where its rows are
_FEW_ROWS = 5_000  # up to which even a plain fit keeps the moments of its classes


def fit_generalised(
    family_of: Callable[[Survey], Family], settings: Settings, batch: Batch | None, earlier: list[Earlier]
) -> RegressionFit:
    """From new rows, and at most one earlier fit."""
    assert batch is not None
    own = batch.survey()
    survey = reduce(add, [*(fit.survey * kept for fit, kept in earlier), own])
    family = family_of(survey)
    settings = settings.after(earlier)
    products = products_of(settings.design(survey), batch, earlier)
    design = products.with_means()
    fit = partial(_fit, settings, batch, earlier, survey, design, family)
    try:
        return replace(fit(settings.resolved(design, survey, family, products)), products=products.kept_for(design))
    except IdentifiabilityError as error:
        if settings.prior is not None or not batch.may_wait(earlier):
            raise
        # More rows may yet settle the estimate. Until then, a weak prior gives a point to summarise these at.
        weak = replace(settings, prior="weak").resolved(design, survey, family, None)
        return replace(fit(weak), solution=partial(still_waiting, error))


def _fit(
    settings: Settings,
    batch: Batch,
    earlier: list[Earlier],
    survey: Survey,
    design: Design,
    family: Family,
    prior: Prior,
) -> RegressionFit:
    events = family.events(survey)
    may_wait = prior.name != "flat" or batch.is_update
    if may_wait and (events == 0 or (events < 1 and settings.forgetting < 1)):
        prior = prior.with_weak_intercept(design)
    with np.errstate(over="ignore", under="ignore"), refusing_singular("a narrower prior, or smaller weights"):
        problem = _problem(settings, batch, earlier, survey, design, family, prior)
        moments = None
        if earlier:
            problem, moments = _continued(problem, prior, *earlier[0])
        elif _may_be_updated(settings, batch, design):
            moments = ClassMoments.of(problem)
        prior, posterior, summary = _solve(problem, prior, settings.inference)
    if posterior.held_out is not None:
        before = (kept * scores for last, kept in earlier if (scores := last.posterior.held_out) is not None)
        posterior = stretched(posterior, sum(before, posterior.held_out), prior.scarcity)
    return RegressionFit(survey, design, family, summary, (prior, posterior), batch.has_offset, moments)


def _may_be_updated(settings: Settings, batch: Batch, design: Design) -> bool:
    """A plain fit keeps the moments only where they cost next to nothing."""
    is_small = batch.census.rows <= _FEW_ROWS and design.size <= choice.SMALL and not batch.is_compact
    return batch.is_update or (is_small and settings.inference != "laplace")


def _problem(
    settings: Settings,
    batch: Batch,
    earlier: list[Earlier],
    survey: Survey,
    design: Design,
    family: Family,
    prior: Prior,
) -> Problem:
    history = next((last.expansion.transferred(last.design, design) * kept for last, kept in earlier), None)
    sweeps = (3 if settings.inference == "laplace" else 8) * (3 if prior.is_searched(design) else 1)
    shape = Shape.of(batch.blocks, batch.census.rows, design, family.dimension, history.curvature if history else None)
    shape = replace(shape, sweeps=sweeps)
    solver = (
        DenseSolver(family.basis)
        if prior.name == "flat" and not design.components
        else choice.solver_for(shape, design, survey, family.basis)
    )
    return Problem(batch.blocks, shape, survey, design, family, solver, history)


def _continued(problem: Problem, prior: Prior, last: RegressionFit, kept: float) -> tuple[Problem, ClassMoments | None]:
    """The earlier rows stay a parabola while the fit stays near its point, and otherwise become a surrogate."""
    history = problem.history
    assert isinstance(history, Expansion)
    design = problem.design
    family = problem.family
    before = last.class_moments and last.class_moments.transferred(last.design, design, kept)
    moments = None if before is None and isinstance(family, Poisson) else ClassMoments.of(problem)
    if before is not None and moments is not None:
        if before.drift(problem) > MOST_DRIFT:
            before, surrogate = before.redrawn(problem, history.point)
            return replace(problem, history=surrogate), before + moments
        moments = before + moments
    elif moments is not None:
        moments = replace(moments, anchor=history)
    is_near = abs(family.start(problem.survey) - family.start(last.survey)).max() < MOST_DRIFT
    if kept == 1 and is_near and (old := last.factorisation_for(design, prior, problem.count)):
        form: Form = "sparse" if all(sparse.issparse(part.matrix) for part in history.curvature.grams) else "dense"
        return replace(problem, solver=UpdateSolver(family.basis, old, form)), moments
    is_affordable = not is_near or isinstance(problem.solver, DenseSolver)
    if isinstance(family, Poisson) and is_affordable and history.curvature.of_constant(design.constant) > 0:
        return replace(problem, history=Surrogate.of_counts(history, family, design.constant, problem.solver)), moments
    return problem, moments


def _solve(problem: Problem, prior: Prior, inference: str) -> tuple[Prior, Posterior, Expansion]:
    def by(kind: type[Search] | type[DualSearch], problem: Problem) -> tuple[Prior, Posterior, Expansion]:
        search = kind(problem, inference)
        tuner = Tuner(problem.design, problem.survey, search.moments)
        learned = tuner.learned(Hyperparameters(prior)).prior
        posterior, summary = search.posterior(learned)
        is_exact = isinstance(search, Search) and problem.solver.final is problem.solver
        under = partial(search.near, summary) if isinstance(search, Search) and is_exact else None
        return learned, marginalised(posterior, learned, tuner, under), summary

    if isinstance(problem.solver, UpdateSolver):
        return problem.together(partial(by, Search))
    if isinstance(problem.history, Surrogate):
        return by(Search, problem)
    if choice.cheapest(problem.shape) == "dual" and can_turn(problem, prior):
        return problem.together(partial(by, DualSearch)) if problem.count <= _GATHERED_ROWS else by(DualSearch, problem)
    if problem.history is not None:
        curvature = problem.solver.adopted(problem.history.curvature)
        problem = replace(problem, history=problem.history.with_curvature(curvature))
    return by(Search, problem)
