"""Every command takes weights and offsets, and a saved model remembers their columns."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import linbayes as lb

FREQUENCIES = "dose,cured,n\na,no,90\na,yes,10\nb,no,10\nb,yes,90\n"
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=200)
OFFSET = RANDOM.uniform(0, 2, 200)
WEIGHT = RANDOM.uniform(1, 9, 200)
CLAIMS = RANDOM.poisson(np.exp(0.5 * X + OFFSET))
POLICIES = pl.DataFrame({"x": X, "log_years": OFFSET, "w": WEIGHT, "claims": CLAIMS})


def test_a_table_of_frequencies_is_its_repeated_rows(command):
    Path("table.csv").write_text(FREQUENCIES)
    table = pl.read_csv("table.csv")
    table[np.repeat(range(4), table["n"])].drop("n").write_csv("rows.csv")
    options = "--target cured --model naive-bayes --json"
    fitted = command(f"fit table.csv --weights n --no-calibrate --out m {options}").json
    expected = command(f"fit rows.csv --no-calibrate {options}").json["cross_validation"]
    assert fitted["features"] == ["dose"]
    for key in "rows", "log_loss", "baseline":
        assert fitted["cross_validation"][key] == pytest.approx(expected[key])
    assert command(f"compare table.csv --weights n {options}").json["models"][0]["accuracy"] == pytest.approx(0.9)
    scores = command("evaluate m table.csv --json").json
    assert (scores["auc"], scores["rows"], scores["training_rows"]) == (pytest.approx(0.9), 200, True)
    Path("later.csv").write_text(FREQUENCIES.replace(",n\n", ",cases\n").replace("90", "40"))
    scores = command("evaluate m later.csv --weights cases --json").json
    assert (scores["auc"], scores["training_rows"]) == (pytest.approx(0.8), False)
    assert command("evaluate m rows.csv").err.count("fitted with the weights 'n'") == 1
    assert command("predict m rows.csv").err == ""
    assert command("update m table.csv").code == 0
    assert lb.load("m").class_count_.tolist() == [200, 200]


@pytest.mark.parametrize("stream_bytes", [100, 10**6])
def test_an_offset_and_relative_weights_go_through_every_command(command, monkeypatch, stream_bytes):
    monkeypatch.setattr("linbayes.cli.files.STREAM_BYTES", stream_bytes)
    monkeypatch.setattr("linbayes.data.tables.BATCH_BYTES", 6000)
    POLICIES.write_csv("p.csv")
    peer = sm.GLM(CLAIMS, sm.add_constant(X), sm.families.Poisson(), offset=OFFSET, var_weights=WEIGHT).fit()
    line = "fit p.csv --target claims --offset log_years --relative-weights w --prior none --folds 2 --out m --json"
    fitted = command(line).json
    assert (fitted["model"], fitted["features"]) == ("poisson", ["x"])
    baseline = np.average(abs(CLAIMS - peer.null), weights=WEIGHT)
    assert fitted["cross_validation"]["baseline"]["mae"] == pytest.approx(baseline)
    np.testing.assert_allclose(command("predict m p.csv").frame["prediction"], peer.mu, rtol=1e-6)
    scores = command("evaluate m p.csv --json").json
    assert scores["mae"] == pytest.approx(np.average(abs(CLAIMS - peer.mu), weights=WEIGHT))
    assert scores["training_rows"]
    POLICIES.rename({"log_years": "t"}).write_csv("renamed.csv")
    for line in "predict m renamed.csv", "evaluate m renamed.csv", "update m renamed.csv":
        assert "offset, 'log_years'" in command(line).err
        assert command(line, "--offset", "t").code == 0
    np.testing.assert_allclose(lb.load("m").coef_, peer.params[1:], rtol=1e-4)


def test_a_pipe_and_a_report_have_their_offset(command, monkeypatch):
    POLICIES.write_csv("p.csv")
    lb.BayesianPoissonRegression(prior=None).fit(POLICIES.drop("w"), "claims", offset="log_years").save("m")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("p.csv").read_bytes())))
    assert command("predict m - --keep w").frame["prediction"].sum() == pytest.approx(CLAIMS.sum())
    assert command("report m p.csv --relative-weights w --out r.html").code == 0
    page = Path("r.html").read_text("utf-8")
    assert "offset (<b>log_years</b>)" in page
    assert f"as sure as {WEIGHT.sum() ** 2 / (WEIGHT @ WEIGHT):.0f} equal rows" in page
    assert "not used" not in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit --weights n --relative-weights n", "not both"),
        ("fit --weights count", "no column 'count'"),
        ("fit --weights n --drop n", "Leave it out of --drop"),
        ("fit --relative-weights n --model lda", "takes no relative_weight= (--relative-weights)"),
        ("fit --offset n --model logistic", "Use a Poisson regression"),
        ("compare --model poisson --model linear", "probabilities of counts"),
    ],
)
def test_flags_that_do_not_suit_are_refused(command, line, message):
    Path("table.csv").write_text(FREQUENCIES)
    outcome = command(f"{line} table.csv --target cured")
    assert (outcome.code, message in outcome.err) == (1, True), outcome.err
