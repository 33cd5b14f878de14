"""Names and values as SQL that DuckDB and PostgreSQL both read, whatever characters they hold."""

import re
from collections.abc import Iterable, Sequence

from app.errors import Unusable, quoted

DOUBLE = "DOUBLE PRECISION"
# Some servers take a backslash in a literal for an escape, so it never stands in one.
_BY_NUMBER = re.compile(r"([\x01-\x1f\\])")
_MOST_TERMS = 50  # of one sum. DuckDB refuses an expression that is nested too deeply.


def name(text: str) -> str:
    if not text or chr(0) in text:
        raise Unusable(
            "invalid_option",
            f"{quoted(text)} cannot be a name in SQL. Give the table's own with `table` or `columns`.",
        )
    return '"' + text.replace('"', '""') + '"'


def text(value: str) -> str:
    pieces = [
        f"CHR({ord(piece)})" if at % 2 else "'" + piece.replace("'", "''") + "'"
        for at, piece in enumerate(_BY_NUMBER.split(value))
    ]
    return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"


def texts(values: Iterable[str]) -> str:
    return f"({', '.join(text(value) for value in sorted(set(values)) if chr(0) not in value) or 'NULL'})"


def number(value: float) -> str:
    """Write every bit, with an exponent, without which DuckDB would read a decimal."""
    digits = repr(float(value))
    digits += "" if "e" in digits else "e0"
    return f"({digits})" if digits.startswith("-") else digits


def numbers(values: Iterable[float]) -> str:
    return f"({', '.join(map(number, values))})"


def total(terms: Sequence[str]) -> str:
    if len(terms) <= _MOST_TERMS:
        return " + ".join(terms)
    groups = range(0, len(terms), _MOST_TERMS)
    return total([f"({total(terms[at : at + _MOST_TERMS])})" for at in groups])
