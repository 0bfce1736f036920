"""scikit-learn's selectors choose the right column, or are refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE, SelectFromModel, SequentialFeatureSelector

import linbayes as lb

RANDOM = np.random.default_rng(0)
WHOLE = pd.DataFrame(RANDOM.normal(size=(200, 3)), columns=list("abc"))
Y = 3 * WHOLE.b + RANDOM.normal(size=200)
GAPPY = WHOLE.assign(a=WHOLE.a.where(np.arange(200) % 7 > 0))
SELECTORS = {
    "from model": lambda model: SelectFromModel(model, max_features=1),
    "by a getter": lambda model: SelectFromModel(model, max_features=1, importance_getter=lambda fit: fit.coef_),
    "recursive": lambda model: RFE(model, n_features_to_select=1),
}


@pytest.mark.parametrize("selector", SELECTORS.values(), ids=SELECTORS)
@pytest.mark.parametrize(("model", "y"), [(lb.BayesianLinearRegression, Y), (lb.BayesianLogisticRegression, Y > 0)])
def test_missing_cells_do_not_shift_the_choice(selector, model, y):
    assert selector(model()).fit(WHOLE, y).get_support().tolist() == [False, True, False]
    with pytest.raises(lb.InputError, match="one coefficient for each column"):
        selector(model()).fit(GAPPY, y).get_support()


@pytest.mark.parametrize("model", [lb.BayesianLogisticRegression, lb.DiscriminantAnalysis])
def test_text_is_refused_by_name(model):
    with pytest.raises(lb.InputError, match="'a=q'"):
        SelectFromModel(model()).fit(WHOLE.assign(a=list("pq" * 100)), Y > 0).get_support()


def test_the_advised_selector_takes_missing_cells():
    selector = SequentialFeatureSelector(lb.BayesianLinearRegression(), n_features_to_select=1, cv=2)
    assert selector.fit(GAPPY, Y).get_support().tolist() == [False, True, False]
