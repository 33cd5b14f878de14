"""Seeded bad input: damaged files of every format, odd column types, and extreme numbers."""

import datetime
import decimal
import gzip
import io
import json
import random
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import xlwt

from app.engine.kmeans.starts import STARTS
from app.engine.outliers.detectors import DETECTORS
from app.models.kinds import CLUSTER_KINDS
from benchmarks.tables import FORMATS, customers

Request = tuple[str, bytes, dict[str, Any]]  # the path, the body and the options

_VIEWS = (
    ("/cluster", {"k": 2}),
    ("/cluster", {"k": 2, "format": "csv"}),
    ("/outliers", {"k": 2, "format": "csv"}),
    ("/datasets", {}),
)
_TOKENS = (
    b'" , ; \n \r \t \0 [ ] { } : - . e E 1e999 null \xff \xc3 \\ # NaN 99999999999999999999'.split(
        b" "
    )
)
_ARFF = b"% A note\n@relation r\n@attribute a real\n@attribute 'b c' {x,'y z'}\n@data\n" + (
    b"1.5,x\n?,'y z'\n7,x\n" * 4
)
_SURVEY = (
    b"lat,lon,mood,band,price,wait,rain,ticket\n"
    + (
        b"50.1,179.5,low,0-9,USD 1,0:07:13,-999,1001\n"
        b"51.2,-179,medium,10-19,USD 2.5,1:00:00,3,PX 1002\n"
        b"49.3,178,high,20+,USD 9,0:00:59,4.5,1003\n"
        b"48.4,177,high,20+,USD 7,0:01:59,5.5,1004\n"
    )
    * 3
)


def arrow_stream(frame: pl.DataFrame) -> bytes:
    stream = io.BytesIO()
    frame.write_ipc_stream(stream, compression="zstd")
    return stream.getvalue()


def _xls(frame: pl.DataFrame) -> bytes:
    stream, book = io.BytesIO(), xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for number, row in enumerate([frame.columns, *frame.rows()]):
        for place, cell in enumerate(row):
            sheet.write(number, place, cell)
    book.save(stream)
    return stream.getvalue()


def _mutated(content: bytes, rng: random.Random) -> bytes:
    spoilt = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at, way = rng.randrange(len(spoilt) + 1), rng.random()
        if way < 0.6:
            spoilt[at : at + 1] = [rng.choice([0, 127, 255, rng.randrange(256)])]
        elif way < 0.8:
            spoilt[at:at] = rng.choice(_TOKENS) * rng.choice([1, 1, 300])
        else:
            del spoilt[at : at + rng.choice([1, 8, 10**6])]
    return bytes(spoilt)


def _mutated_within(content: bytes, rng: random.Random) -> bytes:
    """Damage what a checksum covers, and mend the checksum."""
    if content.startswith(b"\x1f\x8b"):
        return gzip.compress(_mutated(gzip.decompress(content), rng))
    if not content.startswith(b"PK"):
        return _mutated(content, rng)
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
        chosen = rng.choice([name for name in old.namelist() if name.startswith("xl/")])
        for name in old.namelist():
            new.writestr(name, _mutated(old.read(name), rng) if name == chosen else old.read(name))
    return stream.getvalue()


def damaged_files(seed: int, rounds: int) -> Iterator[Request]:
    rng, frame = random.Random(seed), customers(30)
    files = [write(frame) for write in (*FORMATS.values(), arrow_stream)]
    files.append(json.dumps({"data": frame[:, 1:4].rows(), "columns": list("abc")}).encode())
    files += [frame.to_pandas().to_json().encode(), _xls(frame), _ARFF, _SURVEY]
    for _ in range(rounds):
        for content in files:
            path, options = rng.choice(_VIEWS)
            yield path, rng.choice([_mutated, _mutated_within])(content, rng), options


def odd_columns() -> Iterator[Request]:
    """Each type of Arrow at the ends of its range, alone and nested, in each use of a column."""
    ends = pl.Series([2**63 - 1, -(2**63), 0, None] * 3)
    days = pl.Series([2**31 - 1, -(2**31), 0, None] * 3, dtype=pl.Int32).cast(pl.Date)
    columns = [
        days,
        *(ends.cast(pl.Datetime(unit)) for unit in ("ms", "us", "ns")),
        *(ends.cast(pl.Datetime(unit, "Asia/Tokyo")) for unit in ("us", "ns")),
        pl.Series([datetime.datetime.max, datetime.datetime.min] * 6).dt.convert_time_zone(
            "Asia/Tokyo"
        ),
        *(ends.cast(pl.Duration(unit)) for unit in ("ms", "ns")),
        pl.Series([datetime.time.max, datetime.time.min] * 6),
        ends,
        pl.Series([2**64 - 1, 0] * 6, dtype=pl.UInt64),
        pl.Series([2**127 - 1, 0] * 6, dtype=pl.Int128),
        pl.Series([decimal.Decimal("9" * 38), decimal.Decimal(0)] * 6),
        pl.Series([np.inf, -np.inf, np.nan, 1.0] * 3, dtype=pl.Float32),
        pl.Series([b"\xff\0", b"", None] * 4),
        pl.Series([None] * 12),
        pl.Series(["a", None] * 6, dtype=pl.Enum(["a", "b"])),
    ]
    uses = ({}, {"features": "x,odd"}, {"id_column": "odd"}, {"categorical": "odd"})
    for column in columns:
        plain = pl.DataFrame({"x": np.arange(12.0) ** 2, "odd": column})
        for odd in (pl.col("odd"), pl.concat_list("odd"), pl.struct("odd")):
            body = FORMATS["Arrow"](plain.with_columns(odd=odd))
            yield from ((path, body, options) for path, options in _VIEWS)
            yield from (("/cluster", body, {"k": 2, **use}) for use in uses[1:])
            yield "/classify", body, {"target": "odd"}


def _extreme_column(n: int, rng: np.random.Generator) -> np.ndarray:
    noise = rng.normal(size=n)
    return [
        noise,
        noise * 10.0 ** rng.choice([-320, -160, -140, 18, 139]),
        noise * 10.0 ** rng.integers(-300, 139, n),
        1 + rng.integers(3, size=n) * 2e-16,
        rng.choice([1e140, -1e140, 0, 0.1][: rng.integers(1, 5)], n),
    ][rng.integers(5)]


def extreme_numbers(seed: int, rounds: int) -> Iterator[Request]:
    """Values within the stated limits, but hundreds of powers of ten apart."""
    rng = np.random.default_rng(seed)
    methods = [
        *(("/cluster", {"k": 3, "algorithm": name}) for name in (*CLUSTER_KINDS, "auto")),
        ("/cluster", {"algorithm": "density"}),
        *(("/cluster", {"k": 3, "init": name}) for name in STARTS),
        *(("/outliers", {"method": name}) for name in ("auto", *DETECTORS)),
        *((path, {}) for path in ("/cluster", "/choose-k", "/neighbors")),
        ("/cluster", {"k": 3, "min_size": 2}),
        ("/cross-validate", {"model": "kmeans", "folds": 2}),
        *((path, {"target": 0}) for path in ("/classify", "/cross-validate")),
    ]
    for _ in range(rounds):
        for path, options in methods:
            n, width = rng.choice([6, 30, 200]), rng.choice([1, 2, 13, 40])
            rows = np.column_stack([_extreme_column(n, rng) for _ in range(width)])
            scale = str(rng.choice(["none", "none", "standard", "robust"]))
            yield path, json.dumps(rows.tolist()).encode(), {**options, "scale": scale}


def long_runs(length: int) -> Iterator[Request]:
    """A run of one token in each place that a pattern looks at, where a slow one takes its square."""
    places = (
        b"@", b"# export\n@", b"a,b\n1,2\n@3,4\n", b"a,b\n1,2\n3,4\n@", b"a,@\n1,2\n3,4\n", b"a,b\n1,@x\n2,3\n4,5\n",
        b'a,b\n1,"@x"\n2,"@y"\n', b"a;b\n1;1@1\n2;2@2\n", b"a\n@x\n@y\n", b'[{"a":1,"b":"@x"},{"a":2,"b":"@y"}]',
        b'[{"@":1},{"@":2}]', b"[[1,@2]]", b'{"data":[1,2]@}', b'{"a":1}\n@{"a":2}', b"[@", b"k=@ ",
    )  # fmt: skip
    tokens = (
        b" ", b"\n", b"\r", b"\t", b"1", b"0", b"1,", b"1.", b"1 ", b",", b";", b"a", b"aA", b"_", b"-", b"'", b'"', b'""',
        b"[", b"]", b"{", b"}", b"} ", b'{"', b"#\n", b"$", b"%", b"\xe4", b"\xcc\x81\xcc\xa3", b"\\", b"a,b;", b"1:", b"1/",
    )  # fmt: skip
    for place in places:
        for token in tokens:
            yield (
                "/cluster",
                place.replace(b"@", token * (length // len(token))),
                {"k": 1, "format": "csv"},
            )
