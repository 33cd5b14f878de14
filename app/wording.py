"""Numbers and long texts as a person would write them."""

import math

_PLAIN = (1e-9, 1e15)  # Beyond these, the zeros are too many to count.
_GROUPED = 10_000  # A year has no comma.
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def numeral(value: float, digits: int = 3) -> str:
    """Write a number with so many significant digits, and all that come before its point."""
    if value == 0 or not math.isfinite(value):
        return "\N{EN DASH}" if value else "0"
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    if not _PLAIN[0] <= abs(value) < _PLAIN[1]:
        power = str(int(exponent)).translate(_RAISED)
        return f"{_trimmed(mantissa)} \N{MULTIPLICATION SIGN} 10{power}"
    commas = "," if abs(value) >= _GROUPED else ""
    return _trimmed(f"{value:{commas}.{max(digits - 1 - int(exponent), 0)}f}")


def _trimmed(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


def numerals_apart(a: float, b: float) -> tuple[str, str]:
    """Write both with as few digits as show their difference."""
    if a == b or not _PLAIN[0] < max(abs(a), abs(b)) < _PLAIN[1]:
        return numeral(a, 4), numeral(b, 4)
    decimals = max(1 - math.floor(math.log10(abs(a - b))), 0)
    commas = "," if max(abs(a), abs(b)) >= _GROUPED else ""
    return f"{a:z{commas}.{decimals}f}", f"{b:z{commas}.{decimals}f}"


def shortened(text: str, limit: int) -> str:
    """Leave out the middle of a long text, between words if it has any, since ends tell names apart."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 2], text[-(limit // 2) :]
    return f"{head.rpartition(' ')[0] or head} … {tail.partition(' ')[2] or tail}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
