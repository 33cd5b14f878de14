"""Searches that reuse an index: a stored model's, and a cross-validated grid's."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.clock import clock
from benchmarks.embeddings import sentences
from benchmarks.harness import (
    around_centers,
    duration,
    faster_precision,
    geometric_mean,
    load,
    npy,
    peer,
    serving,
    shape,
    show,
)

_NEIGHBORS, _QUERIES, _MOST_K, _FOLDS = 10, 2000, 30, 10


def peer_queries(library: str, rows: np.ndarray, queries: np.ndarray) -> float:
    """The index is built beforehand, as Kindred's is."""
    if library == "faiss":
        import faiss

        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows)
        search = index.search
    elif library == "pykdtree":
        from pykdtree.kdtree import KDTree

        search = KDTree(rows).query
    else:
        from sklearnex.neighbors import NearestNeighbors

        search = NearestNeighbors(n_jobs=-1).fit(rows).kneighbors
    search(queries[:100], _NEIGHBORS)
    return clock(lambda: search(queries, _NEIGHBORS))[0]


def _indexed(data: Path) -> Iterator[tuple[str, np.ndarray]]:
    for n, width in ((200_000, 6), (100_000, 16), (100_000, 64), (20_000, 1024)):
        yield "Clustered", around_centers(n + _QUERIES, width, 20, 2, 4)
    yield "Gaussian", around_centers(50_000 + _QUERIES, 128, 1, 0, 4)
    yield "Sentences", sentences()[: 50_000 + _QUERIES]
    yield "MNIST", load(data, "wide/mnist_test_10k")


def stored_search(data: Path) -> None:
    table, ratios = [], []
    with serving() as kindred, ExitStack() as stack:
        peers = {name: stack.enter_context(peer()) for name in ("sklearnex", "faiss", "pykdtree")}
        for name, whole in _indexed(data):
            queries, rows = np.split(whole.astype("f4"), [_QUERIES])
            model = kindred.json("/neighbors", npy(rows), query_ids=0, k=_NEIGHBORS)["model_id"]
            ours = kindred.time(f"/models/{model}/predict", npy(queries))[0]
            theirs, fastest = min(
                (call(peer_queries, library, rows, queries), library)
                for library, call in peers.items()
                if library != "pykdtree" or rows.shape[1] < 20
            )
            ratios.append(theirs / ours)
            times = duration(ours), f"{duration(theirs)} ({fastest})"
            table.append((f"{name}, {shape(rows)}", *times, f"{theirs / ours:.1f}"))
    title = f"{_QUERIES:,} queries to a stored model, k={_NEIGHBORS}"
    show(title, ["Data", "Kindred", "Fastest peer", "Ratio"], table)
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.1f}.")


def peer_grid(rows: np.ndarray, target: np.ndarray, folds: np.ndarray) -> tuple[float, np.ndarray]:
    """One search for each fold, from which every candidate votes: (weightings, k) accuracies."""
    from sklearnex.neighbors import NearestNeighbors

    def run(data: np.ndarray) -> np.ndarray:
        scores, classes = np.zeros((2, _MOST_K)), np.arange(target.max() + 1)
        for fold in range(_FOLDS):
            test, training = folds[: len(data)] == fold, np.flatnonzero(folds[: len(data)] != fold)
            index = NearestNeighbors(n_neighbors=_MOST_K, n_jobs=-1).fit(data[training])
            distances, near = index.kneighbors(data[test])
            ballots = target[training][near.T][:, :, None] == classes
            for at, votes in enumerate((ballots, ballots / (distances.T[:, :, None] + 1e-30))):
                winners = votes.cumsum(axis=0, dtype="f4").argmax(axis=2)
                scores[at] += (winners == target[: len(data)][test]).mean(axis=1)
        return scores / _FOLDS

    return faster_precision(run, rows)


def grid(_: Path) -> None:
    table, ks = [], ",".join(map(str, range(1, _MOST_K + 1)))
    with serving() as kindred, peer() as call:
        for n, width in ((10_000, 16), (50_000, 6), (10_000, 128)):
            rows, folds = around_centers(n, width, 20, 2), np.arange(n) % _FOLDS
            target = (rows[:, 0] > rows[:, 1]).astype(int)
            options = {"target": width, "fold_column": width + 1, "k": ks}
            ours, answer = kindred.time(
                "/cross-validate", npy(np.c_[rows, target, folds]), **options
            )
            theirs, scores = call(peer_grid, rows, target, folds)
            equal = [
                math.isclose(each["mean"], scores[int(weighted), each["k"] - 1], abs_tol=2 / n)
                for each in answer["results"]
                if (weighted := each["weights"] == "distance") or each["k"] % 2
            ]
            times = duration(ours), duration(theirs), f"{theirs / ours:.1f}"
            table.append((shape(rows), *times, f"{sum(equal)} of {len(equal)}"))
    header = ["Data", "Kindred", "sklearnex", "Ratio", "Same score, of those that cannot tie"]
    show(f"{_FOLDS} folds, k from 1 to {_MOST_K}, both weightings", header, table)


SUITES = (stored_search, grid)
