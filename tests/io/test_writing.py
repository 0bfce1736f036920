import csv
import io
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from linbayes.core.errors import InputError
from linbayes.data.tables import read_table
from linbayes.data.writing import write_batches

BATCHES = [pl.DataFrame({"a": [1, -2], "b": [None, None]}), pl.DataFrame({"a": [0.1, None], "b": ['x,"y"\tz', "서울"]})]


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".parquet", ".jsonl"])
def test_batches_whose_types_widen_are_read_back(tmp_path, suffix):
    write_batches(iter(BATCHES), path := tmp_path / f"out{suffix}")
    assert_frame_equal(read_table(path), pl.concat(BATCHES, how="vertical_relaxed"))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_stay_text_and_numbers_stay_numbers(capsys, dtype):
    formulas = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1", "-2-cmd"]
    harmless = ["-1", "+1", "-1.5e-3", "-", "a=b", "<script>"]
    write_batches([pl.DataFrame({"=x": pl.Series(formulas + harmless, dtype=dtype), "^a$": "=", "n": -3})])
    header, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == ["'=x", "^a$", "n"]
    assert rows == [[text, "'=", "-3"] for text in [f"'{text}" for text in formulas] + harmless]


@pytest.mark.parametrize(
    ("terminal", "shown"), [(True, "\\x1b[2J\n\\x9b\\u202eé\n"), (False, "\x1b[2J\n\x9b\u202eé\n")]
)
def test_control_characters_cannot_drive_a_terminal(capsys, monkeypatch, terminal, shown):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    write_batches([pl.DataFrame({"\x1b[2J": ["\x9b\u202eé"]})])
    assert capsys.readouterr().out == shown


def test_a_lone_missing_cell_is_still_a_row(tmp_path):
    write_batches([pl.DataFrame({"a": [1, None, 2]})], path := tmp_path / "out.csv")
    assert read_table(path)["a"].to_list() == [1, None, 2]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def failing():
        yield BATCHES[0]
        raise InputError("late")

    (path := tmp_path / f"out{suffix}").write_text("old")
    with pytest.raises(InputError, match="late"):
        write_batches(failing(), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_what_cannot_be_written(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_batches(BATCHES, tmp_path / "out.xlsx")
    with pytest.raises(InputError, match=r"'a'.*Parquet"):
        write_batches([pl.DataFrame({"a": [[1, 2]]})], tmp_path / "out.csv")


def test_json_refuses_bytes(tmp_path):
    with pytest.raises(InputError, match="bytes in 'raw'"):
        write_batches([pl.DataFrame({"raw": [b"\xff"]})], tmp_path / "out.jsonl")
