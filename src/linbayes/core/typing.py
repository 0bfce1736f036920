"""Names for the types that annotations share."""

from os import PathLike
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array or, inside a fold, any array that follows the array API
Data: TypeAlias = Any  # whatever a user may pass as X or y
FilePath: TypeAlias = str | PathLike[str]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
