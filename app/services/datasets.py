"""The routes under /datasets."""

from typing import Any

import polars as pl

from app.errors import Unusable, WarningNote
from app.registry.dataset import Dataset
from app.schemas.common import Options, UploadOptions, timestamp
from app.schemas.datasets import DatasetColumn, DatasetDescription
from app.services.answer import Answer
from app.services.call import Call
from app.store.entries import Entry
from app.tables.columns.cells import Cells
from app.tables.columns.finding import found_role
from app.tables.columns.roles import FOR_A_FEATURE, Choices, assign_roles
from app.tables.table import Table

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 5, 50


def add_dataset(call: Call, options: UploadOptions) -> Answer[DatasetDescription]:
    table = call.table(options, None)
    assert call.upload is not None
    table.stored = True
    columns, warnings = _roles(table)
    summary = {
        "n_rows": table.n_rows,
        "n_columns": table.width,
        "columns": columns,
        "preview": _preview(table),
        "warnings": table.warnings + warnings,
    }
    dataset = Dataset(*call.upload, call.reading(options), table)
    entry = call.stage(call.registry.additions.dataset(dataset, summary))
    return Answer(_describe(entry))


def _roles(table: Table) -> tuple[list[DatasetColumn], list[WarningNote]]:
    """Find the roles, with only a warning for a column that would stop a fit: it may yet be left out."""
    if table.grid is not None and not table.named:
        return [], []
    faults: dict[str, str] = {}
    for cells in (
        Cells(table, position, advice=f"in a fit {FOR_A_FEATURE}")
        for position in range(table.width)
    ):
        try:
            found_role(cells)
        except Unusable as fault:
            faults[cells.name] = fault.detail
    roles, _ = assign_roles(table, Choices(ignore=tuple(faults)))
    columns = [DatasetColumn(name=r.cells.name, role=r.role, reason=r.reason) for r in roles]
    for column in columns:
        if column["name"] in faults:
            column.update({"reason": faults[column["name"]], "unusable": True})
    return columns, [
        WarningNote(code="unusable_column", message=detail) for detail in list(faults.values())[:5]
    ]


def _preview(table: Table) -> list[tuple[Any, ...]]:
    head = (
        next(table.batches())
        .head(_PREVIEW_ROWS)
        .select(pl.nth(range(min(table.width, _PREVIEW_COLUMNS))))
    )
    return [tuple(map(_shown, row)) for row in head.rows()]


def _shown(cell: object) -> object:
    is_plain = isinstance(cell, float | None) or (
        isinstance(cell, int) and -(2**63) <= cell < 2**64
    )
    return cell if is_plain else str(cell)[:100]


def _describe(entry: Entry) -> DatasetDescription:
    assert entry.expires_at is not None
    return DatasetDescription(
        dataset_id=entry.id,
        created_at=timestamp(entry.created_at),
        expires_at=timestamp(entry.expires_at),
        **entry.summary,
    )


def describe_dataset(call: Call, _: Options) -> Answer[DatasetDescription]:
    return Answer(_describe(call.registry.dataset_entry(call.key)))


def delete_dataset(call: Call, _: Options) -> None:
    call.registry.delete(call.registry.dataset_entry(call.key, fresh=True), call.key)
