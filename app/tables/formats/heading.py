"""Where a file's table starts and ends."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from app.errors import Unusable, WarningNote, listed, quoted
from app.tables.columns.numbers import is_missing, is_number
from app.tables.formats.header_row import Row, is_header, is_text
from app.tables.table import Reading

HEAD_ROWS = 40  # These leave room for titles and comments, with rows of data below them.
TAIL_ROWS = 8  # Totals and notes take only a few lines.
_SHAPE_ROWS = 8  # Python looks at each cell, so few rows stand for the data.
_TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].{1,12}[)\]]|\D\S{0,7}")


@dataclass(frozen=True)
class Heading:
    first: int  # of the rows of data
    names: list[str] | None
    width: int
    warnings: list[WarningNote]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_heading(head: Sequence[Row], reading: Reading) -> Heading:
    """Find the names and the start of the data in a file's first rows, blank ones included."""
    header, precedent = reading.header, reading.precedent
    places = [place for place, row in enumerate(head) if _filled(row)]
    if not places:
        raise Unusable("no_rows", "The data has no rows.")
    if header is not None and not isinstance(header, bool):
        if header - 1 not in places:
            raise Unusable(
                "invalid_option",
                f"Line {header} is empty or too far down to hold the names. Correct `header`.",
            )
        top = header - 1
    else:
        top = _top(head, places)
    below = [head[place] for place in places if place > top]
    warnings = []
    if skipped := [head[place] for place in places if place < top]:
        titles = listed(map(_first_cell, skipped), limit=3)
        message = (
            f"The table was read from line {top + 1}, under {titles}. "
            "If it starts elsewhere, set `header` to that line's number."
        )
        warnings.append(WarningNote(code="lines_skipped", message=message))
    if header is None and precedent is not None and precedent.is_header(head[top]):
        header = True
    has_names = is_header(head[top], below, warnings) if header is None else bool(header)
    if not has_names:
        return Heading(top, None, len(head[top]), warnings)
    names = list(head[top])
    if (
        below
        and all(len(row) == len(names) + 1 for row in below)
        and any(row[-1].strip() for row in below)
    ):
        names.insert(0, "")  # R gives the column of row names no heading
    while names and not names[-1].strip() and all(len(row) < len(names) for row in below):
        names.pop()
    if len(below) > 2 and _holds_units(below[0], below[1:3]):
        top = places[places.index(top) + 1]
        message = f"Line {top + 1} was taken to hold units, not data."
        warnings.append(WarningNote(code="lines_skipped", message=message))
    return Heading(top + 1, names, len(names), warnings)


def _holds_units(row: Row, below: list[Row]) -> bool:
    """Tell whether a row holds units, such as (kg) or [-], above numbers."""
    cells = [cell.strip() for cell in row if cell.strip()]
    above_numbers = [
        cell.strip()
        for p, cell in enumerate(row)
        if all(p < len(other) and is_number(other[p]) for other in below)
    ]
    if not above_numbers or len(row) < len(below[0]) or any(map(is_number, cells)):
        return False
    words = [cell for cell in above_numbers if is_text(cell) and _UNIT.fullmatch(cell)]
    return set(cells) == {"-"} or len(words) > 1 or any(word[0] in "([" for word in words)


def _first_cell(row: Row) -> str:
    return next(cell for cell in row if cell.strip())


def _top(head: Sequence[Row], places: list[int]) -> int:
    """Find the first row that is not a title, a comment or a row of group names."""
    body = [head[place] for place in places[len(places) // 2 :]][:_SHAPE_ROWS]
    width = Counter(map(len, body)).most_common(1)[0][0]
    usual = sorted(map(_filled, body))[len(body) // 2]
    for place, after in pairwise(places):
        row, following = head[place], head[after]
        if not any(map(is_text, row)):
            return place
        filled = _filled(row)
        header_follows = (
            not any(map(is_number, following))
            and _filled(following) >= usual
            and any(map(is_number, body[-1]))
        )
        better_header_follows = (
            header_follows
            and not any(map(is_missing, following))
            and (after > place + 1 or filled < _filled(following) or usual <= 2)
        )
        if better_header_follows:
            continue
        fits = len(row) in (width - 1, width) or filled == usual
        sparse = 2 * filled <= usual or (len(row) < width and filled < 2) or not fits
        if not sparse or (len(row) >= width and any(map(is_number, row[2:]))):
            return place
        if len(row) > width and all(map(is_text, row)) and is_number(following[-1]):
            return place  # a header above short rows: their error will say so
    return places[-1]


def count_footer(tail: Sequence[Row], width: int) -> tuple[int, list[WarningNote]]:
    """Count how many of a file's last rows are totals, or notes set off by a blank line."""
    start = len(tail)
    for place in range(len(tail) - 1, 0, -1):
        row = tail[place]
        if not _filled(row):
            continue
        is_note = width > 2 and _filled(row) == 1 and is_text(row[0])
        if (
            (width > 1 and _TOTAL.fullmatch(row[0].strip()))
            or row[0].startswith("```")
            or (is_note and not _filled(tail[place - 1]))
        ):
            start = place
        elif not is_note:
            break
    if start == len(tail):
        return 0, []
    message = f"The table was taken to end above {quoted(_first_cell(tail[start]))}."
    return len(tail) - start, [WarningNote(code="lines_skipped", message=message)]
