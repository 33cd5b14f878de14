"""Parquet sources: streamed under a memory cap, and on Dask beside dask-ml."""

import json
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from app.runtime.quota import budget_within
from benchmarks.clock import clock
from benchmarks.harness import (
    KINDRED,
    Server,
    capped,
    dask_cluster,
    duration,
    npy,
    peer,
    serving,
    show,
)

K, WIDTH, FILE_ROWS = 50, 8, 1_000_000
CAP = 3 << 29


def _files(rows: int, ordered: bool) -> Iterator[np.ndarray]:
    """Overlapping clusters of uneven sizes, one of them small and far."""
    rng = np.random.default_rng(3)
    centers, shares = rng.normal(0, 3, (K, WIDTH)), rng.lognormal(0, 0.7, K)
    centers[0], shares[0] = centers[0] + 100, 1e-5 * shares.sum()
    ends = np.cumsum(shares / shares.sum())
    for first in range(0, rows, FILE_ROWS):
        places = np.arange(first, first + FILE_ROWS) / rows if ordered else rng.random(FILE_ROWS)
        yield centers[np.searchsorted(ends, places)] + rng.normal(size=(FILE_ROWS, WIDTH))


@contextmanager
def _written(rows: int, ordered: bool = False) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as root:
        os.mkdir(f"{root}/rows")
        for number, block in enumerate(_files(rows, ordered)):
            frame = pl.DataFrame(block, list("abcdefgh"))
            frame.write_parquet(f"{root}/rows/{number:04}.parquet", compression="snappy")
        yield root


def _fit(server: Server, **options: object) -> tuple[float, dict]:
    body = json.dumps({"source": "rows", "k": K, "scale": "none", "timeout": 3000} | options)
    return clock(lambda: server.json("/cluster", body.encode()), 0, 1)


def _pass_seconds(server: Server, start: np.ndarray, passes: int = 10) -> float:
    """From random rows, while the centres still move far."""
    short, long = (
        _fit(server, k="auto", centers=start.tolist(), tol=0, max_iter=1 + more)[0]
        for more in (0, passes)
    )
    return (long - short) / passes


def _dask_ml(address: str, root: str) -> tuple[float, np.ndarray]:
    """From reading the files to the centres, warmed up, in the faster precision.

    It starts from scikit-learn's fit to a sample, which is far quicker than its own start.
    """
    import dask.dataframe as dd
    from dask_ml.cluster import KMeans
    from distributed import Client
    from sklearn import cluster

    def fit(dtype: str, most_steps: int = 300) -> np.ndarray:
        frame = dd.read_parquet(f"{root}/rows").astype(dtype).persist()
        sample = frame.sample(frac=0.005, random_state=0).compute().to_numpy()
        start = cluster.KMeans(K, n_init=10, random_state=0).fit(sample).cluster_centers_
        model = KMeans(K, init=start, max_iter=most_steps)
        return model.fit(frame.to_dask_array(lengths=True)).cluster_centers_

    with Client(address):
        fit("f4", 1)
        runs = [clock(partial(fit, dtype)) for dtype in ("f4", "f8")]
        return min(runs, key=lambda run: run[0])


def _error(centers: np.ndarray, rows: int) -> float:
    from sklearn.metrics import pairwise_distances_argmin_min as nearest

    return sum(np.square(nearest(block, centers)[1]).sum() for block in _files(rows, False))


def _fits(rows: int, ordered: bool) -> Iterator[tuple[str, float, float, object, str]]:
    """How, the seconds, the error, the iterations and one pass. The fit in memory comes first."""
    matrix = np.concatenate(list(_files(rows, ordered)))
    start = matrix[np.random.default_rng(0).choice(rows, K)]
    with serving(max_body_bytes=2 << 30) as server:
        seconds, fit = clock(partial(server.json, "/cluster", npy(matrix), k=K), 0, 1)
    del matrix
    yield "In memory, sent as npy", seconds, fit["inertia"], fit["n_iter"], ""

    def measure(server: Server, runs: int) -> tuple[float, float, object, str]:
        times, fits = zip(*(_fit(server) for _ in range(runs)), strict=True)
        one_pass = duration(_pass_seconds(server, start))
        return statistics.median(times), fits[0]["inertia"], fits[0]["n_iter"], one_pass

    with _written(rows, ordered) as root:
        with serving(sources=root) as server:
            yield "Streamed, 2 threads", *measure(server, 1)
        for workers in (2,) if ordered else (1, 2):
            with (
                dask_cluster(workers) as cluster,
                serving(sources=root, dask_address=cluster.address) as server,
            ):
                _fit(server, k=2, max_iter=1)  # the workers load their kernels
                yield f"Dask, {workers} worker{'s' * (workers > 1)}", *measure(server, 3)
                if workers == 2 and not ordered:
                    with peer() as call:
                        seconds, centers = call(_dask_ml, cluster.address, root)
                    yield "dask-ml, the same 2 workers", seconds, _error(centers, rows), "", ""


def on_dask(_: Path) -> None:
    def table() -> Iterator[tuple[object, ...]]:
        for order, ordered in (("sorted by cluster", True), ("shuffled", False)):
            lowest = 0.0
            for how, seconds, error, *more in _fits(20_000_000, ordered):
                lowest = lowest or error
                yield order, how, duration(seconds), f"{error / lowest - 1:+.4%}", *more

    header = ["Files", "Fit", "Time", "Error against the fit in memory", "Iterations", "One pass"]
    show("20M x 8, k=50, scale=none", header, table())


def streaming(_: Path) -> None:
    results = []
    with (
        _written(100_000_000) as root,
        capped(CAP) as (enter, _group),
        serving([*enter, *KINDRED], sources=root, memory_bytes=budget_within(CAP)) as server,
    ):
        for name, options in (
            ("`scale=none`", {}),
            ("`scale=standard`, with `output`", {"scale": "standard", "output": "labels"}),
        ):
            runs, idle = [], server.memory()
            peak = idle + server.peak_above_idle(
                lambda o=options, r=runs: r.append(_fit(server, **o))
            )
            seconds, fit = runs[0]
            results.append([name, duration(seconds), fit["n_iter"], f"{peak / 2**20:,.0f} MiB"])
    show(
        "100M x 8, k=50, under a 1.5 GiB cap",
        ["Options", "Time", "Iterations", "Peak resident"],
        results,
    )


SUITES = (on_dask, streaming)
