import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import linbayes as lb


def test_a_cap_holds_over_all_the_files(classifier, loans, loss, in_files, tmp_path):
    loans = loans.sort("a")  # so that the rows worth referring are not spread evenly
    options = {"loss": loss, "capacity": {"refer": 0.1}, "level": 0.9, "keep": ["a"]}
    assert lb.write_predictions(classifier, in_files(loans), tmp_path / "streamed.csv", **options) == 400
    lb.write_predictions(classifier, loans.to_pandas(), tmp_path / "whole.csv", **options)
    found = pl.read_csv(tmp_path / "streamed.csv")
    assert_frame_equal(found, pl.read_csv(tmp_path / "whole.csv"))
    assert found["decision"].to_list() == classifier.decide(loans, loss, {"refer": 0.1}).tolist()
    np.testing.assert_allclose(found["p_bad", "p_good"], classifier.predict_proba(loans))
    np.testing.assert_allclose(found["upper_good"], classifier.predict_interval(loans, 0.9)[1][:, 1])


def test_a_quantity_and_a_kept_column_whose_name_is_taken(regression, sales, tmp_path):
    rows = sales.with_columns(sd=pl.lit("mine"))
    lb.write_predictions(regression, rows, tmp_path / "p.parquet", keep="*", loss={"under": 39, "over": 1})
    found = pl.read_parquet(tmp_path / "p.parquet")
    assert found["input_sd"].unique().to_list() == ["mine"]
    np.testing.assert_allclose(found["prediction"], regression.predict(sales))
    np.testing.assert_allclose(found["decision"], found["upper"])  # 39 / 40 is the end of a 95% interval


def test_unseen_levels_in_many_batches_warn_once(classifier, loans, in_files, tmp_path):
    rows = in_files(loans.with_columns(group=(pl.int_range(400) // 100).cast(pl.String)))
    with pytest.warns(lb.LinbayesWarning, match="unseen") as caught:
        lb.write_predictions(classifier, rows, tmp_path / "p.csv")
    assert len(caught) == 1


def test_a_late_failure_leaves_the_old_file(classifier, loans, in_files, tmp_path):
    (out := tmp_path / "p.csv").write_text("old")
    rows = in_files(loans.with_columns(loans["a"].clone().scatter(399, np.inf)))
    with pytest.raises(lb.InputError, match="'a'"):
        lb.write_predictions(classifier, rows, out)
    assert out.read_text() == "old"


def test_a_scanned_file_is_not_overwritten(classifier, loans, in_files):
    rows = in_files(loans)
    with pytest.raises(lb.InputError, match="is an input"):
        lb.write_predictions(classifier, rows, rows.paths[1])


@pytest.mark.parametrize("estimator", ["BayesianLogisticRegression", "NaiveBayes", "DiscriminantAnalysis"])
@pytest.mark.parametrize("count", [2, 3])
def test_reasons_name_the_column_that_stands_out(estimator, count, tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(600) % count
    table = pl.DataFrame({"a": rng.normal(y), "b": rng.normal(y), "noise": rng.normal(size=600), "y": y})
    rows = pl.DataFrame({"a": [4.0, 2.0], "b": [1.5, -4.0], "noise": [1.0, 1.0]})
    lb.write_predictions(getattr(lb, estimator)().fit(table, "y"), rows, tmp_path / "p.csv", reasons=2)
    found = pl.read_csv(tmp_path / "p.csv")
    assert found["prediction", "reason_1", "reason_2"].rows() == [(count - 1, "a", "b"), (0, "b", "a")]
    assert (found["effect_1"] > 0).all() and found["effect_2"][1] < 0
