"""A regression under any likelihood. A new family supplies that, and its predictions."""

from __future__ import annotations

from collections.abc import Collection
from typing import Self

import numpy as np

from linbayes.core.errors import check_choice
from linbayes.core.gaussian import refusing_singular
from linbayes.core.locks import in_turn
from linbayes.core.pool import serial_blas
from linbayes.core.typing import Data
from linbayes.data.moments import Survey, measure
from linbayes.inference.glm import infer
from linbayes.inference.likelihoods import Likelihood
from linbayes.inference.problem import Problem, is_wide
from linbayes.inference.scales import resolve, typical_steps
from linbayes.models.regression import Regression, RegressionFit


class Generalised(Regression):
    inference: str

    def __init__(
        self,
        prior: object = "auto",
        inference: str = "auto",
        fit_intercept: bool = True,
        forgetting: float = 1.0,
        *,
        keep: Collection[str] = (),
    ) -> None:
        self.prior = prior
        self.inference = inference
        self.fit_intercept = fit_intercept
        self.forgetting = forgetting
        self.keep = keep

    def _likelihood(self, survey: Survey, last: RegressionFit | None) -> Likelihood:
        raise NotImplementedError

    def _events(self, survey: Survey) -> float:
        """The weight of the rarest outcome, which is what limits how much the rows can tell."""
        raise NotImplementedError

    @in_turn
    def _learn(
        self, is_update: bool, X: Data, y: Data, weight: Data, classes: Data = None, offset: Data = None
    ) -> Self:
        check_choice("inference", self.inference, ("auto", "ep", "laplace"))
        last = self._state if is_update else None
        if last is not None:
            last.check_offset(offset)
        with serial_blas():
            blocks, census, kept = self._read(is_update, X, y, weight, classes, offset)
            survey = Survey(census, *blocks.fold(measure))
            survey = survey if last is None else last.survey * kept + survey
            likelihood, design = self._likelihood(survey, last), self._design(survey)
            wide, events = is_wide(design, likelihood.scores, self.prior), self._events(survey)
            steps = typical_steps(design, survey, fading=self.forgetting < 1)
            prior = resolve(self.prior, design, steps, events, likelihood.scores)
            may_wait = self.prior is not None or classes is not None or last is not None
            is_unsettled = events == 0 or (events < 1 and self.forgetting < 1) or (wide and last and likelihood.blur)
            if may_wait and is_unsettled:
                prior = prior.with_weak_intercept(design)
            history = last.likelihood.transferred(last.design, design, wide, kept) if last else None
            adjustment = last.posterior.adjustment if last else None
            problem = Problem(blocks, census.rows, survey, design, likelihood, history, wide, adjustment)
            with np.errstate(over="ignore", under="ignore"), refusing_singular("a narrower prior, or smaller weights"):
                posterior, summary, prior = infer(problem, prior, self.inference)
        self._state = RegressionFit(
            survey, design, likelihood.basis, prior.describe(), summary, posterior, offset is not None
        )
        return self
