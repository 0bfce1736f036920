"""Files of format versions 1 and 2, converted as they are read. They named each record after its Python class."""

import re
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from linbayes.core.typing import Array
from linbayes.linalg import cubature
from linbayes.storage.tree import build_record

Fields = dict[str, Any]

_TAGS = {
    "Census": "counts",
    "ClassMoments": "class_moments",
    "ClassScatter": "class_scatter",
    "ClassTotals": "class_totals",
    "ColumnMoments": "moments",
    "FlagCounts": "flag_counts",
    "GenerativeFit": "generative_model",
    "Histogram": "histogram",
    "Histograms": "histograms",
    "LevelCounts": "level_counts",
    "MEstimate": "m_estimate",
    "Normal": "normal_prior",
    "PooledScatter": "pooled_scatter",
    "Recipe": "recipe",
    "Schema": "columns",
    "ScoreSample": "score_sample",
    "Survey": "statistics",
    "Tally": "tally",
    "TokenCounts": "token_counts",
    "WordCounts": "word_counts",
}
_ADDED: dict[str, Fields] = {
    "Schema": {"orders": {}, "spans": {}, "conventions": {}, "left_out": {}, "companions": {}},
    "Census": {"is_sparse": False},
    "GenerativeFit": {"ranges": None},
}
_PARTS_OF_A_REGRESSION = {
    "Adjustment",
    "Design",
    "Draws",
    "Expansion",
    "Gaussian",
    "Noise",
    "Posterior",
    "Quadratic",
    "Root",
}
_METHODS = {  # by words in the description, the first that it has
    "Hamiltonian": "sampler",
    "expectation propagation": "propagation",
    "corrected": "corrected",
    "least squares": "least squares",
    "Laplace": "laplace",
    "exact": "exact",
}


def from_version_2(name: str, fields: Fields) -> Any:
    """What stands in version 3 for a record of version 1 or 2."""
    if name == "RegressionFit":
        return _regression(fields)
    if name in _PARTS_OF_A_REGRESSION:
        return fields
    if name == "Recipe" and fields["smoothing"] and not {"shared", "per_class"}.isdisjoint(fields["columns"]):
        fields = fields | {"smoothing": build_record("version_2_prior", {})}
    return build_record(_TAGS[name], _ADDED.get(name, {}) | fields)


def _regression(fit: Fields) -> Fields:
    design = fit["design"]
    posterior = fit["posterior"]
    classes, dimension = fit["basis"].shape
    if design["schema"].classes is not None:
        family = "categorical" if classes > 1 else "bernoulli"
    else:
        family = "poisson" if posterior["noise"] is None else "gaussian"
    terms = [
        {"kind": "linear"} | {name: design[name] for name in ("centre", "fill", "indicated")},
        {"kind": "intercept", "is_fitted": design["intercept"]},
    ]
    prior = _prior(fit["prior"])
    schema = design["schema"]
    for column, frequencies in zip(schema.category_at, design["shares"], strict=True):
        is_group = prior["name"] in ("evidence", "ard") and len(schema.levels[column]) > 10
        reference = None if is_group else 0
        terms.append({"kind": "category", "column": column, "frequencies": frequencies, "reference": reference})
    if posterior["skewness"] is not None:
        posterior = posterior | {"skewness": _against_references(posterior["skewness"], schema, terms)}
    return {
        "family": family,
        "has_offset": fit["has_offset"],
        "statistics": fit["survey"],
        "terms": terms,
        "prior": prior,
        "posterior": _posterior(posterior, dimension),
        "summary": _summary(fit["likelihood"]),
        "class_moments": None,
        "products": None,
        "sandwich": None,
        "formula": None,
    }


def _against_references(skewness: Array, schema: Any, terms: list[Fields]) -> Array:
    """Every level was listed, against the average. A difference gets half the difference of the two skewnesses, which
    is exact for two levels.
    """
    linear, intercept, *categories = terms
    of_levels = ([term["column"]] * len(term["frequencies"]) for term in categories)
    columns = np.sort(np.concatenate([schema.number_at, schema.number_at[linear["indicated"]], *of_levels]))
    compared = [term["column"] for term in categories if term["reference"] == 0][0 if intercept["is_fitted"] else 1 :]
    skewness = skewness.copy()
    for column in compared:
        levels = np.flatnonzero(columns == column)
        skewness[:, levels] = (skewness[:, levels] - skewness[:, levels[:1]]) / 2
    return np.delete(skewness, np.searchsorted(columns, compared), axis=1)


def _prior(words: str) -> Fields:
    """Only its description was kept, and only that is needed."""
    scale = re.search(r"[\d.]+(e[-+]\d+)?", words)
    name = re.split("[ ,]", words)[0]
    unknown = {"mean": np.zeros(0), "sd": np.zeros(0), "scarcity": 0.0}
    return {"name": name, "scale": float(scale[0]) if scale else 2.5} | unknown


def _posterior(old: Fields, dimension: int) -> Fields:
    """There were two Gaussians: one had the coefficients' moments, and the other, if it differed, predicted."""
    moments = old["gaussian"]
    gaussian = old["predictive"] or moments
    is_diagonal = gaussian["factor"].ndim == 1
    noise = old["noise"] and {
        "variances": old["noise"]["variances"],
        "probabilities": old["noise"]["chances"],
        "dependence": old["noise"]["share"],
        "freedom": old["noise"]["freedom"],
    }
    new = {
        "mean": gaussian["mean"],
        "log_evidence": old["log_evidence"],
        "diagnostics": _diagnostics(old, is_diagonal),
        "noise": noise,
        "skewness": old["skewness"],
        "cloud": None,
        "coef_scale": 1.0,
        "held_out": None,
        "variances": None,
        "freedom": (),
    }
    if is_diagonal:  # with one variance for all predictors, and in the ratio of sds that its rows had shown
        variance = (gaussian["factor"].reshape(dimension, -1) ** 2).mean(axis=0, keepdims=True)
        covariance = {"kind": "independent", "variance": variance, "axes": None}
        return new | {"covariance": covariance, "coef_scale": float(moments["factor"][0] / gaussian["factor"][0])}
    cloud = None if old["predictive"] is None else _cloud(gaussian, moments, old["draws"])
    return new | {"covariance": {"kind": "dense", "factor": gaussian["factor"]}, "cloud": cloud}


def _cloud(gaussian: Fields, moments: Fields, draws: Fields | None) -> Fields:
    """The sampler's draws if they were kept, or else points with the moments that they had."""

    def whitened(moves: Array) -> Array:
        return solve_triangular(gaussian["factor"], moves, lower=True)

    shift = whitened(moments["mean"] - gaussian["mean"])
    if draws is not None:
        count = draws["directions"].shape[1]
        axes = whitened(draws["directions"].mT.reshape(-1, count)).T
        return {"axes": axes, "points": draws["nodes"][:count], "mean": axes @ shift, "predicts": True}
    root = whitened(moments["factor"])
    variances, vectors = np.linalg.eigh(root @ root.T)
    differs = abs(variances - 1) > 1e-8
    axes = vectors[:, differs].T
    points = np.sqrt(variances[differs, None]) * cubature.sobol(len(axes), 8192)[0] + (axes @ shift)[:, None]
    return {"axes": axes, "points": points, "mean": axes @ shift, "predicts": False}


def _diagnostics(old: Fields, is_diagonal: bool) -> Fields:
    words = old["method"]

    def number(before: str) -> float | None:
        found = re.search(before + r" (\d[\d,]*\.?\d*(e[-+]\d+)?)", words)
        return float(found[1].replace(",", "")) if found else None

    rows = number("propagation on")
    return {
        "method": next(method for sign, method in _METHODS.items() if sign in words),
        "solver": "diagonal" if is_diagonal else "dense",
        "rows": None if rows is None else int(rows),
        "last_change": number("last change"),
        "skewness": number("greatest skewness"),
        "skewness_bound": number("skewness below"),
        "mean_error": number("within about"),
    }


def _summary(old: Fields) -> Fields:
    if "origin" in old:
        return {"kind": "root"} | old
    quadratic = old["quadratic"]
    matrix = quadratic["hessian"]
    if matrix.ndim == 1:
        each = np.arange(len(matrix) + 1)
        matrix = {"values": matrix, "columns": each[:-1], "starts": each}
    return {
        "kind": "expansion",
        "point": old["point"],
        "value": quadratic["value"],
        "gradient": quadratic["gradient"],
        "curvature": [{"matrix": matrix, "basis": None, "classes": None}],
    }
