"""Numbers such as −9999 that seem to stand for a missing cell. Only the user can say, so they get a note."""

from collections.abc import Callable

import numpy as np

from linbayes.core.errors import LinbayesWarning, listed
from linbayes.core.typing import Array
from linbayes.io.options import option

_NINES = [
    99,
    999,
    9_999,
    99_999,
    999_999,
    9_999_999,
    99.9,
    99.99,
    999.9,
    999.99,
    9_999.9,
    999.25,
]  # the last, in well logs
_LEAST_GAP = 3  # in sds of the column's other values
_LEAST_GAP_BELOW_ZERO = 0.5  # where none of those is negative


class MissingCodeWarning(LinbayesWarning):
    """A number is repeated far from a column's other values."""


def note_on_codes(low: Array, high: Array, column: Callable[[int], Array], name: Callable[[int], str]) -> str | None:
    """`low` and `high` are each column's ends, and `column` gives the values of one."""
    found: dict[float, list[str]] = {}
    is_low_code = (low <= -9) & ((low == np.round(low)) | _are_nines(-low))
    for ends, is_code in (low, is_low_code), (high, _are_nines(high)):
        for at in np.flatnonzero(is_code).tolist():
            if _stands_apart(ends[at], column(at)):
                found.setdefault(float(ends[at]), []).append(name(at))
    if not found:
        return None
    code, names = max(found.items(), key=lambda item: len(item[1]))
    written = f"{code:.15g}" if code.is_integer() else f"{code:.7g}"  # which hides the rounding of float32
    remedy = f"If it means missing, read the file with {option('missing', written)}, or leave those cells empty."
    return f"{written} is repeated far from the other values of {listed(names)}, and counts as a number. {remedy}"


def _are_nines(values: Array) -> Array:
    return np.any(np.isclose(values[:, None], _NINES, rtol=1e-7, atol=0), axis=1)  # as float32 keeps them


def _stands_apart(code: float, values: Array) -> bool:
    is_code = values == code
    others = values[~is_code & np.isfinite(values)].astype(float)
    if np.count_nonzero(is_code) < 2 or len(others) < 5:
        return False
    least = _LEAST_GAP_BELOW_ZERO if code < 0 <= others.min() else _LEAST_GAP
    return bool(0 < least * others.std() < abs(others - code).min())
