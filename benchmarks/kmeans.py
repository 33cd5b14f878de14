"""/cluster on matrices: quality, time and memory."""

import csv
import json
import time
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.clock import clock
from benchmarks.harness import (
    PLAIN,
    around_centers,
    duration,
    faster_precision,
    form,
    geometric_mean,
    load,
    npy,
    peer,
    serving,
    shape,
    show,
)

KNOWN_CENTERS = [
    f"clustering/sipu_{name}" for name in ("s1", "s3", "a1", "a3", "birch1", "birch2", "unbalance")
]
LARGER = {
    "mssc/pendigit": 25,
    "mssc/letter": 26,
    "mssc/d15112": 100,
    "mssc/skin": 20,
    "wide/mnist_test_10k": 10,
    "wide/word2vec_common_words": 30,
}
# The search was not shaped on these.
SET_ASIDE = [
    f"supervised/{name}"
    for name in ("clf_magic", "clf_phoneme", "clf_spambase", "reg_california", "reg_concrete")
]
PEERS = {
    "bkmeans": ("bkmeans", 1),
    "sklearn, 10 starts": ("sklearn", 10),
    "sklearnex, 10 starts": ("sklearnex", 10),
    "sklearn, 1 start": ("sklearn", 1),
}
LLOYD_SHAPES = [
    (1_000_000, 3, 16, 3),
    (100_000, 2, 100, 20),
    (200_000, 16, 50, 1),
    (100_000, 128, 256, 0.4),
    (30_000, 768, 100, 0.15),
]


def error_of(data: np.ndarray, centers: np.ndarray) -> float:
    from sklearn.metrics import pairwise_distances_argmin

    data, centers = data.astype("f8"), centers.astype("f8")
    return float(np.square(data - centers[pairwise_distances_argmin(data, centers)]).sum())


def peer_fit(library: str, starts: int, data: np.ndarray, k: int) -> tuple[float, float]:
    if library == "bkmeans":
        from bkmeans import BKMeans

        model = partial(BKMeans, random_state=0)
    else:
        model = partial(import_module(f"{library}.cluster").KMeans, n_init=starts, random_state=0)
    seconds, centers = faster_precision(
        lambda rows: model(n_clusters=k).fit(rows).cluster_centers_,
        data,
        warm_up=lambda rows: model(n_clusters=2).fit(rows),
    )
    return seconds, error_of(data, centers)


def peer_lloyd(
    library: str, data: np.ndarray, start: np.ndarray, steps: int
) -> tuple[float, float]:
    if library == "faiss":
        import faiss

        def run() -> np.ndarray:
            model = faiss.Kmeans(
                data.shape[1], len(start), niter=steps, max_points_per_centroid=1 << 20
            )
            model.train(data, init_centroids=start)
            return model.centroids
    else:
        module = import_module(f"{library}.cluster")

        def run() -> np.ndarray:
            return (
                module.KMeans(len(start), init=start, n_init=1, tol=0, max_iter=steps)
                .fit(data)
                .cluster_centers_
            )

    seconds, centers = clock(run)
    return seconds, error_of(data, centers)


def best_known(data: Path) -> list[tuple[str, int, float, str]]:
    with (data / "mssc/best_known.csv").open() as file:
        return [
            (f"mssc/{row['dataset']}", int(row["k"]), float(row["sse"]), row["kind"])
            for row in csv.DictReader(file)
        ]


def centroids(data: Path) -> None:
    """How often every true cluster gets a centre of its own."""
    rows = []
    with serving() as kindred:
        for name in KNOWN_CENTERS:
            body, truth = npy(load(data, name)), load(data, name, "centers")
            perfect = 0
            for seed in range(100):
                found = np.array(kindred.json("/cluster", body, k=len(truth), seed=seed)["centers"])
                gaps = np.square(found[:, None] - truth).sum(axis=2)
                perfect += (
                    len(set(gaps.argmin(axis=0))) == len(set(gaps.argmin(axis=1))) == len(truth)
                )
            rows.append((name.split("_")[1], len(truth), perfect))
    show("Centroid index 0, of 100 seeds", ["Set", "k", "Seeds"], rows)


def default_fit(data: Path) -> None:
    known = {(name, k): error for name, k, error, _ in best_known(data)}
    cases = [
        *(("Published optima", name, k) for name, k in known),
        *(("Known centres", name, len(load(data, name, "centers"))) for name in KNOWN_CENTERS),
        *(("Larger real sets", name, k) for name, k in LARGER.items()),
        *(("Set aside", name, k) for name in SET_ASIDE for k in (5, 40)),
    ]

    def measure(name: str, k: int) -> list[tuple[float, float]]:
        rows, metric = load(data, name), "cosine" if "word2vec" in name else "euclidean"
        ours, fit = kindred.time("/cluster", npy(rows), k=k, metric=metric)
        if metric == "cosine":  # The peers cluster unit vectors, and all are judged as they are.
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            means = [rows[np.equal(fit["labels"], j)].mean(axis=0) for j in range(k)]
            fit["inertia"] = error_of(rows, np.array(means))
        runs = [(ours, fit["inertia"])]
        runs += [calls[each[0]](peer_fit, *each, rows, k) for each in PEERS.values()]
        lowest = known.get((name, k), min(error for _, error in runs))
        return [(seconds / ours, error / lowest - 1) for seconds, error in runs]

    groups: dict[str, list[list[tuple[float, float]]]] = {}
    with serving() as kindred, ExitStack() as stack:
        calls = {each: stack.enter_context(peer()) for each in ("bkmeans", "sklearn", "sklearnex")}
        for group, name, k in cases:
            groups.setdefault(group, []).append(measure(name, k))
    table = []
    for group, runs in groups.items():
        ratios, excess = np.array(runs).T
        cells = [
            f"{geometric_mean(r):.1f}, {e.mean():+.2%}" for r, e in zip(ratios, excess, strict=True)
        ]
        quickest = f"{geometric_mean(ratios[1:-1].min(axis=0)):.1f}"
        table.append((f"{group}, {len(runs)}", f"{excess[0].mean():+.2%}", *cells[1:], quickest))
    header = ["Cases", "Kindred's error", *PEERS, "Quickest of the first three"]
    show("Default fit: ratio, and mean error above the lowest known", header, table)


def best_effort(data: Path) -> None:
    runs = []
    with serving() as kindred:
        for name, k, error, kind in best_known(data):
            start = time.perf_counter()
            found = kindred.json("/cluster", npy(load(data, name)), k=k, effort="best")["inertia"]
            runs.append((kind, found <= error * (1 + 1e-4), time.perf_counter() - start))
    rows = [
        (
            title,
            f"{sum(run[1] for run in chosen)} of {len(chosen)}",
            duration(max(run[2] for run in chosen)),
        )
        for title, chosen in (
            ("Proven optima", [run for run in runs if run[0] == "optimum"]),
            ("All", runs),
        )
    ]
    show("effort=best", ["Published values", "Matched or beaten", "Slowest"], rows)


def lloyd(data: Path) -> None:
    def cases():
        yield load(data, "wide/mnist_test_10k").astype("f4"), 10
        for n, width, k, deviation in LLOYD_SHAPES:
            yield around_centers(n, width, k, deviation).astype("f4"), k

    def measure(rows: np.ndarray, k: int) -> tuple[object, ...]:
        start = rows[np.random.default_rng(1).choice(len(rows), k, replace=False)]
        ours, fit = kindred.time(
            "/cluster", *form(data=npy(rows), centers=npy(start)), tol=0, max_iter=100
        )
        runs = {}
        for library in ("sklearn", "sklearnex", "faiss"):
            with peer() as call:
                runs[library] = call(peer_lloyd, library, rows, start, fit["n_iter"])
        fastest = min(runs, key=runs.get)
        theirs, difference = runs[fastest][0], fit["inertia"] / runs["sklearn"][1] - 1
        return (
            f"{shape(rows)}, k={k}",
            fit["n_iter"],
            duration(ours),
            f"{duration(theirs)} ({fastest})",
            f"{theirs / ours:.1f}",
            f"{difference:+.0e}",
        )

    with serving() as kindred:
        show(
            "Plain Lloyd",
            [
                "Shape",
                "Iterations",
                "Kindred",
                "Fastest peer",
                "Ratio",
                "Inertia against scikit-learn's",
            ],
            (measure(*case) for case in cases()),
        )


def json_requests(data: Path) -> None:
    large = json.dumps({"data": around_centers(100_000, 16, 10, 2).tolist(), "k": 10}).encode()
    small = json.dumps({"data": load(data, "mssc/iris").tolist(), "k": 3}).encode()
    figures = []
    for service in (serving(), serving(PLAIN)):
        with service as server:
            model = server.json("/cluster", small)["model_id"]
            predictions = server.rate(
                f"/models/{model}/predict", b'{"data": [[5.1, 3.5, 1.4, 0.2]]}'
            )
            figures.append(
                (server.time("/cluster", large)[0], server.rate("/cluster", small), predictions)
            )
    (our_fit, *our_rates), (their_fit, *their_rates) = figures
    rows = [
        (
            "One 100k x 16 fit, k=10",
            duration(our_fit),
            duration(their_fit),
            f"{their_fit / our_fit:.1f}",
        )
    ]
    for title, ours, theirs in zip(
        ("150 x 4 fits", "One-row predictions"), our_rates, their_rates, strict=True
    ):
        rows.append(
            (f"{title} per second", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}")
        )
    show("JSON requests", ["Request", "Kindred", "scikit-learn behind FastAPI", "Ratio"], rows)


def footprint(_: Path) -> None:
    body = npy(around_centers(10_000_000, 8, 20, 3))
    with serving():
        pass  # fills the kernel cache
    start = time.perf_counter()
    with serving() as kindred:
        ready = time.perf_counter() - start
        peak = kindred.peak_above_idle(lambda: kindred.post("/cluster", body, k=20))
        seconds, _ = kindred.time("/cluster", body, k=20)
    rows = [
        ("A second start, until `/ready`", duration(ready)),
        ("10M x 8 as float64 npy, k=20", duration(seconds)),
        ("Its peak memory above idle", f"{peak / len(body):.1f} times the body"),
    ]
    show("Start-up and memory", ["What", "Measured"], rows)


SUITES = [centroids, default_fit, best_effort, lloyd, json_requests, footprint]
