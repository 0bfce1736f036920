"""The layout of an encoder's columns, with the steps that give interactions the coefficients that R would.

An interaction is fitted with a feature for every cell and with its numbers centred, so that its prior favours no level
and no origin. What that repeats of the lower terms is moved into them for reporting.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np

from linbayes.core.typing import Array
from linbayes.formula.tree import label_of
from linbayes.terms.encoder import Encoder
from linbayes.terms.layout import Component, Layout, Place, Rewrite, Role
from linbayes.terms.plan import Monomial


def layout_of(encoder: Encoder) -> Layout:
    plan = encoder.plan
    monomials = plan.monomials
    owners = [monomial.owner for monomial in monomials]
    roles = {at: _role(encoder, monomial) for at, monomial in enumerate(monomials) if monomial.categories}
    components = []
    for index, group in enumerate(plan.formula.groups):
        columns = [at for at, monomial in enumerate(monomials) if monomial.group == index]
        parts = tuple(slice(at, at + 1) for at in columns)
        components.append(Component("group", label_of(group.by), parts, tuple(roles[at].step for at in columns)))
    for curve in encoder.curves:
        components.append(Component("smooth", curve.name, (slice(len(owners), len(owners) + curve.size),)))
        owners += [curve.smooth.label] * curve.size
    vocabularies = {}
    for column in plan.formula.texts:
        vocabularies[len(owners)] = encoder.bases.vocabularies[column.name]
        components.append(Component("text", f"text({column.name})", (slice(len(owners), len(owners) + 1),)))
        owners.append(f"text({column.name})")
    references = {
        at: encoder.bases.references[role.factors[0]]
        for at, role in roles.items()
        if role.kind in ("plain", "category")
    }
    smooths = {curve.smooth.label for curve in encoder.curves}
    lines = tuple(at for at, monomial in enumerate(plan.fixed) if monomial.numbers and monomial.owner in smooths)
    rewrites, unlisted = _rewrites(encoder)
    return Layout(
        tuple(owners),
        roles,
        references,
        tuple(components),
        vocabularies,
        tuple(rewrites),
        tuple(unlisted),
        lines,
        encoder.plain_splines,
    )


def _role(encoder: Encoder, monomial: Monomial) -> Role:
    centres = encoder.centres(monomial)
    step = span = 1.0
    for power in monomial.numbers:
        mean, sd, low, high = encoder.moments(power)
        centre = centres.get(power.label, 0.0)
        step *= float(np.hypot(sd, mean - centre)) or 1.0
        span *= float(max(high - centre, centre - low))
    factors = tuple(factor.label for factor in monomial.categories)
    role = Role(
        "plain", factors, ":".join(power.label for power in monomial.numbers), sum(centres.values()), step, span
    )
    if monomial.group is not None:
        return role._replace(kind="group")
    if len(monomial.key) > 1:
        return role._replace(kind="interaction")
    is_margin = any(monomial.key < other.key for other in encoder.plan.fixed)
    return role._replace(kind="category") if is_margin or monomial.categories[0].is_category else role


def _rewrites(encoder: Encoder) -> tuple[list[Rewrite], list[Place]]:
    """First the numbers lose their centres. Then, from the highest order down, cells become differences."""
    plan = encoder.plan
    interactions = sorted((each for each in plan.fixed if len(each.key) > 1), key=lambda each: -len(each.key))
    uncentring = Rewrite([], [], np.zeros(0))
    differences = []
    unlisted: list[Place] = []
    for monomial in interactions:
        labels = [factor.label for factor in monomial.categories]
        cells = _places(encoder, monomial.key, labels)
        centres = encoder.centres(monomial)
        for some in (some for count in range(1, len(centres) + 1) for some in combinations(centres, count)):
            factor = float(np.prod([-centres[label] for label in some]))
            step = _rewrite(_places(encoder, monomial.key - {*some}, labels), cells, factor)
            uncentring = Rewrite(
                uncentring.targets + step.targets,
                uncentring.sources + step.sources,
                np.append(uncentring.factors, step.factors),
            )
        differences += _without_cells(encoder, monomial, cells) if len(labels) > 1 else []
        for label in (label for label in labels if monomial.key - {label} in plan.columns):
            axis = labels.index(label)
            reference = cells.take([encoder.bases.levels[label].index(encoder.bases.references[label])], axis)
            lower = _places(encoder, monomial.key - {label}, labels)
            differences += [_rewrite(lower, reference, 1), _rewrite(cells, reference, -1)]
            unlisted += map(tuple, reference.reshape(-1, 2).tolist())
    return [uncentring] * bool(uncentring.targets) + differences, unlisted


def _without_cells(encoder: Encoder, monomial: Monomial, cells: Array) -> list[Rewrite]:
    """A row with a missing level has no cell, so it must not get the one that moves into the lower terms."""
    labels = [factor.label for factor in monomial.categories]
    corner = cells[tuple(encoder.bases.levels[label].index(encoder.bases.references[label]) for label in labels)]
    keys = {label: monomial.key - {*labels} | {label} for label in labels}
    return [
        _rewrite(_places(encoder, key, [label])[-1], corner, -1)
        for label, key in keys.items()
        if key in encoder.plan.columns
    ]


def _places(encoder: Encoder, key: frozenset[str], labels: list[str]) -> Array:
    """A fixed term's places, on a last axis, with an axis for each label; of length 1 if the term lacks it."""
    column = encoder.plan.columns[key]
    levels = np.zeros([1] * len(labels), int)
    if column is not None and (factors := encoder.plan.fixed[column].categories):
        own = [factor.label for factor in factors]
        grid = encoder.crossing(encoder.plan.fixed[column]).codes.reshape(encoder.bases.shape(factors))
        grid = np.append(grid, len(grid)) if len(labels) == 1 else grid  # missing cells have a slope of their own
        grid = grid.transpose([own.index(label) for label in labels if label in own])
        levels = np.expand_dims(grid, [axis for axis, label in enumerate(labels) if label not in own])
    return np.stack([np.full_like(levels, encoder.schema.width if column is None else column), levels], axis=-1)


def _rewrite(targets: Array, sources: Array, factor: float) -> Rewrite:
    targets, sources = (each.reshape(-1, 2) for each in np.broadcast_arrays(targets, sources))
    return Rewrite(
        list(map(tuple, targets.tolist())), list(map(tuple, sources.tolist())), np.full(len(targets), factor)
    )
