"""What the caller calls each row."""

import polars as pl

from app.engine.context import current_context
from app.results import RowIds
from app.tables.columns.cells import Cells
from app.tables.preparation.plan import Plan
from app.tables.table import EXACT_INTEGERS, RESULT_PREFIX, Table, size_as_text


def _id_position(table: Table, plan: Plan, id_column: str | None) -> int | None:
    if id_column is not None:
        return table.position(id_column, "id_column")
    if table.index is not None or plan.id_column is None or table.named != plan.named:
        return None
    # Unnamed rows may hold the features alone.
    return table.find(plan.id_column) if table.named or table.width > len(plan.features) else None


def id_series(table: Table, plan: Plan, id_column: str | None) -> pl.Series | None:
    """Give the ids under the name and the type that they came with, so that results can be joined."""
    if (position := _id_position(table, plan, id_column)) is None:
        index = table.index
        return None if index is None else pl.Series(f"{RESULT_PREFIX}index", index, strict=False)
    column = table.as_typed(position) if not table.is_sheet else row_ids(table, plan, id_column)
    return pl.Series(table.names[position] or f"{RESULT_PREFIX}index", column)


def row_ids(table: Table, plan: Plan, id_column: str | None) -> RowIds | None:
    """Take the ids from the caller's `id_column`, else the table's index, else the plan's column."""
    if (position := _id_position(table, plan, id_column)) is None:
        return table.index
    cells = Cells(table, position)
    typed = table.as_typed(position)
    current_context().reserve(size_as_text(typed))
    if typed.dtype.is_numeric():
        text = typed.cast(pl.String).str.strip_suffix(".0")
    else:
        text = (typed if typed.dtype == pl.String else cells.text).str.strip_chars()
    if not cells.series.dtype.is_numeric():
        return text
    whole = text.cast(pl.Int64, strict=False)
    # Ids stay numbers only where that loses nothing, in any reader of JSON.
    lossless = whole.cast(pl.String).equals(text) and (whole.abs() < EXACT_INTEGERS).all()
    return whole if lossless else text
