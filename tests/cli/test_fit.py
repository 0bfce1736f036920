from pathlib import Path

import numpy as np
import polars as pl
import pytest

import linbayes as lb
from linbayes.cli import files


@pytest.fixture
def penguins(examples):
    return lb.read_table(examples / "penguins.csv")


def test_the_main_job(command, penguins):
    fitted = command("fit penguins.csv --target species --out penguins.lbm")
    assert (fitted.code, fitted.err) == (0, "")
    for words in ("island", "category", "Chose --model logistic", "Cross-validated", "baseline", "Saved"):
        assert words in fitted.out
    predicted = command("predict penguins.lbm penguins.csv").frame
    assert predicted.columns == ["prediction", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert (predicted["prediction"] == penguins["species"]).mean() > 0.98


def test_the_score_is_that_of_the_saved_model_unless_the_table_is_large(command, penguins, monkeypatch):
    line = "fit penguins.csv --target island --folds 2"
    models = {inference: lb.BayesianLogisticRegression(inference=inference) for inference in ("auto", "laplace")}
    ranked = lb.compare(models, penguins, "island", folds=2).columns
    expected = dict(zip(ranked["model"], np.negative(ranked["log_density"]), strict=True))
    assert command(f"{line} --json").json["cross_validation"]["log_loss"] == pytest.approx(expected["auto"], abs=1e-3)
    monkeypatch.setattr("linbayes.cli.fit.MOST_REFINED_WORK", 1000)
    assert command(f"{line} --json").json["cross_validation"]["log_loss"] == pytest.approx(expected["laplace"])
    assert "in the folds: Laplace" in command(line).out


@pytest.mark.parametrize("model", ["naive-bayes", "lda", "qda"])
def test_each_model_fits_and_predicts(command, model):
    result = command(f"fit penguins.csv --target species --model {model} --drop island --drop sex --json --out m").json
    assert (result["model"], result["rows"], result["target"]) == (model, 344, "species")
    assert result["cross_validation"]["accuracy"] > 0.93
    assert result["cross_validation"]["baseline"]["accuracy"] == pytest.approx(152 / 344)
    assert command("predict m penguins.csv --novelty").frame["novelty"].is_between(0, 1).all()


def test_a_quantity_gets_linear_regression_and_unlabelled_rows_are_counted(command):
    text = command("fit penguins.csv --target body_mass_g").out
    assert "Chose --model linear, because body_mass_g is a continuous quantity" in text
    assert "Skipped 2 rows with no body_mass_g" in text
    assert command("fit penguins.csv --target year --folds 0 --json").json["model"] == "logistic"


def test_identifiers_are_left_out_and_giveaways_pointed_out(command, penguins):
    marked = penguins.with_row_index("tag").with_columns(latin="P. " + pl.col("species"))
    marked.write_parquet("marked.parquet")
    text = command("fit marked.parquet --target species --folds 0").out
    assert "Left out tag: it looks like an identifier" in text
    assert "Check 'latin': it nearly gives the target away" in text
    result = command("fit marked.parquet --target SPECIES --folds 0 --keep tag --drop latin --json").json
    assert result["features"] == ["tag", *penguins.columns[1:]]


def test_the_score_is_held_out(command):
    rng = np.random.default_rng(0)
    pl.DataFrame(rng.normal(size=(60, 50))).with_columns(y=rng.integers(2, size=60)).write_csv("noise.csv")
    assert command("fit noise.csv --target y --prior 3 --json").json["cross_validation"]["accuracy"] < 0.7


def test_free_text_gets_calibrated_naive_bayes(command):
    rng = np.random.default_rng(0)
    labels, filler = rng.choice(["fine", "awful"], 120), ["the", "film", "was", "plot", "cast", "and", "very"]
    texts = [" ".join([*rng.choice(filler, 7), label]) for label in labels]
    pl.DataFrame({"review": texts, "stars": rng.integers(5, size=120), "y": labels}).write_csv("reviews.csv")
    result = command("fit reviews.csv --target y --json --out m").json
    assert (result["model"], lb.load("m").calibrate) == ("naive-bayes", True)
    assert result["cross_validation"]["accuracy"] > 0.95
    assert command("fit reviews.csv --target y --json --model logistic --folds 0").json["features"] == ["stars"]


@pytest.mark.parametrize("model", ["logistic", "naive-bayes"])
def test_a_kind_makes_numbers_categories(command, model):
    command(f"fit penguins.csv --target sex --model {model} --kind year=categorical --folds 0 --out m")
    assert ("2007", "2008", "2009") in lb.load("m").schema_.levels.values()
    assert command("predict m penguins.csv").err == ""


def test_reading_options_and_an_odd_cell_in_a_dropped_column(command):
    rows = [f"{-200 if x == 4 else x},5;{'oops' if x == 7 else x % 3};{2 * x}" for x in range(30)]
    Path("odd.csv").write_text("\n".join(["x;z;y", *rows]))
    assert "oops" in command("fit odd.csv --target y").err
    result = command("fit odd.csv --target y --drop z --decimal , --missing=-200,5 --json").json
    assert result["columns"][0] == {"column": "x", "kind": "number", "missing": 1, "values": "0.5 to 29.5"}


def test_a_score_that_cannot_be_had_does_not_undo_the_fit(command):
    Path("two.csv").write_text("x,y\n0.5,a\n1.5,b\n")
    assert "There is no cross-validated score" in command("fit two.csv --target y --out m").out
    assert Path("m").exists()


@pytest.mark.parametrize("options", ["--target sex", "--target body_mass_g --forgetting 0.99"])
def test_a_large_file_streams_to_the_same_model(command, monkeypatch, options):
    command(f"fit penguins.csv {options} --folds 0 --out whole")
    expected = command("predict whole penguins.csv").frame
    monkeypatch.setattr(files, "STREAM_BYTES", 100)
    monkeypatch.setattr("linbayes.data.tables.BATCH_BYTES", 4000)
    monkeypatch.setattr("linbayes.cli.files._in_memory", None)
    assert command(f"fit penguins.csv {options} --folds 0 --out streamed").code == 0
    found = command("predict streamed penguins.csv").frame
    np.testing.assert_allclose(found[:, 1:], expected[:, 1:], rtol=1e-6, atol=0.02)
