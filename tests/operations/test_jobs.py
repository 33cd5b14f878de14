import httpx
import pytest

from app.store import jobs
from benchmarks.harness import serving
from tests.support import Api, blobs, checked, npy, problem, serve, timeless, wait_for

ASYNC = {"prefer": "respond-async"}
SMALL = {"data": [0, 1, 10, 11], "k": 2}
ENDLESS = {"url": "/cluster?k=60&n_init=10000", "content": npy(blobs(20_000, 8, 1)[0])}


def reach(api, job, *statuses):
    return wait_for(
        lambda: (
            (state := checked(api.get(f"/jobs/{job['job_id']}")))["status"] in statuses and state
        )
    )


def gauge(api, name):
    return float(
        next(
            line.split()[1]
            for line in api.get("/metrics").text.splitlines()
            if line.startswith(f"kindred_{name} ")
        )
    )


def test_a_job_gives_the_usual_response_on_any_replica(store):
    with serve(store=store) as one, serve(store=store) as other:
        response = one.post("/cluster", json=SMALL, headers=ASYNC)
        assert response.status_code == 202
        assert reach(other, response.json(), "succeeded")["progress"] == 1
        result = other.get(response.headers["location"] + "/result").json()
        assert timeless(result) == timeless(one.ok("/cluster", **SMALL))
        assert other.predict(result, [10])["labels"] == [1]
        other.delete(response.headers["location"])
        problem(one.get(response.headers["location"]), 404)


def test_progress_and_cancellation_from_another_replica(store):
    with serve(store=store) as one, serve(store=store) as other:
        job = one.post(**ENDLESS, headers=ASYNC).json()
        path, first = f"/jobs/{job['job_id']}", reach(other, job, "running")
        wait_for(lambda: first["progress"] < other.get(path).json()["progress"] < 1)
        problem(other.get(f"{path}/result"), 409)
        assert other.delete(path).status_code == 204
        wait_for(lambda: gauge(one, "running_requests") == 0)
        assert one.get(path).json()["status"] == "cancelled"


def test_a_caller_may_wait_for_a_job(api):
    path = api.post(**ENDLESS, headers=ASYNC).headers["location"]
    problem(api.get(f"{path}/result", headers={"prefer": "wait=1"}), 409)
    api.delete(path)
    path = api.post("/cluster?k=30", content=ENDLESS["content"], headers=ASYNC).headers["location"]
    assert api.get(f"{path}/result", headers={"prefer": "wait=100"}).json()["k"] == 30


def test_a_failed_job_keeps_its_problem(api):
    job = api.post("/cluster", json=SMALL | {"k": 9}, headers=ASYNC).json()
    assert "distinct" in reach(api, job, "failed")["error"]
    assert "distinct" in problem(api.get(f"/jobs/{job['job_id']}/result"))


def test_retries_with_a_key_do_the_work_once(api):
    def send(text, **headers):
        return api.post(
            "/cluster?k=2&name=once",
            files={"data": text},
            headers={"idempotency-key": "a", **headers},
        )

    assert (
        send("1\n2\n9\n", **ASYNC).json()["job_id"] == send("1\n2\n9\n", **ASYNC).json()["job_id"]
    )
    assert [send("1\n2\n9\n").json()["model_id"]] == [
        model["model_id"] for model in api.get("/models?name=once").json()["models"]
    ]
    assert "different request" in problem(send("1\n2\n8\n"))


def test_a_job_whose_process_died_reports_failed_and_can_be_sent_again(tmp_path, monkeypatch):
    headers = ASYNC | {"idempotency-key": "b"}
    with (
        serving(store=tmp_path) as doomed,
        Api(base_url=f"http://127.0.0.1:{doomed.port}") as client,
    ):
        job = client.post(**ENDLESS, headers=headers).json()
        doomed.process.kill()
    monkeypatch.setattr(jobs, "SILENCE", 1.0)
    with serve(store=str(tmp_path), drain_seconds=0) as api:
        assert "stopped" in reach(api, job, "failed")["error"]
        assert api.post(**ENDLESS, headers=headers).json()["job_id"] != job["job_id"]


def test_sigterm_lets_jobs_finish_and_marks_those_that_cannot(tmp_path):
    with (
        serving(store=tmp_path, drain_seconds=5, threads=2) as server,
        Api(base_url=f"http://127.0.0.1:{server.port}") as client,
    ):
        endless = client.post(**ENDLESS, headers=ASYNC).json()
        short = client.post("/cluster?k=30", content=ENDLESS["content"], headers=ASYNC).json()
    with serve(store=str(tmp_path)) as api:
        assert [api.get(f"/jobs/{job['job_id']}").json()["status"] for job in (short, endless)] == [
            "succeeded",
            "failed",
        ]


def test_a_client_that_leaves_frees_the_work(api):
    with pytest.raises(httpx.ReadTimeout):
        api.post(**ENDLESS, timeout=0.5)
    wait_for(lambda: gauge(api, "running_requests") == gauge(api, "reserved_bytes") == 0, 30)


def test_work_that_cannot_finish_is_refused_with_a_pointer_to_jobs(api):
    assert "respond-async" in api.refused(
        "/cluster", npy(blobs(200_000, 8, 1)[0]), k=10_000, n_init=10_000, timeout=100
    )


def test_a_full_queue_refuses_while_predictions_and_probes_go_on():
    with serve(threads=1, max_queue=1, drain_seconds=0) as api:
        model = api.ok("/cluster", **SMALL)
        running, waiting, refused = (api.post(**ENDLESS, headers=ASYNC) for _ in range(3))
        assert "queue" in problem(refused, 503)
        assert refused.headers["retry-after"] == "1"
        assert api.predict(model, [11])["labels"] == [1]
        assert api.ok("/cluster", **SMALL)["k"] == 2
        assert (gauge(api, "running_requests"), gauge(api, "queued_requests")) == (1, 1)
        api.delete(running.headers["location"])
        reach(api, waiting.json(), "running")
