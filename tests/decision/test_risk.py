import itertools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import linbayes as lb

CLASSES = ["bad", "good"]
LOANS = {"approve": {"bad": 5, "good": 0}, "decline": {"bad": 0, "good": 1}, "refer": 0.35}
P = np.array([[0.02, 0.98], [0.2, 0.8], [0.9, 0.1]])
RISKS = [[0.1, 0.98, 0.35], [1, 0.8, 0.35], [4.5, 0.1, 0.35]]


def test_expected_loss_by_hand():
    np.testing.assert_allclose(lb.expected_loss(P, LOANS, classes=CLASSES), RISKS)


@pytest.mark.parametrize("seed", range(40))
def test_decisions_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    rows, actions, classes = 6, rng.integers(2, 5), rng.integers(2, 5)
    p, loss = rng.dirichlet(np.ones(classes), rows), rng.normal(size=(actions, classes))
    capped, places = int(rng.integers(actions)), rng.integers(rows + 1)
    plans = np.array(list(itertools.product(range(actions), repeat=rows)))
    totals = (loss[plans] * p).sum(axis=(1, 2))
    allowed = (plans == capped).sum(axis=1) <= places
    assert lb.decide(p, loss).tolist() == plans[totals.argmin()].tolist()
    assert lb.decide(p, loss, {capped: places / rows}).tolist() == plans[allowed][totals[allowed].argmin()].tolist()


@pytest.mark.parametrize(("share", "rows", "places"), [(0.29, 100, 29), (1 / 3, 3, 1), (0.1, 9, 0), (0.5, 1001, 500)])
def test_a_cap_is_the_floor_and_ties_go_to_earlier_rows(share, rows, places):
    decided = lb.decide(np.tile(P[1], (rows, 1)), LOANS, {"refer": share}, classes=CLASSES)
    assert decided.tolist() == ["refer"] * places + ["decline"] * (rows - places)


def test_a_cap_is_no_quota():
    assert lb.decide(P, LOANS, {"refer": 1}, classes=CLASSES).tolist() == ["approve", "refer", "decline"]


def test_equal_actions_go_to_the_earlier():
    assert lb.decide([[0.5, 0.5]], {"b": [0, 1], "a": [1, 0]}).tolist() == ["b"]


def test_every_form_of_a_loss_table_agrees(tmp_path):
    columns = {"action": list(LOANS), "Good": [0, 1, 0.35], "bad": [5, 0, 0.35]}
    (tmp_path / "a.json").write_text(json.dumps(LOANS))
    (tmp_path / "a.csv").write_text("action;good;bad\napprove;0;5\ndecline;1;0\nrefer;0,35;0,35\n")
    frames = [pl.DataFrame(columns, strict=False), pd.DataFrame(columns), pd.DataFrame(columns).set_index("action")]
    lists = {"approve": [5, 0], "decline": (0, 1), "refer": 0.35}
    for loss in [*frames, lists, tmp_path / "a.json", str(tmp_path / "a.csv")]:
        np.testing.assert_allclose(lb.expected_loss(P, loss, classes=CLASSES), RISKS)
        assert lb.decide(P, loss, classes=CLASSES).tolist() == ["approve", "refer", "decline"]


@pytest.mark.parametrize(("classes", "header"), [([0, 1], "1,0"), ([0.0, 1.0], "1,0"), ([False, True], "TRUE,false")])
def test_a_file_names_classes_that_are_not_text(tmp_path, classes, header):
    (path := tmp_path / "loss.csv").write_text(f"action,{header}\napprove,0,5\ndecline,1,0\n")
    assert lb.decide(P, path, classes=classes).tolist() == ["approve", "decline", "decline"]


def test_probabilities_as_one_column_a_frame_or_no_rows():
    np.testing.assert_allclose(lb.expected_loss(P[:, 1], LOANS, classes=CLASSES), RISKS)
    np.testing.assert_allclose(lb.expected_loss(pd.DataFrame(P, columns=CLASSES), LOANS), RISKS)
    assert lb.decide(P[:0], LOANS, {"refer": 0.5}, classes=CLASSES).shape == (0,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": {"approve": {"bad": 5}}}, "'approve' leaves out 'good'"),
        ({"loss": {"approve": {"bad": 5, "god": 0}}}, "names 'god'"),
        ({"loss": {"approve": {"bad": 5, "BAD": 4, "good": 0}}}, "twice"),
        ({"loss": {"approve": [1, 2, 3]}}, "one number for each"),
        ({"loss": {"approve": [1, np.nan]}}, "finite"),
        ({"loss": {"approve": "high"}}, "only numbers"),
        ({"loss": {}}, "no actions"),
        ({"loss": 3}, "each action's loss by class"),
        ({"loss": "absent.csv"}, "no loss file"),
        ({"loss": pl.DataFrame({"a": ["x", "x"], "bad": [1, 2], "good": [1, 2]})}, "'x' twice"),
        ({"capacity": {"ask": 0.1}}, "the actions are"),
        ({"capacity": {"refer": 10}}, "between 0 and 1"),
        ({"capacity": {"refer": 0.1, "approve": 0.5}}, "caps one action"),
        ({"loss": {"refer": 1}, "capacity": {"refer": 0.5}}, "only action"),
        ({"probabilities": [[0.5, 0.5], [2.0, -1.0]]}, "Row 1"),
        ({"probabilities": [[np.nan, 0.5]]}, "Row 0"),
        ({"classes": ["a", "b", "c"]}, "2 columns"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(lb.InputError, match=message):
        lb.decide(**{"probabilities": P, "loss": LOANS, "classes": CLASSES} | change)


@pytest.mark.parametrize("classes", [3, 4, 5, 20])
def test_a_tie_that_rounding_hides_goes_to_the_earlier_action(classes):
    tenths = np.random.default_rng(0).multinomial(10, np.ones(classes) / classes, 3000)
    assert (lb.decide(tenths / 10, 1 - np.eye(classes)) == tenths.argmax(axis=1)).all()
