from dataclasses import replace

import array_api_strict as xp
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

import linbayes as lb
from linbayes.core.arrays import to_host
from linbayes.storage.migration import from_version_2

both = pytest.mark.parametrize("covariance", ["shared", "per_class"])
COVARIANCE = 0.8 ** np.abs(np.subtract.outer(range(4), range(4)))


def correlated(rows=240):
    y = np.arange(rows) % 3
    return np.random.default_rng(0).multivariate_normal(np.zeros(4), COVARIANCE, rows) + np.eye(4)[y], y


def test_shared_equals_scikit_learn_and_its_own_linear_form():
    X, y = correlated()
    model = lb.DiscriminantAnalysis(prior=None).fit(X, y)
    expected = LinearDiscriminantAnalysis("lsqr").fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-10)
    assert_allclose(softmax(X @ model.coef_.T + model.intercept_, axis=1), expected, atol=1e-10)


def test_linear_form_with_a_categorical_column():
    X, y = correlated()
    table = pl.DataFrame({"high": X[:, 1] > 0, "x": X[:, 0]})
    model = lb.DiscriminantAnalysis(prior=None).fit(table, y == 0)
    scores = np.c_[X[:, 1] <= 0, X[:, 1] > 0, X[:, 0]] @ model.coef_[0] + model.intercept_
    assert model.coef_names_ == ["high=False", "high=True", "x"]
    assert_allclose(expit(scores), model.predict_proba(table)[:, 1])


@pytest.mark.parametrize("seen", [[0, 1, 2, 3], [0, 2], [3]])
def test_missing_cells_are_marginalised(seen):
    X, y = correlated()
    new = np.full_like(X, np.nan)
    new[:, seen] = X[:, seen] + 60
    parts = (X[y == k][:, seen] for k in range(3))
    logs = [stats.multivariate_normal(x.mean(0), np.cov(x.T, bias=True)).logpdf(new[:, seen]) for x in parts]
    model = lb.DiscriminantAnalysis("per_class", None).fit(X, y)
    assert_allclose(model.score_samples(new), logsumexp(logs, axis=0) - np.log(3))


def student_t_mixture(X, model, means, widening):
    rows = 12 - 3 + model._gaussians.covariances[0].imagined
    shape = model.covariance_ * rows / (rows + 2) * widening
    return logsumexp([stats.multivariate_t(mean, shape, rows + 2).logpdf(X) for mean in means], axis=0) - np.log(3)


def test_the_default_predicts_by_student_t():
    X, y = correlated(12)
    model = lb.DiscriminantAnalysis().fit(X, y)
    widening = 1 + model._gaussians.estimate.reliability[0] / 4
    assert 1 < widening < 1 + 1 / 4
    assert_allclose(model.score_samples(X), student_t_mixture(X, model, model.means_, widening))


def test_one_column_and_two_classes_have_the_conjugate_posterior():
    x = np.array([0.0, 1, 2, 5, 4, 6, 8])
    y = np.array([0, 0, 0, 0, 1, 1, 1])
    squares = 14 + 8
    guess = (squares + x.var()) / (5 + 1)
    logs = [
        np.log(count / 7) + stats.t(8, mean, np.sqrt((squares + guess) / 8 * (1 + 1 / count))).logpdf(x)
        for mean, count in [(2, 4), (6, 3)]
    ]
    assert_allclose(lb.DiscriminantAnalysis().fit(x[:, None], y).score_samples(x[:, None]), logsumexp(logs, axis=0))


def test_older_files_keep_their_prior_until_they_change(tmp_path):
    X, y = correlated(12)
    old = lb.DiscriminantAnalysis().fit(X, y)
    old._state = replace(old.state_, recipe=from_version_2("Recipe", vars(old.state_.recipe)))
    old.save(tmp_path / "old.lbm")
    old = lb.load(tmp_path / "old.lbm")
    means = [X[y == k].mean(0) for k in range(3)]
    assert_allclose(old.score_samples(X), student_t_mixture(X, old, means, 1 + 1 / 4))
    expected = lb.DiscriminantAnalysis().fit(X, y, np.full(12, 2)).predict_proba(X)
    assert_allclose(old.merge(old).predict_proba(X), expected)
    assert_allclose(old.partial_fit(X, y).predict_proba(X), expected)


def random_features(activation, counts, seed):
    """Training and held-out rows of 384 random features of some digits."""
    random = np.random.default_rng(seed)
    pixels, digit = load_digits(return_X_y=True)
    X = activation(pixels / 16 @ random.normal(size=(64, 384)) / 3)
    members = [random.permutation(np.flatnonzero(digit == k)) for k in random.permutation([1, 3, 5, 8, 9])]
    seen = np.concatenate([rows[:count] for rows, count in zip(members, counts, strict=False)])
    new = np.concatenate(
        [rows[count:][: 100 * count // max(counts)] for rows, count in zip(members, counts, strict=False)]
    )
    return X[seen], digit[seen], X[new], digit[new]


def embeddings(counts, width, leading, spread):
    """Variances fall as 1 / rank, and the class means differ along the `leading` directions."""
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(width, width)))[0]
    sd = np.arange(1, width + 1) ** -0.5
    means = spread * random.normal(size=(len(counts), width)) * (np.arange(width) < leading)
    y = np.repeat(np.arange(len(counts)), counts)
    new_y = random.choice(y, 1500)
    X, new = ((means[labels] + sd * random.normal(size=(len(labels), width))) @ axes for labels in (y, new_y))
    return X, y, new, new_y


WIDE = {
    "relu": lambda: random_features(lambda z: np.maximum(z, 0), [20, 20], 0),
    "rarely active": lambda: random_features(lambda z: np.maximum(z, 0), [20] * 5, 1),
    "tanh": lambda: random_features(np.tanh, [8] * 5, 1),
    "cosine": lambda: random_features(np.cos, [8, 20, 8, 20, 40], 2),
    "leading": lambda: embeddings([15] * 20, 200, 10, 0.4),
    "isotropic": lambda: embeddings([15] * 20, 200, 200, 0.025),
    "unbalanced": lambda: embeddings([5, 10, 40, 100], 150, 10, 0.3),
}


@pytest.mark.parametrize("case", WIDE)
def test_few_rows_of_many_columns_are_neither_timid_nor_rash(case):
    X, y, new, new_y = WIDE[case]()
    peer = LinearDiscriminantAnalysis("lsqr", "auto").fit(X, y)
    for covariance in "shared", "per_class":
        model = lb.DiscriminantAnalysis(covariance).fit(X, y)
        p = model.predict_proba(new)
        accuracy = np.mean(model.classes_[p.argmax(axis=1)] == new_y)
        assert accuracy > peer.score(new, new_y) - 0.02
        assert abs(p.max(axis=1).mean() - accuracy) < 0.1
        assert log_loss(new_y, p) < log_loss(new_y, peer.predict_proba(new))


@both
def test_labels_that_mean_nothing_give_little_confidence(covariance):
    X, y, new, _ = embeddings([20] * 4, 100, 0, 0)
    assert lb.DiscriminantAnalysis(covariance).fit(X, y).predict_proba(new).max(axis=1).mean() < 0.25 + 0.1


@both
def test_a_wide_fit_is_unit_free_smooth_and_merges(covariance):
    X, y, new, _ = embeddings([6, 8, 10], 80, 10, 0.4)
    model = lb.DiscriminantAnalysis(covariance)
    expected = clone(model).fit(X, y).predict_proba(new)
    unit = np.logspace(-6, 6, 80)
    assert_allclose(clone(model).fit((X + 5) * unit, y).predict_proba((new + 5) * unit), expected, atol=1e-9)
    merged = clone(model).fit(X[:9], y[:9]).merge(clone(model).fit(X[9:], y[9:]))
    assert_allclose(merged.predict_proba(new), expected, atol=1e-9)
    faint = clone(model).fit(np.vstack([X, new[:1]]), np.append(y, 0), np.append(np.ones(24), 1e-6))
    assert_allclose(faint.predict_proba(new), expected, atol=1e-4)


@both
def test_novelty_of_a_wide_fit_is_fair(covariance):
    X, y, new, _ = embeddings([25] * 4, 150, 10, 0.4)
    assert 0.03 < np.mean(lb.DiscriminantAnalysis(covariance).fit(X, y).novelty(new) > 0.9) < 0.2


@both
def test_incomplete_rows_give_the_true_covariance(covariance):
    X, y = correlated(30_000)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    found = lb.DiscriminantAnalysis(covariance).fit(X, y).covariance_
    assert np.abs(found - COVARIANCE).max() < 0.06


@both
def test_fewer_rows_than_columns(covariance):
    y = np.arange(600) % 2
    X = np.random.default_rng(0).normal(size=(600, 40)) + y[:, None]
    assert lb.DiscriminantAnalysis(covariance).fit(X[:12], y[:12]).score(X[12:], y[12:]) > 0.9
    assert np.mean(lb.DiscriminantAnalysis(covariance).fit(X[:100], y[:100]).novelty(X[100:]) > 0.95) < 0.15


def test_maximum_likelihood_names_collinear_columns():
    X, y = correlated()
    with pytest.raises(lb.IdentifiabilityError, match="'x1', 'x4' are constant or collinear"):
        lb.DiscriminantAnalysis(prior=None).fit(np.c_[X, 2 * X[:, 1]], y)


@both
@pytest.mark.parametrize("missing", [False, True])
def test_device_arrays_equal_memory(covariance, missing):
    X, y = correlated()
    X, weight = X.astype(np.float32), np.arange(240.0) % 4
    X[::5, 1] *= np.nan if missing else 1
    there = [xp.asarray(each, device=xp.Device("device1")) for each in (X, y, weight)]
    found = lb.DiscriminantAnalysis(covariance).fit(*there).predict_proba(there[0])
    assert found.device == there[0].device
    assert_allclose(to_host(found), lb.DiscriminantAnalysis(covariance).fit(X, y, weight).predict_proba(X), atol=1e-9)


def test_per_class_on_glass(reference):
    glass = pl.read_csv(reference / "tables/glass.csv").with_columns(fold=pl.int_range(pl.len()) % 5)
    scores = [
        lb.DiscriminantAnalysis("per_class")
        .fit(glass.remove(fold=k).drop("fold"), "Type")
        .score(glass.filter(fold=k), "Type")
        for k in range(5)
    ]
    assert np.mean(scores) > 0.5


@pytest.mark.parametrize("seed", range(5))
def test_units_do_not_matter_to_a_class_of_one_row(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(100, 10)), np.append(2, np.arange(99) % 2)
    new = X[0] + random.normal(size=(200, 10))
    one, ten = (lb.DiscriminantAnalysis("per_class").fit(X * unit, y).predict_proba(new * unit) for unit in (1, 10))
    np.testing.assert_allclose(one, ten, atol=1e-9)
