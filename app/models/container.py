"""Kindred's one file format: a JSON header and named arrays, with a checksum and no pickle.

    "KINDRED\\0" | version: u32 | header length: u32 | header | arrays | CRC-32 of all that: u32

All is little-endian. The header's `arrays` lists each one's name, dtype and shape, in order.
Version 2 adds `rows_seen` and a learned rule to a KNN model, ratings, locations and gap codes to a plan, the quantiles of a
fit, more kinds of model, and files that hold only what an update added.
"""

import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from app.engine.context import current_context
from app.errors import Unreadable
from app.tables.formats.detection import MODEL_MAGIC
from app.tables.formats.json_text import parsed_bytes

MAGIC, VERSION = MODEL_MAGIC, 2
_START = struct.Struct("<8sII")
_DTYPES = ("<f8", "<f4", "<i8", "<i4", "|u1")

Piece = bytes | memoryview
Arrays = dict[str, NDArray[Any]]


def damaged(cause: str) -> Unreadable:
    return Unreadable("damaged_model", f"The model file is damaged: {cause}.")


def as_text(header: Mapping[str, Any]) -> bytes:
    return orjson.dumps(header, option=orjson.OPT_SERIALIZE_NUMPY)


def pack(header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> list[Piece]:
    listed = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    text = as_text({**header, "arrays": listed})
    pieces: list[Piece] = [_START.pack(MAGIC, VERSION, len(text)), text]
    pieces += [
        np.ascontiguousarray(array).reshape(-1).view(np.uint8).data for array in arrays.values()
    ]
    checksum = 0
    for piece in pieces:
        checksum = crc32(piece, checksum)
    return [*pieces, checksum.to_bytes(4, "little")]


def unpack(content: Piece, copy: bool = True) -> tuple[dict[str, Any], Arrays]:
    """Without `copy` the arrays are views, which may be unaligned and so are fit only for bytes."""
    if content[: len(MAGIC)] != MAGIC or len(content) < _START.size + 4:
        raise Unreadable(
            "not_a_model", "This is not a Kindred model file. GET /models/{id}/export gives one."
        )
    _, version, length = _START.unpack_from(content)
    if version > VERSION:
        raise Unreadable(
            "newer_model",
            f"The model file has format {version}; this Kindred reads up to {VERSION}. Upgrade it.",
        )
    body = memoryview(content)[:-4]
    if crc32(body) != int.from_bytes(content[-4:], "little"):
        raise damaged("its checksum does not match")
    text = bytes(body[_START.size : _START.size + length])
    current_context().reserve(parsed_bytes(text) + (len(body) if copy else 0))
    try:
        header = orjson.loads(text)
        at = _START.size + length
        arrays = {}
        for name, dtype, shape in header.pop("arrays"):
            if dtype not in _DTYPES or min(shape, default=-1) < 0:
                raise ValueError(dtype)
            view = np.frombuffer(body, dtype, math.prod(shape), at).reshape(shape)
            arrays[name] = view.copy() if copy else view
            at += arrays[name].nbytes
    except ValueError, TypeError, KeyError, AttributeError, OverflowError:
        raise damaged("its header does not describe its contents") from None
    return header, arrays
