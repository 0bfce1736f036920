"""What a formula makes of the table's columns, and which of its coefficients can be read on their own."""

from typing import Any

from linbayes.formula.evaluation import columns_of
from linbayes.inference.term_sets import columns_read, term_sets
from linbayes.terms.encoder import Encoder
from linbayes.terms.plan import Monomial


def encoder_of(model: Any) -> Encoder | None:
    """Of a regression that was fitted with a formula."""
    return getattr(getattr(model, "state_", None), "encoder", None)


def column_kinds(model: Any) -> dict[str, str]:
    """Where a formula departs from the table's own kinds: "category", "group", "offset" or "unused"."""
    if (encoder := encoder_of(model)) is None:
        return {}
    plan = encoder.plan
    kinds = dict.fromkeys(plan.schema.column_names, "unused")
    kinds |= {name: "offset" for expression in plan.formula.offsets for name in columns_of(expression)}
    kinds |= {name: "group" for each in plan.varying for name in columns_read(*each.categories)}
    kinds |= {name: "category" for each in plan.fixed for name in columns_read(*each.categories)}
    as_they_are = {*columns_read(*plan.numbers.values()), *(column.name for column in plan.formula.texts)}
    return {name: kind for name, kind in kinds.items() if name not in as_they_are}


def conditions(model: Any) -> list[str | None]:
    """For each of `coef_names_`, where it holds, such as "where x=0", or "" for everywhere.

    It is None for a coefficient that says nothing alone: a smooth's or a polynomial's, or a written group's level.
    """
    if (encoder := encoder_of(model)) is None:
        return [""] * len(model.coef_names_)
    plan = encoder.plan
    smooths = plan.formula.smooths
    curved = {*columns_read(*(factor for smooth in smooths for factor in (*smooth.factors, smooth.by)))}
    interactions = [each for each in plan.fixed if len(each.key) > 1]

    def condition(monomial: Monomial) -> str | None:
        columns = columns_read(*monomial.categories, *(power.factor for power in monomial.numbers))
        if curved.intersection(columns) or any(power.degree for power in monomial.numbers):
            return None
        labels = {label for each in interactions if monomial.key < each.key for label in each.key - monomial.key}
        held = ", ".join(f"{label}={encoder.bases.references.get(label, 0)}" for label in sorted(labels))
        return f"where {held}" if held else "interaction" * (len(monomial.key) > 1)

    fit = model.state_
    found = dict(enumerate(map(condition, plan.fixed))) | {term.column: "" for term in fit.design.words}
    return [found.get(column) for column in fit.design.column_of[fit.contrasts.order[:-1]].tolist()]


def entangled(model: Any) -> set[str]:
    """The coefficients that are not the whole effect of changing one number or one level."""
    if (encoder := encoder_of(model)) is None:
        return set()
    fit = model.state_
    fixed = encoder.plan.fixed
    sets = [each for each in term_sets(fit) if each.kind not in ("group", "words")]
    shared = {name for each in sets if len(each.columns) > 1 for name in each.columns}
    alone = {each.derived[0] for each in sets if len(each.derived) == 1 and shared.isdisjoint(each.columns)}
    alone = {at for at in alone if not fixed[at].categories or fixed[at].label in model.references_}
    columns = fit.design.column_of[fit.contrasts.order[:-1]].tolist()
    return {name for name, column in zip(model.coef_names_, columns, strict=True) if column not in alone}
