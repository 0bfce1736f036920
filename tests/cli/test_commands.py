import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import linbayes as lb
from linbayes.cli import COMMANDS, output

LINBAYES = [sys.executable, "-m", "linbayes"]


def test_decisions_with_a_cap_from_a_pipe(sexing, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("penguins.csv").read_bytes())))
    found = sexing("predict sex.lbm - --loss loss.csv --capacity", "blood test=10%", "--keep", "island").frame
    expected = lb.load("sex.lbm").decide(lb.read_table("penguins.csv"), "loss.csv", {"blood test": 0.1})
    assert found["decision"].to_list() == expected.tolist()
    assert (found.columns[0], (found["decision"] == "blood test").sum()) == ("island", 34)


def test_predictions_as_json(sexing):
    result = sexing("predict sex.lbm penguins.csv --json").json
    assert result["rows"] == 344
    assert result["predictions"] == sexing("predict sex.lbm penguins.csv").frame.to_dicts()
    assert sexing("predict sex.lbm penguins.csv --json --out p.parquet").json == {"rows": 344, "out": "p.parquet"}


def test_a_file_with_no_rows_gives_no_rows(sexing):
    Path("none.csv").write_text(Path("penguins.csv").read_text().splitlines()[0] + "\n")
    assert sexing("predict sex.lbm none.csv").out == "prediction,p_female,p_male\n"
    assert sexing("predict sex.lbm none.csv --json").json == {"predictions": [], "rows": 0}


def test_an_update_equals_one_fit_whatever_the_letter_case(command):
    table = lb.read_table("penguins.csv").sample(fraction=1, shuffle=True, seed=0)
    table[:200].write_csv("first.csv")
    table[200:].with_columns(pl.col("species").str.to_uppercase()).write_csv("second.csv")
    command("fit first.csv --target body_mass_g --folds 0 --out m")
    result = command("update m second.csv --json").json
    assert result["rows"] + result["skipped_rows"] == 144
    whole = lb.BayesianLinearRegression().fit(table.drop_nulls("body_mass_g"), "body_mass_g")
    np.testing.assert_allclose(lb.load("m").predict(table), whole.predict(table), rtol=1e-8)


@pytest.mark.parametrize("stream_bytes", [100, 1 << 26])
def test_a_new_class_is_explained_in_the_words_of_the_command_line(sexing, monkeypatch, stream_bytes):
    monkeypatch.setattr("linbayes.cli.files.STREAM_BYTES", stream_bytes)
    Path("new.csv").write_text(Path("penguins.csv").read_text().replace("female", "chick", 1))
    message = sexing("update sex.lbm new.csv").err
    assert "no class 'chick'" in message and "linbayes fit" in message and "partial_fit" not in message
    sexing("fit penguins.csv --target sex --model naive-bayes --folds 0 --out m")
    assert sexing("update m new.csv --json").json["new_classes"] == ["chick"]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_an_update_killed_at_its_last_step_leaves_the_old_model(sexing):
    old = Path("sex.lbm").read_bytes()
    script = """if True:
        import os, sys, linbayes.cli
        def kill(event, given):
            if event == "os.rename" and ".lbm" in str(given[1]):
                os.kill(os.getpid(), 9)
        sys.addaudithook(kill)
        linbayes.cli.main(["update", "sex.lbm", "penguins.csv"])"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert Path("sex.lbm").read_bytes() == old


def test_evaluate_and_report(sexing):
    outcome = sexing("evaluate sex.lbm penguins.csv --loss loss.csv --json")
    result = outcome.json
    assert (result["rows"], result["training_rows"]) == (333, True)
    assert "11 of 344" in outcome.err
    assert result["realised_loss"] < result["baseline"]["realised_loss"] == 1
    assert "These are the training rows" in sexing("evaluate sex.lbm penguins.csv").out
    assert sexing("report sex.lbm penguins.csv --loss loss.csv --out r.html --json").json == result | {"out": "r.html"}
    assert "blood test" in Path("r.html").read_text("utf-8")


def test_evaluate_and_report_take_a_model_of_counts(command):
    Path("counts.csv").write_text("x,n\n0,1\n0,3\n1,5\n1,7\n")
    lb.BayesianPoissonRegression(prior=None).fit(lb.read_table("counts.csv"), "n").save("m")
    result = command("evaluate m counts.csv --json").json
    assert (result["rmse"], result["training_rows"]) == (pytest.approx(1), True)
    assert command("predict m counts.csv").out.startswith("prediction,lower,upper\n")
    assert command("report m counts.csv --out r.html").code == 0
    page = Path("r.html").read_text("utf-8")
    assert "n is multiplied by" in page and '<td class="n">3</td>' in page


@pytest.mark.parametrize(("target", "count"), [("sex", 5), ("body_mass_g", 4)])
def test_compare_ranks_every_model_above_the_baseline(command, target, count):
    models = command(f"compare penguins.csv --target {target} --folds 3 --json").json["models"]
    assert (len(models), models[-1]["model"]) == (count, "baseline")
    assert models[-1]["difference"] < -3 * models[-1]["difference_se"]


def test_names_stay_text_in_the_terminal_and_in_a_spreadsheet(command):
    x = np.linspace(-3, 3, 40)
    table = {"[bold]x": x, "=1+1": ["[/red]", "\x1b]0;t\x07"] * 20, "[i]y": np.where(x > 0, "=2+2", "@a")}
    pl.DataFrame(table).write_parquet("t.parquet")
    lines = ["fit t.parquet --target [i]y --out m", "evaluate m t.parquet", "fit t.parquet --target [/b]"]
    fitted, evaluated, failed = map(command, lines)
    assert all(name in fitted.out for name in ("[bold]x", "=1+1", "[/red]", "[i]y"))
    assert "=2+2" in evaluated.out and "[/b]" in failed.err
    assert "\x1b" not in fitted.out + evaluated.out + failed.err
    header, first, *_, last = command("predict m t.parquet --keep *").out.splitlines()
    assert header.startswith("[bold]x,'=1+1,") and first.startswith("-3.0,") and ",'=2+2,'=2+2," in last


@pytest.mark.parametrize(
    "line",
    [
        "fit penguins.csv --target sex --out ./penguins.csv",
        "fit peng*.csv --target sex --out link.csv",
        "predict sex.lbm penguins.csv --out link.csv",
        "predict sex.lbm penguins.csv --out sex.lbm",
        "predict sex.lbm penguins.csv --loss loss.csv --out loss.csv",
        "update sex.lbm penguins.csv --out penguins.csv",
        "report sex.lbm penguins.csv --out sex.lbm",
    ],
)
def test_no_command_overwrites_its_input(sexing, line):
    os.link("penguins.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert "is an input" in sexing(line).err
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_bad_input_is_one_line_and_a_failing_code(sexing):
    Path("empty.csv").touch()
    Path("header.csv").write_text("x,y\n")
    Path("same.csv").write_text("x,y\n1.5,a\n2.5,a\n")
    Path("bad.json").write_text("{")
    lb.LMS(2, 0.1).save("filter.lbm")
    for line, words in {
        "fit absent.csv --target y": "absent.csv",
        "fit empty.csv --target y": "empty",
        "fit header.csv --target y": "no rows",
        "fit same.csv --target y": "always 'a'",
        "fit same.csv --target x --drop y": "no column to predict",
        "fit penguins.csv": "--target",
        "fit penguins.csv --target gender": "'sex'",
        "fit penguins.csv --target sex --drop beak": "'beak'",
        "fit penguins.csv --target sex --model tree": "tree",
        "fit penguins.csv --target sex --model linear": "must hold numbers",
        "fit penguins.csv --target sex --kind year": "NAME=VALUE",
        "fit penguins.csv --target sex --kind year=odd": "'odd'",
        "fit penguins.csv --target sex --prior strong": "--prior",
        "fit penguins.csv --target sex --calibrate": "does not apply",
        "fit penguins.csv --target sex --out absent/m.lbm": "no folder",
        "fit penguins.csv --target sex --separator ab": "--separator",
        "predict penguins.csv sex.lbm": "Give sex.lbm first, and then penguins.csv",
        "predict - sex.lbm": "Give sex.lbm first",
        "update penguins.csv sex.lbm": "Give sex.lbm first",
        "evaluate penguins.csv sex.lbm": "Give sex.lbm first",
        "predict penguins.csv same.csv": "not a linbayes model file",
        "predict filter.lbm penguins.csv": "holds a filter",
        "predict sex.lbm same.csv": "no column",
        "predict sex.lbm penguins.csv --loss bad.json": "not valid JSON",
        "predict sex.lbm penguins.csv --loss loss.csv --capacity x=lots": "no number",
        "predict sex.lbm penguins.csv --level 95": "between 0 and 1",
        "predict sex.lbm penguins.csv --out p.docx": "p.docx",
        "evaluate sex.lbm penguins.csv --class-prior male=0.1": "'female'",
        "compare penguins.csv --target sex --model linear --model lda": "do not compare",
        "forecast": "forecast",
    }.items():
        outcome = sexing(line)
        assert (outcome.code > 0, outcome.out, outcome.err.count("\n")) == (True, "", 1), line
        assert words in outcome.err, line


def test_a_terminal_gets_a_progress_bar(sexing, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(output, "PATIENCE", 0)
    monkeypatch.setattr("linbayes.cli.files.STREAM_BYTES", 100)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    outcome = sexing("predict sex.lbm penguins.csv")
    assert "344 rows" in outcome.err and len(outcome.frame) == 344


def test_a_closed_pipe_is_no_error_message(sexing):
    process = subprocess.Popen(
        [*LINBAYES, "predict", "sex.lbm", "penguins.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    with process.stderr:
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_offers_json(command, name):
    text = command(f"{name} --help").out
    assert text.count(f"linbayes {name} ") > 1 and "--json" in text


def test_help_does_not_wait_for_scikit_learn():
    script = "import sys, linbayes.cli; linbayes.cli.main(['--help']); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.fixture
def noted(command):
    """A model of y from x, and a table with columns that it does not use."""
    Path("t.csv").write_text("x,y\n" + "".join(f"{i / 7},{'ab'[i % 2]}\n" for i in range(30)))
    assert command("fit t.csv --target y --folds 0 --out m").code == 0
    rows = [f"{i / 7},a,{i}.10,NA,01/02/{1990 + i},{i if i != 9 else 'abc'}" for i in range(30)]
    Path("new.csv").write_text("\n".join(["X,y,item,region,day,size", *rows]))
    return command


@pytest.mark.parametrize("keep", ["*", "item --keep region --keep day --keep size"])
def test_kept_columns_are_copied_as_written(noted, keep):
    lines = noted(f"predict m new.csv --keep {keep}").out.splitlines()
    assert "1.10,NA,01/02/1991,1," in lines[2]
    assert "9.10,NA,01/02/1999,abc," in lines[10]


def test_kept_columns_have_types_in_a_typed_output(noted):
    assert noted("predict m new.csv --keep item --json").json["predictions"][1]["item"] == 1.1


def test_report_ignores_odd_cells_in_unused_columns(noted):
    assert noted("report m new.csv --out r.html").code == 0
    page = Path("r.html").read_text("utf-8")
    assert "region" in page
    assert page.count("an identifier") <= 1  # size counts the rows


@pytest.mark.parametrize("last", ["3,b", '3, "b"'])
def test_an_empty_row_amid_the_rows_is_not_dropped_silently(noted, last):
    Path("gap.csv").write_text(f"x,z\n1,a\n,\n{last}\n,\n")
    found = noted("predict m gap.csv")
    assert found.frame.height == 2
    assert "line 3: left out a row whose cells are all empty." in found.err


def test_a_model_in_the_place_of_data(noted):
    assert "a saved model" in noted("fit m --target y").err
