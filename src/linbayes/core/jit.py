"""The one Numba decorator, and when compiling is worth the wait."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

SMALL = 1 << 17  # cells; below this NumPy is quick enough, and nothing need be compiled

# Full fastmath would remove NaN checks; these two flags keep them and still let sums vectorise.
_REORDER = {"reassoc", "contract"}


def is_jit_enabled() -> bool:
    """False under NUMBA_DISABLE_JIT=1, which debuggers and coverage tools use. Kernels then run as plain Python."""
    from numba.core import config

    return not getattr(config, "DISABLE_JIT", False)


def kernel(
    function: Callable[..., Any] | None = None, *, exact: bool = False, inline: bool = False, allocates: bool = True
) -> Any:
    """Compile a loop on first use, free of the GIL so that our own pool can run it.

    `exact` keeps the written order of floating-point operations, which compensated sums need. A kernel that never
    `allocates` spares itself and its helpers an atomic count of references to each array at every call.
    Numba's cache notices changes to a kernel's own file only, so keep a kernel and its helpers together.
    Importing Numba takes a while: import modules of kernels where they are first needed.
    """
    if function is None:
        return functools.partial(kernel, exact=exact, inline=inline, allocates=allocates)
    if not is_jit_enabled():
        return np.errstate(all="ignore")(function)  # a compiled loop overflows and divides by zero in silence
    import numba

    borrowing: Any = {} if allocates else {"_nrt": False}  # as in the docstring of Numba's `register_jitable`
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=False if exact else _REORDER,
        inline="always" if inline else "never",
        **borrowing,
    )
    with suppress(RuntimeError):  # no writable cache folder: compile in each process
        compiled.enable_caching()
    return compiled
