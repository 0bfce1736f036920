"""A fit of a formula: that of the columns that it derives."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import add

from linbayes.core.errors import InputError
from linbayes.data.block import Block
from linbayes.data.census import Census
from linbayes.data.moments import Survey, measure
from linbayes.inference.fit import Batch, Earlier, RegressionFit, Settings
from linbayes.inference.relative import Fitter, fit_weighted
from linbayes.terms.arrangement import layout_of
from linbayes.terms.bases import Bases
from linbayes.terms.encoder import Encoder, plan_of

_KEPT = 1 << 24  # derived cells this few are computed once, not on each pass


def fit_formula(fitter: Fitter, settings: Settings, batch: Batch | None, earlier: list[Earlier]) -> RegressionFit:
    """`fitter`, with the settings' formula if they have one."""
    if any((fit.encoder and fit.encoder.text) != settings.formula for fit, _ in earlier):
        raise InputError("The earlier rows were fitted with another formula. Fit again, with one formula for all.")
    if settings.formula is None:
        return fit_weighted(fitter, settings, batch, earlier)
    encoder = _encoder(settings.formula, isinstance(settings.prior, str), batch, earlier)
    has_intercept = settings.fit_intercept and encoder.plan.formula.has_intercept
    settings = replace(settings, fit_intercept=has_intercept, layout=layout_of(encoder))
    if batch is not None:
        blocks = batch.blocks.map(encoder)
        blocks = blocks.map(_less_offset) if settings.is_gaussian else blocks
        blocks = (
            blocks.keep() if encoder.plan.formula.texts or batch.census.rows * encoder.schema.width <= _KEPT else blocks
        )
        batch = replace(batch, blocks=blocks, census=blocks.fold(Census.of))
    return replace(fit_weighted(fitter, settings, batch, earlier), encoder=encoder)


def _encoder(text: str, is_centred: bool, batch: Batch | None, earlier: list[Earlier]) -> Encoder:
    own = [] if batch is None else [Survey(batch.census, *batch.blocks.fold(measure))]
    table = reduce(add, [*(fit.table * kept for fit, kept in earlier), *own])
    plan = plan_of(text, table.census.schema)
    known = [fit.encoder.bases for fit, _ in earlier if fit.encoder]
    if batch is not None:
        bases = known[0].grown(plan, batch.blocks) if known else Bases.of(plan, batch.blocks, is_centred)
    elif known[0].is_like(known[1]):
        bases = known[0].joined(plan, known[1])
    else:
        raise InputError(
            "The two models' knots or centres differ, since each took them from its own first rows, so they cannot be "
            "merged. Use partial_fit."
        )
    return Encoder(text, table, bases)


def _less_offset(block: Block) -> Block:
    return block if block.offset is None else replace(block, target=block.target - block.offset, offset=None)
