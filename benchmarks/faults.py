"""Crashes, full disks, replicas and overload, all on loopback. The tests run short forms of these."""

import http.client
import json
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import consistency
from benchmarks.clock import clock
from benchmarks.harness import Server, around_centers, duration, npy, serving, show
from benchmarks.tables import FORMATS, customers

_CLIENTS = 4
PROBE = npy(around_centers(20, 4, 3, 3, seed=9))
Acknowledged = dict[str, object]  # by model id: what it predicted for PROBE


@contextmanager
def another_client(server: Server) -> Iterator[Server]:
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=300)) as connection:
        yield replace(server, connection=connection)


def fit_until_stopped(server: Server, first_seed: int, most: int) -> Acknowledged:
    """Stops when the server dies or keeps no more models."""
    models: Acknowledged = {}
    with another_client(server) as client:
        for seed in range(first_seed, first_seed + most):
            rows = npy(
                np.r_[around_centers(20, 4, 3, 3, seed=9), around_centers(3000, 4, 5, 3, seed)]
            )
            try:
                if seed % 2:
                    fit = client.json("/cluster", rows, k=5)
                else:
                    fit = client.json(
                        "/classify", rows, k=1, target=",".join(["1.5"] * 1510 + ["7.5"] * 1510)
                    )
            except OSError, http.client.HTTPException:
                break
            if fit["model_id"] is None:
                break
            models[fit["model_id"]] = fit["labels"][:20] if seed % 2 else [1.5] * 20
    return models


def count_lost(store: str, models: Acknowledged) -> int:
    with serving(store=store) as server:
        answers = (
            json.loads(server.send("POST", f"/models/{key}/predict", PROBE)[1]) for key in models
        )
        return sum(
            answer.get("labels", answer.get("predictions")) != before
            for answer, before in zip(answers, models.values(), strict=True)
        )


def kill_during_fits(store: str, kills: int) -> Acknowledged:
    models: Acknowledged = {}
    for kill in range(kills):
        with serving(store=store) as server, ThreadPoolExecutor(4) as pool:
            clients = [
                pool.submit(fit_until_stopped, server, (4 * kill + client) * 1000, 1000)
                for client in range(4)
            ]
            time.sleep(0.3 + kill % 7 / 30)
            server.process.kill()
            for client in clients:
                models |= client.result()
    return models


def misses_between_replicas(store: str, fits: int) -> int:
    with serving(store=store) as one, serving(store=store) as other:
        keys = (one.json("/cluster", PROBE, k=3)["model_id"] for _ in range(fits))
        return sum(other.send("POST", f"/models/{key}/predict", PROBE)[0] != 200 for key in keys)


def mixed_load(
    server: Server, clients: int, seconds: float, rows: int
) -> tuple[Counter[int], int, list[int]]:
    """The statuses, how many answers differed from those given alone, and memory once a second."""
    small, large = around_centers(500, 4, 5, 3), around_centers(rows, 8, 10, 3)
    requests = [
        ("/cluster", npy(small), {"k": 5}),
        ("/cluster", npy(large), {"k": 10}),
        ("/cluster", json.dumps(large[: rows // 5].tolist()).encode(), {"k": 6}),
        ("/cluster", FORMATS["CSV"](customers(rows // 5)), {"k": 8}),
        ("/outliers", npy(large[: rows // 10]), {}),
        ("/choose-k", npy(small), {}),
        ("/cross-validate", npy(small), {"target": 0}),
    ]

    def ask(client: Server, number: int) -> tuple[int, bytes]:
        path, body, options = requests[number]
        status, answer = client.send("POST", path, body, **options)
        return status, answer.partition(b'"expires_at"')[2].partition(b",")[2]

    alone, end = (
        [ask(server, number)[1] for number in range(len(requests))],
        time.monotonic() + seconds,
    )

    def keep_asking(seed: int) -> list[tuple[int, bool]]:
        rng, outcomes = np.random.default_rng(seed), []
        with another_client(server) as client:
            while time.monotonic() < end:
                status, answer = ask(client, number := int(rng.integers(len(requests))))
                outcomes.append((status, status == 200 and answer != alone[number]))
                time.sleep(0.5 * (status == 503))
        return outcomes

    with ThreadPoolExecutor(clients) as pool:
        running, memory = [pool.submit(keep_asking, seed) for seed in range(clients)], []
        while time.monotonic() < end:
            memory.append(server.memory())
            time.sleep(1)
        outcomes = [outcome for client in running for outcome in client.result()]
    return Counter(status for status, _ in outcomes), sum(wrong for _, wrong in outcomes), memory


def _url(server: Server) -> str:
    return f"http://127.0.0.1:{server.port}"


def changes_under_kills(store: str, kills: int, **settings: object) -> Counter[str]:
    """Run the random changes on two replicas, of which one after the other is killed and replaced."""
    settings |= {"store": store, "api_keys": consistency.api_keys(_CLIENTS)}
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        servers = [stack.enter_context(serving(**settings)) for _ in range(2)]
        urls, done = list(map(_url, servers)), threading.Event()
        running = pool.submit(consistency.run, urls, _CLIENTS, 1, lambda _: not done.is_set(), 4000)
        try:
            for kill in range(kills):
                fresh = stack.enter_context(serving(**settings))
                time.sleep(1 + kill % 7 / 7)
                servers[kill % 2].process.kill()
                servers[kill % 2], urls[kill % 2] = fresh, _url(fresh)
        finally:
            done.set()
        clients = running.result()
        for server in servers:
            server.process.kill()
        return consistency.verify(clients, _url(stack.enter_context(serving(**settings))))


@contextmanager
def small_volume(size: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as volume:
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", volume], check=True)
        try:
            yield volume
        finally:
            subprocess.run(["umount", volume], check=True)


def delete_on_a_disk_that_another_filled(volume: str) -> str:
    with serving(store=volume) as server:
        rows = npy(around_centers(30_000, 8, 3, 3))
        keys = [server.json("/outliers", rows, k=5, name="kept")["model_id"] for _ in range(5)]
        time.sleep(5)  # the reserve is laid by in the background
        with open(f"{volume}/other", "wb", buffering=0) as other, suppress(OSError):
            while True:
                other.write(bytes(4096))
        refused = server.send("POST", "/outliers", rows, k=5, name="kept")[0]
        deleted = Counter(server.send("DELETE", f"/models/{key}")[0] for key in keys[1:])
        again = server.send("POST", "/outliers", rows, k=5, name="kept")[0]
    return f"A fit gets {refused}; {deleted[204]} of 4 deletions succeed; the fit then gets {again}"


def durability(_: Path) -> None:
    """Any loss, or any change that was refused and yet made, stops it with an assertion."""

    def described(outcomes: Counter[str]) -> str:
        counts = ", ".join(f"{what}: {count:,}" for what, count in sorted(outcomes.items()))
        return f"Nothing acknowledged was lost, and nothing refused was applied ({counts})"

    with tempfile.TemporaryDirectory() as store:
        rows = [("40 `kill -9`s", described(changes_under_kills(store, 40)))]
        misses = misses_between_replicas(store, 1000)
        rows.append(("Two replicas", f"{misses} misses in 1,000 fits and predictions"))
    with small_volume("8m") as volume:
        rows.append(
            ("20 `kill -9`s on a volume of 8 MB", described(changes_under_kills(volume, 20)))
        )
    with small_volume("40m") as volume:
        rows.append(
            ("Another program fills the disk", delete_on_a_disk_that_another_filled(volume))
        )
    show("Faults", ["Fault", "Outcome"], rows)


def responsiveness(_: Path) -> None:
    rows = around_centers(300_000, 16, 10, 1)
    heavy = [json.dumps(rows.tolist()).encode(), npy(rows), FORMATS["CSV"](customers(500_000))]
    with serving() as server, ThreadPoolExecutor(3) as pool:
        small = npy(around_centers(150, 4, 3, 3))
        kept, unkept = (
            clock(
                lambda keep=keep: [
                    server.post("/cluster", small, k=3, keep=keep) for _ in range(100)
                ]
            )[0]
            for keep in (True, False)
        )
        model, end = server.json("/cluster", small, k=3)["model_id"], time.monotonic() + 20

        def keep_fitting(body: bytes) -> None:
            with another_client(server) as client:
                while time.monotonic() < end:
                    client.post("/cluster", body, k=40)

        probes: dict[str, Callable[[], object]] = {
            "`/health`": lambda: server.send("GET", "/health"),
            "A one-row prediction": lambda: server.post(
                f"/models/{model}/predict", b"[[1, 2, 3, 4]]"
            ),
        }
        fits, times = (
            [pool.submit(keep_fitting, body) for body in heavy],
            {name: [] for name in probes},
        )
        while time.monotonic() < end:
            for name, probe in probes.items():
                times[name].append(clock(probe, 0, 1)[0])
            time.sleep(0.01)
        for fit in fits:
            fit.result()
    table = [
        (name, *map(duration, np.percentile(seconds, [50, 99, 100])))
        for name, seconds in times.items()
    ]
    show(
        "While large JSON, npy and CSV fits hold every core",
        ["Request", "Median", "99th percentile", "Longest"],
        table,
    )
    print(f"\nStoring the model adds {duration((kept - unkept) / 100)} to a 150 x 4 fit.")


def soak(_: Path) -> None:
    budget = ((2 << 30) - (400 << 20)) * 3 // 4  # what a container of 2 GiB gives
    with serving(memory_bytes=budget) as server:
        statuses, wrong, memory = mixed_load(server, 64, 300, 200_000)
    peaks = ", ".join(
        f"{minute.max() / 2**20:,.0f}" for minute in np.array_split(np.array(memory), 5)
    )
    rows = [
        (
            "Statuses",
            ", ".join(f"{count:,} of {status}" for status, count in sorted(statuses.items())),
        ),
        ("Answers unlike those given alone", wrong),
        ("Peak MiB in each minute", peaks),
    ]
    show(
        "64 clients of mixed requests for 5 minutes, with the budget of a 2 GiB container",
        ["What", "Measured"],
        rows,
    )


SUITES = [durability, responsiveness, soak]
