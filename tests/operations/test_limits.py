import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from app.runtime.quota import cpu_quota, memory_budget
from benchmarks import faults
from benchmarks.harness import serving
from tests.support import blobs, npy, serve


def test_budgets_follow_the_container(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text(f"{800 << 20}\n")
    assert (cpu_quota(tmp_path), memory_budget(tmp_path)) == (1, 300 << 20)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert cpu_quota(tmp_path) == cpu_quota(tmp_path / "none")


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/a.slice/b.service", {"a.slice/b.service/cpu.max": "5000 10000", "a.slice/memory.max": 800 << 20}),
        (
            "4:cpu,cpuacct:/b.service\n3:memory:/b.service",
            {"cpu/b.service/cpu.cfs_quota_us": 5000, "cpu/b.service/cpu.cfs_period_us": 10000, "memory/b.service/memory.limit_in_bytes": 800 << 20},
        ),
    ],
)  # fmt: skip
def test_budgets_follow_systemd(tmp_path, memberships, files):
    for name, text in {"own": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    places = tmp_path, tmp_path / "own"
    assert (cpu_quota(*places), memory_budget(*places)) == (1, 300 << 20)


def test_work_beyond_the_memory_budget_is_refused():
    with serve(memory_bytes=64 << 20) as api:
        assert "KINDRED_MEMORY_BYTES" in api.refused(
            "/cluster", npy(np.zeros((3_000_000, 1))), 413, k=1
        )
        assert "MiB" in api.refused("/outliers", npy(blobs(40_000, 2, 1)[0]), 413, method="lof")
        assert api.ok("/cluster", [0, 1], k=2)["k"] == 2


@pytest.mark.parametrize(
    ("path", "data", "options", "status"),
    [
        ("/cluster", npy(np.zeros((1, 20_001), "u1")), {}, 413),
        ("/cluster", "1," * 20_001 + "1\n", {}, 413),
        ("/cluster", [0, 1], {"k": 10_001}, 422),
        ("/cross-validate", [0, 1], {"k": list(range(1, 300))}, 422),
        ("/choose-k", [0, 1], {"k_max": 9000}, 422),
    ],
    ids=["npy columns", "csv columns", "k", "grid", "sweep"],
)
def test_stated_limits(api, path, data, options, status):
    api.refused(path, data, status, **options)


def test_under_overload_answers_are_right_or_refused():
    with serving(memory_bytes=200 << 20, max_queue=4) as server:
        statuses, wrong, _ = faults.mixed_load(server, 16, 3, 40_000)
    assert (set(statuses), wrong) == ({200, 503}, 0)


def test_schemathesis_finds_no_fault_and_no_undocumented_response(tmp_path):
    # It tries timeouts such as 1e-16 seconds, whose right answer is a 504.
    expected = '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "3xx", "4xx", "504"]'
    (tmp_path / "schemathesis.toml").write_text(expected)
    with serving(drain_seconds=0) as server:
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"http://127.0.0.1:{server.port}/openapi.json",
        ]
        command += [
            "--seed=1",
            "--max-examples=15",
            f"--checks={checks}",
            "--phases=examples,fuzzing,stateful",
            "--no-color",
        ]
        run = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=400, check=False
        )
    assert run.returncode == 0, run.stdout[-6000:]
