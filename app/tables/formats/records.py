"""The quick way through a run of JSON objects that are all alike.

Polars' reader turns a value of the wrong type into the column's, and drops keys that it does not
expect. So it gets only text that matches a pattern in which neither can occur.
"""

import re
from typing import Any

import orjson
import polars as pl

_SAMPLE_BYTES = 1 << 12  # about twenty usual objects, from which the columns' types are taken
_FIRST_OBJECT_BYTES = 1 << 20  # This bounds the search in text that has no flat object.
_FLAT_OBJECT = re.compile(rb'\{(?:[^"{}\[]|"[^"\\]*+")*+\}')
_SPACE = r"[ \t\r\n]*"
# By the types that a column's values have: its type in Polars, and the pattern of a value.
_COLUMNS: dict[frozenset[type], tuple[Any, str]] = {
    frozenset(): (pl.Null, "null"),
    frozenset({bool}): (pl.Boolean, "true|false"),
    frozenset({str}): (pl.String, r'"[^"\\\r\n]*"'),
    frozenset({int}): (pl.Int64, "-?[0-9]{1,18}"),
    frozenset({float}): (pl.Float64, "[-+0-9.eE]+"),
    frozenset({int, float}): (pl.Float64, "[-+0-9.eE]+"),
}


def read_records(text: bytes, start: int, stop: int, between: bytes) -> pl.DataFrame | None:
    """Read objects that `between` parts, or leave anything unusual to the general reader."""
    piece = text[start:stop]
    try:
        columns = _columns_of(piece)
        if not columns or not _all_match(piece, columns, between):
            return None
        schema = {name: dtype for name, (dtype, _) in columns.items()}
        if between != b",":  # Polars' own reader of lines is the slower one on small pieces
            piece = piece.strip().replace(b"\n", b",")
        return pl.read_json(b"[%b]" % piece, schema=schema)
    except ValueError, pl.exceptions.PolarsError:
        return None


def _columns_of(piece: bytes) -> dict[str, tuple[Any, str]] | None:
    first = _FLAT_OBJECT.search(piece, 0, _FIRST_OBJECT_BYTES)
    if first is None:
        return None
    found = _FLAT_OBJECT.findall(piece, 0, max(first.end(), _SAMPLE_BYTES))
    sample, columns = list(map(orjson.loads, found)), {}
    for name in sample[0]:
        kinds = frozenset(type(row.get(name)) for row in sample) - {type(None)}
        if not kinds and (value := _first_value(piece, name)) is not None:
            kinds = frozenset({type(value)})
        if kinds not in _COLUMNS:
            return None
        columns[name] = _COLUMNS[kinds]
    return columns


def _first_value(piece: bytes, name: str) -> object:
    found = re.search(re.escape(orjson.dumps(name)) + rb'\s*:\s*("[^"]*"|[^n\s,}][^\s,}]*)', piece)
    return orjson.loads(found[1]) if found else None


def _all_match(piece: bytes, columns: dict[str, tuple[Any, str]], between: bytes) -> bool:
    pairs = (
        f"{_SPACE}{pl.escape_regex(orjson.dumps(name).decode())}{_SPACE}:{_SPACE}(?:{value}|null){_SPACE}"
        for name, (_, value) in columns.items()
    )
    record = rf"\{{{','.join(pairs)}\}}"
    gap = _SPACE + ("," if between == b"," else r"\n") + _SPACE
    pattern = rf"\A{_SPACE}{record}(?:{gap}{record})*{_SPACE}\z"
    return bool(pl.Series([piece.decode()]).str.contains(pattern).item())
