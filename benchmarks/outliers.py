"""The default detector beside an isolation forest, its false alarms, and the warning on drift."""

import csv
import gzip
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.preprocessing import scale

from benchmarks.groups import parts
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

METHODS = ("auto", "lof", "knn", "ensemble")


def peer_forest(rows: np.ndarray, threads: int = 1) -> tuple[np.ndarray, np.ndarray]:
    from joblib import parallel_config
    from sklearn.ensemble import IsolationForest

    forest = IsolationForest(random_state=0, n_jobs=threads).fit(rows)
    with parallel_config("threading", n_jobs=threads):
        scores = -forest.score_samples(rows)
    return scores, np.flatnonzero(scores > -forest.offset_)


def time_forest(rows: np.ndarray) -> float:
    return min(faster_precision(lambda some, n=n: peer_forest(some, n), rows)[0] for n in (1, 2))


def judged(truth: np.ndarray, scores: np.ndarray, flagged: np.ndarray) -> tuple[float, ...]:
    flags = np.isin(np.arange(len(truth)), flagged)
    return (
        roc_auc_score(truth, scores),
        average_precision_score(truth, scores),
        f1_score(truth, flags),
    )


def detection(data: Path) -> None:
    def measure(file: Path) -> list[tuple[float, ...]]:
        rows, truth = np.load(file)["X"].astype(np.float64), np.load(file)["y"]
        fits = [
            kindred.json("/outliers", npy(rows), method=name, scale="standard", keep=False)
            for name in METHODS
        ]
        ours = [judged(truth, fit["scores"], fit["outliers"]) for fit in fits]
        return [*ours, judged(truth, *peer_forest(scale(rows)))]

    with serving() as kindred:
        found = {
            name: np.array(list(map(measure, files)))
            for name, files in parts(data / "outliers", "[!e]*.npz")
        }
    found["All"] = np.vstack(list(found.values()))
    show(
        "Mean ROC AUC / average precision / F1 of the flags",
        ["Sets", "The default", "`lof`", "`knn`", "`ensemble`", "Isolation forest"],
        [
            (
                f"{name}, {len(scores)}",
                *(" / ".join(f"{mean:.3f}" for mean in means) for means in scores.mean(axis=0)),
            )
            for name, scores in found.items()
        ],
    )


def read_table(file: Path) -> tuple[pl.DataFrame, list[str]]:
    """Give a table, and those of its columns that are measurements."""
    frame = pl.read_csv(
        gzip.decompress(file.read_bytes()), infer_schema_length=None, null_values="NA"
    )
    numbers = [
        column.name for column in frame if column.dtype.is_numeric() and column.n_unique() > 2
    ]
    return frame.cast(dict.fromkeys(numbers, pl.Float64)), numbers


def slips_found(kindred: Server, file: Path, method: str, trials: int = 3) -> float:
    """Multiply a cell that is not 0 by 10 in each of ten rows, and see how many rank in the top 20."""
    (frame, numbers), found = read_table(file), []
    for rng in map(np.random.default_rng, range(trials if numbers else 0)):
        spoilt, values = frame.clone(), np.nan_to_num(frame[numbers].to_numpy())
        rows = rng.choice(np.flatnonzero(values.any(axis=1)), 10, replace=False)
        for row in rows.tolist():
            spoilt[row, numbers[rng.choice(np.flatnonzero(values[row]))]] *= 10
        scores = kindred.json("/outliers", spoilt.write_csv().encode(), method=method, keep=False)[
            "scores"
        ]
        found.append(np.isin(rows, np.argsort(scores)[-20:]).mean())
    return float(np.mean(found)) if found else np.nan


def flagged_share(kindred: Server, body: bytes, method: str) -> float:
    fit = kindred.json("/outliers", body, method=method, keep=False)
    return len(fit["outliers"]) / fit["n_rows"]


def clean_shares(kindred: Server, method: str, n: int) -> dict[tuple[str, int], float]:
    rng = np.random.default_rng(n)
    draws = {
        "normal": lambda width: rng.normal(size=(n, width)),
        "uniform": lambda width: rng.uniform(size=(n, width)),
        "clusters": lambda width: around_centers(n, width, 5, 6, rng.integers(10**6)),
    }
    return {
        (name, width): np.mean(
            [flagged_share(kindred, npy(draw(width)), method) for _ in range(max(3000 // n, 1))]
        )
        for name, draw in draws.items()
        for width in (2, 3, 5, 10, 30, 100)
    }


def false_alarms(data: Path) -> None:
    with serving() as kindred:
        sizes = (100, 1000, 10_000)
        show(
            "Most rows flagged in clean normal, uniform or clustered data, 2 to 100 columns",
            ["`method`", *(f"{n:,} rows" for n in sizes)],
            [
                (
                    f"`{name}`",
                    *(f"{max(clean_shares(kindred, name, n).values()):.1%}" for n in sizes),
                )
                for name in METHODS
            ],
        )
        lines = []
        for part, files in parts(data / "prediction", "*.csv.gz"):
            for method in METHODS[:2]:
                shares = [flagged_share(kindred, file.read_bytes(), method) for file in files]
                slips = np.nanmean([slips_found(kindred, file, method) for file in files])
                lines.append(
                    (
                        f"{part}, {len(files)}",
                        f"`{method}`",
                        f"{np.mean(shares):.1%}",
                        f"{max(shares):.1%}",
                        f"{slips:.0%}",
                    )
                )
        show(
            "Real tables",
            ["Tables", "`method`", "Rows flagged", "At most", "Tenfold cells in the top 20"],
            lines,
        )


def drift(data: Path) -> None:
    """Fit half of a table. Predict batches of the other half, as they are and with a column times 100."""
    with (data / "prediction" / "index.csv").open() as index:
        files = [data / "prediction" / f"{line['table']}.csv.gz" for line in csv.DictReader(index)]
    rng, alarms = np.random.default_rng(0), {}
    with serving() as kindred:
        for frame, numbers in map(read_table, files):
            fitted, fresh = frame[::2], frame[1::2]
            fit = kindred.json("/cluster", fitted.write_csv().encode(), k=3)
            used = {
                column["name"]
                for column in fit["preparation"]["columns"]
                if column["role"] == "numeric"
            }

            def moved(batch: pl.DataFrame, model: str = fit["model_id"]) -> list[str]:
                answer = kindred.json(f"/models/{model}/predict", batch.write_csv().encode())
                return [shift["column"] for shift in answer["drift"]]

            for size in (30, 100, 1000):
                for _ in range(20 if size <= len(fresh) else 0):
                    batch = fresh[rng.choice(len(fresh), size, replace=False)]
                    alarms.setdefault(("Fresh rows", size), []).append(bool(moved(batch)))
                for name in sorted(used & set(numbers)) if size <= len(fresh) else ():
                    changed = batch[name] * 100
                    case = (
                        "A unit changed"
                        if (changed != 0).mean() > 0.1
                        else "The same, in a column of nine tenths zeros"
                    )
                    alarms.setdefault((case, size), []).append(
                        name in moved(batch.with_columns(changed))
                    )
    cases = dict.fromkeys(case for case, _ in alarms)
    show(
        "Batches that get `data_shifted`",
        ["Batch", "30 rows", "100 rows", "1,000 rows"],
        [
            (case, *(f"{sum(alarms[case, n])} of {len(alarms[case, n])}" for n in (30, 100, 1000)))
            for case in cases
        ],
    )


def detection_speed(_: Path) -> None:
    lines = []
    with serving() as kindred, peer() as call:
        for n in (10_000, 100_000, 1_000_000):
            for width in (4, 20, 100):
                rows = around_centers(n, width, 8, 3, 11).astype(np.float32)
                ours, theirs = kindred.time("/outliers", npy(rows))[0], call(time_forest, rows)
                lines.append(
                    (shape(rows), duration(ours), duration(theirs), f"{theirs / ours:.1f}")
                )
    show("The default detector", ["Data", "Kindred", "Isolation forest", "Ratio"], lines)


SUITES = (detection, false_alarms, drift, detection_speed)
