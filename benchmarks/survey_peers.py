"""The peers of the survey. Each does a route's job in one library, and is stopped when hopeless."""

import importlib
import io
import multiprocessing
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from benchmarks.clock import clock
from benchmarks.harness import faster_precision
from benchmarks.large_k import super_kmeans

PATIENCE = 20.0  # seconds


def _from(library: str, module: str) -> Any:
    return importlib.import_module(f"{library}.{module}")


def _best_of(work: Callable[..., Any], *arrays: np.ndarray) -> float:
    return faster_precision(work, *arrays, warm_up=lambda *_: None, hopeless=0.7)[0]


def kmeans(library: str, rows: np.ndarray, k: int, **options: Any) -> float:
    if library == "superkmeans":
        return super_kmeans(rows, k)[0]
    if library == "bkmeans":
        from bkmeans import BKMeans

        return _best_of(lambda data: BKMeans(n_clusters=k, random_state=0).fit(data), rows)
    model = _from(library, "cluster").KMeans(k, random_state=0, **({"n_init": 10} | options))
    return _best_of(model.fit, rows)


def mixture(_: str, rows: np.ndarray, k: int, covariances: str = "spherical") -> float:
    from sklearn.mixture import GaussianMixture

    return _best_of(
        GaussianMixture(k, covariance_type=covariances, random_state=0).fit_predict, rows
    )


def hdbscan(_: str, rows: np.ndarray) -> float:
    from benchmarks.groups import peer_hdbscan

    return clock(lambda: peer_hdbscan(rows))[0]


def forest(_: str, rows: np.ndarray) -> float:
    from benchmarks.outliers import time_forest

    return time_forest(rows)


def boosting(_: str, training: bytes, queries: bytes, target: str) -> float:
    from benchmarks.prediction import peer_lightgbm

    return peer_lightgbm(training, queries, target, True)[0]


def assign(library: str, rows: np.ndarray, k: int) -> float:
    def run(data: np.ndarray) -> np.ndarray:
        return models[data.dtype.char].predict(data)

    fit = _from(library, "cluster").KMeans
    models = {
        t: fit(k, init=rows[:k].astype(t), max_iter=1).fit(rows[: 3 * k].astype(t)) for t in "fd"
    }
    return _best_of(run, rows)


def sweep(library: str, rows: np.ndarray) -> float:
    """Twelve values of k, one start each, with a sampled silhouette."""
    from sklearn.metrics import silhouette_score

    def run(data: np.ndarray) -> None:
        for k in range(2, 13):
            labels = _from(library, "cluster").KMeans(k, random_state=0).fit_predict(data)
            with suppress(ValueError):  # the sample holds one cluster only
                silhouette_score(data, labels, sample_size=min(len(data), 1500), random_state=0)

    return _best_of(run, rows)


def search(
    library: str, rows: np.ndarray, queries: np.ndarray | None, target: np.ndarray | None
) -> float:
    from benchmarks.neighbors import peer_search

    return peer_search(library, rows, queries, target, 0.7)


def validation(library: str, rows: np.ndarray, target: np.ndarray) -> float:
    from sklearn.model_selection import KFold, cross_val_score

    model, folds = (
        _from(library, "neighbors").KNeighborsClassifier(5, n_jobs=-1),
        KFold(10, shuffle=True, random_state=0),
    )
    return _best_of(lambda data: cross_val_score(model, data, target, cv=folds), rows)


def table(library: str, body: bytes, form: str, k: int) -> float:
    import pandas as pd

    read = {
        "CSV": lambda file: pd.read_csv(file, engine="pyarrow"),
        "gzipped CSV": lambda file: pd.read_csv(file, engine="pyarrow", compression="gzip"),
        "JSON records": pd.read_json,
        "NDJSON": lambda file: pd.read_json(file, lines=True, engine="pyarrow"),
        "Parquet": pd.read_parquet,
        "Arrow": pd.read_feather,
        "xlsx": lambda file: pd.read_excel(file, engine="calamine"),
    }[form]

    def run() -> np.ndarray:
        frame = read(io.BytesIO(body)).drop(columns="customer_id", errors="ignore")
        numbers = frame.select_dtypes("number")
        numbers = numbers.fillna(numbers.median())
        hot = pd.get_dummies(frame.drop(columns=numbers.columns), dtype="f4") / 2
        rows = np.hstack([(numbers - numbers.mean()) / numbers.std(), hot], dtype="f4")
        return _from(library, "cluster").KMeans(k, n_init=10, random_state=0).fit_predict(rows)

    return clock(run)[0]


def _warm_up(library: str) -> None:
    import warnings

    warnings.simplefilter("ignore")
    rows = np.random.default_rng(0).random((200, 4), "f4")
    if library in ("sklearn", "sklearnex", "bkmeans"):
        kmeans(library, rows, 2)
    if library == "fast_hdbscan":
        hdbscan(library, rows)


class Peers:
    """A process for each library, started again after it has been stopped."""

    def __init__(self) -> None:
        self._pools: dict[str, Any] = {}

    def fastest(self, libraries: tuple[str, ...], job: Callable[..., float]) -> tuple[float, str]:
        """The name is empty where all ran out of patience."""
        best = PATIENCE, ""
        for library in libraries:
            if library not in self._pools:
                self._pools[library] = multiprocessing.get_context("spawn").Pool(1)
                self._pools[library].apply(_warm_up, [library])
            running = self._pools[library].apply_async(job, [library])
            try:  # long enough for all the repeats of a peer that would win
                best = min(best, (running.get(min(_repeats(best[0]), PATIENCE)), library))
            except multiprocessing.TimeoutError:
                self._pools.pop(library).terminate()
            time.sleep(0.05)  # its threads spin for a while after their last task
        return best

    def close(self) -> None:
        for pool in self._pools.values():
            pool.terminate()


def _repeats(seconds: float) -> float:
    return 3 + (1.3 * seconds if seconds > 0.7 else 8 * seconds)
