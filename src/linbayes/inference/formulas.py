"""A fit of a formula: that of the columns that it derives."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from linbayes.core.errors import InputError, warn
from linbayes.core.jit import is_jit_enabled
from linbayes.data.block import Block, joined
from linbayes.data.census import Census
from linbayes.data.moments import Survey, measure
from linbayes.formula.tree import Column
from linbayes.inference.fit import Batch, Earlier, RegressionFit, Settings
from linbayes.inference.relative import Fitter, fit_weighted
from linbayes.terms.arrangement import layout_of
from linbayes.terms.bases import KNOTS, Bases
from linbayes.terms.encoder import Encoder, plan_of
from linbayes.terms.plan import Plan

_KEPT = 1 << 24  # derived cells this few are computed once, not on each pass
_MANY_LEVELS = 10_000


def fit_formula(fitter: Fitter, settings: Settings, batch: Batch | None, earlier: list[Earlier]) -> RegressionFit:
    """`fitter`, with the settings' formula if they have one."""
    if any((fit.encoder and fit.encoder.text) != settings.formula for fit, _ in earlier):
        raise InputError("The earlier rows were fitted with another formula. Fit again, with one formula for all.")
    if settings.formula is None:
        return fit_weighted(fitter, settings, batch, earlier)
    prior = "flat" if settings.prior is None else "named" if isinstance(settings.prior, str) else "normal"
    encoder = _encoder(settings.formula, prior, batch, earlier)
    classes = encoder.schema.classes
    if encoder.plan.formula.offsets and classes is not None and len(classes) > 2:
        raise InputError("offset() needs one linear predictor, and three or more classes have several. Remove it.")
    has_intercept = settings.fit_intercept and encoder.plan.formula.has_intercept
    settings = replace(settings, fit_intercept=has_intercept, layout=layout_of(encoder))
    if batch is not None:
        batch = _encoded(batch, encoder, settings.is_gaussian)
    return replace(fit_weighted(fitter, settings, batch, earlier), encoder=encoder)


def _encoder(text: str, prior: str, batch: Batch | None, earlier: list[Earlier]) -> Encoder:
    own = [] if batch is None else [batch.survey()]
    table = reduce(add, [*(fit.table * kept for fit, kept in earlier), *own])
    plan = plan_of(text, table.census.schema)
    known = [fit.encoder.bases for fit, _ in earlier if fit.encoder]
    if batch is not None:
        if batch.is_update and not known and batch.census.rows < KNOTS and plan.needs_spread:
            raise InputError(
                f"The first batch fixes this formula's knots and centres, so it needs {KNOTS} rows or more that span "
                f"the numbers' range; got {batch.census.rows}."
            )
        bases = known[0].grown(plan, batch.blocks) if known else Bases.of(plan, batch.blocks, prior)
    elif known[0].is_like(known[1]):
        bases = known[0].joined(plan, known[1])
    else:
        raise InputError(
            "The two models' knots or centres differ, since each took them from its own first rows, so they cannot be "
            "merged. Use partial_fit."
        )
    if batch is not None and known:
        _warn_beyond_knots(plan, bases, table)
    return Encoder(text, table, bases)


def _warn_beyond_knots(plan: Plan, bases: Bases, table: Survey) -> None:
    for smooth in plan.formula.smooths:
        for factor in smooth.factors if smooth.period is None else ():
            if isinstance(factor.expression, Column):
                at = np.searchsorted(plan.schema.number_at, plan.position[factor.expression.name])
                _, _, low, high = bases.moments[factor.label]
                if table.columns.high[at] - table.columns.low[at] > 1.25 * (high - low):
                    warn(
                        f"{smooth.label} can bend only from {low:g} to {high:g}, as in the first batch. "
                        "The rows now go well beyond that, so fit again."
                    )


def _encoded(batch: Batch, encoder: Encoder, is_gaussian: bool) -> Batch:
    blocks = batch.blocks.map(encoder)
    is_shifted = is_gaussian and bool(encoder.plan.formula.offsets)
    blocks = blocks.map(_less_offset) if is_shifted else blocks
    if encoder.plan.formula.texts or batch.census.rows * encoder.schema.width <= _KEPT:
        # Each block's sums are as long as the levels are many, so it must have rows enough to be worth that.
        blocks = blocks.keep(joined if sum(map(len, encoder.schema.levels.values())) > _MANY_LEVELS else list)
    elif not is_shifted:
        survey = encoder.survey(batch.blocks)
        is_complete = not (batch.is_update or survey.columns.missing.any() or encoder.table.columns.missing.any())
        if encoder.plain_splines and is_complete and is_jit_enabled():
            blocks = batch.blocks.map(encoder.compact)
            batch = replace(batch, is_compact=True)
        return replace(batch, blocks=blocks, census=survey.census, known=survey)
    census, *moments = blocks.fold(lambda block: (Census.of(block), *measure(block)))
    return replace(batch, blocks=blocks, census=census, known=Survey(census, *moments))


def _less_offset(block: Block) -> Block:
    return replace(block, target=block.target - block.offset, offset=None)  # type: ignore[operator]  # it has both
