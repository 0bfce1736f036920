"""Linear regression's summary of its rows: a square root of the Gram matrix of the features and the target."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy.linalg import lapack

from linbayes.core.arrays import namespace, to_host
from linbayes.core.gaussian import upper_root
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.moments import Survey, measure
from linbayes.data.source import Source
from linbayes.inference.expansion import Expansion
from linbayes.solvers.curvature import Curvature
from linbayes.solvers.gram import Gram
from linbayes.terms.design import Design
from linbayes.terms.products import Products

_FEW_FLOPS = 2e6  # below this the careful route costs nothing
_LEAST_PIVOT = 1e-6  # a Gram matrix loses as many digits as its least pivot has zeros


@dataclass(frozen=True, eq=False)
class Root:
    """matrixᵀ matrix = Σ w v vᵀ, where v is a row's features and then its target less `origin`."""

    matrix: Array
    origin: float

    def __add__(self, other: Root) -> Root:
        """Sums are triangular with the features in reverse, which recentring keeps. So k more rows cost k d²."""
        width = self.matrix.shape[1]
        order = np.append(np.arange(width - 2, -1, -1), width - 1)  # which is its own inverse
        ours = self.matrix.take(order, axis=1)
        theirs = other.matrix.take(order, axis=1)
        if len(ours) == width and not np.tril(ours, -1).any():
            upper = lapack.dtpqrt(0, min(width, 32), ours, theirs)[0]
        else:
            upper = upper_root(np.vstack([ours, theirs]))
        return Root(upper.take(order, axis=1), self.origin)

    def __mul__(self, factor: float) -> Root:
        """The same rows, their weights times `factor`."""
        return self if factor == 1 else Root(np.sqrt(factor) * self.matrix, self.origin)

    def transferred(self, old: Design, new: Design, origin: float) -> Root:
        """The same rows, in a design that has new levels and centres."""
        if old is new and origin == self.origin:
            return self
        target = self.matrix[:, -1] + (self.origin - origin) * self.matrix[:, old.constant]
        features = (old.transfer_to(new) @ self.matrix[:, :-1].T).T
        return Root(np.column_stack([features, target]), origin)

    def products(self, design: Design) -> Products:
        return Products(design, lambda: self.matrix[:, design.fixed].T @ self.matrix[:, :-1])

    @property
    def is_short(self) -> bool:
        return 2 * len(self.matrix) < self.matrix.shape[1]

    def expansion(self, design: Design) -> Expansion:
        """Half the sum of squared errors, around the origin."""
        features = self.matrix[:, :-1]
        errors = -self.matrix[:, -1]
        point = np.where(design.is_slope, 0.0, self.origin)
        gram = Gram(np.eye(len(features)), 1, features) if self.is_short else Gram(features.T @ features)
        return Expansion(point, errors @ errors / 2, errors @ features, Curvature((gram,)))


def size_of(census: Census) -> int:
    """About the number of features, before the numbers are surveyed."""
    return len(census.schema.number_at) + sum(map(len, census.levels.values()))


def origin_of(survey: Survey, design: Design) -> float:
    return float(survey.quantity.average[0]) if design.intercept.is_fitted else 0.0


def summarise(
    blocks: Source, census: Census, design_of: Callable[[Survey], Design], strict: bool
) -> tuple[Survey, Design, Root, bool]:
    """The rows' survey, design and root, and whether they took the careful route.

    The quick route is one pass for the Gram matrix, centred where the first rows are. Its Cholesky factor shows
    whether that was accurate; if not, the rows are read again by QR. `strict` asks that of every coefficient;
    without it only the errors must be accurate, since a named prior settles what the rows do not.
    """
    size = size_of(census)
    quick = census.rows * size**2 > _FEW_FLOPS and census.rows > size
    head = blocks.head().fold(measure) if quick else None
    if head is not None:
        first = Survey(census, *head)
        draft = design_of(first)
        at = origin_of(first, draft)
        moments, gram = blocks.fold(lambda block: (measure(block), _gram(draft, at, block)))
    survey = Survey(census, *(blocks.fold(measure) if head is None else moments))
    design = design_of(survey)
    origin = origin_of(survey, design)
    if head is not None:
        if len(draft.linear.indicated) < len(design.linear.indicated):  # some missing cells came late
            draft = design
            at = origin
            gram = blocks.fold(partial(_gram, design, origin))
        constants = int((survey.columns.low >= survey.columns.high).sum()) * design.intercept.is_fitted
        rank = design.size + 1 - len(design.categories) - constants
        if (matrix := _factor(gram, rank if strict else None)) is not None:
            return survey, design, Root(matrix, at).transferred(draft, design, origin), False
    return survey, design, blocks.fold(partial(_qr, design, origin)), True


def _gram(design: Design, origin: float, block: Block) -> Array:
    rows = design.rows(block)
    target = _target(block, origin)
    gram = np.empty((design.size + 1, design.size + 1))
    gram[:-1, :-1] = rows.features.gram(None if block.weight is None else block.weight[None, :])[0]
    gram[-1, :-1] = gram[:-1, -1] = rows.features.rmatvec(rows.weighted(target))[0]
    gram[-1, -1] = float(namespace(target).sum(rows.weighted(target) * target))
    return gram


def _factor(gram: Array, rank: int | None) -> Array | None:
    """Cholesky's factor, with pivoting since levels sum to the constant; None if it lost too many digits."""
    length = np.sqrt(np.diag(gram))
    length[length == 0] = 1
    scaled = gram / length / length[:, None]
    packed, order, found, _ = lapack.dpstrf(scaled[:-1, :-1], tol=1e-14 * len(gram))
    upper = np.triu(packed[:found])
    order = order - 1
    matrix = np.zeros((found + 1, len(gram)))
    matrix[:-1, order] = upper
    matrix[:-1, -1] = lapack.dtrtrs(upper[:, :found], scaled[order[:found], -1], trans=1)[0]
    left = scaled[-1, -1] - matrix[:-1, -1] @ matrix[:-1, -1]
    if left < _LEAST_PIVOT or (rank and (found + 1 < rank or upper[-1, found - 1] ** 2 < _LEAST_PIVOT)):
        return None
    matrix[-1, -1] = np.sqrt(left)
    return matrix * length


def _qr(design: Design, origin: float, block: Block) -> Root:
    def of(part: Block) -> Root:
        features = design.rows(part).features.matrix()
        xp = namespace(features)
        matrix = xp.concat([features, _target(part, origin)])
        matrix = (matrix if part.weight is None else matrix * xp.sqrt(part.weight)).T
        return Root(upper_root(matrix) if xp is np else to_host(xp.linalg.qr(matrix)[1]), origin)

    step = max(2 * design.size, (1 << 21) // design.size)
    return reduce(add, map(of, block.runs_of(step)))


def _target(block: Block, origin: float) -> Array:
    assert block.target is not None
    return (block.target - origin)[None, :]
