"""The routes under /datasets."""

from typing import Any

import polars as pl

from app.errors import Notice, Unusable
from app.registry.entries import Dataset, timestamp
from app.schemas.common import Options, UploadOptions
from app.services.call import Answer, Call
from app.store.entries import Entry
from app.tables.cells import Cells
from app.tables.roles import Choices, assign_roles, found_role
from app.tables.table import Table

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 5, 50


def add_dataset(call: Call, options: UploadOptions) -> Answer:
    table = call.table(options, None)
    table.stored = True
    columns, notices = _roles(table)
    summary = {
        "n_rows": table.n_rows,
        "n_columns": table.width,
        "columns": columns,
        "preview": _preview(table),
        "warnings": table.notices + notices,
    }
    entry = call.registry.add_dataset(
        Dataset(*call.data_source, call.reading(options), table), summary
    )
    return Answer(_describe(entry), status=201)


def _roles(table: Table) -> tuple[list[dict[str, str]], list[Notice]]:
    """A column that would stop a fit does not stop an upload: an option may yet leave it out."""
    if table.grid is not None and not table.named:
        return [], []
    faults: dict[str, str] = {}
    for cells in (Cells(table, position) for position in range(table.width)):
        try:
            found_role(cells, bare=False, left_out=False)
        except Unusable as fault:
            faults[cells.name] = fault.detail
    roles, _ = assign_roles(table, Choices(ignore=tuple(faults)))
    columns = [
        {
            "name": role.cells.name,
            "role": role.role,
            "reason": faults.get(role.cells.name, role.reason),
        }
        for role in roles
    ]
    return columns, [
        Notice(code="unusable_column", message=detail) for detail in list(faults.values())[:5]
    ]


def _preview(table: Table) -> list[tuple[Any, ...]]:
    head = (
        next(table.batches())
        .head(_PREVIEW_ROWS)
        .select(pl.nth(range(min(table.width, _PREVIEW_COLUMNS))))
    )
    return [
        tuple(
            cell if cell is None or isinstance(cell, int | float) else str(cell)[:100]
            for cell in row
        )
        for row in head.rows()
    ]


def _describe(entry: Entry) -> dict[str, Any]:
    times = {"created_at": timestamp(entry.created_at), "expires_at": timestamp(entry.expires_at)}
    return {"dataset_id": entry.id, **times, **entry.summary}


def describe_dataset(call: Call, _: Options) -> Answer:
    return Answer(_describe(call.registry.dataset_entry(call.key)))


def delete_dataset(call: Call, _: Options) -> Answer:
    call.registry.delete(call.registry.dataset_entry(call.key), call.key)
    return Answer({}, status=204)
