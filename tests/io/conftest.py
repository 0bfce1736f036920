import polars as pl
import pytest
from polars.testing import assert_frame_equal

import linbayes as lb
from linbayes.cli import files, main
from linbayes.data import tables


@pytest.fixture
def save(tmp_path):
    """Writes text, or a dict of columns in the format of the name's suffix."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8", newline="")
        else:
            kind = {".csv": "csv", ".jsonl": "ndjson", ".xlsx": "excel", ".parquet": "parquet"}[path.suffix]
            getattr(pl.DataFrame(content), f"write_{kind}")(path)
        return path

    return save


@pytest.fixture
def streamed(monkeypatch):
    """Small files are read as large ones are."""
    monkeypatch.setattr(tables, "BATCH_BYTES", 200)
    monkeypatch.setattr(files, "STREAM_BYTES", 0)


@pytest.fixture
def both_ways(streamed):
    """Reads a file whole, and checks that its batches hold the same."""

    def read(path, **options):
        whole = lb.read_table(path, **options)
        batches = pl.concat(tables.read_batches(path, **options), how="vertical_relaxed")
        assert_frame_equal(batches, whole.cast({pl.Time: pl.Duration("us")}))
        return whole

    return read


@pytest.fixture(params=["table", "scan", "command", "streaming command"])
def predictions(request, tmp_path):
    """Fits y in one file and predicts the rows of another, by each way in."""
    if request.param in ("scan", "streaming command"):
        request.getfixturevalue("streamed")

    def predict(training, new):
        if "command" not in request.param:
            rows = lb.scan(training) if request.param == "scan" else lb.read_table(training)
            return lb.BayesianLinearRegression().fit(rows, "y").predict(lb.scan(new))
        model, out = str(tmp_path / "model.lbm"), str(tmp_path / "out.csv")
        assert main(["fit", str(training), "--target=y", "--model=linear", "--folds=0", "--out", model]) == 0
        assert main(["predict", model, str(new), "--out", out]) == 0
        return pl.read_csv(out).to_series().to_numpy()

    return predict
