import io
import json
import shutil
from dataclasses import dataclass

import polars as pl
import pytest

from linbayes.cli import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def frame(self):
        assert self.code == 0, self.err
        return pl.read_csv(io.StringIO(self.out))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, examples):
    """Runs a command line in a folder that holds the example files."""
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LINBAYES_TRACEBACK", "1")

    def run(line, *more):
        return Outcome(main([*line.split(), *more]), *capsys.readouterr())

    return run


@pytest.fixture
def sexing(command):
    """The same, with a model of the penguins' sex in sex.lbm."""
    assert command("fit penguins.csv --target sex --folds 0 --out sex.lbm").code == 0
    return command
