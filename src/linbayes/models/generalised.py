"""A regression of any family but the Gaussian. A subclass names its family, and offers its predictions."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Self

from linbayes.core.errors import check_choice, warn
from linbayes.core.locks import in_turn
from linbayes.core.pool import serial_blas
from linbayes.core.typing import Data
from linbayes.data.moments import Survey
from linbayes.data.weighting import Weighting
from linbayes.families.base import Family
from linbayes.inference.fit import RegressionFit, Settings
from linbayes.inference.formulas import fit_formula
from linbayes.inference.generalised import fit_generalised
from linbayes.inference.normal import Normal
from linbayes.models.regression import Regression


class Generalised(Regression):
    inference: str

    def __init__(
        self,
        prior: Normal | str | None = "auto",
        inference: str = "auto",
        fit_intercept: bool = True,
        forgetting: float = 1.0,
        formula: str | None = None,
        *,
        keep: Collection[str] = (),
    ) -> None:
        self.prior = prior
        self.inference = inference
        self.fit_intercept = fit_intercept
        self.forgetting = forgetting
        self.formula = formula
        self.keep = keep

    def _family(self, last: RegressionFit | None, survey: Survey) -> Family:
        """Raises if the target does not suit it."""
        raise NotImplementedError

    @in_turn
    def _learn(
        self, is_update: bool, X: Data, y: Data, weighting: Weighting, classes: Data = None, offset: Data = None
    ) -> Self:
        check_choice("inference", self.inference, ("auto", "ep", "laplace"))
        last = self._state if is_update else None
        if last is not None:
            last.check_offset(offset)
        with serial_blas():
            batch, earlier = self._read(is_update, X, y, weighting, classes, offset)
            settings = Settings(
                self.prior, bool(self.fit_intercept), self.forgetting, self.inference, formula=self.formula
            )
            fit = fit_formula(partial(fit_generalised, partial(self._family, last)), settings, batch, earlier)
        if fit.is_solved and (wrong := fit.posterior.diagnostics.misclassified):
            warn(
                "The classes are so well separated, under so vague a prior, that Laplace's approximation favours the "
                f'wrong class in {wrong:.1%} of the rows tried. coef_ is right. To predict, use inference="auto".'
            )
        self._state = fit
        return self
