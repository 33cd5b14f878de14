"""Kindred among other things: behind a proxy, for pages of other sites, with keys from a file."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app import __version__
from app.api.application import create_app
from app.api.worker_metrics import WorkerMetrics
from app.keys import Caller, parse_keys
from app.settings import Settings, unknown_variables
from tests.support import Api, checked, lacking, problem, serve, wait_for

SMALL = {"data": [0, 1, 9], "k": 2}
JOB = {"prefer": "respond-async"}
NGINX = """
daemon off; master_process off; pid {folder}/pid; events {{}}
http {{
  access_log off; client_body_temp_path {folder}; proxy_temp_path {folder};
  fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{ listen 127.0.0.1:{port}; location /kindred/ {{ proxy_pass {upstream}; }} }}
}}
"""


def key(text):
    return {"authorization": f"Bearer {text}"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, probe, **options):
    def answers():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return client.get(probe).is_success

    with (
        subprocess.Popen(command, **options) as process,
        Api(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            wait_for(answers)
            yield client
        finally:
            process.terminate()


@pytest.mark.parametrize("ending", ["/", ""], ids=["prefix taken off", "prefix passed on"])
def test_behind_nginx_everything_stays_under_the_prefix(tmp_path, ending):
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        lacking("nginx")
    with serve(root_path="kindred/", api_keys="a:k") as direct:
        port, upstream = free_port(), f"http://127.0.0.1:{direct.base_url.port}{ending}"
        (tmp_path / "conf").write_text(NGINX.format(folder=tmp_path, port=port, upstream=upstream))
        command = [nginx, "-e", "stderr", "-c", tmp_path / "conf"]
        with running(command, port, "/kindred/health") as api:
            for page in map(api.get, ("/kindred/docs", "/kindred/")):
                links = re.findall(r"""(?:src=|href=|url: )["']((?!data:|#)[^"']+)""", page.text)
                assert len(links) >= 2
                assert all(api.get(page.url.join(link)).is_success for link in links)
            assert api.get("/kindred/openapi.json").json()["servers"] == [{"url": "/kindred"}]
            problem(api.get("/kindred/models"), 401)
            assert api.get("/kindred/models/", headers=key("k")).json()["models"] == []
            job = api.post("/kindred/cluster", json=SMALL, headers=key("k") | JOB)
            waiting = key("k") | {"prefer": "wait=60"}
            assert api.get(job.headers["location"], headers=waiting).json()["status"] == "succeeded"
            assert api.get("/kindred/cluster", headers=key("k")).headers["allow"] == "POST"


def test_a_prefix_like_a_route_is_refused():
    with pytest.raises(ValueError, match="KINDRED_ROOT_PATH"):
        create_app(Settings(root_path="/models"))


def test_uvicorns_workers_and_root_path_keep_probes_open_and_counters_rising(tmp_path, monkeypatch):
    for name, value in {"STORE": "memory", "API_KEYS": "a:k", "THREADS": "1"}.items():
        monkeypatch.setenv(f"KINDRED_{name}", value)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "app.main:app",
        "--port",
        str(port),
        "--workers",
        "2",
    ]
    with running([*command, "--root-path", "/kindred"], port, "/health") as api:
        totals, own = [], set()
        while len(own) < 2 or len(totals) < 30:
            page = api.get("/metrics", headers=key("k") | {"connection": "close"}).text
            families = {family.name: family for family in text_string_to_metric_families(page)}
            samples = [s for s in families["kindred_requests"].samples if s.name.endswith("_total")]
            totals.append(sum(sample.value for sample in samples))
            own |= {s.labels["worker"] for s in samples if s.labels["route"] == "GET /metrics"}
            assert len(totals) < 5000
            time.sleep(0.01)
        assert totals == sorted(totals)
    assert not list(tmp_path.iterdir())


def test_only_pages_of_the_listed_origins_may_call(api):
    page, other = {"origin": "https://app.example"}, {"origin": "https://other.example"}
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "prefer"}
    assert (
        "access-control-allow-origin" not in api.options("/cluster", headers=page | asking).headers
    )
    with serve(cors_origins="https://App.example/, http://localhost:3000") as open_api:
        assert open_api.options("/cluster", headers=page | asking).is_success
        fit = open_api.post("/cluster", json=SMALL, headers=page | {"sec-fetch-site": "cross-site"})
        assert fit.headers["access-control-allow-origin"] == page["origin"]
        assert "Kindred-Model-Id" in fit.headers["access-control-expose-headers"]
        assert checked(fit)["k"] == 2
        problem(open_api.post("/cluster", json=SMALL, headers=other), 401)
    for origins in ("*", "app.example"):
        with pytest.raises(ValueError, match="KINDRED_CORS_ORIGINS"):
            Settings(cors_origins=origins)


def test_keys_follow_their_file(tmp_path, capsys):
    file = tmp_path / "keys"
    file.write_text("\ufeff# ours\r\na:old\r\n\r\na:kept\r\n")
    with serve(api_keys_file=file) as api:

        def status(text):
            return api.get("/models", headers=key(text)).status_code

        assert (status("old"), status("new")) == (200, 401)
        file.write_text("b:new\nsecret-typo\na:kept\n")
        wait_for(lambda: status("new") == 200)
        assert (status("old"), status("kept")) == (401, 200)
        assert api.post("/cluster", json=SMALL, headers=key("new")).json()["model_id"]
        file.write_text("")
        wait_for(lambda: status("kept") == 401)
        problem(api.get("/models"), 401)
    logs = capsys.readouterr().err
    assert '"wrong_lines":[2]' in logs
    assert "secret-typo" not in logs
    file.write_text("a:k\na:k:read")
    for wrong, cause in ((file, "line 2"), (tmp_path / "none", "cannot be read")):
        with pytest.raises(ValueError, match=cause):
            Settings(api_keys_file=wrong)


def test_a_read_key_reads_and_predicts_and_changes_nothing(tmp_path):
    with serve(api_keys="a:all,a:some:read", sources=str(tmp_path)) as api:
        api.headers = key("all")
        model = api.ok("/classify", [0, 1, 9], target=[*"aab"], k=1, name="n")
        job = api.post("/cluster", json=SMALL, headers=JOB).headers["location"]
        api.headers = key("some")
        assert api.predict(model, [8])["predictions"] == ["b"]
        assert api.ok("/classify", model_id="n", queries=[8])["predictions"] == ["b"]
        for path in (f"{job}/result", "/models", "/models/n", "/models/n/export", "/jobs"):
            assert api.get(path, headers={"prefer": "wait=60"}).is_success
        before = [api.get(path).json() for path in ("/models", "/jobs")]
        for stored in (JOB, {"idempotency-key": "nightly"}):
            answer = api.post("/models/n/predict", json=[8], headers=stored)
            assert answer.json()["predictions"] == ["b"]
        for refused in (
            *(api.post(path, json=SMALL) for path in ("/cluster", "/datasets", "/models", "/models/n/update")),
            api.call("/classify", [0, 1], target=[0, 1]),
            api.call("/models/n/predict", source=f"{tmp_path}/a", output=f"{tmp_path}/b"),
            api.put("/models/n/name", json={"name": "other"}),
            api.delete(f"/models/{model['model_id']}"),
            api.delete(job),
            api.post("/classify", json={"data": [0, 1], "target": [0, 1]}, headers=JOB),
        ):  # fmt: skip
            assert "only read and predict" in problem(refused, 403)
        assert [api.get(path).json() for path in ("/models", "/jobs")] == before


def test_a_key_in_a_comment_or_on_a_wrong_line_opens_nothing():
    text = "a:new # replaces a:x, a:old\nb:with#sign\nb:good, typo\n  # c:gone"
    assert parse_keys(text) == ({"new": Caller("a"), "with#sign": Caller("b")}, [3])


def test_a_worker_with_no_folder_to_write_still_labels_its_own_counters():
    metrics = WorkerMetrics(Path(os.devnull, "metrics"))
    page = metrics.of_all(b"# TYPE kindred_jobs gauge\nkindred_jobs 2\n").decode()
    assert f'kindred_jobs{{worker="{os.getpid()}"}} 2' in page


def test_a_team_lists_its_own_jobs(store):
    with serve(api_keys="a:a,b:b", store=store) as api:
        api.post("/cluster", json=SMALL, headers=key("b") | JOB)
        api.headers = key("a")
        ids = [
            api.post("/cluster", json=SMALL | {"k": k}, headers=JOB).json()["job_id"]
            for k in (1, 9, 2)
        ]
        wait_for(lambda: len(checked(api.get("/jobs?status=succeeded"))["jobs"]) == 2)
        assert (
            wait_for(lambda: api.get("/jobs?status=failed").json()["jobs"])[0]["job_id"] == ids[1]
        )
        first = checked(api.get("/jobs?limit=2"))
        rest = checked(api.get("/jobs", params={"after": first["next"]}))
        assert [job["job_id"] for job in first["jobs"] + rest["jobs"]] == ids[::-1]
        assert rest["next"] is None


def test_a_mistyped_variable_is_reported_but_not_those_of_kubernetes():
    ours = {
        "KINDRED_API_KEY": "a:secret",
        "KINDRED_PORT": "80",
        "KINDRED_THREADS": "2",
        "HOME": "/",
    }
    assert unknown_variables(ours) == [
        "KINDRED_API_KEY is not a setting, and has no effect. Did you mean 'KINDRED_API_KEYS'?",
        "KINDRED_PORT is not a setting, and has no effect.",
    ]
    links = ("SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT", "DB_PORT", "PORT_80_TCP_ADDR")
    assert not unknown_variables({f"KINDRED_{name}": "tcp://10.0.0.1:80" for name in links})


def test_logs_and_metrics_say_what_failed_and_for_which_model_job_and_trace(capsys, monkeypatch):
    monkeypatch.setenv("KINDRED_THREAD", "1")
    trace = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    with serve() as api:
        model = api.ok("/cluster", **SMALL, name="live")["model_id"]
        assert api.get(f"/models/{model}").json()["release"] == __version__
        api.post("/models/live/predict", json=[[1, 2]], headers=trace)
        api.call("/cluster", **SMALL, timeout=1e-9)
        job = api.post("/cluster", json=SMALL | {"k": 9}, headers=JOB | trace).json()["job_id"]
        failed = 'kindred_jobs_total{result="failed",route="POST /cluster"} 1'
        wait_for(lambda: failed in api.get("/metrics").text)
    lines = list(map(json.loads, capsys.readouterr().err.splitlines()))
    for expected in (
        {"event": "unknown_setting", "level": "warning"},
        {"status": 200, "level": "info", "model_id": model, "route": "POST /cluster"},
        {"status": 422, "code": "wrong_width", "model_id": model, "trace_id": "ab" * 16},
        {"status": 504, "level": "error"},
        {"status": 202, "job_id": job},
        {"event": "job", "job_id": job, "result": "failed", "code": "too_few_rows", "trace_id": "ab" * 16},
    ):  # fmt: skip
        assert any(expected.items() <= line.items() for line in lines), expected
