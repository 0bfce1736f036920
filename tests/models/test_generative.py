"""The contracts and hard cases that every generative model meets."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import linbayes as lb

GAUSSIAN = [lb.NaiveBayes(), lb.DiscriminantAnalysis(), lb.DiscriminantAnalysis("per_class")]
KINDS = {"b": "binned", "count": "multinomial", "other": "multinomial", "flag": "bernoulli", "note": "text"}
MIXED = [lb.NaiveBayes(KINDS), lb.NaiveBayes(KINDS, lb.MEstimate(3)), *GAUSSIAN[1:]]
gaussian = pytest.mark.parametrize("model", GAUSSIAN, ids=["naive", "shared", "per_class"])
mixed = pytest.mark.parametrize("model", MIXED, ids=["naive", "m-estimate", "shared", "per_class"])


def blobs(rows=300, width=4, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=rows)
    return rng.normal(size=(rows, width)) * (1 + y[:, None] / 4) + y[:, None] * 0.7, y


@pytest.fixture(scope="module")
def table():
    """Sorted by class, with missing cells, and with a level, a word and a whole column that come late."""
    rng = np.random.default_rng(1)
    X, y = blobs(90)
    X[rng.random(X.shape) < 0.1] = np.nan
    frame = pl.DataFrame(X, list("abcd"), nan_to_null=True).with_columns(
        colour=np.array(["red", "green", "blue", "amber"])[y + rng.integers(2, size=90)],
        count=rng.poisson(1 + y),
        other=rng.poisson(2, 90),
        flag=(rng.random(90) < 0.2 + y / 4).astype(int),
        note=np.array([f"w{k + rng.integers(3)} w{rng.integers(4)}" for k in y]),
        y=np.array(["x", "m", "a"])[y],
    )
    late = pl.when(pl.int_range(90) > 40).then(pl.col("d"))
    return frame.sort("y", descending=True, maintain_order=True).with_columns(d=late)


def proba(model, X, y, new=None, **options):
    return clone(model).fit(X, y, **options).predict_proba(X if new is None else new)


@parametrize_with_checks([*GAUSSIAN, lb.NaiveBayes("multinomial")])
def test_estimator_checks(estimator, check):
    check(estimator)


@mixed
@pytest.mark.parametrize("size", [1, 31])
def test_batches_equal_one_fit(model, table, size):
    batched = clone(model)
    for batch in table.iter_slices(size):
        batched.partial_fit(batch, "y")
    assert_allclose(batched.predict_proba(table), proba(model, table, "y"), atol=1e-9)


@mixed
def test_merged_equals_whole(model, table):
    left, right = clone(model).fit(table[:35], "y"), clone(model).fit(table[35:], "y")
    assert_allclose(left.merge(right).predict_proba(table), proba(model, table, "y"), atol=1e-9)
    assert left.class_count_.sum() == 35


@mixed
def test_weights_equal_repeats(model, table):
    weight = np.random.default_rng(0).integers(1, 4, 90)
    repeated = proba(model, table[np.repeat(np.arange(90), weight)], "y", table)
    assert_allclose(proba(model, table, "y", sample_weight=weight), repeated, atol=1e-9)


@mixed
def test_files_and_dask_equal_memory(model, table, tmp_path):
    import dask.dataframe as dd

    for at, part in enumerate(table.iter_slices(25)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    whole = clone(model).fit(table, "y")
    for rows in lb.scan(tmp_path), dd.from_pandas(table.to_pandas(), npartitions=4):
        fitted = clone(model).fit(rows, "y")
        assert_allclose(np.asarray(fitted.predict_proba(rows)), whole.predict_proba(table), atol=1e-9)
        assert_allclose(fitted.novelty(table), whole.novelty(table), atol=1e-9)
    assert whole.explain(lb.scan(tmp_path))["row"].equals(whole.explain(table)["row"])


@pytest.mark.parametrize("model", [*MIXED, lb.NaiveBayes(KINDS, calibrate=True)])
def test_saved_equals_loaded_and_explanations_add_up(model, table, tmp_path):
    model = clone(model).fit(table, "y")
    model.save(tmp_path / "model.lbm")
    loaded = lb.load(tmp_path / "model.lbm")
    assert_allclose(loaded.predict_proba(table), model.predict_proba(table), atol=1e-12)
    assert_allclose(loaded.novelty(table), model.novelty(table))
    assert "P(amber)" in loaded.summary()
    lines = model.explain(table)
    assert set(lines["column"]) == {*table.columns, "baseline"} - {"y"}
    sums = lines.group_by("row", "class").agg(pl.sum("contribution")).sort("row", "class")
    scores = sums["contribution"].to_numpy().reshape(90, 3)
    assert_allclose(softmax(scores, axis=1), model.predict_proba(table), atol=1e-12)
    if not getattr(model, "calibrate", False):
        assert_allclose(logsumexp(scores, axis=1), model.score_samples(table))


@gaussian
@pytest.mark.parametrize("order", "CF")
def test_compiled_loops_equal_plain_ones(model, order):
    X, y = blobs(6000, 25)
    X, batched = np.asarray(X, order=order), clone(model)
    for rows in np.split(np.arange(6000), 3):
        batched.partial_fit(X[rows], y[rows])
    new = X.copy(order)
    new[::7, 3] = np.nan
    assert_allclose(proba(model, X, y, new)[:500], batched.predict_proba(new[:500]), atol=1e-9)


@gaussian
@pytest.mark.parametrize("scale", [[1, 1e6, 1, 1], 1e9, [1e-5, 1, 1, 1]])
def test_units_do_not_matter(model, scale):
    X, y = blobs()
    assert_allclose(proba(model, (X + 1000) * scale, y), proba(model, X, y), atol=1e-9)


@gaussian
def test_constant_column_cancels_but_is_novel(model):
    X, y = blobs(60)
    batched = clone(model)
    for row in range(60):
        batched.partial_fit(np.c_[X, np.full(60, 0.1)][[row]], y[[row]])
    changed = np.c_[X, np.full(60, 1e4)]
    assert_allclose(batched.predict_proba(changed), proba(model, X, y), atol=1e-9)
    assert clone(model).fit(np.c_[X, np.full(60, 0.1)], y).novelty(changed).min() > 0.95


@gaussian
def test_all_constant_gives_the_class_prior(model):
    assert_allclose(proba(model, np.full((20, 2), 3.3), [0] * 15 + [1] * 5, [[3.3, 9]]), [[0.75, 0.25]])


@gaussian
def test_degenerate_columns_are_strong_evidence(model):
    rng = np.random.default_rng(0)
    y, noise = rng.integers(2, size=200), rng.normal(size=200)
    for column in y, y * (3 + rng.normal(size=200) / 2):
        X = np.c_[noise, column]
        assert clone(model).fit(X, y).score(X, y) > 0.98


@gaussian
def test_float32_offset_and_weightless_rows(model):
    X = (1e4 + np.random.default_rng(0).normal(size=(200_000, 1))).astype(np.float32)
    X[0] = 1e7
    fitted = clone(model).fit(X, np.arange(200_000) % 2, sample_weight=np.arange(200_000) > 0)
    assert_allclose(fitted.summary().to_frame().filter(parameter="sd")["1"], 1, atol=0.01)


@gaussian
def test_infinity_is_named_and_changes_nothing(model):
    X, y = blobs()
    model = clone(model).fit(X, y)
    before, bad = model.predict_proba(X), X.copy()
    bad[17, 2] = np.inf
    for call in lambda: model.partial_fit(bad, y), lambda: model.predict(bad), lambda: model.novelty(bad):
        with pytest.raises(lb.InputError, match="'x2' holds infinity in row 17"):
            call()
    assert (model.predict_proba(X) == before).all()
    assert np.isfinite(model.predict_log_proba(X * 1e200)).all()


@gaussian
def test_class_prior(model):
    X, y = blobs()
    expected = proba(model, X, y) / np.bincount(y) * [0.7, 0.2, 0.1]
    given = clone(model).set_params(class_prior={0: 0.7, 1: 0.2, 2: 0.1})
    assert_allclose(proba(given, X, y), expected / expected.sum(axis=1, keepdims=True))
    with pytest.raises(lb.InputError, match="2 numbers for the 3 classes"):
        given.set_params(class_prior=[0.5, 0.5]).fit(X, y)


@gaussian
@pytest.mark.parametrize("missing", [0, 0.5])
def test_novelty_flags_one_typical_row_in_twenty(model, missing):
    model, (new, _) = clone(model).fit(*blobs(1500, 12)), blobs(3000, 12, seed=1)
    new[:, 1:][np.random.default_rng(0).random((3000, 11)) < missing] = np.nan
    assert 0.025 < np.mean(model.novelty(new) > 0.95) < 0.08
    new[:, 0] += 15
    assert model.novelty(new).min() > 0.95
    assert model.explain(new[:1], of="novelty").sort("contribution")["column"][-1] == "x0"


@gaussian
def test_em_helps_where_the_model_is_right(model):
    gains = []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        y = np.arange(1000) % 2
        X, few = rng.normal(size=(1000, 20)) + y[:, None] * 0.6, np.where(np.arange(1000) < 20, y, np.nan)
        em, plain = (clone(model).set_params(unlabelled=way).fit(X, few) for way in ("em", "ignore"))
        gains.append(em.score(X, y) - plain.score(X, y))
    assert np.mean(gains) > 0.02


@gaussian
def test_em_stands_back_where_the_model_is_wrong(model):
    rng = np.random.default_rng(0)
    y, clump = np.arange(2000) % 2, rng.integers(2, size=(2000, 1))
    X = np.c_[rng.normal(size=2000) + 2 * y, rng.normal(size=(2000, 3)) + 8 * clump]
    few = np.where(np.arange(2000) < 100, y, np.nan)
    em, plain = (clone(model).set_params(unlabelled=way).fit(X, few) for way in ("em", "ignore"))
    assert em.score(X, y) > plain.score(X, y) - 0.01


def test_novelty_stays_fair_through_updates():
    model = lb.NaiveBayes()
    for seed in range(30):
        model.partial_fit(*blobs(200, seed=seed))
    assert 0.035 < np.mean(model.novelty(blobs(5000, seed=99)[0]) > 0.95) < 0.07
