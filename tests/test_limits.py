"""Past a limit the refusal is clear, and comes before the memory is asked for."""

import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import linbayes as lb

PAST_THE_LIMITS = """
import resource, numpy as np, polars as pl, scipy.sparse as sp, linbayes as lb
ids, two = np.arange(2_000_001), np.arange(2_000_001) % 2
with open("big.lbm", "wb") as file:
    file.truncate(3 << 30)
models = [lb.BayesianLogisticRegression(), lb.NaiveBayes()]
calls = [lambda: lb.load("big.lbm"), lambda: lb.BayesianLinearRegression(prior=None).fit(sp.eye(30_000), ids[:30_000])]
for model in models:
    calls += [
        lambda m=model: m.fit(sp.csr_array((2, 1 << 31)), [0, 1]),
        lambda m=model: m.fit(pl.DataFrame({"id": ids}).cast(pl.String), two),
        lambda m=model: m.fit(np.ones((5000, 1)), ids[:5000]),
    ]
calls.append(lambda: models[0].fit(sp.eye(1000, 1_000_000), ids[:1000]))
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for call in calls:
    try:
        call()
    except (lb.LimitError, lb.ModelFileError) as error:
        print(error)
"""

MANY_CLASSES = """
import resource, numpy as np, linbayes as lb
resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))
y = np.arange(550)
model = lb.BayesianLogisticRegression(lb.Normal(1)).fit(y[:, None] / 100, y)
assert model.predict([[0]]) < 150 < 400 < model.predict([[5.5]])
"""

LONG_FIT = """
import numpy as np, linbayes as lb
from linbayes.core import progress
X = np.random.default_rng(0).normal(size=(200_000, 20))
with progress.listening(lambda done, total: done and print(flush=True)):
    while True:
        lb.BayesianLogisticRegression().fit(X, np.arange(len(X)) % 9)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_refusals_under_a_memory_cap(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PAST_THE_LIMITS], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    expected = [
        "at most 2,147",
        "with prior=None",
        *["columns; the limit", "levels; the limit", "classes; the limit"] * 2,
        "coefficients; the limit",
    ]
    assert all(words in line for words, line in zip(expected, done.stdout.splitlines(), strict=True))


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_hundreds_of_classes_under_a_memory_cap():
    subprocess.run([sys.executable, "-c", MANY_CLASSES], check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_fit():
    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [sys.executable, "-c", LONG_FIT], stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=hear_interrupts
    ) as child:
        for _ in range(60):
            child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]


@pytest.mark.parametrize("model", [lb.BayesianLogisticRegression(), lb.BayesianLinearRegression()], ids=repr)
@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "F")])
def test_a_fit_does_not_copy_its_array(model, dtype, order, monkeypatch):
    monkeypatch.setenv("LINBAYES_THREADS", "2")
    random = np.random.default_rng(0)
    X = np.asarray(random.standard_normal((500_000, 50), dtype), order=order)
    y = X[:, 0] + random.logistic(size=len(X)) > 0
    model.fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6


def test_a_missing_extra_gives_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "linbayes.export.onnx_graph", raising=False)
    with pytest.raises(lb.MissingExtraError, match=r'pip install "\.\[onnx\]"'):
        __import__("linbayes.export.onnx_graph")
