import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import log_softmax
from sklearn import naive_bayes as peer
from sklearn.metrics import log_loss

import linbayes as lb

PEERS = {
    "gaussian": peer.GaussianNB(var_smoothing=0),
    "categorical": peer.CategoricalNB(),
    "bernoulli": peer.BernoulliNB(),
    "multinomial": peer.MultinomialNB(),
}


@pytest.mark.parametrize("rows", [200, 12_000])
@pytest.mark.parametrize("kind", PEERS)
def test_each_kind_equals_scikit_learn(kind, rows):
    rng = np.random.default_rng(0)
    y, weight = rng.integers(5, size=rows), rng.random(rows)
    X = rng.binomial(3, 0.3 + 0.05 * y[:, None] * rng.random(20))
    expected = PEERS[kind].fit(X, y, weight).predict_proba(X)
    for given in X, sparse.csr_array(X), pl.DataFrame(X):
        assert_allclose(lb.NaiveBayes(kind).fit(given, y, weight).predict_proba(given), expected, atol=1e-9)


def test_sparse_counts_are_multinomial_and_other_sparse_needs_features():
    X, y = sparse.csr_array([[1.0, 0], [0, 2]]), [0, 1]
    assert set(lb.NaiveBayes().fit(X, y).feature_kinds_.values()) == {"multinomial"}
    with pytest.raises(lb.InputError, match="features"):
        lb.NaiveBayes().fit(X / 3, y)
    with pytest.raises(lb.InputError, match="'x0' holds -1 in row 0"):
        lb.NaiveBayes("multinomial").fit(-X, y)


def test_m_estimate():
    model = lb.NaiveBayes(smoothing=lb.MEstimate(2)).fit(np.array([["u"], ["u"], ["u"], ["v"]]), [0, 0, 1, 1])
    joint = np.array([(0 + 2 * 0.25) / (2 + 2), (1 + 2 * 0.25) / (2 + 2)])
    assert_allclose(model.predict_proba(np.array([["v"]]))[0], joint / joint.sum())


def test_no_smoothing():
    model = lb.NaiveBayes("multinomial", smoothing=0).fit([[2, 2, 0, 0], [1, 0, 3, 0]], [0, 1])
    new = [[1, 0, 0, 0], [1, 0, 0, 5], [3000, 0, 1, 0], [0, 1, 1, 0]]
    assert_allclose(model.predict_proba(new), [[2 / 3, 1 / 3], [2 / 3, 1 / 3], [0, 1], [0.4, 0.6]])


def test_far_rows_and_many_columns_keep_the_closed_form():
    X, y = np.random.default_rng(0).normal(size=(40, 1500)), np.arange(40) % 2
    scores = [stats.norm(X[y == k].mean(0), X[y == k].std(0)).logpdf(X + 60).sum(1) for k in (0, 1)]
    logs = lb.NaiveBayes().fit(X, y).predict_log_proba(X + 60)
    assert_allclose(logs, log_softmax(np.transpose(scores), axis=1), rtol=1e-8, atol=1e-6)


@pytest.mark.parametrize("rows", [30, 70_000])
@pytest.mark.parametrize("wrap", [np.asarray, pl.DataFrame])
def test_unseen_level_is_skipped_with_one_warning(rows, wrap):
    X = np.random.default_rng(0).integers(3, size=(rows, 2))
    y, new = X.sum(axis=1) > 2, X + np.array([0, 7])
    with pytest.warns(lb.LinbayesWarning, match="unseen") as caught:
        found = lb.NaiveBayes("categorical").fit(wrap(X), y).predict_proba(wrap(new))
    assert len(caught) == 1
    assert_allclose(found, peer.CategoricalNB().fit(X[:, :1], y).predict_proba(X[:, :1]))


def test_bins_find_the_steps_however_the_rows_are_batched():
    x = np.random.default_rng(0).uniform(0, 10, (30_000, 1))
    y = (x[:, 0] > 2) & (x[:, 0] < 7.3)
    whole = lb.NaiveBayes("binned").fit(x, y)
    merged = lb.NaiveBayes("binned").fit(x[:900], y[:900]).merge(lb.NaiveBayes("binned").fit(x[900:], y[900:]))
    assert_allclose(whole.bin_edges_["x0"][[0, -1]], [2, 7.3], atol=0.005)
    assert_allclose(merged.predict_proba(x), whole.predict_proba(x), atol=1e-9)


def test_text_in_any_script():
    texts = ["Great film", "정말재미있어요", "很好看的电影", "DULL film", "너무지루했어요", "很无聊的电影"]
    model = lb.NaiveBayes("text").fit(pl.DataFrame({"t": texts}), [1, 1, 1, 0, 0, 0])
    new = pl.DataFrame({"t": ["great!", "재미있네", "好看", "dull", "지루하다", "无聊", "", None]})
    assert_allclose(np.sign(model.predict_proba(new)[:, 1] - 0.5), [1, 1, 1, -1, -1, -1, 0, 0])


@pytest.mark.parametrize("smoothing", [1, lb.MEstimate(2)])
@pytest.mark.parametrize("kind", [*PEERS, "text"])
def test_held_out_scores_equal_refitting(kind, smoothing):
    X, y = np.random.default_rng(0).integers(3, size=(24, 3)), np.arange(24) % 2
    X = np.char.add("w w", X.astype(str)) if kind == "text" else X
    scores = lb.NaiveBayes(kind, smoothing, calibrate=True).fit(X, y)._state.held_out.scores
    refitted = lb.NaiveBayes(kind, smoothing, [0.5, 0.5]).fit(X[1:], y[1:]).predict_log_proba(X[:1])[0]
    is_exact = (kind, smoothing) != ("bernoulli", lb.MEstimate(2))
    assert_allclose(log_softmax(scores[:2, 0]), refitted, atol=1e-9 if is_exact else 0.03)


def test_calibration_undoes_repeated_columns():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    x = rng.normal(size=(5000, 1)) + y[:, None]
    found = lb.NaiveBayes(calibrate=True).fit(np.tile(x, 8), y).predict_proba(np.tile(x, 8))[:, 1]
    assert np.abs(found - 1 / (1 + np.exp(0.5 - x[:, 0]))).mean() < 0.025


def test_house_votes_equal_e1071(reference):
    votes = pl.read_csv(reference / "tables/housevotes84.csv")
    answers = json.loads((reference / "expected/naivebayes_housevotes84.json").read_text())
    expected = answers["posterior"]
    assert_allclose(lb.NaiveBayes().fit(votes, "Class").predict_proba(votes), expected, atol=1e-10)


def test_adult_with_bins(reference):
    train, test = (pl.read_csv(reference / f"tables/adult_{part}.csv") for part in ("train", "test"))
    kinds = {name: "binned" for name, dtype in train.schema.items() if dtype.is_numeric()}
    model = lb.NaiveBayes(kinds).fit(train.drop_nulls(), "income")
    assert model.score(test.drop_nulls(), "income") >= 0.835
    assert 0.035 < np.mean(model.novelty(test.drop_nulls()) > 0.95) < 0.07


@pytest.mark.parametrize(("name", "column", "least"), [("sms_spam", "text", 0.98), ("nsmc_20k", "document", 0.8)])
def test_real_text(reference, name, column, least):
    table = pl.read_csv(reference / f"tables/{name}.csv").select(column, "label")
    train, test = (table.filter((pl.int_range(pl.len()) % 4 > 0) == side) for side in (True, False))
    plain, calibrated = (lb.NaiveBayes("text", calibrate=on).fit(train, "label") for on in (False, True))
    losses = [log_loss(test["label"], model.predict_proba(test)) for model in (plain, calibrated)]
    alarms, length = plain.novelty(test) > 0.95, test[column].str.len_chars().fill_null(0).to_numpy()
    short = length < np.median(length)
    assert plain.score(test, "label") >= least
    assert losses[1] < losses[0]
    assert 0.025 < alarms[short].mean() < 0.09  # 700 rows against a sample of 700: an sd of 1.2%
    assert 0.025 < alarms[~short].mean() < 0.09
    strange = pl.DataFrame({column: ["xqzv brmk wptl", "ο καιρός είναι καλός", "qwfpg"]})
    assert plain.novelty(strange).min() > 0.9


def test_novelty_is_fair_to_document_length():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(300, 0.2), 2)

    def documents(lengths):
        return sparse.csr_array(rng.multinomial(lengths, topics[np.arange(len(lengths)) % 2]))

    model = lb.NaiveBayes().fit(documents(np.geomspace(3, 300, 2000).astype(int)), np.arange(2000) % 2)
    for length in 5, 40, 200:
        assert 0.02 < np.mean(model.novelty(documents([length] * 1500)) > 0.95) < 0.09
    assert np.median(model.novelty(sparse.csr_array(rng.multinomial(5, np.full(300, 1 / 300), 50)))) > 0.95
