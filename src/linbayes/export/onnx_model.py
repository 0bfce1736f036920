"""`lb.to_onnx`: a regression's columns, scores and uncertainty as a float64 graph.

No Transpose may feed a MatMul. Before 1.32, onnxruntime fuses the two into an operator that it lacks in float64.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import numpy as np

from linbayes.core.errors import InputError
from linbayes.export import onnx_averages
from linbayes.export.onnx_columns import Columns
from linbayes.export.onnx_encoder import derived_columns
from linbayes.export.onnx_features import Features
from linbayes.export.onnx_graph import Graph, Shape, Value
from linbayes.inference import cloud
from linbayes.inference.predictor import Predictor
from linbayes.inference.probabilities import logits_of, rule_of
from linbayes.models.linear import BayesianLinearRegression
from linbayes.models.logistic import BayesianLogisticRegression

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: object) -> ModelProto:
    """An `onnx.ModelProto` that predicts as the model does.

    A model of numbers fitted on an array takes `X`, float64 (rows, columns). Any other takes one (rows, 1) input
    a column: float64 with NaN for missing (dates as days since 1970), or text with "" for missing.
    With a formula, those are the columns that it uses, and `text(...)` is refused.
    A classifier gives `probabilities`, `score` and `score_sd`; a linear regression, `mean` and `sd`.
    """
    if not isinstance(model, BayesianLogisticRegression | BayesianLinearRegression):
        raise InputError(f"Only logistic and linear regression export to ONNX; got {type(model).__name__}.")
    encoder = model.state_.encoder
    predictor = model.state_.predictor
    design = predictor.design
    basis = predictor.basis
    graph = Graph()
    columns = Columns.of_table(graph, design.schema) if encoder is None else derived_columns(graph, encoder)
    features = Features.of(columns, design)
    mean = features.times(predictor.coef.T)
    if columns.offset is not None:
        mean += columns.offset
    unseen = features.of_unseen(design, predictor.unseen_covariance)
    if predictor.covariance.is_independent:
        spread = features.independent(predictor.covariance) + unseen
        centring = (basis @ basis.T) ** 2
        variance = ((spread + np.zeros(len(basis))) @ centring).op("Max", 0.0)
    else:
        spread = features.joint(predictor.covariance) + unseen.new_axis(2) * np.eye(predictor.dimension)
        variance = ((spread @ basis.T) * basis.T).sum(1).op("Max", 0.0)
    checked = columns.unless_refused
    if noise := predictor.posterior.noise:
        sd = (variance + noise.variance).op("Sqrt")
        return graph.model({"mean": (checked(mean).sum(1), ["rows"]), "sd": (checked(sd).sum(1), ["rows"])}, {})
    outputs: dict[str, tuple[Value, Shape]] = {
        "probabilities": (checked(_probabilities(predictor, features, mean, spread)), ["rows", len(model.classes_)]),
        "score": (checked(mean @ basis.T), ["rows", len(basis)]),
        "score_sd": (checked(variance.op("Sqrt")), ["rows", len(basis)]),
    }
    return graph.model(outputs, {"classes": json.dumps(model.classes_.tolist(), default=str)})


def _probabilities(predictor: Predictor, features: Features, mean: Value, spread: Value) -> Value:
    """As `inference.probabilities` has them. `spread` is independent logits' variances, or else a covariance."""
    basis = predictor.basis
    match rule_of(predictor):
        case "estimate":
            return (mean @ logits_of(basis).T).op("Softmax", axis=1)
        case "independent":
            return onnx_averages.of_independent_logits(mean @ basis.T, spread)
        case "draws":
            size, classes, count = predictor.logit_draws.shape
            logits = features.times(predictor.logit_draws.reshape(size, -1)).op("Reshape", [-1, classes, count])
            return logits.op("Softmax", axis=1).sum(2) / float(count)
        case "sigmoid":
            proba = onnx_averages.of_sigmoid(mean, spread.op("Max", 0.0))
            spread = spread.new_axis(2)
        case "joint":
            proba = onnx_averages.of_softmax(mean, spread, basis)
    return _with_cloud(proba, features, mean, spread, predictor) if predictor.uses_cloud else proba


def _with_cloud(proba: Value, features: Features, mean: Value, cov: Value, predictor: Predictor) -> Value:
    dimension = predictor.dimension
    is_wide = (cov * np.eye(dimension)).sum(2).sum(1).op("Greater", cloud.LEAST_VARIANCE)
    rows = is_wide.op("And", proba.op("ReduceMax", [1], keepdims=0).op("Less", 1 - cloud.LEAST_DOUBT)).nonzero()
    flat = features.times(predictor.directions.T).take(rows, 0)
    layout = np.arange(len(predictor.directions)).reshape(dimension, -1)
    along = flat.take(layout, 1)
    rest = cov.take(rows, 0) * cloud.SLACK - along @ flat.take(layout.T, 1)
    root = along.op("Concat", onnx_averages.cholesky(rest, dimension), axis=2)
    drawn = onnx_averages.over_nodes(mean.take(rows, 0), root, logits_of(predictor.basis), predictor.nodes)
    return proba.op("ScatterND", rows.new_axis(1), drawn + (proba.take(rows, 0) - drawn) * cloud.GAUSSIAN_WEIGHT)
