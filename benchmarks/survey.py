"""Every route, method and format on awkward inputs at two sizes, ranked from the worst ratio up."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks import survey_peers as peers
from benchmarks.harness import (
    Server,
    around_centers,
    duration,
    form,
    geometric_mean,
    npy,
    serving,
    show,
)
from benchmarks.tables import FORMATS, customers

LEARN = ("sklearnex", "sklearn")
KMEANS = (*LEARN, "bkmeans")


def _sorted(n: int, rng: np.random.Generator) -> np.ndarray:
    rows = around_centers(n, 6, 12, 3, 11)
    return rows[np.argsort(rows[:, 0])]


INPUTS: dict[str, Callable[[int, np.random.Generator], np.ndarray]] = {
    "duplicates": lambda n, rng: rng.integers(1, 6, (n, 4)),
    "heavy tails": lambda n, rng: rng.standard_t(1.5, (n, 10)),
    "no clusters": lambda n, rng: rng.random((n, 5)),
    "sorted": _sorted,
    "1 column": lambda n, rng: rng.lognormal(0, 1, (n, 1)),
    "4,000 columns": lambda n, _: around_centers(n, 4000, 9, 0.15, 12),
    "24 columns": lambda n, _: around_centers(n, 24, 300, 1.2, 13),
    "384 columns": lambda n, _: around_centers(n, 384, 3000, 0.5, 14),
}


def rows_of(kind: str, n: int) -> np.ndarray:
    return INPUTS[kind](n, np.random.default_rng(n)).astype("f4")


@dataclass
class Trial:
    path: str
    body: tuple[bytes, str] | tuple[bytes]
    options: dict[str, Any]
    libraries: tuple[str, ...] = ()
    peer: Callable[..., float] | None = None
    fit: tuple[bytes, dict[str, Any]] | None = field(default=None)  # the model to predict with

    def time(self, server: Server) -> float:
        path = self.path
        if self.fit is not None:
            path = path.format(id=server.json("/cluster", self.fit[0], **self.fit[1])["model_id"])
        return server.time(path, *self.body, **self.options)[0]


def _cluster(kind: str, k: int, libraries: tuple[str, ...], n: int, **options: Any) -> Trial:
    rows = rows_of(kind, n)
    job = partial(peers.kmeans, rows=rows, k=k)
    if options.get("init") in ("k-means++", "random"):
        job = partial(job, init=options["init"], n_init=1)
    if options.get("algorithm") == "probabilistic":
        job = partial(peers.mixture, rows=rows, k=k)
    if options.get("algorithm") == "gaussian":
        job = partial(peers.mixture, rows=rows, k=k, covariances="full")
    if "max_size" in options:
        options["max_size"] = int(options["max_size"] * n / k)
    return Trial("/cluster", (npy(rows),), {"k": k, **options}, libraries, job)


def _searchers(rows: np.ndarray) -> tuple[str, ...]:
    return (
        ("pykdtree", "scipy", *LEARN) if rows.shape[1] < 20 else ("sklearnex", "faiss", "sklearn")
    )


def _outliers(kind: str, n: int, method: str = "lof") -> Trial:
    rows = rows_of(kind, n)
    job = partial(peers.search, rows=rows, queries=None, target=None)
    return Trial("/outliers", (npy(rows),), {"k": 20, "method": method}, _searchers(rows), job)


def _labelled(kind: str, classes: int, n: int) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    rows = rows_of(kind, n)
    target = rows[:, 0].argsort().argsort() * min(classes, n // 10) // n
    return rows, target, {"target": rows.shape[1], "k": 5, "task": "classification"}


def _classify(kind: str, classes: int, n: int) -> Trial:
    rows, target, options = _labelled(kind, classes, n)
    known = np.arange(n) % 5 > 0
    body = form(
        data=npy(np.column_stack([rows, target.astype("f4")])[known]), queries=npy(rows[~known])
    )
    job = partial(peers.search, rows=rows[known], queries=rows[~known], target=target[known])
    return Trial("/classify", body, options, _searchers(rows), job)


def _validate(kind: str, classes: int, n: int) -> Trial:
    rows, target, options = _labelled(kind, classes, n)
    body, job = (
        npy(np.column_stack([rows, target.astype("f4")])),
        partial(peers.validation, rows=rows, target=target),
    )
    return Trial("/cross-validate", (body,), options | {"weights": "uniform"}, LEARN, job)


def _choose(kind: str, n: int, path: str = "/choose-k") -> Trial:
    rows, options = rows_of(kind, n), {"k_max": 12} if path == "/choose-k" else {}
    return Trial(path, (npy(rows),), options, LEARN, partial(peers.sweep, rows=rows))


def _density(kind: str, n: int) -> Trial:
    rows = rows_of(kind, n)
    job = partial(peers.hdbscan, rows=rows)
    return Trial("/cluster", (npy(rows),), {"algorithm": "density"}, ("fast_hdbscan",), job)


def _detect(kind: str, n: int) -> Trial:
    rows = rows_of(kind, n)
    return Trial("/outliers", (npy(rows),), {}, ("sklearn",), partial(peers.forest, rows=rows))


def _similar(kind: str, n: int) -> Trial:
    rows = rows_of(kind, n)
    job = partial(peers.search, rows=rows, queries=None, target=None)
    return Trial("/neighbors", (npy(rows),), {"k": 20}, _searchers(rows), job)


def _learned(n: int) -> Trial:
    table = customers(n, seed=5).drop("customer_id")
    known, asked = (
        FORMATS["CSV"](part) for part in (table[n // 5 :], table[: n // 5].drop("plan"))
    )
    job = partial(peers.boosting, training=known, queries=asked, target="plan")
    return Trial(
        "/classify", form(data=known, queries=asked), {"target": "plan"}, ("lightgbm",), job
    )


def _predict(kind: str, k: int, answer: str, n: int) -> Trial:
    rows = rows_of(kind, max(n, 3 * k))
    fit = npy(rows[: 3 * k]), {"k": k, "init": "random", "max_iter": 1}
    return Trial(
        "/models/{id}/predict",
        (npy(rows),),
        {"format": answer},
        LEARN,
        partial(peers.assign, rows=rows, k=k),
        fit,
    )


def _categories(n: int) -> pl.DataFrame:
    rng = np.random.default_rng(n)
    words = {f"c{at}": [f"v{v}" for v in rng.zipf(1.3, n) % 60] for at in range(6)}
    return pl.DataFrame(around_centers(n, 3, 5, 3, 15), ["a", "b", "c"]).hstack(pl.DataFrame(words))


def _table(make: Callable[[int], pl.DataFrame], saved_as: str, n: int) -> Trial:
    body = FORMATS[saved_as](make(n))
    return Trial(
        "/cluster", (body,), {"k": 8}, LEARN, partial(peers.table, body=body, form=saved_as, k=8)
    )


def cases() -> Iterator[tuple[str, Callable[[int], Trial], tuple[int, ...]]]:
    """A name, a trial for any number of rows, and the numbers. The last is 10 times the one before."""
    narrow = ("duplicates", "heavy tails", "no clusters", "sorted", "1 column")
    usual, wide = (20_000, 200_000), (500, 5000)
    for kind in narrow:
        yield f"`/cluster`, {kind}", partial(_cluster, kind, 12, KMEANS), usual
    yield "`/cluster`, 4,000 columns", partial(_cluster, "4,000 columns", 12, KMEANS), wide
    yield "`/cluster`, k=2", partial(_cluster, "24 columns", 2, KMEANS), usual
    yield "`/cluster`, k=2,000", partial(_cluster, "24 columns", 2000, ("bkmeans",)), (5000, 50_000)
    many = partial(_cluster, "384 columns", 1000, ("superkmeans",))
    yield "`/cluster`, k=1,000, 384 columns", many, (5000, 50_000)
    for init in ("k-means++", "random"):
        yield f"`init={init}`", partial(_cluster, "sorted", 12, LEARN, init=init), usual
    yield (
        "`algorithm=probabilistic`",
        partial(_cluster, "sorted", 12, ("sklearn",), algorithm="probabilistic"),
        usual,
    )
    for algorithm in ("fuzzy", "possibilistic", "segments"):
        yield (
            f"`algorithm={algorithm}`",
            partial(_cluster, "sorted", 12, (), algorithm=algorithm),
            usual,
        )
    yield "`max_size`", partial(_cluster, "sorted", 12, (), max_size=1.05), usual
    for saved_as in ("CSV", "gzipped CSV", "JSON records", "NDJSON", "Parquet", "Arrow", "xlsx"):
        sizes = (5000, 50_000) if saved_as == "xlsx" else usual
        yield (
            f"`/cluster`, {saved_as}",
            partial(_table, partial(customers, seed=5), saved_as),
            sizes,
        )
    yield "`/cluster`, 360 categories", partial(_table, _categories, "CSV"), (5000, 50_000)
    for answer in ("json", "npy", "arrow", "parquet"):
        yield f"Predict, k=12, to {answer}", partial(_predict, "sorted", 12, answer), usual
    many = partial(_predict, "384 columns", 1000, "json")
    yield "Predict, k=1,000, 384 columns", many, (5000, 50_000)
    gaussian = partial(_cluster, "sorted", 12, ("sklearn",), algorithm="gaussian")
    yield "`algorithm=gaussian`", gaussian, usual
    yield "`algorithm=density`", partial(_density, "sorted"), (5000, 50_000)
    yield "`/cluster`, no k", partial(_choose, "sorted", path="/cluster"), usual
    for kind in ("duplicates", "heavy tails", "no clusters", "1 column", "4,000 columns"):
        yield f"`/choose-k`, {kind}", partial(_choose, kind), usual if kind in narrow else wide
    near = (10_000, 100_000)
    for kind in (*narrow, "4,000 columns"):
        sizes = near if kind in narrow else wide
        yield f"`/outliers`, {kind}", partial(_outliers, kind), sizes
        yield f"`/classify`, {kind}", partial(_classify, kind, 3), sizes
    for kind in ("no clusters", "24 columns"):
        yield f"`/outliers` by default, {kind}", partial(_detect, kind), near
        yield f"`/neighbors`, {kind}", partial(_similar, kind), (5000, 50_000)
    yield "`/classify` by default, CSV", _learned, near
    for method in ("knn", "ensemble"):
        yield f"`method={method}`", partial(_outliers, "sorted", method=method), near
    yield "`/classify`, 1,000 classes", partial(_classify, "24 columns", 1000), (5000, 50_000)
    for kind, classes in (("duplicates", 3), ("no clusters", 3), ("24 columns", 1000)):
        name = kind if classes == 3 else "1,000 classes"
        yield f"`/cross-validate`, {name}", partial(_validate, kind, classes), (3000, 30_000)


def survey(_: Path) -> None:
    table, by_size = [], {"middling": [], "large": []}
    with serving() as kindred, closing(peers.Peers()) as others:
        for name, make, sizes in cases():
            cells, times, ratios = [], [], []
            for n, size in zip(sizes, by_size, strict=True):
                trial = make(n)
                times.append(trial.time(kindred))
                cells.append(duration(times[-1]))
                if trial.libraries:
                    seconds, library = others.fastest(trial.libraries, trial.peer)
                    ratios.append(seconds / times[-1])
                    by_size[size].append(ratios[-1])
                    cells[-1] += (
                        f", {'' if library else 'over '}**{ratios[-1]:.{2 if ratios[-1] < 1 else 1}f}**"
                    )
            growth, best = f"{times[-1] / times[-2]:.1f}", library if ratios else ""
            table.append(
                (min(ratios, default=np.inf), name, f"{sizes[-1]:,}", *cells, growth, best)
            )
            print(*table[-1][1:], sep=" | ", file=sys.stderr)  # The ranked table is minutes away.
    header = ["Case", "Large is", "Middling", "Large", "Growth", "Fastest peer, when large"]
    show("Time and **ratio**", header, (row[1:] for row in sorted(table)))
    by_size["all"] = [ratio for ratios in by_size.values() for ratio in ratios]
    rows = (
        (size, len(each), f"{geometric_mean(each):.1f}", *(sum(np.less(each, x)) for x in (1, 0.8)))
        for size, each in by_size.items()
    )
    show(
        "In sum",
        ["Size", "Cases with a peer", "Geometric mean of the ratios", "Under 1", "Under 0.8"],
        rows,
    )


SUITES = (survey,)
