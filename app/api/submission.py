"""A request's body and query string as options and unread data."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from app.engine.context import Context
from app.errors import TooLarge, Unreadable, Unsupported, Unusable, quoted
from app.tables.formats import open_body, unzip

_MOST_FIELDS = 200
_PIECE = 1 << 22
_URL_ENCODED = re.compile(rb"\w+=[^\s,;]*(?:,[^\s,;]*)*")


@dataclass
class Received:
    """A request as it came."""

    body: bytes
    query: bytes
    content_type: str
    encoding: str


@dataclass
class Submission:
    options: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    data_source: tuple[bytes, str] = (b"", "")


def open_request(
    received: Received, input_names: tuple[str, ...], max_bytes: int, context: Context
) -> Submission:
    """Takes the body out of `received`, so that it can be freed as soon as it has been read."""
    body, received.body = received.body, b""
    if received.encoding in ("gzip", "x-gzip"):
        body = unzip(body, max_bytes)
    elif received.encoding not in ("", "identity"):
        raise Unsupported(
            "unsupported_encoding",
            f"Content-Encoding {quoted(received.encoding)} is not read; gzip is.",
        )
    media_type = received.content_type.partition(";")[0].strip().lower()
    submission = Submission()
    if not body:
        fields = {}
    elif media_type == "multipart/form-data":
        fields = _form_fields(
            _parts(body, received.content_type), input_names, submission, max_bytes, context
        )
    elif (
        media_type == "application/x-www-form-urlencoded"
        and len(body) < _PIECE
        and _URL_ENCODED.fullmatch(body)
    ):
        parts = [_Part(name, io.BytesIO(value.encode())) for name, value in _pairs(body)]
        fields = _form_fields(parts, input_names, submission, max_bytes, context)
    else:
        fields = open_body(body, media_type, max_bytes, context)
        submission.data_source = body, media_type
    for name, value in _gather(_pairs(received.query)).items() if received.query else ():
        if name in input_names:
            value = open_body(str(value).encode(), "", max_bytes, context).get("data")
        if name in fields and str(fields[name]).lower() != str(value).lower():
            raise Unusable(
                "invalid_option",
                f"{quoted(name)} is in both the query string and the body, with different values.",
            )
        fields.setdefault(name, value)
    for name, value in fields.items():
        if value is not None:
            (submission.inputs if name in input_names else submission.options)[name] = value
    return submission


def _pairs(encoded: bytes) -> list[tuple[str, str]]:
    try:
        return parse_qsl(
            encoded.decode(errors="replace"), keep_blank_values=True, max_num_fields=_MOST_FIELDS
        )
    except ValueError:
        raise _too_many_fields() from None


def _too_many_fields() -> TooLarge:
    return TooLarge(
        "too_large", f"A request may have {_MOST_FIELDS} fields. Send a long list as JSON text."
    )


def _gather(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A name that is repeated gives a list."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: given if len(given) > 1 else given[0] for name, given in values.items()}


@dataclass
class _Part:
    name: str
    content: io.BytesIO


def _parts(body: bytes, content_type: str) -> list[_Part]:
    parts: list[_Part] = []
    header, ended = [b"", b""], []

    def begin() -> None:
        if len(parts) == _MOST_FIELDS:
            raise _too_many_fields()
        parts.append(_Part("", io.BytesIO()))

    def extend(which: int, data: bytes, start: int, end: int) -> None:
        header[which] += data[start:end]

    def end_header() -> None:
        _, parameters = parse_options_header(header[1])
        if header[0].lower() == b"content-disposition":
            parts[-1].name = parameters.get(b"name", b"").decode(errors="replace")
        header[:] = b"", b""

    callbacks: Any = {
        "on_part_begin": begin,
        "on_header_field": lambda *piece: extend(0, *piece),
        "on_header_value": lambda *piece: extend(1, *piece),
        "on_header_end": end_header,
        "on_part_data": lambda data, start, end: parts[-1].content.write(
            memoryview(data)[start:end]
        ),
        "on_end": lambda: ended.append(True),
    }
    try:
        parser = MultipartParser(
            parse_options_header(content_type)[1].get(b"boundary", b"-"), callbacks
        )
        for start in range(0, len(body), _PIECE):
            parser.write(body[start : start + _PIECE])
    except FormParserError as error:
        raise Unreadable(
            "unreadable_form", f"The form cannot be read: {str(error)[:200]}"
        ) from None
    if not ended:
        raise Unreadable("unreadable_form", "The form ends before its last boundary.")
    return parts


def _form_fields(
    parts: list[_Part],
    input_names: tuple[str, ...],
    submission: Submission,
    max_bytes: int,
    context: Context,
) -> dict[str, Any]:
    fields = _gather(
        (part.name, part.content.getvalue().decode(errors="replace"))
        for part in parts
        if part.name not in input_names
    )
    for part in (part for part in parts if part.name in input_names):
        if part.name in fields:
            raise Unusable(
                "invalid_option", f"`{part.name}` was sent twice. Join the files into one."
            )
        content = part.content.getvalue()
        inner = open_body(content, "", max_bytes, context)
        fields[part.name] = inner.get("data", inner)
        if part.name == "data":
            submission.data_source = content, ""
            if "data" in inner:  # a JSON file in pandas' split form
                fields = {
                    name: inner[name] for name in ("columns", "index") if name in inner
                } | fields
    return fields
