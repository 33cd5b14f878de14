"""The words and figures of a report."""

import re

from app.results import Cell
from app.tables.formats.rows import as_text
from app.wording import numeral, shortened

NONE = "\N{EN DASH}"
_LONGEST_NAME = 300
# Control characters are spelt out. Those that turn the writing around would turn ours too.
_CONTROLS = (*range(32), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_UNPRINTABLE = {
    code: " " if chr(code) in "\t\n\r" else ascii(chr(code))[1:-1] for code in _CONTROLS
}
_QUOTED = re.compile(r"""(?<!\w)'[^']*'|"[^"]*\"""")
_SENTENCE = re.compile(rf"(?:{_QUOTED.pattern}|[^.]|\.(?! ))+\.?")


def printable(value: object) -> object:
    return value.translate(_UNPRINTABLE) if type(value) is str else value


def label(cell: Cell) -> str:
    """Write a name, an id or a class. It is no amount, even where it looks like one."""
    return NONE if cell is None else shortened(as_text(cell), _LONGEST_NAME)


def amount(value: float | None) -> str:
    return NONE if value is None else f"{value:,}" if isinstance(value, int) else numeral(value)


def percent(share: float | None) -> str:
    """Write a share, as 0% or 100% only if it is that."""
    if share is None or share != share:
        return NONE
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    is_near_an_end = abs(share) < 0.1 or 0.9 < share < 1
    return f"{share:z.1%}".replace(".0%", "%") if is_near_an_end else f"{share:,.0%}"


def sentences(message: str) -> list[tuple[str, bool]]:
    """Part a message, and tell of each sentence whether it is advice on the API's options."""
    return [(each, "`" in _QUOTED.sub("", each)) for each in _SENTENCE.findall(message)]
