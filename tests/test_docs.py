"""The manual's examples and links, and a client generated from the schema."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from app.api.problems import STATUSES
from tests.support import ROOT, lacking, serve

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def curl_script(page):
    """The page's blocks that call curl, without the lines that start a container."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    script = "".join(block for block in blocks if "curl " in block)
    return re.sub(r"^docker .*\n", "", script, flags=re.MULTILINE)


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


def check_readme(folder, _):
    assert "4 clusters in 400 rows" in (folder / "report.html").read_text()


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


def test_a_generated_client_fits_and_predicts(api, tmp_path, monkeypatch):
    tools = Path(sys.executable).parent
    subprocess.run(
        [tools / "openapi-python-client", "generate", "--path", ROOT / "openapi/openapi.json", "--meta", "none", "--output-path", tmp_path / "generated"],
        env=os.environ | {"PATH": str(tools)},
        check=True,
    )  # fmt: skip
    monkeypatch.syspath_prepend(tmp_path)
    models, cluster, classify, predict = (
        importlib.import_module(f"generated.{name}")
        for name in ("models", "api.cluster.cluster", "api.classify.classify", "api.models.predict")
    )
    rows, new = [[0, 0], [0, 1], [9, 0], [9, 1]], models.PredictRequest(data=[[8, 1]])
    with importlib.import_module("generated").Client(
        str(api.base_url), httpx_args={"trust_env": False}
    ) as client:
        fit = cluster.sync(client=client, body=models.ClusterRequest(data=rows, k=2))
        assert (fit.labels, fit.inertia) == ([0, 0, 1, 1], 1)
        assert predict.sync(fit.model_id, client=client, body=new).labels == [1]
        fit = classify.sync(
            client=client, body=models.ClassifyRequest(data=rows, target=list("wwee"))
        )
        assert predict.sync(fit.model_id, client=client, body=new).predictions == ["e"]
        assert (
            cluster.sync(client=client, body=models.ClusterRequest(data=rows, k=9)).code
            == "too_few_rows"
        )
