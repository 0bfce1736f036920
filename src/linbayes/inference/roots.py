"""Linear regression's summary of its rows: a square root of the Gram matrix of the features and the target."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from scipy.linalg import lapack

from linbayes.core.arrays import namespace, to_host
from linbayes.core.gaussian import upper_root
from linbayes.core.records import record
from linbayes.core.summary import Quadratic, add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.design import Design
from linbayes.data.moments import Survey, measure
from linbayes.data.source import Source
from linbayes.inference.problem import Expansion

_FEW_FLOPS = 2e6  # below this the careful route costs nothing
_LEAST_PIVOT = 1e-6  # a Gram matrix loses as many digits as its least pivot has zeros


@record
class Root:
    """matrixᵀ matrix = Σ w v vᵀ, where v is a row's features and then its target less `origin`."""

    matrix: Array
    origin: float

    def __add__(self, other: Root) -> Root:
        return Root(upper_root(np.vstack([self.matrix, other.matrix])), self.origin)

    def transferred(self, old: Design, new: Design, origin: float, factor: float = 1.0) -> Root:
        """The same rows, their weights times `factor`, in a design that has new levels and centres."""
        target = self.matrix[:, -1] + (self.origin - origin) * self.matrix[:, old.constant]
        features = (old.transfer_to(new) @ self.matrix[:, :-1].T).T
        return Root(np.sqrt(factor) * np.column_stack([features, target]), origin)

    def diagonal(self, design: Design, point: Array) -> Expansion:
        """Half the sum of squared errors around `point`, with a diagonal Hessian."""
        features = self.matrix[:, :-1]
        errors = features @ point - self.matrix[:, -1] - self.origin * features[:, design.constant]
        return Expansion(point, Quadratic(errors @ errors / 2, errors @ features, (features**2).sum(axis=0)))


def origin_of(survey: Survey, design: Design) -> float:
    assert survey.target is not None
    return float(survey.target.average[0]) if design.intercept else 0.0


def summarise(
    blocks: Source, census: Census, design_of: Callable[[Survey], Design], strict: bool
) -> tuple[Survey, Design, Root, bool]:
    """The rows' survey, design and root, and whether they took the careful route.

    The quick route is one pass for the Gram matrix, centred where the first rows are. Its Cholesky factor shows
    whether that was accurate; if not, the rows are read again by QR. `strict` asks that of every coefficient;
    without it only the errors must be accurate, since a named prior settles what the rows do not.
    """
    size = len(census.schema.number_at) + sum(map(len, census.levels.values()))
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
        if len(draft.indicated) < len(design.indicated):  # some missing cells came late
            draft, at, gram = design, origin, blocks.fold(partial(_gram, design, origin))
        constants = int((survey.columns.low >= survey.columns.high).sum()) * design.intercept
        rank = design.size + 1 - len(design.factors) - constants
        if (matrix := _factor(gram, rank if strict else None)) is not None:
            return survey, design, Root(matrix, at).transferred(draft, design, origin), False
    return survey, design, blocks.fold(partial(_qr, design, origin)), True


def _gram(design: Design, origin: float, block: Block) -> Array:
    rows, weight = design.rows(block), block.weight
    target = _target(block, origin)
    gram = np.empty((design.size + 1, design.size + 1))
    gram[:-1, :-1] = rows.gram(None if weight is None else weight[None, :])[0]
    gram[-1, :-1] = gram[:-1, -1] = rows.gradient(rows.weighted(target))[0]
    gram[-1, -1] = float(namespace(target).sum(rows.weighted(target) * target))
    return gram


def _factor(gram: Array, rank: int | None) -> Array | None:
    """Cholesky's factor, with pivoting since levels sum to the constant; None if it lost too many digits."""
    length = np.sqrt(np.diag(gram))
    length[length == 0] = 1
    scaled = gram / length / length[:, None]
    packed, order, found, _ = lapack.dpstrf(scaled[:-1, :-1], tol=1e-14 * len(gram))
    upper, order = np.triu(packed[:found]), order - 1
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
        features = design.rows(part).matrix()
        xp = namespace(features)
        matrix = xp.concat([features, _target(part, origin)])
        matrix = (matrix if part.weight is None else matrix * xp.sqrt(part.weight)).T
        return Root(upper_root(matrix) if xp is np else to_host(xp.linalg.qr(matrix)[1]), origin)

    step = max(2 * design.size, (1 << 21) // design.size)
    return reduce(add, map(of, block.runs_of(step)))


def _target(block: Block, origin: float) -> Array:
    target: Array = block.target
    return (target - origin)[None, :]
