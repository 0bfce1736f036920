"""`--formula`, and the other commands on its models."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linbayes as lb

TERMS = "s(x) + arm + (1 | patient_id) + text(note)"


@pytest.fixture
def visits(command):
    random = np.random.default_rng(0)
    x = random.uniform(0, 3, 200)
    years = random.uniform(1, 3, 200)
    table = pl.DataFrame(
        {
            "patient_id": [f"p{at}" for at in np.arange(200) % 130],
            "x": x,
            "arm": random.choice(["a", "b"], 200),
            "note": [" ".join(random.choice(["calm", "sore", "tired", "well", "dizzy"], 6)) for _ in x],
            "years": years,
            "falls": random.poisson(years),
            "the score": np.sin(3 * x) + random.normal(size=200) / 5,
        }
    )
    table.write_csv("visits.csv")
    table[:100].write_csv("part1.csv")
    table[100:].write_csv("part2.csv")
    return table


@pytest.mark.parametrize("data", ["visits.csv", "part*.csv"])
def test_every_command(data, command, visits):
    fitted = command(f"fit {data} --folds 2 --out m.lbm --json --formula", f"`the score` ~ {TERMS}").json
    assert fitted["features"] == ["patient_id", "x", "arm", "note"]
    assert fitted["cross_validation"]["rmse"] == pytest.approx(0.2, abs=0.05)
    predicted = command(f"predict m.lbm {data} --reasons 1").frame
    model = lb.BayesianLinearRegression(formula=TERMS).fit(visits, "the score")
    assert_allclose(predicted["prediction"], model.predict(visits), atol=1e-4)
    assert predicted["reason_1"].mode().item() == "s(x)"
    assert command(f"evaluate m.lbm {data} --json").json["training_rows"]
    assert command(f"report m.lbm {data} --out m.html").code == 0
    assert command(f"update m.lbm {data}").code == 0
    assert lb.load("m.lbm").summary().facts["Rows"] == "400"


@pytest.mark.parametrize(
    ("flags", "formula", "model", "features"),
    [
        ("--offset years", "falls ~ . - `the score`", "poisson", ["x", "arm"]),
        ("--target falls", "x + offset(log(years))", "poisson", ["x", "years"]),
        (
            "--relative-weights years",
            "arm ~ . + (1 | patient_id)",
            "logistic",
            ["patient_id", "x", "falls", "the score"],
        ),
        ("--target arm", "~ text(note)", "logistic", ["note"]),
        ("", "x ~ 1", "linear", []),
    ],
)
def test_the_model_and_its_columns(flags, formula, model, features, command, visits):
    fitted = command(f"fit visits.csv --folds 2 --json {flags} --formula", formula).json
    assert fitted["model"] == model
    assert fitted["features"] == features
    assert "error" not in fitted["cross_validation"]


def test_compare(command, visits):
    ranked = command("compare visits.csv --folds 2 --json --formula x --formula s(x) --target", "the score").json
    names = [each["model"] for each in ranked["models"]]
    assert names[0] == "s(x)"
    assert set(names[1:]) == {"x", "linear, with no formula", "baseline"}


@pytest.mark.parametrize("name", ["fit", "compare"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--formula arm~x --model lda", "not for lda"),
        ("--formula x", "Name the column to predict"),
        ("--formula arm~x --target falls", "one target"),
        ("--formula log(x)~arm", "Only the target's name"),
        ("--formula x~yeers", "Did you mean years"),
        ("--formula x~x", "it is the target"),
        ("--formula x~years --drop years", "--drop leaves it out"),
        ("--formula x~falls --weights falls", "--weights makes it no feature"),
        ("--formula x~s(arm)", "needs numbers"),
    ],
)
def test_mistakes(name, flags, message, command, visits):
    outcome = command(f"{name} visits.csv {flags}")
    assert outcome.code == 1
    assert message in outcome.err


def test_a_mistake_is_pointed_at(command, visits):
    _, excerpt, mark = command("fit visits.csv --formula x~arm+yeers").err.splitlines()
    assert excerpt[mark.index("^") :] == "yeers"
