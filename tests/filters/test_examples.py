import runpy

import matplotlib.pyplot as plt
import pytest


@pytest.mark.parametrize(
    ("name", "worked"),
    [
        ("system_identification", lambda run: abs(run["kalman"].weights - run["response"]).max() < 0.05),
        ("echo_cancelling", lambda run: run["reduction"] > 35),
        ("noise_cancelling", lambda run: run["ratio"] > 15),
        ("learning_curves", lambda run: run["curve"][-100:].mean() == pytest.approx(0.0104, rel=0.03)),
    ],
)
def test_an_example_works_and_draws(examples, tmp_path, monkeypatch, name, worked):
    monkeypatch.chdir(tmp_path)
    assert worked(runpy.run_path(examples / f"{name}.py"))
    assert (tmp_path / f"{name}.png").exists()
    plt.close("all")
