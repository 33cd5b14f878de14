"""Limits on one request that no setting changes."""

from app.errors import TooLarge

MAX_ROWS = 100_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 400_000_000  # rows times columns, of the input and of the prepared matrix
MAX_RESULT_CELLS = 50_000_000  # of a per-row extra such as `center_distances`
MAX_K = 10_000


def check_shape(rows: int, columns: int) -> None:
    for size, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise TooLarge("too_large", f"The data has {size:,} {what}; the limit is {limit:,}.")


def check_result(rows: int, columns: int, extra: str) -> None:
    if rows * columns > MAX_RESULT_CELLS:
        raise TooLarge(
            "too_large",
            f"`{extra}` would hold {rows * columns:,} values; the limit is {MAX_RESULT_CELLS:,}. "
            "Leave it out, or send fewer rows at a time.",
        )
