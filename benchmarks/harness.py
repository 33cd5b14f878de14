"""Servers, peers and tables."""

import http.client
import io
import json
import math
import multiprocessing
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import psutil

from benchmarks.clock import clock

KINDRED = [sys.executable, "-c", "from app.cli import main; main()", "serve"]
PLAIN = [sys.executable, "-m", "uvicorn", "benchmarks.plain_service:app", "--no-access-log"]


def npy(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def form(**files: bytes) -> tuple[bytes, str]:
    """A multipart body and its content type."""
    mark = b"--kindred-benchmark-boundary"
    head = b'%b\r\nContent-Disposition: form-data; name="%b"; filename="file"\r\n\r\n%b\r\n'
    parts = [head % (mark, name.encode(), content) for name, content in files.items()]
    return b"".join([*parts, mark, b"--\r\n"]), f"multipart/form-data; boundary={mark[2:].decode()}"


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    connection: http.client.HTTPConnection
    headers: dict[str, str] = field(default_factory=dict)

    def send(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        content_type: str = "application/json",
        /,
        **options: Any,
    ) -> tuple[int, bytes]:
        for last in (False, True):
            try:
                self.connection.request(
                    method,
                    f"{path}?{urlencode(options)}",
                    body,
                    {"content-type": content_type, **self.headers},
                )
                response = self.connection.getresponse()
                return response.status, response.read()
            except ConnectionError, http.client.HTTPException:  # an idle connection was closed
                self.connection.close()
                if last:
                    raise
        raise AssertionError

    def post(
        self, path: str, body: bytes, content_type: str = "application/json", /, **options: Any
    ) -> bytes:
        status, answer = self.send("POST", path, body, content_type, **options)
        if status >= 300:
            raise RuntimeError(answer.decode())
        return answer

    def json(
        self, path: str, body: bytes, content_type: str = "application/json", /, **options: Any
    ) -> Any:
        return json.loads(self.post(path, body, content_type, **options))

    def time(
        self, path: str, body: bytes, content_type: str = "application/json", /, **options: Any
    ) -> tuple[float, Any]:
        """From sending the request to reading the last byte."""
        seconds, answer = clock(lambda: self.post(path, body, content_type, **options))
        return seconds, json.loads(answer) if answer.startswith(b"{") else answer

    def rate(self, path: str, body: bytes) -> float:
        """Requests per second under wrk: 1 thread, 8 connections, 4 seconds."""
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            script.write(f'wrk.method = "POST"\nwrk.body = [=[{body.decode()} ]=]\n')
            script.write('wrk.headers["Content-Type"] = "application/json"\n')
            script.flush()
            command = [
                "wrk",
                "-t1",
                "-c8",
                "-d4s",
                "-s",
                script.name,
                f"http://127.0.0.1:{self.port}{path}",
            ]
            report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        if "Non-2xx" in report:
            raise RuntimeError(report)
        return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])

    def memory(self) -> int:
        """Resident memory, with what its reader processes do not share with it."""
        process = psutil.Process(self.process.pid)
        total = process.memory_info().rss
        for child in process.children():
            with suppress(psutil.Error):
                total += child.memory_info().rss - child.memory_info().shared
        return total

    def peak_above_idle(self, work: Callable[[], Any]) -> int:
        """Resident memory, sampled every 2 ms."""
        samples, done = [self.memory()], threading.Event()

        def watch() -> None:
            while not done.wait(0.002):
                samples.append(self.memory())

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            work()
        finally:
            done.set()
            watcher.join()
        return max(samples) - samples[0]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@dataclass
class Cluster:
    address: str
    scheduler: subprocess.Popen[bytes]
    workers: list[subprocess.Popen[bytes]]
    client: Any


@contextmanager
def dask_cluster(workers: int) -> Iterator[Cluster]:
    """A scheduler and worker processes of one thread each, on loopback."""
    from distributed import Client

    port, limits = free_port(), ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())

        def start(*arguments: str) -> subprocess.Popen[bytes]:
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *local],
                env=os.environ | dict.fromkeys(limits, "1") | {"DASK_TEMPORARY_DIRECTORY": folder},
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", str(port))
        options = ("--nthreads", "1", "--no-nanny", "--memory-limit", f"{16 // workers}GiB")
        started = [start("worker", address, *options) for _ in range(workers)]
        client = Client(address, timeout=60, set_as_default=False)
        stack.callback(client.close)
        client.wait_for_workers(workers, timeout=60)
        yield Cluster(address, scheduler, started, client)


@contextmanager
def capped(limit: int) -> Iterator[tuple[list[str], Path]]:
    """Make a version 1 memory cgroup inside this process's own. Give a command's way in, and its folder."""
    own = next(line for line in Path("/proc/self/cgroup").read_text().split() if ":memory:" in line)
    group = Path("/sys/fs/cgroup/memory" + own.partition(":memory:")[2]) / f"kindred-{os.getpid()}"
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(limit))
        (group / "memory.swappiness").write_text("0")
        yield ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"], group
    finally:
        while (group / "cgroup.procs").read_text():  # a reader outlives the service by a moment
            time.sleep(0.1)
        group.rmdir()


@contextmanager
def serving(command: Sequence[str] = KINDRED, **settings: object) -> Iterator[Server]:
    port = free_port()
    with tempfile.TemporaryDirectory() as store:
        chosen = {
            f"KINDRED_{name.upper()}": str(value)
            for name, value in ({"store": store} | settings).items()
        }
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            env=os.environ | chosen,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        server = Server(process, port, http.client.HTTPConnection("127.0.0.1", port, timeout=900))
        try:
            while not _is_ready(server):
                if process.poll() is not None:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.02)
            yield server
        finally:
            server.connection.close()
            process.terminate()
            process.wait()


def _is_ready(server: Server) -> bool:
    try:
        status, answer = server.send("GET", "/ready")
    except ConnectionError:
        return False
    if b"warm_up_failed" in answer:
        raise RuntimeError(answer.decode())
    return status == 200


@contextmanager
def peer() -> Iterator[Callable[..., Any]]:
    """Calls functions in a new process: one library's thread pool slows another's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:

        def call(function: Callable[..., Any], *arguments: Any) -> Any:
            result = process.submit(function, *arguments).result()
            time.sleep(0.05)  # its threads spin for a while after their last task
            return result

        yield call


def faster_precision(
    work: Callable[..., Any],
    *arrays: np.ndarray,
    warm_up: Callable[..., Any] | None = None,
    hopeless: float = math.inf,
) -> tuple[float, Any]:
    """The time and result of `work` in float32 or float64, whichever is faster.

    A first run that takes over `hopeless` seconds is not repeated: another peer is far ahead.
    """
    runs = []
    for dtype in ("f4", "f8"):
        cast = [np.ascontiguousarray(array, dtype) for array in arrays]
        (warm_up or work)(*(array[:2000] for array in cast))
        if (
            hopeless < math.inf
            and not runs
            and (first := clock(lambda cast=cast: work(*cast), 0, 1))[0] > hopeless
        ):
            return first
        runs.append(clock(lambda cast=cast: work(*cast), 0.1, 2))
    return min(runs, key=lambda run: run[0])


def load(data: Path, name: str, field: str = "X") -> np.ndarray:
    return np.ascontiguousarray(
        np.load(data / f"{name}.npz")[field], np.float64 if field != "y" else None
    )


def around_centers(n: int, width: int, k: int, deviation: float, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return rng.normal(0, deviation, (k, width))[rng.integers(k, size=n)] + rng.normal(
        size=(n, width)
    )


def geometric_mean(values: Iterable[float]) -> float:
    return statistics.geometric_mean(values)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def shape(array: np.ndarray) -> str:
    n = len(array)
    rows = f"{n // 10**6}M" if n % 10**6 == 0 else f"{n // 1000}k" if n % 1000 == 0 else f"{n:,}"
    return f"{rows} x {array.shape[1]}"


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
