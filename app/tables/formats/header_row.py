"""Whether a table's first row holds names."""

import re
from collections.abc import Sequence
from itertools import pairwise

from app.errors import Unusable, WarningNote, listed, quoted
from app.tables.columns.numbers import is_missing, is_number
from app.tables.table import RESULT_PREFIX

Row = Sequence[str]

_TYPE_ROWS = 12  # Python looks at each cell, so few rows stand for the data.
_MOST_CHANCE_POSITIONS = 4  # A longer row of 0, 1, 2, ... is hardly data by chance.
# A row of so many numbers may be an axis; one that is long hardly runs one way, or evenly, by chance.
_LEAST_LABELLED_AXIS, _LEAST_AXIS, _LONG_EVEN_AXIS, _LONG_AXIS = 3, 5, 6, 10
_LEAST_ROWS_BELOW = 3  # Any row lies apart from fewer.
_UNEVEN = 0.05  # of a step, as where wavelengths are rounded
_YEAR = re.compile(r"(19|20)\d\d")
_PLAIN = re.compile(r"-?\d+(\.\d*)?")


def is_text(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


def is_header(row: Row, below: list[Row], warnings: list[WarningNote]) -> bool:
    cells = [cell.strip() for cell in row]
    if any(cell.startswith(RESULT_PREFIX) for cell in cells):
        return True
    if not below:
        return not any(map(is_number, cells))
    sample = below[:_TYPE_ROWS]
    columns = [[other[p].strip() for other in sample if p < len(other)] for p in range(len(cells))]
    numeric = [p for p, column in enumerate(columns) if _mostly_numbers(column)]
    numbers = [cells[p] for p in numeric if is_number(cells[p])]
    words = [cells[p] for p in numeric if is_text(cells[p])]
    if not numbers:
        recurs = any(cell and cell in column for cell, column in zip(cells, columns, strict=True))
        return bool(words) or not recurs
    years = len(set(numbers)) == len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers))
    if years:
        like_data = (_within(cells[p], columns[p]) for p in numeric if cells[p] in numbers)
        if words or not any(like_data):
            return True
    counting = [str(n) for n in range(len(numbers) + 1)]
    if numbers in (counting[:-1], counting[1:]):  # The cells count up from 0, or from 1.
        if words and len(numbers) > 1:
            return True
        n_names = len(cells) if cells[0] else len(cells) - 1  # pandas' index has no name.
        if numbers[0] == "0" and not words and len(numbers) >= n_names:
            return _positions_are_header(cells, columns, warnings)
    if len(words) > len(numbers) or _is_an_axis(cells, columns, warnings):
        return True
    if words:
        raise Unusable(
            "ambiguous_file",
            f"The first row has {quoted(words[0])} above numbers, beside {quoted(numbers[0])}. If it holds "
            "names, set `header=true`; otherwise correct that cell (row 0).",
        )
    return False


def _is_an_axis(cells: list[str], columns: list[list[str]], warnings: list[WarningNote]) -> bool:
    """Tell whether the numbers of a first row are months, hours, wavelengths or the like.

    Those run one way, mostly in even steps, and are unlike the rows below.
    """
    places = [p for p, cell in enumerate(cells) if _PLAIN.fullmatch(cell) and columns[p]]
    has_label = any(map(is_text, cells))
    if len(places) < (_LEAST_LABELLED_AXIS if has_label else _LEAST_AXIS):
        return False
    steps = _steps([cells[p] for p in places])
    if not _run_one_way(steps):
        return False
    below = [_steps(row) for row in zip(*(columns[p] for p in places), strict=False)]
    is_even = _are_even(steps) and not any(map(_are_even, below))
    is_alone = not any(map(_run_one_way, below))
    n_apart = sum(not _within(cells[p], columns[p]) for p in places)
    n_whole = sum("." not in cells[p] and all("." in c for c in columns[p] if c) for p in places)
    is_unlike = 2 * max(n_apart, n_whole) > len(places) and len(below) >= _LEAST_ROWS_BELOW
    is_long = len(places) >= (_LONG_EVEN_AXIS if is_even else _LONG_AXIS)
    if not ((is_unlike and (is_even or is_long)) or (is_long and (is_even or is_alone))):
        if is_even and is_alone and has_label and len(places) > _LEAST_LABELLED_AXIS:
            raise _names_or_data(cells)
        return False
    if not (has_label and is_long):
        message = f"The first row, {listed(cells, 4)}, was read as names. If it is data, set `header=false`."
        warnings.append(WarningNote(code="first_row_is_names", message=message))
    return True


def _steps(row: Sequence[str]) -> list[float]:
    return [b - a for a, b in pairwise(float(cell) for cell in row if _PLAIN.fullmatch(cell))]


def _run_one_way(steps: list[float]) -> bool:
    return bool(steps) and (min(steps) > 0 or max(steps) < 0)


def _are_even(steps: list[float]) -> bool:
    return _run_one_way(steps) and max(steps) - min(steps) <= _UNEVEN * abs(steps[0])


def _names_or_data(cells: list[str]) -> Unusable:
    return Unusable(
        "ambiguous_file",
        f"The first row ({listed(cells)}) could be names or data. Set `header` to `true` or `false`.",
    )


def _mostly_numbers(column: list[str]) -> bool:
    return 2 * sum(map(is_number, column)) > sum(not is_missing(cell) for cell in column)


def _within(cell: str, column: list[str]) -> bool:
    values = [float(other) for other in column if _PLAIN.fullmatch(other)]
    reach = max(values, default=0) - min(values, default=0)
    return bool(values) and min(values) - reach <= float(cell) <= max(values) + reach


def _positions_are_header(
    cells: list[str], columns: list[list[str]], warnings: list[WarningNote]
) -> bool:
    """Tell whether 0, 1, 2, ... is pandas' header for unnamed columns, or a row of data."""
    all_floats = all("." in cell or "e" in cell for column in columns for cell in column)
    if not cells[0] or len(cells) > _MOST_CHANCE_POSITIONS or (all_floats and len(cells) > 1):
        return True
    if len(cells) == 1 and not all_floats:
        return False
    if len(cells) == 2 and all(map(_within, cells, columns, strict=False)):
        message = "The first row, 0 and 1, was read as data. If those are names, set `header=true`."
        warnings.append(WarningNote(code="first_row_is_data", message=message))
        return False
    raise _names_or_data(cells)
