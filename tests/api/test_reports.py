import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT, blobs, npy

CUSTOMERS = (ROOT / "examples/customers.csv").read_text()
MARKED = (
    CUSTOMERS.replace("age", "<b>$\\frac{$</b>")
    .replace("paid", "<script>x</script>")
    .replace("001", "<i>")
)
REQUESTS = [
    ("/cluster", {}),
    ("/cluster", {"k": 3, "algorithm": "segments", "remove_outliers": 0.02, "missing": "drop"}),
    ("/choose-k", {}),
    ("/outliers", {"contamination": 0.05, "missing": "drop"}),
    ("/classify", {"target": "plan"}),
    ("/cross-validate", {"target": "basket", "test_size": 0.2}),
    ("/cross-validate", {"model": "kmeans", "folds": 2}),
    ("/compare-inits", {"k": 4, "runs": 2}),
]


def report(api, path, data, **options):
    response = api.call(path, data, format="html", **options)
    assert response.headers["content-type"] == "text/html; charset=utf-8", response.text
    return response.text


@pytest.mark.parametrize(("path", "options"), REQUESTS)
def test_a_report_is_one_file_in_which_the_callers_text_stays_text(api, path, options):
    page = report(api, path, MARKED, **options)
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sources
    assert all(source.startswith("data:image/") for source in sources)
    assert "&lt;b&gt;$\\frac{$&lt;/b&gt;" in page
    assert not re.search("<script|<i>|<b>[$]", page)
    assert "named as an id" in page
    assert ("filled with the median" if "missing" not in options else "were left out") in page


def test_a_report_says_what_the_json_says(api):
    fit = api.ok("/cluster", CUSTOMERS, k=4)
    page = api.post("/cluster?k=4", content=CUSTOMERS, headers={"accept": "text/html"}).text
    assert all(cluster["profile"]["description"] in page for cluster in fit["clusters"])
    assert "is a sample" not in page


@pytest.mark.parametrize(
    "data",
    [[5], [0, 1, 2, 3, 1000], [[1, 1, 1]] * 3, blobs(200, 90, 3)[0]],
    ids=["one", "line", "same", "wide"],
)
def test_odd_shapes_can_be_drawn(api, data):
    for path, options in (
        ("/cluster", {}),
        ("/choose-k", {}),
        ("/compare-inits", {"k": 1, "runs": 1}),
        ("/classify", {"target": [0] * len(data)}),
    ):
        assert "<h1>" in report(api, path, data, **options)


def test_a_large_plot_is_a_sample_and_says_so(api):
    page = report(api, "/outliers", npy(np.random.default_rng(0).normal(size=(60_000, 3))), k=10)
    assert re.search(r"is a sample: [\d,]+ of 60,000 rows", page)
    assert len(page) < 1_500_000


def test_charts_cost_nothing_until_one_is_asked_for():
    check = "import sys, app.main; sys.exit('matplotlib' in sys.modules or 'jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_the_pages_example_is_the_one_in_examples(api):
    assert api.get("/static/customers.csv").text == CUSTOMERS
