"""The steps that every fit shares."""

from typing import Any

import polars as pl

from app.errors import Notice, NotReady, StoreFull
from app.registry.entries import Model, timestamp
from app.schemas.common import FitOptions, PreparationOptions, RowOptions
from app.services.call import Call
from app.tables.apply import Prepared
from app.tables.cells import Cells
from app.tables.per_row import column_or_list
from app.tables.plan import Plan
from app.tables.prepare import Recipe
from app.tables.roles import Choices
from app.tables.table import Table

UNREGISTERED: dict[str, Any] = {"model_id": None, "expires_at": None}


def recipe_of(options: PreparationOptions, table: Table, *claims: str) -> Recipe:
    """`claims` are the route's options that may name a column, which is then no feature."""
    given = {option: value for option in claims if (value := getattr(options, option)) is not None}
    claimed = {
        option: name
        for option, name in given.items()
        if isinstance(column_or_list(table, name), str)
    }
    choices = Choices(
        options.features,
        tuple(options.ignore),
        options.id_column,
        tuple(options.categorical),
        claimed=claimed,
    )
    return Recipe(
        choices,
        options.categorical_weight,
        options.scale,
        options.log,
        options.missing,
        options.metric,
    )


def row_ids(table: Table, plan: Plan, options: RowOptions) -> Any:
    """What the caller calls each row, if anything."""
    if table.index is not None and options.id_column is None:
        return table.index
    if options.id_column is not None:
        position: int | None = table.position(options.id_column, "id_column")
    else:
        position = (
            None
            if plan.id_column is None or table.named != plan.named
            else table.find(plan.id_column)
        )
    if position is None:
        return None
    cells = Cells(table, position)
    typed = table.as_typed(position)
    if typed.dtype.is_numeric():
        text = typed.cast(pl.String).str.strip_suffix(".0")
    else:
        text = (typed if typed.dtype == pl.String else cells.text).str.strip_chars()
    if not cells.series.dtype.is_numeric():
        return text
    whole = text.cast(pl.Int64, strict=False)
    # Numbers where that loses nothing, in any reader of JSON.
    return whole if whole.cast(pl.String).equals(text) and (whole.abs() < 2**53).all() else text


def about_rows(prepared: Prepared, ids: Any, notices: list[Notice] | None = None) -> dict[str, Any]:
    """The last fields of a response."""
    fields = {
        "n_rows": prepared.table.n_rows,
        "warnings": prepared.notices + (notices or []),
    }
    return fields if ids is None else fields | {"ids": ids}


def register(call: Call, options: FitOptions, model: Model) -> dict[str, Any]:
    """The first fields of a fit's response. A caller who named no model gets an answer regardless."""
    if not options.keep:
        return UNREGISTERED
    call.context.check()
    try:
        entry = call.registry.add_model(model, options.name)
    except (StoreFull, NotReady) as failure:
        if options.name is not None:
            raise
        call.notices.append(
            Notice(code=failure.code, message=f"The model was not kept. {failure.detail}")
        )
        return UNREGISTERED
    return {"model_id": entry.id, "expires_at": timestamp(entry.expires_at)}
