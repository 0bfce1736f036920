"""The posterior distribution of new rows' scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError
from linbayes.core.gaussian import Gaussian
from linbayes.core.products import by_pair, pairs, unpacked
from linbayes.core.records import check_shapes
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.contrasts import Contrasts
from linbayes.data.design import Design
from linbayes.data.rows import Rows
from linbayes.inference.draws import Draws


@dataclass(frozen=True, eq=False)
class Predictor:
    """Over the design's extended features, which give unseen levels and missing cells a coefficient."""

    design: Design
    gaussian: Gaussian
    scores: int
    draws: Draws | None = None

    def __post_init__(self) -> None:
        check_shapes(posterior=(self.gaussian.mean, (self.scores * self.design.size,)))

    @cached_property
    def coef(self) -> Array:
        return self.design.extend(self.gaussian.mean.reshape(self.scores, -1))

    @cached_property
    def unseen_variance(self) -> Array:
        """(scores, extended features): how far an unseen level may lie from the average one.

        That is the spread of the known levels, and as much again as the least known of them is uncertain.
        """
        design, variance = self.design, np.zeros(self.coef.shape)
        for index, factor in enumerate(design.factors):
            if (levels := factor.stop - factor.start) > 1:
                if self.gaussian.is_diagonal:
                    doubt = self.gaussian.factor.reshape(self.scores, -1)[:, factor] ** 2
                else:
                    root = self.gaussian.factor.reshape(self.scores, design.size, -1)[:, factor]
                    doubt = ((root - root.mean(axis=1, keepdims=True)) ** 2).sum(axis=2) * (levels / (levels - 1)) ** 2
                spread = self.coef[:, factor].var(axis=1, ddof=1).mean()
                variance[:, design.size + 2 * index] = spread + doubt.mean(axis=0).max()
        return variance

    @cached_property
    def cov(self) -> Array:
        """(pairs of scores, features, features); or, if diagonal, (1, features), which all the scores share."""
        design, (first, second) = self.design, pairs(self.scores)
        if self.gaussian.is_diagonal:
            variances = design.extend(self.gaussian.factor.reshape(self.scores, -1) ** 2, 2) + self.unseen_variance
            return variances.mean(axis=0, keepdims=True)
        cov = design.extend(design.extend(by_pair(self.gaussian.cov, self.scores)).mT)
        each = np.arange(cov.shape[1])
        cov[np.flatnonzero(first == second)[:, None], each, each] += self.unseen_variance
        return np.ascontiguousarray(cov)

    @cached_property
    def columns(self) -> Array:
        """The covariance's transposed Cholesky factor."""
        return np.ascontiguousarray(self.gaussian.factor.T)

    @cached_property
    def quick(self) -> Callable[[Array, Array, Array], Array] | None:
        """Two classes' probabilities for a few rows of plain numbers, with no Python in between."""
        design = self.design
        if (
            self.scores > 1
            or self.draws is not None
            or self.gaussian.is_diagonal
            or design.baseline
            or design.size > design.schema.width + 1
            or design.schema.kinds
        ):
            return None
        from linbayes.inference.sigmoid import of_few_rows

        return partial(of_few_rows, design.centre, self.gaussian.mean, self.columns)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "quick"}

    @property
    def is_isotropic(self) -> bool:
        """Whether a row's scores are independent Gaussians with one variance."""
        return self.draws is None and (self.scores == 1 or self.gaussian.is_diagonal)

    def rows(self, block: Block) -> Rows:
        return self.design.rows(block, extended=True)

    def mean(self, block: Block) -> Array:
        """(scores, rows)."""
        return to_host(self.rows(block).predictor(self.coef))

    def marginal(self, block: Block) -> tuple[Array, Array]:
        """The mean and variance of a single score."""
        [mean], variance = self.marginals(block)
        return mean, variance

    def marginals(self, block: Block) -> tuple[Array, Array]:
        """The means, (scores, rows), and the variance, of scores that share one."""
        rows = self.rows(block)
        if self.gaussian.is_diagonal or rows.sparse is not None or self.design.factors:
            variance = np.maximum(to_host(rows.forms(self.cov))[0], 0)
        else:  # by the factor, whose squares cannot cancel
            variance = to_host(rows.norms(self.columns))
        return to_host(rows.predictor(self.coef)), _finite(variance, block)

    def joint(self, block: Block) -> tuple[Array, Array]:
        """Means (scores, rows), and covariances (pairs of scores, rows)."""
        if self.scores == 1 or self.gaussian.is_diagonal:
            mean, variance = self.marginals(block)
            return mean, np.outer(np.equal(*pairs(self.scores)), variance)
        rows = self.rows(block)
        return to_host(rows.predictor(self.coef)), _finite(to_host(rows.forms(self.cov)), block)

    @cached_property
    def directions(self) -> Array:
        """Those of the draws: (scores × directions, extended features)."""
        assert self.draws is not None
        return self.design.extend(self.draws.directions.reshape(-1, self.design.size))

    def drawn(self, block: Block) -> tuple[Array, Array]:
        """Means (rows, scores), and what multiplies the nodes of the draws."""
        assert self.draws is not None
        mean, cov = self.joint(block)
        along = to_host(self.rows(block).scores(self.directions)).T.reshape(len(block), self.scores, -1)
        return mean.T, self.draws.roots(along, unpacked(cov))

    def extended_draws(self, draws: Array, random: np.random.Generator) -> Array:
        """(draws, scores, extended features)."""
        coef = self.design.extend(draws.reshape(len(draws), self.scores, -1))
        extra = np.sqrt(self.unseen_variance[:, self.design.size :])
        coef[..., self.design.size :] += extra * random.standard_normal((len(draws), *extra.shape))
        return coef

    def contributions(self, block: Block) -> tuple[Array, Array, Array]:
        """Rows, columns and (cells, scores) parts of the mean score; the baseline comes after the last column."""
        design, rows = self.design, self.rows(block)
        coef = design.extend(Contrasts(design).balance(self.coef[:, : design.size]))
        column_of = np.concatenate([design.column_of, np.repeat(np.array(design.schema.category_at, int), 2)])
        columns, place = np.unique(column_of, return_inverse=True)
        row, feature, value = rows.cells()
        if block.is_sparse:
            row, feature, value = row[value != 0], feature[value != 0], value[value != 0]
            cell, index = np.unique(row * len(columns) + place[feature], return_inverse=True)
            cells = cell // len(columns), columns[cell % len(columns)]
        else:
            index = row * len(columns) + place[feature]
            cells = np.repeat(np.arange(len(block)), len(columns)), np.tile(columns, len(block))
        return *cells, np.array([np.bincount(index, value * each[feature], len(cells[0])) for each in coef]).T


def _finite(variance: Array, block: Block) -> Array:
    if not np.isfinite(variance.sum()):
        row = int(np.argmin(np.isfinite(variance).reshape(-1, len(block)).all(axis=0)))
        raise InputError(f"The numbers in {block.where(row)} are too large to square. Check their units.")
    return variance
