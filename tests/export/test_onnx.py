import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linbayes as lb

Linear, Logistic = lb.BayesianLinearRegression, lb.BayesianLogisticRegression


def run(proto, inputs):
    onnx.checker.check_model(proto, full_check=True)
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, inputs)


def check(model, X, inputs):
    outputs = run(lb.to_onnx(model), inputs)
    if isinstance(model, Linear):
        assert_allclose(outputs, model.predict(X, return_std=True), atol=1e-8)
    else:
        assert_allclose(outputs[0], model.predict_proba(X), atol=1e-6)
    return outputs


def target(model, score, classes):
    return (
        score
        if isinstance(model, Linear)
        else np.digitize(score, [0, 1, -1][: classes - 1] if classes < 4 else [-1, 0, 1])
    )


CASES = [(Linear(), 0), (Logistic(), 2), (Logistic(), 4), (Logistic(prior=None), 2), (Logistic(prior=None), 3)]


@pytest.mark.parametrize(("model", "classes"), CASES, ids=repr)
def test_arrays(model, classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    model.fit(X, target(model, X[:, 0] + random.logistic(size=200), classes))
    new = X * np.geomspace(0.01, 3000, 200)[:, None]
    new[5, 1] = np.nan
    check(model, new[:1], {"X": new[:1]})
    outputs = check(model, new, {"X": new})
    if classes > 2:
        assert_allclose(outputs[2][:50], model.sample_scores(new[:50], 20_000, 0).std(axis=0), rtol=0.05)


@pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")
@pytest.mark.parametrize(("model", "classes"), CASES[:3], ids=repr)
@pytest.mark.parametrize("levels", [4, 4000])
def test_tables(model, classes, levels):
    random, rows = np.random.default_rng(0), 100 + 2 * levels
    x, days = random.normal(size=rows), random.integers(18_000, 19_000, rows)
    frame = pd.DataFrame(
        {
            "mean": x,
            "g": random.integers(levels, size=rows).astype(str),
            "day": pd.to_datetime(days, unit="D"),
            "flag": x > 1,
        }
    )
    frame.loc[3, "mean"] = np.nan
    model.fit(frame, target(model, x + random.logistic(size=rows), classes))
    new = frame[:50].copy()
    new.loc[[0, 1], "g"] = ["unseen", None]
    cells = {"mean": new["mean"], "g": new["g"].fillna(""), "day": days[:50] * 1.0, "flag": new["flag"].astype(str)}
    check(model, new, {name: np.asarray(column)[:, None] for name, column in cells.items()})


@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_that_predicts_from_draws(classes):
    X = np.random.default_rng(0).normal(size=(60, 25))
    model = Logistic(lb.Normal(3)).fit(X[:20], np.arange(20) % classes)
    assert "and the predictions" in model.summary()
    check(model, X, {"X": X})
    check(model, 0 * X[:1], {"X": 0 * X[:1]})


def test_the_command(tmp_path, capsys):
    from linbayes.cli import main

    model, path = Linear().fit(pd.DataFrame({"g": list("abab")}), [1, 2, 1.5, 3]), str(tmp_path / "m.lbm")
    model.save(path)
    assert main(["export", path, "--out", str(tmp_path / "m.onnx")]) == 0
    [mean, _] = run(onnx.load(tmp_path / "m.onnx"), {"g": np.array([["b"]], object)})
    assert_allclose(mean, model.predict(pd.DataFrame({"g": ["b"]})))
    assert main(["export", path, "--out", path]) == 1
    assert "is an input" in capsys.readouterr().err
