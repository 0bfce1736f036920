import hashlib
import io
import json
import re
import runpy
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linbayes as lb
from linbayes.storage import archive

FORMATS = Path(__file__).parent / "formats"
X = pl.DataFrame({"x": [1.0, 2.5, None, 4.0, 3.0, 7.0], "g": list("ababab")})
CLASSES, QUANTITY = list("nynyyn"), [1.0, 2.0, 4.0, 3.0, 5.0, 9.0]


def filtered():
    adaptive = lb.NLMS(2, 0.5)
    adaptive.process(np.array(QUANTITY), np.array(QUANTITY[::-1]))
    return adaptive


# What the files of each format version were made from.
RECIPES = {
    "logistic": lambda: lb.BayesianLogisticRegression(lb.Normal(1), "laplace").fit(X, CLASSES),
    "linear": lambda: lb.BayesianLinearRegression(lb.Normal(1), noise_sd=1).fit(X, QUANTITY),
    "naive_bayes": lambda: lb.NaiveBayes().fit(X, CLASSES),
    "discriminant": lambda: lb.DiscriminantAnalysis().fit(X.select("x"), CLASSES),
    "filter": filtered,
}


def use(model):
    if hasattr(model, "process"):
        return model.process(np.ones(3), np.ones(3))
    str(model.summary())
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict_interval(X)


@pytest.mark.parametrize("version", range(1, archive.VERSION + 1))
@pytest.mark.parametrize("name", RECIPES)
def test_files_of_every_version_open_whole(name, version):
    old, fresh = lb.load(FORMATS / f"{name}-{version}.lbm"), RECIPES[name]()
    assert_allclose(use(old), use(fresh), atol=1e-6)
    if name != "filter":
        y = QUANTITY if name == "linear" else CLASSES
        assert_allclose(use(old.partial_fit(X, y)), use(fresh.partial_fit(X, y)), atol=1e-6)


def members(name="logistic", version=1):
    with zipfile.ZipFile(FORMATS / f"{name}-{version}.lbm") as file:
        return {member: file.read(member) for member in file.namelist()}


def sealed(path, contents, compression=zipfile.ZIP_STORED):
    """A file with the right checksum, whatever it holds."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as file:
        for member, data in contents.items():
            file.writestr(member, data)
        file.comment = bytes(64)
    body = buffer.getvalue()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
    return path


def test_every_cut_and_flipped_bit_is_caught(tmp_path):
    data, path = (FORMATS / "linear-1.lbm").read_bytes(), tmp_path / "m.lbm"
    for at in [*range(0, len(data), 11), *range(len(data) - 100, len(data))]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(lb.ModelFileError, match=r"m\.lbm"):
                lb.load(path)


def test_foreign_newer_and_inflated_files(tmp_path):
    path, contents = tmp_path / "m.npz", members()
    assert isinstance(lb.load(sealed(path, contents)), lb.BayesianLogisticRegression)
    np.savez(path, a=np.ones(3))
    with pytest.raises(lb.ModelFileError, match="not a linbayes model"):
        lb.load(path)
    newer = json.dumps(json.loads(contents["manifest.json"]) | {"version": archive.VERSION + 1})
    with pytest.raises(lb.ModelFileError, match="Upgrade"):
        lb.load(sealed(path, contents | {"manifest.json": newer}))
    with pytest.raises(lb.ModelFileError, match="compressed"):
        lb.load(sealed(path, contents | {"0.npy": bytes(1 << 24)}, zipfile.ZIP_DEFLATED))
    np.lib.format.write_array_header_1_0(
        huge := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (1 << 40,)}
    )
    with pytest.raises(lb.ModelFileError, match="declares more bytes"):
        lb.load(sealed(path, contents | {"0.npy": huge.getvalue()}))
    np.save(pickled := io.BytesIO(), np.array([print], object))
    with pytest.raises(lb.ModelFileError, match="allow_pickle"):
        lb.load(sealed(path, contents | {"0.npy": pickled.getvalue()}))


def places(node):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield node, key
        yield from places(child)


@settings(max_examples=600)
@given(
    st.sampled_from(list(RECIPES)),
    st.sampled_from([1, archive.VERSION]),
    st.integers(0, 10_000),
    st.sampled_from([None, -1, 0, 3, 10**9, 0.5, "x", [], {"array": 0}, {"array": 5}]),
)
@pytest.mark.filterwarnings("ignore")
def test_an_edited_manifest_is_refused_or_usable(tmp_path_factory, name, version, place, value):
    contents = members(name, version)
    spots = list(places(manifest := json.loads(contents["manifest.json"])))
    node, key = spots[place % len(spots)]
    node[key] = value
    try:
        model = lb.load(
            sealed(tmp_path_factory.getbasetemp() / "edited.lbm", contents | {"manifest.json": json.dumps(manifest)})
        )
    except lb.ModelFileError:
        return
    try:
        assert len(use(model))
    except lb.LinbayesError as error:
        assert str(error)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    model, path = RECIPES["linear"](), tmp_path / "m.lbm"
    path.write_bytes(b"old")

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("model", [lb.BayesianLogisticRegression(), lb.BayesianLinearRegression()], ids=repr)
def test_the_file_does_not_grow_with_the_rows(model, tmp_path):
    rows, sizes = np.random.default_rng(0).normal(size=(20_000, 3)), []
    for count in (100, 20_000):
        model.fit(rows[:count, :2], rows[:count].sum(axis=1) > 0).save(tmp_path / "m.lbm")
        sizes.append((tmp_path / "m.lbm").stat().st_size)
    assert sizes[1] < sizes[0] + 100


ROUTES = runpy.run_path(str(FORMATS / "routes.py"))


@pytest.mark.filterwarnings("ignore::linbayes.LinbayesWarning")
@pytest.mark.parametrize("name", ROUTES["ROUTES"])
def test_every_route_of_the_last_release_opens_predicts_and_updates(name, tmp_path):
    released = json.loads((FORMATS / f"routes/{name}.json").read_text())
    X, y = ROUTES["rows_of"](name)
    lb.load(FORMATS / f"routes/{name}.lbm").save(tmp_path / "again.lbm")
    model = lb.load(tmp_path / "again.lbm")
    found = ROUTES["answers"](model, X)
    released = {key: np.array(values) if key != "method" else values for key, values in released.items()}
    if isinstance(X, pl.DataFrame) and model.prior is not None:  # whose levels that release gave against their average
        levels = released["coef"][..., 3:]
        zero = levels[..., :1] - found["coef"][..., 3:4] * bool(model.groups_)
        released["coef"] = np.concatenate(
            [released["coef"][..., :3], (levels - zero)[..., int(not model.groups_) :]], -1
        )
        released["intercept"] = released["intercept"] + zero[..., 0]
        for answers in found, released:
            answers |= {key: answers[key][..., :3] for key in ("sd", "interval")}
    for key, values in found.items():
        assert_allclose(values, released[key], rtol=1e-6, atol=1e-9, err_msg=key)
    if "diagonal" not in name:
        assert model.summary().facts["Method"] == released["method"]
    before, sd = model.coef_, model.coef_sd_
    model.partial_fit(X[:2], y[:2], sample_weight=[1e-9, 1e-9])
    if "diagonal" in name or name == "dual":  # whose scale is learned again, from a Gaussian summary
        assert np.corrcoef(model.coef_.ravel(), before.ravel())[0, 1] > 0.95
    else:  # the prior is today's from here on, so the result lies between the two fits
        today = ROUTES["fitted"](name).coef_
        gaps = np.maximum(model.coef_ - np.maximum(before, today), np.minimum(before, today) - model.coef_)
        assert (gaps / sd).max() < 0.15
    assert model.partial_fit(X[:9], y[:9]).summary().facts["Rows"].startswith(f"{len(y) + 11:,}")


def test_a_file_names_no_class_but_the_estimator(tmp_path):
    for name, recipe in RECIPES.items():
        recipe().save(tmp_path / "m.lbm")
        manifest = zipfile.ZipFile(tmp_path / "m.lbm").read("manifest.json").decode()
        assert re.findall(r'"([A-Z]\w+)"', manifest) == [type(recipe()).__name__], name
