"""JSON objects that are all alike, rewritten as CSV for a parser that needs no Python objects."""

import numpy as np

from app.engine.kernels.jit import Bytes, Indices, Text, inline, kernel
from app.engine.kernels.lanes import item
from app.engine.kernels.scan import IN_NUMBER, skip_spaces

WHOLE, FRACTION, STRING, BOOLEAN = 1, 2, 4, 8  # a column's kinds of value, as bits
_QUOTE, _BACKSLASH, _COMMA, _COLON, _NEWLINE, _SPACE, _BRACE, _UNBRACE = b'"\\,:\n {}'
_MINUS, _ZERO, _NINE = b"-09"
_WORDS = np.frombuffer(b"nulltruefalse", np.uint8)


@inline
def _starts_with(text: Text, at: int, stop: int, other: Text, first: int, last: int) -> bool:
    if at + last - first > stop:
        return False
    while first < last and item(text, at) == item(other, first):
        at, first = at + 1, first + 1
    return first == last


@inline
def _value_end(text: Text, at: int, stop: int) -> tuple[int, int]:
    """Where the value ends, and its kind: 0 for null, and -1 for anything not plain."""
    byte, end = item(text, at), at + 1
    if byte == _QUOTE:
        while end < stop and item(text, end) != _QUOTE:
            if item(text, end) == _BACKSLASH or item(text, end) < _SPACE:
                return end, -1
            end += 1
        return end + 1, STRING if end < stop else -1
    if byte == _MINUS or _ZERO <= byte <= _NINE:
        kind = WHOLE
        while end < stop and IN_NUMBER[item(text, end)]:
            kind = kind if _ZERO <= item(text, end) <= _NINE else FRACTION
            end += 1
        digit = at + (byte == _MINUS)
        padded = digit + 1 < end and item(text, digit) == _ZERO <= item(text, digit + 1) <= _NINE
        return end, -1 if padded or (kind == WHOLE and end - at > 18) else kind
    for first, last, kind in ((0, 4, 0), (4, 8, BOOLEAN), (8, 13, BOOLEAN)):
        if _starts_with(text, at, stop, _WORDS, first, last):
            return at + last - first, kind
    return at, -1


@kernel
def record_lines(
    text: Text,
    start: int,
    stop: int,
    between: int,
    keys: Text,
    ends: Indices,
    kinds: Indices,
    lines: Bytes,
) -> int:
    """Write a line for each object, note each column's `kinds`, and return the length.

    `keys` has the quoted names, cut at `ends`; `between` is the byte that parts the objects.
    Returns -1 unless every object has just those keys, in that order, with plain values.
    """
    at, size = skip_spaces(text, start, stop), 0
    while at < stop:
        for column in range(len(kinds)):
            if at == stop or item(text, at) != (_COMMA if column else _BRACE):
                return -1
            at = skip_spaces(text, at + 1, stop)
            if not _starts_with(text, at, stop, keys, ends[column], ends[column + 1]):
                return -1
            at = skip_spaces(text, at + ends[column + 1] - ends[column], stop)
            if at == stop or item(text, at) != _COLON:
                return -1
            at = skip_spaces(text, at + 1, stop)
            if at == stop:
                return -1
            end, kind = _value_end(text, at, stop)
            if kind < 0:
                return -1
            kinds[column] |= kind
            for place in range(at, end if kind else at):
                lines[np.uint64(size)] = item(text, place)
                size += 1
            lines[size] = _COMMA if column < len(kinds) - 1 else _NEWLINE
            size += 1
            at = skip_spaces(text, end, stop)
        if at == stop or item(text, at) != _UNBRACE:
            return -1
        at = skip_spaces(text, at + 1, stop)
        if at < stop and between == _COMMA:
            comma, at = at, skip_spaces(text, at + 1, stop)
            if item(text, comma) != _COMMA or at == stop:
                return -1
        elif at < stop and item(text, at - 1) != _NEWLINE:
            return -1
    return size
