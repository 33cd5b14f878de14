"""Every method, reader and view on shapes that strain it, for checks of memory and of stopping.

The methods come from the service's own tables, so that a new one is covered without being listed.
"""

import gzip
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from app.engine.kmeans.starts import STARTS
from app.engine.outliers.detectors import DETECTORS
from app.models.kinds import CLUSTER_KINDS
from benchmarks.harness import npy
from benchmarks.tables import FORMATS, customers


@dataclass(frozen=True)
class Demand:
    shape: str
    body: Callable[[], bytes]
    path: str
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        options = "&".join(f"{name}={value}" for name, value in self.options.items())
        return f"{self.path}?{options} on {self.shape}"


@cache
def matrix(rows: int, columns: int, dtype: str = "f8") -> bytes:
    """The first column is a class."""
    rng = np.random.default_rng(0)
    classes = rng.integers(8, size=rows)
    values = rng.normal(size=(8, columns))[classes] * 2 + rng.normal(size=(rows, columns))
    values[:, 0] = classes
    return npy(values.astype(dtype))


@cache
def table(rows: int, form: str = "CSV") -> bytes:
    return FORMATS[form](customers(rows))


@cache
def long_texts(rows: int, letters: int) -> bytes:
    """Names, categories and ids that are each written once, and may be repeated in an answer."""
    rng, long = np.random.default_rng(0), "x" * letters
    columns = {f"{long} {n}": rng.normal(size=rows) for n in range(2)}
    kinds = pl.Series([f"{long} {n}" for n in range(3)], dtype=pl.Categorical)
    return FORMATS["Parquet"](pl.DataFrame(columns | {"kind": kinds.gather(np.arange(rows) % 3)}))


@cache
def nested(rows: int) -> bytes:
    frame = pl.DataFrame({"x": np.arange(rows) % 7 / 2})
    return FORMATS["Parquet"](frame.with_columns(cell=pl.struct(a="x", b="x", c="x")))


@cache
def survey(rows: int) -> bytes:
    """Columns that are more than they look: a place, a rating, money, durations and gap codes."""
    rng = np.random.default_rng(0)
    columns = {
        "lat": rng.uniform(-60, 60, rows),
        "lon": rng.uniform(-180, 180, rows),
        "mood": rng.choice(["low", "medium", "high"], rows),
        "price": [f"USD {price}" for price in rng.integers(900, size=rows)],
        "wait": [f"0:{n % 60:02}:{n % 59:02}" for n in range(rows)],
        "rain": np.where(rng.random(rows) < 0.1, -999, rng.lognormal(size=rows)),
        "weight": rng.integers(1, 4, rows),
    }
    return FORMATS["CSV"](pl.DataFrame(columns))


def _fits(k: int) -> Iterator[tuple[str, dict[str, Any]]]:
    for init in STARTS:
        yield "/cluster", {"k": k, "init": init}
    yield "/cluster", {"k": k, "algorithm": "auto"}
    for algorithm in CLUSTER_KINDS:
        extras = ",".join(CLUSTER_KINDS[algorithm].extras)
        yield "/cluster", {"k": k, "algorithm": algorithm}
        yield "/cluster", {"k": k, "algorithm": algorithm, "include": extras, "missing": "drop"}
    for more in (
        {"effort": "best"},
        {"include": "silhouette"},
        {"include": "silhouettes"},
        {"algorithm": "density", "remove_outliers": "true"},
        {"init": "canopy", "include": "canopies"},
        {"min_size": 2},
        {"remove_outliers": "true"},
        {"metric": "cosine"},
        {"scale": "robust", "log": "auto"},
        {"format": "csv", "include": "center_distances"},
        {"format": "html"},
    ):
        yield "/cluster", {"k": k, **more}
    yield "/compare-inits", {"k": k, "runs": 2, "inits": "auto,random"}
    yield "/cross-validate", {"model": "kmeans", "k": min(k, 1000), "folds": 2}
    yield "/choose-k", {"k_min": k, "k_max": k + 2}


def _others(target: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for view in ("json", "csv", "html"):
        yield "/cluster", {"format": view}
        yield "/outliers", {"format": view}
        yield "/cross-validate", {"target": target, "format": view}
    for method in DETECTORS:
        yield "/outliers", {"method": method, "k": 200}
    yield "/outliers", {"contamination": 0.2}
    yield "/classify", {"target": target}
    yield "/neighbors", {"k": 30, "max_distance": 2, "format": "csv"}
    yield "/neighbors", {}
    yield "/cross-validate", {"target": target, "folds": 2, "scoring": "roc_auc"}
    yield "/classify", {"target": target, "reduce": "true"}
    yield "/cross-validate", {"target": target, "k": "1,300", "repeats": 2, "test_size": 0.2}
    yield "/datasets", {}


def _odd_texts(size: int) -> dict[str, Callable[[], bytes]]:
    """Text of about `size` bytes that is far larger once it is read."""
    return {
        "empty lists": lambda: b"[" + b"[]," * (size // 3) + b"[]]",
        "an object of columns": lambda: json.dumps(
            {"data": {"a": [1.5, 2] * (size // 8)}}
        ).encode(),
        "a long option": lambda: json.dumps({"data": [1], "index": [{}] * (size // 4)}).encode(),
        "sparse records": lambda: json.dumps(
            [{f"k{n % 400}": n} for n in range(size // 200)]
        ).encode(),
        "lines of digits": lambda: b"1\n2\n" * (size // 4),
        "blank lines first": lambda: b"\n" * size + b"a,b\n1,2\n3,5\n",
        "empty cells": lambda: b"a," * 99 + b"a\n" + (b"x" + b"," * 99 + b"\n") * (size // 100),
        "one long line": lambda: b"a,b\n1,2\n3," + b"x y " * (size // 4),
        "stray quotes": lambda: b"a,b\n" + b'1,2"\n3,4"\n' * (size // 10),
        "Windows text": lambda: "größe,b\n".encode("cp1252") + b"1,\xe4\n2,\xf6\n" * (size // 8),
        "text columns": lambda: b"".join(
            b",".join([word] * min(size // 500, 20_000)) + b"\n" for word in [b"a", b"b", b"c"] * 40
        ),
        "vectors as text": lambda: (
            b"v\n" + b'"[1,2,3,4,5,6,7,8]"\n"[2,2,3,4,5,6,7,9]"\n' * (size // 40)
        ),
        "vectors in base64": lambda: b"v,n\n" + (b"AACAPwAAAEAAAEBAAACAQA==,1\n") * (size // 27),
        "ARFF": lambda: b"@relation r\n@attribute a real\n@data\n" + b"1\n2\n4\n" * (size // 6),
        "pandas' JSON": lambda: json.dumps(
            {name: {str(n + 1): n % 7 for n in range(size // 20)} for name in "ab"}
        ).encode(),
        "tabs that line up": lambda: b"1\t2\n3\t4\n" * (size // 8) + b"5\t\t6\n",
        "gzipped digits": lambda: gzip.compress(b"1,2\n3,4\n" * (size // 8)),
        "bytes": lambda: matrix(size // 16, 16, "u1"),
    }


def demands(rows: int) -> Iterator[Demand]:
    """`rows` is the length of the tall shapes, and scales the others."""
    few = int(12 * rows**0.5)
    for shape, body, k in (
        ("tall", partial(matrix, rows, 4), 30),
        ("wide", partial(matrix, rows // 50, 400, "f4"), 30),
        ("many clusters", partial(matrix, few, 3), few // 4),
        ("a table", partial(table, rows // 2), 30),
    ):
        yield from (Demand(shape, body, *fit) for fit in _fits(k))
    for shape, body, target in (
        ("tall", partial(matrix, rows, 4), "0"),
        ("wide", partial(matrix, rows // 50, 400, "f4"), "0"),
        ("a table", partial(table, rows // 2), "plan"),
        ("long texts", partial(long_texts, 600, 10_000), "kind"),
    ):
        yield from (Demand(shape, body, *other) for other in _others(target))
    yield Demand("long texts", partial(long_texts, 600, 10_000), "/cluster", {"k": 200})
    by_id = {"target": "plan", "group_column": "customer_id", "k": 1}
    yield Demand("a table", partial(table, rows // 2), "/cross-validate", by_id)
    for options in ({"sample_weight": "weight"}, {"missing_values": "low,0", "format": "html"}):
        yield Demand("a survey", partial(survey, rows), "/cluster", {"k": 5} | options)
    yield Demand("nested cells", partial(nested, rows), "/cluster", {"k": 2, "format": "csv"})
    for form in FORMATS:
        yield Demand(
            form, partial(table, rows // (20 if form == "xlsx" else 2), form), "/cluster", {"k": 2}
        )
    for shape, body in _odd_texts(rows * 20).items():
        yield Demand(shape, body, "/cluster", {"k": 1})
