"""The routes under /datasets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NotRequired

from app.results import Cell, about
from app.schemas.common import WithWarnings
from app.tables.preparation.plan import ColumnRole


class DatasetColumn(ColumnRole):
    unusable: NotRequired[Annotated[bool, about("It would stop a fit that does not leave it out")]]


@dataclass(kw_only=True)
class DatasetDescription(WithWarnings):
    dataset_id: str
    created_at: str
    expires_at: str
    n_rows: int
    n_columns: int
    columns: Annotated[
        list[DatasetColumn], about("How a fit with no options would use each column")
    ]
    preview: Annotated[Sequence[Sequence[Cell]], about("The first rows and columns")]
