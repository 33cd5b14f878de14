"""/choose-k, the named starts and the other algorithms."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.clock import clock
from benchmarks.harness import (
    around_centers,
    duration,
    faster_precision,
    load,
    npy,
    peer,
    serving,
    shape,
    show,
)

_PATIENCE = 60  # seconds, after which the peer's sweep is stopped


def generated(count: int, seed: int) -> Iterator[tuple[np.ndarray, int]]:
    """Uneven sizes and spreads, round or long, with every two clusters at least 6 deviations apart."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        width = int(rng.choice([1, 2, 2, 3, 5, 10, 30, 100]))
        k = int(rng.choice([2, 3, 4, 5, 8, 12, 20, 40, 100][: 6 if width == 1 else 9]))
        spreads, long = rng.uniform(0.5, 1.5, k), rng.random() < 0.4
        shapes = [np.eye(width) * spread for spread in spreads]
        for matrix in shapes if long else ():
            axis = rng.normal(size=width)
            matrix += 3 * matrix[0, 0] * np.outer(axis, axis) / (axis @ axis)
        reach, centers = 6.0 / np.sqrt(width), []
        while len(centers) < k:
            center, own = rng.normal(0, reach, width), shapes[len(centers)]
            gaps = [
                (center - other, matrix) for other, matrix in zip(centers, shapes, strict=False)
            ]
            if all(
                gap @ np.linalg.solve((own @ own + matrix @ matrix) / 2, gap) > 36
                for gap, matrix in gaps
            ):
                centers.append(center)
            else:
                reach *= 1.01
        sizes = rng.integers(50, 400, k)
        yield (
            np.concatenate(
                [
                    rng.normal(size=(n, width)) @ m + c
                    for n, m, c in zip(sizes, shapes, centers, strict=True)
                ]
            ),
            k,
        )


def clusterless(seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for n in (100, 300, 1000, 10_000, 100_000):
        for width in (1, 2, 3, 5, 10, 50):
            yield rng.normal(size=(n, width))
            yield (
                rng.normal(size=(n, width))
                * np.geomspace(10, 1, width)
                @ np.linalg.qr(rng.normal(size=(width, width)))[0]
            )
            yield rng.uniform(size=(n, width))


def right_k(data: Path) -> None:
    names = [
        f"clustering/{file.stem}"
        for file in sorted((data / "clustering").glob("*.npz"))
        if "uci_" not in file.stem
    ]
    families = {
        "Published sets": [
            (name.split("/")[1], load(data, name), len(np.unique(load(data, name, "y"))))
            for name in names
        ],
        "Generated sets": [("", rows, k) for rows, k in generated(100, 2027)],
        "No clusters": [("", rows, 1) for rows in clusterless(2027)],
    }
    table = []
    with serving() as kindred:
        for family, cases in families.items():
            answers = [kindred.json("/cluster", npy(rows), keep=False) for _, rows, _ in cases]
            right = np.array(
                [answer["k"] == k for answer, (_, _, k) in zip(answers, cases, strict=True)]
            )
            high = np.array([answer["confidence"] == "high" for answer in answers])
            misses = [
                f"{name} ({answer['k']}, not {k})"
                for answer, (name, _, k) in zip(answers, cases, strict=True)
                if name and answer["k"] != k
            ]
            table.append(
                (
                    family,
                    f"{right.sum()} of {len(right)}",
                    f"{right[high].sum()} of {high.sum()}",
                    ", ".join(misses),
                )
            )
        show("The exact k, by default", ["Data", "Right", "Right when `high`", "Misses"], table)
        files = sorted((data / "tables").glob("*.csv"))
        picks = [
            kindred.json(
                "/choose-k",
                file.read_bytes(),
                **({"ignore": "species"} if file.stem == "penguins" else {}),
            )
            for file in files
        ]
    show(
        "Tables with no options (penguins without its species)",
        ["File", "k", "Confidence"],
        ((f.name, p["k"], p["confidence"]) for f, p in zip(files, picks, strict=True)),
    )


def peer_sweep(rows: np.ndarray) -> float:
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    KMeans(2).fit(rows[:1000])
    rows = rows.astype("f4")  # its faster precision here
    start = time.perf_counter()
    for k in range(1, 31):
        labels = KMeans(k, n_init=10, random_state=0).fit_predict(rows)
        if k > 1:
            silhouette_score(rows, labels, sample_size=2000, random_state=0)
        if time.perf_counter() - start > _PATIENCE:
            break
    return time.perf_counter() - start


def sweep(_: Path) -> None:
    def measure(n: int) -> tuple[str, ...]:
        rows = around_centers(n, 8, 10, 3)
        ours, theirs = kindred.time("/choose-k", npy(rows), k_max=30)[0], call(peer_sweep, rows)
        over = "over " * (theirs > _PATIENCE)
        return shape(rows), duration(ours), over + duration(theirs), f"{over}{theirs / ours:.0f}"

    with serving() as kindred, peer() as call:
        show(
            "A sweep of k from 1 to 30",
            ["Data", "Kindred", "scikit-learn loop", "Ratio"],
            map(measure, (5000, 100_000, 1_000_000)),
        )


def starts(data: Path) -> None:
    sets = {
        "clustering/sipu_s1": 15,
        "clustering/sipu_s3": 15,
        "clustering/sipu_a1": 20,
        "clustering/sipu_a3": 50,
        "mssc/image": 30,
    }
    columns, restarts = [], []
    with serving() as kindred:
        for name, k in sets.items():
            results = kindred.json("/compare-inits", npy(load(data, name)), k=k, runs=10)["results"]
            lowest = min(result["inertia_best"] for result in results)
            columns.append(
                [f"{r['inertia_mean'] / lowest - 1:+.2%} / {r['stability']:.2f}" for r in results]
            )
            restarts.append(
                f"{kindred.json('/cluster', npy(load(data, name)), k=k, init='k-means++', n_init=100, tol=0)['inertia'] / lowest - 1:+.2%}"
            )
    rows = [
        (f"`{result['init']}`", *cells)
        for result, cells in zip(results, zip(*columns, strict=True), strict=True)
    ]
    header = [
        "Start",
        *(f"{name.split('/')[1].removeprefix('sipu_')}, k={k}" for name, k in sets.items()),
    ]
    show(
        "Mean error above the lowest found / stability, over 10 runs",
        header,
        [*rows, ("Best of 100 `k-means++`", *restarts)],
    )


def peer_fuzzy(library: str, rows: np.ndarray, k: int) -> tuple[float, float]:
    def fit(rows: np.ndarray) -> np.ndarray:
        if library == "scikit-fuzzy":
            from skfuzzy import cmeans

            return cmeans(rows.T, k, 2, error=1e-2, maxiter=300, seed=0)[0]
        from fcmeans import FCM

        model = FCM(n_clusters=k, error=1e-2, max_iter=300, random_state=0)
        model.fit(rows)
        return model.centers

    seconds, centers = faster_precision(fit, rows)
    return seconds, float(
        (1 / (1 / np.square(rows[:, None] - centers).sum(axis=2)).sum(axis=1)).sum()
    )


def peer_limited(rows: np.ndarray, k: int, low: int, high: int) -> tuple[float, float]:
    from joblib import parallel_config
    from joblib.externals.loky import get_reusable_executor
    from k_means_constrained import KMeansConstrained

    parallel_config(
        max_nbytes=None
    )  # its workers fail on the read-only maps that joblib would send
    KMeansConstrained(2, n_init=2, n_jobs=-1).fit(rows[:100])
    seconds, fit = clock(
        lambda: KMeansConstrained(k, size_min=low, size_max=high, random_state=0, n_jobs=-1).fit(
            rows
        ),
        0,
        1,
    )
    get_reusable_executor().shutdown()  # or its idle workers keep this process alive for minutes
    return seconds, float(np.square(rows - fit.cluster_centers_[fit.labels_]).sum())


def variants(_: Path) -> None:
    rows, table = around_centers(20_000, 8, 20, 3), []
    with serving() as kindred, peer() as call:
        ours, fit = kindred.time("/cluster", npy(rows), k=20, algorithm="fuzzy")
        (theirs, objective), library = min(
            (call(peer_fuzzy, library, rows, 20), library)
            for library in ("scikit-fuzzy", "fuzzy-c-means")
        )
        table.append(
            (
                "`fuzzy`",
                duration(ours),
                f"{duration(theirs)} ({library})",
                f"{theirs / ours:.0f}",
                f"{fit['objective'] / objective - 1:+.3%}",
            )
        )
        rows = around_centers(20_000, 8, 12, 3)
        ours, fit = kindred.time("/cluster", npy(rows), k=20, min_size=900, max_size=1100)
        assert all(900 <= cluster["size"] <= 1100 for cluster in fit["clusters"])
        theirs, error = call(peer_limited, rows, 20, 900, 1100)
        table.append(
            (
                "Sizes from 900 to 1,100",
                duration(ours),
                f"{duration(theirs)} (k-means-constrained)",
                f"{theirs / ours:.0f}",
                f"{fit['inertia'] / error - 1:+.3%}",
            )
        )
    show(
        "Variants at 20k x 8, k=20",
        ["Variant", "Kindred", "Peer", "Ratio", "Objective against the peer's"],
        table,
    )


def every_method(_: Path) -> None:
    body = npy(around_centers(1_000_000, 8, 20, 3))
    with serving() as kindred:
        inits = [
            result["init"]
            for result in kindred.json("/compare-inits", b"[0, 1]", k=1, runs=1)["results"]
        ]
        cases = [{"init": init} for init in inits] + [
            {"algorithm": name} for name in ("fuzzy", "possibilistic", "probabilistic", "segments")
        ]
        cases.append({"max_size": 50_100})
        times = [
            clock(lambda case=case: kindred.post("/cluster", body, k=20, **case), 0, 2)[0]
            for case in cases
        ]
    rows = [
        (
            "`{}={}`".format(*next(iter(case.items()))),
            duration(seconds),
            f"{seconds / times[0]:.1f}",
        )
        for case, seconds in zip(cases, times, strict=True)
    ]
    show("Every start and algorithm at 1M x 8, k=20", ["Option", "Time", "Times the default"], rows)


SUITES = [right_k, sweep, starts, variants, every_method]
