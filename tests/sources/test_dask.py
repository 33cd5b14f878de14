import os
import socket
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from benchmarks.harness import dask_cluster
from tests.operations.test_jobs import ASYNC, gauge, reach
from tests.sources.conftest import customers, measurements, whole, write
from tests.sources.test_fits import same_fit
from tests.support import problem, serve, timeless, wait_for

FRAME = measurements(spread=0.0)  # no clusters, so Lloyd's loop runs long
LONG = {"centers": FRAME.head(9).to_numpy().tolist(), "tol": 0, "max_iter": 40}


@pytest.fixture(scope="module")
def cluster():
    with dask_cluster(2) as running:
        yield running


@pytest.fixture(scope="module")
def remote(cluster, root):
    with serve(sources=str(root), dask_address=cluster.address) as client:
        yield client


def begun(api, source, **options):
    """A job that is in the middle of its passes."""
    job = api.post("/cluster", json={"source": source, **LONG, **options}, headers=ASYNC).json()
    state = wait_for(lambda: (s := reach(api, job, "running"))["stage"].startswith("pass") and s)
    assert 0 < state["progress"] < 1
    return job


def test_workers_give_the_result_of_memory_and_the_bits_of_streaming(remote, local, folder):
    source = write(folder / "in", FRAME)
    got = remote.ok("/cluster", source=source, output=str(folder / "out"), **LONG)
    same_fit(
        got,
        local.ok("/cluster", whole(FRAME), **LONG | {"centers": str(LONG["centers"])}),
        folder / "out",
    )
    table = write(folder / "table", customers())
    for path in ("/cluster", "/choose-k"):
        assert timeless(remote.ok(path, source=table)) == timeless(local.ok(path, source=table))


def test_a_neighbour_model_travels_and_an_error_comes_back(remote, folder):
    frame = customers()
    model = remote.ok("/classify", whole(frame.head(3000)), target="plan", missing="error")
    remote.predict(model, None, source=write(folder / "in", frame), output=str(folder / "out"))
    predictions = pl.read_parquet(folder / "out/*.parquet")["kindred_prediction"].to_list()
    assert predictions == remote.predict(model, whole(frame))["predictions"]
    source = write(folder / "gaps", frame.with_columns(pl.col("age").shift(-1)))
    assert "row 5999 of '004.parquet'" in remote.refused(
        f"/models/{model['model_id']}/predict", source=source
    )


def test_cancelling_frees_the_workers_and_leaves_no_output(remote, cluster, folder):
    job = begun(remote, write(folder / "in", FRAME), max_iter=10_000, output=str(folder / "out"))
    assert all(cluster.client.has_what().values())  # the shards are on both workers
    remote.delete(f"/jobs/{job['job_id']}")
    wait_for(lambda: gauge(remote, "running_requests") == 0)
    wait_for(lambda: not any(cluster.client.has_what().values()))
    assert os.listdir(folder / "out") == []


def test_a_killed_worker_changes_nothing(remote, local, cluster, folder):
    source = write(folder, FRAME)
    job = begun(remote, source)
    cluster.workers[0].kill()
    assert remote.get(f"/jobs/{job['job_id']}").json()["stage"].startswith("pass")
    assert reach(remote, job, "succeeded", "failed")["error"] is None
    got = remote.get(f"/jobs/{job['job_id']}/result").json()
    assert timeless(got) == timeless(local.ok("/cluster", source=source, **LONG))


def test_a_scheduler_lost_in_mid_fit_is_a_clear_error(root, folder):
    with dask_cluster(1) as cluster, serve(sources=str(root), dask_address=cluster.address) as api:
        job = begun(api, write(folder, FRAME), max_iter=10_000)
        cluster.client.close()
        cluster.scheduler.kill()
        assert "Dask cluster" in reach(api, job, "failed")["error"]


def test_an_unreachable_scheduler_is_a_clear_error_and_holds_up_nothing_else(root, folder):
    with socket.socket() as closed, ThreadPoolExecutor() as pool:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with serve(threads=1, sources=str(root), dask_address=address) as api:
            waiting = pool.submit(api.call, "/cluster", source=write(folder, FRAME), k=2)
            wait_for(lambda: gauge(api, "running_requests"))
            assert api.ok("/cluster", [0, 1, 10, 11], k=2)["inertia"] == 1
            assert not waiting.done()
            assert "KINDRED_DASK_ADDRESS` cannot be reached" in problem(waiting.result(), 503)
