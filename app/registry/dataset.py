"""A data set: an upload as it came, and as it was read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.engine.context import Context
from app.models.container import Piece, pack, unpack
from app.tables.formats.detection import Content, open_body, read_table
from app.tables.table import Reading, Table

_OBJECT_BYTES = 6000  # roughly, of the Python objects around the data


@dataclass(frozen=True)
class Dataset:
    body: Content
    media_type: str
    reading: Reading
    table: Table

    @property
    def nbytes(self) -> int:
        return _OBJECT_BYTES + len(self.body) + self.table.nbytes


def dump_dataset(dataset: Dataset) -> list[Piece]:
    header = {
        "media_type": dataset.media_type,
        "reading": dataset.reading,
        "index": dataset.table.index,
        "file_name": dataset.table.file_name,
    }
    return pack(header, {"body": np.frombuffer(dataset.body, np.uint8)})


def load_dataset(read: Callable[[], bytes], context: Context) -> Dataset:
    """`read` gives the stored bytes, which are freed again before the table is made."""
    with context.scope():
        header, arrays = unpack(read(), copy=False)
        size = len(arrays["body"])
        context.reserve(size)
        body, reading = arrays.pop("body").tobytes(), Reading(**header["reading"])
    context.reserve(size)
    fields = open_body(body, header["media_type"], reading.max_bytes, context)
    table = read_table(fields.get("data", fields), reading, context)
    table.index, table.stored = header["index"], True
    table.file_name = header.get("file_name", "")
    return Dataset(body, header["media_type"], reading, table)
