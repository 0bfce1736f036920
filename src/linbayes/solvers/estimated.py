"""The iterative solver's factorisation, which is never formed.

Variances and the determinant are estimated from solves of random vectors (Hutchinson's method), with the precision's
diagonal as the preconditioner and as a control variate. The last factorisation also solves exactly for a core of
features, so that its covariance is a diagonal plus a low rank.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from linbayes.core.errors import ConvergenceError
from linbayes.core.gaussian import inverse_factor
from linbayes.core.typing import Array
from linbayes.data.source import Source
from linbayes.linalg import conjugate_gradients
from linbayes.solvers.base import Covariance, Factorisation, SiteVariances
from linbayes.solvers.curvature import Curvature, Local
from linbayes.solvers.dense import DenseCovariance
from linbayes.solvers.gram import Gram
from linbayes.solvers.low_rank import IndependentCovariance, LowRankCovariance, centred_variances

_MOST_CELLS = 1 << 21  # of the vectors that are solved for together
_MOST_STEPS = {False: 300, True: 1500}  # of a solve, in a search and in the last factorisation
_RATIOS = np.geomspace(1 / 256, 16, 13)


@dataclass(frozen=True, eq=False)
class Effort:
    """How much work a fit's size allows, and on what."""

    probes: int  # for each factorisation of a search
    final_probes: int
    core: Array  # the features that the last factorisation solves for exactly...
    averages: list[slice]  # ...and the categories whose average level it does


class _Probed(NamedTuple):
    probes: Array
    solutions: Array
    batches: list[conjugate_gradients.Solution]


class _Core(NamedTuple):
    functionals: Array  # Z, one a row
    regression: Array  # of all coefficients on them: (Z Σ Zᵀ)⁻¹ Z Σ
    factor: Array  # of their covariance


@dataclass(frozen=True, eq=False)
class Estimated(Factorisation):
    basis: Array
    constant: int
    effort: Effort
    is_final: bool
    curvature: Curvature
    precision: Array

    @cached_property
    def scale(self) -> Array:
        """The preconditioner's. The constant also follows every feature that is not centred."""
        variance = self._jacobi.variance.mean(axis=0, keepdims=True)
        constant = self.constant
        [links] = self.curvature.averaged().times(_units(np.array([constant]), len(self.precision)))
        variance[:, constant] += variance @ (links * variance[:, constant]) ** 2
        return np.sqrt(variance)

    @cached_property
    def variance(self) -> Array:
        by_class = self._estimated(self._probed.probes, self._probed.solutions, self.precision > 0)
        return by_class.sum(axis=0) / self.curvature.dimension

    @cached_property
    def log_determinant(self) -> float:
        """The preconditioner's, and by Lanczos quadrature the trace of the logarithm of what it leaves."""
        diagonal = self._diagonal
        classes = len(self.basis)
        if len(diagonal) == 1:
            own = self.curvature.dimension * np.log(diagonal).sum()
        else:
            own = np.log(diagonal).sum() + np.log(classes / diagonal.sum(axis=0)).sum()
        return float(own + np.concatenate([each.log_forms() for each in self._probed.batches]).mean())

    def solve(self, vector: Array) -> Array:
        """The residual's norm is about the error in posterior sds, summed over all the coefficients."""
        tolerances = (0.0, 1e-3) if self.is_final else (0.01, 0.02)
        solution = self._solved(vector[None], *tolerances)
        if self.is_final and not solution.is_converged:
            raise ConvergenceError("Conjugate gradients did not converge. Try a narrower prior, or fewer columns.")
        return solution.vectors[0]

    def site_variances(self, calibration: float) -> SiteVariances:
        """A row's cavity variance is taken to be the preconditioner's times `calibration`."""
        jacobi = self._jacobi
        return lambda features, weights: weights.from_cavities(calibration * jacobi.of_classes(features))

    def calibration(self, source: Source, local: Callable[[Any], Local]) -> float:
        """The one under which the rows' leverages add up to the effective degrees of freedom, as they must."""
        jacobi = self._jacobi

        def leverages(item: Any) -> Array:
            rows = local(item)
            return rows.weights.leverages(jacobi.of_classes(rows.features), _RATIOS)

        effective = self.curvature.dimension * (1 - self.precision * self.variance).sum()
        totals = np.log(np.maximum(source.fold(leverages), 1e-300))
        return float(np.exp(np.interp(np.log(max(effective, 1e-300)), totals, np.log(_RATIOS))))

    @cached_property
    def covariance(self) -> Covariance:
        effort = self.effort
        basis = self.basis
        is_rest = np.ones(len(self.precision), bool)
        is_rest[effort.core] = False
        used = slice(effort.final_probes)
        target = self._estimated(self._probed.probes[used], self._given_core(self._probed.solutions[used]), is_rest)
        least = centred_variances(self._jacobi.variance, len(basis)) / 2
        most = centred_variances(1 / np.maximum(self.precision, 1e-300)[None], len(basis))
        target = np.clip(target, least, most)
        variance = np.broadcast_to(self._jacobi.variance, target.shape) * is_rest
        for _ in range(8 if len(basis) > 1 else 1):  # independent variances whose centred ones are the estimates
            variance = variance * (target / np.where(is_rest, centred_variances(variance, len(basis)), 1))
        if self._core is None:
            return IndependentCovariance(variance, basis)
        rest = IndependentCovariance(variance, basis, _axes(variance, effort.averages))
        dimension = self.curvature.dimension
        by_pair = self._core.regression.reshape(dimension, -1, dimension, len(self.precision))
        return LowRankCovariance(
            np.einsum("amaj->mj", by_pair) / dimension, DenseCovariance(self._core.factor, basis), rest
        )

    def sd_error(self, report: Callable[[Array], Array], variances: Array) -> float:
        """The typical relative error of the reported sds, from probes that had no part in them.

        Each gives a noisy measure of every variance's error, and the product of two has no bias.
        """
        if not all(batch.is_converged for batch in self._probed.batches):
            return np.inf
        probes = self._probed.probes[self.effort.final_probes :]
        solutions = self._given_core(self._probed.solutions[self.effort.final_probes :])
        if self._core is not None:
            root = self._core.factor.T @ self._core.regression
            solutions = solutions + probes @ root.T @ root
        missed = report(solutions - self.covariance.times(probes)) * report(self._jacobi.times(probes))
        is_free = variances > 1e-150
        errors = missed[:, is_free] / variances[is_free]
        square = (errors.sum(axis=0) ** 2 - (errors**2).sum(axis=0)).mean() / (len(probes) * (len(probes) - 1))
        return float(np.sqrt(abs(square)) / 2)

    def nystrom(self, averaged: Curvature) -> list[Gram]:
        """The core's rows of the curvature in full, and for each other feature the precision that its rows give it."""
        core = np.union1d(self.effort.core, [self.constant]).astype(int)
        border = averaged.times(_units(core, len(self.precision)))
        length = np.sqrt(border[np.arange(len(core)), core]) + 1e-150
        basis = border / length[:, None]
        inverse = np.linalg.pinv(basis[:, core] / length, 1e-12, hermitian=True)
        covariance = self.covariance
        rest = covariance.rest if isinstance(covariance, LowRankCovariance) else covariance
        assert isinstance(rest, IndependentCovariance)
        own = (1 / np.maximum(rest.variance, 1e-300)).mean(axis=0) - self.precision
        own = np.minimum(own, averaged.diagonal(self.basis)[0]) - (basis * (inverse @ basis)).sum(axis=0)
        own = np.maximum(own, 0)
        own[core] = 0
        return [Gram(inverse, 1, basis), Gram(sparse.diags_array(own, format="csr"))]

    @cached_property
    def _diagonal(self) -> Array:
        """Of the precision: (classes or 1, features)."""
        return np.maximum(self.curvature.diagonal(self.basis), 1e-200) + self.precision

    @cached_property
    def _jacobi(self) -> IndependentCovariance:
        return IndependentCovariance(1 / self._diagonal, self.basis)

    @cached_property
    def _probed(self) -> _Probed:
        """The last factorisation has more probes, and then a few more to check its result by."""
        effort = self.effort
        if self.is_final:
            probes = self._probes(effort.final_probes + max(effort.final_probes // 8, 2))
        else:
            probes = self._probes(effort.probes)
        solved = self._in_batches(probes, 5e-3 if self.is_final else 0.03)
        return _Probed(probes, np.vstack([each.vectors for each in solved]), solved)

    @cached_property
    def _core(self) -> _Core | None:
        effort = self.effort
        if not len(effort.core):
            return None
        averages = np.zeros((len(effort.averages), len(self.precision)))
        for average, levels in zip(averages, effort.averages, strict=True):
            average[levels] = 1 / (levels.stop - levels.start)
        of_one = np.vstack([_units(effort.core, len(self.precision)), averages])
        functionals = np.kron(np.eye(self.curvature.dimension), of_one)
        images = np.vstack([each.vectors for each in self._in_batches(functionals, 1e-4)])
        covariance = functionals @ images.T
        sd = np.sqrt(np.diag(covariance))[:, None]
        regression = np.linalg.solve((covariance / sd / sd.T).T, images / sd) / sd
        precision = regression @ self._product(regression).T  # Galerkin's, whose error is the square of the solves'
        return _Core(functionals, regression, inverse_factor((precision + precision.T) / 2))

    def _probes(self, count: int) -> Array:
        """Random signs, scaled to have the preconditioner as their covariance."""
        diagonal = self._diagonal
        shape = (count, self.curvature.dimension if len(diagonal) == 1 else len(diagonal), diagonal.shape[1])
        probes = np.sqrt(diagonal) * (2.0 * np.random.default_rng(0).integers(2, size=shape, dtype=np.int8) - 1)
        if len(diagonal) > 1:
            probes -= diagonal * (probes.sum(axis=1, keepdims=True) / diagonal.sum(axis=0))
            probes = self.basis.T @ probes
        return probes.reshape(count, -1)

    def _estimated(self, probes: Array, solutions: Array, is_estimated: Array) -> Array:
        """The variance of each reported predictor's coefficients, from probes and their solutions."""
        basis = self.basis
        guesses = self._jacobi.times(probes)
        shape = (len(probes), basis.shape[1], -1)
        guess = centred_variances(self._jacobi.variance, len(basis))
        excess = (basis @ (solutions - guesses).reshape(shape)) * (basis @ guesses.reshape(shape)) / guess
        informed = np.broadcast_to(1 - self.precision / self._diagonal, guess.shape) * is_estimated
        return guess * (1 + _shrunken(excess, informed))

    def _given_core(self, solutions: Array) -> Array:
        """From products with the covariance to products with the covariance given the core."""
        if self._core is None:
            return solutions
        return solutions - solutions @ self._core.functionals.T @ self._core.regression

    def _in_batches(self, vectors: Array, tolerance: float) -> list[conjugate_gradients.Solution]:
        batches = np.array_split(vectors, min(-(-vectors.size // _MOST_CELLS), -(-len(vectors) // 8)))
        return [self._solved(batch, tolerance, 0.0) for batch in batches]

    def _solved(self, vectors: Array, relative: float, absolute: float) -> conjugate_gradients.Solution:
        most = _MOST_STEPS[self.is_final]
        return conjugate_gradients.solve(self._product, self._jacobi.times, vectors, relative, absolute, most)

    def _product(self, vectors: Array) -> Array:
        prior = vectors.reshape(-1, len(self.precision)) * self.precision
        return self.curvature.times(vectors) + prior.reshape(vectors.shape)


def _shrunken(samples: Array, informed: Array) -> Array:
    """James and Stein's estimates of the means of noisy samples, which vanish where the rows say nothing.

    `informed` is the rows' part f of each precision. The means scatter about a parabola in f with an sd in
    proportion to f, and the samples' variance is in proportion to f.
    """
    mean = samples.mean(axis=0)
    is_used = informed > 1e-12
    if is_used.sum() < 3:
        return mean * is_used
    f = informed[is_used]
    powers = np.array([f, f**2])
    trend = np.linalg.lstsq((powers / np.sqrt(f)).T, mean[is_used] / np.sqrt(f))[0] @ powers
    gap = mean[is_used] - trend
    noise = samples.var(axis=0, ddof=1)[is_used].sum() / len(samples) / f.sum() * f
    scatter = max((gap**2 - noise).sum(), 0) / (f**2).sum() * f**2
    result = np.zeros(mean.shape)
    result[is_used] = trend + gap * scatter / (scatter + noise + 1e-300)
    return result


def _axes(variance: Array, averages: list[slice]) -> Array | None:
    """Those that hold the categories' averages still."""
    if not averages:
        return None
    axes = np.zeros((len(variance), len(averages), variance.shape[1]))
    for at, levels in enumerate(averages):
        axes[:, at, levels] = np.sqrt(variance[:, levels] / variance[:, levels].sum(axis=1, keepdims=True))
    return axes


def _units(features: Array, size: int) -> Array:
    units = np.zeros((len(features), size))
    units[np.arange(len(features)), features] = 1
    return units
