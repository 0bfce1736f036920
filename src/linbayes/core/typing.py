"""Names for the types that annotations share."""

from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:  # SciPy is slow to load
    from scipy.sparse import csr_array

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]  # inside a fold, an array that follows the array API may stand in
Sparse: TypeAlias = "csr_array"  # a string when run, so `Sparse | None` needs postponed annotations
Matrix: TypeAlias = "Array | Sparse"
Data: TypeAlias = Any  # whatever a user may pass as X or y
FilePath: TypeAlias = str | PathLike[str]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
