"""Groups of any shape, the steadiness of the choice on tables, and the speed of both."""

import csv
import gzip
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.clock import clock
from benchmarks.harness import (
    Server,
    around_centers,
    duration,
    faster_precision,
    npy,
    peer,
    serving,
    shape,
    show,
)

_RIGHT = 0.8  # an adjusted Rand index


def parts(folder: Path, pattern: str) -> Iterator[tuple[str, list[Path]]]:
    """Every third file, in order of name, had no part in shaping the methods."""
    files = sorted(folder.glob(pattern))
    yield "Shaped on", [file for place, file in enumerate(files) if place % 3 != 2]
    yield "Set aside", files[2::3]


def index_of(reference: np.ndarray, labels: np.ndarray) -> float:
    return adjusted_rand_score(reference[reference > 0], np.asarray(labels)[reference > 0])


def peer_hdbscan(rows: np.ndarray) -> np.ndarray:
    from fast_hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=max(len(rows) // 100, 5)).fit_predict(rows)


def peer_lumbermark(rows: np.ndarray, k: int) -> np.ndarray:
    from lumbermark import Lumbermark

    return Lumbermark(n_clusters=k).fit_predict(rows)


def shapes(data: Path) -> None:
    def measure(file: Path) -> tuple[float, ...]:
        stored = np.load(file)
        rows, references = stored["X"].astype(np.float64), np.atleast_2d(stored["y"])
        free, theirs = kindred.json("/cluster", npy(rows), keep=False), call(peer_hdbscan, rows)

        def best(labels_for: Callable[[int], np.ndarray]) -> float:
            return max(index_of(each, labels_for(int(each.max()))) for each in references)

        return (
            best(lambda _: free["labels"]),
            best(lambda _: theirs),
            best(lambda k: kindred.json("/cluster", npy(rows), k=k, algorithm="auto")["labels"]),
            best(lambda k: call(peer_lumbermark, rows, k)),
            free["confidence"] == "high",
        )

    def line(name: str, scores: np.ndarray) -> tuple[object, ...]:
        high = scores[scores[:, -1] > 0, 0]
        means = (f"{mean:.2f}" for mean in scores[:, :-1].mean(axis=0))
        return name, len(scores), *means, f"{(high >= _RIGHT).sum()} of {len(high)}"

    with serving() as kindred, peer() as call:
        scores = {
            name: np.array(list(map(measure, files)))
            for name, files in parts(data / "shapes", "*.npz")
        }
    scores["All"] = np.vstack(list(scores.values()))
    header = [
        "Part",
        "Sets",
        "No options",
        "HDBSCAN",
        "`auto` with k",
        "Lumbermark",
        "Right when `high`",
    ]
    show("Mean adjusted Rand index", header, map(line, scores, scores.values(), strict=True))


def _steadiness(kindred: Server, file: Path, target: str) -> tuple[bool, float, int]:
    header, *rows = csv.reader(io.StringIO(gzip.decompress(file.read_bytes()).decode()))

    def fit(places: np.ndarray, seed: int = 0) -> dict:
        text = io.StringIO()
        csv.writer(text).writerows([header, *(rows[place] for place in places)])
        return kindred.json(
            "/cluster", text.getvalue().encode(), ignore=target, seed=seed, keep=False
        )

    places = np.arange(len(rows))
    whole = fit(places)
    others = fit(places, 1), fit(places, 2), fit(places[::-1])
    draws = (
        np.random.default_rng(seed).permutation(places)[: len(rows) * 9 // 10] for seed in (7, 8, 9)
    )
    labels = np.array(whole["labels"])
    agreement = fmean(adjusted_rand_score(labels[some], fit(some)["labels"]) for some in draws)
    return all(other["k"] == whole["k"] for other in others), agreement, whole["k"]


def steadiness(data: Path) -> None:
    def line(name: str, found: np.ndarray) -> tuple[object, ...]:
        return (
            name,
            f"{found[:, 0].sum():.0f} of {len(found)}",
            f"{found[:, 1].mean():.2f}",
            (found[:, 2] == 2).sum(),
        )

    with (data / "prediction" / "index.csv").open() as index:
        targets = {f"{row['table']}.csv.gz": row["target"] for row in csv.DictReader(index)}
    with serving() as kindred:
        found = {
            name: np.array([_steadiness(kindred, file, targets[file.name]) for file in files])
            for name, files in parts(data / "prediction", "*.gz")
        }
    found["All"] = np.vstack(list(found.values()))
    header = [
        "Part",
        "The same k for three seeds and reversed rows",
        "Index against nine tenths",
        "k is 2",
    ]
    show("Tables without their target", header, map(line, found, found.values(), strict=True))


def timed_hdbscan(rows: np.ndarray) -> tuple[float, np.ndarray]:
    from fast_hdbscan import HDBSCAN

    # Its default `min_samples` is the least cluster size, which is far slower.
    fit = HDBSCAN(min_cluster_size=len(rows) // 100, min_samples=5).fit_predict
    return faster_precision(fit, rows)


def timed_mixture(rows: np.ndarray, k: int) -> tuple[float, float]:
    from sklearn.mixture import GaussianMixture

    seconds, fit = faster_precision(lambda some: GaussianMixture(k, random_state=0).fit(some), rows)
    return seconds, fit.score(rows)


def group_speed(_: Path) -> None:
    table = []
    with serving() as kindred, peer() as call:
        for rows in (around_centers(100_000, 2, 10, 20), around_centers(30_000, 10, 10, 3)):
            ours, fit = kindred.time("/cluster", npy(rows), algorithm="density")
            theirs, labels = call(timed_hdbscan, rows)
            quality = f"k = {fit['k']}; {labels.max() + 1}"
            table.append(
                (
                    "`density`",
                    shape(rows),
                    duration(ours),
                    duration(theirs),
                    f"{theirs / ours:.1f}",
                    quality,
                )
            )
            ours, fit = kindred.time("/cluster", npy(rows), algorithm="gaussian", k=10)
            theirs, score = call(timed_mixture, rows, 10)
            quality = f"log likelihood {-fit['objective'] / len(rows):.3f}; {score:.3f}"
            table.append(
                (
                    "`gaussian`",
                    shape(rows),
                    duration(ours),
                    duration(theirs),
                    f"{theirs / ours:.1f}",
                    quality,
                )
            )
    show(
        "Against fast_hdbscan and scikit-learn",
        ["Algorithm", "Data", "Kindred", "Peer", "Ratio", "Kindred's result; the peer's"],
        table,
    )

    def measure(name: str, rows: np.ndarray) -> tuple[object, ...]:
        body = npy(rows)
        free, fit = kindred.time("/cluster", body)
        given = clock(lambda: kindred.post("/cluster", body, k=max(fit["k"], 2)))[0]
        return (
            f"{name}, {shape(rows)}",
            fit["algorithm"],
            fit["k"],
            duration(free),
            duration(given),
            f"{free / given:.1f}",
        )

    rng = np.random.default_rng(0)
    angles, radii = rng.uniform(0, 2 * np.pi, 10**6), rng.choice([1, 2, 3], 10**6)
    cases = {
        "Blobs": around_centers(10**6, 8, 20, 3),
        "Flat blobs": around_centers(10**6, 2, 10, 20),
        "One skewed mass": rng.lognormal(0, 0.5, (10**6, 8)) + rng.lognormal(0, 0.5, (10**6, 1)),
        "Rings": rng.normal(radii * [np.cos(angles), np.sin(angles)], 0.08).T.copy(),
    }
    with serving() as kindred:
        header = ["Data", "Algorithm", "k", "No options", "k-means with that k", "Times as long"]
        show("`auto` on a million rows", header, map(measure, cases, cases.values(), strict=True))


SUITES = [shapes, steadiness, group_speed]
