"""The manual's examples and links, and a client generated from the schema."""

import json
import os
import re
import shutil
import subprocess
import sys

import polars as pl
import pytest

from app.api.problems import STATUSES
from tests.support import ROOT, lacking, serve

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def curl_script(page):
    """The page's blocks that call curl, without the lines that start a container."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    script = "".join(block for block in blocks if "curl " in block)
    return re.sub(r"^docker (.*\\\n)*.*\n", "", script, flags=re.MULTILINE)


def read(path):
    return json.loads(path.read_text())


def check_customers(folder, api):
    newer, older = api.get("/models?name=segments").json()["models"]
    june = (ROOT / "examples/june.csv").read_bytes()
    labels = pl.read_csv(folder / "segmented.csv", separator=";")["kindred_cluster"].to_list()
    assert (older["k"], newer["k"]) == (4, 4)
    assert labels == api.predict(older, june)["labels"] != api.ok("/cluster", june)["labels"]


def check_embeddings(folder, api):
    newer, older = api.get("/models?name=topics").json()["models"]
    assert older["model_id"] == read(folder / "topics.json")["model_id"]
    new = (folder / "new.npy").read_bytes()
    assert api.predict(newer, new)["labels"] == api.predict(older, new)["labels"]


def check_sensors(folder, api):
    trial = read(folder / "trial.json")
    assert trial["best"]["mean"] > 0.9 > 2 * trial["baseline"]
    assert set(pl.read_csv(folder / "states.csv")["kindred_prediction"]) == {
        "ok",
        "worn",
        "blocked",
    }
    rows = (ROOT / "examples/sensors.csv").read_bytes()
    explained = api.ok("/outliers", rows, ignore="pump,state")["explanations"]
    assert [entry["columns"][0]["value"] for entry in explained] == [140, 0]


def check_similar(folder, api):
    newer, older = api.get("/models?name=lookalikes").json()["models"]
    before = read(folder / "similar.json")["neighbor_ids"][0]
    after = api.predict(newer, None, query_ids=["00101"])["neighbor_ids"][0]
    assert (len(before), older["n_rows"], newer["n_rows"]) == (10, 400, 399)
    assert not set(before) & set(after)
    assert 0 < pl.read_csv(folder / "twins.csv")["kindred_neighbor_1"].count() < 100


def check_scaling(folder, _):
    fitted, predicted = (
        pl.read_parquet(folder / name / "*.parquet") for name in ("clustered", "assigned")
    )
    assert len(fitted) == 400
    assert fitted.equals(predicted)


def check_clients(folder, _):
    assert (folder / "segments.sql").read_text().endswith('FROM "crm"."customers" AS given\n')


def check_readme(folder, _):
    assert "400 rows form 4 clusters" in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if curl_script(page)], ids=lambda page: page.stem
)
def test_curl_examples_do_what_their_page_says(page, tmp_path):
    if not shutil.which("curl"):
        lacking("curl")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".curlrc").write_text("silent\nshow-error\nfail-with-body\nnoproxy = *\n")
    (tmp_path / "orders").mkdir()
    pl.read_csv(ROOT / "examples/customers.csv").write_parquet(tmp_path / "orders/0.parquet")
    if page.stem == "embeddings":
        subprocess.run(
            [sys.executable, "examples/make_embeddings.py", "5000"], cwd=tmp_path, check=True
        )
    with serve(sources=str(tmp_path)) as api:
        script = curl_script(page).replace("localhost:8000", api.base_url.netloc.decode())
        run = subprocess.run(
            ["sh", "-ec", script],
            cwd=tmp_path,
            env=os.environ | {"CURL_HOME": str(tmp_path)},
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stderr + run.stdout[-500:]
        globals()[f"check_{page.stem.lower()}"](tmp_path, api)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_curl_example_is_outside_a_block_and_every_link_leads_somewhere(page):
    text = page.read_text()
    assert text.count("curl localhost") + text.count("curl '") <= curl_script(page).count("curl ")
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]


def test_the_page_of_errors_lists_every_code():
    source = "".join(file.read_text() for file in ROOT.glob("app/**/*.py"))
    kinds = "|".join(kind.__name__ for kind in STATUSES)
    used = set(re.findall(rf'(?:(?:{kinds})\(\s*|code=|problem\(\s*\d+,\s*)"(\w+)"', source))
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/errors.md").read_text()))
    assert len(used) > 50
    assert used <= listed
