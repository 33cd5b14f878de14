import asyncio
import json

import httpx
import pytest
from pydantic import ValidationError

from app.api.application import create_app
from app.settings import Settings
from tests.support import problem, serve

SMALL = {"data": [0, 1, 10, 11], "k": 2}


def from_elsewhere(path, **settings):
    """In process: the address is only what the application is told."""

    async def ask():
        app = create_app(Settings(store="memory", **settings))
        transport = httpx.ASGITransport(app, client=("192.0.2.7", 1234))
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=transport) as client,
        ):
            return await client.get(f"http://localhost{path}")

    return asyncio.run(ask())


def test_without_keys_only_this_machine_is_served():
    assert "KINDRED_API_KEYS" in problem(from_elsewhere("/models"), 401)
    assert from_elsewhere("/health").is_success
    assert from_elsewhere("/models", auth="off").is_success


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example"},
        {"origin": "https://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"x-forwarded-for": "192.0.2.7"},
    ],
)
def test_no_foreign_page_or_proxy_gets_in(api, headers):
    problem(api.post("/cluster", json=SMALL, headers=headers), 401)
    assert api.post(
        "/cluster", json=SMALL, headers={"origin": str(api.base_url).rstrip("/")}
    ).is_success


def test_a_team_sees_only_its_own():
    red, blue = ({"authorization": f"Bearer {key}"} for key in ("r3d", "b1ue"))
    with serve(api_keys="red:r3d, blue:b1ue") as api:
        assert api.get("/models").headers["www-authenticate"] == "Bearer"
        problem(api.get("/metrics", headers={"authorization": "Bearer red"}), 401)
        model = api.post("/cluster?name=ours", json=SMALL, headers=red).json()["model_id"]
        dataset = api.post("/datasets", json=[1, 2], headers=red).json()["dataset_id"]
        retry = {"prefer": "respond-async", "idempotency-key": "same"}
        job = api.post("/cluster?keep=false", json=SMALL, headers=red | retry).json()["job_id"]
        for path in (f"/models/{model}", "/models/ours", f"/datasets/{dataset}", f"/jobs/{job}"):
            assert api.get(path, headers=red).is_success
            assert {
                api.request(method, path, headers=blue).status_code for method in ("GET", "DELETE")
            } == {404}
        for path, body in (
            (f"/models/{model}/predict", [1]),
            ("/cluster", {"dataset": dataset}),
            ("/cluster", SMALL | {"align_to": model}),
        ):
            problem(api.post(path, json=body, headers=blue), 404)
        assert api.get("/models", headers=blue).json()["models"] == []
        assert (
            api.post("/cluster?keep=false", json=SMALL, headers=blue | retry).json()["job_id"]
            != job
        )


@pytest.mark.parametrize(
    "settings",
    [
        {"api_keys": "s3cret"},
        {"api_keys": "a:s3cret,b:s3cret"},
        {"api_keys": "a:s3cret", "auth": "off"},
    ],
)
def test_doubtful_keys_stop_the_start_without_being_shown(settings):
    with pytest.raises(ValidationError) as caught:
        Settings(**settings)
    assert "s3cret" not in str(caught.value)


def test_logs_and_metrics_hold_no_keys_and_no_data(capsys):
    with serve(api_keys="red:r3d-key") as api:
        api.headers.update({"authorization": "Bearer r3d-key", "x-request-id": "trace-1"})
        response = api.call("/cluster", "salary\n1\n2\nprivate\n", name="codename")
        metrics = api.get("/metrics").text
    logged = capsys.readouterr().err
    line = next(
        line
        for line in map(json.loads, logged.splitlines())
        if line.get("route") == "POST /cluster"
    )
    assert (
        (line["request_id"], line["team"], line["status"])
        == (response.headers["x-request-id"], "red", 422)
        == ("trace-1", "red", 422)
    )
    assert 'kindred_requests_total{route="POST /cluster",status="422"} 1' in metrics
    assert not any(
        secret in logged + metrics for secret in ("r3d-key", "salary", "private", "codename")
    )
