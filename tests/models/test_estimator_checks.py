from sklearn.utils.estimator_checks import parametrize_with_checks

import linbayes as lb


@parametrize_with_checks(
    [lb.BayesianLogisticRegression(), lb.BayesianLinearRegression(), lb.BayesianPoissonRegression()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
