"""A fitted regression as the plain data of a model file, and back. docs/deployment.md lists the fields.

Compiled loops check no bounds, so every array that comes from a file has its type and shape checked here.
"""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from scipy import sparse

from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Matrix
from linbayes.data.moments import Survey
from linbayes.families.base import Family
from linbayes.families.bernoulli import Bernoulli
from linbayes.families.categorical import Categorical
from linbayes.families.gaussian import Gaussian
from linbayes.families.noise import Noise
from linbayes.families.poisson import Poisson
from linbayes.inference.class_moments import ClassMoments
from linbayes.inference.cloud import Cloud
from linbayes.inference.diagnostics import Diagnostics
from linbayes.inference.expansion import Expansion
from linbayes.inference.fit import RegressionFit
from linbayes.inference.marginalisation import LEVELS
from linbayes.inference.posterior import Posterior
from linbayes.inference.prior import Prior
from linbayes.inference.recalibration import STRETCHES
from linbayes.inference.roots import Root
from linbayes.inference.sandwich import Sandwich
from linbayes.linalg.features import Features
from linbayes.solvers.base import Covariance
from linbayes.solvers.block import BlockCovariance
from linbayes.solvers.curvature import Curvature
from linbayes.solvers.dense import DenseCovariance
from linbayes.solvers.gram import Gram
from linbayes.solvers.low_rank import IndependentCovariance, LowRankCovariance
from linbayes.terms.arrangement import layout_of
from linbayes.terms.category import Category
from linbayes.terms.design import Design
from linbayes.terms.encoder import Encoder
from linbayes.terms.group_means import GroupMeans
from linbayes.terms.intercept import Intercept
from linbayes.terms.layout import Role
from linbayes.terms.linear import Linear

Fields = dict[str, Any]

_FAMILIES: dict[str, Family] = {family.name: family for family in (Bernoulli(), Gaussian(), Poisson())}
_NOISE = ("variances", "probabilities", "dependence", "freedom")
_CLOUD = ("axes", "points", "mean", "predicts")


def saved(fit: RegressionFit) -> Fields:
    design = fit.design
    posterior = fit.posterior
    prior = fit.prior
    is_reusable = isinstance(posterior.covariance, DenseCovariance)  # only then does an update compare priors
    return {
        "family": fit.family.name,
        "has_offset": fit.has_offset,
        "statistics": fit.survey,
        "terms": [
            {"kind": "linear"} | _picked(design.linear, ("centre", "fill", "indicated")),
            {"kind": "intercept", "is_fitted": design.intercept.is_fitted},
            *(
                {"kind": "category"} | _picked(term, ("column", "frequencies", "reference"))
                for term in design.categories
            ),
            *({"kind": "group_means"} | _picked(term, ("column", "by_level", "from_row")) for term in design.means),
        ],
        "prior": _picked(prior, ("name", "scale", "scarcity"))
        | {name: getattr(prior, name) if is_reusable else np.zeros(0) for name in ("mean", "sd")},
        "posterior": _picked(
            posterior, ("mean", "log_evidence", "skewness", "coef_scale", "held_out", "variances", "freedom")
        )
        | {
            "covariance": _saved_covariance(posterior.covariance),
            "diagnostics": asdict(posterior.diagnostics),
            "noise": posterior.noise and _picked(posterior.noise, _NOISE),
            "cloud": posterior.cloud and _picked(posterior.cloud, _CLOUD),
        },
        "summary": _saved_summary(fit.summary),
        "formula": fit.encoder and _picked(fit.encoder, ("text", "table", "bases")),
        "class_moments": fit.class_moments and _saved_moments(fit.class_moments),
        "products": fit.products,
        "sandwich": fit.sandwich and _picked(fit.sandwich, ("unit", "features", "meat")),
    }


def loaded(fields: Fields) -> RegressionFit:
    survey: Survey = fields["statistics"]
    family = Categorical(len(survey.class_counts)) if fields["family"] == "categorical" else _FAMILIES[fields["family"]]
    given = fields["prior"]
    prior = Prior(
        str(given["name"]),
        _array(given["mean"], None),
        _array(given["sd"], None),
        family.dimension,
        float(given["scale"]),
        scarcity=float(given["scarcity"]),
    )
    encoder = fields["formula"] and Encoder(*(fields["formula"][name] for name in ("text", "table", "bases")))
    design = _design(fields["terms"], survey, prior.name == "flat", encoder)
    posterior = _posterior(fields["posterior"], family, design)
    summary = _summary(fields["summary"], family.dimension, design.size)
    moments = fields["class_moments"] and _moments(fields["class_moments"], family.dimension, design.size)
    sandwich = fields["sandwich"] and _sandwich(fields["sandwich"], family.dimension, design.size)
    products = None if fields["products"] is None else _array(fields["products"], len(design.fixed), design.size)
    has_offset = bool(fields["has_offset"])
    return RegressionFit(
        survey, design, family, summary, (prior, posterior), has_offset, moments, products, sandwich, encoder
    )


def _design(terms: list[Fields], survey: Survey, is_flat: bool, encoder: Encoder | None) -> Design:
    linear, intercept, *others = terms
    categories = [term for term in others if term["kind"] == "category"]
    schema = survey.census.schema
    if encoder and (encoder.schema.names, encoder.schema.levels, encoder.schema.kinds) != (
        schema.names,
        schema.levels,
        schema.kinds,
    ):
        raise InputError("the formula does not match the columns")
    layout = layout_of(encoder) if encoder else None
    roles = [layout.roles[term["column"]] if layout else Role() for term in categories]
    numbers = len(schema.number_at)
    indicated = np.arange(numbers)[linear["indicated"]]
    design = Design(
        schema,
        Linear(_array(linear["centre"], numbers), _array(linear["fill"], numbers), indicated),
        Intercept(bool(intercept["is_fitted"])),
        tuple(
            Category(term["column"], _array(term["frequencies"], None), term["reference"], role)
            for term, role in zip(categories, roles, strict=True)
        ),
        is_flat,
        layout=layout,
    )
    extra = {term.size - len(schema.levels[term.column]) for term in design.categories}
    if [term.column for term in design.categories] != schema.category_at or extra - {0, 1}:
        raise InputError("the terms do not match the columns")
    if not all(term.reference is None or term.reference in range(term.size) for term in design.categories):
        raise InputError("a reference is not one of its category's levels")
    return replace(design, means=tuple(_group_means(term, design) for term in others[len(categories) :]))


def _group_means(fields: Fields, design: Design) -> GroupMeans:
    levels = design.levels_of[fields["column"]]
    by_level = _array(fields["by_level"], None, levels.stop - levels.start)
    return GroupMeans(fields["column"], by_level, _array(fields["from_row"], len(by_level), len(design.fixed)))


def _posterior(fields: Fields, family: Family, design: Design) -> Posterior:
    covariance = _covariance(fields["covariance"], family.basis, design.size)
    noise = fields["noise"] and Noise(*(fields["noise"][name] for name in _NOISE))
    cloud = fields["cloud"] and Cloud(*(fields["cloud"][name] for name in _CLOUD))
    if cloud:
        _array(cloud.axes, None, covariance.rank)
    return Posterior(
        _array(fields["mean"], None),
        covariance,
        float(fields["log_evidence"]),
        Diagnostics(**fields["diagnostics"]),
        noise or None,
        None if fields["skewness"] is None else _array(fields["skewness"], len(family.basis), None),
        cloud or None,
        float(fields["coef_scale"]),
        None if fields["held_out"] is None else _array(fields["held_out"], len(STRETCHES)),
        None if fields["variances"] is None else _array(fields["variances"], None, len(LEVELS)),
        tuple(map(float, fields["freedom"])),
    )


def _saved_covariance(covariance: Covariance) -> Fields:
    match covariance:
        case DenseCovariance():
            return {"kind": "dense", "factor": covariance.factor}
        case IndependentCovariance():
            return {"kind": "independent", "variance": covariance.variance, "axes": covariance.axes}
        case LowRankCovariance():
            parts = {"core": _saved_covariance(covariance.core), "rest": _saved_covariance(covariance.rest)}
            return {"kind": "low_rank", "loadings": covariance.loadings} | parts
    assert isinstance(covariance, BlockCovariance)
    return {
        "kind": "block",
        "is_level": covariance.is_level,
        "core": _saved_covariance(covariance.core),
        "dense_coupling": covariance.coupling.dense,
        "sparse_coupling": _saved_matrix(covariance.coupling.sparse),
        "variance": covariance.variance,
        "root": _saved_matrix(covariance.root),
    }


def _covariance(fields: Fields, basis: Array, size: int) -> Any:
    """Of `size` features."""
    match fields["kind"]:
        case "dense":
            return DenseCovariance(_array(fields["factor"], *[size * basis.shape[1]] * 2), basis)
        case "independent":
            variance = _array(fields["variance"], None, size)
            axes = None if fields["axes"] is None else _array(fields["axes"], len(variance), None, size)
            return IndependentCovariance(variance, basis, axes)
        case "low_rank":
            loadings = _array(fields["loadings"], None, size)
            core = _covariance(fields["core"], basis, len(loadings))
            return LowRankCovariance(loadings, core, _covariance(fields["rest"], basis, size))
        case "block":
            is_level = _array(fields["is_level"], size, dtype=bool)
            levels = int(is_level.sum())
            core = _covariance(fields["core"], basis, size - levels)
            dense = _array(fields["dense_coupling"], None, levels)
            links = (
                _matrix(fields["sparse_coupling"], levels, core.size - len(dense)) if core.size != len(dense) else None
            )
            coupling = Features(core.size, dense, slice(0, len(dense)), links, slice(len(dense), core.size))
            root = None if fields["root"] is None else sparse.csr_array(_matrix(fields["root"], levels, levels))
            return BlockCovariance(core, coupling, _array(fields["variance"], levels), is_level, root)
    raise InputError(f"no covariance is {fields['kind']!r}")


def _saved_summary(summary: Expansion | Root) -> Fields:
    if isinstance(summary, Root):
        return {"kind": "root", "matrix": summary.matrix, "origin": summary.origin}
    parts = [
        {"matrix": _saved_matrix(part.matrix), "basis": part.basis, "classes": part.classes}
        for part in summary.curvature.grams
    ]
    return {"kind": "expansion", "curvature": parts} | _picked(summary, ("point", "value", "gradient"))


def _summary(fields: Fields, dimension: int, size: int) -> Expansion | Root:
    if fields["kind"] == "root":
        return Root(_array(fields["matrix"], None, size + 1), float(fields["origin"]))
    parts = []
    for part in fields["curvature"]:
        basis = None if part["basis"] is None else _array(part["basis"], None, size)
        classes = None if part["classes"] is None else _array(part["classes"], dimension, dimension)
        side = (size if basis is None else len(basis)) * (dimension if classes is None else 1)
        parts.append(Gram(_matrix(part["matrix"], side, side), dimension, basis, classes))
    point = _array(fields["point"], dimension * size)
    return Expansion(point, float(fields["value"]), _array(fields["gradient"], len(point)), Curvature(tuple(parts)))


def _saved_moments(moments: ClassMoments) -> Fields:
    return {
        "grams": [_saved_matrix(gram.matrix) for gram in moments.grams],
        "shares": moments.shares,
        "anchor": moments.anchor and _saved_summary(moments.anchor),
    }


def _moments(fields: Fields, dimension: int, size: int) -> ClassMoments:
    anchor = fields["anchor"] and _summary(fields["anchor"], dimension, size)
    if len(fields["grams"]) not in (1, dimension + 1) or not isinstance(anchor, Expansion | None):
        raise InputError("the moments do not match the classes")
    grams = tuple(Gram(_matrix(each, size, size)) for each in fields["grams"])
    return ClassMoments(grams, _array(fields["shares"], dimension + 2), anchor)


def _sandwich(fields: Fields, dimension: int, size: int) -> Sandwich:
    features = np.arange(size)[fields["features"]]
    side = dimension * len(features)
    return Sandwich(
        float(fields["unit"]), features, None if fields["meat"] is None else _array(fields["meat"], 2, side, side)
    )


def _saved_matrix(matrix: "Matrix | None") -> Array | Fields | None:
    if not isinstance(matrix, sparse.sparray):
        return matrix
    return {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}


def _matrix(fields: Array | Fields, rows: int, columns: int) -> Matrix:
    if not isinstance(fields, dict):
        return _array(fields, rows, columns)
    matrix = sparse.csr_array((_array(fields["values"], None), fields["columns"], fields["starts"]), (rows, columns))
    matrix.check_format(full_check=True)
    return matrix


def _array(value: Any, *shape: int | None, dtype: type = float) -> Array:
    """None in the shape is any length."""
    fits = isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == len(shape)
    if not fits or any(wanted not in (None, length) for wanted, length in zip(shape, value.shape, strict=True)):
        raise InputError(f"an array is not of {dtype.__name__} with shape {shape}")
    return value


def _picked(source: object, names: tuple[str, ...]) -> Fields:
    return {name: getattr(source, name) for name in names}
