"""The default predictor beside LightGBM, and whether its cross-validation flatters."""

import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.clock import clock
from benchmarks.groups import parts
from benchmarks.harness import (
    Server,
    around_centers,
    duration,
    form,
    geometric_mean,
    npy,
    peer,
    serving,
    shape,
    show,
)


def peer_lightgbm(
    training: bytes, queries: bytes, target: str, for_classes: bool, one_hot: bool = False
) -> tuple[float, np.ndarray, list[str]]:
    """Time two files to predictions, on whichever of one and two threads is faster."""
    import lightgbm
    import pandas as pd

    def work(threads: int) -> tuple[np.ndarray, list[str]]:
        rows, asked = (pd.read_csv(io.BytesIO(text)) for text in (training, queries))
        values, words = rows.pop(target), rows.select_dtypes(exclude=["number", "bool"]).columns
        both = pd.concat([rows, asked]).astype(dict.fromkeys(words, "category"))
        if one_hot:
            both = pd.get_dummies(both).to_numpy(np.float64)
        kind = lightgbm.LGBMClassifier if for_classes else lightgbm.LGBMRegressor
        model = kind(verbose=-1, n_jobs=threads).fit(both[: len(rows)], values)
        if for_classes:
            return model.predict_proba(both[len(rows) :]), list(map(str, model.classes_))
        return model.predict(both[len(rows) :]), []

    runs = [
        clock(lambda threads=threads: work(threads), 0 if one_hot else 0.2, 1 if one_hot else 3)
        for threads in (1, 2)
    ]
    seconds, (predictions, classes) = min(runs, key=lambda run: run[0])
    return seconds, predictions, classes


def _scores(predictions: np.ndarray, classes: list, truth: list[str]) -> tuple[float, float]:
    """Give accuracy and log loss, or r2."""
    if not classes:
        values = np.array(truth, float)
        return 1 - np.square(predictions - values).mean() / values.var(), np.nan
    is_true = np.array(truth)[:, None] == np.array(list(map(str, classes)))
    own = np.maximum((predictions * is_true).sum(axis=1), 1e-15)
    return is_true[np.arange(len(truth)), predictions.argmax(axis=1)].mean(), -np.log(own).mean()


def _race(
    kindred: Server, call, frame: pl.DataFrame, is_asked: np.ndarray, target: str, for_classes: bool
) -> list[float]:
    """Give the scores of Kindred, of LightGBM's own categories and of one-hot ones, and two times."""
    training, truth = (
        frame.filter(~is_asked).write_csv().encode(),
        frame[target].filter(is_asked).cast(str).to_list(),
    )
    queries = frame.filter(is_asked).drop(target).write_csv().encode()
    seconds, ours = kindred.time("/classify", *form(data=training, queries=queries), target=target)
    assert bool(ours["classes"]) == for_classes
    scores = _scores(np.array(ours["probabilities"] or ours["predictions"]), ours["classes"], truth)
    runs = [
        call(peer_lightgbm, training, queries, target, for_classes, one_hot)
        for one_hot in (False, True)
    ]
    return [
        *scores,
        *(score for run in runs for score in _scores(*run[1:], truth)),
        seconds,
        runs[0][0],
    ]


def prediction(data: Path) -> None:
    """Rows 0 and 1 of every four are each predicted from the other three quarters."""
    with (data / "prediction" / "index.csv").open() as lines:
        index = {line["table"]: line for line in csv.DictReader(lines)}

    def measure(file: Path) -> list[float]:
        about = index[file.name.removesuffix(".csv.gz")]
        frame, for_classes = (
            pl.read_csv(gzip.decompress(file.read_bytes()), infer_schema=False),
            about["task"] == "classification",
        )
        quarters = np.arange(len(frame)) % 4
        races = [
            _race(kindred, call, frame, quarters == n, about["target"], for_classes) for n in (0, 1)
        ]
        figures[about["table"]] = np.mean(races, axis=0)
        return figures[about["table"]]

    def line(name: str, rows: np.ndarray) -> tuple[object, ...]:
        classes, values = (
            rows[~np.isnan(rows[:, 1])].mean(axis=0),
            rows[np.isnan(rows[:, 1])].mean(axis=0),
        )
        ratios = rows[:, 7] / rows[:, 6]
        return (
            f"{name}, {len(rows)}",
            f"{classes[0]:.3f} / {max(classes[2], classes[4]):.3f}",
            f"{classes[1]:.3f} / {min(classes[3], classes[5]):.3f}",
            f"{values[0]:.3f} / {max(values[2], values[4]):.3f}",
            f"{geometric_mean(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.1f}); {(ratios < 1).sum()} slower",
        )

    figures: dict[str, np.ndarray] = {}
    with serving() as kindred, peer() as call:
        found = {
            name: np.array(list(map(measure, files)))
            for name, files in parts(data / "prediction", "*.csv.gz")
        }
    found["All"] = np.vstack(list(found.values()))
    show(
        "Each table: Kindred / LightGBM",
        ["Table", "Accuracy or r2", "Log loss", "Time"],
        [
            (
                name,
                f"{row[0]:.3f} / {max(row[2], row[4]):.3f}",
                "" if np.isnan(row[1]) else f"{row[1]:.3f} / {min(row[3], row[5]):.3f}",
                f"{duration(row[6])} / {duration(row[7])}",
            )
            for name, row in figures.items()
        ],
    )
    show(
        "Means: Kindred / LightGBM",
        ["Tables", "Accuracy", "Log loss", "r2", "Times faster"],
        map(line, found, found.values(), strict=True),
    )


def _generated(n: int, kind: str) -> pl.DataFrame:
    rng = np.random.default_rng(7)
    rows = rng.normal(size=(n, 16)).round(4)
    bent = rows[:, 0] * rows[:, 1] + np.abs(rows[:, 2]) + np.sin(2 * rows[:, 3]) + rows[:, 4]
    frame = pl.DataFrame(rows, [f"x{column}" for column in range(16)])
    if kind == "values, 5 of 16 columns matter":
        return frame.with_columns(y=bent + rng.normal(0, 0.5, n))
    if kind == "classes, all 16 matter":
        odds = bent + np.sin(rows[:, 5:] + np.roll(rows[:, 5:], 1, axis=1)).sum(axis=1)
        return frame.with_columns(y=pl.Series(np.where(odds > rng.logistic(size=n), "yes", "no")))
    levels = {f"c{size}": rng.integers(size, size=n) for size in (3, 8, 40)}
    odds = bent * (levels["c3"] - 1) + rng.normal(size=40)[levels["c40"]]
    words = {name: pl.Series(np.char.add("v", codes.astype(str))) for name, codes in levels.items()}
    return frame.with_columns(
        **words, y=pl.Series(np.where(odds > rng.logistic(size=n), "yes", "no"))
    )


def prediction_at_scale(_: Path) -> None:
    lines = []
    with serving() as kindred, peer() as call:
        for kind in (
            "values, 5 of 16 columns matter",
            "classes, all 16 matter",
            "classes, with 3 categories",
        ):
            row = _race(
                kindred,
                call,
                _generated(250_000, kind),
                np.arange(250_000) % 5 == 0,
                "y",
                "classes" in kind,
            )
            lines.append(
                (
                    kind,
                    f"{row[0]:.3f} / {max(row[2], row[4]):.3f}",
                    f"{duration(row[6])} / {duration(row[7])}",
                )
            )
        show(
            "200k rows and 50k queries: Kindred / LightGBM",
            ["Generated", "Accuracy or r2", "Time"],
            lines,
        )
        rates = []
        for kind in ("values, 5 of 16 columns matter", "classes, all 16 matter"):
            frame = _generated(100_000, kind)
            model = kindred.json(
                "/classify", frame.write_csv().encode(), target="y", method="learned"
            )
            body = json.dumps({"data": [(frame.drop("y")[0] + 0.1).row(0)]}).encode()
            rate = kindred.rate(f"/models/{model['model_id']}/predict", body)
            rates.append((kind, f"{rate:,.0f}"))
        show("One-row predictions, learned from 100k x 16", ["Generated", "A second"], rates)


def coin_flips(_: Path) -> None:
    lines = []
    with serving() as kindred:
        for n, width in ((100, 3), (200, 10), (1000, 10)):
            fits = [
                kindred.json(
                    "/cross-validate",
                    npy(np.column_stack([rng.normal(size=(n, width)), rng.integers(2, size=n)])),
                    target=width,
                    keep=False,
                )
                for rng in map(np.random.default_rng, range(5000, 5100))
            ]
            lines.append(
                (
                    f"{n:,} x {width}",
                    *(
                        f"{np.mean([fit[name]['mean'] for fit in fits]):.3f}"
                        for name in ("best", "estimate")
                    ),
                    sum(fit["estimate"]["low"] <= 0.5 <= fit["estimate"]["high"] for fit in fits),
                    sum(fit["beats_baseline"] for fit in fits),
                )
            )
    show(
        "100 sets of coin flips",
        ["Rows", "`best`", "`estimate`", "Intervals with 0.5", "`beats_baseline`"],
        lines,
    )


def peer_nearest(rows: np.ndarray, library: str) -> float:
    def search(some: np.ndarray) -> object:
        if library == "pykdtree":
            from pykdtree.kdtree import KDTree

            return KDTree(some).query(some, 11)
        import faiss

        return faiss.knn(*[some.astype(np.float32)] * 2, 11)

    return clock(lambda: search(rows))[0]


def similar_rows(_: Path) -> None:
    lines = []
    with serving() as kindred, peer() as call:
        for n, width in ((300, 6), (100_000, 6), (20_000, 128)):
            rows, library = (
                around_centers(n, width, 20, 2, 3).astype(np.float32),
                "pykdtree" if width < 20 else "faiss",
            )
            bodies = (
                npy(rows),
                pl.DataFrame(rows).write_csv().encode(),
                json.dumps({"data": rows.tolist()}).encode(),
            )
            ours = [duration(kindred.time("/neighbors", body, scale="none")[0]) for body in bodies]
            lines.append(
                (shape(rows), *ours, f"{duration(call(peer_nearest, rows, library))}, {library}")
            )
    show(
        "/neighbors for every row, k=10",
        ["Data", "npy", "CSV", "JSON", "The peer's bare search"],
        lines,
    )


SUITES = (prediction, prediction_at_scale, coin_flips, similar_rows)
