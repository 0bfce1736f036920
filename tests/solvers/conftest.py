import numpy as np
import pytest

from linbayes.solvers.choice import Shape


@pytest.fixture
def using(monkeypatch):
    """Makes the cost model choose a solver. "dual" is the dense one on the rows' axes, and "turned" the iterative."""

    def use(name, ends_dense=False):
        inner = {"dual": "dense", "turned": "iterative"}.get(name, name)
        monkeypatch.setattr("linbayes.solvers.choice.SMALL", 0)
        monkeypatch.setattr("linbayes.inference.linear._MOST_SPECTRAL", 1000 * (name == "dense"))
        monkeypatch.setattr(Shape, "costs", lambda _: {inner: 0})
        monkeypatch.setattr(Shape, "dual_cost", lambda _: -1 if inner != name else np.inf)
        monkeypatch.setattr(Shape, "ends_dense", ends_dense)

    return use
