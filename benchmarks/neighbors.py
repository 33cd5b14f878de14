"""/outliers, /classify and /cross-validate: quality and time."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.harness import (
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

SHAPES = [(200_000, 3), (50_000, 8), (30_000, 16), (20_000, 64), (10_000, 768)]
LIBRARIES = ("sklearnex", "pykdtree", "faiss", "scipy", "sklearn")


def peer_search(
    library: str,
    data: np.ndarray,
    queries: np.ndarray | None,
    target: np.ndarray | None,
    hopeless: float,
) -> float:
    """LOF where there are no queries, else fit and predict. The last three only search."""
    k = 21 if queries is None else 5

    def run(rows: np.ndarray, asked: np.ndarray) -> object:
        if library == "pykdtree":
            from pykdtree.kdtree import KDTree

            return KDTree(rows).query(asked, k)
        if library == "scipy":
            from scipy.spatial import KDTree

            return KDTree(rows).query(asked, k, workers=-1)
        if library == "faiss":
            import faiss

            return faiss.knn(asked, rows, k)
        module = __import__(f"{library}.neighbors").neighbors
        if target is None:
            return module.LocalOutlierFactor(20, n_jobs=-1).fit(rows)
        model = (
            module.KNeighborsClassifier if target.dtype.kind in "iu" else module.KNeighborsRegressor
        )
        return model(k, n_jobs=-1).fit(rows, target[: len(rows)]).predict(asked)

    return faster_precision(
        run,
        data,
        data if queries is None else queries,
        warm_up=lambda rows, asked: run(rows[:300], asked[:300]),
        hopeless=hopeless,
    )[0]


def _contenders(rows: np.ndarray) -> list[str]:
    """Trees on wide rows and brute force on many narrow ones take minutes, and never win."""
    hopeless = (
        {"pykdtree", "scipy"} if rows.shape[1] > 60 else {"faiss"} if len(rows) > 100_000 else set()
    )
    return [library for library in LIBRARIES if library not in hopeless]


def _generated() -> Iterator[tuple[str, np.ndarray]]:
    for n, width in SHAPES:
        for kind, rows in (
            ("clustered", around_centers(n, width, 20, 2)),
            ("Gaussian", around_centers(n, width, 1, 0)),
        ):
            yield f"{shape(rows)}, {kind}", rows.astype("f4")


def _race(
    title: str, cases: Iterator[tuple[str, np.ndarray, np.ndarray | None, np.ndarray | None]]
) -> None:
    ratios = []

    def measure(
        name: str, rows: np.ndarray, queries: np.ndarray | None, target: np.ndarray | None
    ) -> tuple[str, ...]:
        if queries is None:
            ours, _ = kindred.time("/outliers", npy(rows), k=20)
        else:
            labelled = np.column_stack([rows, target.astype(rows.dtype)])
            task = "classification" if target.dtype.kind in "iu" else "regression"
            ours, _ = kindred.time(
                "/classify",
                *form(data=npy(labelled), queries=npy(queries)),
                target=rows.shape[1],
                k=5,
                task=task,
            )
        theirs, fastest = math.inf, ""
        for library in _contenders(rows):
            seconds = peers[library](peer_search, library, rows, queries, target, 2 * theirs + 0.05)
            theirs, fastest = min((theirs, fastest), (seconds, library))
        ratios.append(theirs / ours)
        return name, duration(ours), f"{duration(theirs)} ({fastest})", f"{theirs / ours:.1f}"

    with serving() as kindred, ExitStack() as stack:
        peers = {library: stack.enter_context(peer()) for library in LIBRARIES}
        show(
            title, ["Data", "Kindred", "Fastest peer", "Ratio"], (measure(*case) for case in cases)
        )
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.1f}.")


def lof(data: Path) -> None:
    cases = [*_generated(), ("shuttle", load(data, "outliers/shuttle").astype("f4"))]
    _race("LOF, k=20", ((name, rows, None, None) for name, rows in cases))


def _supervised(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for file in sorted((data / "supervised").glob("*.npz")):
        name = f"supervised/{file.stem}"
        target = load(data, name, "y").astype("i8" if "clf_" in name else "f8")
        order = np.random.default_rng(0).permutation(len(target))
        yield file.stem[4:], load(data, name)[order], target[order]


def knn(data: Path) -> None:
    labelled = [(name, rows, (rows[:, 0] > rows[:, 1]).astype("i8")) for name, rows in _generated()]
    cut = (
        (name, rows, target, len(rows) * 4 // 5)
        for name, rows, target in [*labelled, *_supervised(data)]
    )
    _race(
        "KNN, k=5: fit on four fifths, predict the rest",
        ((name, rows[:n], rows[n:], target[:n]) for name, rows, target, n in cut),
    )


def neighbor_defaults(_: Path) -> None:
    def measure(n: int, width: int) -> tuple[str, ...]:
        rows = around_centers(n, width, 20, 2)
        body, labelled = npy(rows), npy(np.c_[rows, rows[:, 0] > rows[:, 1]])
        fixed, auto = (
            kindred.time("/outliers", body, method="lof", k=k, keep=False)[0] for k in (20, "auto")
        )
        given, tuned = (
            kindred.time("/classify", labelled, target=width, k=k, method="plain", keep=False)[0]
            for k in (5, "auto")
        )
        return (
            shape(rows),
            duration(fixed),
            duration(auto),
            f"{auto / fixed:.1f}",
            duration(given),
            duration(tuned),
        )

    with serving() as kindred:
        header = [
            "Data",
            "LOF, k=20",
            "LOF, k=auto",
            "Factor",
            "/classify, k=5",
            "/classify, k=auto",
        ]
        show(
            "What k=auto costs",
            header,
            (measure(*size) for size in [(20_000, 64), (50_000, 8), (200_000, 3), (1_000_000, 3)]),
        )


def neighbor_quality(data: Path) -> None:
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import KFold
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

    with serving() as kindred:
        name = "outliers/elki_axis_subspaces_6d"
        scores = kindred.json("/outliers", npy(load(data, name)), k=10)["scores"]
        gaps = (
            scores[1292] - 1.1945314199,
            roc_auc_score(load(data, name, "y"), scores) - 0.8921680672,
        )
        print(
            f"\nAgainst ELKI's LOF test, the score differs by {abs(gaps[0]):.0e} and the ROC AUC by {abs(gaps[1]):.0e}."
        )

        def scores_of(name: str, rows: np.ndarray, target: np.ndarray) -> tuple[str, ...]:
            classes, figures = target.dtype.kind == "i", []
            for training, test in KFold(5).split(rows):
                files = form(
                    data=npy(np.c_[rows[training], target[training]]), queries=npy(rows[test])
                )
                ours = np.array(
                    kindred.json("/classify", *files, target=rows.shape[1])["predictions"]
                )
                model = (KNeighborsClassifier if classes else KNeighborsRegressor)().fit(
                    rows[training], target[training]
                )
                own = (
                    (ours == target[test]).mean()
                    if classes
                    else 1 - np.square(ours - target[test]).mean() / target[test].var()
                )
                figures.append((own, model.score(rows[test], target[test])))
            return (
                name,
                "accuracy" if classes else "r2",
                *(f"{figure:.3f}" for figure in np.mean(figures, axis=0)),
            )

        show(
            "/classify with no options, 5 folds",
            ["Set", "Score", "Kindred", "scikit-learn's default"],
            (scores_of(*case) for case in _supervised(data)),
        )


SUITES = [lof, knn, neighbor_defaults, neighbor_quality]
