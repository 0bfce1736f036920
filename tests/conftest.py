import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of real data with certified or independently computed answers."""
    if not (folder := os.environ.get("LINBAYES_REFERENCE_DATA")):
        pytest.skip("LINBAYES_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples"
