"""The posterior distribution of new rows' linear predictors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError
from linbayes.core.records import check_shapes
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.schema import UNSEEN
from linbayes.inference import cloud
from linbayes.inference.components import Components
from linbayes.inference.posterior import Posterior
from linbayes.inference.variances import draws_of
from linbayes.linalg.products import pairs, unpacked
from linbayes.solvers.base import Covariance
from linbayes.solvers.dense import DenseCovariance
from linbayes.terms.contrasts import Contrasts, Zero
from linbayes.terms.design import Design, Rows

_SKEWED_SD = 0.35  # of η. Its skewness is at most about its sd, so below this a 95% bound moves by under 0.06
_SHARED_DRAWS = 2048


@dataclass(frozen=True, eq=False)
class Predictor:
    """Over the design's features and its stand-ins, which give unseen levels and missing cells a coefficient."""

    design: Design
    posterior: Posterior
    components: Components

    def __post_init__(self) -> None:
        check_shapes(posterior=(self.posterior.mean, (self.dimension * self.design.size,)))

    @property
    def dimension(self) -> int:
        return self.posterior.covariance.dimension

    @property
    def basis(self) -> Array:
        return self.posterior.covariance.basis

    @cached_property
    def coef(self) -> Array:
        return self.extended(self.posterior.mean)

    @cached_property
    def covariance(self) -> Covariance:
        covariance = self.posterior.covariance
        return covariance.extended(self.design.stand_ins) if self.design.categories else covariance

    @cached_property
    def unseen_variances(self) -> Array:
        """For each category, how far an unseen level may lie from the average one.

        That is the spread of the known levels, and as much again as they are uncertain: on average in a group, whose
        levels are drawn alike, and otherwise the least known of them.
        """
        design = self.design
        result = np.zeros(len(design.categories))
        if any(term.role.kind != "group" for term in design.categories):
            contrasts = Contrasts(design, [Zero(levels) for levels in design.levels], has_means=True)
            means = contrasts(self.posterior.mean.reshape(self.dimension, -1))
            variances = self.posterior.covariance.variances(contrasts).sum(axis=0) / self.dimension
            for index, (term, levels) in enumerate(zip(design.categories, design.levels, strict=True)):
                if term.size > 1:
                    bessel = term.size / (term.size - 1)
                    doubt = variances[levels].mean() if term.is_group else variances[levels].max() * bessel
                    result[index] = bessel * ((means[:, levels] ** 2).mean() + doubt)
        return result

    @cached_property
    def unseen_covariance(self) -> Array:
        """The same as a matrix, in which a formula's groups have their learned covariances."""
        matrix = np.diag(self.unseen_variances)
        design = self.design
        if design.has_written_components and self.posterior.variances is not None:
            position = {
                levels.start: at
                for at, levels in enumerate(design.levels)
                if design.categories[at].role.kind == "group"
            }
            covariances = self.components.covariances(draws_of(self.posterior.variances))
            for component, draws in zip(design.components, covariances, strict=True):
                if component.kind == "group" and component.parts[0].start in position:
                    at = [position[levels.start] for levels in component.parts]
                    matrix[np.ix_(at, at)] = draws.mean(axis=0)
        return matrix

    @cached_property
    def quick(self) -> Callable[[Array, Array, Array], Array] | None:
        """Two classes' probabilities for a few rows of plain numbers, with no Python in between."""
        design = self.design
        covariance = self.posterior.covariance
        is_plain = (
            design.size == design.schema.width + 1
            and not design.schema.kinds
            and not design.is_flat
            and not design.layout
        )
        if not is_plain or self.dimension > 1 or self.uses_cloud or not isinstance(covariance, DenseCovariance):
            return None
        from linbayes.families.sigmoid import of_few_rows

        return partial(of_few_rows, design.linear.centre, self.posterior.mean, covariance.upper)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "quick"}

    @property
    def uses_cloud(self) -> bool:
        """Whether probabilities are averaged over a sampler's draws."""
        return self.posterior.cloud is not None and self.posterior.cloud.predicts

    def extended(self, coef: Array) -> Array:
        """From flat coefficients to (..., dimension, features and stand-ins)."""
        return self.design.extended(coef.reshape(*coef.shape[:-1], self.dimension, -1))

    def rows(self, block: Block) -> Rows:
        return self.design.rows(block, is_new=True)

    def mean(self, block: Block) -> Array:
        """(dimension, rows)."""
        return to_host(self.rows(block).eta(self.coef))

    def marginal(self, block: Block) -> tuple[Array, Array]:
        """The mean and variance of a single linear predictor."""
        [mean], [variance] = self.independent(block)
        return mean, variance

    def independent(self, block: Block) -> tuple[Array, Array]:
        """The means, and the variances of independent logits: (classes or 1, rows)."""
        rows = self.rows(block)
        variances = np.maximum(self.covariance.of_classes(rows.features), 0) + self._of_unseen(block)
        return to_host(rows.eta(self.coef)), _finite(variances, block)

    def joint(self, block: Block) -> tuple[Array, Array]:
        """Means (dimension, rows), and covariances (pairs of predictors, rows)."""
        if self.dimension == 1:
            return self.independent(block)
        rows = self.rows(block)
        cov = self.covariance.of_rows(rows.features) + np.equal(*pairs(self.dimension))[:, None] * self._of_unseen(
            block
        )
        return to_host(rows.eta(self.coef)), _finite(cov, block)

    def quantiles(self, block: Block, levels: list[float]) -> Array:
        """Of a single linear predictor: (levels, rows)."""
        mean, variance = self.marginal(block)
        gaps = np.outer(ndtri(levels), np.sqrt(variance))
        if self.posterior.cloud is not None and len(at := np.flatnonzero(variance > _SKEWED_SD**2)):
            along = to_host(self.rows(block.take(at)).features.matvec(self.directions))
            gaps[:, at] = self.posterior.cloud.quantiles(along, variance[at], levels)
        return mean + gaps

    @cached_property
    def directions(self) -> Array:
        """Those of the cloud: (dimension × directions, features and stand-ins)."""
        by_predictor = self.extended(self.posterior.directions).swapaxes(0, 1)
        return by_predictor.reshape(-1, by_predictor.shape[2])

    @cached_property
    def nodes(self) -> Array:
        assert self.posterior.cloud is not None
        return self.posterior.cloud.nodes(self.dimension)

    def on_nodes(self, block: Block) -> tuple[Array, Array]:
        """Means (rows, dimension), and what multiplies the cloud's nodes."""
        mean, cov = self.joint(block)
        along = to_host(self.rows(block).features.matvec(self.directions)).T.reshape(len(block), self.dimension, -1)
        return mean.T, cloud.roots(along, unpacked(cov))

    @cached_property
    def logit_draws(self) -> Array:
        """Fixed draws of each class's coefficients, in mirrored pairs: (features and stand-ins, classes, draws)."""
        random = np.random.default_rng(0)
        half = self.extended_draws(self.posterior.sample(_SHARED_DRAWS // 2, random), random)
        return self.basis @ np.concatenate([half, 2 * self.coef - half]).T

    def extended_draws(self, draws: Array, random: np.random.Generator) -> Array:
        """(draws, dimension, features and stand-ins)."""
        coef = self.extended(draws)
        unseen = coef[..., self.design.size :: 2]
        root = np.linalg.cholesky(self.unseen_covariance + 1e-300 * np.eye(unseen.shape[-1]))
        unseen += random.standard_normal(unseen.shape) @ root.T
        return coef

    def contributions(self, block: Block) -> tuple[Array, Array, Array]:
        """Rows, columns and (cells, dimension) parts of the mean η; the baseline comes after the last column."""
        design = self.design
        coef = design.extended(Contrasts.centred(design)(self.posterior.expected.reshape(self.dimension, -1)))
        column_of = np.concatenate([design.column_of, np.repeat(np.array(design.schema.category_at, int), 2)])
        columns, place = np.unique(design.owners[1][column_of], return_inverse=True)
        row, feature, value = self.rows(block).features.cells()
        if block.is_sparse:
            row, feature, value = (each[value != 0] for each in (row, feature, value))
            cell, index = np.unique(row * len(columns) + place[feature], return_inverse=True)
            cells = cell // len(columns), columns[cell % len(columns)]
        else:
            index = row * len(columns) + place[feature]
            cells = np.repeat(np.arange(len(block)), len(columns)), np.tile(columns, len(block))
        return *cells, np.array([np.bincount(index, value * each[feature], len(cells[0])) for each in coef]).T

    def _of_unseen(self, block: Block) -> Array | float:
        is_unseen = block.codes == UNSEEN
        if self.design.has_written_components:  # a missing level is a new one, unless training had such cells
            for row, term in enumerate(self.design.categories):
                if term.role.kind == "group" and term.size == len(self.design.schema.levels[term.column]):
                    is_unseen[row] = block.codes[row] < 0
        if not is_unseen.any():
            return 0.0
        values = is_unseen * (1.0 if block.multipliers is None else block.multipliers)
        return (self.unseen_covariance @ values * values).sum(axis=0)


def _finite(variance: Array, block: Block) -> Array:
    if not np.isfinite(variance.sum()):
        row = int(np.argmin(np.isfinite(variance).all(axis=0)))
        raise InputError(f"The numbers in {block.where(row)} are too large to square. Check their units.")
    return variance
