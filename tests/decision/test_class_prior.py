import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import linbayes as lb


def test_a_shift_equals_bayes_rule_with_the_other_prior():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    X = rng.normal(size=(200, 2)) + y[:, None]
    trained, in_use = GaussianNB().fit(X, y), GaussianNB(priors=[0.8, 0.15, 0.05]).fit(X, y)
    shifted = lb.shift_prior(trained.predict_proba(X), np.bincount(y), {2: 5, 0: 80, 1: 15})
    np.testing.assert_allclose(shifted, in_use.predict_proba(X), atol=1e-12)


def test_one_column_stays_one_column():
    np.testing.assert_allclose(lb.shift_prior([0.5, 0.9], [1, 1], [9, 1]), [0.1, 0.5])


def test_a_row_sure_of_an_absent_class_gets_the_prior():
    np.testing.assert_allclose(lb.shift_prior([[1, 0, 0]], [1, 1, 1], [0, 1, 3]), [[0, 0.25, 0.75]])


@pytest.mark.parametrize(("trained", "in_use"), [([1, 0], [1, 1]), ([1, 1], [-1, 2]), ([1, 1], [0, 0]), ([1, 1], 0.1)])
def test_impossible_priors_are_refused(trained, in_use):
    with pytest.raises(lb.InputError):
        lb.shift_prior([[0.5, 0.5]], trained, in_use)
