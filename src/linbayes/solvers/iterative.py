"""The iterative solver: conjugate gradients, at the cost of the non-zeros for each step. Its means are exact."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from linbayes.core.typing import Array
from linbayes.solvers.base import Factorisation, Solver
from linbayes.solvers.curvature import Curvature, Form
from linbayes.solvers.dense import DenseSolver
from linbayes.solvers.estimated import Effort, Estimated


@dataclass(frozen=True, eq=False)
class IterativeSolver(Solver):
    rows_form: Form
    summary_form: Form  # that holds the curvature averaged over the predictors; "rows" if neither does
    ends_dense: bool  # whether one dense factorisation is affordable
    effort: Effort
    constant: int
    is_final: bool = False

    name = "iterative"

    @property
    def form(self) -> Form:
        return self.rows_form

    @property
    def final(self) -> Solver:
        return DenseSolver(self.basis) if self.ends_dense else replace(self, is_final=True)

    def factor(self, curvature: Curvature, precision: Array) -> Estimated:
        return Estimated(self.basis, self.constant, self.effort, self.is_final, curvature, precision)

    def adopted(self, history: Curvature) -> Curvature:
        return history.gathered(self.form)

    def storable(self, curvature: Curvature) -> Curvature:
        if not self.ends_dense or len(curvature.grams) == len(curvature.parts):
            return curvature
        if self.summary_form == "sparse" and len(self.basis) == 1:
            return curvature.gathered("sparse")
        return curvature.in_form("dense")

    def stored(self, curvature: Curvature, factorisation: Factorisation) -> Curvature:
        """Several predictors share one matrix of features, in a Kronecker product with one of classes."""
        if not isinstance(factorisation, Estimated) or len(curvature.grams) == len(curvature.parts):
            return curvature
        averaged = curvature.averaged()
        is_whole = self.summary_form != "rows"
        parts = averaged.gathered(self.summary_form).grams if is_whole else factorisation.nystrom(averaged)
        if curvature.dimension > 1:
            classes = curvature.of_constant(self.constant)
            classes = classes / np.trace(classes) * len(classes)
            parts = [replace(part, dimension=len(classes), classes=classes) for part in parts]
        return Curvature(tuple(parts))
