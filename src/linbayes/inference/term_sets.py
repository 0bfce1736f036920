"""Which of a fit's terms must be read together, since they are functions of the same columns of the table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from linbayes.core.typing import Array
from linbayes.formula.evaluation import columns_of
from linbayes.formula.tree import Factor
from linbayes.inference.fit import RegressionFit
from linbayes.terms.encoder import Encoder

Kind = Literal["line", "levels", "group", "words", "curve", "surface"]


@dataclass(frozen=True)
class TermSet:
    """A term, with the fixed terms and smooths that read no other columns than it does."""

    label: str
    kind: Kind
    columns: tuple[str, ...]  # of the table, with those that are smoothed first
    derived: tuple[int, ...]  # the design's columns


def term_sets(fit: RegressionFit, clearest: int | None = None) -> list[TermSet]:
    """In the model's order: all of them, or those with the coefficients that are most clearly not zero."""
    if fit.encoder is None:
        columns = [at for at in range(fit.schema.width) if fit.schema.kind(at) != "empty"]
        if clearest is not None:
            ranks = _ranks(fit)[columns]
            columns = np.sort(np.array(columns, int)[np.argsort(ranks)[:clearest]]).tolist()
        return [_alone(fit, at, (fit.schema.name(at),)) for at in columns]
    found = _of_formula(fit, fit.encoder)
    if clearest is None:
        return found
    ranks = _ranks(fit)
    order = np.argsort([ranks[list(each.derived)].min() for each in found], kind="stable")
    return [found[at] for at in sorted(order[:clearest])]


def columns_read(*factors: Factor | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for factor in factors if factor for name in columns_of(factor.expression)))


def _of_formula(fit: RegressionFit, encoder: Encoder) -> list[TermSet]:
    plan = encoder.plan
    reads = [columns_read(*each.categories, *(power.factor for power in each.numbers)) for each in plan.monomials]
    for curve in encoder.curves:
        reads += [columns_read(*curve.smooth.factors, curve.smooth.by)] * curve.size
    varying = range(len(plan.fixed), len(plan.monomials))
    members: dict[frozenset[str], list[int]] = {}
    for at, columns in enumerate(reads):
        if at not in varying:
            members.setdefault(frozenset(columns), []).append(at)
    sharing: dict[str, list[frozenset[str]]] = {}
    for key in members:
        for name in key:
            sharing.setdefault(name, []).append(key)
    found = []
    for key in members:
        if not any(key < other for other in sharing[min(key)]):
            within = {other for name in key for other in sharing[name] if other <= key}
            derived = sorted(at for other in within for at in members[other])
            found.append(_joint(fit, encoder, derived, reads))
    found += [_alone(fit, at, reads[at]) for at in varying]
    return found + [_alone(fit, at, (text.name,)) for at, text in enumerate(plan.formula.texts, len(reads))]


def _joint(fit: RegressionFit, encoder: Encoder, derived: list[int], reads: list[tuple[str, ...]]) -> TermSet:
    plan = encoder.plan
    [first, *others] = derived
    if not others and first < len(plan.fixed) and reads[first] == (plan.fixed[first].label,):
        return _alone(fit, first, reads[first])
    columns = dict.fromkeys(name for at in derived for name in reads[at])
    smooths = [each for each in plan.formula.smooths if {*columns_read(*each.factors, each.by)} <= columns.keys()]
    smoothed = max((columns_read(*each.factors) for each in smooths), key=len, default=())
    names, owner = fit.design.owners
    widest = (at for at in derived if len(reads[at]) == len(columns))
    label = " + ".join(dict.fromkeys(names[owner[at]] for at in widest))
    kind: Kind = "surface" if len(smoothed) > 1 else "curve"
    return TermSet(label, kind, tuple(dict.fromkeys([*smoothed, *columns])), tuple(derived))


def _alone(fit: RegressionFit, at: int, columns: tuple[str, ...]) -> TermSet:
    design = fit.design
    names, owner = design.owners
    kinds: dict[str, Kind] = {"category": "levels", "text": "words"}
    is_group = any(term.column == at for term, _ in design.groups)
    return TermSet(names[owner[at]], "group" if is_group else kinds.get(design.schema.kind(at), "line"), columns, (at,))


def _ranks(fit: RegressionFit) -> Array:
    """For each of the design's columns, the place of its clearest coefficient. Groups and texts come last."""
    design = fit.design
    features = fit.contrasts.order
    step = design.steps(fit.survey)[features]
    size = abs(fit.coefficients.mean)
    clearance = (size - 2 * fit.coefficients.sd).clip(0).max(axis=0) * step
    columns = design.column_of[features]
    is_late = np.isin(columns, [*(term.column for term, _ in design.groups), *(term.column for term in design.words)])
    order = np.lexsort((-size.max(axis=0) * step, -clearance, is_late))
    ranks = np.full(design.schema.width + 1, len(order))
    np.minimum.at(ranks, columns[order], np.arange(len(order)))
    return ranks
