"""How a posterior was reached, and how good it is."""

from dataclasses import dataclass
from typing import Literal

Method = Literal["exact", "least squares", "laplace", "corrected", "propagation", "sampler"]


@dataclass(frozen=True)
class Diagnostics:
    """What a regression's `summary()` puts into words. A measure that was not taken is None.

    Attributes
    ----------
    method : str
        The last rung of refinement: "laplace", "corrected" (its mean), "propagation" or "sampler". Linear regression
        is "exact" or "least squares".
    solver : str
        "dense", "block", "dual" or "iterative"; or "diagonal", in a file of release 0.2.0.
    rows : int
        How many rows expectation propagation iterated on.
    last_change : float
        The greatest change in its last sweep, in posterior sds.
    skewness, skewness_bound : float
        The greatest skewness of a coefficient, where it was measured; or else a bound on it.
    mean_error : float
        About how far Laplace's means may be from the true ones, in posterior sds.
    sd_error : float
        The typical relative error of a coefficient's sd, where the iterative solver has estimated it. It is
        infinite if the estimates did not converge.
    misclassified : float
        The fraction of some training rows for which Laplace's Gaussian favours another class than its mode does.
    stretch : float
        What a classifier's mean was multiplied by, after leave-one-out on fewer rows than it needs.
    sandwich : str
        Under relative weights, what the covariance was estimated from: "rows", "batches" or "clusters of" a column;
        or "none", where there were too many coefficients.
    """

    method: Method
    solver: str = "dense"
    rows: int | None = None
    last_change: float | None = None
    skewness: float | None = None
    skewness_bound: float | None = None
    mean_error: float | None = None
    sd_error: float | None = None
    misclassified: float | None = None
    stretch: float | None = None
    sandwich: str | None = None
