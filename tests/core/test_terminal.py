"""Output is readable on a stream that is not UTF-8."""

import io
import re
import sys

import polars as pl
import pytest

import linbayes as lb
from linbayes.cli import COMMANDS, main
from linbayes.core.summary_table import SummaryTable

pytestmark = pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437", "cp949"])

ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4})")


@pytest.fixture
def printed(encoding, monkeypatch):
    """What a call writes to both streams, where they are as strict as Python makes standard output."""

    def run(function):
        stream = io.TextIOWrapper(io.BytesIO(), encoding)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", io.TextIOWrapper(stream.buffer, encoding, write_through=True))
            function()
            sys.stderr.detach()
        stream.flush()
        return stream.buffer.getvalue().decode(encoding)

    return run


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help(printed, command):
    text = printed(lambda: main([*command.split(), "--help"]))
    assert "Usage" in text
    assert not ESCAPE.search(text)


def test_commands(printed, examples, tmp_path):
    data = str(examples / "penguins.csv")
    model = str(tmp_path / "mass.lbm")
    for line in (["fit", data, "--target", "body_mass_g", "--out", model], ["evaluate", model, data]):
        text = printed(lambda line=line: main(line))
        assert "-----" in text
        assert not ESCAPE.search(text)
    assert re.search(r"R(²|\^2)", text)


def test_an_error(printed, tmp_path):
    signal = str(tmp_path / "signal.csv")
    pl.DataFrame({"x": [1.5, 2.5]}).write_csv(signal)
    line = ["filter", signal, signal, "--method", "rls", "--taps", "9999", "--out", str(tmp_path / "out.csv")]
    assert re.search(r"taps(²|\^2)", printed(lambda: main(line)))


def test_printing_a_summary(printed, examples):
    penguins = lb.read_table(examples / "penguins.csv").drop_nulls()
    model = lb.BayesianLinearRegression().fit(penguins, "body_mass_g")
    long = SummaryTable("Long", {}, {"row": range(200)})
    text = printed(lambda: print(model.summary(), lb.evaluate(model, penguins), long))
    assert "-----" in text
    assert "... and 80 more rows" in text
    assert not ESCAPE.search(text)


def test_a_name_that_the_stream_lacks_keeps_the_columns_straight(printed):
    table = SummaryTable("Towns", {}, {"town": ["ก", "Rome"], "size": [1, 2]})
    *_, thai, rome = printed(lambda: print(table)).splitlines()
    assert thai.split() == ["\\u0e01", "1"]
    assert len(thai) == len(rome)


def test_a_summary_can_be_written_to_a_file(encoding):
    assert "-----" in str(SummaryTable("Long", {}, {"number": range(200)})).encode(encoding).decode(encoding)
