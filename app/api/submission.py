"""A request's body and query string as options and unread data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from app.api.body import MOST_FIELDS, collector, too_many_fields
from app.engine.context import Context
from app.errors import Unusable, quoted
from app.tables.formats import Content, open_body, unzip
from app.tables.formats.json_text import SPLIT_FORM

_URL_ENCODED = re.compile(rb"\w+=(?:\S*|\[.*)")


@dataclass
class Received:
    """A request as it came."""

    body: Content | list[tuple[str, Content]]  # whole, or a form's fields
    query: bytes
    content_type: str
    encoding: str  # gzip, or nothing


@dataclass
class Submission:
    options: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    data_source: tuple[Content, str] = (b"", "")


def open_request(
    received: Received, input_names: tuple[str, ...], max_bytes: int, context: Context
) -> Submission:
    """Takes the body out of `received`, so that it can be freed as soon as it has been read."""
    body, received.body = received.body, b""
    if received.encoding:
        assert not isinstance(body, list)
        unzipped = collector(received.content_type, 0)
        for piece in unzip(body, max_bytes):
            unzipped.write(piece)
        body = unzipped.content()
    media_type = received.content_type.partition(";")[0].strip().lower()
    submission = Submission()
    if (
        media_type == "application/x-www-form-urlencoded"
        and isinstance(body, bytes)
        and _URL_ENCODED.fullmatch(body)
    ):
        body = [(name, value.encode()) for name, value in _pairs(body)]
    if isinstance(body, list):
        fields = _form_fields(body, input_names, submission, max_bytes, context)
    elif not body:
        fields = {}
    else:
        fields = open_body(body, media_type, max_bytes, context)
        submission.data_source = body, media_type
    for name, value in _gather(_pairs(received.query)).items() if received.query else ():
        if name in input_names:
            content = str(value).encode()
            value = open_body(content, "", max_bytes, context).get("data")
            if name == "data" and name not in fields:
                submission.data_source = content, ""
        if name in fields and _as_typed(fields[name]) != _as_typed(value):
            raise Unusable(
                "invalid_option",
                f"{quoted(name)} is in both the query string and the body, with different values.",
            )
        fields.setdefault(name, value)
    for name, value in fields.items():
        if value is not None:
            (submission.inputs if name in input_names else submission.options)[name] = value
    return submission


def _as_typed(value: Any) -> str:
    """As it would stand in a query string."""
    if isinstance(value, list):
        return ",".join(map(_as_typed, value))
    return (
        str(value).lower() if isinstance(value, bool) or value in ("True", "False") else str(value)
    )


def _pairs(encoded: bytes) -> list[tuple[str, str]]:
    try:
        return parse_qsl(
            encoded.decode(errors="replace"), keep_blank_values=True, max_num_fields=MOST_FIELDS
        )
    except ValueError:
        raise too_many_fields() from None


def _gather(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A name that is repeated gives a list."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: given if len(given) > 1 else given[0] for name, given in values.items()}


def _form_fields(
    parts: list[tuple[str, Content]],
    input_names: tuple[str, ...],
    submission: Submission,
    max_bytes: int,
    context: Context,
) -> dict[str, Any]:
    fields = _gather(
        (name, bytes(content).decode(errors="replace"))
        for name, content in parts
        if name not in input_names
    )
    for name, content in (part for part in parts if part[0] in input_names):
        if name in fields:
            raise Unusable("invalid_option", f"`{name}` was sent twice. Join the files into one.")
        inner = open_body(content, "", max_bytes, context)
        is_split = name != "data" and {"data"} < inner.keys() <= SPLIT_FORM
        fields[name] = inner if is_split else inner.get("data", inner)
        if name == "data":
            submission.data_source = content, ""
            if "data" in inner:  # a JSON file in pandas' split form
                fields = {key: inner[key] for key in ("columns", "index") if key in inner} | fields
    return fields
