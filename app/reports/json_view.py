"""A body as JSON. Long lists are written a slice at a time, which lets other threads run."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import polars as pl

_SLICE = 1 << 16
_LONG = (np.ndarray, list, pl.Series)


def _plain(value: object) -> Any:
    if isinstance(value, pl.Series):
        return value.to_list()
    if isinstance(value, np.ndarray):
        return value.tolist()
    raise TypeError(type(value))


def dumps(value: object) -> bytes:
    """NaN becomes null."""
    return orjson.dumps(value, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def _size(value: object) -> int:
    return (
        value.size
        if isinstance(value, np.ndarray)
        else len(value)
        if isinstance(value, _LONG)
        else 0
    )


def json_chunks(body: dict[str, Any]) -> list[bytes]:
    long = [name for name, value in body.items() if _size(value) > _SLICE]
    if not long:
        return [dumps(body) + b"\n"]
    chunks = [dumps({name: value for name, value in body.items() if name not in long})[:-1]]
    for name in long:
        chunks += [b',"%b":[' % name.encode(), *_items(body[name]), b"]"]
    return [*chunks, b"}\n"]


def _items(values: Any) -> Iterator[bytes]:
    step = max(_SLICE * len(values) // _size(values), 1)
    for start in range(0, len(values), step):
        yield b"," * (start > 0) + dumps(values[start : start + step])[1:-1]
