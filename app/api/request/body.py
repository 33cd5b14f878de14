"""Receiving a body. A form is taken apart as it arrives, so that no file is held twice."""

import io
from typing import Any, NamedTuple

import numpy as np
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from app.errors import TooLarge, Unreadable
from app.tables.formats.detection import NPY_MAGIC, Content

MOST_FIELDS = 200
_LARGE = 1 << 22


def too_many_fields() -> TooLarge:
    return TooLarge(
        "too_large", f"A request may have {MOST_FIELDS} fields. Send a long list as JSON text."
    )


class Part(NamedTuple):
    """A field of a form."""

    name: str
    content: Content
    file_name: str = ""


class Sink:
    """Collects one file, of at most `room` bytes where that is known."""

    def __init__(self, room: int) -> None:
        self._room, self._size = room, 0
        self._stream = io.BytesIO()
        self._array: memoryview | None = None

    def write(self, piece: Content) -> None:
        # NumPy's allocator asks for huge pages, which fill several times faster.
        if self._size == 0 and self._room > _LARGE and piece[: len(NPY_MAGIC)] == NPY_MAGIC:
            self._array = np.empty(self._room, np.uint8).data
        if self._array is None:
            self._stream.write(piece)
        else:
            self._array[self._size : self._size + len(piece)] = piece
        self._size += len(piece)

    def content(self) -> Content:
        return self._stream.getvalue() if self._array is None else self._array[: self._size]


class Form:
    """Collects the fields of a multipart body."""

    def __init__(self, content_type: str, room: int) -> None:
        self._room, self._ended = room, False
        self._names: list[tuple[str, str]] = []  # of each field, and of its file
        self._sinks: list[Sink] = []
        self._header = [b"", b""]
        callbacks: Any = {
            "on_part_begin": self._begin,
            "on_header_field": lambda *piece: self._extend_header(0, *piece),
            "on_header_value": lambda *piece: self._extend_header(1, *piece),
            "on_header_end": self._end_header,
            "on_part_data": lambda data, start, end: self._sinks[-1].write(
                memoryview(data)[start:end]
            ),
            "on_end": lambda: setattr(self, "_ended", True),
        }
        boundary = parse_options_header(content_type)[1].get(b"boundary", b"-")
        self._parser: MultipartParser | None = MultipartParser(boundary[:200], callbacks)

    def write(self, piece: Content) -> None:
        assert self._parser is not None
        try:
            self._parser.write(bytes(piece))
        except FormParserError as error:
            raise Unreadable(
                "unreadable_form", f"The form cannot be read: {str(error)[:200]}"
            ) from None

    def content(self) -> list[Part]:
        sinks, self._sinks = self._sinks, []
        self._parser = None  # its callbacks are a cycle
        if not self._ended:
            raise Unreadable("unreadable_form", "The form ends before its last boundary.")
        pairs = zip(self._names, sinks, strict=True)
        return [Part(name, sink.content(), file) for (name, file), sink in pairs]

    def _begin(self) -> None:
        if len(self._names) == MOST_FIELDS:
            raise too_many_fields()
        self._names.append(("", ""))
        self._sinks.append(Sink(self._room))

    def _extend_header(self, which: int, data: bytes, start: int, end: int) -> None:
        self._header[which] += data[start:end]

    def _end_header(self) -> None:
        if self._header[0].lower() == b"content-disposition":
            given = parse_options_header(self._header[1])[1]
            name, file = (
                given.get(key, b"").decode(errors="replace") for key in (b"name", b"filename")
            )
            self._names[-1] = name, file
        self._header = [b"", b""]


def collector(content_type: str, room: int) -> Sink | Form:
    is_form = content_type[:19].lower() == "multipart/form-data"
    return Form(content_type, room) if is_form else Sink(room)
