"""The role that a person would give a column, from its name and its cells."""

import numpy as np
import polars as pl

from app.errors import listed
from app.tables.columns import identifiers, names
from app.tables.columns.cells import Cells
from app.tables.columns.identifiers import HEAD_ROWS
from app.tables.columns.ratings import rating_order
from app.tables.columns.role import FEW_LEVELS, FEW_SPELLINGS, Role

_SHORT_TABLE_LEVELS = 10  # A short table may have this many, though few of its values repeat.
_MOST_NAME_SPACES = 3  # Text with more is a sentence rather than a name.
_MOST_GRADES = 12  # A scale such as 0, 1, 2, 3+ has few steps.
# A word among numbers is no slip if it occurs this often, and once in so many rows.
_LEAST_GRADE_COUNT, _ROWS_PER_GRADE = 3, 20
# A column is all but empty with one value in so many rows, or with its only value in so many.
_ROWS_PER_VALUE, _ROWS_FOR_ONE_VALUE = 100, 5
_LEAST_YEARS = 5  # Fewer are the rounds of a study, and say nothing of what a row is.
# Sums of floats that should be equal differ by this share of their size.
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-14, 5e-7
_MOST_ROUNDINGS = 9  # different values, by which one constant is hit or missed


def found_role(cells: Cells, predicts: bool = False) -> Role:
    """Find a column's role. `predicts` says that the work has a target."""
    if found := as_identifier(cells, predicts):
        return found
    if cells.kind == "date":
        return Role(cells, "ignored", "dates")
    if (filled := _count_if_sparse(cells)) is not None:
        return Role(cells, "ignored", "nearly empty" if filled else "empty")
    if cells.kind == "vector":
        return Role(cells, "numeric", "vectors")
    if cells.kind == "word":
        return _word_role(cells)
    if is_graded(cells):
        return Role(cells, "categorical", "a few numbers and words, each repeated")
    found = number_role(cells)
    return (found.role == "numeric" and _as_code(found.cells)) or found


def as_identifier(cells: Cells, predicts: bool = False) -> Role | None:
    """Give a role to a column that names or dates the rows."""
    if cells.kind not in ("number", "word"):
        return None
    if names.named_as_address(cells.name) and cells.n_distinct > 2:
        return Role(cells, "ignored", "a code, not a quantity")
    has_words = cells.kind == "word" or cells.strays is not None
    if not has_words and (np.isnan(cells.ends[0]) or not identifiers.are_whole(cells)):
        return None
    if names.named_as_id(cells.name):
        return Role(cells, "id", "named as an id")
    if cells.kind == "word" or cells.unit or cells.holds_durations:
        return None
    if not has_words:
        return _whole_identifier(cells, predicts)
    if not is_graded(cells) and identifiers.are_lettered_codes(cells):
        return Role(cells, "id", "codes, some of them with letters")
    return None


def _whole_identifier(cells: Cells, predicts: bool) -> Role | None:
    if not cells.name and cells.position == cells.table.index_position:
        return Role(cells, "id", "an index without a name")
    if names.are_dates(cells.name, *cells.ends):
        return Role(cells, "ignored", "dates")
    if names.are_years(cells.name, *cells.ends):
        if predicts:
            return None
        if 1 < len(cells.levels.keys) < _LEAST_YEARS:
            return Role(cells, "ignored", "a few years, taken to say when the rows were collected")
    if identifiers.are_zero_padded(cells):
        return Role(cells, "id", "digits padded with zeros")
    if identifiers.count_rows(cells):
        return Role(cells, "id", "a different whole number for each row")
    if identifiers.are_leading_codes(cells):
        return Role(cells, "id", "long numbers that lead each row")
    return None


def _count_if_sparse(cells: Cells) -> int | None:
    """Count the values of a column that has too few of them to tell rows apart by."""
    n = cells.table.n_rows
    if cells.kind == "number" and cells.strays is None:
        head = cells.numbers[: n // _ROWS_PER_VALUE + 2]
        if not np.isnan(head).any():
            return None
        filled = n - int(np.isnan(cells.numbers).sum())
    else:
        filled = n - cells.series.null_count()
    is_sparse = filled * _ROWS_PER_VALUE < n or (filled == 1 and n >= _ROWS_FOR_ONE_VALUE)
    return filled if is_sparse else None


def _most_levels(cells: Cells) -> int:
    return min(FEW_LEVELS, max(cells.table.n_rows // 2, _SHORT_TABLE_LEVELS))


def _word_role(cells: Cells) -> Role:
    n = cells.table.n_rows
    if cells.is_text and cells.variety == 1 and n > 2:
        if any(cell.count(" ") > _MOST_NAME_SPACES for cell in cells.sample):
            return Role(cells, "ignored", "free text")
        return Role(cells, "id", "a different text for each row")
    count = len(cells.levels.keys) if cells.n_distinct <= FEW_SPELLINGS else cells.n_distinct
    if count > _most_levels(cells):
        more = " or more" if n < cells.table.total_rows else ""
        return Role(cells, "ignored", f"text with {count:,}{more} different values")
    if count < 2 and cells.levels.counts in ([], [n]):
        return Role(cells, "ignored", "constant" if count else "empty", is_constant=bool(count))
    reason = "true or false" if cells.series.dtype == pl.Boolean else "text with few values"
    return as_rating(cells) or Role(cells, "categorical", reason)


def as_rating(cells: Cells) -> Role | None:
    if cells.n_distinct > FEW_SPELLINGS or (places := rating_order(cells.levels.keys)) is None:
        return None
    order = tuple(cells.levels.values[place] for place in places)
    return Role(cells, "ordinal", f"in the order {listed(order, len(order))}", order=order)


def is_graded(cells: Cells) -> bool:
    """Tell whether the column is like 0, 1, 2, 3+, whose words recur too often to be slips."""
    if cells.strays is None or cells.position in cells.table.mixed:
        return False
    if cells.n_distinct > _MOST_GRADES:
        return False
    often = max(_LEAST_GRADE_COUNT, cells.table.n_rows / _ROWS_PER_GRADE)
    return bool((cells.text.filter(cells.strays).unique_counts() >= often).all())


def number_role(cells: Cells) -> Role:
    cells = cells.with_gap_codes()
    values, (low, high) = cells.numbers, cells.ends
    if not low < high:
        return Role(
            cells, "ignored", "constant" if low == high else "empty", is_constant=bool(low == high)
        )
    if _differ_by_rounding(cells):
        return Role(cells, "ignored", "constant, up to rounding", is_constant=True)
    has_between = (((part > low) & (part < high)).any() for part in (values[:HEAD_ROWS], values))
    if np.isfinite(high - low) and not any(has_between):
        return Role(cells, "categorical", "two values")
    return Role(cells, "numeric", "durations, in seconds" if cells.holds_durations else "numbers")


def _differ_by_rounding(cells: Cells) -> bool:
    (low, high), values = cells.ends, cells.numbers
    size, spread = max(abs(low), abs(high)), high - low
    if (
        size < _DOUBLE_ROUNDING
    ):  # What is left of a difference is a multiple of its terms' last bit.
        return bool((np.nan_to_num(values) * 2.0**62 % 1 == 0).all())
    # Rounded shares add up to 1 or to 100, give or take their last digit.
    is_total = any(0.979 < low / total < 1 < high / total < 1.021 for total in (1, 100))
    if not is_total and not (np.isfinite(spread) and spread <= _SINGLE_ROUNDING * size):
        return False
    if identifiers.are_whole(cells):
        return False
    distinct = np.unique(values[~np.isnan(values)])
    if is_total and spread > _SINGLE_ROUNDING * size:
        return len(distinct) <= _MOST_ROUNDINGS and names.named_as_total(cells.name)
    return spread <= _DOUBLE_ROUNDING * size or len(distinct) <= _MOST_ROUNDINGS


def _as_code(cells: Cells) -> Role | None:
    """Give a role to whole numbers that only tell groups apart."""
    is_reference = names.named_as_reference(cells.name)
    is_nominal = cells.position in cells.table.nominal
    if not is_nominal and not (is_reference or names.named_as_group(cells.name)):
        return None
    if not is_nominal and not identifiers.are_whole(cells):
        return None
    if cells.n_distinct <= min(FEW_LEVELS, cells.table.n_rows // 2):
        return Role(cells, "categorical", "numbers that name groups")
    return Role(cells, "ignored", "a code, not a quantity") if is_reference or is_nominal else None
