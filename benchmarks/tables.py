"""A customer table with ids, categories and gaps, in every format."""

import gzip
import importlib
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.clock import clock
from benchmarks.harness import duration, form, npy, peer, serving, show

NUMBERS = ["age", "income", "spend", "visits", "basket", "tenure", "returns", "discount"]
CATEGORIES = ["region", "plan", "channel"]


def customers(n: int, seed: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    segment = rng.integers(8, size=n)
    values = rng.normal(0, 2, (8, 8))[segment] + rng.normal(size=(n, 8))
    values = (
        values * [4, 6000, 90, 2, 9, 7, 1, 0.03] + [45, 60_000, 900, 20, 80, 60, 9, 0.3]
    ).round(2)
    values[:, [1, 4]] = np.where(rng.random((n, 2)) < 0.03, np.nan, values[:, [1, 4]])
    levels = (
        ["north", "south", "east", "west", "islands"],
        ["free", "plus", "business"],
        ["web", "shop", "phone", "app"],
    )
    words = {
        name: pl.Series(choices).gather(
            (segment + (rng.random(n) < 0.3) * rng.integers(9, size=n)) % len(choices)
        )
        for name, choices in zip(CATEGORIES, levels, strict=True)
    }
    ids = pl.select(customer_id="C" + (pl.int_range(n) + 10**7).cast(pl.String))
    return ids.hstack(pl.DataFrame(values, NUMBERS).fill_nan(None)).with_columns(**words)


def _saved(write: Callable[[pl.DataFrame, io.BytesIO], object]) -> Callable[[pl.DataFrame], bytes]:
    def save(frame: pl.DataFrame) -> bytes:
        stream = io.BytesIO()
        write(frame, stream)
        return stream.getvalue()

    return save


FORMATS = {
    "CSV": _saved(pl.DataFrame.write_csv),
    "CSV with decimal commas": _saved(
        lambda frame, out: frame.write_csv(out, separator=";", decimal_comma=True)
    ),
    "gzipped CSV": lambda frame: gzip.compress(frame.write_csv().encode(), 1),
    "JSON records": _saved(pl.DataFrame.write_json),
    "NDJSON": _saved(pl.DataFrame.write_ndjson),
    "Parquet": _saved(pl.DataFrame.write_parquet),
    "Arrow": _saved(pl.DataFrame.write_ipc),
    "xlsx": _saved(pl.DataFrame.write_excel),
    "npy (numbers only)": lambda frame: npy(frame[NUMBERS].fill_null(0).to_numpy(order="c")),
}


def pipeline(library: str, body: bytes, view: str) -> float:
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

    KMeans = importlib.import_module(f"{library}.cluster").KMeans

    def run(text: bytes, dtype: str) -> object:
        frame = pd.read_csv(io.BytesIO(text), engine="pyarrow")
        columns = make_column_transformer(
            (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
            (
                make_pipeline(
                    OneHotEncoder(sparse_output=False), FunctionTransformer(lambda hot: hot / 2)
                ),
                CATEGORIES,
            ),
        )
        cast = FunctionTransformer(lambda matrix: np.ascontiguousarray(matrix, dtype))
        labels = make_pipeline(columns, cast, KMeans(8, n_init=10, random_state=0)).fit_predict(
            frame
        )
        return frame.assign(cluster=labels).to_csv(index=False) if view == "csv" else labels

    run(body[: body.index(b"\n", 10_000)], "f4")
    return min(clock(lambda dtype=dtype: run(body, dtype))[0] for dtype in ("f4", "f8"))


def customer_table(_: Path) -> None:
    rows = []
    for n in (200, 1_000_000):
        body = FORMATS["CSV"](customers(n))
        for view in ("json", "csv"):
            with peer() as plain, peer() as intel:
                theirs = min(
                    plain(pipeline, "sklearn", body, view), intel(pipeline, "sklearnex", body, view)
                )
            with serving() as kindred:
                request = ("/cluster", *form(data=body))
                kindred.post("/cluster", FORMATS["CSV"](customers(200)), k=8, format=view)
                peak = kindred.peak_above_idle(
                    lambda r=request, v=view: kindred.post(*r, k=8, format=v)
                )
                ours, _ = kindred.time(*request, k=8, format=view)
            memory = f"{peak / len(body):.1f}" if n > 200 else ""
            rows.append(
                (
                    f"{n:,}",
                    view.upper(),
                    duration(ours),
                    duration(theirs),
                    f"{theirs / ours:.1f}",
                    memory,
                )
            )
    show(
        "A customer CSV, 12 columns, k=8",
        [
            "Rows",
            "To",
            "Kindred",
            "pandas and the faster scikit-learn",
            "Ratio",
            "Peak memory / file",
        ],
        rows,
    )


def formats(_: Path) -> None:
    frames = [customers(n) for n in (200, 100_000, 1_000_000)]

    def measure(name: str) -> tuple[str, ...]:
        times = [kindred.time("/cluster", FORMATS[name](frame), k=8)[0] for frame in frames]
        return name, *map(duration, times), f"{times[2] / times[1]:.1f}"

    with serving() as kindred:
        show(
            "The same table in each format",
            ["Format", "200 rows", "100k", "1M", "1M / 100k"],
            map(measure, FORMATS),
        )


def reports(_: Path) -> None:
    body = FORMATS["CSV"](customers(1_000_000))
    numbers = npy(customers(1_000_000)[NUMBERS[:3]].fill_null(0).to_numpy(order="c"))
    cases = [
        ("/cluster", body, {"k": 8}),
        ("/choose-k", body, {}),
        ("/outliers", numbers, {"k": 20}),
        ("/classify", numbers, {"target": 2}),
    ]

    def measure(path: str, rows: bytes, options: dict[str, object]) -> tuple[str, ...]:
        (plain, _), (drawn, report) = (
            clock(
                lambda view=view: kindred.post(path, rows, format=view, keep=False, **options), 0, 2
            )
            for view in ("json", "html")
        )
        return f"`{path}`", duration(plain), duration(drawn), f"{len(report) / 1e6:.2f} MB"

    with serving() as kindred:
        show(
            "Reports on 1M rows",
            ["Route", "JSON", "HTML", "Size of the report"],
            (measure(*case) for case in cases),
        )


SUITES = [customer_table, formats, reports]
