import numpy as np
import polars as pl
import pytest

import linbayes as lb
from linbayes.report import overview
from linbayes.report.overview import Overview, giveaways

RNG = np.random.default_rng(0)
ROWS = 300


def roles(table):
    return Overview.of(table).roles(table.columns)


def role(column):
    return roles(column.to_frame().with_columns(other=0.5)).get(column.name)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("n", np.arange(ROWS), True),
        ("case", RNG.permutation(ROWS) + 1001, True),
        ("customerID", RNG.integers(10**9, size=ROWS), True),
        ("account_no", RNG.integers(10**9, size=ROWS), True),
        ("who", [f"C-{i}" for i in range(ROWS)], True),
        ("year", np.arange(ROWS) + 1700, False),
        ("salary", RNG.choice(10**5, ROWS, replace=False), False),
        ("paid", RNG.normal(size=ROWS), False),
        ("store_id", RNG.integers(5, size=ROWS), False),
        ("town", [f"T{i % 40}" for i in range(ROWS)], False),
    ],
)
def test_identifiers(name, values, expected):
    assert role(pl.Series(name, values)) == ("an identifier" if expected else None)


@pytest.mark.parametrize(
    ("template", "period", "expected"),
    [
        ("the parcel came {} days late again", ROWS, True),
        ("配達が{}日も遅れてとても残念でした", ROWS, True),
        ("no checking account at this bank {}", 4, False),
        ("Smith, Jo {}", ROWS, False),
    ],
)
def test_prose(template, period, expected):
    assert (role(pl.Series([template.format(i % period) for i in range(ROWS)])) == "free text") == expected


def test_giveaways_of_a_class():
    weight = RNG.normal(size=ROWS)
    low = weight < -0.4
    table = pl.DataFrame(
        {
            "weight": weight,
            "strong": weight + 0.4 * RNG.normal(size=ROWS),
            "ward": [f"{flag}{i % 20}" for i, flag in enumerate(low)],
            "discharged": [None if flag else float(i) for i, flag in enumerate(low)],
            "name": list(map(str, range(ROWS))),
            "constant": np.ones(ROWS),
        }
    )
    order = np.argsort(low)
    assert giveaways(table[order], pl.Series(low[order]), True) == ["weight", "ward", "discharged"]


def test_giveaways_of_a_quantity():
    price = RNG.uniform(1, 9, size=ROWS)
    table = pl.DataFrame({"log": np.log(price), "estimate": price + RNG.normal(size=ROWS)})
    assert giveaways(table, pl.Series(price), False) == ["log"]


def test_real_tables(reference):
    expected = {
        ("birthwt", "low"): ([], ["bwt"]),
        ("titanic", "Survived"): (["PassengerId"], []),
        ("iris", "Species"): ([], []),
        ("endometrial", "HG"): ([], []),
        ("german_credit", "credit_risk"): ([], []),
        ("housevotes84", "Class"): ([], []),
    }
    for (name, target), found in expected.items():
        table = lb.read_table(reference / "tables" / f"{name}.csv")
        identifiers = [name for name, role in roles(table).items() if role == "an identifier"]
        assert (identifiers, giveaways(table.drop(target), table[target], True)) == found


def test_a_sample_spans_all_files_and_the_counts_are_exact(tmp_path, monkeypatch):
    monkeypatch.setattr(overview, "SAMPLE_ROWS", 200)
    table = pl.DataFrame({"at": np.arange(4000), "x": np.where(np.arange(4000) % 8, 1.0, np.nan)})
    for index, part in enumerate(table.iter_slices(1000)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    found = Overview.of(lb.scan(tmp_path))
    assert (found.rows, found.missing["x"], len(found.sample)) == (4000, 500, 200)
    assert np.bincount(found.sample["at"] // 1000).min() > 30
    assert found.sample.equals(Overview.of(table).sample)
