"""Clients that are generated from the schema, and the examples on the page about them."""

import importlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, blobs, lacking, wait_for

SCHEMA = ROOT / "openapi/openapi.json"
ROWS = [[0, 0], [0, 1], [9, 0], [9, 1]]


def example(language, api):
    page = (ROOT / "docs/clients.md").read_text()
    block = re.search(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]
    return block.replace("localhost:8000", api.base_url.netloc.decode())


class Generated:
    def __init__(self, client):
        self.client, self.models = client, importlib.import_module("generated.models")

    def call(self, route, *path, **arguments):
        module = importlib.import_module(f"generated.api.{route}")
        return module.sync(*path, client=self.client, **arguments)


@pytest.fixture(scope="module")
def python(api, tmp_path_factory):
    folder, tools = tmp_path_factory.mktemp("client"), Path(sys.executable).parent
    made = subprocess.run(
        [tools / "openapi-python-client", "generate", "--path", SCHEMA, "--meta", "none", "--output-path", folder / "generated"],
        env=os.environ | {"PATH": str(tools)},
        capture_output=True,
        text=True,
        check=True,
    )  # fmt: skip
    assert "warning" not in (made.stdout + made.stderr).lower()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        package = importlib.import_module("generated")
        with package.Client(str(api.base_url), httpx_args={"trust_env": False}) as client:
            yield Generated(client)


def test_the_python_client_fits_predicts_and_reads_problems(python):
    models, new = python.models, python.models.PredictRequest(data=[[8, 1]])
    fit = python.call("cluster.cluster", body=models.ClusterRequest(data=ROWS, k=2))
    assert (fit.labels, fit.inertia) == ([0, 0, 1, 1], 1)
    assert python.call("models.predict", fit.model_id, body=new).labels == [1]
    fit = python.call("classify.classify", body=models.ClassifyRequest(data=ROWS, target=[*"wwee"]))
    assert python.call("models.predict", fit.model_id, body=new).predictions == ["e"]
    refusal = python.call("cluster.cluster", body=models.ClusterRequest(data=ROWS, k=9))
    assert refusal.code == "too_few_rows"


def test_the_python_client_sends_nothing_that_was_not_set(python, api):
    requests = [name for name in dir(python.models) if name.endswith("Request")]
    for name in set(requests) - {"NameModelRequest", "CompareInitsRequest"}:
        assert getattr(python.models, name)().to_dict() == {}
    rows = blobs(70, 2, 1)[0].tolist()
    earlier = api.ok("/cluster", rows, k=7)["model_id"]
    body = python.models.ClusterRequest(data=rows, align_to=earlier)
    assert python.call("cluster.cluster", body=body).k == 7


def test_the_python_client_uploads_a_file(python):
    file = importlib.import_module("generated.types").File
    content = (ROOT / "examples/customers.csv").read_bytes()
    assert python.call("cluster.cluster", body=file(io.BytesIO(content)), k=3).n_rows == 400


@pytest.mark.parametrize(
    ("path", "options", "kind"),
    [
        ("/cluster", {"k": 2}, "ClusterResponse"),
        ("/choose-k", {}, "ChooseKResponse"),
        ("/compare-inits", {"k": 2, "runs": 2}, "CompareResponse"),
        ("/outliers", {}, "OutliersResponse"),
        ("/classify", {"target": [*"wwee"], "queries": ROWS}, "ClassifyResponse"),
        ("/cross-validate", {"target": [*"wwee"], "folds": 2}, "CrossValidateResponse"),
        ("/neighbors", {"k": 1}, "NeighborsResponse"),
        ("/models/{}/predict", {}, "PredictResponse"),
        ("/models/{}/update", {}, "UpdatedModel"),
        ("/datasets", {}, "DatasetDescription"),
    ],
)
def test_the_python_client_gives_a_jobs_result_its_type(python, api, path, options, kind):
    path = path.format(api.ok("/cluster", ROWS, k=2)["model_id"])
    job = api.post(path, json={"data": ROWS, **options}, headers={"prefer": "respond-async"}).json()
    wait_for(lambda: python.call("jobs.get_job", job["job_id"]).status == "succeeded")
    assert type(python.call("jobs.get_job_result", job["job_id"])).__name__ == kind


def test_every_header_that_is_sent_is_declared(api):
    paths = json.loads(SCHEMA.read_text())["paths"]
    job = api.post("/cluster", json={"data": ROWS}, headers={"prefer": "respond-async"})
    fit = api.post("/cluster", json={"data": [*ROWS, [1, None]], "k": 2, "missing": "fill"})
    assert "kindred-warnings" in fit.headers
    for path, response in (
        ("/cluster", job),
        ("/cluster", fit),
        ("/jobs/{id}/result", api.get(f"{job.headers['location']}/result", headers={"prefer": "wait=60"})),
        ("/jobs/{id}", api.delete(job.headers["location"])),
        ("/models/{id}/export", api.get(f"/models/{fit.json()['model_id']}/export")),
    ):  # fmt: skip
        described = paths[path][response.request.method.lower()]["responses"]
        declared = {name.lower() for name in described[str(response.status_code)]["headers"]}
        usual = {"date", "server", "content-type", "content-length", "x-content-type-options"}
        assert set(response.headers) - usual <= declared


def test_the_dataframe_example_runs(api, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("NO_PROXY", "*")
    names = {}
    exec(example("python", api), names)
    assert names["segmented"]["kindred_cluster"].tolist() == names["fit"].json()["labels"]


_MORE_TYPESCRIPT = """
async function main() {
  const labels: (number | null)[] = await cluster([[0, 0], [0, 1], [9, 0], [9, 1]], 2);
  const headers = { Prefer: "respond-async" };
  const job = (await kindred.POST("/outliers", { body: { data: [0, 1, 2, 3, 1000] }, params: { header: headers } })).data;
  if (!job || !("job_id" in job)) throw new Error("no job");
  const params = { path: { id: job.job_id }, header: { Prefer: "wait=60" } };
  const result = (await kindred.GET("/jobs/{id}/result", { params })).data;
  const strange: number[] | undefined = result && "outliers" in result ? result.outliers : undefined;
  const refusal = await cluster([[0]], 2).catch((error: Error) => error.message.split(":")[0]);
  console.log(JSON.stringify([labels, strange, refusal]));
}
void main();
"""


def test_the_typescript_example_compiles_strictly_and_runs(api, tmp_path):
    modules = Path(__file__).with_name("node_modules")
    if not shutil.which("node") or not modules.exists():
        lacking("Node.js, with the packages of tests/clients,")
    (tmp_path / "node_modules").symlink_to(modules)
    (tmp_path / "example.ts").write_text(example("ts", api) + _MORE_TYPESCRIPT)
    for command in (
        [modules / ".bin/openapi-typescript", SCHEMA, "-o", "kindred.d.ts"],
        [modules / ".bin/tsc", "--strict", "--module", "nodenext", "--skipLibCheck", "example.ts"],
        ["node", "example.js"],
    ):
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
    assert json.loads(run.stdout) == [[0, 0, 1, 1], [4], "too_few_rows"]
