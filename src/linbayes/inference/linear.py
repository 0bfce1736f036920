"""How the Gaussian family comes by a fit. Its likelihood is a parabola, so the summary of its rows is exact.

Where the summary is a root (`roots`), one SVD serves every scale and noise (`conjugate`). Where it is too large for
that, any solver factors it again for each.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.errors import IdentifiabilityError
from linbayes.core.gaussian import refusing_singular
from linbayes.core.pool import serial_blas
from linbayes.core.typing import Array
from linbayes.data.block import joined
from linbayes.data.moments import Survey
from linbayes.data.source import in_memory
from linbayes.families import noise
from linbayes.families.gaussian import Gaussian, unit_of
from linbayes.families.noise import Noise
from linbayes.inference import compensated, refinement, roots
from linbayes.inference.conjugate import Conjugate
from linbayes.inference.diagnostics import Diagnostics
from linbayes.inference.expansion import Approximation, Expansion, by_predictor
from linbayes.inference.fit import Batch, Earlier, RegressionFit, Settings, Solution, products_of
from linbayes.inference.hyperparameters import Hyperparameters, Moments, Tuner
from linbayes.inference.identifiability import refuse_aliased_products, refuse_single_rows, still_waiting
from linbayes.inference.marginalisation import marginalised
from linbayes.inference.posterior import Posterior, Reporting
from linbayes.inference.prior import Prior
from linbayes.inference.problem import Problem
from linbayes.inference.roots import Root
from linbayes.solvers import choice
from linbayes.solvers.choice import Shape
from linbayes.solvers.update import Updated
from linbayes.terms.contrasts import Contrasts
from linbayes.terms.design import Design

_FAMILY = Gaussian()
_RESOLVED_NOISE = 1e-6  # of the target's unit: a Gram matrix shows no less
_MOST_SPECTRAL = 1_000  # features of a tall table, beyond which several Cholesky factors are quicker than one SVD
_MOST_WITH_LEVELS = 100  # the same with a group, each of whose trial sds takes an SVD


def fit_linear(settings: Settings, batch: Batch | None, earlier: list[Earlier]) -> RegressionFit:
    """From new rows, earlier fits, or both."""
    settings = settings.after(earlier)
    surveys = [fit.survey * kept for fit, kept in earlier]
    is_plain = settings.layout is None or not settings.layout.components
    has_roots = is_plain and all(isinstance(fit.summary, Root) for fit, _ in earlier)
    if batch is not None and has_roots:  # where the choice is plain, one pass gives the survey and the root
        most = _MOST_WITH_LEVELS if batch.census.levels else _MOST_SPECTRAL
        if roots.size_of(batch.census) <= most:
            return _from_roots(settings, batch, earlier)
    own = [] if batch is None else [batch.survey()]
    survey = reduce(add, surveys + own)
    design = settings.design(survey)
    prior = settings.resolved(design, survey, _FAMILY, None)
    shape = _shape(settings, batch, earlier, design, prior)
    name = choice.cheapest(shape)
    most = _MOST_WITH_LEVELS if design.groups else _MOST_SPECTRAL
    # Only the spectrum integrates over the noise and the scale together, which a short table needs.
    is_short = shape.rank < shape.size and (name == "dual" or shape.rank**2 * shape.size < _MOST_SPECTRAL**3)
    is_spectral = is_short or (name == "dense" and shape.size <= most)
    if has_roots and (is_spectral or prior.name == "flat"):
        return _from_roots(settings, batch, earlier)
    products = products_of(design, batch, earlier)
    design = products.with_means()
    prior = settings.resolved(design, survey, _FAMILY, products)
    if prior.name == "flat":
        refuse_aliased_products(products, prior.sd)
    if not settings.noise_sd and not (batch and batch.is_update):
        refuse_single_rows(design, survey)
    shape = _shape(settings, batch, earlier, design, prior) if design.means else shape
    return _from_expansions(settings, batch, earlier, survey, design, shape, prior)


def _least_noise(design: Design, survey: Survey) -> float:
    features = int(np.count_nonzero(design.counts(survey))) - 1
    return noise.least_sd(features, survey.census.rows, has_varied=survey.quantity.low[0] < survey.quantity.high[0])


def _shape(settings: Settings, batch: Batch | None, earlier: list[Earlier], design: Design, prior: Prior) -> Shape:
    blocks = in_memory([]) if batch is None else batch.blocks
    shape = Shape.of(blocks, 0 if batch is None else batch.census.rows, design, 1, None)
    for fit, _ in earlier:
        if isinstance(fit.summary, Root):
            features = fit.summary.matrix[:, :-1]
            shape = shape.after(len(features), int(features.any(axis=0).sum()) ** 2, fit.summary.is_short)
        else:
            shape = replace(shape.with_history(fit.summary.curvature), earlier_rank=design.size)
    if batch is None and not design.categories and design.size > choice.SMALL:  # no rows say whether they were sparse
        shape = replace(shape, width=len(design.linear.centred) + 1)
    sweeps = 8 if prior.is_searched(design) else 1 if settings.noise_sd else 4
    return replace(shape, sweeps=sweeps, is_quadratic=True)


def _from_roots(settings: Settings, batch: Batch | None, earlier: list[Earlier]) -> RegressionFit:
    parts = [
        (fit.survey * kept, fit.design, fit.summary * kept) for fit, kept in earlier if isinstance(fit.summary, Root)
    ]
    is_careful = False
    if batch is not None:
        is_strict = not isinstance(settings.prior, str)
        survey, design, root, is_careful = roots.summarise(batch.blocks, batch.census, settings.design, is_strict)
        parts.append((survey, design, root))
    survey = reduce(add, (part[0] for part in parts))
    design = settings.design(survey) if earlier else parts[0][1]
    origin = roots.origin_of(survey, design)
    root = reduce(add, (each.transferred(old, design, origin) for _, old, each in parts))
    products = root.products(design)
    design = products.with_means()
    root = root.transferred(products.design, design, origin)
    prior = settings.resolved(design, survey, _FAMILY, products)
    solve = partial(_by_spectrum, settings, root, design, survey, prior)
    if earlier and prior.name != "flat":
        return RegressionFit(survey, design, _FAMILY, root, _later(solve, settings, batch, earlier, design, prior))
    try:
        prior, posterior = solve()
    except IdentifiabilityError as error:
        if batch is None or not batch.may_wait(earlier):
            raise
        return RegressionFit(survey, design, _FAMILY, root, partial(still_waiting, error))
    if batch is not None and is_careful and prior.name == "flat" and not earlier:
        posterior = compensated.polished(batch.blocks, design, posterior)
    return RegressionFit(survey, design, _FAMILY, root, (prior, posterior))


def _by_spectrum(settings: Settings, root: Root, design: Design, survey: Survey, prior: Prior) -> Solution:
    with serial_blas():
        unit = unit_of(survey, settings.fit_intercept)
        conjugate = Conjugate(
            root, design, prior, survey.census.weight, unit, _least_noise(design, survey), settings.noise_sd
        )
        tuner = Tuner(design, survey, conjugate.moments)
        prior = tuner.learned(Hyperparameters(prior)).prior
        return prior, marginalised(conjugate.posterior(prior), prior, tuner, None)


def _from_expansions(
    settings: Settings,
    batch: Batch | None,
    earlier: list[Earlier],
    survey: Survey,
    design: Design,
    shape: Shape,
    prior: Prior,
) -> RegressionFit:
    solver = choice.solver_for(shape, design, survey, _FAMILY.basis)
    problem = Problem(in_memory([]) if batch is None else batch.blocks, shape, survey, design, _FAMILY, solver)
    start = np.where(design.is_slope, prior.mean, problem.start(prior))
    parts = [problem.expand(start)] if problem.count else []
    for fit, kept in earlier:
        summary = fit.expansion.transferred(fit.design, design) * kept
        parts.append(summary.with_curvature(solver.adopted(summary.curvature)).at(start))
    total = reduce(add, parts)
    problem = problem.on([], 0)
    if earlier and len(total.curvature.grams) == len(total.curvature.parts):
        solve = partial(_without_summary, settings, problem, total, prior)
        return RegressionFit(survey, design, _FAMILY, total, _later(solve, settings, batch, earlier, design, prior))
    prior, posterior, summary = _by_solver(settings, problem, total, prior)
    return RegressionFit(survey, design, _FAMILY, summary, (prior, posterior))


def _without_summary(settings: Settings, problem: Problem, total: Expansion, prior: Prior) -> Solution:
    return _by_solver(settings, problem, total, prior)[:2]


def _by_solver(
    settings: Settings, problem: Problem, total: Expansion, prior: Prior
) -> tuple[Prior, Posterior, Expansion]:
    unit = unit_of(problem.survey, settings.fit_intercept)
    least = max(_least_noise(problem.design, problem.survey), _RESOLVED_NOISE)
    search = _Search(problem, total, settings.noise_sd, unit, least)
    start = Hyperparameters(prior, None if settings.noise_sd else unit / 2)
    with serial_blas(), refusing_singular("a narrower prior, or smaller weights"):
        tuner = Tuner(problem.design, problem.survey, search.moments, unit, least)
        learned = tuner.learned(start)
        posterior, summary = search.posterior(learned, tuner)
        return learned.prior, posterior, summary


@dataclass
class _Search:
    """`total` is the likelihood at unit noise. It follows the mean, so that each iterative solve starts near."""

    problem: Problem
    total: Expansion
    noise_sd: float | None
    unit: float
    least_noise: float

    def moments(self, hyperparameters: Hyperparameters) -> Moments:
        approximation = self._at(hyperparameters.prior, (hyperparameters.noise_sd or self.noise_sd or 1.0) ** 2)
        self.total = self.total.at(approximation.mean)
        squares = max(2 * self.total.value, 0)
        factorisation = approximation.factorisation
        moments = Moments.of(self.problem.design, approximation.mean, factorisation.variance, factorisation)
        return moments._replace(residual_squares=squares)

    def posterior(self, hyperparameters: Hyperparameters, tuner: Tuner) -> tuple[Posterior, Expansion]:
        problem = self.problem
        prior = hyperparameters.prior
        rows = problem.survey.census.weight
        found, occam = self._noise(hyperparameters, tuner)
        rung = refinement.Rung(self._at(prior, found.variance), Diagnostics("exact"))
        reporting = Reporting(Contrasts.reported(problem.design), _FAMILY.basis)
        posterior, summary = refinement.finished(problem, prior, rung, reporting)
        under = partial(self._at, variance=found.variance) if problem.solver.final is problem.solver else None
        posterior = marginalised(posterior, prior, tuner, under)
        log_evidence = posterior.log_evidence + occam - rows * float(np.log(2 * np.pi * found.variance)) / 2
        return replace(posterior, noise=found, log_evidence=log_evidence), summary * found.variance

    def _noise(self, hyperparameters: Hyperparameters, tuner: Tuner) -> tuple[Noise, float]:
        """Its posterior, with the effective degrees of freedom γ held; and what integrating over it adds to the log
        evidence at its mean. The likelihood is then σ^−(rows − γ) · exp(−residual squares / 2σ²).
        """
        if self.noise_sd:
            return Noise(np.array([float(self.noise_sd) ** 2]), np.ones(1)), 0.0
        if hyperparameters.prior.name == "flat" and hyperparameters.noise_sd:
            fixed = np.count_nonzero(hyperparameters.prior.sd == np.inf)
            freedom = max(self.problem.survey.census.weight - fixed, 1)
            return Noise(np.array([hyperparameters.noise_sd**2]), np.ones(1), freedom=freedom), 0.0
        assert tuner.last is not None
        prior, moments = tuner.last
        is_proper = prior.sd < np.inf
        if abs(np.log(prior.sd[is_proper] / hyperparameters.prior.sd[is_proper])).max(initial=0) > 0.01:
            prior, moments = hyperparameters.prior, self.moments(hyperparameters)
        effective = moments.total_effective(prior)
        freedom = max(self.problem.survey.census.weight - effective, 1e-3)
        squares = max(moments.residual_squares, freedom * (hyperparameters.noise_sd or 0) ** 2 / 4)

        def log_likelihood(variances: Array) -> Array:
            return -(freedom * np.log(variances) + squares / variances) / 2

        variances, probabilities, log_integral = noise.integrated(log_likelihood, self.unit, self.least_noise)
        found = Noise(variances, probabilities, min(effective / self.problem.design.size, 1.0))
        return found, log_integral - float(log_likelihood(np.array(found.variance)))

    def _at(self, prior: Prior, variance: float) -> Approximation:
        return (self.total * (1 / variance)).times(prior, self.problem.solver)


def _later(
    solve: Callable[[], Solution],
    settings: Settings,
    batch: Batch | None,
    earlier: list[Earlier],
    design: Design,
    prior: Prior,
) -> Solution | Callable[[], Solution]:
    """An update solves nothing until it is read, unless Kalman's step can carry the last posterior on."""
    last, kept = earlier[0]
    if batch is None or kept != 1 or not settings.noise_sd or not last.is_solved:
        return solve
    variance = float(settings.noise_sd) ** 2
    old = last.factorisation_for(design, prior, batch.census.rows)
    if old is None or last.posterior.noise is None or last.posterior.noise.variance != variance:
        return solve
    [block] = joined(batch.blocks.fold(lambda block: [block]))
    rows = design.rows(block)
    mean = by_predictor(design.transfer_to(last.design).T, last.posterior.mean)
    weights = block.weights() / variance
    errors = to_host(block.target) - to_host(rows.eta(mean[None]))[0]
    updated = Updated.of(old, [(rows.features, weights[None])])
    [pull] = rows.features.rmatvec((weights * errors)[None])
    step = updated.solve(pull)
    surprise = weights @ errors**2 - pull @ step + updated.log_determinant - old.log_determinant
    log_evidence = last.posterior.log_evidence - (surprise + block.weights().sum() * np.log(2 * np.pi * variance)) / 2
    posterior = replace(
        last.posterior, mean=mean + step, covariance=updated.covariance, log_evidence=float(log_evidence)
    )
    return prior, posterior
