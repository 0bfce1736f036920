"""The columns that a formula derives, in ONNX, as `terms.encoder` has them."""

from __future__ import annotations

from functools import reduce
from operator import add, mul

from linbayes.core.errors import InputError
from linbayes.data.schema import UNSEEN
from linbayes.export.onnx_columns import Columns, Inputs, side_by_side
from linbayes.export.onnx_factors import Factors, any_of
from linbayes.export.onnx_graph import Graph, Value
from linbayes.export.onnx_smooths import curves
from linbayes.formula.evaluation import columns_of
from linbayes.terms.encoder import Encoder
from linbayes.terms.plan import Monomial, Plan, Power


def derived_columns(graph: Graph, encoder: Encoder) -> Columns:
    plan = encoder.plan
    if plan.formula.texts:
        raise InputError(
            f"text({plan.formula.texts[0].name}) cannot be exported to ONNX, since a graph cannot find its words. "
            "Fit without that term, or deploy the model file."
        )
    factors = Factors(encoder, Inputs.of(graph, plan.schema, _used(plan)))
    numbers = [_product(factors, monomial) for monomial in plan.monomials if not monomial.categories]
    numbers += curves(factors)
    categories = [monomial for monomial in plan.monomials if monomial.categories]
    codes = [_cells(factors, monomial) for monomial in categories]
    multipliers = [_product(factors, monomial).filled(0.0) if monomial.numbers else None for monomial in categories]
    offset = _offset(factors) if plan.formula.offsets else None
    return Columns(
        ones=factors.inputs.ones(),
        numbers=side_by_side(numbers) if numbers else None,
        codes=codes,
        multipliers=multipliers,
        offset=offset,
        is_refused=any_of(factors.refusals) if factors.refusals else None,
    )


def _used(plan: Plan) -> set[int]:
    """The positions of the table's columns that the formula reads."""
    expressions = [factor.expression for factor in [*plan.numbers.values(), *plan.categories.values()]]
    expressions += plan.formula.offsets
    return {plan.position[name] for expression in expressions for name in columns_of(expression)}


def _product(factors: Factors, monomial: Monomial) -> Value:
    """Of a monomial's numbers."""
    centres = factors.encoder.centres(monomial)
    return reduce(mul, (_power(factors, power) - centres.get(power.label, 0.0) for power in monomial.numbers))


def _power(factors: Factors, power: Power) -> Value:
    factor = power.factor
    x = factors.number(factor.expression)
    if not power.degree:
        return x
    bases = factors.encoder.bases
    _, _, low, high = bases.moments[factor.label]
    place = (x - low) * 2.0 / (high - low or 1.0) - 1.0
    legendre = [factors.inputs.ones(), place]
    for n in range(2, power.degree + 1):  # Bonnet's recursion
        legendre.append(legendre[-1] * place * ((2 * n - 1) / n) - legendre[-2] * ((n - 1) / n))
    return side_by_side(legendre) @ bases.polynomials[factor.label][: power.degree + 1, [power.degree]]


def _cells(factors: Factors, monomial: Monomial) -> Value:
    """The codes of a monomial's categories, crossed. An unseen level outweighs a missing one."""
    keys, *others = (factors.codes(factor) for factor in monomial.categories)
    if not others:
        return keys
    least = keys.op("Min", *others)
    for codes, count in zip(others, factors.encoder.bases.shape(monomial.categories)[1:], strict=True):
        keys = keys * count + codes
    crossing = factors.encoder.crossing(monomial)
    cells = keys.op(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_int64s=[-1, *crossing.keys.tolist()],  # the table may not be empty
        values_int64s=[UNSEEN, *crossing.codes.tolist()],
        default_int64=UNSEEN,
    )
    return least.op("Less", 0).op("Where", least, cells)


def _offset(factors: Factors) -> Value:
    offset = reduce(add, map(factors.number, factors.encoder.plan.formula.offsets))
    factors.refusals.append(offset.is_nan())
    return offset.filled(0.0)
