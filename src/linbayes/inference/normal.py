"""Priors on the slopes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from linbayes.core.errors import InputError, listed
from linbayes.core.records import record
from linbayes.core.typing import Array

PriorValues = ArrayLike | Mapping[str, float] | Mapping[int, float]


@record("normal_prior")
class Normal:
    """Independent normal priors on the slopes, in the user's units.

    `sd` and `mean` are each a number, an array, or a mapping by column or by coefficient name.
    A mapping of sds must cover every column; means that it leaves out are zero.

    A category's sd is that of each of its levels. An entry by a coefficient's name, or an array along `coef_names_`,
    is for the reported difference from the reference level.
    """

    sd: PriorValues
    mean: PriorValues = 0.0

    def resolve(self, names: Sequence[str], columns: Sequence[str] | None = None) -> tuple[Array, Array]:
        """The mean and sd of each named coefficient; `columns` gives the column that each comes from."""
        columns = names if columns is None else columns
        mean, sd = _spread(self.mean, "mean", names, columns), _spread(self.sd, "sd", names, columns)
        if not ((sd > 0).all() and np.isfinite(mean).all()):
            raise InputError(f"A normal prior needs positive sds and finite means; got {self!r}.")
        return mean, sd

    def is_by_coefficient(self, names: Sequence[str]) -> Array:
        """Which of them have a mean or an sd of their own, rather than their column's."""
        is_own = np.zeros(len(names), bool)
        for values in self.mean, self.sd:
            if hasattr(values, "items"):
                is_own |= np.isin(names, [str(key) for key, _ in values.items()])
            else:
                is_own |= np.shape(values) == (len(names),)
        return is_own

    def __eq__(self, other: object) -> bool:
        # NumPy compares mappings too, as objects, though its annotations do not say so.
        return isinstance(other, Normal) and all(map(np.array_equal, (self.sd, self.mean), (other.sd, other.mean)))  # type: ignore[arg-type]


def _spread(values: PriorValues, what: str, names: Sequence[str], columns: Sequence[str]) -> Array:
    if hasattr(values, "items"):
        given: Mapping[str, float] = {
            f"x{key}" if key not in columns and f"x{key}" in columns else str(key): v for key, v in values.items()
        }
        if unknown := given.keys() - {*names, *columns}:
            raise InputError(
                f"The prior's {what} names {listed(sorted(unknown))}, which the model lacks. "
                "A reference level has no coefficient."
            )
        found = [given.get(name, given.get(column)) for name, column in zip(names, columns, strict=True)]
        if what == "sd" and None in found:
            absent = dict.fromkeys(c for c, value in zip(columns, found, strict=True) if value is None)
            raise InputError(f"The prior gives no sd for {listed(absent)}. Give one for every column.")
        values = [value or 0 for value in found]
    try:
        values = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"The prior's {what} must hold numbers; got {values!r}.") from None
    if values.shape in ((), (len(names),)):
        return np.broadcast_to(values, len(names))
    distinct = dict.fromkeys(columns)
    if values.shape != (len(distinct),):
        raise InputError(f"The prior's {what} has shape {values.shape}, for {len(distinct)} columns.")
    return _spread(dict(zip(distinct, values, strict=True)), what, names, columns)
