import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import linbayes as lb

WARNING = "come from the training rows"
MARKUP = "<script>alert(1)</script>"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PROBE = """<iframe src="page.html" style="width: 390px; border: 0" onload="
  const page = this.contentDocument;
  document.body.textContent = JSON.stringify({
    text: page.body.innerText,
    scripts: page.scripts.length,
    images: [...page.images].map(image => image.naturalWidth),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


@pytest.fixture
def page(tmp_path):
    def written(*arguments, **options):
        lb.write_report(*arguments, out=tmp_path / "page.html", **options)
        return (tmp_path / "page.html").read_text("utf-8")

    return written


@pytest.mark.parametrize("estimator", ["BayesianLogisticRegression", "NaiveBayes"])
def test_it_says_when_the_rows_are_the_training_rows(estimator, loans, page):
    model = getattr(lb, estimator)().fit(loans[:200], "status")
    assert WARNING in page(model, loans[:200].reverse().with_row_index("id"))
    assert WARNING in page(model, loans[:200].to_pandas().iloc[:, ::-1])
    assert WARNING not in page(model, loans[200:])


def test_a_regression_on_files(regression, sales, in_files, page):
    text = page(regression, in_files(sales.with_row_index("order_id")), loss={"under": 3, "over": 1})
    assert WARNING in text
    assert "enough 75% of the time" in text
    assert re.search("order_id.*not used: it looks like an identifier", text)
    assert not re.search(r'(src|href)="(?!data:)', text)


def test_a_sparse_matrix_and_several_classes(page):
    X = sparse.random_array((90, 300), density=0.1, rng=0).tocsr()
    y = np.arange(90) % 3
    assert "The 20 clearest of 900" in page(lb.BayesianLogisticRegression(prior=lb.Normal(1)).fit(X, y), X, y)


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on PATH")
def test_in_a_browser_names_stay_text_and_figures_load(loans, page, tmp_path):
    table = loans.rename({"a": MARKUP, "b": "나이 $x$", "status": '"><img src=x>'})
    table = table.with_columns(pl.col("group").replace("u", "</table>{{ 1 + 1 }}"))
    model = lb.BayesianLogisticRegression().fit(table, '"><img src=x>')
    page(model, table, loss={"<b>lend": [5, 0], "decline": [0, 1]})
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)  # it does not start as root otherwise
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run([*command, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom.decode(), re.DOTALL)[1]))
    for name in (MARKUP, "나이 $x$", '"><img src=x>', "</table>{{ 1 + 1 }}", "<b>lend"):
        assert name in seen["text"]
    assert (seen["scripts"], seen["overflow"], len(seen["images"])) == (0, 0, 3)
    assert min(seen["images"]) > 0
