"""Many centres in many columns, against superkmeans."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.embeddings import sentences
from benchmarks.harness import (
    around_centers,
    duration,
    geometric_mean,
    npy,
    serving,
    shape,
    show,
)
from benchmarks.kmeans import error_of

_IN_ITS_OWN_PYTHON = ("uv", "run", "-q", "--no-project", "-p3.13", "--with=superkmeans==0.2.0")


def super_kmeans(rows: np.ndarray, k: int) -> tuple[float, np.ndarray]:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, rows)
        command = [*_IN_ITS_OWN_PYTHON, "-m", "benchmarks.superkmeans_peer", file.name, str(k)]
        return float(subprocess.check_output(command)), np.load(file.name)


def _cases() -> Iterator[tuple[str, np.ndarray, int]]:
    for n, k in ((30_000, 300), (100_000, 1000), (60_000, 2000)):
        yield "Sentences", sentences()[:n], k
    for n, width, k in ((200_000, 128, 1000), (50_000, 256, 2000), (40_000, 768, 500)):
        yield "Generated", around_centers(n, width, 3 * k, 0.5, 21).astype("f4"), k


def large_k(_: Path) -> None:
    table, ratios = [], {"fast": [], "standard": []}
    with serving() as kindred:
        for name, rows, k in _cases():
            theirs, centers = super_kmeans(rows, k)
            error, cells = min(error_of(rows, each) for each in centers), []
            for effort, found in ratios.items():
                ours, fit = kindred.time("/cluster", npy(rows), k=k, effort=effort)
                found.append(theirs / ours)
                cells.append(f"{found[-1]:.2f}, {fit['inertia'] / error - 1:+.1%}")
            table.append((f"{name}, {shape(rows)}, k={k:,}", duration(theirs), *cells))
    table.append(("Geometric mean", "", *(f"{geometric_mean(r):.2f}" for r in ratios.values())))
    show(
        "Ratio to superkmeans' quicker mode, and error against its better one",
        ["Data", "superkmeans", *ratios],
        table,
    )


SUITES = (large_k,)
