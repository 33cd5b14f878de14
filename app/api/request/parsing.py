"""A request's body and query string as options and unread data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from app.api.request.body import MOST_FIELDS, Part, collector, too_many_fields
from app.api.request.receiving import Received
from app.engine.context import Context
from app.errors import Unusable, quoted
from app.tables.formats.detection import Content, open_body, unzip
from app.tables.formats.json_text import SPLIT_FORM
from app.wording import shortened

_LONGEST_FILE_NAME = 255
_URL_ENCODED = re.compile(rb"\w+=(?:\S*|\[.*)")


@dataclass
class Submission:
    options: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    upload: tuple[Content, str] = (b"", "")
    file_names: dict[str, str] = field(default_factory=dict)  # by input


def parse_request(
    received: Received, input_names: tuple[str, ...], max_bytes: int, context: Context
) -> Submission:
    """Part the options from the inputs, wherever in the request each was given."""
    body = received.body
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
        body = [Part(name, value.encode()) for name, value in _pairs(body)]
    if isinstance(body, list):
        fields = _form_fields(body, input_names, submission, max_bytes, context)
    elif not body:
        fields = {}
    else:
        fields = open_body(body, media_type, max_bytes, context)
        submission.upload = body, media_type
    for name, value in _gather(_pairs(received.query)).items():
        if name in input_names:
            content = str(value).encode()
            value = open_body(content, "", max_bytes, context).get("data")
            if name == "data" and name not in fields:
                submission.upload = content, ""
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
    """Write a value as it would stand in a query string."""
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
    """Collect the values by name, as a list where a name is repeated."""
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: given if len(given) > 1 else given[0] for name, given in values.items()}


def _form_fields(
    parts: list[Part],
    input_names: tuple[str, ...],
    submission: Submission,
    max_bytes: int,
    context: Context,
) -> dict[str, Any]:
    fields = _gather(
        (name, bytes(content).decode(errors="replace"))
        for name, content, _ in parts
        if name not in input_names
    )
    for name, content, file_name in parts:
        # A browser sends a file field even if no file was chosen for it.
        if name not in input_names or not (len(content) or file_name):
            continue
        if name in fields:
            raise Unusable("invalid_option", f"`{name}` was sent twice. Join the files into one.")
        submission.file_names[name] = shortened(file_name, _LONGEST_FILE_NAME)
        inner = open_body(content, "", max_bytes, context)
        is_split = name != "data" and {"data"} < inner.keys() <= SPLIT_FORM
        fields[name] = inner if is_split else inner.get("data", inner)
        if name == "data":
            submission.upload = content, ""
            if "data" in inner:  # a JSON file in pandas' split form
                fields = {key: inner[key] for key in ("columns", "index") if key in inner} | fields
    return fields
