"""Faults within the service, and input that used to cause them, harm nothing else."""

import os

import polars as pl
import psutil
import pytest

from app.api.execution import work
from app.engine.context import Context
from app.engine.workers import Workers
from app.errors import TimedOut
from app.tables.columns.roles import Choices, assign_roles
from app.tables.table import Table
from benchmarks import fuzzing, hostile
from benchmarks.demands import table
from tests.operations.test_commits import before
from tests.operations.test_jobs import ASYNC, SMALL, gauge, reach
from tests.support import checked, codes, problem, serve, wait_for


@pytest.mark.parametrize(
    "requests",
    [
        lambda: fuzzing.damaged_files(0, 100),
        fuzzing.odd_columns,
        lambda: fuzzing.extreme_numbers(0, 20),
        lambda: fuzzing.long_runs(300_000),
    ],
    ids=["damaged files", "odd columns", "extreme numbers", "long runs"],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Reading `.npy`:UserWarning")
def test_bad_input_is_answered_or_refused(api, requests):
    statuses = set()
    for path, body, options in requests():
        response = api.post(path, content=body, params=options)
        assert response.status_code < 500, (path, options, body[:200])
        statuses.add(response.status_code)
    assert {200, 422} <= statuses


def test_a_time_at_infinity_is_a_gap(api):
    case = hostile.for_time()["A timestamp at infinity, as CSV"]
    lines = api.post(case.path, content=case.body, params=case.options).text.splitlines()
    assert [line.split(",")[1][:4] for line in lines] == ["t", "", "1970", "1970"]
    assert "endless_times" in codes(api.ok("/cluster", case.body, k=2))


def test_a_file_that_aborts_its_reader_is_refused(api):
    whole = fuzzing.arrow_stream(
        pl.DataFrame({"x": [f"a long enough text {n % 2}" for n in range(1000)]})
    )
    at = whole.rindex(
        b"\x28\xb5\x2f\xfd"
    )  # Before each zstd frame stands the length it unpacks to.
    damaged = whole[: at - 8] + (1 << 60).to_bytes(8, "little") + whole[at:]
    assert "crash" in api.refused("/cluster", damaged, 400, k=2)
    assert api.ok("/cluster", whole, k=2)["n_rows"] == 1000


def test_a_reader_that_was_killed_while_idle_is_replaced(api):
    api.ok("/cluster", table(50, "Parquet"), k=2)
    readers = [
        child for child in psutil.Process().children() if "reader_process" in str(child.cmdline())
    ]
    assert readers
    for reader in readers:
        reader.kill()
        os.waitid(os.P_PID, reader.pid, os.WEXITED | os.WNOWAIT)  # until its last thread has gone
    assert api.ok("/cluster", table(50, "Parquet"), k=2)["k"] == 2


def test_a_panic_fails_only_its_own_request(monkeypatch):
    def panic(*_):
        raise pl.exceptions.PanicException("out of range")

    with serve(threads=1) as api:
        with monkeypatch.context() as patch:
            before(patch, work, "render", panic)
            problem(api.post("/cluster", json=SMALL), 500)
            for _ in range(2):
                reach(api, api.post("/cluster", json=SMALL, headers=ASYNC).json(), "failed")
        wait_for(lambda: gauge(api, "running_requests") == 0)
        checked(api.post("/cluster", json=SMALL))


def test_any_look_at_a_column_notices_a_stop():
    context = Context(Workers(1))
    context.cancel()
    with pytest.raises(TimedOut):
        context.run(lambda: assign_roles(Table([pl.Series(["a", "b"])], ["x"]), Choices()))
