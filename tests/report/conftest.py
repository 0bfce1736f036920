import numpy as np
import polars as pl
import pytest

import linbayes as lb


@pytest.fixture(scope="session")
def table():
    """Rows with a class and a quantity that both follow a known linear model."""
    rng = np.random.default_rng(0)
    a, b, group = rng.normal(size=400), 50 + 10 * rng.normal(size=400), rng.choice(["u", "v", "w"], 400)
    score = 2 * a - 0.05 * (b - 50) + (group == "u")
    status = np.where(score + rng.logistic(size=400) > 0, "good", "bad")
    return pl.DataFrame({"a": a, "b": b, "group": group, "status": status, "amount": score + rng.normal(size=400)})


@pytest.fixture(scope="session")
def loans(table):
    return table.drop("amount")


@pytest.fixture(scope="session")
def sales(table):
    return table.drop("status")


@pytest.fixture(scope="session")
def classifier(loans):
    return lb.BayesianLogisticRegression().fit(loans, "status")


@pytest.fixture(scope="session")
def regression(sales):
    return lb.BayesianLinearRegression().fit(sales, "amount")


@pytest.fixture(scope="session")
def loss():
    return {"approve": {"bad": 5, "good": 0}, "decline": {"bad": 0, "good": 1}, "refer": 0.35}


@pytest.fixture
def in_files(tmp_path):
    def scan(frame):
        for index, part in enumerate(frame.iter_slices(150)):
            part.write_parquet(tmp_path / f"part{index}.parquet")
        return lb.scan(tmp_path / "part*.parquet")

    return scan
