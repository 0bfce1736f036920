import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import linbayes as lb


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), format="svg")  # a label that cannot be drawn fails here


def test_coefficients_are_the_models_intervals(regression, ax):
    assert lb.plot.coefficients(regression, 0.8, scaled=False, ax=ax) is ax
    names = [name + " vs u" * name.startswith("group=") for name in regression.coef_names_]
    order = [names.index(label.get_text()) for label in ax.get_yticklabels()]
    drawn = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(drawn, np.transpose(regression.coef_interval(0.8))[order])
    assert names[order[0]] == "a"


def test_names_are_never_formulas(sales, ax):
    model = lb.BayesianLinearRegression().fit(sales.rename({"a": r"$\oops{$", "amount": "$_$"}), "$_$")
    lb.plot.coefficients(model, ax=ax)


def test_calibration_shows_the_evaluation(classifier, loans, ax):
    bins = lb.evaluate(classifier, loans)["calibration"]
    points = lb.plot.calibration(classifier, loans, ax=ax).lines[1].get_xydata()
    np.testing.assert_allclose(points.T, [bins["predicted"], bins["observed"]])


def test_a_regressions_calibration_marks_the_misses(regression, sales, ax):
    misses = lb.plot.calibration(regression, sales, level=0.8, ax=ax).collections[2].get_offsets()
    assert len(misses) == round(400 * (1 - lb.evaluate(regression, sales, level=0.8)["coverage"]))


def test_loss_by_threshold_equals_counting(classifier, loans, loss, ax):
    curve, best = lb.plot.loss_by_threshold(classifier, loans, loss=loss, ax=ax).lines
    approved = classifier.predict_proba(loans)[:, 1] > curve.get_xdata()[:, None]
    good = (loans["status"] == "good").to_numpy()
    np.testing.assert_allclose(curve.get_ydata(), (5 * (approved & ~good) + (~approved & good)).mean(axis=1))
    assert best.get_xdata()[0] == pytest.approx(5 / 6)


def test_the_drawn_boundary_is_at_even_odds(loans, ax):
    X, y = loans["a", "b"].to_numpy(), loans["status"].to_numpy()
    model = lb.BayesianLogisticRegression().fit(X, y)
    boundary = lb.plot.decision_regions(model, X, y, ax=ax).collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(model.predict_proba(boundary), 0.5, atol=0.02)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["in doubt at 95%", "bad", "good"]


def test_regions_of_actions_on_a_mixed_table(loans, loss, ax):
    model = lb.NaiveBayes().fit(loans, "status")
    lb.plot.decision_regions(model, loans.to_pandas(), columns=["b", "a"], loss=loss, ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [*loss, "bad", "good"]


def test_a_band_follows_the_true_line(regression, sales, ax):
    a, middle = lb.plot.prediction_band(regression, sales, column="a", ax=ax).lines[0].get_data()
    assert np.polyfit(a, middle, 1)[0] == pytest.approx(2, abs=0.15)
    assert np.ptp(ax.collections[0].get_paths()[0].vertices[:, 1]) == pytest.approx(np.ptp(middle) + 3.92, abs=0.4)


def test_bands_of_probabilities_and_of_curves(classifier, loans, ax):
    assert (np.diff(lb.plot.prediction_band(classifier, loans, ax=ax).lines[0].get_ydata()) > 0).all()
    x = np.linspace(0, 3, 20)
    y = 3 * np.exp(-x) + 1e-4 * np.cos(9 * x)
    fit = lb.fit_curve(lambda x, a, k: a * np.exp(-k * x), x, y, [1, 1])
    along, curve = lb.plot.prediction_band(fit, x, y, ax=ax).lines[1].get_data()
    np.testing.assert_allclose(curve, 3 * np.exp(-along), atol=1e-3)


def test_a_learning_curve_rises_to_the_cross_validated_score(regression, sales, ax):
    rows, density = lb.plot.learning_curve(regression, sales, shares=[0.03, 1], ax=ax).lines[0].get_data()
    assert rows[1] == 320
    assert density[0] < density[1] == pytest.approx(lb.compare([regression], sales).to_frame()["log_density"][0])


def test_an_error_curve_is_in_decibels_on_a_new_figure():
    ax = lb.plot.error_curve(np.repeat([1, 0.1j], 50), window=50)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0, -20])
    pyplot.close(ax.figure)


def test_a_figure_that_does_not_suit_is_refused(classifier, regression, table, ax):
    with pytest.raises(lb.InputError, match="need a classifier"):
        lb.plot.decision_regions(regression, table, ax=ax)
    with pytest.raises(lb.InputError, match="numeric columns"):
        lb.plot.decision_regions(classifier, table, columns=["a", "group"], ax=ax)
