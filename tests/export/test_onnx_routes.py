"""Every kind of graph loads and predicts at each level of optimisation, and reads levels as Python does."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linbayes as lb
from linbayes.data.schema import MISSING, UNSEEN
from linbayes.export.onnx_graph import Graph
from linbayes.export.onnx_levels import level_codes

pytestmark = pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")

LEVELS = onnxruntime.GraphOptimizationLevel


def session(proto, level=LEVELS.ORT_ENABLE_ALL):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


@pytest.mark.parametrize("classes", [0, 2, 3, 9])
@pytest.mark.parametrize(("rows", "groups"), [(27, 4), (1500, 4), (6000, 3000)], ids=["few", "many", "wide"])
def test_routes(classes, rows, groups):
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    score = x + random.logistic(size=rows)
    frame = pd.DataFrame({"x": x, "group": [f"g{row % groups}" for row in range(rows)]})
    if classes:
        model = lb.BayesianLogisticRegression(lb.Normal(2)).fit(frame, score.argsort().argsort() * classes // rows)
    else:
        model = lb.BayesianLinearRegression().fit(frame, score)
    new = frame[:20].assign(x=x[:20] * np.geomspace(0.01, 100, 20))
    expected = model.predict_proba(new) if classes else model.predict(new)
    proto = lb.to_onnx(model)
    for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_BASIC, LEVELS.ORT_ENABLE_ALL):
        runtime = session(proto, level)
        for count in (1, 20):
            inputs = {name: np.asarray(new[name])[:count, None] for name in new}
            assert_allclose(runtime.run(None, inputs)[0], expected[:count], atol=1e-6)
    # Newer runtimes cope with this, so look for it too.
    transposed = {node.output[0] for node in proto.graph.node if node.op_type == "Transpose"}
    assert not [node for node in proto.graph.node if node.op_type == "MatMul" and transposed & set(node.input)]


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        ([False, True], [True, "True", "true", "TRUE", " tRuE ", "false", 1, 0, 1.0, 0.0, "yes", 2]),
        (["FALSE", "TRUE"], [True, False, "true", "False"]),
        ([0, 1, 20], [1, 1.0, "1", " 20", 20.0, True, False, 3, 1.5]),
        ([-1.0, 2.5], [-1, -1.0, "-1", 2.5, "2.5 "]),
        (["1", "b"], [1, 1.0, "B"]),
        (
            ["New York", "Rome"],
            ["new york", " NEW   YORK ", "rome ", "New", "New York City", "newyork", "a b c d", " "],
        ),
        (["Aa", "aa", "b"], ["Aa", "aa", "AA", " aa", "B"]),
        (["Zürich", "Straße", "Москва", "서울"], ["ZÜRICH", "zürich ", "STRASSE", "москва", "МОСКВА", " 서울", "😀"]),
        ([" a", "word " * 20], ["a", "A", "word " * 20, "word"]),
    ],
)
def test_levels_are_read_as_python_reads_them(levels, cells):
    codes = np.arange(40 * len(levels)) % len(levels)
    frame = pd.DataFrame({"g": pd.Categorical.from_codes(codes, levels)})
    model = lb.BayesianLinearRegression().fit(frame, codes**2 + np.random.default_rng(0).normal(size=len(codes)))
    expected = [model.predict(pd.DataFrame({"g": pd.Categorical([cell])}), return_std=True) for cell in cells]
    found = session(lb.to_onnx(model)).run(None, {"g": np.array([[str(cell)] for cell in cells], object)})
    assert_allclose(found, np.hstack(expected), atol=1e-8)


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([], []),
        (["no", "yes"], [0, 1]),
        (["", " ", "YES", "yes   ", "  No", "yes no", "yes  no  "], [MISSING, UNSEEN, 1, 1, 0, UNSEEN, UNSEEN]),
    ],
)
def test_the_codes(cells, codes):
    graph = Graph()
    found = level_codes(graph.input("cells", onnx.TensorProto.STRING, ["rows"]), ["no", "yes"])
    proto = graph.model({"codes": (found.op("Cast", to=onnx.TensorProto.DOUBLE), ["rows"])}, {})
    assert session(proto).run(None, {"cells": np.array(cells, object)})[0].tolist() == codes


@pytest.mark.parametrize("count", [20, 600])
def test_groups_with_their_means(count):
    random = np.random.default_rng(0)
    group = random.integers(count, size=3000)
    frame = pd.DataFrame({"x": random.normal(size=3000) + group / count, "group": [f"g{each}" for each in group]})
    frame["kind"] = np.where(random.random(3000) < group / count, "p", "q")
    model = lb.BayesianLinearRegression().fit(frame, frame.x + 3 * group / count + random.normal(size=3000))
    new = frame[:6].assign(group=["g1", "new", "", "g2", "new", "new"], kind=["p", "q", "p", "r", "r", ""])
    found = session(lb.to_onnx(model)).run(None, {name: np.asarray(new[name])[:, None] for name in new})
    assert_allclose(found, model.predict(new.replace("", None), return_std=True), atol=1e-9)
