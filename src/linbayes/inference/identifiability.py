"""Under a flat prior: errors that name the columns which the data cannot settle."""

from typing import NoReturn

import numpy as np

from linbayes.core.errors import IdentifiabilityError, SeparationError, listed
from linbayes.core.typing import Array
from linbayes.terms.design import Design

_REMEDY = 'or use a prior, such as the default or prior="weak"'


def refuse_aliasing(design: Design, features: Array, null: Array) -> None:
    """Each row of `null` is a combination of `features`, scaled to unit length, that is zero in every row."""
    if len(null):
        involved = features[np.linalg.norm(null, axis=0) > 1e-4]
        names = [design.names[feature] for feature in involved]
        raise IdentifiabilityError(
            f"{listed(names, 20)} are aliased: constant, or determined by each other (as they must be with fewer "
            f"rows than coefficients), so with prior=None they have no estimate. Drop one, {_REMEDY}."
        )


def separation_error(design: Design, moves: Array) -> SeparationError:
    """`moves` is how far each coefficient's step to infinity moves a score."""
    size = abs(moves).reshape(-1, design.size).max(axis=0)
    size[design.constant] = 0
    features = [feature for feature in np.argsort(-size) if size[feature] > max(0.25 * size.max(), 1e-3)]
    names = dict.fromkeys(design.schema.name(design.column_of[feature]) for feature in features)
    return SeparationError(
        f"Separation: some rows are predicted perfectly by {listed(names, 20) or 'the intercept'}, so with "
        f"prior=None the estimate is infinite. Drop what gives the target away, {_REMEDY}."
    )


def still_waiting(error: IdentifiabilityError) -> NoReturn:
    raise type(error)(f"{error} More rows in partial_fit may also settle it.")
