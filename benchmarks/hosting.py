"""What it costs to call Kindred from another service, and to start it."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.clock import clock
from benchmarks.harness import around_centers, duration, npy, serving, show

_RECEIVER = [sys.executable, "-m", "uvicorn", "benchmarks.hosting:receiver", "--lifespan", "off"]


async def receiver(_: Any, receive: Any, send: Any) -> None:
    """A service that reads a body and keeps none of it."""
    bytes(1 << 24)  # Once glibc has freed a block this large, it stops mapping each piece afresh.
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})


def answers(_: Path) -> None:
    rows = around_centers(1_000_000, 8, 10, 3)
    body, lines = npy(rows), []
    with serving(auth="off") as server, serving(_RECEIVER) as bare:
        model = server.json("/cluster", npy(rows[:20_000]), k=10)["model_id"]
        for name, gzip in (("npy", 0), ("arrow", 0), ("parquet", 0), ("json", 0), ("json", 1)):
            server.headers = {"accept-encoding": "gzip", "x-forwarded-for": "far"} if gzip else {}
            floor = clock(lambda: bare.post("/", body), 1)[0]
            seconds, answer = clock(
                lambda name=name: server.post(f"/models/{model}/predict", body, format=name), 1
            )
            size, ratio = f"{len(answer) / 1e6:.1f} MB", f"{seconds / floor:.1f}"
            lines.append([name + ", gzip" * gzip, size, duration(seconds), duration(floor), ratio])
    header = ["Answer", "Size", "Time", "Receiving alone", "Times that"]
    show("Predicting 1M x 8 from npy, k = 10", header, lines)


def first_start(_: Path) -> None:
    lines = []
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        for name in ("First", "Later"):
            began = time.perf_counter()
            with serving() as server:
                server.post("/cluster", b"[0, 1, 9]", k=2)
                seconds = time.perf_counter() - began
                lines.append([name, duration(seconds), f"{server.memory() >> 20} MiB"])
    show("Starting", ["Start", "First answer", "Memory then"], lines)


SUITES = (answers, first_start)
