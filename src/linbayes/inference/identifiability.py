"""Under a flat prior: errors that name the columns which the data cannot settle."""

from typing import NoReturn

import numpy as np

from linbayes.core.errors import IdentifiabilityError, SeparationError, listed
from linbayes.core.typing import Array
from linbayes.data.moments import Survey
from linbayes.terms.design import Design
from linbayes.terms.products import Products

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


def refuse_aliased_products(products: Products, prior_sd: Array) -> None:
    design = products.design
    is_flat = prior_sd[design.fixed] == np.inf
    gram = products.sums[is_flat][:, design.fixed[is_flat]]
    length = np.sqrt(np.diag(gram)) + 1e-150
    values, vectors = np.linalg.eigh(gram / length / length[:, None])
    refuse_aliasing(design, design.fixed[is_flat], vectors.T[values < 1e-14 * len(gram)])


def refuse_single_rows(design: Design, survey: Survey) -> None:
    for term, _ in design.groups:
        if (
            term.role.kind == "group"
            and not term.role.slope
            and term.size >= max(survey.census.weight, survey.census.rows)
        ):
            raise IdentifiabilityError(
                f"Each level of {design.schema.name(term.column)} has only one row, so its effect cannot be told from "
                "the noise. Leave the term out, or give noise_sd."
            )


def still_waiting(error: IdentifiabilityError) -> NoReturn:
    raise type(error)(f"{error} More rows in partial_fit may also settle it.")
