"""A true posterior at sizes, and in cases, where shortcuts fail. The default chooses every solver here."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.sparse.linalg import cg, splu
from scipy.special import expit, logsumexp, softmax
from sklearn.feature_extraction.text import TfidfVectorizer

import linbayes as lb

Linear, Logistic, Poisson = lb.BayesianLinearRegression, lb.BayesianLogisticRegression, lb.BayesianPoissonRegression


def beside_categories(rows, *counts):
    """Two columns correlated at 0.99, and the same table as a sparse matrix whose last column is the constant."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 2)) @ [[1, 0.99], [0, np.sqrt(1 - 0.99**2)]]
    codes = [random.permutation(np.arange(rows) % count) for count in counts]
    frame = pl.DataFrame(x, ["a", "b"]).with_columns(**{f"g{at}": each.astype(str) for at, each in enumerate(codes)})
    indicators = [sparse.csr_array((np.ones(rows), (np.arange(rows), each))) for each in codes]
    matrix = sparse.hstack([sparse.csr_array(x), *indicators, np.ones((rows, 1))], format="csc")
    return frame, matrix, x[:, 0] + sum(np.sin(each) for each in codes) + random.normal(size=rows)


def precision(matrix, weights, sd):
    prior = np.append(np.full(matrix.shape[1] - 1, sd**-2.0), 0)
    return sparse.csc_array(matrix.T @ (matrix * weights[:, None]) + sparse.diags_array(prior))


@pytest.mark.parametrize(
    ("counts", "solver", "error"),
    [
        ((2490,), "block", 1e-7),
        ((2510,), "block", 1e-7),
        ((100_000,), "block", 1e-7),
        ((20_000, 300), "block", 1e-7),
        ((12_000, 12_000), "iterative", 1e-3),
    ],
    ids=str,
)
def test_correlated_columns_beside_large_categories(counts, solver, error):
    frame, matrix, y = beside_categories(max(counts) * 3, *counts)
    whole = precision(matrix, np.ones(len(y)), 1.0)
    rows = np.array(
        [
            cg(whole, unit, rtol=1e-11, M=sparse.diags_array(1 / whole.diagonal()))[0]
            for unit in np.eye(2, whole.shape[0])
        ]
    )
    model = Linear(lb.Normal(1), noise_sd=1).fit(frame, y)
    assert model.diagnostics_.solver == solver
    assert_allclose(model.coef_[:2], rows @ (matrix.T @ y), atol=error)
    assert_allclose(model.coef_sd_[:2] ** 2, np.diag(rows), rtol=error)


def test_linear_updates_and_merges_at_2600_coefficients():
    frame, _, y = beside_categories(13_000, 2600)
    whole = Linear().fit(frame, y)
    stream = Linear()
    for first, last in [(0, 50), (50, 300), (300, 6000), (6000, 13_000)]:  # from the dense solver to block elimination
        stream.partial_fit(frame[first:last], y[first:last])
    for model in (stream, Linear().fit(frame[:6000], y[:6000]).merge(Linear().fit(frame[6000:], y[6000:]))):
        assert_allclose(model.coef_, whole.coef_, atol=1e-6)
        assert_allclose(model.coef_sd_, whole.coef_sd_, rtol=1e-6)


def test_new_rows_of_real_text(reference):
    table = pl.read_csv(reference / "tables/sms_spam.csv")
    text = max(table, key=lambda cells: cells.n_unique())
    X = sparse.csr_array(TfidfVectorizer(max_features=5600).fit_transform(text))
    y = table.drop(text.name).to_series() == "spam"
    model = Logistic(lb.Normal(5), "laplace").fit(X[:5000], y[:5000])
    assert model.diagnostics_.solver == "iterative"
    matrix = sparse.hstack([X, np.ones((len(y), 1))], format="csr")
    p = expit(X[:5000] @ model.coef_[0] + model.intercept_)
    new = matrix[5000:5300].toarray()
    exact = np.einsum("ij,ji->i", new, splu(precision(matrix[:5000], p * (1 - p), 5), "MMD_AT_PLUS_A", 0).solve(new.T))
    lower, upper = (np.log(bound[:, 1] / (1 - bound[:, 1])) for bound in model.predict_interval(X[5000:5300]))
    assert np.mean(abs((upper - lower) / 2 / 1.959964 / np.sqrt(exact) - 1) < 0.15) >= 0.9


def separated(rows, classes):
    random = np.random.default_rng(0)
    y = np.arange(rows) % classes
    return 300 + random.normal(0, 100, (classes, 4))[y] + random.normal(0, 5, (rows, 4)), y


def test_many_separated_classes_in_large_units():
    X, y = separated(430, 30)
    assert (Logistic(lb.Normal(1)).fit(X, y).predict(X[:60]) == y[:60]).all()


@pytest.mark.parametrize("classes", [3, 30])
def test_laplace_says_when_it_misclassifies(classes):
    X, y = separated(430, classes)
    with pytest.warns(lb.LinbayesWarning, match="inference="):
        Logistic(lb.Normal(1), "laplace").fit(X, y)


def test_one_more_row_changes_little():
    X, y = separated(425, 30)
    first, second = (Logistic("weak").fit(X[:rows], y[:rows]).predict_proba(X[:30]) for rows in (424, 425))
    assert_allclose(first, second, atol=0.03)


def test_many_classes_against_importance_sampling():
    """With one binary column and no intercept, the rows at 0 say nothing, and the logits at 1 are the coefficients."""
    counts = np.array([9, 5, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1])
    model = Logistic(lb.Normal(1), fit_intercept=False).fit(np.ones((counts.sum(), 1)), np.repeat(range(12), counts))
    random = np.random.default_rng(0)
    centre = np.log(counts / counts.mean()) / 2
    draws = centre + 0.8 * random.standard_normal((1_000_000, 12))
    logs = (draws - logsumexp(draws, axis=1, keepdims=True)) @ counts - (draws**2 - (draws - centre) ** 2 / 0.64).sum(
        axis=1
    ) / 2
    weights = softmax(logs)
    draws -= draws.mean(axis=1, keepdims=True)
    sd = np.sqrt(weights @ draws**2 - (weights @ draws) ** 2)
    assert abs((model.coef_[:, 0] - weights @ draws) / sd).max() < 0.05
    assert_allclose(model.coef_sd_[:, 0], sd, rtol=0.05)
    assert_allclose(model.predict_proba([[1]])[0], weights @ softmax(draws, axis=1), atol=0.01)


def test_hundreds_of_classes_predict_from_their_draws():
    random = np.random.default_rng(0)
    y = np.arange(400) % 100
    X = random.normal(size=(400, 1)) + y[:, None] / 10
    model = Logistic("weak").fit(X, y)
    assert_allclose(
        model.predict_proba(X[:5]), softmax(model.sample_scores(X[:5], 40_000, 0), axis=2).mean(axis=0), atol=5e-3
    )


@pytest.mark.parametrize(("rows", "slope", "classes"), [(40, 100, 2), (200, 1, 2), (60, 3, 3), (3000, 0, 2)])
def test_intervals_are_the_quantiles_of_draws(rows, slope, classes):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, 2))
    frame = pl.DataFrame(x + 1, ["a", "b"]).with_columns(g=(np.arange(rows) % (2 if slope else 500)).astype(str))
    y = np.digitize(slope * x[:, 0] + random.logistic(size=rows), [0, 2][: classes - 1])
    model = Logistic("weak").fit(frame, y)
    assert model.diagnostics_.skewness > 0.1
    draws = model.sample_coef(200_000 if slope else 40_000, 0)[0]
    gaps = (np.quantile(draws, [0.025, 0.975], axis=0) - model.coef_interval()) / model.coef_sd_
    assert abs(gaps).max() < (0.03 if slope else 0.08)
    if slope:
        scores = model.sample_scores(frame[:20], 100_000, 0)
        p = softmax(scores if classes > 2 else np.stack([0 * scores, scores], axis=2), axis=2)
        assert_allclose(model.predict_proba(frame[:20]), p.mean(axis=0), atol=0.02)
        assert_allclose(model.predict_interval(frame[:20]), np.quantile(p, [0.025, 0.975], axis=0), atol=0.025)


@pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")
@pytest.mark.parametrize("x", [1.5, 4, 8, 20])
def test_a_new_count_follows_the_posterior_however_far_its_row(x):
    model = Poisson().fit([[0], [1], [2], [3]], [1, 2, 6, 9])
    random = np.random.default_rng(0)
    rates = np.exp(model.sample_scores([[x]], 400_000, 0)[:, 0])
    counts = random.poisson(np.minimum(rates, 1e18))
    assert model.predict_quantile([[x]], 0.975) >= model.predict_interval([[x]])[1]
    for q in (0.025, 0.5, 0.975):
        [found] = model.predict_quantile([[x]], q)
        assert np.mean(counts < found) - 0.01 < q < np.mean(counts <= found) + 0.01
    middle = np.floor(np.median(counts))
    if middle < 1000:
        assert model.predict_log_density([[x]], [middle]) == pytest.approx(
            np.log(stats.poisson.pmf(middle, rates).mean()), abs=0.05
        )


@pytest.mark.parametrize("rows", [300, 1500])
def test_copies_in_a_short_table_do_not_remove_the_noise(rows):
    random = np.random.default_rng(0)
    X = sparse.random_array((rows, 9000), density=0.002, format="csr", rng=random)
    y = random.normal(size=rows)
    copied = np.append(np.arange(rows), np.arange(rows // 10))
    model = Linear().fit(X[copied], y[copied])
    assert model.diagnostics_.solver == ("dual" if rows == 300 else "iterative")
    assert 0.04 < model.noise_sd_ < 1.2


@pytest.mark.parametrize(("sd", "noise"), [(100, 0), (1e8, 1)])
def test_block_elimination_under_a_vague_prior_is_least_squares(sd, noise):
    frame, _, y = beside_categories(5000, 600)
    y = 3 * frame["a"].to_numpy() + noise * y
    model = Linear(lb.Normal(sd)).fit(frame, y)
    within = frame.with_columns(y=y).select(pl.col("a", "b", "y") - pl.col("a", "b", "y").mean().over("g0")).to_numpy()
    assert model.diagnostics_.solver == "block"
    assert_allclose(model.coef_[:2], np.linalg.lstsq(within[:, :2], within[:, 2])[0], atol=1e-6)
    assert model.coef_sd_.max() < 1
