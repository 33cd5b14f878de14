"""The quick way through a run of JSON objects that are all alike."""

import re

import numpy as np
import orjson
import polars as pl

from app.engine.kernels.records import BOOLEAN, FRACTION, STRING, WHOLE, record_lines
from app.tables.table import nulls

_TYPES = {
    0: pl.String,
    WHOLE: pl.Int64,
    FRACTION: pl.Float64,
    WHOLE | FRACTION: pl.Float64,
    STRING: pl.String,
    BOOLEAN: pl.Boolean,
}
_FLAT_OBJECT = re.compile(rb'\s*(\{(?:[^"{}\[]|"[^"\\]*+")*+\})')


def read_records(text: bytes, start: int, stop: int, between: bytes) -> pl.DataFrame | None:
    """None if anything is unusual, for the general reader to take or to name the fault."""
    first = _FLAT_OBJECT.match(text, start, stop)
    try:
        names = list(orjson.loads(first[1])) if first else []
        if len(names) < 2:  # a lone null would be a blank line
            return None
        keys = list(map(orjson.dumps, names))
        ends, kinds = np.cumsum([0, *map(len, keys)]), np.zeros(len(keys), np.int64)
        whole, joined = (np.frombuffer(each, np.uint8) for each in (text, b"".join(keys)))
        lines = np.empty(stop - start, np.uint8)
        size = record_lines(whole, start, stop, between[0], joined, ends, kinds, lines)
        if size < 0 or not set(kinds.tolist()) <= _TYPES.keys():
            return None
        schema = {name: _TYPES[kind] for name, kind in zip(names, kinds.tolist(), strict=True)}
        frame = pl.read_csv(lines[:size].tobytes(), has_header=False, schema=schema)
    except (orjson.JSONDecodeError, pl.exceptions.ComputeError):
        return None
    return pl.DataFrame(
        column if kind else nulls(len(frame)).alias(column.name)
        for column, kind in zip(frame, kinds, strict=True)
    )
