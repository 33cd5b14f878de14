"""Work reserves what it takes, and waits or is refused where that is too much."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import polars as pl
import pytest

from app.api.execution import work
from app.engine.context import Context, Displaced, current_context
from app.engine.workers import Workers
from app.errors import NotReady
from app.runtime.admission import Admission
from app.runtime.ticket import Ticket
from benchmarks import hostile
from benchmarks.demands import demands, table
from benchmarks.harness import serving
from benchmarks.tables import FORMATS
from tests.operations.test_commits import before
from tests.operations.test_jobs import ASYNC, ENDLESS, SMALL, gauge, reach
from tests.support import blobs, checked, npy, problem, serve, wait_for

MIB = 1 << 20
UNCOUNTED = 4 * MIB  # what every request is given, besides all that it reserves


@pytest.mark.long
def test_every_method_reader_and_view_reserves_what_it_allocates(monkeypatch, tmp_path):
    asked, overruns = [], []
    before(monkeypatch, Admission, "grow", lambda _, __, needed, ___: asked.append(needed))
    with serve(threads=1, store=str(tmp_path), memory_bytes=4 << 30) as api:
        api.ok("/cluster", table(100), k=2, align_to=api.ok("/cluster", table(100))["model_id"])
        api.call("/cluster", table(100), format="html")  # These two import much.
        api.ok("/cluster", "größe\n1\n2\n".encode("cp1252"), k=1)  # This loads chardet's models.
        for demand in demands(60_000):
            body, options = demand.body(), demand.options | {"timeout": 0.5}
            asked[:] = [UNCOUNTED + len(body)]
            tracemalloc.start()
            with api.stream("POST", demand.path, params=options, content=body) as response:
                sum(map(len, response.iter_raw()))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert response.status_code in (200, 201, 413, 422, 504), demand
            if peak > 1.25 * max(asked):  # Most reservations are estimates.
                overruns.append(f"{demand}: {peak // MIB} of {max(asked) // MIB} MiB")
    assert overruns == []


def test_hostile_requests_are_served_or_refused_within_the_budget():
    budget, found = 256 * MIB, {}
    with serving(memory_bytes=budget, threads=2) as server:
        for name, case in hostile.for_memory(server, 0.25).items():

            def send(name=name, case=case):
                found[name] = server.send("POST", case.path, case.body, **case.options)[0]

            assert server.peak_above_idle(send) < budget, name
        assert server.json("/cluster", table(100, "Parquet"), k=2)["k"] == 2
    assert found.pop("`align_to` at k=10,000") == 200
    assert set(found.values()) == {413}


def test_reservations_add_up_until_their_scope_ends_or_their_array_goes():
    context, totals = Context(Workers(1)), []
    context.claim = lambda total, _: totals.append(total // MIB)
    context.reserve(MIB)
    context.map(context.reserve, [2 * MIB, 3 * MIB])
    array = context.empty((MIB,))
    context.reserve(MIB)
    del array
    context.reserve(0)
    assert totals == [1, 3, 4, 9, 9, 10, 2]


@pytest.fixture
def greedy(monkeypatch):
    """Each request reserves 20 MiB, waits to be let go on, and reserves as much again."""
    arrived, go_on = threading.Semaphore(0), threading.Event()

    def take(*_):
        current_context().reserve(20 * MIB)
        arrived.release()
        go_on.wait(60)
        current_context().reserve(20 * MIB)

    with serve(threads=2, memory_bytes=110 * MIB) as api:
        before(monkeypatch, work, "render", take)
        yield api, arrived, go_on


@pytest.mark.parametrize("cheap_to_repeat", [0.0, 100.0])
def test_jobs_that_each_need_what_the_other_holds_both_succeed(
    greedy, monkeypatch, cheap_to_repeat
):
    monkeypatch.setattr("app.runtime.admission._CHEAP_TO_REPEAT", cheap_to_repeat)
    api, arrived, go_on = greedy
    jobs = [api.post("/cluster", json=SMALL, headers=ASYNC).json() for _ in range(2)]
    assert all(arrived.acquire(timeout=60) for _ in jobs)
    go_on.set()
    assert [reach(api, job, "succeeded", "failed")["status"] for job in jobs] == ["succeeded"] * 2
    wait_for(lambda: gauge(api, "reserved_bytes") == 0)


def test_a_job_outwaits_a_caller_for_memory(greedy, monkeypatch):
    monkeypatch.setattr("app.api.execution.scheduling._CALLERS_PATIENCE", 0.3)
    api, arrived, go_on = greedy
    jobs = [api.post("/cluster", json=SMALL, headers=ASYNC).json() for _ in range(3)]
    assert all(arrived.acquire(timeout=60) for _ in range(2))
    assert "memory" in problem(api.post("/cluster", json=SMALL), 503)
    go_on.set()
    assert {reach(api, job, "succeeded", "failed")["status"] for job in jobs} == {"succeeded"}


def test_exports_and_results_of_jobs_count_too(tmp_path):
    with serve(store=str(tmp_path)) as api:
        api.ok("/classify", npy(blobs(100_000, 8, 3)[0]), k=1, target=0, name="n")
        job = api.post(
            "/cluster?k=5&include=center_distances",
            content=npy(blobs(100_000, 2, 3)[0]),
            headers=ASYNC,
        ).json()
        reach(api, job, "succeeded")
        paths = "/models/n/export", f"/jobs/{job['job_id']}/result"
        with ThreadPoolExecutor(2) as pool:
            assert min(len(response.content) for response in pool.map(api.get, paths)) > 5 * MIB
    with serve(store=str(tmp_path), memory_bytes=8 * MIB) as api:
        for path in paths:
            assert "MiB" in problem(api.get(path), 413)


def test_what_could_be_stored_within_a_budget_can_be_read_within_it(tmp_path):
    settings, url = (
        {"store": str(tmp_path), "memory_bytes": 128 * MIB},
        "/cluster?k=50&include=center_distances",
    )
    with serve(**settings) as api:
        job = api.post(url, content=npy(blobs(40_000, 2, 3)[0]), headers=ASYNC).json()
        dataset = api.ok("/datasets", table(150_000))["dataset_id"]
        reach(api, job, "succeeded")
    with serve(**settings) as api:
        assert len(api.get(f"/jobs/{job['job_id']}/result").content) > 32 * MIB
        assert api.ok("/cluster", None, dataset=dataset, k=2, features="age")["k"] == 2


def test_long_work_gives_back_what_a_guess_took():
    rows = FORMATS["Parquet"](pl.DataFrame(blobs(60_000, 8, 1)[0]))
    with serve(memory_bytes=1 << 30, drain_seconds=0) as api:
        reach(api, api.post(ENDLESS["url"], content=rows, headers=ASYNC).json(), "running")
        wait_for(lambda: 0 < gauge(api, "reserved_bytes") < 70 * MIB, 30)


def queued(admission, team, memory, body=0):
    ticket = Ticket(team, Context(Workers(1)), body=body)
    if body:
        admission.receive(ticket, body, body)
    admission.enqueue(ticket, 0)
    with suppress(Displaced):
        if ticket.begun:
            admission.grow(ticket, memory, "")
    if ticket.context.displaced:
        admission.requeue(ticket)
    return ticket


def test_displaced_bodies_do_not_pile_up_beyond_the_budget():
    admission = Admission(Workers(2), 768, 100, [])
    queued(admission, "", 200)
    with suppress(NotReady):
        for _ in range(5):
            queued(admission, "", 450, body=90)
    assert admission.reserved <= 200 + 18 + 2 * 90


def test_steady_short_work_does_not_starve_work_that_needs_nearly_all():
    admission = Admission(Workers(4), 768, 100, ["red", "blue"])

    def short():
        ticket = Ticket("blue", Context(Workers(1)))
        admission.enqueue(ticket, 40)
        return ticket

    others = [short(), short()]
    large = queued(admission, "red", 560)
    for _ in range(2):
        assert not large.begun
        others.append(short())
        admission.release(others.pop(0))
    assert large.begun


def test_work_that_takes_memory_without_reserving_it_is_stopped(monkeypatch):
    def hoard(*_):
        hoarded = []
        for _ in range(400):
            hoarded.append(np.ones(4 * MIB, np.uint8))
            threading.Event().wait(0.005)
            current_context().check()

    with serve(memory_bytes=64 * MIB) as api:
        with monkeypatch.context() as patch:
            before(patch, work, "render", hoard)
            assert "run out of memory" in problem(api.post("/cluster", json=SMALL), 503)
        checked(api.post("/cluster", json=SMALL))
