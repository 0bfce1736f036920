"""A formula's graph takes the table's own columns, and predicts as Python does."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import linbayes as lb
from linbayes.solvers.choice import Shape

pytestmark = pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")

Linear, Logistic = lb.BayesianLinearRegression, lb.BayesianLogisticRegression
LEVELS = onnxruntime.GraphOptimizationLevel.__members__.values()


def table(rows=300, has_gaps=False, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": 50 + random.normal(size=rows),
            "z": random.uniform(1, 5, rows),
            "w": random.random(rows),
            "two": random.integers(2, size=rows) * 1.0,
            "id": random.integers(16, size=rows) * 1.0,
            "a": random.choice(list("pqr"), rows),
            "b": random.choice(["no", "yes"], rows),
        }
    )
    frame.loc[frame.a == "r", "b"] = "no"  # so that one cell never occurs
    frame["many"] = [f"m{each:.0f}" for each in frame.id + frame.z]
    eta = (frame.x - 50) * np.sin(frame.id) + np.cos(frame.id) + np.sin(2 * frame.z) + frame.w * (frame.a == "q")
    y = eta + random.normal(size=rows)
    if has_gaps:
        frame = frame.mask(random.random(frame.shape) < 0.08).assign(w=frame.w)
    return frame.assign(y=y, event=random.random(rows) < expit(eta), kind=np.digitize(y, [-0.7, 0.7]))


def new_rows():
    """With missing cells, unseen levels and cells, and numbers at and beyond both ends of their ranges."""
    new = table(80, has_gaps=True, seed=1)
    new.loc[:9, "z"] = [0.01, 0.9, 5.1, 7, 40, table().z.min(), table().z.max(), 3, np.nan, np.nan]
    new.loc[5:9, "w"] = [-0.5, 1e-20, 0, 1, 3]
    new.loc[::7, "id"] = [-1, 2.5, 99] * 4
    new.loc[::9, "a"] = "new"
    new.loc[::11, "many"] = "new"
    new.loc[20:23, ["a", "b"]] = [["r", "yes"], ["new", None], [None, "new"], [None, None]]
    return new


def run(proto, rows, level=onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    if isinstance(rows, np.ndarray):
        return session.run(None, {"X": rows})
    inputs = {}
    for each in session.get_inputs():
        column = rows[each.name]
        cells = column.to_numpy(float) if each.type == "tensor(double)" else column.fillna("").to_numpy(object)
        inputs[each.name] = cells[:, None]
    return session.run(None, inputs)


def check(model, new):
    proto = lb.to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    is_linear = isinstance(model, Linear)
    expected = model.predict(new, return_std=True) if is_linear else model.predict_proba(new)
    for level in LEVELS:
        outputs = run(proto, new, level)
        if is_linear:
            assert_allclose(outputs, expected, rtol=1e-9, atol=1e-9)
        else:
            assert_allclose(outputs[0], expected, atol=1e-6)
    assert_allclose(run(proto, new[:1])[0], outputs[0][:1], atol=1e-9)
    return [each.name for each in proto.graph.input]


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        "log(z) + sqrt(x) + log1p(w) + I(-z^2 / x + 2^w - z^0 * w) + poly(z, 3):two + offset(w) + offset(w / 4)",
        "a * b * x + C(two) * z + C(id)",
        "(x + z | id) + (1 | a:b) + (0 + w | a:two) + (z || many)",
        "many + a * x + z",
        "s(z) + s(w, by=a, k=5) + s(x, by=z, k=4) + s(two)",
        "s(z, period=2, k=5) + s(w, period=1, by=b) + s(x, period=3, by=two)",
        "s(z, w) + s(x, two, k=4, by=b)",
    ],
)
def test_terms(formula, has_gaps):
    check(Linear(formula=formula).fit(table(has_gaps=has_gaps), "y"), new_rows())


@pytest.mark.parametrize(
    ("target", "prior", "formula"),
    [
        ("event", "auto", "a * x + s(z, k=5) + (x | id) + offset(w)"),
        ("event", None, "b * x + poly(z, 2) + offset(w)"),
        ("kind", "auto", "b * x + s(z, k=4) + (w | a)"),
    ],
)
def test_classes(target, prior, formula):
    check(Logistic(prior, formula=formula).fit(table(), target), new_rows())


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("formula", ["a * x + (x + z | id)", "C(id) * x + (1 | a)", "x + (0 + z | id)"])
def test_block_elimination(formula, has_gaps, monkeypatch):
    monkeypatch.setattr(Shape, "costs", lambda _: {"block": 0})
    monkeypatch.setattr(Shape, "dual_cost", lambda _: np.inf)
    monkeypatch.setattr("linbayes.terms.design._FEW_FEATURES", 0)  # the solver expects sparse levels
    model = Linear(formula=formula).fit(table(has_gaps=has_gaps), "y")
    assert model.diagnostics_.solver == "block"
    check(model, new_rows())


@pytest.mark.parametrize(("formula", "names"), [("a + log(z) + offset(w)", ["z", "w", "a"]), ("1", ["x"])])
def test_the_inputs_are_the_columns_in_use(formula, names):
    assert check(Linear(formula=formula).fit(table(), "y"), new_rows()) == names


def test_an_array_keeps_its_one_input():
    numbers = ["x", "z", "w", "id"]
    model = Linear(formula="s(x1) + (x0 | x3)").fit(table()[numbers].to_numpy(), table().y)
    assert check(model, new_rows()[numbers].to_numpy()) == ["X"]


def test_nearly_collinear_terms_keep_their_digits():
    rows = table().assign(x=lambda rows: rows.x + 2000)
    check(Linear(None, formula="x + I(x^2)").fit(rows, "y"), rows)


@pytest.mark.parametrize(("kind", "target"), [(Linear, "y"), (Logistic, "event")])
def test_a_row_that_python_refuses_is_nan(kind, target):
    model = kind(formula="s(log(z), k=4) + x + offset(w)").fit(table(), target)
    new = table(6).assign(z=[0, -1, 2, 2, 2, np.nan], x=[50, 50, np.inf, 50, 50, 50], w=[0, 0, 0, np.nan, 0, 0])
    for row in range(4):
        with pytest.raises(lb.InputError):
            model.predict(new[row : row + 1])
    for output in run(lb.to_onnx(model), new):
        assert np.isnan(output[:4]).all()
        assert np.isfinite(output[4:]).all()


def test_words_are_refused():
    rows = table(40).assign(note=[f"a few words about row {row}" for row in range(40)])
    with pytest.raises(lb.InputError, match=r"text\(note\) cannot be exported"):
        lb.to_onnx(Linear(formula="x + text(note)").fit(rows, "y"))
